//! Applies moves to a clone of the real cluster model, where the full placement check confirms each one.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Load, PlacementRequest};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node};

use crate::plan::state::{AllocIx, AllocRole, CandidateMove, SearchState};

/// Returns the cluster after the moves, with the allocations that they free capacity for started. A replacement keeps
/// the ID of the old allocation. Returns `None` if the placement check rejects a move.
pub fn apply_moves(board: &mut SearchState, hops: impl IntoIterator<Item = CandidateMove>) -> Option<Analysis> {
    let mut cluster = board.analysis.cluster().clone();
    board.try_then_undo(|board| {
        hops.into_iter().try_for_each(|hop| {
            let source = board[hop.alloc].source;
            let starved = board.waiting_on(source).filter(|seat| board[*seat].role == AllocRole::GapPlaceholder);
            let blocked = board.blocked_placeholders.iter().copied().filter(|seat| board[*seat].location.is_none());
            let waiting: Vec<_> = starved.chain(blocked).collect();
            board.apply(hop);
            let new = replacement_on(&cluster, &board[hop.alloc].alloc, board[hop.to].node)?;
            cluster.put_alloc(new);
            let mut started = waiting.into_iter().filter(|seat| board[*seat].location.is_some());
            started.try_for_each(|seat| start_placeholder(&mut cluster, board, seat, board[source].node))
        })
    })?;
    Some(board.analysis.advance(cluster))
}

/// Returns the replacement of `old` on the node, if it fits there.
pub fn replacement_on(cluster: &Cluster, old: &Alloc, node: &Node) -> Option<Alloc> {
    let job = cluster.replacement_job(old)?;
    let ask = PlacementRequest::replacing(cluster, job, job.group(&old.group)?, Some(&old.id));
    let load = Load::of(cluster.allocs_on(&node.id));
    let new = ask.fit(node, &load).is_empty().then(|| ask.new_alloc(node, &load))?;
    Some(Alloc {
        id: old.id.clone(),
        name: old.name.clone(),
        memory_max: old.memory_max,
        status: AllocStatus::Running,
        healthy: Some(true),
        ..new
    })
}

fn start_placeholder(cluster: &mut Cluster, board: &SearchState, seat: AllocIx, node: &Node) -> Option<()> {
    let ask = &board.group_of(seat).request;
    let key = &ask.job.key;
    let group = &ask.group.name;
    let load = Load::of(cluster.allocs_on(&node.id).filter(|alloc| alloc.desired_run));
    let ask = PlacementRequest::new(cluster, ask.job, ask.group);
    let new = ask.fit(node, &load).is_empty().then(|| ask.new_alloc(node, &load))?;
    let id = format!("planned/{}/{key}/{group}/{}", node.id, seat.index());
    let name = format!("{}.{group}[0]", key.job);
    cluster.put_alloc(Alloc { id: (&id).into(), name, status: AllocStatus::Running, ..new });
    Some(())
}

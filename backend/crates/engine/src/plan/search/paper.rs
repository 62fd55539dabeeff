//! Applies moves to a clone of the real cluster model, where the full placement check confirms each one.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Ask, Load};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node};

use crate::plan::state::{Board, Hop, Role, TenantId};

/// Returns the cluster after the moves, with the allocations that they free capacity for started. A replacement keeps
/// the ID of the old allocation. Returns `None` if the placement check rejects a move.
pub fn land(board: &mut Board, hops: impl IntoIterator<Item = Hop>) -> Option<Analysis> {
    let mut cluster = board.analysis.cluster().clone();
    board.suppose(|board| {
        hops.into_iter().try_for_each(|hop| {
            let source = board[hop.tenant].home;
            let starved = board.waiting_on(source).filter(|seat| board[*seat].role == Role::StarvedSeat);
            let blocked = board.blocked.iter().copied().filter(|seat| board[*seat].at.is_none());
            let waiting: Vec<_> = starved.chain(blocked).collect();
            board.make(hop);
            let new = fitted(&cluster, &board[hop.tenant].alloc, board[hop.to].node)?;
            cluster.put_alloc(new);
            let mut started = waiting.into_iter().filter(|seat| board[*seat].at.is_some());
            started.try_for_each(|seat| start(&mut cluster, board, seat, board[source].node))
        })
    })?;
    Some(board.analysis.advance(cluster))
}

/// Returns the replacement of `old` on the node, if it fits there.
pub fn fitted(cluster: &Cluster, old: &Alloc, node: &Node) -> Option<Alloc> {
    let job = cluster.replacement_job(old)?;
    let ask = Ask::replacing(cluster, job, job.group(&old.group)?, Some(&old.id));
    let load = Load::of(cluster.allocs_on(&node.id));
    let new = ask.fit(node, &load).is_empty().then(|| ask.placed(node, &load))?;
    Some(Alloc {
        id: old.id.clone(),
        name: old.name.clone(),
        memory_max: old.memory_max,
        status: AllocStatus::Running,
        healthy: Some(true),
        ..new
    })
}

fn start(cluster: &mut Cluster, board: &Board, seat: TenantId, node: &Node) -> Option<()> {
    let ask = &board.team_of(seat).ask;
    let (key, group) = (&ask.job.key, &ask.group.name);
    let load = Load::of(cluster.allocs_on(&node.id).filter(|alloc| alloc.wanted));
    let ask = Ask::new(cluster, ask.job, ask.group);
    let new = ask.fit(node, &load).is_empty().then(|| ask.placed(node, &load))?;
    let (id, name) = (format!("planned/{}/{key}/{group}/{}", node.id, seat.index()), format!("{}.{group}[0]", key.job));
    cluster.put_alloc(Alloc { id: (&id).into(), name, status: AllocStatus::Running, ..new });
    Some(())
}

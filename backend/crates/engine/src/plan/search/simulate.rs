//! Applies moves to a clone of the real cluster model, where the full placement check confirms each one.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Load, PlacementRequest};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node};

use crate::plan::state::{AllocIx, AllocRole, CandidateMove, SearchState};

/// Returns the cluster after the moves, with the allocations that they free capacity for started. A replacement keeps
/// the ID of the old allocation. Returns `None` if the placement check rejects a move.
pub fn apply_moves(state: &mut SearchState, moves: impl IntoIterator<Item = CandidateMove>) -> Option<Analysis> {
    let mut cluster = state.analysis.cluster().clone();
    state.try_then_undo(|state| {
        moves.into_iter().try_for_each(|mv| {
            let source = state[mv.alloc].source;
            let gaps =
                state.waiting_on(source).filter(|placeholder| state[*placeholder].role == AllocRole::GapPlaceholder);
            let blocked =
                state.blocked_placeholders.iter().copied().filter(|placeholder| state[*placeholder].location.is_none());
            let waiting: Vec<_> = gaps.chain(blocked).collect();
            state.apply(mv);
            let new = replacement_on(&cluster, &state[mv.alloc].alloc, state[mv.to].node)?;
            cluster.put_alloc(new);
            let mut started = waiting.into_iter().filter(|placeholder| state[*placeholder].location.is_some());
            started.try_for_each(|placeholder| start_placeholder(&mut cluster, state, placeholder, state[source].node))
        })
    })?;
    Some(state.analysis.advance(cluster))
}

/// Returns the replacement of `old` on the node, if it fits there.
pub fn replacement_on(cluster: &Cluster, old: &Alloc, node: &Node) -> Option<Alloc> {
    let job = cluster.replacement_job(old)?;
    let request = PlacementRequest::replacing(cluster, job, job.group(&old.group)?, Some(&old.id));
    let load = Load::of(cluster.allocs_on(&node.id));
    let new = request.fit(node, &load).is_empty().then(|| request.new_alloc(node, &load))?;
    Some(Alloc {
        id: old.id.clone(),
        name: old.name.clone(),
        memory_max: old.memory_max,
        status: AllocStatus::Running,
        healthy: Some(true),
        ..new
    })
}

fn start_placeholder(cluster: &mut Cluster, state: &SearchState, placeholder: AllocIx, node: &Node) -> Option<()> {
    let request = &state.group_of(placeholder).request;
    let key = &request.job.key;
    let group = &request.group.name;
    let load = Load::of(cluster.allocs_on(&node.id).filter(|alloc| alloc.desired_run));
    let request = PlacementRequest::new(cluster, request.job, request.group);
    let new = request.fit(node, &load).is_empty().then(|| request.new_alloc(node, &load))?;
    let id = format!("planned/{}/{key}/{group}/{}", node.id, placeholder.index());
    let name = format!("{}.{group}[0]", key.job);
    cluster.put_alloc(Alloc { id: (&id).into(), name, status: AllocStatus::Running, ..new });
    Some(())
}

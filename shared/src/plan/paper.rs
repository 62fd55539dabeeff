//! Moves made on paper, in the cluster itself, where the evaluator has the last word on each.

use super::board::{Board, Hop, Role, TenantId};
use crate::analysis::Analysis;
use crate::fit::{Ask, Load};
use crate::model::{Alloc, AllocStatus, Cluster, Node};

/// The cluster of `board` once the moves have landed as previewed, and the seats that they make room
/// for have started. A replacement keeps the ID of the old copy. Unset if the evaluator refuses a move.
pub fn land(board: &mut Board, hops: impl IntoIterator<Item = Hop>) -> Option<Analysis> {
    let mut cluster = board.analysis.cluster().clone();
    board.suppose(|board| {
        hops.into_iter().try_for_each(|hop| {
            let waiting: Vec<_> = board.waiting_on(board[hop.tenant].home).collect();
            board.make(hop);
            let new = fitted(&cluster, &board[hop.tenant].alloc, board[hop.to].node)?;
            cluster.put_alloc(new);
            let started = waiting.into_iter().filter(|seat| board[*seat].at.is_some());
            started
                .filter(|seat| board[*seat].role == Role::StarvedSeat)
                .try_for_each(|seat| start(&mut cluster, board, seat))
        })
    })?;
    Some(board.analysis.advance(cluster))
}

/// The replacement of `old` on a node, if it fits there.
pub fn fitted(cluster: &Cluster, old: &Alloc, node: &Node) -> Option<Alloc> {
    let job = cluster.jobs.get(&old.key)?;
    let ask = Ask::replacing(cluster, job, job.group(&old.group)?, Some(&old.id));
    let load = Load::of(cluster.allocs_on(&node.id));
    let new = ask.fit(node, &load).is_empty().then(|| ask.placed(node, &load))?;
    Some(Alloc { id: old.id.clone(), name: old.name.clone(), status: AllocStatus::Running, healthy: Some(true), ..new })
}

fn start(cluster: &mut Cluster, board: &Board, seat: TenantId) -> Option<()> {
    let (ask, node) = (&board.team_of(seat).ask, board[board[seat].home].node);
    let (key, group) = (&ask.job.key, &ask.group.name);
    let load = Load::of(cluster.allocs_on(&node.id).filter(|alloc| alloc.wanted));
    let ask = Ask::new(cluster, ask.job, ask.group);
    let new = ask.fit(node, &load).is_empty().then(|| ask.placed(node, &load))?;
    let (id, name) = (format!("planned/{}/{key}/{group}", node.id), format!("{}.{group}[0]", key.job));
    cluster.put_alloc(Alloc { id: (&id).into(), name, status: AllocStatus::Running, ..new });
    Some(())
}

//! The stages that empty a round's nodes: make them ineligible, make the moves, drain the rest, and check the result.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::health::GroupKey;
use plimsoll_cluster::model::{Alloc, Cluster, FenceWrite, JobKind, Node};
use plimsoll_shared::domain::{DrainEffect, NamedNode};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::blockers::{self, Blocker};
use super::event::names;
use super::step::{BLOCKER_TIMEOUT, MAX_REMEMBERED};
use super::{Action, Event, Maintenance, Reading, Reason, RoundNode, RoundStage};
use crate::plan::{DrainPlan, DrainedAlloc};

/// Nomad's drainer gets this long to stop what it can, before the maintenance considers force.
const DRAINER_DELAY: Duration = Duration::from_secs(5);

impl Maintenance {
    /// The round's nodes that Nomad still has.
    fn present_nodes<'a>(&self, reading: &Reading<'a>) -> Vec<(RoundNode, &'a Node)> {
        let cluster = reading.analysis.cluster();
        let with_node = |entry: &RoundNode| Some((entry.clone(), &**cluster.nodes.get(&self.node(entry).id)?));
        self.round_nodes().filter_map(with_node).collect()
    }

    fn round_ids(&self) -> BTreeSet<NodeId> {
        self.round_nodes().map(|entry| self.node(entry).id.clone()).collect()
    }

    pub(super) fn make_ineligible(&mut self, reading: &Reading) -> Action {
        let eligible = self.present_nodes(reading).into_iter().filter(|(_, node)| node.eligible).collect_vec();
        if eligible.is_empty() {
            self.record_event(reading.now, Event::MadeIneligible { nodes: self.round_names() });
            return self.enter(RoundStage::Moving, reading);
        }
        for (RoundNode { index, missing_before, .. }, node) in eligible.clone() {
            if let Some(entry) = self.entry_mut(&node.id) {
                *entry = RoundNode {
                    index,
                    missing_before,
                    eligibility_write: Some(FenceWrite::Intended(None)),
                    ..RoundNode::default()
                };
            }
        }
        Action::MakeIneligible(eligible.iter().map(|(entry, _)| self.node(entry).clone()).collect())
    }

    /// The nodes on which Nomad's drain is still to be started.
    fn undrained_nodes(&self, reading: &Reading) -> Vec<NamedNode> {
        let is_undrained = |(entry, node): &(RoundNode, &Node)| {
            let needs_mark = !self.has_marked(node) && !entry.is_held_by_others;
            !node.draining && (needs_mark || staying_allocs(reading.analysis.cluster(), &node.id).next().is_some())
        };
        self.present_nodes(reading)
            .into_iter()
            .filter(is_undrained)
            .map(|(entry, _)| self.node(&entry).clone())
            .collect()
    }

    pub(super) fn move_allocs(&mut self, reading: &Reading) -> Action {
        let now = reading.now;
        let nodes = self.undrained_nodes(reading);
        if nodes.is_empty() {
            self.record_event(now, Event::Draining { nodes: self.round_names() });
            return self.enter(RoundStage::Draining, reading);
        }
        let mut plan = self.plan_drain(&self.round_ids(), false, reading);
        if let Some(Blocker { why, timeout }) = blockers::of_allocs(reading.analysis, &plan, self.options()) {
            return self.wait(why, timeout, now);
        }
        if let Some(moves) = plan.moves.take() {
            return self.start_run(moves, reading);
        }
        if let Some(why) = self.reason_to_put_off_drain(&plan, reading) {
            return self.wait(why, Duration::MAX, now);
        }
        let waiting = plan.allocs.iter().filter(|drained| drained.effect == DrainEffect::WaitsForNode);
        let groups = waiting.map(|drained| (drained.alloc.key.clone(), drained.alloc.group.clone()));
        if let Some(round) = &mut self.round {
            round.waiting_groups = round.waiting_groups.drain(..).chain(groups).unique().take(MAX_REMEMBERED).collect();
        }
        let left = Event::LeftToDrain { allocs: names(plan.allocs.iter().map(|drained| drained.alloc.alloc_name())) };
        if !plan.allocs.is_empty() && self.log.last().is_none_or(|last| last.event != left) {
            self.record_event(now, left);
        }
        Action::Drain { nodes, force: false }
    }

    /// A later drain does less harm if a job can soon be moved start-first, or if a service that waits for its node
    /// would otherwise be down for as long as a batch allocation runs.
    fn reason_to_put_off_drain(&self, plan: &DrainPlan, reading: &Reading) -> Option<Reason> {
        let may_soon_start_first = |drained: &&DrainedAlloc| {
            drained.is_working
                && drained.fallback.as_ref().is_some_and(|why| why.is_temporary())
                && !awaits_its_owner(reading.analysis.cluster(), &drained.alloc.key)
        };
        let has_waited = match &self.waiting {
            Some(waiting) if matches!(waiting.why, Reason::CannotStartFirstYet { .. }) => {
                reading.now.since(waiting.since) >= BLOCKER_TIMEOUT
            }
            Some(waiting) => matches!(waiting.why, Reason::BatchRunning { .. }),
            None => false,
        };
        if let Some(drained) = plan.allocs.iter().find(may_soon_start_first).filter(|_| !has_waited) {
            return Some(Reason::CannotStartFirstYet { alloc: drained.alloc.alloc_name() });
        }
        let has_waiting_service = plan.allocs.iter().any(|drained| drained.effect == DrainEffect::WaitsForNode);
        let batch = plan.allocs.iter().find(|drained| drained.is_batch)?;
        (has_waiting_service && !self.is_past_deadline(reading)).then(|| still_running(&batch.alloc, reading))
    }

    fn is_past_deadline(&self, reading: &Reading) -> bool {
        self.round.as_ref().is_some_and(|round| reading.now.since(round.began_at) >= self.options().deadline())
    }

    /// The drain has no deadline of its own, so that Nomad never forces a stop that nobody has accepted.
    pub(super) fn follow_drains(&mut self, reading: &Reading) -> Action {
        let cluster = reading.analysis.cluster();
        if !self.undrained_nodes(reading).is_empty() {
            return self.enter(RoundStage::Moving, reading);
        }
        let draining = self.present_nodes(reading).into_iter().filter(|(_, node)| node.draining).collect_vec();
        if draining.is_empty() {
            return self.enter(RoundStage::Settling, reading);
        }
        let allocs = draining.iter().flat_map(|(_, node)| cluster.allocs_on(&node.id));
        let held = allocs.filter(|alloc| alloc.holds_resources() && !is_system(cluster, alloc)).collect_vec();
        let Some(first) = held.iter().find(|alloc| !is_service(cluster, alloc)).or(held.first()) else {
            return self.complete_drains(&draining, reading);
        };

        let has_had_time = self.round.as_ref().is_some_and(|round| reading.now.since(round.since) >= DRAINER_DELAY);
        let is_stuck = has_had_time && held.iter().all(|alloc| alloc.is_live() && !alloc.migrating);
        let is_past_deadline = self.is_past_deadline(reading);
        if is_stuck && draining.iter().all(|(entry, _)| !entry.is_held_by_others) {
            let plan = self.plan_drain(&self.round_ids(), true, reading);
            let may_force = |drained: &DrainedAlloc| {
                drained.is_permitted() && (drained.is_waited_for_in_vain || (drained.is_batch && is_past_deadline))
            };
            match plan.allocs.iter().find(|drained| !may_force(drained)) {
                None => return self.force(&draining, &held, reading),
                Some(drained) if is_past_deadline => {
                    return self.pause_for(still_running(&drained.alloc, reading), reading.now);
                }
                Some(_) => {}
            }
        }
        let timeout = self.options().deadline().saturating_add(self.options().return_timeout());
        self.wait(still_running(first, reading), timeout, reading.now)
    }

    /// Nomad's drainer sometimes misses that only system jobs are left. Force then stops what it would have stopped.
    fn complete_drains(&mut self, draining: &[(RoundNode, &Node)], reading: &Reading) -> Action {
        let has_waited = self.waiting.as_ref().is_some_and(|waiting| {
            matches!(waiting.why, Reason::DrainNotComplete { .. }) && reading.now.since(waiting.since) >= DRAINER_DELAY
        });
        let may_force = |(entry, _): &&(RoundNode, &Node)| has_waited && !entry.is_held_by_others && !entry.is_forced;
        let stuck = draining.iter().filter(may_force).cloned().collect_vec();
        if !stuck.is_empty() {
            let allocs = stuck.iter().flat_map(|(_, node)| reading.analysis.cluster().allocs_on(&node.id));
            return self.force(&stuck, &allocs.filter(|alloc| alloc.is_live()).collect_vec(), reading);
        }
        let node = draining.first().map(|(_, node)| node.name.clone()).unwrap_or_default();
        self.wait(Reason::DrainNotComplete { node }, self.options().return_timeout(), reading.now)
    }

    fn force(&mut self, draining: &[(RoundNode, &Node)], allocs: &[&Arc<Alloc>], reading: &Reading) -> Action {
        self.record_event(reading.now, Event::Forcing { allocs: names(allocs.iter().map(|alloc| alloc.alloc_name())) });
        for (_, node) in draining {
            self.entry_mut(&node.id).into_iter().for_each(|entry| entry.is_forced = true);
        }
        self.enter(RoundStage::Draining, reading);
        Action::Drain { nodes: draining.iter().map(|(entry, _)| self.node(entry).clone()).collect(), force: true }
    }

    /// Waits until the nodes are empty, and what has left them is healthy.
    /// Until then, a node can still be made eligible again.
    pub(super) fn settle(&mut self, reading: &Reading) -> Action {
        let cluster = reading.analysis.cluster();
        let timeout = self.options().return_timeout();
        let ids = self.round_ids();
        let mut allocs = ids.iter().flat_map(|id| cluster.allocs_on(id));
        if let Some(alloc) = allocs.find(|alloc| alloc.holds_resources() && (!alloc.desired_run || alloc.migrating)) {
            return self.wait(still_running(alloc, reading), timeout, reading.now);
        }
        let is_expected = |group: &GroupKey| {
            self.round
                .iter()
                .flat_map(|round| [&round.degraded_before, &round.waiting_groups])
                .flatten()
                .contains(group)
        };
        if let Some((job, group)) = degraded_groups(cluster, &ids).find(|group| !is_expected(group)) {
            return self.wait(Reason::GroupNotHealthy { job, group }, timeout, reading.now);
        }
        self.record_event(reading.now, Event::Drained { nodes: self.round_names() });
        if self.is_rolling() {
            return self.enter(RoundStage::HandedOver, reading);
        }
        self.done.extend(self.round.take().into_iter().flat_map(|round| round.nodes).map(|entry| entry.index));
        self.end(None, None, reading.now)
    }
}

/// The service groups that have or had an allocation on the nodes, and have fewer working allocations than their count.
pub(super) fn degraded_groups(cluster: &Cluster, nodes: &BTreeSet<NodeId>) -> impl Iterator<Item = GroupKey> {
    let allocs = nodes.iter().flat_map(|id| cluster.allocs_on(id)).filter(|alloc| is_service(cluster, alloc));
    allocs.map(|alloc| (alloc.key.clone(), alloc.group.clone())).unique().filter(|group| is_degraded(cluster, group))
}

pub(super) fn is_degraded(cluster: &Cluster, (job, name): &GroupKey) -> bool {
    let group = cluster.jobs.get(job).and_then(|job| job.active_groups().find(|group| group.name == *name));
    let working = cluster.allocs_of_group(job, name).filter(|alloc| alloc.is_healthy() && !alloc.is_restarting());
    group.is_some_and(|group| working.count() < group.count)
}

/// Whether a job's deployment goes on only when somebody resumes or promotes it.
fn awaits_its_owner(cluster: &Cluster, job: &JobKey) -> bool {
    let canaries = cluster.allocs_of(job).filter(|alloc| alloc.canary && alloc.is_live()).collect_vec();
    let are_ready = !canaries.is_empty() && canaries.iter().all(|canary| canary.is_healthy());
    cluster.deployments.get(job).is_some_and(|latest| latest.paused || (are_ready && !latest.unpromoted.is_empty()))
}

/// The allocations that keep a node from counting as drained.
fn staying_allocs<'a>(cluster: &'a Cluster, node: &NodeId) -> impl Iterator<Item = &'a Arc<Alloc>> + use<'a> {
    cluster.allocs_on(node).filter(|alloc| alloc.is_live() && !alloc.migrating && !is_system(cluster, alloc))
}

fn is_system(cluster: &Cluster, alloc: &Alloc) -> bool {
    cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::System)
}

fn is_service(cluster: &Cluster, alloc: &Alloc) -> bool {
    cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::Service)
}

fn still_running(running: &Alloc, reading: &Reading) -> Reason {
    let cluster = reading.analysis.cluster();
    let (alloc, node) = (running.alloc_name(), cluster.node_name(&running.node).to_owned());
    let is_batch = running.is_live() && !is_service(cluster, running) && !is_system(cluster, running);
    if is_batch { Reason::BatchRunning { alloc, node } } else { Reason::StillRunning { alloc, node } }
}

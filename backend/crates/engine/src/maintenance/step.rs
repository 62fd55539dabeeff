//! The interface between a maintenance and its driver: what the driver reads, and the writes that it is asked to make.

use std::collections::{BTreeSet, HashSet};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{GroupKey, HealthByGroup};
use plimsoll_cluster::model::{Cluster, FenceWrite, JobKind};
use plimsoll_shared::domain::{Goal, MaintenanceStage, NamedNode, Outcome, Plan, Stage};
use plimsoll_shared::ids::{AllocId, NodeId, RunId};
use plimsoll_shared::time::Timestamp;

use super::{Ending, Event, Maintenance, Pause, Reason, RoundNode, RoundStage, Waiting};
use crate::plan::{Cancellation, DrainInput, DrainPlan, MoveLimits, plan_drain};
use crate::run::Run;

/// How long the maintenance waits for something that should clear by itself, such as a deployment.
pub(super) const BLOCKER_TIMEOUT: Duration = Duration::from_secs(120);
/// How many runs one round may start. More means that its moves keep going out of date.
const MAX_RUNS: u32 = 5;
/// The most jobs, groups or allocations in one list of the record.
pub(super) const MAX_REMEMBERED: usize = 40;

pub struct Reading<'a> {
    pub analysis: &'a Analysis,
    /// The health of [`Maintenance::groups_to_read`].
    pub health: &'a HealthByGroup,
    pub runs: &'a OrdMap<RunId, Arc<Run>>,
    pub limits: &'a MoveLimits,
    /// The ID to give a run, if one is to start.
    pub new_run: &'a RunId,
    pub now: Timestamp,
}

#[derive(Debug)]
pub enum Action {
    Wait,
    /// Make the nodes ineligible, and report the writes to [`Maintenance::on_made_ineligible`].
    MakeIneligible(Vec<NamedNode>),
    StartRun(RunId, Box<Plan>),
    StopRun(RunId),
    Drain {
        nodes: Vec<NamedNode>,
        force: bool,
    },
    CancelDrain(Vec<NamedNode>),
    /// Make the node eligible.
    MakeEligible(NamedNode),
}

impl Action {
    /// Whether the action must be decided and made under the region's lock, so that it cannot meet a run's fence.
    pub fn needs_lock(&self) -> bool {
        matches!(self, Self::MakeIneligible(_) | Self::Drain { .. } | Self::MakeEligible(_))
    }
}

impl Maintenance {
    /// Takes the maintenance as far as the reading allows. The driver must save it before it performs the action.
    pub fn step(&mut self, reading: &Reading) -> Action {
        let now = reading.now;
        if self.is_over() {
            return Action::Wait;
        }
        if let Some(id) = self.run.clone() {
            match reading.runs.get(&id) {
                Some(run) if run.is_over() => self.on_run_ended(run, now),
                Some(run) if self.stopped_by.is_some() && run.ending.is_none() => return Action::StopRun(id),
                Some(_) => {}
                // The process died before it had started the run.
                None => self.run = None,
            }
            return Action::Wait;
        }
        if self.stopped_by.is_some() {
            return self.stop(reading);
        } else if self.pause.is_some() {
            return Action::Wait;
        } else if let Err(cause) = reading.analysis.cluster().check_plannable() {
            return self.wait(Reason::NotPlannable { cause }, self.options().return_timeout(), now);
        }
        let stage = self.round.as_ref().map(|round| round.stage);
        if let Some(other) = reading.runs.values().find(|run| !run.is_over() && stage <= Some(RoundStage::Moving)) {
            self.on_locked(other.lock_holder_name(), now);
            return Action::Wait;
        }
        if self.has_lost_a_node(reading) {
            return Action::Wait;
        }
        match stage {
            None if self.nodes_in(MaintenanceStage::Waiting).next().is_some() => self.begin_round(reading),
            None => self.rebalance(reading),
            Some(RoundStage::Starting) => self.make_ineligible(reading),
            Some(RoundStage::Moving) => self.move_allocs(reading),
            Some(RoundStage::Draining) => self.follow_drains(reading),
            Some(RoundStage::Settling) => self.settle(reading),
            Some(RoundStage::HandedOver) => self.return_nodes(reading),
        }
    }

    /// The service groups whose tasks and checks decide what the next step may stop.
    pub fn groups_to_read(&self, cluster: &Cluster) -> Vec<GroupKey> {
        let is_planning = self.round.as_ref().is_some_and(|round| round.stage == RoundStage::Moving);
        let nodes = self.round_nodes().filter(|_| is_planning && self.run.is_none() && self.pause.is_none());
        let allocs = nodes.flat_map(|entry| cluster.allocs_on(&self.node(entry).id)).filter(|alloc| alloc.is_live());
        let jobs = allocs.filter_map(|alloc| cluster.jobs.get(&alloc.key)).filter(|job| job.kind == JobKind::Service);
        // A start-first move deploys the whole job.
        let groups = jobs.flat_map(|job| job.active_groups().map(|group| (job.key.clone(), group.name.clone())));
        groups.unique().collect()
    }

    /// Whether only an operator can take the maintenance further, so that the cluster need not be read often.
    pub fn awaits_operator(&self) -> bool {
        let is_handed_over = self.round.as_ref().is_some_and(|round| round.stage == RoundStage::HandedOver);
        let none_is_back = self.round_nodes().all(|entry| entry.handed_back_at.is_none());
        self.run.is_none() && self.stopped_by.is_none() && (self.pause.is_some() || (is_handed_over && none_is_back))
    }

    /// `index` is the Raft index of the write, or zero if the node was ineligible already.
    pub fn on_made_ineligible(&mut self, node: &NodeId, index: u64) {
        if let Some(entry) = self.entry_mut(node) {
            entry.eligibility_write = Some(if index == 0 { FenceWrite::NotOurs } else { FenceWrite::Set(index) });
        }
    }

    pub fn on_locked(&mut self, holder: String, now: Timestamp) {
        self.wait(Reason::Locked { holder }, Duration::MAX, now);
    }

    /// A write that got no reply may have been made, which the next reading shows.
    pub fn on_write_failed(&mut self, error: String, is_refused: bool, now: Timestamp) {
        let why = Reason::RequestFailed { error };
        if self.stopped_by.is_some() && is_refused {
            self.record_event(now, Event::Pausing { why });
            self.end(None, None, now);
        } else {
            self.wait(why, if is_refused { Duration::ZERO } else { BLOCKER_TIMEOUT }, now);
        }
    }

    pub fn on_run_not_started(&mut self, error: String, now: Timestamp) {
        self.wait(Reason::RunNotStarted { error }, BLOCKER_TIMEOUT, now);
    }

    pub(super) fn start_run(&mut self, plan: Plan, reading: &Reading) -> Action {
        if self.run_count >= MAX_RUNS {
            return self.pause_for(Reason::TooManyRuns, reading.now);
        }
        self.run = Some(reading.new_run.clone());
        Action::StartRun(reading.new_run.clone(), plan.into())
    }

    fn on_run_ended(&mut self, run: &Run, now: Timestamp) {
        self.run = None;
        self.run_count += 1;
        self.waiting = None;
        let problem = match &run.ending {
            Some(ending) if matches!(ending.outcome, Outcome::Halted | Outcome::Stopped) => {
                Some(Reason::RunEnded { run: run.id.clone(), why: ending.why.clone().into() })
            }
            Some(ending) if ending.outcome == Outcome::Interrupted => return,
            _ => run
                .review
                .iter()
                .any(|review| !review.harms.is_empty())
                .then(|| Reason::RunDidHarm { run: run.id.clone() }),
        };
        let allocs = run.moves.iter().filter(|record| record.stage == Stage::Healthy).count();
        if !run.objective.goals.contains(&Goal::Drain) {
            return self.on_rebalance_ended(&run.id, allocs, problem, now);
        }
        if let Some(round) = self.round.as_mut().filter(|_| problem.is_none()) {
            let skipped = run.moves.iter().filter(|record| record.stage == Stage::Skipped && !record.result.stale);
            round.unmovable.extend(skipped.map(|record| record.planned.alloc.clone()));
            round.unmovable.truncate(MAX_REMEMBERED);
        }
        if allocs > 0 {
            self.record_event(now, Event::Moved { run: run.id.clone(), allocs });
        }
        if let Some(why) = problem.filter(|_| self.stopped_by.is_none()) {
            self.pause_for(why, now);
        }
    }

    /// Cancels the maintenance's own drains, so that nothing more is stopped, and ends. No node is made eligible.
    fn stop(&mut self, reading: &Reading) -> Action {
        let is_draining = |named: &&NamedNode| {
            reading.analysis.cluster().nodes.get(&named.id).is_some_and(|node| node.draining && self.has_marked(node))
        };
        let ours = self.round_nodes().filter(|entry| !entry.is_held_by_others);
        let draining = ours.map(|entry| self.node(entry)).filter(is_draining).cloned().collect_vec();
        if draining.is_empty() { self.end(None, None, reading.now) } else { Action::CancelDrain(draining) }
    }

    pub(super) fn end(&mut self, rebalance: Option<RunId>, rebalance_problem: Option<Reason>, at: Timestamp) -> Action {
        self.ending = Some(Ending { at, rebalance, rebalance_problem });
        self.waiting = None;
        self.pause = None;
        Action::Wait
    }

    /// Waits, and pauses once it has waited for `timeout` for this kind of reason.
    pub(super) fn wait(&mut self, why: Reason, timeout: Duration, now: Timestamp) -> Action {
        let same = self.waiting.as_ref().filter(|waiting| discriminant(&waiting.why) == discriminant(&why));
        let since = same.map_or(now, |waiting| waiting.since);
        if now.since(since) >= timeout {
            return self.pause_for(why, now);
        }
        // Most waits last a moment, and are not worth a line.
        let event = Event::Waiting { why: why.clone() };
        let is_logged = self.log.iter().rev().take_while(|entry| entry.at >= since).any(|entry| entry.event == event);
        if now.since(since) >= Duration::from_secs(5) && !is_logged {
            self.record_event(now, event);
        }
        self.waiting = Some(Waiting { since, why });
        Action::Wait
    }

    pub(super) fn pause_for(&mut self, why: Reason, now: Timestamp) -> Action {
        self.record_event(now, Event::Pausing { why: why.clone() });
        self.pause = Some(Pause::Problem(why));
        self.waiting = None;
        Action::Wait
    }

    pub(super) fn enter(&mut self, stage: RoundStage, reading: &Reading) -> Action {
        let nodes = reading.analysis.cluster().nodes.values();
        let indexes =
            nodes.flat_map(|node| node.events.last().map(|event| event.index).into_iter().chain([node.create_index]));
        if let Some(round) = &mut self.round {
            round.stage = stage;
            round.since = reading.now;
            round.index = indexes.max().unwrap_or(0);
        }
        self.waiting = None;
        Action::Wait
    }

    pub(super) fn entry_mut(&mut self, node: &NodeId) -> Option<&mut RoundNode> {
        let nodes = &self.request.nodes;
        self.round.as_mut()?.nodes.iter_mut().find(|entry| nodes[entry.index].id == *node)
    }

    /// Plans the drain of `nodes`, with the maintenance's consent and its other nodes in mind.
    pub(super) fn plan_drain(&self, nodes: &BTreeSet<NodeId>, is_quick: bool, reading: &Reading) -> DrainPlan {
        let later = self.nodes_in(MaintenanceStage::Waiting).filter(|node| !nodes.contains(node)).collect();
        let input = DrainInput {
            nodes,
            later: &later,
            options: self.options(),
            limits: reading.limits,
            cancellation: &Cancellation::default(),
            unmovable: self.round.as_ref().map_or(&[], |round| &round.unmovable),
            failing: &reading.failing_allocs(),
            is_quick,
        };
        plan_drain(reading.analysis, &input)
    }
}

impl Reading<'_> {
    /// A group whose health cannot be read counts as failing.
    fn failing_allocs(&self) -> HashSet<AllocId> {
        let cluster = self.analysis.cluster();
        let mut failing = HashSet::new();
        for ((job, group), health) in self.health {
            let works = |id: &AllocId| {
                let found = health.iter().flatten().find(|health| health.alloc.id == *id);
                let spec = found.and_then(|health| cluster.group_of(&health.alloc));
                found
                    .zip(spec)
                    .is_some_and(|(health, spec)| health.problem(spec, Timestamp::default(), self.now).is_none())
            };
            let live = cluster.allocs_of_group(job, group).filter(|alloc| alloc.is_live());
            failing.extend(live.map(|alloc| alloc.id.clone()).filter(|id| !works(id)));
        }
        failing
    }
}

//! The stage after the hand-over: wait for each node to come back, make it eligible, and check its jobs.

use std::time::Duration;

use plimsoll_cluster::model::{Cluster, Node, NodeStatus, NodeTransition};
use plimsoll_shared::domain::NamedNode;
use plimsoll_shared::time::Timestamp;

use super::blockers::{self, Blocker};
use super::emptying::is_degraded;
use super::{Action, Event, Maintenance, Reading, Reason, Round, RoundNode, RoundStage};

/// What one node of the round needs next.
enum Progress {
    HandedOver,
    Waits(Reason, Duration),
    MakeEligible(NamedNode),
    IsEligible,
    InService,
    KeptIneligible,
}

impl Maintenance {
    /// The nodes that are the operator's to work on now.
    pub fn handed_over(&self) -> impl Iterator<Item = &NamedNode> {
        let rounds = self.round.iter().filter(|round| round.stage == RoundStage::HandedOver && !self.is_over());
        let entries = rounds.flat_map(|round| &round.nodes).filter(|entry| entry.handed_back_at.is_none());
        entries.map(|entry| self.node(entry))
    }

    pub fn on_command_failed(&mut self, node: &str, error: String, now: Timestamp) {
        if self.handed_over().any(|named| named.name == node) {
            self.pause_for(Reason::CommandFailed { node: node.to_owned(), error }, now);
        }
    }

    pub(super) fn return_nodes(&mut self, reading: &Reading) -> Action {
        let Some(round) = self.round.clone() else { return Action::Wait };
        let now = reading.now;
        let mut first_wait = None;
        let mut finished = Vec::new();
        for entry in &round.nodes {
            let NamedNode { id, name } = self.node(entry).clone();
            match self.progress(&round, entry, reading) {
                Progress::HandedOver => {}
                Progress::Waits(why, timeout) => _ = first_wait.get_or_insert((why, timeout)),
                Progress::MakeEligible(node) => return Action::MakeEligible(node),
                Progress::IsEligible => {
                    self.entry_mut(&id).into_iter().for_each(|entry| entry.is_eligible_again = true);
                    self.record_event(now, Event::MadeEligible { node: name });
                    return Action::Wait;
                }
                Progress::InService => finished.push((entry.index, true)),
                Progress::KeptIneligible => finished.push((entry.index, false)),
            }
        }
        if let Some((why, timeout)) = first_wait {
            return self.wait(why, timeout, now);
        } else if finished.len() < round.nodes.len() {
            self.waiting = None;
            return Action::Wait;
        }
        let cluster = reading.analysis.cluster();
        let mut expected = round.waiting_groups.iter().filter(|group| !round.degraded_before.contains(group));
        if let Some((job, group)) = expected.find(|group| is_degraded(cluster, group)).cloned() {
            return self.wait(Reason::GroupNotHealthy { job, group }, self.options().return_timeout(), now);
        }
        for (index, is_in_service) in finished {
            let node = self.request.nodes[index].name.clone();
            self.record_event(
                now,
                if is_in_service { Event::Returned { node } } else { Event::KeptIneligible { node } },
            );
            self.done.push(index);
            self.kept_ineligible.extend((!is_in_service).then_some(index));
        }
        self.round = None;
        self.run_count = 0;
        self.waiting = None;
        Action::Wait
    }

    fn progress(&self, round: &Round, entry: &RoundNode, reading: &Reading) -> Progress {
        let analysis = reading.analysis;
        let named = self.node(entry);
        let name = named.name.clone();
        let timeout = self.options().return_timeout();
        let Some(handed_back_at) = entry.handed_back_at else {
            // An eligible node may have got allocations, which a reboot would take down.
            let is_eligible = analysis.cluster().nodes.get(&named.id).is_some_and(|node| node.eligible);
            return match is_eligible {
                true => Progress::Waits(Reason::MadeEligibleByOthers { node: name }, timeout),
                false => Progress::HandedOver,
            };
        };
        let Some(node) = returned_node(analysis.cluster(), named, round) else {
            return Progress::Waits(Reason::NotBack { node: name }, timeout);
        };
        let is_replaced = node.id != named.id;
        let mut since_hand_over = node.events.iter().filter(|event| event.index > round.index);
        let has_restarted =
            is_replaced || since_hand_over.any(|event| event.transition() == Some(NodeTransition::CameUp));
        // A hand-over can end while the node is only about to go down.
        if !has_restarted && reading.now.since(handed_back_at) < self.options().min_ready_time() {
            return Progress::Waits(Reason::JustBack { node: name }, Duration::MAX);
        }
        if !analysis.cluster().scheduling_status(node).is_schedulable() {
            return match blockers::of_evaluating(analysis, node, self.options()) {
                _ if is_replaced || entry.is_eligible_again || entry.is_held_by_others => Progress::KeptIneligible,
                Some(Blocker { why, timeout }) => Progress::Waits(why, timeout),
                None if node.draining => Progress::Waits(Reason::NotBack { node: name }, timeout),
                None => Progress::MakeEligible(named.clone()),
            };
        } else if !entry.is_eligible_again {
            return Progress::IsEligible;
        }
        match analysis.gaps_on(&node.id).find(|(job, _)| !entry.missing_before.contains(&job.key)) {
            Some((job, _)) => Progress::Waits(Reason::SystemJobMissing { job: job.key.clone(), node: name }, timeout),
            None => Progress::InService,
        }
    }
}

/// The node, once it is ready. A machine that is installed anew comes back with the same name and another ID.
fn returned_node<'a>(cluster: &'a Cluster, named: &NamedNode, round: &Round) -> Option<&'a Node> {
    let is_it = |node: &&Node| node.id == named.id || (node.name == named.name && node.create_index > round.index);
    let ready = cluster.nodes.values().map(|node| &**node).filter(|node| node.status == NodeStatus::Ready);
    ready.filter(is_it).max_by_key(|node| node.create_index)
}

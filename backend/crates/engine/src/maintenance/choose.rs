//! Chooses the nodes of the next round. A node that cannot be drained now waits while the others are done.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, JobKind, Node};
use plimsoll_shared::domain::{DrainEffect, MaintenanceStage};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::NaturalOrder;

use super::blockers::{self, Blocker};
use super::emptying::degraded_groups;
use super::step::MAX_REMEMBERED;
use super::{Action, Maintenance, Reading, Reason, Round, RoundNode, RoundStage};
use crate::plan::{Cancellation, DrainPlan, pools_that_cannot_lose_a_node};

/// The attributes in which Nomad reports a cloud's zone, and the meta keys that operators use for one.
pub const ZONE_ATTRIBUTES: [&str; 3] =
    ["platform.aws.placement.availability-zone", "platform.gce.zone", "platform.azure.zone"];
pub const ZONE_META_KEYS: [&str; 3] = ["zone", "az", "availability_zone"];

fn zone(node: &Node) -> impl Ord + use<'_> {
    let attributes = ZONE_ATTRIBUTES.map(|key| node.attributes.get(key));
    (&node.datacenter, attributes, ZONE_META_KEYS.map(|key| node.meta.get(key)))
}

/// One zone after another, and within a zone by name.
pub fn in_maintenance_order<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<&'a Node> {
    nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| (zone(node), NaturalOrder(&node.name))).collect()
}

impl Maintenance {
    pub(super) fn begin_round(&mut self, reading: &Reading) -> Action {
        let waiting = (0..self.request.nodes.len()).filter(|index| self.stage_of(*index) == MaintenanceStage::Waiting);
        let waiting = waiting.collect_vec();
        let chosen = match self.is_rolling() {
            true => self.choose_nodes(&waiting, reading),
            false => self.check_nodes(&waiting, reading).map(|_| waiting),
        };
        let indexes = match chosen {
            Ok(indexes) => indexes,
            Err(Blocker { why, timeout }) => return self.wait(why, timeout, reading.now),
        };
        let analysis = reading.analysis;
        let ids = self.ids_of(&indexes);
        let entry = |index: usize| {
            let gaps = analysis.gaps_on(&self.request.nodes[index].id).filter(|_| self.is_rolling());
            let missing_before = gaps.map(|(job, _)| job.key.clone()).take(MAX_REMEMBERED).collect();
            RoundNode { index, missing_before, ..RoundNode::default() }
        };
        self.round = Some(Round {
            nodes: indexes.into_iter().map(entry).collect(),
            stage: RoundStage::Starting,
            began_at: reading.now,
            since: reading.now,
            index: 0,
            unmovable: Vec::new(),
            degraded_before: degraded_groups(analysis.cluster(), &ids).take(MAX_REMEMBERED).collect(),
            waiting_groups: Vec::new(),
        });
        let allocs = ids.iter().flat_map(|id| running_services(analysis, id)).count();
        self.most_allocs_in_a_round = self.most_allocs_in_a_round.max(allocs);
        self.run_count = 0;
        self.waiting = None;
        self.make_ineligible(reading)
    }

    fn ids_of(&self, indexes: &[usize]) -> BTreeSet<NodeId> {
        indexes.iter().map(|index| self.request.nodes[*index].id.clone()).collect()
    }

    fn check_nodes(&self, indexes: &[usize], reading: &Reading) -> Result<DrainPlan, Blocker> {
        let of_node = |index: &usize| blockers::of_node(reading.analysis, &self.request.nodes[*index], self.options());
        indexes.iter().find_map(of_node).map_or(Ok(()), Err)?;
        let plan = self.plan_drain(&self.ids_of(indexes), true, reading);
        blockers::of_allocs(reading.analysis, &plan, self.options()).map_or(Ok(plan), Err)
    }

    /// The first node that can be drained, with as many others of its zone as the cluster can spare.
    fn choose_nodes(&self, waiting: &[usize], reading: &Reading) -> Result<Vec<usize>, Blocker> {
        let cluster = reading.analysis.cluster();
        let is_emptying = |node: &Node| node.draining && running_services(reading.analysis, &node.id).next().is_some();
        if let Some(other) = cluster.nodes.values().find(|node| is_emptying(node)) {
            return Err(Blocker {
                why: Reason::OtherDrain { node: other.name.clone() },
                timeout: self.options().deadline(),
            });
        }
        let mut held_back = Vec::new();
        let mut rest = waiting.iter().copied();
        let first = rest.find(|index| self.check_nodes(&[*index], reading).map_err(|why| held_back.push(why)).is_ok());
        let Some(first) = first else {
            // `max_by_key` takes the last of equals, and the first node should be reported.
            let most_hopeful = held_back.into_iter().rev().max_by_key(|blocker| blocker.timeout);
            return most_hopeful.map_or(Ok(Vec::new()), Err);
        };
        let zone_of = |index: usize| cluster.nodes.get(&self.request.nodes[index].id).map(|node| zone(node));
        let mut chosen = vec![first];
        let parallel = self.options().parallel;
        for index in rest.filter(|index| zone_of(*index) == zone_of(first)).take(2 * (parallel - 1)) {
            let together = [&chosen[..], &[index]].concat();
            if chosen.len() < parallel && self.can_spare(&together, reading) {
                chosen = together;
            }
        }
        Ok(chosen)
    }

    /// Whether the nodes can be out of service together: no group waits for two of them, and their pools could still
    /// lose another node.
    fn can_spare(&self, indexes: &[usize], reading: &Reading) -> bool {
        self.check_nodes(indexes, reading).is_ok_and(|plan| {
            let waiting = plan.allocs.iter().filter(|drained| drained.effect == DrainEffect::WaitsForNode);
            let tight_pools = pools_that_cannot_lose_a_node(&plan.rest.after, &Cancellation::default());
            let is_tight = |id: &NodeId| {
                reading.analysis.cluster().nodes.get(id).is_some_and(|node| tight_pools.contains(&node.pool))
            };
            waiting.map(|drained| (&drained.alloc.key, &drained.alloc.group)).all_unique()
                && !self.ids_of(indexes).iter().any(is_tight)
        })
    }
}

fn running_services<'a>(analysis: &'a Analysis, node: &NodeId) -> impl Iterator<Item = &'a Alloc> + use<'a> {
    let cluster = analysis.cluster();
    let is_service = |alloc: &&Alloc| cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::Service);
    cluster.allocs_on(node).map(|alloc| &**alloc).filter(|alloc| alloc.is_live()).filter(is_service)
}

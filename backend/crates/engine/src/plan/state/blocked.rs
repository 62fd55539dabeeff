//! Placeholders for the missing allocations of blocked jobs. Nomad places each on the first node with enough capacity.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use plimsoll_cluster::fit::Load;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;

use super::{AllocIx, AllocRole, GroupIx, NodeIx, SearchState};

/// A plan frees capacity for at most this many allocations of one group.
const MAX_PLACEHOLDERS_PER_GROUP: usize = 64;

impl<'a> SearchState<'a> {
    /// The blocked jobs that get placeholders: the services that the plan should unblock, and every job that Nomad
    /// would place before one of them.
    pub(super) fn blocked_jobs_to_model(&self) -> HashSet<&'a JobKey> {
        let blocked = || self.analysis.cluster().blocked_jobs();
        let lowest = blocked().filter(|job| self.should_unblock(job)).map(|job| job.priority).min();
        let comes_first = |job: &Job| lowest.is_some_and(|lowest| job.priority > lowest);
        blocked().filter(|job| self.should_unblock(job) || comes_first(job)).map(|job| &job.key).collect()
    }

    fn should_unblock(&self, job: &Job) -> bool {
        self.has_goal(Goal::Unblock) && self.objective.scope.includes_job(&job.key) && job.kind == JobKind::Service
    }

    /// The placeholders of blocked services that the plan should free capacity for.
    pub fn placeholders_to_unblock(&self) -> impl Iterator<Item = AllocIx> {
        self.blocked_placeholders.iter().copied().filter(|placeholder| self.should_unblock(self.job_of(*placeholder)))
    }

    pub(super) fn add_blocked_placeholders(&mut self, group_ix: GroupIx) {
        let cluster = self.analysis.cluster();
        let job = self[group_ix].request.job;
        let group = self[group_ix].request.group;
        let Some(source) = self.nodes().next() else { return };
        if cluster.suspends_placements(&job.key, &group.name) {
            return;
        }
        let alloc = Arc::new(self[group_ix].request.new_alloc(self[source].node, Load::EMPTY));
        for _ in 0..cluster.unplaced_count(job, group).min(MAX_PLACEHOLDERS_PER_GROUP) {
            let placeholder = self.add_alloc(alloc.clone(), group_ix, source, AllocRole::BlockedPlaceholder);
            self.blocked_placeholders.push(placeholder);
        }
    }

    /// A placeholder that already fits is about to be placed by Nomad, so no move may take its capacity.
    pub(super) fn reserve_for_blocked_placeholders(&mut self) {
        let mut placeholders = std::mem::take(&mut self.blocked_placeholders);
        placeholders.sort_by_key(|placeholder| Reverse(self.job_of(*placeholder).priority));
        let mut unplaceable_group = None;
        for placeholder in placeholders {
            let group = self[placeholder].group;
            let node = self
                .nodes()
                .take_while(|_| unplaceable_group != Some(group))
                .find(|node| self.placeholder_fits(placeholder, *node));
            let Some(node) = node else {
                unplaceable_group = Some(group);
                self.blocked_placeholders.push(placeholder);
                continue;
            };
            self.put(placeholder, Some(node));
            self.nodes[node.index()].held_for_placeholders = self[node].held_for_placeholders + self[placeholder].size;
        }
    }

    /// Places the blocked placeholders that now fit on the node, and counts those that the plan should unblock. If the
    /// node is missing a system job, its capacity is kept for that job.
    pub(super) fn place_blocked_placeholders(&mut self, node: NodeIx) -> i64 {
        let mut placed = 0;
        for index in 0..self.blocked_placeholders.len() {
            let placeholder = self.blocked_placeholders[index];
            if self[placeholder].location.is_none() && !self.has_gap(node) && self.placeholder_fits(placeholder, node) {
                self.put(placeholder, Some(node));
                placed += i64::from(self.should_unblock(self.job_of(placeholder)));
            }
        }
        placed
    }

    fn placeholder_fits(&self, placeholder: AllocIx, node: NodeIx) -> bool {
        self.may_host(self[placeholder].group, node)
            && self.has_capacity(placeholder, node)
            && !self.breaks_distinct(placeholder, node)
    }

    /// Whether the placeholder would fit if all service and batch allocations of other groups left the node.
    pub fn fits_if_others_leave(&self, placeholder: AllocIx, node: NodeIx) -> bool {
        let group = self[placeholder].group;
        let request = &self.group_of(placeholder).request;
        let load = || self.load(node, |alloc| alloc.role != AllocRole::ServiceOrBatch || alloc.group == group);
        self.may_host(group, node)
            && !self.breaks_distinct(placeholder, node)
            && request.load_reasons(self[node].node, &load()).is_empty()
    }
}

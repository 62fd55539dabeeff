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
        self.blocked_placeholders.iter().copied().filter(|seat| self.should_unblock(self.group_of(*seat).request.job))
    }

    pub(super) fn add_blocked_placeholders(&mut self, team: GroupIx) {
        let cluster = self.analysis.cluster();
        let job = self[team].request.job;
        let group = self[team].request.group;
        let Some(home) = self.nodes().next() else { return };
        if cluster.suspends_placements(&job.key, &group.name) {
            return;
        }
        let alloc = Arc::new(self[team].request.new_alloc(self[home].node, Load::EMPTY));
        for _ in 0..cluster.unplaced_count(job, group).min(MAX_PLACEHOLDERS_PER_GROUP) {
            let seat = self.add_alloc(alloc.clone(), team, home, AllocRole::BlockedPlaceholder);
            self.blocked_placeholders.push(seat);
        }
    }

    /// A placeholder that already fits is about to be placed by Nomad, so no move may take its capacity.
    pub(super) fn reserve_for_blocked_placeholders(&mut self) {
        let mut seats = std::mem::take(&mut self.blocked_placeholders);
        seats.sort_by_key(|seat| Reverse(self.group_of(*seat).request.job.priority));
        let mut full = None;
        for seat in seats {
            let team = self[seat].group;
            let site = self.nodes().take_while(|_| full != Some(team)).find(|site| self.placeholder_fits(seat, *site));
            let Some(site) = site else {
                full = Some(team);
                self.blocked_placeholders.push(seat);
                continue;
            };
            self.put(seat, Some(site));
            self.nodes[site.index()].held_for_placeholders = self[site].held_for_placeholders + self[seat].size;
        }
    }

    /// Places the blocked placeholders that now fit on the node, and counts those that the plan should unblock. If the
    /// node is missing a system job, its capacity is kept for that job.
    pub(super) fn place_blocked_placeholders(&mut self, site: NodeIx) -> i64 {
        let mut admitted = 0;
        for place in 0..self.blocked_placeholders.len() {
            let seat = self.blocked_placeholders[place];
            if self[seat].location.is_none() && !self.has_gap(site) && self.placeholder_fits(seat, site) {
                self.put(seat, Some(site));
                admitted += i64::from(self.should_unblock(self.group_of(seat).request.job));
            }
        }
        admitted
    }

    fn placeholder_fits(&self, seat: AllocIx, site: NodeIx) -> bool {
        self.may_host(self[seat].group, site) && self.has_capacity(seat, site) && !self.breaks_distinct(seat, site)
    }

    /// Whether the placeholder would fit if all service and batch allocations of other groups left the node.
    pub fn fits_if_others_leave(&self, seat: AllocIx, site: NodeIx) -> bool {
        let team = self[seat].group;
        let ask = &self.group_of(seat).request;
        let load = || self.load(site, |tenant| tenant.role != AllocRole::ServiceOrBatch || tenant.group == team);
        self.may_host(team, site)
            && !self.breaks_distinct(seat, site)
            && ask.load_reasons(self[site].node, &load()).is_empty()
    }
}

//! Placeholders for the missing allocations of blocked jobs. Nomad places each on the first node with enough capacity.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use plimsoll_cluster::fit::Load;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;

use super::{Board, Role, SiteId, TeamId, TenantId};

/// A plan frees capacity for at most this many allocations of one group.
const MOST_SEATS: usize = 64;

impl<'a> Board<'a> {
    /// The blocked jobs that get placeholders: the services that the plan should unblock, and every job that Nomad
    /// would place before one of them.
    pub(super) fn jobs_with_blocked_seats(&self) -> HashSet<&'a JobKey> {
        let blocked = || self.analysis.cluster().blocked_jobs();
        let lowest = blocked().filter(|job| self.is_sought(job)).map(|job| job.priority).min();
        let comes_first = |job: &Job| lowest.is_some_and(|lowest| job.priority > lowest);
        blocked().filter(|job| self.is_sought(job) || comes_first(job)).map(|job| &job.key).collect()
    }

    fn is_sought(&self, job: &Job) -> bool {
        self.pursues(Goal::Unblock) && self.aims.scope.has_job(&job.key) && job.kind == JobKind::Service
    }

    /// The placeholders of blocked services that the plan should free capacity for.
    pub fn sought_seats(&self) -> impl Iterator<Item = TenantId> {
        self.blocked.iter().copied().filter(|seat| self.is_sought(self.team_of(*seat).ask.job))
    }

    pub(super) fn add_blocked_seats(&mut self, team: TeamId) {
        let (cluster, job, group) = (self.analysis.cluster(), self[team].ask.job, self[team].ask.group);
        let Some(home) = self.sites().next() else { return };
        if cluster.suspends_placements(&job.key, &group.name) {
            return;
        }
        let alloc = Arc::new(self[team].ask.placed(self[home].node, Load::EMPTY));
        for _ in 0..cluster.unplaced(job, group).min(MOST_SEATS) {
            let seat = self.add_tenant(alloc.clone(), team, home, Role::BlockedSeat);
            self.blocked.push(seat);
        }
    }

    /// A placeholder that already fits is about to be placed by Nomad, so no move may take its capacity.
    pub(super) fn reserve_blocked_seats(&mut self) {
        let mut seats = std::mem::take(&mut self.blocked);
        seats.sort_by_key(|seat| Reverse(self.team_of(*seat).ask.job.priority));
        let mut full = None;
        for seat in seats {
            let team = self[seat].team;
            let site = self.sites().take_while(|_| full != Some(team)).find(|site| self.admits(seat, *site));
            let Some(site) = site else {
                full = Some(team);
                self.blocked.push(seat);
                continue;
            };
            self.put(seat, Some(site));
            self.sites[site.index()].promised = self[site].promised + self[seat].size;
        }
    }

    /// Places the blocked placeholders that now fit on the node, and counts those that the plan should unblock. If the
    /// node is missing a system job, its capacity is kept for that job.
    pub(super) fn admit_blocked(&mut self, site: SiteId) -> i64 {
        let mut admitted = 0;
        for place in 0..self.blocked.len() {
            let seat = self.blocked[place];
            if self[seat].at.is_none() && !self.has_gap(site) && self.admits(seat, site) {
                self.put(seat, Some(site));
                admitted += i64::from(self.is_sought(self.team_of(seat).ask.job));
            }
        }
        admitted
    }

    fn admits(&self, seat: TenantId, site: SiteId) -> bool {
        self.may_host(self[seat].team, site) && self.has_room(seat, site) && !self.is_crowded(seat, site)
    }

    /// Whether the placeholder would fit if all service and batch allocations of other groups left the node.
    pub fn could_admit(&self, seat: TenantId, site: SiteId) -> bool {
        let (team, ask) = (self[seat].team, &self.team_of(seat).ask);
        let load = || self.load(site, |tenant| tenant.role != Role::Work || tenant.team == team);
        self.may_host(team, site) && !self.is_crowded(seat, site) && ask.crowding(self[site].node, &load()).is_empty()
    }
}

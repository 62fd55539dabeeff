//! The rules that decide whether a move is permitted. Capacity is added up here when a plain sum is enough. Every
//! other case is passed to the full placement check.

use itertools::Itertools;
use plimsoll_cluster::fit::{Ask, Load, Reason};
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::Goal;

use super::{Amounts, Board, Gain, Hop, Role, SiteId, Suit, Tenant, TenantId};
use crate::plan::Obstacle;

impl Board<'_> {
    /// Whether the allocation may move. A goal that frees capacity may move any job; other goals only jobs in scope.
    pub fn may_move(&self, tenant: TenantId, goal: Goal) -> bool {
        let Tenant { obstacle, role, home, .. } = &self[tenant];
        let waived = |obstacle: &Obstacle| self.offering && matches!(obstacle, Obstacle::NeedsConsent(_));
        *role == Role::Work
            && self[tenant].is_home()
            && obstacle.as_ref().is_none_or(waived)
            && (goal.frees_capacity() || self.team_of(tenant).wanted)
            && self[*home].node.is_in(&self.aims.scope)
    }

    /// Whether a move breaks no rule and harms no higher goal.
    pub fn permits(&self, hop: Hop) -> bool {
        self.may_move(hop.tenant, hop.goal) && self.welcomes(hop) && self.eviction_by(hop.tenant).is_none()
    }

    /// The part of [`SearchState::permits`] that depends on the destination.
    pub fn welcomes(&self, hop: Hop) -> bool {
        self.would_have(hop) && self.has_room(hop.tenant, hop.to) && !self.is_crowded(hop.tenant, hop.to)
    }

    /// Whether the destination would accept the move if capacity were freed there.
    pub fn would_have(&self, Hop { tenant, to, goal }: Hop) -> bool {
        to != self[tenant].home
            && self[to].spare
            && self.suit(self[tenant].team, to) == Suit::Fits
            && (goal == Goal::Coverage || !self.has_gap(to))
            && (goal.frees_capacity()
                || (self.spares_higher_goals(tenant, to, goal) && self.suits_job(tenant, to, goal)))
    }

    pub fn spares_higher_goals(&self, tenant: TenantId, to: SiteId, goal: Goal) -> bool {
        let from = self[tenant].at.unwrap_or(self[tenant].home);
        let stacks = || self.pursues(Goal::Stacking) && self.partings(tenant, from, to).any(|gain| gain < 0);
        let unbalances = || self.relief_without(tenant) < 0 || self.relief(to, self[tenant].size) < 0;
        !(stacks() || (goal > Goal::Balance && unbalances()))
    }

    /// Whether the destination respects the job's preferences. Only goals that are not urgent check this.
    pub fn suits_job(&self, tenant: TenantId, to: SiteId, goal: Goal) -> bool {
        match goal {
            Goal::Drift if self.breaks_constraints(tenant) => !self.is_below_memory_max(tenant, to),
            _ if self.goes_against_job(tenant, to) => false,
            Goal::Drift if self[tenant].has_preferred_site => self.is_clearly_preferred(tenant, to),
            Goal::Pack => !self.gathers_group(tenant, to) && !self.leaves_datacenter(tenant, to),
            _ => true,
        }
    }

    /// Whether the move would put every allocation of a group on one node, when they started on several.
    fn gathers_group(&self, tenant: TenantId, to: SiteId) -> bool {
        let team = self.team_of(tenant);
        team.copies().all(|copy| copy == tenant || self[copy].at == Some(to))
            && team.copies().any(|copy| self[copy].home != self[tenant].home)
    }

    /// Whether the move breaks the rule that `pack` keeps allocations in their datacenter. The rule is off with
    /// `no_headroom`, and when a single node is being emptied.
    pub fn leaves_datacenter(&self, tenant: TenantId, to: SiteId) -> bool {
        let datacenter = |site: SiteId| &self[site].node.datacenter;
        !self.aims.no_headroom && self.aims.scope.node.is_none() && datacenter(to) != datacenter(self[tenant].home)
    }

    /// Whether a move neither stacks allocations nor violates preferences. Moves that free capacity may do both.
    pub fn is_harmless(&self, tenant: TenantId, to: SiteId) -> bool {
        self.spares_higher_goals(tenant, to, Goal::Stacking) && !self.goes_against_job(tenant, to)
    }

    /// Applies the moves in order and returns their gain. Stops with `None` at the first that is not permitted.
    pub fn play(&mut self, hops: impl IntoIterator<Item = Hop>) -> Option<Gain> {
        hops.into_iter().map(|hop| self.permits(hop).then(|| self.make(hop))).sum()
    }

    /// What the moves would gain for the chosen goals, or `None` if one is not permitted. The state is not changed.
    pub fn worth(&mut self, hops: &[Hop]) -> Option<Gain> {
        self.suppose(|board| board.play(hops.iter().copied())).map(|gain| self.asked(gain))
    }

    /// Whether a placeholder is unplaced and still needed. A `distinct_property` limit can make it unnecessary.
    pub fn is_waiting(&self, seat: TenantId) -> bool {
        self[seat].at.is_none() && !self.is_crowded(seat, self[seat].home)
    }

    pub fn waiting_on(&self, site: SiteId) -> impl Iterator<Item = TenantId> {
        self[site].seats.iter().copied().filter(|seat| self.is_waiting(*seat))
    }

    /// The placeholders of the same job on the same node, including this one.
    pub fn fellow_seats(&self, seat: TenantId) -> impl Iterator<Item = TenantId> {
        let all = self[self[seat].home].seats.iter().copied();
        all.filter(move |other| self.team_of(seat).is_kin(self[*other].team))
    }

    pub fn has_gap(&self, site: SiteId) -> bool {
        self.waiting_on(site).next().is_some()
    }

    pub fn has_room(&self, tenant: TenantId, site: SiteId) -> bool {
        let waits = self[tenant].is_seat();
        if self.is_intricate(tenant, site) {
            let load = self.load(site, |_| true).without(|alloc| waits && !alloc.wanted);
            return self.crowding(tenant, site, &load).is_empty();
        }
        let stopping = if waits { Amounts::NONE } else { self[site].stopping };
        (self[site].used + stopping + self.team_of(tenant).size).within(self[site].capacity)
    }

    /// Returns `Some(true)` if the allocation certainly fits on the node, `Some(false)` if it might, and `None` if it
    /// does not. Nomad keeps no capacity free for placeholders, so neither does this.
    pub fn might_take(&self, tenant: TenantId, id: SiteId) -> Option<bool> {
        let (site, team, suit) = (&self[id], self.team_of(tenant), self.suit(self[tenant].team, id));
        if suit > Suit::Doubtful {
            return None;
        }
        let sure = if self.is_intricate(tenant, id) {
            let reasons = self.crowding(tenant, id, &self.load(id, |held| held.role != Role::ReservedSeat));
            reasons.iter().all(Reason::is_unknown).then_some(reasons.is_empty())
        } else {
            (site.used + site.stopping - site.promised + team.size).within(site.capacity).then_some(true)
        };
        sure.filter(|_| !self.is_crowded(tenant, id)).map(|sure| sure && suit == Suit::Fits)
    }

    /// Why the allocation does not fit beside `load`. A volume may be claimed by the allocation that is being replaced.
    fn crowding(&self, tenant: TenantId, site: SiteId, load: &Load) -> Vec<Reason> {
        let (ask, node) = (&self.team_of(tenant).ask, self[site].node);
        if ask.group.volumes.is_empty() {
            return ask.crowding(node, load);
        }
        Ask::replacing(self.analysis.cluster(), ask.job, ask.group, Some(&self[tenant].alloc.id)).crowding(node, load)
    }

    /// Whether the allocation would break a `distinct_*` constraint on that node.
    pub fn is_crowded(&self, tenant: TenantId, site: SiteId) -> bool {
        self.is_crowded_by(tenant, site, |_| true)
    }

    /// Whether the allocation would break a `distinct_*` constraint, counting only the others for which `stays` holds.
    pub fn is_crowded_by(&self, tenant: TenantId, site: SiteId, stays: impl Fn(TenantId) -> bool) -> bool {
        let is_rival = |other: TenantId| other != tenant && stays(other);
        let team = self.team_of(tenant);
        team.distances.iter().any(|distance| {
            let counts = |other| if distance.whole_job { team.is_kin(other) } else { team.is_same_group(other) };
            let Some((partition, limit)) = &distance.property else {
                return self[site].residents.iter().any(|(team, other)| counts(*team) && is_rival(*other))
                    || self[site].strays.iter().any(|stray| {
                        stray.key == team.ask.job.key && (distance.whole_job || stray.group == team.ask.group.name)
                    });
            };
            let Some(value) = partition.value(site) else { return true };
            let others = team.kin().filter(|other| counts(*other));
            let others = others.flat_map(|other| self[other].copies()).filter(|other| is_rival(*other));
            let mut alike = others.filter(|other| self[*other].at.is_some_and(|at| partition.value(at) == Some(value)));
            !partition.is_masked(site) && alike.nth(limit - 1).is_some()
        })
    }

    /// Whether these placeholders would fit on their node together.
    pub fn seats_fit(&self, site: SiteId, seats: &[TenantId]) -> bool {
        if seats.iter().any(|seat| self.is_intricate(*seat, site)) {
            return self.fit_beside(site, seats, self.load(site, |_| true).without(|alloc| !alloc.wanted));
        }
        (self[site].used + seats.iter().map(|seat| self[*seat].size).sum()).within(self[site].capacity)
    }

    /// Whether these placeholders would fit beside only the allocations for which `stays` holds, and optionally the
    /// untracked ones.
    pub fn seats_fit_beside(
        &self,
        site: SiteId,
        seats: &[TenantId],
        stays: impl Fn(&Tenant) -> bool,
        orphans: bool,
    ) -> bool {
        let is_gone =
            |alloc: &Alloc| self[site].strays.iter().any(|stray| stray.id == alloc.id && !(orphans && stray.wanted));
        self.fit_beside(site, seats, self.load(site, stays).without(is_gone))
    }

    pub(super) fn fit_beside(&self, site: SiteId, seats: &[TenantId], load: Load) -> bool {
        let place = |load: Load, seat: &TenantId| {
            let (ask, node) = (&self.team_of(*seat).ask, self[site].node);
            ask.crowding(node, &load).is_empty().then(|| load.with(ask.placed(node, &load)))
        };
        seats.iter().try_fold(load, place).is_some()
    }

    /// Builds a node's load for the placement check, from the allocations for which `counts` holds.
    pub fn load(&self, id: SiteId, counts: impl Fn(&Tenant) -> bool) -> Load {
        let residents = self[id].residents().map(|tenant| &self[tenant]).filter(|tenant| counts(tenant));
        let (old, new): (Vec<_>, Vec<_>) = residents.partition(|tenant| tenant.is_home() && !tenant.is_seat());
        let load = Load::of(old.iter().map(|tenant| &tenant.alloc).chain(self[id].strays.iter().copied()));
        new.iter().fold(load, |load, tenant| {
            let placed = self[tenant.team].ask.placed(self[id].node, &load);
            load.with(Alloc { id: tenant.alloc.id.clone(), name: tenant.alloc.name.clone(), ..placed })
        })
    }

    /// An allocation's size on a node. It can differ by node, because reserved cores count as that node's MHz.
    pub(super) fn size_on(&self, tenant: TenantId, site: SiteId) -> Amounts {
        let team = self.team_of(tenant);
        if site == self[tenant].home && !self[tenant].is_seat() {
            Amounts::of(self[tenant].alloc.size)
        } else if team.intricate && team.ask.group.tasks.iter().map(|task| task.cores).any(|cores| cores > 0) {
            Amounts::of(team.ask.placed(self[site].node, &self.load(site, |_| true)).size)
        } else {
            team.size
        }
    }

    pub fn is_intricate(&self, tenant: TenantId, site: SiteId) -> bool {
        self.team_of(tenant).intricate || self[site].intricate
    }

    /// The allocations that may leave a node, cheapest first. Of several interchangeable ones, only one is listed.
    pub fn movers(&self, site: SiteId, goal: Goal) -> Vec<TenantId> {
        let movers = self[site].residents().filter(|tenant| self.may_move(*tenant, goal));
        let distinct = movers.dedup_by(|a, b| self.are_twins(*a, *b));
        distinct.sorted_by_cached_key(|tenant| self.reluctance(*tenant)).collect()
    }

    pub fn are_twins(&self, a: TenantId, b: TenantId) -> bool {
        let likeness = |tenant: &Tenant| (tenant.team, tenant.home, tenant.obstacle.is_some());
        likeness(&self[a]) == likeness(&self[b]) && self[a].alloc.size == self[b].alloc.size
    }
}

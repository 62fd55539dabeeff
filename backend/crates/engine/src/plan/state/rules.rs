//! The rules that decide whether a move is permitted. Capacity is added up here when a plain sum is enough. Every
//! other case is passed to the full placement check.

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, PlacementRequest, Reason};
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::Goal;

use super::{AllocIx, AllocRole, AllocState, Amounts, CandidateMove, Feasibility, Gain, NodeIx, SearchState};
use crate::plan::Obstacle;

impl SearchState<'_> {
    /// Whether the allocation may move. A goal that frees capacity may move any job; other goals only jobs in scope.
    pub fn may_move(&self, tenant: AllocIx, goal: Goal) -> bool {
        let AllocState { obstacle, role, source, .. } = &self[tenant];
        let waived = |obstacle: &Obstacle| self.assume_consent && matches!(obstacle, Obstacle::NeedsConsent(_));
        *role == AllocRole::ServiceOrBatch
            && self[tenant].is_on_source()
            && obstacle.as_ref().is_none_or(waived)
            && (goal.frees_capacity() || self.group_of(tenant).in_scope)
            && self[*source].node.is_in(&self.objective.scope)
    }

    /// Whether a move breaks no rule and harms no higher goal.
    pub fn permits(&self, hop: CandidateMove) -> bool {
        self.may_move(hop.alloc, hop.goal) && self.destination_accepts(hop) && self.preemption_risk(hop.alloc).is_none()
    }

    /// The part of [`SearchState::permits`] that depends on the destination.
    pub fn destination_accepts(&self, hop: CandidateMove) -> bool {
        self.accepts_ignoring_capacity(hop)
            && self.has_capacity(hop.alloc, hop.to)
            && !self.breaks_distinct(hop.alloc, hop.to)
    }

    /// Whether the destination would accept the move if capacity were freed there.
    pub fn accepts_ignoring_capacity(&self, CandidateMove { alloc, to, goal }: CandidateMove) -> bool {
        to != self[alloc].source
            && self[to].is_destination
            && self.feasibility(self[alloc].group, to) == Feasibility::Feasible
            && (goal == Goal::Coverage || !self.has_gap(to))
            && (goal.frees_capacity()
                || (self.preserves_higher_goals(alloc, to, goal) && self.respects_preferences(alloc, to, goal)))
    }

    pub fn preserves_higher_goals(&self, tenant: AllocIx, to: NodeIx, goal: Goal) -> bool {
        let from = self[tenant].location.unwrap_or(self[tenant].source);
        let stacks = || self.has_goal(Goal::Stacking) && self.stacking_gains(tenant, from, to).any(|gain| gain < 0);
        let unbalances = || self.balance_gain_at_source(tenant) < 0 || self.balance_gain_at(to, self[tenant].size) < 0;
        !(stacks() || (goal > Goal::Balance && unbalances()))
    }

    /// Whether the destination respects the job's preferences. Only goals that are not urgent check this.
    pub fn respects_preferences(&self, tenant: AllocIx, to: NodeIx, goal: Goal) -> bool {
        match goal {
            Goal::Drift if self.breaks_constraints(tenant) => !self.is_below_memory_max(tenant, to),
            _ if self.violates_preferences(tenant, to) => false,
            Goal::Drift if self[tenant].has_preferred_node => self.is_clearly_preferred(tenant, to),
            Goal::Pack => !self.stacks_entire_group(tenant, to) && !self.leaves_datacenter(tenant, to),
            _ => true,
        }
    }

    /// Whether the move would put every allocation of a group on one node, when they started on several.
    fn stacks_entire_group(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let team = self.group_of(tenant);
        team.allocs().all(|copy| copy == tenant || self[copy].location == Some(to))
            && team.allocs().any(|copy| self[copy].source != self[tenant].source)
    }

    /// Whether the move breaks the rule that `pack` keeps allocations in their datacenter. The rule is off with
    /// `no_headroom`, and when a single node is being emptied.
    pub fn leaves_datacenter(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let datacenter = |site: NodeIx| &self[site].node.datacenter;
        !self.objective.no_headroom
            && self.objective.scope.node.is_none()
            && datacenter(to) != datacenter(self[tenant].source)
    }

    /// Whether a move neither stacks allocations nor violates preferences. Moves that free capacity may do both.
    pub fn is_harmless(&self, tenant: AllocIx, to: NodeIx) -> bool {
        self.preserves_higher_goals(tenant, to, Goal::Stacking) && !self.violates_preferences(tenant, to)
    }

    /// Applies the moves in order and returns their gain. Stops with `None` at the first that is not permitted.
    pub fn apply_if_permitted(&mut self, hops: impl IntoIterator<Item = CandidateMove>) -> Option<Gain> {
        hops.into_iter().map(|hop| self.permits(hop).then(|| self.apply(hop))).sum()
    }

    /// What the moves would gain for the chosen goals, or `None` if one is not permitted. The state is not changed.
    pub fn total_gain(&mut self, hops: &[CandidateMove]) -> Option<Gain> {
        self.try_then_undo(|board| board.apply_if_permitted(hops.iter().copied()))
            .map(|gain| self.for_chosen_goals(gain))
    }

    /// Whether a placeholder is unplaced and still needed. A `distinct_property` limit can make it unnecessary.
    pub fn is_waiting(&self, seat: AllocIx) -> bool {
        self[seat].location.is_none() && !self.breaks_distinct(seat, self[seat].source)
    }

    pub fn waiting_on(&self, site: NodeIx) -> impl Iterator<Item = AllocIx> {
        self[site].placeholders.iter().copied().filter(|seat| self.is_waiting(*seat))
    }

    /// The placeholders of the same job on the same node, including this one.
    pub fn sibling_placeholders(&self, seat: AllocIx) -> impl Iterator<Item = AllocIx> {
        let all = self[self[seat].source].placeholders.iter().copied();
        all.filter(move |other| self.group_of(seat).is_same_job(self[*other].group))
    }

    pub fn has_gap(&self, site: NodeIx) -> bool {
        self.waiting_on(site).next().is_some()
    }

    pub fn has_capacity(&self, tenant: AllocIx, site: NodeIx) -> bool {
        let waits = self[tenant].is_placeholder();
        if self.needs_full_fit(tenant, site) {
            let load = self.load(site, |_| true).without(|alloc| waits && !alloc.desired_run);
            return self.capacity_failures(tenant, site, &load).is_empty();
        }
        let stopping = if waits { Amounts::ZERO } else { self[site].stopping };
        (self[site].used + stopping + self.group_of(tenant).size).fits_in(self[site].capacity)
    }

    /// Returns `Some(true)` if the allocation certainly fits on the node, `Some(false)` if it might, and `None` if it
    /// does not. Nomad keeps no capacity free for placeholders, so neither does this.
    pub fn nomad_might_place(&self, tenant: AllocIx, id: NodeIx) -> Option<bool> {
        let site = &self[id];
        let team = self.group_of(tenant);
        let suit = self.feasibility(self[tenant].group, id);
        if suit > Feasibility::Unknown {
            return None;
        }
        let sure = if self.needs_full_fit(tenant, id) {
            let reasons =
                self.capacity_failures(tenant, id, &self.load(id, |held| held.role != AllocRole::ReservedPlaceholder));
            reasons.iter().all(Reason::is_unknown).then_some(reasons.is_empty())
        } else {
            (site.used + site.stopping - site.held_for_placeholders + team.size).fits_in(site.capacity).then_some(true)
        };
        sure.filter(|_| !self.breaks_distinct(tenant, id)).map(|sure| sure && suit == Feasibility::Feasible)
    }

    /// Why the allocation does not fit beside `load`. A volume may be claimed by the allocation that is being replaced.
    fn capacity_failures(&self, tenant: AllocIx, site: NodeIx, load: &Load) -> Vec<Reason> {
        let ask = &self.group_of(tenant).request;
        let node = self[site].node;
        if ask.group.volumes.is_empty() {
            return ask.load_reasons(node, load);
        }
        PlacementRequest::replacing(self.analysis.cluster(), ask.job, ask.group, Some(&self[tenant].alloc.id))
            .load_reasons(node, load)
    }

    /// Whether the allocation would break a `distinct_*` constraint on that node.
    pub fn breaks_distinct(&self, tenant: AllocIx, site: NodeIx) -> bool {
        self.breaks_distinct_among(tenant, site, |_| true)
    }

    /// Whether the allocation would break a `distinct_*` constraint, counting only the others for which `stays` holds.
    pub fn breaks_distinct_among(&self, tenant: AllocIx, site: NodeIx, stays: impl Fn(AllocIx) -> bool) -> bool {
        let is_rival = |other: AllocIx| other != tenant && stays(other);
        let team = self.group_of(tenant);
        team.distinct_limits.iter().any(|distance| {
            let counts = |other| if distance.job_level { team.is_same_job(other) } else { team.is_same_group(other) };
            let Some((partition, limit)) = &distance.property else {
                return self[site].allocs.iter().any(|(team, other)| counts(*team) && is_rival(*other))
                    || self[site].untracked.iter().any(|stray| {
                        stray.key == team.request.job.key
                            && (distance.job_level || stray.group == team.request.group.name)
                    });
            };
            let Some(value) = partition.value(site) else { return true };
            let others = team.job_groups().filter(|other| counts(*other));
            let others = others.flat_map(|other| self[other].allocs()).filter(|other| is_rival(*other));
            let mut alike =
                others.filter(|other| self[*other].location.is_some_and(|at| partition.value(at) == Some(value)));
            !partition.is_masked(site) && alike.nth(limit - 1).is_some()
        })
    }

    /// Whether these placeholders would fit on their node together.
    pub fn placeholders_fit(&self, site: NodeIx, seats: &[AllocIx]) -> bool {
        if seats.iter().any(|seat| self.needs_full_fit(*seat, site)) {
            return self.fit_on_top_of(site, seats, self.load(site, |_| true).without(|alloc| !alloc.desired_run));
        }
        (self[site].used + seats.iter().map(|seat| self[*seat].size).sum()).fits_in(self[site].capacity)
    }

    /// Whether these placeholders would fit beside only the allocations for which `stays` holds, and optionally the
    /// untracked ones.
    pub fn placeholders_fit_beside(
        &self,
        site: NodeIx,
        seats: &[AllocIx],
        stays: impl Fn(&AllocState) -> bool,
        orphans: bool,
    ) -> bool {
        let is_gone = |alloc: &Alloc| {
            self[site].untracked.iter().any(|stray| stray.id == alloc.id && !(orphans && stray.desired_run))
        };
        self.fit_on_top_of(site, seats, self.load(site, stays).without(is_gone))
    }

    pub(super) fn fit_on_top_of(&self, site: NodeIx, seats: &[AllocIx], load: Load) -> bool {
        let place = |load: Load, seat: &AllocIx| {
            let ask = &self.group_of(*seat).request;
            let node = self[site].node;
            ask.load_reasons(node, &load).is_empty().then(|| load.with(ask.new_alloc(node, &load)))
        };
        seats.iter().try_fold(load, place).is_some()
    }

    /// Builds a node's load for the placement check, from the allocations for which `counts` holds.
    pub fn load(&self, id: NodeIx, counts: impl Fn(&AllocState) -> bool) -> Load {
        let residents = self[id].allocs().map(|tenant| &self[tenant]).filter(|tenant| counts(tenant));
        let (old, new): (Vec<_>, Vec<_>) =
            residents.partition(|tenant| tenant.is_on_source() && !tenant.is_placeholder());
        let load = Load::of(old.iter().map(|tenant| &tenant.alloc).chain(self[id].untracked.iter().copied()));
        new.iter().fold(load, |load, tenant| {
            let placed = self[tenant.group].request.new_alloc(self[id].node, &load);
            load.with(Alloc { id: tenant.alloc.id.clone(), name: tenant.alloc.name.clone(), ..placed })
        })
    }

    /// An allocation's size on a node. It can differ by node, because reserved cores count as that node's MHz.
    pub(super) fn size_on(&self, tenant: AllocIx, site: NodeIx) -> Amounts {
        let team = self.group_of(tenant);
        if site == self[tenant].source && !self[tenant].is_placeholder() {
            Amounts::of(self[tenant].alloc.size)
        } else if team.needs_full_fit && team.request.group.tasks.iter().map(|task| task.cores).any(|cores| cores > 0) {
            Amounts::of(team.request.new_alloc(self[site].node, &self.load(site, |_| true)).size)
        } else {
            team.size
        }
    }

    pub fn needs_full_fit(&self, tenant: AllocIx, site: NodeIx) -> bool {
        self.group_of(tenant).needs_full_fit || self[site].needs_full_fit
    }

    /// The allocations that may leave a node, cheapest first. Of several interchangeable ones, only one is listed.
    pub fn movable_allocs(&self, site: NodeIx, goal: Goal) -> Vec<AllocIx> {
        let movers = self[site].allocs().filter(|tenant| self.may_move(*tenant, goal));
        let distinct = movers.dedup_by(|a, b| self.are_interchangeable(*a, *b));
        distinct.sorted_by_cached_key(|tenant| self.move_cost(*tenant)).collect()
    }

    pub fn are_interchangeable(&self, a: AllocIx, b: AllocIx) -> bool {
        let likeness = |tenant: &AllocState| (tenant.group, tenant.source, tenant.obstacle.is_some());
        likeness(&self[a]) == likeness(&self[b]) && self[a].alloc.size == self[b].alloc.size
    }
}

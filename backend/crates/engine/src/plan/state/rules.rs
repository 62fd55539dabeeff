//! The rules that decide whether a move is permitted. Capacity is added up here when a plain sum is enough. Every
//! other case is passed to the full placement check.

use itertools::Itertools;
use plimsoll_cluster::fit::{Load, PlacementRequest, Reason};
use plimsoll_cluster::model::Alloc;
use plimsoll_shared::domain::{Consent, Goal};

use super::{
    AllocIx, AllocRole, AllocState, Amounts, AssumedConsent, CandidateMove, Feasibility, Gain, NodeIx, SearchState,
};
use crate::plan::obstacle::Obstacle;

impl SearchState<'_> {
    /// Whether the allocation may move. A goal that frees capacity may move any job; other goals only jobs in scope.
    pub fn may_move(&self, alloc: AllocIx, goal: Goal) -> bool {
        let AllocState { obstacle, role, source, .. } = &self[alloc];
        let waived = |obstacle: &Obstacle| match obstacle {
            Obstacle::NeedsConsent(Consent::LocalMounts, _) => self.assumed_consent == AssumedConsent::All,
            Obstacle::NeedsConsent(..) => self.assumed_consent != AssumedConsent::None,
            _ => false,
        };
        *role == AllocRole::ServiceOrBatch
            && self[alloc].is_on_source()
            && obstacle.as_ref().is_none_or(waived)
            && (goal.frees_capacity() || self.group_of(alloc).in_scope)
            && self[*source].node.is_in(&self.objective.scope)
    }

    /// Whether a move breaks no rule and harms no higher goal.
    pub fn permits(&self, mv: CandidateMove) -> bool {
        self.may_move(mv.alloc, mv.goal) && self.destination_accepts(mv) && self.preemption_risk(mv.alloc).is_none()
    }

    /// The part of [`SearchState::permits`] that depends on the destination.
    pub fn destination_accepts(&self, mv: CandidateMove) -> bool {
        self.accepts_ignoring_capacity(mv)
            && self.has_capacity(mv.alloc, mv.to)
            && !self.breaks_distinct(mv.alloc, mv.to)
            && (self[mv.alloc].methods.stop_first || self.check_start_first(mv.alloc, mv.to).is_ok())
    }

    /// Whether the destination would accept the move if capacity were freed there.
    pub fn accepts_ignoring_capacity(&self, CandidateMove { alloc, to, goal }: CandidateMove) -> bool {
        to != self[alloc].source
            && self[to].is_destination
            && self.feasibility(self[alloc].group, to) == Feasibility::Feasible
            && (self.rules_of(goal).allows_destination)(self, alloc, to)
    }

    /// Whether the move stacks allocations or harms a `spread`, while `stacking` is one of the goals.
    pub fn worsens_stacking(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let from = self[alloc].location.unwrap_or(self[alloc].source);
        self.has_goal(Goal::Stacking) && self.stacking_gains(alloc, from, to).any(|gain| gain < 0)
    }

    /// Whether the move makes either of its nodes more imbalanced.
    pub fn worsens_balance(&self, alloc: AllocIx, to: NodeIx) -> bool {
        self.balance_gain_at_source(alloc) < 0 || self.balance_gain_at(to, self[alloc].size) < 0
    }

    /// Whether a move neither stacks allocations nor violates preferences. Moves that free capacity may do both.
    pub fn is_harmless(&self, alloc: AllocIx, to: NodeIx) -> bool {
        !self.worsens_stacking(alloc, to) && !self.violates_preferences(alloc, to)
    }

    /// Applies the moves in order and returns their gain. Stops with `None` at the first that is not permitted.
    pub fn apply_if_permitted(&mut self, moves: impl IntoIterator<Item = CandidateMove>) -> Option<Gain> {
        moves.into_iter().map(|mv| self.permits(mv).then(|| self.apply(mv))).sum()
    }

    /// What the moves would gain, or `None` if one is not permitted. The state is not changed.
    pub fn gain_if_permitted(&mut self, moves: &[CandidateMove]) -> Option<Gain> {
        self.try_then_undo(|state| state.apply_if_permitted(moves.iter().copied()))
    }

    /// Like [`Self::gain_if_permitted`], but counts only the goals that the operator chose.
    pub fn total_gain(&mut self, moves: &[CandidateMove]) -> Option<Gain> {
        self.gain_if_permitted(moves).map(|gain| self.for_chosen_goals(gain))
    }

    /// Whether a placeholder is unplaced and still needed. A `distinct_property` limit can make it unnecessary.
    pub fn is_waiting(&self, placeholder: AllocIx) -> bool {
        self[placeholder].location.is_none() && !self.breaks_distinct(placeholder, self[placeholder].source)
    }

    /// The placeholders of system jobs that are still waiting for capacity on a node.
    pub fn waiting_on(&self, node: NodeIx) -> impl Iterator<Item = AllocIx> {
        self[node].placeholders.iter().copied().filter(|placeholder| self.is_waiting(*placeholder))
    }

    /// The placeholders of the same job on the same node, including this one.
    pub fn sibling_placeholders(&self, placeholder: AllocIx) -> impl Iterator<Item = AllocIx> {
        let all = self.source_of(placeholder).placeholders.iter().copied();
        all.filter(move |other| self.group_of(placeholder).is_same_job(self[*other].group))
    }

    pub fn has_gap(&self, node: NodeIx) -> bool {
        self.waiting_on(node).next().is_some()
    }

    /// Whether the allocation fits on the node now. Only a placeholder can count on stopping allocations to end.
    pub fn has_capacity(&self, alloc_ix: AllocIx, node: NodeIx) -> bool {
        let is_placeholder = self[alloc_ix].is_placeholder();
        if self.needs_full_fit(alloc_ix, node) {
            let load = self.load(node, |_| true).without(|alloc| is_placeholder && !alloc.desired_run);
            return self.capacity_failures(alloc_ix, node, &load).is_empty();
        }
        let stopping = if is_placeholder { Amounts::ZERO } else { self[node].stopping };
        (self[node].allocated + stopping + self.group_of(alloc_ix).size).fits_in(self[node].capacity)
    }

    /// Returns `Some(true)` if the allocation certainly fits on the node, `Some(false)` if it might, and `None` if it
    /// does not. Nomad keeps no capacity free for placeholders, so neither does this.
    pub fn nomad_might_place(&self, alloc: AllocIx, id: NodeIx) -> Option<bool> {
        let node = &self[id];
        let group = self.group_of(alloc);
        let feasibility = self.feasibility(self[alloc].group, id);
        if feasibility > Feasibility::Unknown {
            return None;
        }
        let is_certain = if self.needs_full_fit(alloc, id) {
            let reasons =
                self.capacity_failures(alloc, id, &self.load(id, |other| other.role != AllocRole::ReservedPlaceholder));
            reasons.iter().all(Reason::is_unknown).then_some(reasons.is_empty())
        } else {
            (node.allocated + node.stopping - node.held_for_placeholders + group.size)
                .fits_in(node.capacity)
                .then_some(true)
        };
        is_certain
            .filter(|_| !self.breaks_distinct(alloc, id))
            .map(|is_certain| is_certain && feasibility == Feasibility::Feasible)
    }

    /// Why the allocation does not fit beside `load`. A volume may be claimed by the allocation that is being replaced.
    fn capacity_failures(&self, alloc: AllocIx, node_ix: NodeIx, load: &Load) -> Vec<Reason> {
        let request = &self.group_of(alloc).request;
        let node = self[node_ix].node;
        if request.group.volumes.is_empty() {
            return request.load_reasons(node, load);
        }
        PlacementRequest::replacing(self.analysis.cluster(), request.job, request.group, Some(&self[alloc].alloc.id))
            .load_reasons(node, load)
    }

    /// Whether the allocation would break a `distinct_*` constraint on that node.
    pub fn breaks_distinct(&self, alloc: AllocIx, node: NodeIx) -> bool {
        self.breaks_distinct_among(alloc, node, |_| true)
    }

    /// Whether the allocation would break a `distinct_*` constraint, counting only the others for which `stays` holds.
    pub fn breaks_distinct_among(&self, alloc: AllocIx, node: NodeIx, stays: impl Fn(AllocIx) -> bool) -> bool {
        let conflicts = |other: AllocIx| other != alloc && stays(other);
        let group = self.group_of(alloc);
        group.distinct_limits.iter().any(|rule| {
            let applies_to = |other| if rule.job_level { group.is_same_job(other) } else { group.is_same_group(other) };
            let Some((partition, limit)) = &rule.property else {
                let applies_to_untracked = |other: &Alloc| {
                    other.key == group.request.job.key && (rule.job_level || other.group == group.request.group.name)
                };
                return self[node].allocs.iter().any(|(group, other)| applies_to(*group) && conflicts(*other))
                    || self[node].untracked.iter().any(|other| applies_to_untracked(other));
            };
            // Nomad rejects a node that does not have the property at all.
            let Some(value) = partition.value(node) else { return true };
            let has_same_value =
                |other: AllocIx| self[other].location.is_some_and(|at| partition.value(at) == Some(value));
            let others = group.job_groups().filter(|other| applies_to(*other)).flat_map(|other| self[other].allocs());
            let mut with_same_value = others.filter(|other| conflicts(*other) && has_same_value(*other));
            !partition.is_masked(node) && with_same_value.nth(limit - 1).is_some()
        })
    }

    /// Whether these placeholders would fit on their node together.
    pub fn placeholders_fit(&self, node: NodeIx, placeholders: &[AllocIx]) -> bool {
        if placeholders.iter().any(|placeholder| self.needs_full_fit(*placeholder, node)) {
            let load = self.load(node, |_| true).without(|alloc| !alloc.desired_run);
            return self.fit_on_top_of(node, placeholders, load);
        }
        let needed: Amounts = placeholders.iter().map(|placeholder| self[*placeholder].size).sum();
        (self[node].allocated + needed).fits_in(self[node].capacity)
    }

    /// Whether these placeholders would fit beside only the allocations for which `stays` holds, and optionally the
    /// untracked ones.
    pub fn placeholders_fit_beside(
        &self,
        node: NodeIx,
        placeholders: &[AllocIx],
        stays: impl Fn(&AllocState) -> bool,
        untracked_stay: bool,
    ) -> bool {
        let is_gone = |alloc: &Alloc| {
            self[node].untracked.iter().any(|other| other.id == alloc.id && !(untracked_stay && other.desired_run))
        };
        self.fit_on_top_of(node, placeholders, self.load(node, stays).without(is_gone))
    }

    pub(super) fn fit_on_top_of(&self, node_ix: NodeIx, placeholders: &[AllocIx], load: Load) -> bool {
        let add_if_it_fits = |load: Load, placeholder: &AllocIx| {
            let request = &self.group_of(*placeholder).request;
            let node = self[node_ix].node;
            request.load_reasons(node, &load).is_empty().then(|| load.with(request.new_alloc(node, &load)))
        };
        placeholders.iter().try_fold(load, add_if_it_fits).is_some()
    }

    /// Builds a node's load for the placement check, from the allocations for which `counts` holds.
    pub fn load(&self, id: NodeIx, counts: impl Fn(&AllocState) -> bool) -> Load {
        let on_node = self[id].allocs().map(|alloc| &self[alloc]).filter(|alloc| counts(alloc));
        let (old, new): (Vec<_>, Vec<_>) = on_node.partition(|alloc| alloc.is_on_source() && !alloc.is_placeholder());
        let load = Load::of(old.iter().map(|alloc| &alloc.alloc).chain(self[id].untracked.iter().copied()));
        new.iter().fold(load, |load, alloc| {
            let placed = self[alloc.group].request.new_alloc(self[id].node, &load);
            load.with(Alloc { id: alloc.alloc.id.clone(), name: alloc.alloc.name.clone(), ..placed })
        })
    }

    /// An allocation's size on a node. It can differ by node, because reserved cores count as that node's MHz.
    pub(super) fn size_on(&self, alloc: AllocIx, node: NodeIx) -> Amounts {
        let group = self.group_of(alloc);
        if node == self[alloc].source && !self[alloc].is_placeholder() {
            Amounts::of(self[alloc].alloc.size)
        } else if group.needs_full_fit && group.request.group.tasks.iter().any(|task| task.cores > 0) {
            Amounts::of(group.request.new_alloc(self[node].node, &self.load(node, |_| true)).size)
        } else {
            group.size
        }
    }

    pub fn needs_full_fit(&self, alloc: AllocIx, node: NodeIx) -> bool {
        self.group_of(alloc).needs_full_fit || self[node].needs_full_fit
    }

    /// The allocations that may leave a node, cheapest first. Of several interchangeable ones, only one is listed.
    pub fn movable_allocs(&self, node: NodeIx, goal: Goal) -> Vec<AllocIx> {
        let movable = self[node].allocs().filter(|alloc| self.may_move(*alloc, goal));
        let distinct = movable.dedup_by(|a, b| self.are_interchangeable(*a, *b));
        distinct.sorted_by_cached_key(|alloc| self.move_cost(*alloc)).collect()
    }

    pub fn are_interchangeable(&self, a: AllocIx, b: AllocIx) -> bool {
        let key = |alloc: &AllocState| (alloc.group, alloc.source, alloc.obstacle.is_some());
        key(&self[a]) == key(&self[b]) && self[a].alloc.size == self[b].alloc.size
    }
}

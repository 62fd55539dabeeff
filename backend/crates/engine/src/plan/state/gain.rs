//! Measures how much a move gains for each goal.

use std::array::from_fn;
use std::iter::Sum;
use std::ops::{Add, Index, IndexMut, Sub};

use plimsoll_cluster::model::JobKind;
use plimsoll_shared::domain::Goal;

use super::{AllocIx, AllocRole, AllocState, Amounts, Feasibility, NodeIx, SearchState};

/// One number for each goal. Gains compare by the goals' priority. Each goal has its own unit:
///
/// - `coverage`: system allocations placed.
/// - `unblock`: blocked service allocations placed.
/// - `stacking`: stacked pairs separated, plus steps towards a `spread`.
/// - `drift`: drifted allocations fixed, minus those moved against their job's preferences.
/// - `balance`: the drop in [`super::LoadRange::imbalance`].
/// - `pack`: nodes emptied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gain([i64; Goal::ALL.len()]);

impl Gain {
    pub const ZERO: Self = Self([0; Goal::ALL.len()]);

    pub fn from_fn(gain_for: impl FnMut(Goal) -> i64) -> Self {
        Self(Goal::ALL.map(gain_for))
    }

    /// Whether this gain is at least as high as `other` for every goal.
    pub fn is_at_least(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(gain, other)| *gain >= other)
    }
}

impl Index<Goal> for Gain {
    type Output = i64;

    fn index(&self, goal: Goal) -> &i64 {
        &self.0[goal as usize]
    }
}

impl IndexMut<Goal> for Gain {
    fn index_mut(&mut self, goal: Goal) -> &mut i64 {
        &mut self.0[goal as usize]
    }
}

impl Add for Gain {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(from_fn(|goal| self.0[goal] + other.0[goal]))
    }
}

impl Sub for Gain {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(from_fn(|goal| self.0[goal] - other.0[goal]))
    }
}

impl Sum for Gain {
    fn sum<I: Iterator<Item = Self>>(gains: I) -> Self {
        gains.fold(Self::ZERO, Add::add)
    }
}

impl SearchState<'_> {
    /// Keeps only the part of a gain that is for goals the operator chose.
    pub fn for_chosen_goals(&self, gain: Gain) -> Gain {
        Gain::from_fn(|goal| if self.has_goal(goal) { gain[goal] } else { 0 })
    }

    /// How many fewer pairs of the group's allocations share a node after a move.
    pub fn separated_pairs(&self, alloc: AllocIx, from: NodeIx, to: NodeIx) -> i64 {
        let group = self[alloc].group;
        self[from].count_of(group) as i64 - 1 - self[to].count_of(group) as i64
    }

    /// Yields the number of stacked pairs that a move separates, and then its gain for each `spread`.
    pub fn stacking_gains(&self, alloc: AllocIx, from: NodeIx, to: NodeIx) -> impl Iterator<Item = i64> {
        let spreads = self.group_of(alloc).spread_targets.iter().map(move |target| target.gain(from, to));
        std::iter::once(self.separated_pairs(alloc, from, to)).chain(spreads)
    }

    /// Whether Nomad would no longer place this service allocation where it is.
    pub fn has_drifted(&self, alloc: AllocIx) -> bool {
        self.breaks_constraints(alloc) || (self[alloc].has_preferred_node && self[alloc].is_on_source())
    }

    pub fn breaks_constraints(&self, alloc: AllocIx) -> bool {
        let AllocState { group, source, role, .. } = self[alloc];
        role == AllocRole::ServiceOrBatch
            && self[alloc].is_on_source()
            && self[group].request.job.kind == JobKind::Service
            && self.runs_current_version(alloc)
            && (self.feasibility(group, source) >= Feasibility::ConstraintFails || self.breaks_distinct(alloc, source))
    }

    pub fn drifted_allocs_in_scope(&self) -> impl Iterator<Item = AllocIx> {
        let allocs = self.service_groups().flat_map(|group| self[group].allocs());
        allocs.filter(|alloc| self.source_of(*alloc).in_scope && self.has_drifted(*alloc))
    }

    /// Whether the allocation runs the job version that its group's rules were read from.
    pub fn runs_current_version(&self, alloc: AllocIx) -> bool {
        self[alloc].alloc.job_version == Some(self.job_of(alloc).version)
    }

    /// How far a node's load is outside its balanced range. It is zero if `balance` is not one of the goals.
    pub fn imbalance(&self, node: NodeIx) -> i64 {
        self.load_ranges.of(node).map_or(0, |range| range.imbalance(self[node].allocated))
    }

    pub fn total_imbalance(&self) -> i64 {
        self.nodes().map(|node| self.imbalance(node)).sum()
    }

    /// How much a node's imbalance drops when `change` is added to its load.
    pub fn balance_gain_at(&self, node: NodeIx, change: Amounts) -> i64 {
        self.load_ranges
            .of(node)
            .map_or(0, |range| range.imbalance(self[node].allocated) - range.imbalance(self[node].allocated + change))
    }

    /// How much the imbalance of an allocation's node drops when the allocation leaves.
    pub fn balance_gain_at_source(&self, alloc: AllocIx) -> i64 {
        self[alloc].location.map_or(0, |node| self.balance_gain_at(node, Amounts::ZERO - self[alloc].size))
    }

    /// How much the imbalance drops at both ends of a move together.
    pub fn balance_gain(&self, alloc: AllocIx, to: NodeIx) -> i64 {
        self.balance_gain_at_source(alloc) + self.balance_gain_at(to, self[alloc].size)
    }
}

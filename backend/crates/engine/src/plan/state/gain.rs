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

    /// Whether this gain is at least as high as `other` for every goal.
    pub fn is_at_least(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(ours, theirs)| *ours >= theirs)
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
    /// The gain of one move, without the placeholders that then fit. Stacking and job preferences count even if they
    /// are not goals, so that the least harmful of otherwise equal moves wins.
    pub fn move_gain(&self, tenant: AllocIx, to: NodeIx) -> Gain {
        let mut gain = Gain::ZERO;
        let Some(from) = self[tenant].location.filter(|from| *from != to) else { return gain };
        gain[Goal::Stacking] = self.stacking_gains(tenant, from, to).sum();
        gain[Goal::Drift] = match self.has_goal(Goal::Drift) && self.fixes_drift(tenant, to) {
            true => 1,
            false => -i64::from(self.violates_preferences(tenant, to)),
        };
        gain[Goal::Balance] = self.balance_gain(tenant, to);
        if self.has_goal(Goal::Pack) {
            gain[Goal::Pack] = i64::from(self[from].non_system_count == 1) - i64::from(!self[to].stays_in_use());
        }
        gain
    }

    /// Keeps only the part of a gain that is for goals the operator chose.
    pub fn for_chosen_goals(&self, gain: Gain) -> Gain {
        Gain(Goal::ALL.map(|goal| if self.has_goal(goal) { gain[goal] } else { 0 }))
    }

    /// Yields the number of stacked pairs that a move separates, and then its gain for each `spread`.
    pub fn stacking_gains(&self, tenant: AllocIx, from: NodeIx, to: NodeIx) -> impl Iterator<Item = i64> {
        let team = self[tenant].group;
        let pairs = self[from].count_of(team) as i64 - 1 - self[to].count_of(team) as i64;
        std::iter::once(pairs).chain(self[team].spread_targets.iter().map(move |quota| quota.gain(from, to)))
    }

    /// Whether Nomad would no longer place this service allocation where it is.
    pub fn has_drifted(&self, tenant: AllocIx) -> bool {
        self.breaks_constraints(tenant) || (self[tenant].has_preferred_node && self[tenant].is_on_source())
    }

    pub fn breaks_constraints(&self, tenant: AllocIx) -> bool {
        let AllocState { group, source, role, .. } = self[tenant];
        role == AllocRole::ServiceOrBatch
            && self[tenant].is_on_source()
            && self[group].request.job.kind == JobKind::Service
            && self.runs_current_version(tenant)
            && (self.feasibility(group, source) >= Feasibility::ConstraintFails || self.breaks_distinct(tenant, source))
    }

    pub fn fixes_drift(&self, tenant: AllocIx, to: NodeIx) -> bool {
        self.breaks_constraints(tenant) || self.is_clearly_preferred(tenant, to)
    }

    /// Whether the allocation runs the job version that its group's rules were read from.
    pub fn runs_current_version(&self, tenant: AllocIx) -> bool {
        self[tenant].alloc.job_version == Some(self.group_of(tenant).request.job.version)
    }

    pub fn imbalance(&self, site: NodeIx) -> i64 {
        self.load_ranges.of(site).map_or(0, |band| band.imbalance(self[site].used))
    }

    /// How much a node's imbalance drops when `change` is added to its load.
    pub fn balance_gain_at(&self, site: NodeIx, change: Amounts) -> i64 {
        self.load_ranges
            .of(site)
            .map_or(0, |band| band.imbalance(self[site].used) - band.imbalance(self[site].used + change))
    }

    /// How much the imbalance of an allocation's node drops when the allocation leaves.
    pub fn balance_gain_at_source(&self, tenant: AllocIx) -> i64 {
        self[tenant].location.map_or(0, |site| self.balance_gain_at(site, Amounts::ZERO - self[tenant].size))
    }

    /// How much the imbalance drops at both ends of a move together.
    pub fn balance_gain(&self, tenant: AllocIx, to: NodeIx) -> i64 {
        self.balance_gain_at_source(tenant) + self.balance_gain_at(to, self[tenant].size)
    }

    /// Whether the move brings its two nodes, taken together, closer to their average. They need not end up balanced.
    pub fn moves_towards_average(&self, tenant: AllocIx, to: NodeIx) -> bool {
        let closer = |site: NodeIx, change: Amounts| {
            let band = self.load_ranges.of(site)?;
            let square = |used| band.deviation(used).iter().map(|part| part * part).sum::<f64>();
            Some((band.set_index, square(self[site].used) - square(self[site].used + change)))
        };
        let from = self[tenant].source;
        let size = self[tenant].size;
        let both = closer(from, Amounts::ZERO - size).zip(closer(to, size));
        both.is_some_and(|((ours, left), (theirs, reached))| ours == theirs && left + reached > 0.0)
    }
}

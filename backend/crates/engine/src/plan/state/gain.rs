//! Measures how much a move gains for each goal.

use std::array::from_fn;
use std::iter::Sum;
use std::ops::{Add, Index, IndexMut, Sub};

use plimsoll_cluster::model::JobKind;
use plimsoll_shared::domain::Goal;

use super::{Amounts, Board, Role, SiteId, Suit, Tenant, TenantId};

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
    pub const NONE: Self = Self([0; Goal::ALL.len()]);

    /// Whether this gain is at least as high as `other` for every goal.
    pub fn matches(self, other: Self) -> bool {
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
        gains.fold(Self::NONE, Add::add)
    }
}

impl Board<'_> {
    /// The gain of one move, without the placeholders that then fit. Stacking and job preferences count even if they
    /// are not goals, so that the least harmful of otherwise equal moves wins.
    pub fn effect(&self, tenant: TenantId, to: SiteId) -> Gain {
        let mut gain = Gain::NONE;
        let Some(from) = self[tenant].at.filter(|from| *from != to) else { return gain };
        gain[Goal::Stacking] = self.partings(tenant, from, to).sum();
        gain[Goal::Drift] = match self.pursues(Goal::Drift) && self.ends_drift(tenant, to) {
            true => 1,
            false => -i64::from(self.goes_against_job(tenant, to)),
        };
        gain[Goal::Balance] = self.balancing(tenant, to);
        if self.pursues(Goal::Pack) {
            gain[Goal::Pack] = i64::from(self[from].work == 1) - i64::from(!self[to].stays_in_use());
        }
        gain
    }

    /// Keeps only the part of a gain that is for goals the operator chose.
    pub fn asked(&self, gain: Gain) -> Gain {
        Gain(Goal::ALL.map(|goal| if self.pursues(goal) { gain[goal] } else { 0 }))
    }

    /// Yields the number of stacked pairs that a move separates, and then its gain for each `spread`.
    pub fn partings(&self, tenant: TenantId, from: SiteId, to: SiteId) -> impl Iterator<Item = i64> {
        let team = self[tenant].team;
        let pairs = self[from].copies_of(team) as i64 - 1 - self[to].copies_of(team) as i64;
        std::iter::once(pairs).chain(self[team].quotas.iter().map(move |quota| quota.gain(from, to)))
    }

    /// Whether Nomad would no longer place this service allocation where it is.
    pub fn has_drifted(&self, tenant: TenantId) -> bool {
        self.breaks_constraints(tenant) || (self[tenant].has_preferred_site && self[tenant].is_home())
    }

    pub fn breaks_constraints(&self, tenant: TenantId) -> bool {
        let Tenant { team, home, role, .. } = self[tenant];
        role == Role::Work
            && self[tenant].is_home()
            && self[team].ask.job.kind == JobKind::Service
            && self.is_current(tenant)
            && (self.suit(team, home) >= Suit::Forbidden || self.is_crowded(tenant, home))
    }

    pub fn ends_drift(&self, tenant: TenantId, to: SiteId) -> bool {
        self.breaks_constraints(tenant) || self.is_clearly_preferred(tenant, to)
    }

    /// Whether the allocation runs the job version that its group's rules were read from.
    pub fn is_current(&self, tenant: TenantId) -> bool {
        self[tenant].alloc.job_version == Some(self.team_of(tenant).ask.job.version)
    }

    pub fn excess(&self, site: SiteId) -> i64 {
        self.bands.of(site).map_or(0, |band| band.excess(self[site].used))
    }

    /// How much a node's imbalance drops when `change` is added to its load.
    pub fn relief(&self, site: SiteId, change: Amounts) -> i64 {
        self.bands.of(site).map_or(0, |band| band.excess(self[site].used) - band.excess(self[site].used + change))
    }

    /// How much the imbalance of an allocation's node drops when the allocation leaves.
    pub fn relief_without(&self, tenant: TenantId) -> i64 {
        self[tenant].at.map_or(0, |site| self.relief(site, Amounts::NONE - self[tenant].size))
    }

    /// How much the imbalance drops at both ends of a move together.
    pub fn balancing(&self, tenant: TenantId, to: SiteId) -> i64 {
        self.relief_without(tenant) + self.relief(to, self[tenant].size)
    }

    /// Whether the move brings its two nodes, taken together, closer to their average. They need not end up balanced.
    pub fn evens_load(&self, tenant: TenantId, to: SiteId) -> bool {
        let closer = |site: SiteId, change: Amounts| {
            let band = self.bands.of(site)?;
            let square = |used| band.deviation(used).iter().map(|part| part * part).sum::<f64>();
            Some((band.peers, square(self[site].used) - square(self[site].used + change)))
        };
        let (from, size) = (self[tenant].home, self[tenant].size);
        let both = closer(from, Amounts::NONE - size).zip(closer(to, size));
        both.is_some_and(|((ours, left), (theirs, reached))| ours == theirs && left + reached > 0.0)
    }
}

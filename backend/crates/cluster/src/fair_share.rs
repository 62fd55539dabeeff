//! The fair share of a group's allocations for one node, or for one value of a `spread` attribute.

/// A fair number of allocations, and the actual number. The exact share is rarely an integer, so both the integer
/// below it (`min`) and the one above it (`max`) are fair.
#[derive(Clone, Copy, Default)]
pub struct FairShare {
    pub min: i64,
    pub max: i64,
    pub actual: i64,
}

impl FairShare {
    pub fn of(numerator: i64, denominator: i64) -> Self {
        let min = numerator / denominator.max(1);
        Self { min, max: min + i64::from(numerator % denominator.max(1) > 0), actual: 0 }
    }

    pub fn percent(allocs: i64, percent: i64) -> Self {
        Self::of(allocs * percent.clamp(0, 100), 100)
    }

    pub fn with_actual(self, actual: i64) -> Self {
        Self { actual, ..self }
    }

    pub fn excess(self) -> i64 {
        (self.actual - self.max).max(0)
    }

    pub fn deficit(self) -> i64 {
        (self.min - self.actual).max(0)
    }

    /// Returns how much closer to fair the actual number gets if `change` is added to it.
    pub fn improvement(self, change: i64) -> i64 {
        let after = self.with_actual(self.actual + change);
        self.excess() + self.deficit() - after.excess() - after.deficit()
    }

    /// Returns the sum of the excesses and the sum of the deficits.
    pub fn total_excess_and_deficit(shares: impl Iterator<Item = Self> + Clone) -> [i64; 2] {
        [Self::excess, Self::deficit].map(|part| shares.clone().map(part).sum())
    }
}

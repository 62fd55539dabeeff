//! The fair share of a group's allocations for one node, or for one value of a `spread` attribute.

/// A fair number of allocations, and the actual number. The exact share is rarely an integer, so both the integer
/// below it (`min`) and the one above it (`max`) are fair.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub least: i64,
    pub most: i64,
    pub has: i64,
}

impl Share {
    pub fn of(numerator: i64, denominator: i64) -> Self {
        let least = numerator / denominator.max(1);
        Self { least, most: least + i64::from(numerator % denominator.max(1) > 0), has: 0 }
    }

    pub fn percent(copies: i64, percent: i64) -> Self {
        Self::of(copies * percent.clamp(0, 100), 100)
    }

    pub fn holding(self, has: i64) -> Self {
        Self { has, ..self }
    }

    pub fn over(self) -> i64 {
        (self.has - self.most).max(0)
    }

    pub fn under(self) -> i64 {
        (self.least - self.has).max(0)
    }

    /// Returns how much closer to fair the actual number gets if `change` is added to it.
    pub fn gain(self, change: i64) -> i64 {
        let then = self.holding(self.has + change);
        self.over() + self.under() - then.over() - then.under()
    }

    /// Returns the sum of the excesses and the sum of the deficits.
    pub fn misfit(shares: impl Iterator<Item = Self> + Clone) -> [i64; 2] {
        [Self::over, Self::under].map(|part| shares.clone().map(part).sum())
    }
}

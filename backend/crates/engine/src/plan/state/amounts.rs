//! Resource amounts as a small array that is cheap to add and subtract.

use std::array::from_fn;
use std::iter::Sum;
use std::ops::{Add, Sub};

use plimsoll_cluster::model::{Node, Resources};

/// More than any real machine has, yet far enough from overflow that sums need not saturate and can be undone.
const MAX_AMOUNT: i64 = 1 << 40;

/// The quantities that add up on a node, in this order: CPU, memory, disk and the number of allocations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts(pub [i64; 4]);

impl Amounts {
    pub const ZERO: Self = Self([0; 4]);

    // The index of each quantity.
    pub const CPU: usize = 0;
    pub const MEMORY: usize = 1;
    pub const DISK: usize = 2;
    pub const COUNT: usize = 3;

    /// The amounts of one allocation of this size.
    pub fn of(Resources { cpu, memory, disk }: Resources) -> Self {
        Self([cpu, memory, disk, 1].map(|amount| amount.clamp(0, MAX_AMOUNT)))
    }

    pub fn capacity(node: &Node) -> Self {
        let Resources { cpu, memory, disk } = node.allocatable();
        let slots = node.max_allocs.and_then(|limit| limit.try_into().ok()).unwrap_or(MAX_AMOUNT);
        Self([cpu, memory, disk, slots].map(|amount| amount.clamp(-MAX_AMOUNT, MAX_AMOUNT)))
    }

    pub fn cpu(self) -> i64 {
        self.0[Self::CPU]
    }

    pub fn memory(self) -> i64 {
        self.0[Self::MEMORY]
    }

    pub fn resources(self) -> Resources {
        let [cpu, memory, disk, _] = self.0;
        Resources { cpu, memory, disk }
    }

    pub fn fits_in(self, limit: Self) -> bool {
        self.0.iter().zip(limit.0).all(|(amount, limit)| *amount <= limit)
    }

    /// The largest share that these amounts are of any resource in `total`. Resources at zero are ignored.
    pub fn largest_share_of(self, total: Self) -> f64 {
        let pairs = self.0.into_iter().zip(total.0).filter(|(_, total)| *total > 0);
        pairs.map(|(amount, total)| amount as f64 / total as f64).fold(0.0, f64::max)
    }

    pub fn clamp_to_zero(self) -> Self {
        Self(self.0.map(|amount| amount.max(0)))
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(from_fn(|resource| self.0[resource] + other.0[resource]))
    }
}

impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(from_fn(|resource| self.0[resource] - other.0[resource]))
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

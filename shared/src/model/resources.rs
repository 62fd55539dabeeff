//! Amounts of CPU, memory and disk, and how tasks add up to a group.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// CPU in MHz; memory and disk in MB, by which Nomad means MiB. Arithmetic saturates, because the
/// figures come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: i64,
    pub memory: i64,
    pub disk: i64,
}

impl Resources {
    fn zip(self, other: Self, combine: fn(i64, i64) -> i64) -> Self {
        Self {
            cpu: combine(self.cpu, other.cpu),
            memory: combine(self.memory, other.memory),
            disk: combine(self.disk, other.disk),
        }
    }

    /// What a group holds for as long as it runs: the largest of its phases, not the sum of its tasks.
    pub fn of_group(tasks: impl IntoIterator<Item = TaskSize>, disk: i64) -> Self {
        let [mut starting, mut running, mut stopping, mut always] = [Self::default(); 4];
        for task in tasks {
            let cpu = Self { cpu: task.cpu, ..Self::default() };
            let memory = Self { memory: task.memory, ..Self::default() };
            let phased = if task.pinned { memory } else { memory + cpu };
            if task.pinned {
                always = always + cpu;
            }
            if matches!(task.phase, Phase::Prestart | Phase::PrestartSidecar) {
                starting = starting + phased;
            }
            match task.phase {
                Phase::Main | Phase::PrestartSidecar | Phase::Poststart => running = running + phased,
                Phase::Poststop => stopping = stopping + phased,
                Phase::Prestart => {}
            }
        }
        Self { disk, ..starting.zip(running, i64::max).zip(stopping, i64::max) + always }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, i64::saturating_sub)
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TaskSize {
    pub phase: Phase,
    pub cpu: i64,
    pub memory: i64,
    /// It has cores of its own, whose MHz count in every phase.
    pub pinned: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Main,
    Prestart,
    PrestartSidecar,
    Poststart,
    Poststop,
}

/// A resource that a node can be short of by a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Cpu,
    Cores,
    Memory,
    Disk,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Disk => "disk",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "MHz",
            Self::Cores => "cores",
            Self::Memory | Self::Disk => "MB",
        }
    }
}

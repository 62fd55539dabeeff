//! Amounts of CPU, memory and disk, and how the sizes of tasks add up to the size of a group.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::NomadRelease;

/// CPU in MHz, and memory and disk in MB (by which Nomad means MiB). Arithmetic saturates, because the values are
/// untrusted input.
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

/// The resources of one task on a particular node.
#[derive(Clone, Debug)]
pub struct TaskSize {
    pub phase: LifecyclePhase,
    pub cpu: i64,
    pub memory: i64,
    pub cores: Vec<u16>,
}

/// The resources that an allocation of a group holds: its largest lifecycle phase, not the sum of its tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupFootprint {
    pub size: Resources,
    pub cores: Vec<u16>,
}

impl GroupFootprint {
    pub fn of(tasks: &[TaskSize], disk: i64, release: NomadRelease) -> Self {
        use LifecyclePhase::{Main, Poststart, Poststop, Prestart, PrestartSidecar};
        let tasks_in =
            |phases: &'static [LifecyclePhase]| tasks.iter().filter(move |task| phases.contains(&task.phase));
        let keeps_cores = release.holds_cores_in_every_phase();
        let starting: &[LifecyclePhase] = &[PrestartSidecar, Prestart];
        let running: &[LifecyclePhase] = if release.counts_poststart_tasks() {
            &[PrestartSidecar, Main, Poststart]
        } else {
            &[PrestartSidecar, Main]
        };
        let stopping: &[LifecyclePhase] = if keeps_cores { &[Poststop] } else { &[PrestartSidecar, Poststop] };
        let stages = [starting, running, stopping];

        // A task with reserved cores keeps them, and their MHz, in every phase.
        let is_pinned = |task: &TaskSize| keeps_cores && !task.cores.is_empty();
        let pinned_cpu = tasks.iter().filter(|task| is_pinned(task)).map(|task| task.cpu).fold(0, i64::saturating_add);
        let unpinned_size = |task: &TaskSize| Resources {
            cpu: if is_pinned(task) { 0 } else { task.cpu },
            memory: task.memory,
            disk: 0,
        };
        let sizes = stages.map(|stage| tasks_in(stage).map(unpinned_size).sum::<Resources>());
        let largest = sizes.into_iter().fold(Resources::default(), |largest, size| largest.zip(size, i64::max));

        let cores: Vec<u16> = if keeps_cores {
            tasks.iter().flat_map(|task| task.cores.clone()).collect()
        } else {
            let by_stage = stages.map(|stage| tasks_in(stage).flat_map(|task| task.cores.clone()).collect::<Vec<_>>());
            // Reversed, so that the earliest stage wins a tie.
            by_stage.into_iter().rev().max_by_key(Vec::len).unwrap_or_default()
        };
        Self { size: largest + Resources { cpu: pinned_cpu, memory: 0, disk }, cores }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LifecyclePhase {
    #[default]
    Main,
    Prestart,
    PrestartSidecar,
    Poststart,
    Poststop,
}

/// A resource that is measured as an amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

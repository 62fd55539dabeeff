//! The metrics that a heatmap can be coloured by, and the scale that maps their values to colours.

use std::collections::HashMap;

use super::choices::choices;
use crate::api::{AllocBlock, AllocUsage, NodeCell, NodeUsage, ResourceUsage};
use crate::domain::{Gauge, Reading};
use crate::text;

choices! {
    Metric {
        Memory => "memory", "Memory";
        Cpu => "cpu", "CPU";
        Disk => "disk", "Disk";
        Fullest => "fullest", "Fullest of the three";
        Oversubscription => "memory_max", "Oversubscription";
        Devices => "devices", "Devices";
        Allocations => "allocs", "Allocation count";
        Missing => "missing", "Missing system jobs";
        Distance => "distance", "Distance from average";
        UsedMemory => "used_memory", "Memory in use";
        UsedCpu => "used_cpu", "CPU in use";
    }
}

/// The distance from the mean at which the diverging scale ends, as a fraction of a node's capacity.
const MAX_DISTANCE: f64 = 0.4;

impl Metric {
    /// Whether the server includes this metric's data in the cells only when the URL asks for the metric.
    pub fn is_on_request(self) -> bool {
        self == Self::Distance || self.is_measured()
    }

    /// Whether tooltips and tables show this metric even when the map is coloured by another one.
    pub fn is_always_listed(self) -> bool {
        matches!(self, Self::Memory | Self::Cpu | Self::Disk | Self::Allocations | Self::Missing)
    }

    pub fn is_measured(self) -> bool {
        matches!(self, Self::UsedMemory | Self::UsedCpu)
    }

    pub(super) fn is_count(self) -> bool {
        matches!(self, Self::Allocations | Self::Missing)
    }

    /// The name of the scale in a legend or a tooltip.
    pub fn description(self) -> &'static str {
        match self {
            Self::Memory => "Memory allocated",
            Self::Cpu => "CPU allocated",
            Self::Disk => "Disk allocated",
            Self::Fullest => "Fullest of memory, CPU and disk",
            Self::Oversubscription => "Memory at every memory_max",
            Self::Devices => "Devices allocated",
            Self::Allocations => "Allocations",
            Self::Missing => "System jobs missing",
            Self::Distance => "Percentage points from average",
            Self::UsedMemory => "Memory used by the host",
            Self::UsedCpu => "CPU used by the host",
        }
    }

    /// The resource that sets the area of each allocation in an expanded cell.
    pub fn resource(self) -> Resource {
        match self {
            Self::Cpu | Self::UsedCpu => Resource::Cpu,
            Self::Disk => Resource::Disk,
            _ => Resource::Memory,
        }
    }

    /// How much of [`Self::resource`] a node has allocated, or uses if this metric is measured.
    pub(super) fn resource_gauge(self, cell: &NodeCell) -> Option<Gauge> {
        if self.is_measured() { self.gauge(cell) } else { Some(self.resource().gauge(cell)) }
    }

    /// How much of [`Self::resource`] an allocation has, or uses if this metric is measured.
    pub(super) fn amount_of(self, block: &AllocBlock) -> Option<i64> {
        match self.is_measured() {
            true => self.resource().used_by(block.usage.as_ref()?).trusted_amount(),
            false => Some(self.resource().allocated_to(block)),
        }
    }

    /// The word for the rest of [`Self::resource_gauge`].
    pub(super) fn spare_word(self) -> &'static str {
        if self.is_measured() { "unused" } else { "free" }
    }

    /// The amount and the capacity, if this metric is a fraction of a capacity.
    pub(super) fn gauge(self, cell: &NodeCell) -> Option<Gauge> {
        match self {
            Self::Memory | Self::Cpu | Self::Disk => Some(self.resource().gauge(cell)),
            Self::Oversubscription => {
                Some(Gauge { used: cell.memory.used.saturating_add(cell.burst), of: cell.memory.of })
            }
            Self::Devices => cell.devices,
            Self::UsedMemory | Self::UsedCpu => {
                let usage = self.resource().measured(cell.usage.as_ref()?);
                Some(Gauge { used: usage.host.trusted_amount()?, of: usage.capacity })
            }
            Self::Fullest | Self::Allocations | Self::Missing | Self::Distance => None,
        }
    }

    /// The cell's value, as a fraction or a count. `Distance` depends on other cells: see [`ColourScale::value`].
    pub fn value_of(self, cell: &NodeCell) -> Option<f64> {
        match self {
            _ if !cell.status.is_up() => None,
            Self::Fullest => Resource::ALL.iter().filter_map(|resource| resource.gauge(cell).share()).reduce(f64::max),
            Self::Allocations => Some(cell.allocs as f64),
            Self::Missing => Some(cell.missing_jobs.len() as f64),
            _ => self.gauge(cell)?.share(),
        }
    }

    /// Why a node that is up has no value for this metric.
    pub(super) fn no_value_reason(self, cell: &NodeCell) -> &'static str {
        let is_suspect = |usage: &NodeUsage| self.resource().measured(usage).host.is_suspect();
        match self {
            Self::Devices => "no devices",
            Self::Distance => "not compared",
            _ if self.is_measured() && cell.usage.as_deref().is_some_and(is_suspect) => "suspect",
            _ => "no data",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Memory,
    Cpu,
    Disk,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Cpu, Self::Disk];

    pub fn label(self) -> &'static str {
        match self {
            Self::Memory => "Memory",
            Self::Cpu => "CPU",
            Self::Disk => "Disk",
        }
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Cpu { "MHz" } else { "MB" }
    }

    pub fn gauge(self, cell: &NodeCell) -> Gauge {
        match self {
            Self::Memory => cell.memory,
            Self::Cpu => cell.cpu,
            Self::Disk => cell.disk,
        }
    }

    pub fn allocated_to(self, block: &AllocBlock) -> i64 {
        match self {
            Self::Memory => block.memory,
            Self::Cpu => block.cpu,
            Self::Disk => block.disk,
        }
    }

    /// The measured use of this resource. Disk use is not measured, and no caller asks for it.
    pub fn measured(self, usage: &NodeUsage) -> &ResourceUsage {
        if self == Self::Cpu { &usage.cpu } else { &usage.memory }
    }

    pub fn used_by(self, usage: &AllocUsage) -> &Reading {
        if self == Self::Cpu { &usage.cpu } else { &usage.memory }
    }

    /// Formats an amount in the unit that keeps it short: `512 MB`, `3.9 GB`, `1.2 THz`.
    pub fn format_amount(self, amount: i64) -> String {
        let (step, units) = if self == Self::Cpu { (1e3, ["MHz", "GHz", "THz"]) } else { (1024.0, ["MB", "GB", "TB"]) };
        let power =
            (1..units.len()).filter(|power| amount.unsigned_abs() as f64 >= f64::powi(step, *power as i32)).count();
        match amount as f64 / f64::powi(step, power as i32) {
            small if power > 0 && small.abs() < 9.95 => format!("{small:.1} {}", units[power]),
            large => format!("{} {}", text::number(large.round() as i64), units[power]),
        }
    }
}

/// The range of a metric over all nodes. The filter does not affect it, so filtering never changes a node's colour.
pub struct ColourScale {
    pub metric: Metric,
    range: (f64, f64),
    /// The total memory and CPU of each set of comparable nodes, from which their mean utilisation follows.
    means: HashMap<usize, [Gauge; 2]>,
}

impl ColourScale {
    pub fn new(metric: Metric, cells: &[NodeCell]) -> Self {
        let mut means = HashMap::<_, [Gauge; 2]>::new();
        for (group, cell) in cells.iter().filter_map(|cell| Some((cell.comparison_group?, cell))) {
            let [memory, cpu] = means.entry(group).or_default();
            *memory = [*memory, cell.memory].into_iter().sum();
            *cpu = [*cpu, cell.cpu].into_iter().sum();
        }
        let max_value = || cells.iter().filter_map(|cell| metric.value_of(cell)).fold(0.0, f64::max);
        // The maximum is rounded up so that it rarely changes, because each change recolours every cell.
        let round_numbers = (0..18).flat_map(|power| [2.0, 5.0, 10.0].map(|digit| digit * f64::powi(10.0, power)));
        let range = match metric {
            Metric::Oversubscription => (0.0, 2.0),
            Metric::Distance => (-MAX_DISTANCE, MAX_DISTANCE),
            Metric::Allocations | Metric::Missing => {
                let max_value = max_value();
                (0.0, round_numbers.into_iter().find(|end| *end >= max_value).unwrap_or(max_value))
            }
            _ => (0.0, 1.0),
        };
        Self { metric, range, means }
    }

    pub fn value(&self, cell: &NodeCell) -> Option<f64> {
        if self.metric != Metric::Distance {
            return self.metric.value_of(cell);
        }
        let [memory, cpu] = self.means.get(&cell.comparison_group?)?;
        let memory = cell.memory.share()? - memory.share()?;
        let cpu = cell.cpu.share()? - cpu.share()?;
        Some(if memory.abs() >= cpu.abs() { memory } else { cpu })
    }

    /// The position of `value` on the scale, from 0 to 1.
    pub(super) fn position(&self, value: f64) -> f64 {
        ((value - self.range.0) / (self.range.1 - self.range.0)).clamp(0.0, 1.0)
    }

    pub(super) fn is_diverging(&self) -> bool {
        self.range.0 < 0.0
    }

    pub fn format_value(&self, value: f64) -> String {
        match (self.metric, (value * 100.0).round() as i64) {
            (Metric::Allocations | Metric::Missing, _) => text::number(value as i64),
            (Metric::Distance, 0) => "±0".to_owned(),
            (Metric::Distance, points) => format!("{}{}", if points < 0 { '−' } else { '+' }, points.abs()),
            _ => text::percent(value),
        }
    }

    /// The cell's value as text, or the reason why it has none.
    pub fn cell_label(&self, cell: &NodeCell) -> String {
        match self.value(cell) {
            Some(value) => format!("{}{}", if self.is_lower_bound(cell) { "≥" } else { "" }, self.format_value(value)),
            None if cell.status.is_up() => self.metric.no_value_reason(cell).to_owned(),
            None => cell.status.into_str().to_owned(),
        }
    }

    /// Whether the true value may be higher, because some allocations are not visible to this token.
    /// Hidden allocations do not affect measured use, and can change a distance in either direction.
    pub(super) fn is_lower_bound(&self, cell: &NodeCell) -> bool {
        cell.uncertain && !self.metric.is_on_request()
    }

    pub fn range_labels(&self) -> [String; 2] {
        [self.range.0, self.range.1].map(|end| self.format_value(end))
    }

    /// The combined value of several cells, if the metric has one.
    pub(super) fn total_label(&self, cells: &[&NodeCell]) -> Option<String> {
        let prefix = if cells.iter().any(|cell| self.is_lower_bound(cell)) { "≥ " } else { "" };
        let share = |metric: Metric| cells.iter().filter_map(|cell| metric.gauge(cell)).sum::<Gauge>().share();
        let total = match self.metric {
            Metric::Allocations => text::count(cells.iter().map(|cell| cell.allocs).sum(), "allocation"),
            Metric::Missing => text::count(cells.iter().map(|cell| cell.missing_jobs.len()).sum(), "gap"),
            Metric::Fullest => text::percent(
                [Metric::Memory, Metric::Cpu, Metric::Disk].into_iter().filter_map(share).reduce(f64::max)?,
            ),
            metric => text::percent(share(metric)?),
        };
        Some(format!("{prefix}{total}"))
    }
}

//! Decodes the resource usage that Nomad clients measure. Every float is optional, because Nomad may send `NaN`.

use plimsoll_cluster::usage::readings::{MeasuredUsage, Sample};

use super::{List, Map, Nullable, wire};

wire! {
    pub struct WireHostStats {
        #[serde(rename = "CPUTicksConsumed")]
        cpu_ticks_consumed: Option<f64>,
        memory: Option<HostMemory>,
    }
    struct HostMemory {
        total: Option<f64>,
        available: Option<f64>,
    }
    pub struct WireAllocStats {
        tasks: Map<Nullable<TaskStats>>,
    }
    struct TaskStats {
        resource_usage: Nullable<ResourceUsage>,
    }
    struct ResourceUsage {
        cpu_stats: Nullable<CpuStats>,
        memory_stats: Nullable<MemoryStats>,
    }
    struct CpuStats {
        total_ticks: Option<f64>,
        measured: List<String>,
    }
    struct MemoryStats {
        #[serde(rename = "RSS")]
        rss: Option<f64>,
        usage: Option<f64>,
        measured: List<String>,
    }
}

fn megabytes(bytes: f64) -> i64 {
    (bytes / f64::from(1 << 20)).round() as i64
}

impl From<WireHostStats> for Sample {
    /// Counts total minus available memory as used, because the kernel can reclaim caches.
    fn from(stats: WireHostStats) -> Self {
        let memory = stats.memory.and_then(|memory| memory.total.filter(|total| *total > 0.0).zip(memory.available));
        let cpu = stats.cpu_ticks_consumed.map(|ticks| ticks.round() as i64);
        Self::used(
            MeasuredUsage { cpu, memory: memory.map(|(total, available)| megabytes(total - available)) },
            memory.map(|(total, _)| megabytes(total)),
        )
    }
}

impl From<WireAllocStats> for Sample {
    /// Sums the tasks. Nomad's own sum is not used, because different drivers measure different fields.
    fn from(stats: WireAllocStats) -> Self {
        let tasks = stats.tasks.values().map(|task| &*task.resource_usage).filter(|usage| usage.is_measured());
        let tasks: Vec<_> = tasks.collect();
        if tasks.is_empty() {
            return Self::AllZero { repeated: false };
        }
        let sum = |field: fn(&ResourceUsage) -> Option<f64>| tasks.iter().copied().map(field).sum::<Option<f64>>();
        let cpu = sum(ResourceUsage::ticks).map(|ticks| ticks.round() as i64);
        Self::used(MeasuredUsage { cpu, memory: sum(ResourceUsage::bytes).map(megabytes) }, None)
    }
}

impl ResourceUsage {
    fn is_measured(&self) -> bool {
        !self.cpu_stats.measured.is_empty() || !self.memory_stats.measured.is_empty()
    }

    fn ticks(&self) -> Option<f64> {
        self.cpu_stats.total_ticks.filter(|_| !self.cpu_stats.measured.is_empty())
    }

    /// Returns the memory in use, from the fields listed in `Measured`. Prefers `RSS`, as `Usage` includes page cache.
    fn bytes(&self) -> Option<f64> {
        let MemoryStats { rss, usage, measured } = &*self.memory_stats;
        let named = |name: &str, value: &Option<f64>| value.filter(|_| measured.iter().any(|field| field == name));
        let rss = named("RSS", rss);
        let usage = named("Usage", usage);
        rss.filter(|rss| *rss > 0.0).or(usage).or(rss)
    }
}

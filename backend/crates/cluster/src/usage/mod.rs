//! Turns usage samples into readings, and flags those that cannot be true.
//!
//! There are three figures: what is allocated, what the allocations use, and what the host uses. The second can be
//! wrong: a task driver has been seen to multiply it by the number of CPUs, including offline ones.

pub mod readings;

use plimsoll_shared::domain::{Gauge, Reading, UsageMismatch, UsageMismatchKind};
use plimsoll_shared::text::{self, number};

use self::readings::{MeasuredUsage, Sample};
use crate::model::{Dimension, Node, NomadRelease};

/// A sample may be this many times the host's capacity: samples are rounded, and CPUs can exceed their rated speed.
const MAX_SAMPLE_RATIO: f64 = 1.1;
/// A sum of samples may be this many times the host's capacity, because each allocation is sampled at another moment.
const MAX_SUM_RATIO: f64 = 1.5;
/// Allocated and used shares are a mismatch if one is at least this high and the other at most [`MAX_LOW_SHARE`].
const MIN_HIGH_SHARE: f64 = 0.8;
const MAX_LOW_SHARE: f64 = 0.3;

/// Checks usage samples of one resource against the capacity of one node.
pub struct UsageMeter<'a> {
    node: Option<&'a Node>,
    dimension: Dimension,
    /// The host's total amount of the resource.
    pub capacity: i64,
    pub host: Reading,
}

impl<'a> UsageMeter<'a> {
    /// Creates a meter for CPU or memory. Other dimensions are not measured.
    pub fn new(node: &'a Node, dimension: Dimension, host: Option<&Sample>) -> Self {
        let capacity = match (dimension, host) {
            (Dimension::Cpu, _) => node.total.cpu,
            (_, Some(Sample::Used { memory_total: Some(total), .. })) => *total,
            _ => node.total.memory,
        };
        let meter = Self { node: Some(node), dimension, capacity, host: Reading::Awaited };
        Self { host: meter.read(host), ..meter }
    }

    /// Creates a meter for a viewer who may not read the node. It cannot detect readings that are too high.
    pub fn without_node(dimension: Dimension) -> Self {
        Self { node: None, dimension, capacity: 0, host: Reading::Awaited }
    }

    /// Turns a sample into a reading. Usage above the allocated amount is a normal burst, and is not suspect.
    pub fn read(&self, sample: Option<&Sample>) -> Reading {
        let absent = |why: &str| Reading::Absent { why: why.to_owned() };
        match sample {
            None | Some(Sample::AllZero { repeated: false } | Sample::Scores(_)) => Reading::Awaited,
            Some(Sample::AllZero { repeated: true }) if self.needs_publish_allocation_metrics() => absent(
                "The client does not collect allocation usage. Since Nomad 1.10.2, you must set \
                 publish_allocation_metrics = true in its telemetry block and restart it.",
            ),
            Some(Sample::AllZero { repeated: true }) => absent("The client reports no usage data."),
            Some(Sample::Failed(why)) => absent(&text::capitalised_sentence(why)),
            Some(Sample::Used { used, .. }) => self.check(*used),
        }
    }

    /// The share of the host's capacity that is used, if the amount can be trusted.
    pub fn share(&self, used: MeasuredUsage) -> Option<f64> {
        Gauge { used: self.check(used).trusted_amount()?, of: self.capacity }.share()
    }

    fn check(&self, MeasuredUsage { cpu, memory }: MeasuredUsage) -> Reading {
        match if self.dimension == Dimension::Cpu { cpu } else { memory } {
            Some(amount) => self.check_plausible(amount, MAX_SAMPLE_RATIO),
            None => Reading::Absent { why: format!("The client does not report {} usage.", self.dimension.name()) },
        }
    }

    /// Sums the readings of the running allocations, leaving out those that are suspect or missing.
    pub fn sum<'r>(&self, readings: impl IntoIterator<Item = &'r Reading>) -> Reading {
        let (counted, left_out): (Vec<_>, Vec<_>) =
            readings.into_iter().partition(|reading| reading.trusted_amount().is_some());
        let amount = counted.iter().filter_map(|reading| reading.trusted_amount()).fold(0, i64::saturating_add);
        let suspect = left_out.iter().filter(|reading| reading.is_suspect()).count();
        let cause = match suspect {
            0 => "missing",
            _ if suspect == left_out.len() => "suspect",
            _ => "suspect or missing",
        };
        let why = format!(
            "The {} total leaves out {}.",
            self.dimension.name(),
            text::count(left_out.len(), &format!("{cause} reading"))
        );
        match (&counted[..], &left_out[..]) {
            _ if left_out.contains(&&Reading::Awaited) => Reading::Awaited,
            ([], [absent @ Reading::Absent { .. }, ..]) => (*absent).clone(),
            ([], [_, ..]) => Reading::Absent { why },
            // Shared memory is counted once for each task that uses it, so a memory sum has no upper limit.
            (_, []) if self.dimension == Dimension::Cpu => self.check_plausible(amount, MAX_SUM_RATIO),
            (_, []) => Reading::Measured { amount },
            _ => Reading::AtLeast { amount, why },
        }
    }

    /// Reports a node that is nearly fully allocated but idle, or barely allocated but busy.
    pub fn mismatch(&self, allocated: Gauge) -> Option<UsageMismatch> {
        let allocated = allocated.share()?;
        let used = Gauge { used: self.host.trusted_amount()?, of: self.capacity }.share()?;
        let kind = if allocated >= MIN_HIGH_SHARE && used <= MAX_LOW_SHARE {
            UsageMismatchKind::UsedBelowAllocated
        } else if used >= MIN_HIGH_SHARE && allocated <= MAX_LOW_SHARE {
            UsageMismatchKind::UsedAboveAllocated
        } else {
            return None;
        };
        let message = format!(
            "{} of its {} is allocated, and the host uses {}.",
            text::percent(allocated),
            self.dimension.name(),
            text::percent(used)
        );
        Some(UsageMismatch { kind, message })
    }

    fn check_plausible(&self, amount: i64, max_ratio: f64) -> Reading {
        let unit = self.dimension.unit();
        let capacity = number(self.capacity);
        let why = if amount < 0 {
            format!("{} {unit} is negative.", number(amount))
        } else if self.capacity > 0 && amount as f64 > self.capacity as f64 * max_ratio {
            let host_usage = self
                .host
                .trusted_amount()
                .map(|host_usage| format!("; the host reports {} in use", number(host_usage)));
            format!(
                "{} {unit} is more than the host's {capacity} {unit}{}.",
                number(amount),
                host_usage.unwrap_or_default()
            )
        } else {
            return Reading::Measured { amount };
        };
        Reading::Suspect { amount, why }
    }

    fn needs_publish_allocation_metrics(&self) -> bool {
        let release = self.node.and_then(Node::version).and_then(NomadRelease::parse);
        release.is_none_or(NomadRelease::collects_usage_on_request)
    }
}

//! Turns usage samples into readings, and flags those that cannot be true.
//!
//! There are three figures: what is allocated, what the allocations use, and what the host uses. The second can be
//! wrong: a task driver has been seen to multiply it by the number of CPUs, including offline ones.

pub mod readings;

use plimsoll_shared::domain::{Contrast, ContrastKind, Gauge, Reading};
use plimsoll_shared::text::{self, number};

use self::readings::{Sample, Used};
use crate::model::{Dimension, Node, Release};

/// A sample may be this many times the host's capacity: samples are rounded, and CPUs can exceed their rated speed.
const SLACK: f64 = 1.1;
/// The same limit for a sum. Allocations are sampled at different moments, so their peaks can add up to more.
const SLACK_OF_A_SUM: f64 = 1.5;
/// The allocated and used shares differ notably if one is at least the first value and the other at most the second.
const FAR_APART: (f64, f64) = (0.8, 0.3);

/// Checks usage samples of one resource against the capacity of one node.
pub struct Meter<'a> {
    node: Option<&'a Node>,
    dimension: Dimension,
    /// The host's total amount of the resource.
    pub capacity: i64,
    pub host: Reading,
}

impl<'a> Meter<'a> {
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
            None | Some(Sample::Blank { again: false } | Sample::Scores(_)) => Reading::Awaited,
            Some(Sample::Blank { again: true }) if self.needs_the_setting() => absent(
                "The client does not collect allocation usage. Since Nomad 1.10.2, you must set \
                 publish_allocation_metrics = true in its telemetry block and restart it.",
            ),
            Some(Sample::Blank { again: true }) => absent("The client reports no usage data."),
            Some(Sample::Failed(why)) => absent(&text::statement(why)),
            Some(Sample::Used { used: Used { cpu, memory }, .. }) => {
                match if self.dimension == Dimension::Cpu { *cpu } else { *memory } {
                    Some(amount) => self.judge(amount, SLACK),
                    None => absent(&format!("The client does not report {} usage.", self.dimension.name())),
                }
            }
        }
    }

    /// Sums the readings of the running allocations, leaving out those that are suspect or missing.
    pub fn sum<'r>(&self, readings: impl IntoIterator<Item = &'r Reading>) -> Reading {
        let (counted, left_out): (Vec<_>, Vec<_>) = readings.into_iter().partition(|it| it.trusted().is_some());
        let amount = counted.iter().filter_map(|it| it.trusted()).fold(0, i64::saturating_add);
        let suspect = left_out.iter().filter(|it| it.is_suspect()).count();
        let cause = if suspect == left_out.len() { "suspect" } else { "suspect or missing" };
        let cause = if suspect == 0 { "missing" } else { cause };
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
            (_, []) if self.dimension == Dimension::Cpu => self.judge(amount, SLACK_OF_A_SUM),
            (_, []) => Reading::Measured { amount },
            _ => Reading::AtLeast { amount, why },
        }
    }

    pub fn contrast(&self, allocated: Gauge) -> Option<Contrast> {
        let (paper, fact) = (allocated.share()?, Gauge { used: self.host.trusted()?, of: self.capacity }.share()?);
        let kind = match FAR_APART {
            (much, little) if paper >= much && fact <= little => ContrastKind::IdleInFact,
            (much, little) if fact >= much && paper <= little => ContrastKind::BusyInFact,
            _ => return None,
        };
        let (name, paper, fact) = (self.dimension.name(), text::percent(paper), text::percent(fact));
        Some(Contrast { kind, message: format!("{paper} of its {name} is allocated, and the host uses {fact}.") })
    }

    fn judge(&self, amount: i64, slack: f64) -> Reading {
        let (unit, has) = (self.dimension.unit(), number(self.capacity));
        let why = if amount < 0 {
            format!("{} {unit} is negative.", number(amount))
        } else if self.capacity > 0 && amount as f64 > self.capacity as f64 * slack {
            let own = self.host.trusted().map(|own| format!("; the host reports {} in use", number(own)));
            format!("{} {unit} is more than the host's {has} {unit}{}.", number(amount), own.unwrap_or_default())
        } else {
            return Reading::Measured { amount };
        };
        Reading::Suspect { amount, why }
    }

    fn needs_the_setting(&self) -> bool {
        let release = self.node.and_then(Node::version).and_then(Release::parse);
        release.is_none_or(Release::collects_usage_on_request)
    }
}

//! Each reason as a sentence that names the node.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Presenter;
use crate::coverage::Cause;
use crate::fit::{Constraint, DriverFault, Reason, Target, Unjudged};
use crate::model::{Dimension, Node};
use crate::view::{Explanation, Holder, Room, Standing};
use crate::words::{self, number};

/// Past this many, the smaller holders of a resource are summed up.
const HOLDERS_NAMED: usize = 4;

impl Presenter<'_> {
    pub(super) fn explain(&self, cause: &Cause, node: &Node) -> Explanation {
        let mut message = format!("{} {}.", node.name, self.predicate(&cause.reason, node));
        let mut room = None;
        if let Reason::Short { dimension, needs, allocatable, .. } = cause.reason {
            let holders = self.holders(node, dimension);
            if let Some((first, others)) = holders.split_first() {
                let others =
                    others.iter().map(|holder| format!(", {} {}", holder.name, number(holder.amount))).join("");
                message += &format!(" {} holds {}{others}.", first.name, number(first.amount));
            }
            room = Some(Room { unit: dimension.unit().to_owned(), allocatable, needs, holders });
        }
        Explanation {
            kind: cause.reason.kind(),
            group: cause.group.clone(),
            short: cause.reason.short(),
            message,
            room,
        }
    }

    fn holders(&self, node: &Node, dimension: Dimension) -> Vec<Holder> {
        let held = self.analysis.load(&node.id).allocs().map(|a| (self.audience.name_of(&a.key), a.holds(dimension)));
        let by_job = held.into_grouping_map().reduce(|sum, _, amount| sum.saturating_add(amount));
        let mut holders = by_job.into_iter().map(|(name, amount)| Holder { name, amount }).collect_vec();
        holders.retain(|holder| holder.amount > 0);
        holders.sort_by_key(|holder| (Reverse(holder.amount), holder.name.clone()));
        if holders.len() > HOLDERS_NAMED {
            let rest = holders.split_off(HOLDERS_NAMED - 1);
            let amount = rest.iter().map(|holder| holder.amount).fold(0, i64::saturating_add);
            holders.push(Holder { name: words::count(rest.len(), "other job"), amount });
        }
        holders
    }

    fn predicate(&self, reason: &Reason, node: &Node) -> String {
        match reason {
            Reason::Datacenter { wanted } => {
                format!("is in the datacenter {}, and the job runs in {}", node.datacenter, words::list(wanted, 5))
            }
            Reason::NodePool { wanted } => format!("is in the pool {}, and the job runs in {wanted}", node.pool),
            Reason::Constraint(rule) => format!("fails the constraint {}: {}", self.rule(rule), self.found(rule, node)),
            Reason::DistinctHosts => "already has a copy, and the job asks for distinct_hosts".to_owned(),
            Reason::Unavailable(Standing::Ineligible) => "is marked ineligible".to_owned(),
            Reason::Unavailable(standing) => format!("is {}", standing.word()),
            Reason::Implied(rule, need) => {
                format!("lacks {}, which the job needs for {}: {}", need.what, need.because, self.found(rule, node))
            }
            Reason::Driver { name, fault: DriverFault::Absent } => format!("has no {name} driver"),
            Reason::Driver { name, fault: DriverFault::Undetected } => format!("has not detected the {name} driver"),
            Reason::Driver { name, fault: DriverFault::Unhealthy(message) } => {
                format!("has an unhealthy {name} driver, which says “{message}”")
            }
            Reason::HostVolume { source, read_only: false } => format!("has no host volume named {source}"),
            Reason::HostVolume { source, .. } => format!("has the host volume {source} read-only, and the job writes"),
            Reason::NetworkMode(mode) => format!("has no {mode} network"),
            Reason::HostNetwork { alias, label } => format!("has no host network {alias} for the port {label}"),
            Reason::StaticPort { label, number, holder: None } => {
                format!("reserves port {number} ({label}) for itself")
            }
            Reason::StaticPort { label, number, holder: Some(job) } => {
                format!("has given port {number} ({label}) to {}", self.audience.name_of(job))
            }
            Reason::DynamicPorts { needs, free } => {
                format!("has {} free, and the job needs {needs}", words::count(*free, "dynamic port"))
            }
            Reason::MaxAllocs(limit) => format!("is at its limit of {}", words::count(*limit, "allocation")),
            Reason::Short { dimension, needs, free, allocatable } => shortage(*dimension, *needs, *free, *allocatable),
            Reason::Failed => "ran a copy that failed. Nomad replaces it only at the job's next evaluation".to_owned(),
            Reason::Pending => {
                "has a copy that is pending: it is starting, or waits to restart after a crash".to_owned()
            }
            Reason::NotPlaced => "has room now, but Nomad has not looked again. Evaluate the job".to_owned(),
            Reason::Unknown(what) => format!("cannot be judged: {}", self.unjudged(what)),
        }
    }

    fn unjudged(&self, what: &Unjudged) -> String {
        match what {
            Unjudged::Constraint(rule) => format!("Plimsoll cannot evaluate the constraint {}", self.rule(rule)),
            Unjudged::Device(name) => format!("Plimsoll does not evaluate devices, and the job asks for {name}"),
            Unjudged::Volume(source) => format!("Plimsoll evaluates only static host volumes, and {source} is not one"),
            Unjudged::TaskNetwork => "Plimsoll does not evaluate a network block inside a task".to_owned(),
            Unjudged::HiddenLoad => "the job fits beside the work that is in sight, but some may not be".to_owned(),
        }
    }

    fn rule(&self, rule: &Constraint) -> String {
        let rule = self.audience.redaction.constraint(rule);
        format!("{} {} {}", rule.left, rule.operand, rule.right).trim().to_owned()
    }

    /// What the node has for the side of the rule that is about it.
    fn found(&self, rule: &Constraint, node: &Node) -> String {
        let [left, right] = [&rule.left, &rule.right].map(|side| Target::parse(side));
        let target = if matches!(left, Target::Literal(_)) { right } else { left };
        match target.on(node) {
            Some(value) => format!("it has “{}”", self.audience.redaction.value(target, value)),
            None => "it has none".to_owned(),
        }
    }
}

fn shortage(dimension: Dimension, needs: i64, free: i64, allocatable: i64) -> String {
    let (short, unit) = (needs.saturating_sub(free), dimension.unit());
    let (lack, ask) = match dimension {
        Dimension::Cores => (format!("{} short", words::count(short as usize, "core")), number(needs)),
        _ => (format!("{} {unit} short of {}", number(short), dimension.name()), format!("{} {unit}", number(needs))),
    };
    let left = match free {
        ..0 => format!("its {} are overdrawn by {}", number(allocatable), number(free.saturating_neg())),
        _ => format!("{} of {} {} free", number(free), number(allocatable), words::agree(free as usize, "is", "are")),
    };
    format!("is {lack}: it needs {ask}, and {left}")
}

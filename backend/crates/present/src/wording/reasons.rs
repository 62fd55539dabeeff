//! Describes each reason why a job is not on a node, both as a sentence that names the node and as a short label.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::{CsiFault, DriverFault, HostVolumeFault, Reason, UnknownCause};
use plimsoll_cluster::model::{
    Constraint, DeviceRequest, Dimension, Job, JobKind, Node, REDACTED, Target, TaskEvent, TaskFailure, VolumeKind,
};
use plimsoll_shared::api::{Explanation, ResourceConsumer, ResourceShortage};
use plimsoll_shared::domain::SchedulingStatus;
use plimsoll_shared::text::{self, number};

use crate::Presenter;

/// If more jobs than this hold a resource, the smallest are added up as "other jobs".
const MAX_HOLDERS_NAMED: usize = 4;

/// A short label, and the rest of a sentence that starts with the node's name.
type LabelAndPredicate = (String, String);

impl Presenter<'_> {
    /// Explains one reason, with advice. `starting` means that the gap is still within its grace period.
    pub(crate) fn explain_cause(&self, job: &Job, cause: &CoverageCause, node: &Node, starting: bool) -> Explanation {
        let (label, predicate) = match &cause.reason {
            Reason::NotPlaced if starting => ("starting".to_owned(), "is about to receive the job".to_owned()),
            Reason::Pending { task_failure: failure, .. } if starting => {
                ("starting".to_owned(), format!("is starting its allocation{}", describe_task_events(failure)))
            }
            reason => self.describe_reason(job, reason, node),
        };
        let mut message = format!("{} {predicate}.", node.name);
        let mut shortage = None;
        if let Reason::Insufficient { dimension, needs, allocatable, .. } = cause.reason {
            let holders = self.resource_holders(node, dimension);
            if !holders.is_empty() {
                let unit = dimension.unit();
                let amounts =
                    holders.iter().map(|holder| format!("{} ({} {unit})", holder.name, number(holder.amount)));
                message += &format!(" Allocated to: {}.", amounts.format(", "));
            }
            shortage = Some(ResourceShortage { unit: dimension.unit().to_owned(), allocatable, needs, holders });
        }
        Explanation {
            kind: cause.reason.kind(),
            group: cause.group.clone(),
            short: cause.reason.shortfall(),
            label,
            message,
            nomad_key: self.nomad_key(job, cause, node),
            advice: self.advice(job, cause, node),
            shortage,
        }
    }

    /// A reason in a few words. Unlike its label, this has the amount of a shortage.
    pub(crate) fn brief_label(&self, job: &Job, reason: &Reason, node: &Node) -> String {
        match reason {
            Reason::Insufficient { dimension, needs, free, .. } => describe_shortfall(*dimension, *needs, *free),
            _ => self.describe_reason(job, reason, node).0,
        }
    }

    fn resource_holders(&self, node: &Node, dimension: Dimension) -> Vec<ResourceConsumer> {
        let held = self
            .analysis
            .load(&node.id)
            .allocs()
            .map(|alloc| (self.audience.visible_name(&alloc.key), alloc.allocated(dimension)));
        let by_job = held.into_grouping_map().reduce(|sum, _, amount| sum.saturating_add(amount));
        let mut holders = by_job.into_iter().map(|(name, amount)| ResourceConsumer { name, amount }).collect_vec();
        holders.retain(|holder| holder.amount > 0);
        holders.sort_by_key(|holder| (Reverse(holder.amount), holder.name.clone()));
        if holders.len() > MAX_HOLDERS_NAMED {
            let rest = holders.split_off(MAX_HOLDERS_NAMED - 1);
            let amount = rest.iter().map(|holder| holder.amount).fold(0, i64::saturating_add);
            holders.push(ResourceConsumer { name: text::count(rest.len(), "other job"), amount });
        }
        holders
    }

    fn describe_reason(&self, job: &Job, reason: &Reason, node: &Node) -> LabelAndPredicate {
        let name_of = |job| self.audience.visible_name(job);
        match reason {
            Reason::Datacenter { wanted } => (
                format!("in the datacenter {}", node.datacenter),
                format!("is in the datacenter {}, and the job runs in {}", node.datacenter, text::list(wanted, 5)),
            ),
            Reason::NodePool { wanted } => (
                format!("in the pool {}", node.pool),
                format!("is in the node pool “{}”, but the job's pool is “{wanted}”", node.pool),
            ),
            Reason::Constraint(rule) => (
                format!("not {}", self.visible_constraint(rule)),
                format!(
                    "fails the constraint {}: {}{}",
                    self.visible_constraint(rule),
                    self.describe_node_value(rule, node),
                    self.text_comparison_note(rule, node).unwrap_or_default()
                ),
            ),
            Reason::DistinctHosts => (
                "distinct_hosts".into(),
                "already runs one of the job's allocations, and the job has distinct_hosts".into(),
            ),
            Reason::DistinctProperty { rule: Constraint { left, .. }, holders } => match self
                .visible_node_value(left, node)
            {
                None => (format!("no {left}"), format!("has no {left}, which the job's distinct_property needs")),
                Some(value) => {
                    let names = text::list(holders.iter().map(|id| self.cluster().node_name(id)).sorted().dedup(), 3);
                    let limit = format!(
                        "distinct_property allows no more allocations with that value than the job has on {names}"
                    );
                    (format!("distinct_property on {left}"), format!("has {left} “{value}”, and {limit}"))
                }
            },
            Reason::Unavailable(SchedulingStatus::Ineligible) => ("ineligible".into(), "is marked ineligible".into()),
            Reason::Unavailable(status) => (status.into_str().into(), format!("is {}", status.into_str())),
            Reason::Implied(rule, need) => (
                format!("not set up for {}", need.required_by),
                format!(
                    "is missing {}, which the job needs for {}: {}",
                    need.what,
                    need.required_by,
                    self.describe_node_value(rule, node)
                ),
            ),
            Reason::Driver { name, fault } => describe_driver_fault(name, fault),
            Reason::Device { request, usable, total } => describe_device_shortage(request, *usable, *total),
            Reason::NetworkMode(mode) => (format!("no {mode} network"), format!("has no {mode} network")),
            Reason::HostNetwork(port) => {
                let label = format!(
                    "no host network {}",
                    self.visible_node_value(&port.host_network, node).unwrap_or(&port.host_network)
                );
                (label.clone(), format!("has {label} for the port {}", port.label))
            }
            Reason::HostVolume { source, fault } => self.describe_host_volume_fault(source, fault),
            Reason::Csi { source, fault } => self.describe_csi_fault(source, fault),
            Reason::PortCollision { number, holder } => (
                "port collision".into(),
                format!(
                    "cannot run any new allocation: {} holds port {number}, which is also reserved or held by another \
                     allocation",
                    name_of(holder)
                ),
            ),
            Reason::CoreCollision { core, holder } => (
                "reserved core in use".into(),
                format!(
                    "cannot run any new allocation: {} holds core {core}, which the client now reserves",
                    name_of(holder)
                ),
            ),
            Reason::StaticPort { label, number, holder: None } => {
                (format!("port {number} reserved"), format!("reserves port {number} ({label}) for itself"))
            }
            Reason::StaticPort { label, number, holder: Some(holder) } if *holder == job.key => (
                format!("port {number} held by the job itself"),
                format!("has given port {number} ({label}) to another allocation of {holder}"),
            ),
            Reason::StaticPort { label, number, holder: Some(job) } => (
                format!("port {number} held by {}", name_of(job)),
                format!("has given port {number} ({label}) to {}", name_of(job)),
            ),
            Reason::DynamicPorts { needs } => {
                ("out of dynamic ports".into(), format!("has too few dynamic ports left: the job needs {needs}"))
            }
            Reason::Bandwidth { needs, free } => (
                "out of bandwidth".into(),
                format!("has {} MBit/s free, and a task's network block requests {}", number(*free), number(*needs)),
            ),
            Reason::DeviceCount { name, needs, free, holders } => {
                let users = text::list(holders.iter().map(name_of).unique(), 3);
                let users = if holders.is_empty() {
                    ". Nomad does not mix device models in one request".to_owned()
                } else {
                    format!(". The others are in use by {users}")
                };
                (format!("no {name} free"), format!("has {free} {name} free, and the job needs {needs}{users}"))
            }
            Reason::MaxAllocs(limit) => (
                "at its limit of allocations".into(),
                format!("is at its limit of {}", text::count(*limit, "allocation")),
            ),
            Reason::Insufficient { dimension, needs, free, allocatable } => {
                (format!("out of {}", dimension.name()), describe_shortage(*dimension, *needs, *free, *allocatable))
            }
            Reason::Failed { alloc, task_failure: failure } => {
                let collected = if alloc.is_some() { "" } else { " and has since been garbage-collected" };
                ("failed".into(), format!("ran an allocation that failed{collected}{}", describe_task_events(failure)))
            }
            Reason::TimedOut(_) => {
                ("timed out".into(), "ran an allocation that was killed when it reached max_run_duration".into())
            }
            Reason::Pending { task_failure: failure, .. }
                if failure.as_ref().is_some_and(|failure| failure.fault.is_some()) =>
            {
                (
                    "restarting after a failure".into(),
                    format!("has an allocation that is pending after a task failure{}", describe_task_events(failure)),
                )
            }
            Reason::Pending { task_failure: failure, .. } => (
                "stuck pending".into(),
                format!("has an allocation that is stuck pending{}", describe_task_events(failure)),
            ),
            Reason::Unfinished(_) => ("still running".into(), "is still running its allocation".into()),
            Reason::NotPlaced if self.cluster().is_scheduler_paused() => {
                ("scheduler paused".into(), "could run the job, but Nomad's scheduler is paused".into())
            }
            Reason::NotPlaced if job.kind == JobKind::Sysbatch => (
                "no record of a run".into(),
                "has no record of running the job: it joined after the launch, or Nomad has garbage-collected the \
                 allocation"
                    .into(),
            ),
            Reason::NotPlaced if self.has_stopped_alloc(job, node) => (
                "stopped, not replaced".into(),
                "had its allocation stopped, and Nomad does not replace it until the job is evaluated".into(),
            ),
            Reason::NotPlaced => (
                "fits now, not placed".into(),
                "could run the job now, but Nomad has not evaluated the job again".into(),
            ),
            Reason::Unknown(what) => {
                ("cannot be checked".into(), format!("cannot be checked: {}", self.describe_unchecked(what)))
            }
        }
    }

    fn has_stopped_alloc(&self, job: &Job, node: &Node) -> bool {
        let allocs = self.cluster().allocs_on(&node.id).filter(|alloc| alloc.key == job.key);
        allocs.max_by_key(|alloc| alloc.create_index).is_some_and(|newest| !newest.desired_run && newest.migrating)
    }

    /// An extra sentence for a constraint such as `>=` where one value is not a number, so Nomad compares them as text.
    fn text_comparison_note(&self, rule: &Constraint, node: &Node) -> Option<String> {
        let text = self.visible_node_value(rule.non_numeric_side(node)?, node).filter(|text| *text != REDACTED)?;
        (self.audience.redaction.constraint(rule) == *rule)
            .then(|| format!(". “{text}” is not a number, so Nomad compares the two values as text"))
    }

    fn describe_host_volume_fault(&self, source: &str, fault: &HostVolumeFault) -> LabelAndPredicate {
        let (label, problem) = match fault {
            HostVolumeFault::Absent => {
                return (format!("no host volume {source}"), format!("has no host volume named {source}"));
            }
            HostVolumeFault::ReadOnly => ("read-only", "it is read-only, and the job needs to write".to_owned()),
            HostVolumeFault::NotDynamic => ("static", "it is static, and the job's request is sticky".to_owned()),
            HostVolumeFault::OtherNamespace => ("in another namespace", "it belongs to another namespace".to_owned()),
            HostVolumeFault::NotReady(state) => ("not ready", format!("it is {state}, not ready")),
            HostVolumeFault::Unsupported(modes) => {
                ("in another mode", format!("it does not support {} access as a {}", modes.access, modes.attachment))
            }
            HostVolumeFault::Contradictory(modes) => {
                ("wrongly requested", format!("the job's read_only contradicts {}", modes.access))
            }
            HostVolumeFault::HasWriter(job) => (
                "in use",
                format!("{} writes to it, and the job must be its only writer", self.audience.visible_name(job)),
            ),
            HostVolumeFault::ClaimedOn(node) => (
                "claimed elsewhere",
                format!("the job's sticky claim is for the one on {}", self.cluster().node_name(node)),
            ),
        };
        (format!("host volume {source} {label}"), format!("has the host volume {source}, but {problem}"))
    }

    fn describe_csi_fault(&self, source: &str, fault: &CsiFault) -> LabelAndPredicate {
        let (label, why) = match fault {
            CsiFault::Absent => {
                (format!("no CSI volume {source}"), "the job's namespace has no such volume".to_owned())
            }
            CsiFault::NoPlugin(plugin) => {
                (format!("no CSI plugin {plugin}"), format!("it does not run the plugin {plugin}"))
            }
            CsiFault::Unhealthy(plugin, message) => (
                format!("CSI plugin {plugin} unhealthy"),
                format!("its plugin {plugin} is unhealthy, and reports “{message}”"),
            ),
            CsiFault::Full(plugin, limit) => (
                format!("CSI plugin {plugin} full"),
                format!("its plugin {plugin} is at its volume limit of {}", number(*limit)),
            ),
            CsiFault::Topology => {
                (format!("out of reach of {source}"), "it is outside the volume's topology".to_owned())
            }
            CsiFault::Unschedulable { .. } => {
                (format!("{source} unschedulable"), "Nomad reports the volume as unschedulable".to_owned())
            }
            CsiFault::ReadOnly => {
                (format!("{source} read-only"), "the volume is read-only, and the job needs to write".to_owned())
            }
            CsiFault::HasWriter(id) => {
                let writer = self.cluster().alloc(id).map(|alloc| self.audience.visible_name(&alloc.key));
                let writer = writer.unwrap_or_else(|| "an allocation that no longer exists".to_owned());
                (format!("{source} in use"), format!("the volume allows one writer, and {writer} has that claim"))
            }
        };
        (label, format!("cannot mount the CSI volume {source}: {why}"))
    }

    fn describe_unchecked(&self, what: &UnknownCause) -> String {
        match what {
            UnknownCause::Constraint(rule) | UnknownCause::DeviceConstraint(rule) => {
                format!("Plimsoll cannot evaluate the constraint {}", self.visible_constraint(rule))
            }
            UnknownCause::Volume(VolumeKind::Other, source) => {
                format!("Plimsoll does not know the type of the volume {source}")
            }
            UnknownCause::Volume(_, source) => format!("the volume {source} could not be read"),
            UnknownCause::Quota(name) => {
                format!("the job fits, but Plimsoll does not evaluate its namespace's quota, {name}")
            }
            UnknownCause::Numa => "the job fits, but Plimsoll does not evaluate its numa block".to_owned(),
            UnknownCause::HiddenLoad => {
                "the job fits next to the visible allocations, but the node may run others".to_owned()
            }
        }
    }

    pub(crate) fn visible_constraint(&self, rule: &Constraint) -> String {
        self.audience.redaction.constraint(rule).to_string().trim().to_owned()
    }

    /// A clause with the node's value for the side of the constraint that refers to the node.
    fn describe_node_value(&self, rule: &Constraint, node: &Node) -> String {
        let side = if matches!(Target::parse(&rule.left), Target::Literal(_)) { &rule.right } else { &rule.left };
        match self.visible_node_value(side, node) {
            None => "it has none".to_owned(),
            Some("") => "it has an empty value".to_owned(),
            Some(value) => format!("it has “{value}”"),
        }
    }
}

fn describe_driver_fault(name: &str, fault: &DriverFault) -> LabelAndPredicate {
    match fault {
        DriverFault::Absent => (format!("no {name} driver"), format!("has no {name} driver")),
        DriverFault::Undetected => (format!("{name} undetected"), format!("has not detected the {name} driver")),
        DriverFault::Unhealthy(message) => {
            (format!("{name} unhealthy"), format!("has an unhealthy {name} driver, which reports “{message}”"))
        }
    }
}

fn describe_device_shortage(
    DeviceRequest { name, count, constraints }: &DeviceRequest,
    usable: usize,
    total: usize,
) -> LabelAndPredicate {
    if total == 0 {
        return (format!("no {name}"), format!("has no device {name}"));
    }
    let with_constraints =
        if constraints.is_empty() { String::new() } else { format!(" with {}", text::list(constraints, 3)) };
    (
        format!("too few usable {name}"),
        format!("can offer {usable} of its {total} {name}, and the job needs {count} healthy{with_constraints}"),
    )
}

/// An extra sentence with the task's last event and the failure before it. Starts with ". ", or is empty.
pub(crate) fn describe_task_events(failure: &Option<Box<TaskFailure>>) -> String {
    let Some(TaskFailure { task, last, fault, .. }) = failure.as_deref() else { return String::new() };
    let quote = |event: &TaskEvent| match event.message.is_empty() {
        true => format!("“{}”", event.kind),
        false => format!("“{}: {}”", event.kind, event.message),
    };
    let before = fault.iter().filter(|fault| *fault != last).map(|fault| format!(", after {}", quote(fault))).join("");
    format!(". The last event of {task} is {}{before}", quote(last))
}

pub(super) fn describe_shortfall(dimension: Dimension, needs: i64, free: i64) -> String {
    let shortfall = needs.saturating_sub(free);
    match dimension {
        Dimension::Cores => format!("{} short", text::count(shortfall as usize, "core")),
        _ => format!("{} {} short of {}", number(shortfall), dimension.unit(), dimension.name()),
    }
}

fn describe_shortage(dimension: Dimension, needs: i64, free: i64, allocatable: i64) -> String {
    let unit = dimension.unit();
    let shortage = describe_shortfall(dimension, needs, free);
    let requested = if dimension == Dimension::Cores { number(needs) } else { format!("{} {unit}", number(needs)) };
    let left = match free {
        ..0 => format!("its {} {unit} are over-allocated by {}", number(allocatable), number(free.saturating_neg())),
        _ => format!(
            "{} of {} {unit} {} free",
            number(free),
            number(allocatable),
            text::singular_or_plural(free as usize, "is", "are")
        ),
    };
    format!("is {shortage}: the job needs {requested}, and {left}")
}

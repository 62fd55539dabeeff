//! The one evaluator: would Nomad place this group on this node, and if not, every reason why.
//!
//! Reasons come in the order of Nomad's own checks, so the first is the one that Nomad would give.
//! A rule that is not evaluated gives [`Reason::Unknown`], never silence.

mod constraint;
mod implied;
mod load;
mod network;
mod pattern;
mod reason;
mod room;
mod version;

use itertools::Itertools;

pub use self::constraint::{Constraint, Target};
pub use self::implied::Need;
pub use self::load::Load;
pub use self::reason::{DriverFault, Reason, Unjudged};
pub use self::room::{Demand, demand};
use crate::model::{Group, Job, JobKind, Node, VolumeKind};

/// Empty if the group fits. Whether the node takes work at all is the caller's question.
pub fn fit(job: &Job, group: &Group, node: &Node, load: &Load) -> Vec<Reason> {
    let mut reasons = targeting(job, node);
    reasons.extend(job.constraints.iter().filter_map(|rule| broken(rule, None, node)));
    reasons.extend(drivers(group, node));
    let own_rules = group.constraints.iter().chain(group.tasks.iter().flat_map(|task| &task.constraints));
    reasons.extend(own_rules.filter_map(|rule| broken(rule, implied::need(rule, group), node)));
    let devices = group.tasks.iter().flat_map(|task| &task.devices);
    reasons.extend(devices.map(|name| Reason::Unknown(Unjudged::Device(name.clone()))));
    reasons.extend(network::lacking(group, node));
    reasons.extend(volumes(group, node));
    reasons.extend(distinctness(job, group, load));
    reasons.extend(network::exhausted(group, node, load));
    reasons.extend(room::exhausted(group, node, load));

    // Nomad appends some of its constraints anew each time a job is submitted.
    let mut distinct = Vec::with_capacity(reasons.len());
    for reason in reasons {
        if !distinct.contains(&reason) {
            distinct.push(reason);
        }
    }
    distinct
}

/// Why the job's datacenters and pool leave the node out.
pub fn targeting(job: &Job, node: &Node) -> Vec<Reason> {
    let mut reasons = Vec::new();
    if !job.datacenters.iter().any(|wanted| pattern::glob(wanted, &node.datacenter)) {
        reasons.push(Reason::Datacenter { wanted: job.datacenters.clone() });
    }
    if job.pool != "all" && job.pool != node.pool {
        reasons.push(Reason::NodePool { wanted: job.pool.clone() });
    }
    reasons
}

fn broken(rule: &Constraint, need: Option<Need>, node: &Node) -> Option<Reason> {
    match (rule.holds(node), need) {
        (Some(true), _) => None,
        (Some(false), None) => Some(Reason::Constraint(rule.clone())),
        (Some(false), Some(need)) => Some(Reason::Implied(rule.clone(), need)),
        (None, _) => Some(Reason::Unknown(Unjudged::Constraint(rule.clone()))),
    }
}

fn drivers(group: &Group, node: &Node) -> impl Iterator<Item = Reason> {
    group.tasks.iter().map(|task| &task.driver).unique().filter_map(|name| {
        let fault = match node.drivers.get(name) {
            Some(driver) if !driver.detected => DriverFault::Undetected,
            Some(driver) if !driver.healthy => DriverFault::Unhealthy(driver.message.clone()),
            Some(_) => return None,
            None => match node.attributes.get(&format!("driver.{name}")).and_then(|flag| constraint::go_bool(flag)) {
                Some(true) => return None,
                _ => DriverFault::Absent,
            },
        };
        Some(Reason::Driver { name: name.clone(), fault })
    })
}

fn volumes(group: &Group, node: &Node) -> impl Iterator<Item = Reason> {
    group.volumes.iter().filter_map(|request| {
        let source = request.source.clone();
        if request.kind != VolumeKind::Host || request.per_alloc {
            return Some(Reason::Unknown(Unjudged::Volume(source)));
        }
        match node.host_volumes.get(&source) {
            None => Some(Reason::HostVolume { source, read_only: false }),
            Some(volume) if volume.dynamic => Some(Reason::Unknown(Unjudged::Volume(source))),
            Some(volume) => {
                (volume.read_only && !request.read_only).then_some(Reason::HostVolume { source, read_only: true })
            }
        }
    })
}

fn distinctness(job: &Job, group: &Group, load: &Load) -> Vec<Reason> {
    let levels = [(&job.constraints, None), (&group.constraints, Some(&group.name))];
    let mut reasons = Vec::new();
    for (rules, only_group) in levels {
        let spreads_by_itself = matches!(job.kind, JobKind::System | JobKind::Sysbatch);
        let first = rules.iter().find(|rule| rule.operand == "distinct_hosts");
        let apart = first.is_some_and(|rule| constraint::go_bool(&rule.right) != Some(false));
        let shared = || load.allocs().any(|a| a.key == job.key && only_group.is_none_or(|name| a.group == *name));
        if apart && !spreads_by_itself && shared() {
            reasons.push(Reason::DistinctHosts);
        }
        let properties = rules.iter().filter(|rule| rule.operand == "distinct_property");
        reasons.extend(properties.map(|rule| Reason::Unknown(Unjudged::Constraint(rule.clone()))));
    }
    reasons
}

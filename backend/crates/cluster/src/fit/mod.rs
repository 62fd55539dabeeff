//! The placement check: whether Nomad would place a task group on a node, and if not, every reason why.
//!
//! Reasons are listed in the order of Nomad's own checks, so the first is the one that Nomad would report.
//! A rule that cannot be checked gives [`Reason::Unknown`]. It never passes silently.

mod assignment;
mod capacity;
mod device;
mod device_constraint;
mod distinct;
mod implied;
mod load;
mod network;
mod preemption;
mod reason;
mod volume;

use std::cell::OnceCell;

use itertools::Itertools;
use plimsoll_shared::domain::ReasonKind;
use plimsoll_shared::ids::AllocId;

pub use self::capacity::has_collisions;
use self::distinct::PropertyUsage;
pub use self::distinct::{DistinctKind, DistinctRule};
pub use self::implied::{ImpliedRequirement, add_implied_constraints};
pub use self::load::Load;
pub use self::preemption::{MIN_PRIORITY_DELTA, Preemption};
pub use self::reason::{CsiFault, DriverFault, HostVolumeFault, Reason, UnknownCause};
use crate::model::constraint::go_strconv;
use crate::model::{Alloc, Cluster, Constraint, Group, GroupFeature, Job, Node, NomadRelease};

/// A request to place one more allocation of a group. It caches what does not depend on the node being checked.
#[derive(Clone)]
pub struct PlacementRequest<'a> {
    cluster: &'a Cluster,
    pub job: &'a Job,
    pub group: &'a Group,
    release: NomadRelease,
    /// The allocation being replaced. It does not count against the new one.
    replaces: Option<&'a AllocId>,
    property_usage: Vec<PropertyUsage<'a>>,
    next_index: OnceCell<usize>,
}

impl<'a> PlacementRequest<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a Job, group: &'a Group) -> Self {
        Self::replacing(cluster, job, group, None)
    }

    pub fn replacing(cluster: &'a Cluster, job: &'a Job, group: &'a Group, replaces: Option<&'a AllocId>) -> Self {
        let release = cluster.region_info.oldest_release();
        let request =
            Self { cluster, job, group, release, replaces, property_usage: Vec::new(), next_index: OnceCell::new() };
        Self { property_usage: request.count_property_usage(), ..request }
    }

    /// Lists why the group does not fit on a node with this load. The list is empty if it fits.
    ///
    /// This does not check that the node is ready and eligible.
    pub fn fit(&self, node: &Node, load: &Load) -> Vec<Reason> {
        let mut reasons = self.filter_reasons(node);
        reasons.extend(self.volume_reasons(node, load));
        reasons.extend(self.distinct_violations(node, load));
        reasons.extend(self.assign(node, load).reasons);

        let mut listed: Vec<Reason> = Vec::with_capacity(reasons.len());
        for reason in reasons {
            // If a network or device is missing, do not also report it as exhausted.
            let hidden = match reason.kind() {
                ReasonKind::Port => listed.iter().any(|earlier| earlier.kind() == ReasonKind::Network),
                ReasonKind::DeviceCount => listed.iter().any(|earlier| earlier.kind() == ReasonKind::Device),
                _ => false,
            };
            // Skip duplicates: Nomad appends some implied constraints again each time a job is submitted.
            if !hidden && !listed.contains(&reason) {
                listed.push(reason);
            }
        }
        listed
    }

    /// Lists the reasons that depend only on the node, not on its load.
    pub fn filter_reasons(&self, node: &Node) -> Vec<Reason> {
        let job = self.job;
        let group = self.group;
        let mut reasons = targeting_reasons(job, node);
        reasons.extend(job.constraints.iter().filter_map(|rule| constraint_violation(rule, node, || None)));
        reasons.extend(driver_reasons(group, node));
        let group_rules = group.constraints.iter().chain(group.tasks.iter().flat_map(|task| &task.constraints));
        reasons.extend(
            group_rules
                .filter_map(|rule| constraint_violation(rule, node, || implied::implied_requirement(rule, group))),
        );
        reasons.extend(self.missing_devices(node));
        reasons.extend(self.missing_networks(node));
        reasons
    }

    /// Lists the reasons that depend on the node's load, except those from [`PlacementRequest::distinct_rules`].
    pub fn load_reasons(&self, node: &Node, load: &Load) -> Vec<Reason> {
        [self.volume_reasons(node, load), self.assign(node, load).reasons].concat()
    }

    /// Returns something that Plimsoll cannot check, and that may keep the group off a node where it seems to fit.
    pub fn caveat(&self) -> Option<UnknownCause> {
        let quota = self.cluster.region_info.quotas.get(&*self.job.key.namespace).cloned().map(UnknownCause::Quota);
        let hidden = (!self.cluster.is_complete()).then_some(UnknownCause::HiddenLoad);
        hidden.or(quota).or(self.group.has(GroupFeature::Numa).then_some(UnknownCause::Numa))
    }

    fn will_remain(&self, alloc: &Alloc) -> bool {
        alloc.is_live() && self.replaces != Some(&alloc.id)
    }
}

/// Lists why the job's datacenters or node pool exclude the node.
pub fn targeting_reasons(job: &Job, node: &Node) -> Vec<Reason> {
    let mut reasons = Vec::new();
    if !job.datacenters.iter().any(|wanted| glob_matches(wanted, &node.datacenter)) {
        reasons.push(Reason::Datacenter { wanted: job.datacenters.clone() });
    }
    if job.pool != "all" && job.pool != node.pool {
        reasons.push(Reason::NodePool { wanted: job.pool.clone() });
    }
    reasons
}

/// Matches text against a pattern in which only `*` is special.
pub(crate) fn glob_matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

fn constraint_violation(
    rule: &Constraint,
    node: &Node,
    implied: impl FnOnce() -> Option<ImpliedRequirement>,
) -> Option<Reason> {
    match rule.matches(node) {
        Some(true) => None,
        Some(false) => Some(match implied() {
            Some(requirement) => Reason::Implied(rule.clone(), requirement),
            None => Reason::Constraint(rule.clone()),
        }),
        None => Some(Reason::Unknown(UnknownCause::Constraint(rule.clone()))),
    }
}

fn driver_reasons(group: &Group, node: &Node) -> impl Iterator<Item = Reason> {
    group.tasks.iter().map(|task| &task.driver).filter(|name| !name.is_empty()).unique().filter_map(|name| {
        let fault = match node.drivers.get(name) {
            Some(driver) if !driver.detected => DriverFault::Undetected,
            Some(driver) if !driver.healthy => DriverFault::Unhealthy(driver.message.clone()),
            Some(_) => return None,
            None => match node.attributes.get(&format!("driver.{name}")).and_then(go_strconv::parse_bool) {
                Some(true) => return None,
                _ => DriverFault::Absent,
            },
        };
        Some(Reason::Driver { name: name.clone(), fault })
    })
}

//! The placement check: whether Nomad would place a task group on a node, and if not, every reason why.
//!
//! Reasons are listed in the order of Nomad's own checks, so the first is the one that Nomad would report.
//! A rule that cannot be checked gives [`Reason::Unknown`]. It never passes silently.

mod attribute;
mod device;
mod distinct;
mod implied;
mod load;
mod network;
mod preemption;
mod reason;
mod room;
mod volume;

use std::cell::OnceCell;

use itertools::Itertools;
use plimsoll_shared::domain::ReasonKind;
use plimsoll_shared::ids::AllocId;

use self::distinct::Tally;
pub use self::distinct::{Apart, Separation};
pub use self::implied::Need;
pub use self::load::Load;
pub use self::preemption::{PRIORITY_GAP, Preemption};
pub use self::reason::{CsiFault, DriverFault, HostVolumeFault, Reason, Unjudged};
pub use self::room::has_clashes;
use crate::model::constraint::go;
use crate::model::{Alloc, Cluster, Constraint, Group, Job, Node, Release, Trait};

/// A request to place one more allocation of a group. It caches what does not depend on the node being checked.
pub struct Ask<'a> {
    cluster: &'a Cluster,
    pub job: &'a Job,
    pub group: &'a Group,
    release: Release,
    /// The allocation being replaced. It does not count against the new one.
    leaving: Option<&'a AllocId>,
    tallies: Vec<Tally<'a>>,
    next_index: OnceCell<usize>,
}

impl<'a> Ask<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a Job, group: &'a Group) -> Self {
        Self::replacing(cluster, job, group, None)
    }

    pub fn replacing(cluster: &'a Cluster, job: &'a Job, group: &'a Group, leaving: Option<&'a AllocId>) -> Self {
        let release = cluster.facts.release();
        let ask = Self { cluster, job, group, release, leaving, tallies: Vec::new(), next_index: OnceCell::new() };
        Self { tallies: ask.tally(), ..ask }
    }

    /// Lists why the group does not fit on a node with this load. The list is empty if it fits.
    ///
    /// This does not check that the node is ready and eligible.
    pub fn fit(&self, node: &Node, load: &Load) -> Vec<Reason> {
        let mut reasons = self.filters(node);
        reasons.extend(self.volumes_lacking(node, load));
        reasons.extend(self.too_close(node, load));
        reasons.extend(self.offer(node, load).reasons);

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
    pub fn filters(&self, node: &Node) -> Vec<Reason> {
        let (job, group) = (self.job, self.group);
        let mut reasons = targeting(job, node);
        reasons.extend(job.constraints.iter().filter_map(|rule| broken(rule, node, || None)));
        reasons.extend(drivers(group, node));
        let own_rules = group.constraints.iter().chain(group.tasks.iter().flat_map(|task| &task.constraints));
        reasons.extend(own_rules.filter_map(|rule| broken(rule, node, || implied::need(rule, group))));
        reasons.extend(self.devices_lacking(node));
        reasons.extend(self.network_lacking(node));
        reasons
    }

    /// Lists the reasons that depend on the node's load, except those from [`PlacementRequest::distinct_rules`].
    pub fn crowding(&self, node: &Node, load: &Load) -> Vec<Reason> {
        [self.volumes_lacking(node, load), self.offer(node, load).reasons].concat()
    }

    /// Returns something that Plimsoll cannot check, and that may keep the group off a node where it seems to fit.
    pub fn caveat(&self) -> Option<Unjudged> {
        let quota = self.cluster.facts.quotas.get(&*self.job.key.namespace).cloned().map(Unjudged::Quota);
        let hidden = (!self.cluster.is_whole()).then_some(Unjudged::HiddenLoad);
        hidden.or(quota).or(self.group.has(Trait::Numa).then_some(Unjudged::Numa))
    }

    fn stays(&self, alloc: &Alloc) -> bool {
        alloc.is_live() && self.leaving != Some(&alloc.id)
    }
}

/// Lists why the job's datacenters or node pool exclude the node.
pub fn targeting(job: &Job, node: &Node) -> Vec<Reason> {
    let mut reasons = Vec::new();
    if !job.datacenters.iter().any(|wanted| glob(wanted, &node.datacenter)) {
        reasons.push(Reason::Datacenter { wanted: job.datacenters.clone() });
    }
    if job.pool != "all" && job.pool != node.pool {
        reasons.push(Reason::NodePool { wanted: job.pool.clone() });
    }
    reasons
}

/// Matches text against a pattern in which only `*` is special.
pub(crate) fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

fn broken(rule: &Constraint, node: &Node, need: impl FnOnce() -> Option<Need>) -> Option<Reason> {
    match rule.holds(node) {
        Some(true) => None,
        Some(false) => {
            Some(need().map_or_else(|| Reason::Constraint(rule.clone()), |need| Reason::Implied(rule.clone(), need)))
        }
        None => Some(Reason::Unknown(Unjudged::Constraint(rule.clone()))),
    }
}

fn drivers(group: &Group, node: &Node) -> impl Iterator<Item = Reason> {
    group.tasks.iter().map(|task| &task.driver).filter(|name| !name.is_empty()).unique().filter_map(|name| {
        let fault = match node.drivers.get(name) {
            Some(driver) if !driver.detected => DriverFault::Undetected,
            Some(driver) if !driver.healthy => DriverFault::Unhealthy(driver.message.clone()),
            Some(_) => return None,
            None => match node.attributes.get(&format!("driver.{name}")).and_then(|flag| go::boolean(flag)) {
                Some(true) => return None,
                _ => DriverFault::Absent,
            },
        };
        Some(Reason::Driver { name: name.clone(), fault })
    })
}

//! The key under which Nomad's placement metrics count each reason, as `nomad eval status` prints it.
//! A differential test compares these keys with the output of a real scheduler.

use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::{CsiFault, Reason};
use plimsoll_cluster::model::{Dimension, Group, Job, Node, Port, Target};

use crate::Presenter;

impl Presenter<'_> {
    pub(crate) fn nomad_key(&self, job: &Job, cause: &CoverageCause, node: &Node) -> Option<String> {
        let fixed = match &cause.reason {
            Reason::Constraint(rule) | Reason::Implied(rule, _) => {
                return Some(self.audience.redaction.constraint(rule).to_string());
            }
            Reason::DistinctProperty { rule, holders } => {
                return Some(match self.visible_node_value(&rule.left, node) {
                    Some(value) => format!("distinct_property: {}={value} used by {} allocs", rule.left, holders.len()),
                    None => format!("missing property {:?}", rule.left),
                });
            }
            Reason::HostNetwork(port) => return self.host_network_key(job.group(cause.group.as_ref()?)?, port, node),
            Reason::Csi { source, fault } => return Some(csi_key(source, fault, node)),
            Reason::StaticPort { label, number, .. } => {
                return Some(format!("network: reserved port collision {label}={number}"));
            }
            Reason::DistinctHosts => "distinct_hosts",
            Reason::Driver { .. } => "missing drivers",
            Reason::Device { .. } => "missing devices",
            Reason::NetworkMode(_) => "missing network",
            Reason::HostVolume { .. } => "missing compatible host volumes",
            Reason::PortCollision { .. } => "network: port collision",
            Reason::DynamicPorts { .. } => "network: dynamic port selection failed",
            Reason::Bandwidth { .. } => "network: bandwidth exceeded",
            Reason::DeviceCount { .. } => "devices: no devices match request",
            Reason::MaxAllocs(_) => "max allocation exceeded",
            Reason::Insufficient { dimension: Dimension::Cpu, .. } => "cpu",
            Reason::Insufficient { dimension, .. } => dimension.name(),
            Reason::CoreCollision { .. } => "cores",
            Reason::Datacenter { .. }
            | Reason::NodePool { .. }
            | Reason::Unavailable(_)
            | Reason::Failed { .. }
            | Reason::TimedOut(_)
            | Reason::Pending { .. }
            | Reason::Unfinished(_)
            | Reason::NotPlaced
            | Reason::Unknown(_) => return None,
        };
        Some(fixed.to_owned())
    }

    /// The node's value for one side of a constraint, redacted for this audience.
    pub(crate) fn visible_node_value<'n>(&self, side: &'n str, node: &'n Node) -> Option<&'n str> {
        let target = Target::parse(side);
        Some(self.audience.redaction.value(target, target.resolve(node)?))
    }

    fn host_network_key(&self, group: &Group, port: &Port, node: &Node) -> Option<String> {
        Some(match (self.visible_node_value(&port.host_network, node), group.network.mode == "none") {
            (Some(alias), true) => format!("network: no addresses available for {alias} network"),
            (Some(alias), false) => format!("missing host network {alias:?} for port {:?}", port.label),
            // Nomad skips the node, and reports that only in its log.
            (None, true) => return None,
            (None, false) => format!("invalid host network {:?} template for port {:?}", port.host_network, port.label),
        })
    }
}

fn csi_key(id: &str, fault: &CsiFault, Node { id: node, .. }: &Node) -> String {
    match fault {
        CsiFault::Absent => format!("missing CSI Volume {id}"),
        CsiFault::NoPlugin(plugin) => format!("CSI plugin {plugin} is missing from client {node}"),
        CsiFault::Unhealthy(plugin, _) => format!("CSI plugin {plugin} is unhealthy on client {node}"),
        CsiFault::Full(plugin, _) => format!("CSI plugin {plugin} has the maximum number of volumes on client {node}"),
        CsiFault::Topology => "did not meet topology requirement".to_owned(),
        CsiFault::Unschedulable { writing: false } => {
            format!("CSI volume {id} is unschedulable or has exhausted its available reader claims")
        }
        CsiFault::Unschedulable { .. } | CsiFault::ReadOnly => {
            format!("CSI volume {id} is unschedulable or is read-only")
        }
        CsiFault::HasWriter(_) => format!("CSI volume {id} has exhausted its available writer claims"),
    }
}

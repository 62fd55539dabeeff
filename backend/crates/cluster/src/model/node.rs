//! Client nodes, their networks and drivers, and their events.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attributes, CsiPlugin, DeviceSet, Dimension, DrainedBy, HostVolume, Resources};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    pub datacenter: String,
    pub pool: String,
    pub class: String,
    pub status: NodeStatus,
    pub eligible: bool,
    pub draining: bool,
    pub attributes: Attributes,
    pub meta: BTreeMap<String, String>,
    pub drivers: BTreeMap<String, DriverStatus>,
    pub total: Resources,
    pub reserved: Resources,
    /// The cores that tasks may reserve, ordered by ID.
    pub cores: Vec<Core>,
    pub max_allocs: Option<usize>,
    pub network_modes: Vec<String>,
    pub addresses: Vec<NodeAddress>,
    pub dynamic_ports: RangeInclusive<u16>,
    #[serde(default)]
    pub interfaces: Vec<Interface>,
    pub host_volumes: BTreeMap<String, HostVolume>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub csi_plugins: BTreeMap<String, CsiPlugin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceSet>,
    /// The node's recent events, oldest first.
    pub events: Vec<NodeEvent>,
    /// The Raft index at which the node joined. Zero in a snapshot that did not record it.
    #[serde(default)]
    pub create_index: u64,
    /// When the last drain started and ended. Nomad keeps this after it has dropped the drain's events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_drain: Option<[Timestamp; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drained_by: Option<Box<DrainedBy>>,
}

impl Node {
    /// How many events Nomad keeps for a node.
    pub const MAX_EVENTS: usize = 10;

    pub fn allocatable(&self) -> Resources {
        self.total - self.reserved
    }

    /// Returns the allocatable amount of one resource.
    pub fn capacity(&self, dimension: Dimension) -> i64 {
        match dimension {
            Dimension::Cpu => self.allocatable().cpu,
            Dimension::Cores => self.cores.len() as i64,
            Dimension::Memory => self.allocatable().memory,
            Dimension::Disk => self.allocatable().disk,
        }
    }

    /// Whether Nomad still has all of the node's events from this Raft index on.
    pub fn has_all_events_since(&self, index: u64) -> bool {
        self.events.len() < Self::MAX_EVENTS || self.events.first().is_some_and(|oldest| oldest.index <= index)
    }

    /// Returns the version of the node's Nomad client.
    pub fn version(&self) -> Option<&str> {
        self.attributes.get("nomad.version")
    }

    pub fn address(&self) -> Option<&str> {
        self.attributes.get("unique.network.ip-address").or(self.addresses.first().map(|address| &*address.ip))
    }

    /// Whether the node is ready, eligible and not draining.
    pub fn is_schedulable(&self) -> bool {
        self.status == NodeStatus::Ready && self.eligible && !self.draining
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeStatus {
    Ready,
    Initializing,
    Disconnected,
    Down,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverStatus {
    pub detected: bool,
    pub healthy: bool,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Core {
    pub id: u16,
    pub mhz: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAddress {
    /// The name of the host network that the address belongs to.
    pub alias: String,
    pub ip: String,
    /// The ports that the client reserves, on this address or on all addresses.
    pub reserved_ports: Vec<RangeInclusive<u16>>,
}

/// A network interface, from which task-level `network` blocks get their bandwidth and ports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    pub device: String,
    pub mbits: i64,
    pub address: NodeAddress,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEvent {
    /// The Raft index of the write that added the event.
    pub index: u64,
    pub at: Timestamp,
    pub kind: NodeEventKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeEventKind {
    Ineligible,
    Eligible,
    Drain,
    Other,
}

/// A change in a node's status, eligibility or drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeTransition {
    Joined,
    DrainStarted,
    DrainChanged,
    DrainCompleted,
    DrainCancelled,
    MarkedIneligible,
    MarkedEligible,
    WentDown,
    CameUp,
}

impl NodeEvent {
    /// Whether Nomad's plan rejection tracker made the node ineligible. Nomad records this event even if the node
    /// was already ineligible.
    pub fn is_plan_rejection(&self) -> bool {
        self.message.starts_with("Node marked as ineligible for scheduling due to multiple plan rejections")
    }

    pub fn transition(&self) -> Option<NodeTransition> {
        Some(match (self.kind, self.message.as_str()) {
            (NodeEventKind::Ineligible, _) => NodeTransition::MarkedIneligible,
            (NodeEventKind::Eligible, _) => NodeTransition::MarkedEligible,
            _ if self.is_plan_rejection() => NodeTransition::MarkedIneligible,
            (_, "Node registered") => NodeTransition::Joined,
            (_, "Node drain strategy set") => NodeTransition::DrainStarted,
            (_, "Node drain strategy updated") => NodeTransition::DrainChanged,
            (_, "Node drain complete") => NodeTransition::DrainCompleted,
            (_, "Node drain disabled") => NodeTransition::DrainCancelled,
            (_, "Node heartbeat missed") => NodeTransition::WentDown,
            (_, "Node re-registered" | "Node reregistered by heartbeat") => NodeTransition::CameUp,
            _ => return None,
        })
    }
}

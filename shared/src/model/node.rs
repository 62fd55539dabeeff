use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{CsiPlugin, DeviceSet, HostVolume, Resources};
use crate::names::NodeId;
use crate::time::Timestamp;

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
    pub attributes: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub drivers: BTreeMap<String, Driver>,
    pub total: Resources,
    pub reserved: Resources,
    /// The cores that tasks may have, lowest number first.
    pub cores: Vec<Core>,
    pub max_allocs: Option<usize>,
    pub network_modes: Vec<String>,
    pub addresses: Vec<Address>,
    pub dynamic_ports: RangeInclusive<u16>,
    #[serde(default)]
    pub interfaces: Vec<Interface>,
    pub host_volumes: BTreeMap<String, HostVolume>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub csi_plugins: BTreeMap<String, CsiPlugin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceSet>,
    /// Oldest first.
    pub events: Vec<NodeEvent>,
}

impl Node {
    /// How many events Nomad keeps for a node.
    pub const EVENTS_KEPT: usize = 10;

    pub fn allocatable(&self) -> Resources {
        self.total - self.reserved
    }

    /// Of its Nomad client.
    pub fn version(&self) -> Option<&str> {
        self.attributes.get("nomad.version").map(String::as_str)
    }

    /// Whether the scheduler considers it at this moment.
    pub fn takes_work(&self) -> bool {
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
pub struct Driver {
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
pub struct Address {
    /// The host network that it belongs to.
    pub alias: String,
    pub ip: String,
    /// The client's own, on this address or on all.
    pub reserved_ports: Vec<RangeInclusive<u16>>,
}

/// What a `network` block inside a task is served from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    pub device: String,
    pub mbits: i64,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeEvent {
    /// The Raft index of the write that added it.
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

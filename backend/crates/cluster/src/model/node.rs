use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CsiPlugin, DeviceSet, Dimension, HostVolume, Resources};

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
    /// The Raft index at which it joined. Zero in a snapshot that did not record it.
    #[serde(default)]
    pub create_index: u64,
    /// When its last drain began and ended. Nomad keeps that for longer than its events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_drain: Option<[Timestamp; 2]>,
}

impl Node {
    /// How many events Nomad keeps for a node.
    pub const EVENTS_KEPT: usize = 10;

    pub fn allocatable(&self) -> Resources {
        self.total - self.reserved
    }

    /// How much of one resource it can allocate.
    pub fn capacity(&self, dimension: Dimension) -> i64 {
        match dimension {
            Dimension::Cpu => self.allocatable().cpu,
            Dimension::Cores => self.cores.len() as i64,
            Dimension::Memory => self.allocatable().memory,
            Dimension::Disk => self.allocatable().disk,
        }
    }

    /// Whether Nomad still has every event from that Raft index on.
    pub fn remembers_since(&self, index: u64) -> bool {
        self.events.len() < Self::EVENTS_KEPT || self.events.first().is_some_and(|oldest| oldest.index <= index)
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

/// A step into or out of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passage {
    Joined,
    DrainBegun,
    DrainChanged,
    DrainDone,
    DrainCalledOff,
    Closed,
    Opened,
    WentDown,
    CameUp,
}

impl NodeEvent {
    /// Nomad's plan rejection tracker has made the node ineligible. It says so even of a node that already was.
    pub fn is_plan_rejection(&self) -> bool {
        self.message.starts_with("Node marked as ineligible for scheduling due to multiple plan rejections")
    }

    pub fn passage(&self) -> Option<Passage> {
        Some(match (self.kind, self.message.as_str()) {
            (NodeEventKind::Ineligible, _) => Passage::Closed,
            (NodeEventKind::Eligible, _) => Passage::Opened,
            _ if self.is_plan_rejection() => Passage::Closed,
            (_, "Node registered") => Passage::Joined,
            (_, "Node drain strategy set") => Passage::DrainBegun,
            (_, "Node drain strategy updated") => Passage::DrainChanged,
            (_, "Node drain complete") => Passage::DrainDone,
            (_, "Node drain disabled") => Passage::DrainCalledOff,
            (_, "Node heartbeat missed") => Passage::WentDown,
            (_, "Node re-registered" | "Node reregistered by heartbeat") => Passage::CameUp,
            _ => return None,
        })
    }
}

//! Decodes nodes.

use std::ops::RangeInclusive;

use itertools::Itertools;
use plimsoll_cluster::model::{
    Core, DrainedBy, DriverStatus, HostVolume, Interface, Node, NodeAddress, NodeEvent, NodeEventKind, NodeStatus,
    NomadRelease, Resources,
};
use plimsoll_shared::ids::NodeId;

use super::device::WireDevices;
use super::volume::WirePlugin;
use super::{Cpu, List, Map, Memory, Nullable, Present, Time, Wire, or_default, required, wire};
use crate::url_secrets::strip_url_secrets;

wire! {
    pub struct NodeStub {
        #[serde(rename = "ID")]
        id: String,
        modify_index: u64,
    }
    pub struct WireNode {
        #[serde(rename = "ID")]
        id: String,
        name: String,
        datacenter: String,
        node_pool: String,
        node_class: String,
        status: String,
        scheduling_eligibility: String,
        drain_strategy: Present,
        attributes: Map<String>,
        meta: Map<String>,
        drivers: Map<WireDriver>,
        node_resources: Option<Capacity>,
        reserved_resources: Nullable<Reserved>,
        node_max_allocs: usize,
        host_volumes: Map<WireHostVolume>,
        #[serde(rename = "CSINodePlugins")]
        csi_plugins: Map<Nullable<WirePlugin>>,
        events: List<WireEvent>,
        last_drain: Nullable<LastDrain>,
        create_index: u64,
        modify_index: u64,
    }
    struct LastDrain {
        started_at: Time,
        updated_at: Time,
        meta: Map<String>,
    }
    struct WireDriver {
        detected: bool,
        healthy: bool,
        health_description: String,
    }
    struct Capacity {
        cpu: Nullable<Cpu>,
        memory: Nullable<Memory>,
        disk: Nullable<Disk>,
        processors: Nullable<Processors>,
        networks: List<Network>,
        node_networks: List<Network>,
        devices: List<WireDevices>,
        min_dynamic_port: u16,
        max_dynamic_port: u16,
    }
    struct Reserved {
        cpu: Nullable<Cpu>,
        memory: Nullable<Memory>,
        disk: Nullable<Disk>,
        networks: Nullable<ReservedNetworks>,
    }
    struct ReservedNetworks {
        reserved_host_ports: String,
    }
    struct Disk {
        #[serde(rename = "DiskMB")]
        mb: i64,
    }
    struct Processors {
        topology: Nullable<Topology>,
    }
    struct Topology {
        cores: List<WireCore>,
        override_total_compute: i64,
        override_withold_compute: i64,
    }
    struct WireCore {
        #[serde(rename = "ID")]
        id: u16,
        disable: bool,
        base_speed: i64,
        max_speed: i64,
        guess_speed: i64,
    }
    struct Network {
        mode: String,
        device: String,
        #[serde(rename = "IP")]
        ip: String,
        #[serde(rename = "MBits")]
        mbits: i64,
        addresses: List<WireAddress>,
    }
    struct WireAddress {
        alias: String,
        address: String,
        reserved_ports: String,
    }
    struct WireHostVolume {
        #[serde(rename = "ID")]
        id: String,
        read_only: bool,
    }
    struct WireEvent {
        message: String,
        subsystem: String,
        timestamp: Time,
        create_index: u64,
    }
}

/// A decoded node. Its total CPU depends on the servers' version: see [`NodeRecord::into_node`].
#[derive(Clone, Debug)]
pub struct NodeRecord {
    pub node: Node,
    /// The node's `ModifyIndex`.
    pub index: u64,
    /// The total CPU as counted by older servers, which subtract the reserved CPU twice.
    pub legacy_total_cpu: Option<i64>,
}

impl NodeRecord {
    /// Returns the node, with its total CPU as the given Nomad release counts it.
    pub fn into_node(mut self, release: NomadRelease) -> Node {
        if let Some(cpu) = self.legacy_total_cpu.filter(|_| !release.reserves_cpu_once()) {
            self.node.total.cpu = cpu;
        }
        self.node
    }
}

impl Wire for NodeStub {
    const KIND: &str = "node";
    type Model = (NodeId, u64);

    fn into_model(self) -> Result<Self::Model, String> {
        Ok((required(&self.id, "ID")?.into(), self.modify_index))
    }
}

impl Wire for WireNode {
    const KIND: &str = "node";
    type Model = NodeRecord;

    fn into_model(self) -> Result<Self::Model, String> {
        let capacity = self.node_resources.ok_or("it has no NodeResources")?;
        let reserved = &self.reserved_resources;
        let status = match self.status.as_str() {
            "ready" => NodeStatus::Ready,
            "initializing" => NodeStatus::Initializing,
            "disconnected" => NodeStatus::Disconnected,
            "down" => NodeStatus::Down,
            _ => return Err("its Status is unknown to this version of Plimsoll".to_owned()),
        };
        let driver = |driver: WireDriver| DriverStatus {
            detected: driver.detected,
            healthy: driver.healthy,
            message: strip_url_secrets(&driver.health_description),
        };
        let volume = |volume: WireHostVolume| HostVolume {
            read_only: volume.read_only,
            id: Some(volume.id).filter(|id| !id.is_empty()),
        };
        let topology = &capacity.processors.topology;
        let cores = topology.cores.iter().filter(|core| !core.disable).map(WireCore::to_model);
        let cores = cores.sorted_by_key(|core| core.id).collect_vec();
        let enabled_mhz = cores.iter().map(|core| core.mhz).fold(0, i64::saturating_add);
        let legacy_total_cpu = (!topology.cores.is_empty() && topology.override_total_compute == 0)
            .then(|| enabled_mhz.saturating_sub(topology.override_withold_compute));
        let address = |alias: &str, ip: &str| {
            let address_ports =
                capacity.addresses().filter(|address| address.address == ip).map(|address| &address.reserved_ports);
            let lists = std::iter::once(&reserved.networks.reserved_host_ports).chain(address_ports);
            NodeAddress {
                alias: alias.to_owned(),
                ip: ip.to_owned(),
                reserved_ports: lists.flat_map(|list| parse_port_ranges(list)).collect(),
            }
        };
        let interfaces = capacity.networks.iter().filter(|network| !network.device.is_empty()).map(|network| {
            Interface { device: network.device.clone(), mbits: network.mbits, address: address("", &network.ip) }
        });
        let modes =
            capacity.networks.iter().map(|network| if network.mode.is_empty() { "host" } else { &network.mode });
        let port_or = |port: u16, default: u16| if port == 0 { default } else { port };
        let node = Node {
            id: required(&self.id, "ID")?.into(),
            name: self.name,
            datacenter: self.datacenter,
            pool: or_default(&self.node_pool).to_owned(),
            class: self.node_class,
            status,
            eligible: self.scheduling_eligibility == "eligible",
            draining: self.drain_strategy.is_some(),
            attributes: self.attributes.0.into(),
            meta: self.meta.0,
            drivers: self.drivers.0.into_iter().map(|(name, wire)| (name, driver(wire))).collect(),
            total: Resources { cpu: capacity.cpu.cpu_shares, memory: capacity.memory.mb, disk: capacity.disk.mb },
            reserved: Resources { cpu: reserved.cpu.cpu_shares, memory: reserved.memory.mb, disk: reserved.disk.mb },
            cores,
            max_allocs: Some(self.node_max_allocs).filter(|limit| *limit > 0),
            network_modes: modes.unique().map(str::to_owned).collect(),
            addresses: capacity.addresses().map(|wire| address(&wire.alias, &wire.address)).collect(),
            interfaces: interfaces.collect(),
            dynamic_ports: port_or(capacity.min_dynamic_port, 20_000)..=port_or(capacity.max_dynamic_port, 32_000),
            host_volumes: self.host_volumes.0.into_iter().map(|(name, wire)| (name, volume(wire))).collect(),
            csi_plugins: self.csi_plugins.iter().map(|(name, wire)| (name.clone(), wire.to_model())).collect(),
            devices: capacity.devices.iter().map(WireDevices::to_device_set).collect(),
            events: self.events.iter().map(WireEvent::to_model).collect(),
            create_index: self.create_index,
            last_drain: self.last_drain.started_at.0.zip(self.last_drain.updated_at.0).map(Into::into),
            drained_by: DrainedBy::from_meta(&self.last_drain.meta).map(Box::new),
        };
        Ok(NodeRecord { node, index: self.modify_index, legacy_total_cpu })
    }
}

impl Capacity {
    fn addresses(&self) -> impl Iterator<Item = &WireAddress> {
        self.node_networks.iter().flat_map(|network| network.addresses.iter())
    }
}

impl WireCore {
    fn to_model(&self) -> Core {
        let speeds = [self.base_speed, self.max_speed, self.guess_speed];
        Core { id: self.id, mhz: speeds.into_iter().find(|mhz| *mhz > 0).unwrap_or(0) }
    }
}

impl WireEvent {
    fn to_model(&self) -> NodeEvent {
        let kind = match (self.subsystem.as_str(), self.message.as_str()) {
            ("Drain", _) => NodeEventKind::Drain,
            (_, "Node marked as ineligible for scheduling") => NodeEventKind::Ineligible,
            (_, "Node marked as eligible for scheduling") => NodeEventKind::Eligible,
            _ => NodeEventKind::Other,
        };
        NodeEvent {
            index: self.create_index,
            at: self.timestamp.0.unwrap_or_default(),
            kind,
            message: strip_url_secrets(&self.message),
        }
    }
}

/// Parses a port list such as `22,80-90`. Invalid parts are skipped: a Nomad client would not start with them.
fn parse_port_ranges(list: &str) -> impl Iterator<Item = RangeInclusive<u16>> {
    list.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
    })
}

//! Checks network modes, host networks, ports and bandwidth. Nomad allocates ports per IP address.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::assignment::Assignment;
use super::{Load, PlacementRequest, Reason};
use crate::model::{Alloc, BoundPort, Interface, Node, NodeAddress, Port, Target, TaskNetwork};

impl PlacementRequest<'_> {
    /// Lists the network mode and the host networks that the group needs and the node does not have.
    pub(super) fn missing_networks(&self, node: &Node) -> Vec<Reason> {
        let network = &self.group.network;
        // With mode "none", Nomad notices a missing host network only when it assigns the ports.
        if network.mode == "none" {
            return Vec::new();
        }
        let mode = (!node.network_modes.contains(&network.mode)).then(|| Reason::NetworkMode(network.mode.clone()));
        let ports = network.ports.iter().filter(|port| host_network_addresses(port, node).next().is_none());
        let host_networks =
            ports.sorted_by_key(|port| port.number.is_some()).map(|port| Reason::HostNetwork(port.clone()));
        mode.into_iter().chain(host_networks).collect()
    }

    /// Assigns the group-level ports. Nomad picks dynamic ports at random, while this picks the lowest free ones.
    pub(super) fn assign_ports(&self, node: &Node, load: &Load, assignment: &mut Assignment) {
        let ports = &self.group.network.ports;
        let mut exhausted_networks = HashSet::new();
        let has_network_name = |port: &Port| Target::parse(&port.host_network).resolve(node).is_some();
        for port in ports.iter().sorted_by_key(|port| (has_network_name(port), port.number.is_none())) {
            let addresses = host_network_addresses(port, node).collect_vec();
            let bound = match port.number {
                _ if addresses.is_empty() => Err(Reason::HostNetwork(port.clone())),
                Some(number) => {
                    let tried = if self.release.tries_every_address() { &addresses[..] } else { &addresses[..1] };
                    bind_static(port, number, tried, load, &[])
                }
                None if exhausted_networks.contains(&port.host_network) => continue,
                None => {
                    // A group never uses a port number twice, even on different addresses.
                    let static_numbers = ports.iter().filter_map(|other| other.number);
                    let own = assignment.ports.iter().map(|bound| bound.number).chain(static_numbers).collect();
                    addresses.iter().find_map(|address| bind_dynamic(address, node, load, &own)).ok_or_else(|| {
                        exhausted_networks.insert(&port.host_network);
                        let on_network = ports.iter().filter(|other| other.host_network == port.host_network);
                        Reason::DynamicPorts { needs: on_network.filter(|other| other.number.is_none()).count() }
                    })
                }
            };
            match bound {
                Ok(bound) => assignment.ports.push(bound),
                Err(reason) => assignment.reasons.push(reason),
            }
        }
    }
}

/// Finds a port that is allocated twice, or both allocated and reserved. Nomad places nothing on such a node.
pub(super) fn port_collision(node: &Node, load: &Load) -> Option<Reason> {
    let mut holders = HashMap::new();
    let held = load.allocs().flat_map(|alloc| alloc.ports.iter().map(move |port| (alloc, port)));
    held.filter(|(_, port)| !port.ignore_collision).find_map(|(alloc, port)| {
        let reserved = node.addresses.iter().any(|address| address.ip == port.ip && is_reserved(address, port.number));
        let is_duplicate = holders.insert((&port.ip, port.number), alloc).is_some();
        (reserved || is_duplicate).then(|| Reason::PortCollision { number: port.number, holder: alloc.key.clone() })
    })
}

/// Assigns a task-level `network` block to the first interface that has both the bandwidth and the ports.
pub(super) fn assign_task_network(network: &TaskNetwork, node: &Node, load: &Load, assignment: &mut Assignment) {
    let mut last_reason = Reason::Bandwidth { needs: network.mbits, free: 0 };
    for interface in &node.interfaces {
        match bind_interface(network, interface, node, load, assignment) {
            Ok(ports) => {
                assignment.ports.extend(ports);
                assignment.bandwidth.push((interface.device.clone(), network.mbits));
                return;
            }
            Err(reason) => last_reason = reason,
        }
    }
    assignment.reasons.push(last_reason);
}

fn bind_interface(
    network: &TaskNetwork,
    Interface { device, mbits, address }: &Interface,
    node: &Node,
    load: &Load,
    assignment: &Assignment,
) -> Result<Vec<BoundPort>, Reason> {
    let allocated = load.allocs().flat_map(|alloc| &alloc.bandwidth).chain(&assignment.bandwidth);
    let on_device = allocated.filter(|(name, _)| name == device).map(|(_, mbits)| *mbits);
    let free = on_device.fold(*mbits, i64::saturating_sub);
    if network.mbits > free {
        return Err(Reason::Bandwidth { needs: network.mbits, free });
    }
    let mut own: HashSet<_> =
        assignment.ports.iter().filter(|port| port.ip == address.ip).map(|port| port.number).collect();
    let needs = network.ports.iter().filter(|port| port.number.is_none()).count();
    let ports = network.ports.iter().sorted_by_key(|port| port.number.is_none()).map(|port| {
        let bound = match port.number {
            Some(number) => bind_static(port, number, &[address], load, &assignment.ports)?,
            None => bind_dynamic(address, node, load, &own).ok_or(Reason::DynamicPorts { needs })?,
        };
        own.insert(bound.number);
        Ok(bound)
    });
    ports.collect()
}

fn bind_static(
    port: &Port,
    number: u16,
    addresses: &[&NodeAddress],
    load: &Load,
    own: &[BoundPort],
) -> Result<BoundPort, Reason> {
    let is_free = |address: &NodeAddress| {
        !is_reserved(address, number)
            && port_holder(address, number, load).is_none()
            && !contains_port(own, address, number)
    };
    let ignore_collision = port.ignore_collision;
    if let Some(address) = addresses.iter().find(|address| ignore_collision || is_free(address)) {
        return Ok(BoundPort { ip: address.ip.clone(), number, is_static: true, ignore_collision });
    }
    let mut unreserved = addresses.iter().filter(|address| !is_reserved(address, number));
    let holder = unreserved.find_map(|address| port_holder(address, number, load)).map(|alloc| alloc.key.clone());
    Err(Reason::StaticPort { label: port.label.clone(), number, holder })
}

fn bind_dynamic(address: &NodeAddress, node: &Node, load: &Load, own: &HashSet<u16>) -> Option<BoundPort> {
    let held = load.allocs().flat_map(|alloc| &alloc.ports).filter(|port| port.ip == address.ip);
    let held: HashSet<_> = held.map(|port| port.number).collect();
    let is_free = |number: &u16| !held.contains(number) && !own.contains(number) && !is_reserved(address, *number);
    let number = node.dynamic_ports.clone().find(is_free)?;
    Some(BoundPort { ip: address.ip.clone(), number, ..BoundPort::default() })
}

fn host_network_addresses<'a>(port: &'a Port, node: &'a Node) -> impl Iterator<Item = &'a NodeAddress> {
    let alias = Target::parse(&port.host_network).resolve(node);
    node.addresses.iter().filter(move |address| Some(address.alias.as_str()) == alias)
}

fn is_reserved(address: &NodeAddress, number: u16) -> bool {
    address.reserved_ports.iter().any(|range| range.contains(&number))
}

fn contains_port(ports: &[BoundPort], address: &NodeAddress, number: u16) -> bool {
    ports.iter().any(|port| port.number == number && port.ip == address.ip)
}

fn port_holder<'a>(address: &NodeAddress, number: u16, load: &'a Load) -> Option<&'a Alloc> {
    load.allocs().map(|alloc| &**alloc).find(|alloc| contains_port(&alloc.ports, address, number))
}

//! Network modes, host networks and ports. Ports are booked per IP address.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Load, Reason, Target, Unjudged};
use crate::model::{Address, Alloc, BoundPort, Group, Node, Port, Trait};

/// The mode and the host networks that the node does not have.
pub fn lacking(group: &Group, node: &Node) -> Vec<Reason> {
    let network = &group.network;
    let mut reasons = Vec::new();
    if network.mode != "none" && !node.network_modes.contains(&network.mode) {
        reasons.push(Reason::NetworkMode(network.mode.clone()));
    }
    for port in network.ports.iter().filter(|port| addresses(port, node).next().is_none()) {
        reasons.push(Reason::HostNetwork { alias: port.host_network.clone(), label: port.label.clone() });
    }
    if group.has(Trait::TaskNetwork) {
        reasons.push(Reason::Unknown(Unjudged::TaskNetwork));
    }
    reasons
}

/// A port with no address at all is lacking, and not also exhausted.
pub fn exhausted(group: &Group, node: &Node, load: &Load) -> Vec<Reason> {
    let ports = || group.network.ports.iter().filter(|port| addresses(port, node).next().is_some());
    let mut reasons = Vec::new();
    for port in ports().filter(|port| !port.ignore_collision) {
        let Some(number) = port.number else { continue };
        if addresses(port, node).all(|address| is_taken(address, number, load)) {
            let open = addresses(port, node).filter(|address| !is_reserved(address, number));
            let holder = open.filter_map(|address| holder(address, number, load)).next().map(|a| a.key.clone());
            reasons.push(Reason::StaticPort { label: port.label.clone(), number, holder });
        }
    }
    let dynamic = || ports().filter(|port| port.number.is_none());
    for port in dynamic().unique_by(|port| &port.host_network) {
        let needs = dynamic().filter(|other| other.host_network == port.host_network).count();
        let free =
            addresses(port, node).flat_map(|address| free_dynamic(group, node, address, load)).take(needs).count();
        if free < needs {
            reasons.push(Reason::DynamicPorts { needs, free });
        }
    }
    reasons
}

/// The ports that the group would hold. Nomad draws dynamic ones at random; here they are the lowest.
pub fn bind(group: &Group, node: &Node, load: &Load) -> Vec<BoundPort> {
    let mut bound = Vec::new();
    for port in &group.network.ports {
        let on = |address: &Address, number| BoundPort { ip: address.ip.clone(), number };
        let found = addresses(port, node).find_map(|address| match port.number {
            Some(number) => (port.ignore_collision || !is_taken(address, number, load)).then(|| on(address, number)),
            None => free_dynamic(group, node, address, load).map(|n| on(address, n)).find(|new| !bound.contains(new)),
        });
        bound.extend(found);
    }
    bound
}

fn addresses<'a>(port: &'a Port, node: &'a Node) -> impl Iterator<Item = &'a Address> {
    let alias = Target::parse(&port.host_network).on(node);
    node.addresses.iter().filter(move |address| Some(address.alias.as_str()) == alias)
}

fn free_dynamic<'a>(
    group: &Group,
    node: &Node,
    address: &'a Address,
    load: &Load,
) -> impl Iterator<Item = u16> + use<'a> {
    let held = load.allocs().flat_map(|alloc| &alloc.ports).filter(|port| port.ip == address.ip);
    let own = group.network.ports.iter().filter_map(|port| port.number);
    let taken: HashSet<u16> = held.map(|port| port.number).chain(own).collect();
    node.dynamic_ports.clone().filter(move |number| !taken.contains(number) && !is_reserved(address, *number))
}

fn is_taken(address: &Address, number: u16, load: &Load) -> bool {
    is_reserved(address, number) || holder(address, number, load).is_some()
}

fn is_reserved(address: &Address, number: u16) -> bool {
    address.reserved_ports.iter().any(|range| range.contains(&number))
}

fn holder<'a>(address: &Address, number: u16, load: &'a Load) -> Option<&'a Alloc> {
    let holds = |alloc: &Alloc| alloc.ports.iter().any(|port| port.number == number && port.ip == address.ip);
    load.allocs().map(|alloc| &**alloc).find(|alloc| holds(alloc))
}

//! Checks device requests: whether a node has enough healthy devices, and whether enough of them are free.

use std::cmp::Reverse;

use itertools::Itertools;

use super::{Load, PlacementRequest, Reason, UnknownCause};
use crate::model::{AllocatedDevice, DeviceRequest, DeviceSet, Node};

impl PlacementRequest<'_> {
    /// Lists the requests for which the node has too few healthy devices, whether or not they are in use.
    pub(super) fn missing_devices(&self, node: &Node) -> Vec<Reason> {
        let healthy = |set: &DeviceSet| set.instances.iter().filter(|instance| instance.healthy).count();
        let mut remaining = node.devices.iter().map(healthy).collect_vec();
        let mut reasons = Vec::new();
        for request in self.device_requests() {
            let with_name = || node.devices.iter().filter(|set| matches_name(set, &request.name));
            if let Some(rule) =
                request.constraints.iter().find(|rule| with_name().any(|set| rule.matches_device(set).is_none()))
            {
                reasons.push(Reason::Unknown(UnknownCause::DeviceConstraint(rule.clone())));
                continue;
            }
            let matching = self.matching_device_sets(request, node).map(|(index, _)| index).collect_vec();
            let chosen = match matching.iter().find(|&&index| remaining[index] >= request.count) {
                Some(&index) => vec![index],
                None => matching,
            };
            let counts = chosen.iter().map(|&index| remaining[index]);
            let usable =
                if self.release.sums_devices_across_models() { counts.sum() } else { counts.max().unwrap_or(0) };
            if usable < request.count {
                let total = with_name().map(|set| set.instances.len()).sum();
                reasons.push(Reason::Device { request: request.clone(), usable, total });
                continue;
            }
            let mut needs = request.count;
            for index in chosen {
                let taken = needs.min(remaining[index]);
                remaining[index] -= taken;
                needs -= taken;
            }
        }
        reasons
    }

    /// Adds the devices for one request to `taken`. They must all be of one model, and not be allocated or taken yet.
    pub(super) fn assign_devices(
        &self,
        request: &DeviceRequest,
        node: &Node,
        load: &Load,
        taken: &mut Vec<AllocatedDevice>,
    ) -> Result<(), Reason> {
        let mut most_free = 0;
        for (_, set) in self.matching_device_sets(request, node) {
            let is_allowed = |id: &str| request.constraints.iter().all(|rule| rule.allows_instance(set, id));
            let usable = set.instances.iter().filter(|instance| instance.healthy);
            let usable = usable.filter(|instance| !self.release.counts_devices_by_id() || is_allowed(&instance.id));
            let free = usable
                .map(|instance| AllocatedDevice { set: set.name(), id: instance.id.clone() })
                .filter(|device| !taken.iter().chain(load.allocs().flat_map(|alloc| &alloc.devices)).contains(device))
                .collect_vec();
            if free.len() >= request.count {
                taken.extend(free.into_iter().filter(|device| is_allowed(&device.id)).take(request.count));
                return Ok(());
            }
            most_free = most_free.max(free.len());
        }
        let sets = self.matching_device_sets(request, node).map(|(_, set)| set.name()).collect_vec();
        let holders = load.allocs().filter(|alloc| alloc.devices.iter().any(|device| sets.contains(&device.set)));
        let holders = holders.map(|alloc| alloc.key.clone()).sorted().dedup().collect();
        Err(Reason::DeviceCount { name: request.name.clone(), needs: request.count, free: most_free, holders })
    }

    pub(super) fn device_requests(&self) -> impl Iterator<Item = &DeviceRequest> {
        self.group.tasks.iter().flat_map(|task| &task.devices)
    }

    /// Returns the node's device sets that match the request, each with its index.
    ///
    /// Nomad picks one at random, and retries at its next evaluation. To find an assignment that works, the sets that
    /// the group's other requests cannot use come first.
    fn matching_device_sets<'n>(
        &self,
        request: &DeviceRequest,
        node: &'n Node,
    ) -> impl Iterator<Item = (usize, &'n DeviceSet)> {
        let matching = node.devices.iter().enumerate().filter(|(_, set)| matches_request(set, request));
        matching.sorted_by_cached_key(|(_, set)| {
            Reverse(self.device_requests().filter(|other| !matches_request(set, other)).count())
        })
    }
}

fn matches_request(set: &DeviceSet, request: &DeviceRequest) -> bool {
    matches_name(set, &request.name) && request.constraints.iter().all(|rule| rule.matches_device(set) != Some(false))
}

/// Whether the set matches `type`, `vendor/type` or `vendor/type/model`. An empty part matches anything.
fn matches_name(set: &DeviceSet, name: &str) -> bool {
    let parts = if name.contains('/') { [&set.vendor, &set.kind, &set.model] } else { [&set.kind; 3] };
    name.splitn(3, '/').zip(parts).all(|(wanted, actual)| wanted.is_empty() || wanted == actual)
}

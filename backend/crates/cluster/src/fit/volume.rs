//! Checks volume requests: static host volumes, dynamic host volumes and CSI volumes.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{CsiFault, HostVolumeFault, Load, PlacementRequest, Reason, UnknownCause};
use crate::model::{
    Alloc, AllocStatus, CsiPlugin, CsiVolume, DynamicVolume, Node, Topology, VolumeKind, VolumeModes, VolumeRequest,
};

// Nomad's access modes for dynamic host volumes and CSI volumes.
const READER: &str = "single-node-reader-only";
const WRITER: &str = "single-node-writer";
const ONLY_WRITER: &str = "single-node-single-writer";
const CSI_ONE_WRITER: [&str; 2] = [WRITER, "multi-node-single-writer"];
const CSI_MANY_WRITERS: &str = "multi-node-multi-writer";

/// The check depends on something that could not be read from Nomad.
struct MissingData;

impl PlacementRequest<'_> {
    /// Lists why the group's volumes are not available on the node. Host volumes come first, as in Nomad.
    pub(super) fn volume_reasons(&self, node: &Node, load: &Load) -> Vec<Reason> {
        let requests = self.group.volumes.iter().sorted_by_key(|request| request.kind != VolumeKind::Host);
        let reasons = requests.filter_map(|request| {
            let source = self.volume_source(request);
            let found = match request.kind {
                VolumeKind::Host => self
                    .host_fault(request, &source, node, load)
                    .map(|fault| fault.map(|fault| Reason::HostVolume { source: source.clone(), fault })),
                VolumeKind::Csi => self
                    .csi_fault(request, &source, node)
                    .map(|fault| fault.map(|fault| Reason::Csi { source: source.clone(), fault })),
                VolumeKind::Other => Err(MissingData),
            };
            found.unwrap_or(Some(Reason::Unknown(UnknownCause::Volume(request.kind, source))))
        });
        reasons.collect()
    }

    /// Returns the volume's name. With `per_alloc`, it ends in the index of the allocation that Nomad would place next.
    fn volume_source(&self, request: &VolumeRequest) -> String {
        if !request.per_alloc {
            return request.source.clone();
        }
        let index = self.next_index.get_or_init(|| {
            let allocs = self.cluster.allocs_of_group(&self.job.key, &self.group.name);
            let taken: BTreeSet<_> =
                allocs.filter(|alloc| self.will_remain(alloc)).filter_map(|alloc| alloc.index()).collect();
            (0..).find(|index| !taken.contains(index)).unwrap_or(0)
        });
        format!("{}[{index}]", request.source)
    }

    fn host_fault(
        &self,
        request: &VolumeRequest,
        source: &str,
        node: &Node,
        load: &Load,
    ) -> Result<Option<HostVolumeFault>, MissingData> {
        let Some(offered) = node.host_volumes.get(source) else { return Ok(Some(HostVolumeFault::Absent)) };
        let Some(id) = &offered.id else {
            let sticky = request.sticky && self.release.refuses_sticky_static_volumes();
            let read_only = (offered.read_only && !request.read_only).then_some(HostVolumeFault::ReadOnly);
            return Ok(read_only.or(sticky.then_some(HostVolumeFault::NotDynamic)));
        };
        let volume = self.cluster.volumes.dynamic.get(id).ok_or(MissingData)?;
        match self.dynamic_fault(request, source, volume, load) {
            None if request.sticky => self.sticky_claim_fault(id),
            fault => Ok(fault),
        }
    }

    fn dynamic_fault(
        &self,
        request: &VolumeRequest,
        source: &str,
        volume: &DynamicVolume,
        load: &Load,
    ) -> Option<HostVolumeFault> {
        let or_default = |mode: &str, default: &str| if mode.is_empty() { default.to_owned() } else { mode.to_owned() };
        let modes = VolumeModes {
            access: or_default(&request.modes.access, if request.read_only { READER } else { WRITER }),
            attachment: or_default(&request.modes.attachment, "file-system"),
        };
        let writes =
            |other: &VolumeRequest| other.kind == VolumeKind::Host && other.source == source && !other.read_only;
        match modes.access.as_str() {
            _ if *volume.namespace != *self.job.key.namespace => Some(HostVolumeFault::OtherNamespace),
            _ if volume.state != "ready" => Some(HostVolumeFault::NotReady(volume.state.clone())),
            _ if !volume.capabilities.contains(&modes) => Some(HostVolumeFault::Unsupported(modes)),
            READER | WRITER => {
                (request.read_only != (modes.access == READER)).then_some(HostVolumeFault::Contradictory(modes))
            }
            ONLY_WRITER => {
                let writer = load.allocs().find(|alloc| self.volume_requests_of(alloc).any(writes));
                writer.map(|alloc| HostVolumeFault::HasWriter(alloc.key.clone()))
            }
            _ => None,
        }
    }

    /// Checks sticky claims. While an allocation that claimed a volume awaits replacement, only that volume is allowed.
    fn sticky_claim_fault(&self, id: &str) -> Result<Option<HostVolumeFault>, MissingData> {
        let volumes = &self.cluster.volumes;
        let claims = volumes.claims.as_ref().ok_or(MissingData)?.iter().filter(|claim| claim.key == self.job.key);
        let waiting = claims.filter(|claim| self.cluster.alloc(&claim.alloc).is_some()).filter_map(|claim| {
            let node = &volumes.dynamic.get(&claim.volume)?.node;
            let mut allocs = self.cluster.allocs_on(node);
            let in_use = allocs.any(|alloc| self.will_remain(alloc) && alloc.belongs_to(&claim.key, &claim.group));
            (!in_use).then_some((claim.volume.as_str(), node))
        });
        let waiting = waiting.collect_vec();
        if waiting.iter().any(|(volume, _)| *volume == id) {
            return Ok(None);
        }
        Ok(waiting.first().map(|&(_, node)| HostVolumeFault::ClaimedOn(node.clone())))
    }

    fn csi_fault(&self, request: &VolumeRequest, source: &str, node: &Node) -> Result<Option<CsiFault>, MissingData> {
        let Some(volume) = self.csi_volume(&self.job.key.namespace, source)? else { return Ok(Some(CsiFault::Absent)) };
        let name = || volume.plugin.clone();
        Ok(match node.csi_plugins.get(&volume.plugin) {
            None => Some(CsiFault::NoPlugin(name())),
            Some(plugin) if !plugin.healthy => Some(CsiFault::Unhealthy(name(), plugin.message.clone())),
            Some(plugin) if self.mounted_volume_count(&volume.plugin, node)? >= plugin.max_volumes => {
                Some(CsiFault::Full(name(), plugin.max_volumes))
            }
            Some(plugin) if !self.topology_matches(plugin, volume) => Some(CsiFault::Topology),
            Some(_) if !volume.schedulable => Some(CsiFault::Unschedulable { writing: !request.read_only }),
            Some(_) if request.read_only => None,
            Some(_) => self.write_fault(volume),
        })
    }

    fn write_fault(&self, volume: &CsiVolume) -> Option<CsiFault> {
        let one_writer = volume.access.iter().any(|mode| CSI_ONE_WRITER.contains(&mode.as_str()));
        if !one_writer && !volume.access.iter().any(|mode| mode == CSI_MANY_WRITERS) {
            return Some(CsiFault::ReadOnly);
        }
        let mut writers = volume.writers.iter().filter(|_| volume.claimed && one_writer);
        let other_writer = writers.find(|id| self.cluster.alloc(id).is_none_or(|alloc| alloc.key != self.job.key));
        other_writer.map(|id| CsiFault::HasWriter(id.clone()))
    }

    fn csi_volume(&self, namespace: &str, id: &str) -> Result<Option<&CsiVolume>, MissingData> {
        let listed = self.cluster.volumes.csi.as_ref().ok_or(MissingData)?.get(namespace).and_then(|all| all.get(id));
        listed.map(|volume| volume.as_ref().ok_or(MissingData)).transpose()
    }

    /// Counts the plugin's volumes on the node. Like Nomad, this includes the volumes of failed allocations.
    fn mounted_volume_count(&self, plugin: &str, node: &Node) -> Result<i64, MissingData> {
        let mut sources = BTreeSet::new();
        let allocs = self.cluster.allocs_on(&node.id);
        for alloc in allocs.filter(|alloc| alloc.desired_run || alloc.status == AllocStatus::Running) {
            for request in self.volume_requests_of(alloc).filter(|request| request.kind == VolumeKind::Csi) {
                let volume = self.csi_volume(&alloc.key.namespace, &request.source)?;
                sources.extend(volume.filter(|volume| volume.plugin == plugin).map(|_| &request.source));
            }
        }
        Ok(sources.len() as i64)
    }

    fn topology_matches(&self, plugin: &CsiPlugin, volume: &CsiVolume) -> bool {
        let matches = |actual: &Topology, required: &Topology| {
            if self.release.matches_partial_topologies() {
                required.iter().all(|(segment, value)| actual.get(segment) == Some(value))
            } else {
                actual == required
            }
        };
        let matches_any = |actual: &Topology| volume.topologies.iter().any(|required| matches(actual, required));
        volume.topologies.is_empty() || plugin.topology.as_ref().is_some_and(matches_any)
    }

    fn volume_requests_of(&self, alloc: &Alloc) -> impl Iterator<Item = &VolumeRequest> {
        let group = self.cluster.jobs.get(&alloc.key).and_then(|job| job.group(&alloc.group));
        group.into_iter().flat_map(|group| &group.volumes)
    }
}

//! Works out the risks of moving a group's allocations, and which of them the job's owner has accepted.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::model::{Group, GroupFeature, MoveMeta, VolumeKind, VolumeRequest};
use plimsoll_shared::domain::{Consent, Method};

#[derive(Clone, Default)]
pub struct GroupRisks {
    /// The risks that both methods have.
    of_any_move: Vec<Consent>,
    is_single: bool,
    /// The group has canaries of its own, or its owner has asked for `start-first`, so it is known to run twice.
    tolerates_overlap: bool,
    accepted_by_owner: BTreeSet<Consent>,
}

/// The risks of one move, the most serious first.
#[derive(Clone, Debug, Default)]
pub struct MoveRisks {
    pub for_operator: Vec<Consent>,
    pub accepted_by_owner: Vec<Consent>,
}

impl GroupRisks {
    pub fn of(group: &Group, meta: &MoveMeta) -> Self {
        let task_ports = group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let has_device = group.has(GroupFeature::HostDevice) || group.tasks.iter().any(|task| !task.devices.is_empty());
        let risks = [
            (group.host_data().is_some(), Consent::LocalMounts),
            (group.volumes.iter().any(must_detach_first), Consent::CsiVolume),
            (group.volumes.iter().any(|volume| !must_detach_first(volume)), Consent::Volume),
            (group.network.ports.iter().chain(task_ports).any(|port| port.number.is_some()), Consent::StaticPort),
            (has_device, Consent::Device),
        ];
        Self {
            of_any_move: risks.into_iter().filter_map(|(applies, risk)| applies.then_some(risk)).collect(),
            is_single: group.count <= 1,
            tolerates_overlap: meta.start_first_only || group.update.is_some_and(|update| update.canary > 0),
            accepted_by_owner: meta.accepts.clone(),
        }
    }

    /// `of_fence` is the risk of fencing the move's source, if there is one.
    pub fn of_move(&self, method: Method, of_fence: Option<Consent>) -> MoveRisks {
        let of_method = match method {
            Method::StopFirst => [self.is_single.then_some(Consent::Downtime), of_fence],
            Method::StartFirst => [(self.is_single && !self.tolerates_overlap).then_some(Consent::Overlap), None],
        };
        let risks = self.of_any_move.iter().copied().chain(of_method.into_iter().flatten()).sorted_unstable();
        let (accepted_by_owner, for_operator) = risks.partition(|risk| self.accepted_by_owner.contains(risk));
        MoveRisks { for_operator, accepted_by_owner }
    }
}

/// Whether a volume is a CSI volume that the old and the new allocation cannot both claim.
pub fn must_detach_first(volume: &VolumeRequest) -> bool {
    let is_shared = match volume.modes.access.as_str() {
        "multi-node-reader-only" | "multi-node-multi-writer" => true,
        "multi-node-single-writer" => volume.read_only,
        _ => false,
    };
    volume.kind == VolumeKind::Csi && !is_shared
}

/// Whether a volume holds data that only its own node has.
pub fn is_tied_to_node(volume: &VolumeRequest) -> bool {
    match volume.kind {
        VolumeKind::Host => !volume.read_only || volume.sticky,
        VolumeKind::Csi => false,
        VolumeKind::Other => true,
    }
}

//! Volumes: what a group requests, what a node offers, and what is registered in the region.

use std::collections::BTreeMap;

use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeRequest {
    pub kind: VolumeKind,
    pub source: String,
    pub read_only: bool,
    pub per_alloc: bool,
    #[serde(default)]
    pub sticky: bool,
    #[serde(default)]
    pub modes: VolumeModes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VolumeKind {
    #[default]
    Host,
    Csi,
    Other,
}

/// A volume's access and attachment modes, such as `single-node-writer` and `file-system`. A request may omit them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolumeModes {
    pub access: String,
    pub attachment: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostVolume {
    pub read_only: bool,
    /// The volume's ID. Only dynamic host volumes have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

pub type Topology = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsiPlugin {
    pub healthy: bool,
    pub message: String,
    pub max_volumes: i64,
    pub topology: Option<Topology>,
}

/// The volumes registered in the region. A field is `None` if that list could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Volumes {
    /// CSI volumes by namespace and ID. An entry is `None` if the volume is listed but could not be read.
    pub csi: Option<BTreeMap<String, BTreeMap<String, Option<CsiVolume>>>>,
    /// Dynamic host volumes by ID. Nomad silently omits those that the token may not read.
    pub dynamic: BTreeMap<String, DynamicVolume>,
    pub claims: Option<Vec<StickyClaim>>,
}

impl Volumes {
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        let csi = self.csi.iter().flat_map(BTreeMap::keys);
        let dynamic = self.dynamic.values().map(|volume| &volume.namespace);
        csi.chain(dynamic).map(String::as_str).chain(self.claims.iter().flatten().map(|claim| &*claim.key.namespace))
    }

    pub fn is_empty(&self) -> bool {
        self.dynamic.is_empty() && self.csi.as_ref().is_none_or(BTreeMap::is_empty)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CsiVolume {
    pub plugin: String,
    /// Whether the plugin is healthy on some node, and the storage provider has not run out of attachments.
    pub schedulable: bool,
    pub topologies: Vec<Topology>,
    /// The access mode of the current claims. If there are no claims, the modes that the volume was registered with.
    pub access: Vec<String>,
    /// Whether the volume has claims, which determine its access mode.
    pub claimed: bool,
    pub writers: Vec<AllocId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DynamicVolume {
    pub namespace: String,
    pub node: NodeId,
    pub state: String,
    pub capabilities: Vec<VolumeModes>,
}

/// A claim that ties a group to the dynamic host volume that one of its allocations used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StickyClaim {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    pub alloc: AllocId,
    pub volume: String,
}

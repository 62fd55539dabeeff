//! Decodes CSI volumes and plugins, dynamic host volumes and volume claims.

use plimsoll_cluster::model::{CsiPlugin, CsiVolume, DynamicVolume, StickyClaim, Topology, VolumeModes};

use super::{List, Map, Nullable, Present, Time, Wire, job_key, or_default, required, wire};
use crate::url_secrets::strip_url_secrets;

wire! {
    /// An entry in the list of CSI volumes or of dynamic host volumes.
    pub struct WireVolumeStub {
        #[serde(rename = "ID")]
        id: String,
        namespace: String,
        schedulable: bool,
        resource_exhausted: Time,
        modify_index: u64,
    }
    pub struct WireCsiVolume {
        #[serde(rename = "PluginID")]
        plugin_id: String,
        topologies: List<Option<WireTopology>>,
        access_mode: String,
        requested_capabilities: List<WireModes>,
        write_allocs: Map<Present>,
    }
    pub struct WireDynamicVolume {
        namespace: String,
        #[serde(rename = "NodeID")]
        node_id: String,
        state: String,
        requested_capabilities: List<WireModes>,
    }
    pub struct WireClaim {
        namespace: String,
        #[serde(rename = "JobID")]
        job_id: String,
        task_group_name: String,
        #[serde(rename = "AllocID")]
        alloc_id: String,
        #[serde(rename = "VolumeID")]
        volume_id: String,
    }
    pub struct WirePlugin {
        healthy: bool,
        health_description: String,
        node_info: Nullable<PluginLimits>,
    }
    struct PluginLimits {
        max_volumes: i64,
        accessible_topology: Option<WireTopology>,
    }
    struct WireTopology {
        segments: Map<String>,
    }
    struct WireModes {
        access_mode: String,
        attachment_mode: String,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VolumeKey {
    pub namespace: String,
    pub id: String,
}

pub struct VolumeStub {
    pub key: VolumeKey,
    pub index: u64,
    /// Whether a CSI volume can be used. This depends on the plugin's health, so it can change while `index` does not.
    pub schedulable: bool,
}

impl Wire for WireVolumeStub {
    const KIND: &str = "volume";
    type Model = VolumeStub;

    fn into_model(self) -> Result<VolumeStub, String> {
        let namespace = or_default(&self.namespace).to_owned();
        let id = required(&self.id, "ID")?.to_owned();
        let schedulable = self.schedulable && !self.resource_exhausted.is_set();
        Ok(VolumeStub { key: VolumeKey { namespace, id }, index: self.modify_index, schedulable })
    }
}

impl Wire for WireCsiVolume {
    const KIND: &str = WireVolumeStub::KIND;
    /// `schedulable` is left false here. The caller sets it from the volume list.
    type Model = CsiVolume;

    fn into_model(self) -> Result<CsiVolume, String> {
        let claimed = !self.access_mode.is_empty();
        let registered = self.requested_capabilities.iter().map(|modes| modes.access_mode.clone());
        Ok(CsiVolume {
            plugin: required(&self.plugin_id, "PluginID")?.to_owned(),
            schedulable: false,
            topologies: self.topologies.iter().flatten().map(WireTopology::to_model).collect(),
            access: if claimed { vec![self.access_mode.clone()] } else { registered.collect() },
            claimed,
            writers: self.write_allocs.keys().map(Into::into).collect(),
        })
    }
}

impl Wire for WireDynamicVolume {
    const KIND: &str = WireVolumeStub::KIND;
    type Model = DynamicVolume;

    fn into_model(self) -> Result<DynamicVolume, String> {
        let modes = |wire: WireModes| VolumeModes { access: wire.access_mode, attachment: wire.attachment_mode };
        Ok(DynamicVolume {
            namespace: or_default(&self.namespace).to_owned(),
            node: required(&self.node_id, "NodeID")?.into(),
            state: self.state,
            capabilities: self.requested_capabilities.0.into_iter().map(modes).collect(),
        })
    }
}

impl Wire for WireClaim {
    const KIND: &str = "volume claim";
    type Model = StickyClaim;

    fn into_model(self) -> Result<StickyClaim, String> {
        Ok(StickyClaim {
            key: job_key(&self.namespace, &self.job_id)?,
            group: self.task_group_name,
            alloc: (&self.alloc_id).into(),
            volume: self.volume_id,
        })
    }
}

impl WirePlugin {
    pub(super) fn to_model(&self) -> CsiPlugin {
        CsiPlugin {
            healthy: self.healthy,
            message: strip_url_secrets(&self.health_description),
            max_volumes: self.node_info.max_volumes,
            topology: self.node_info.accessible_topology.as_ref().map(WireTopology::to_model),
        }
    }
}

impl WireTopology {
    fn to_model(&self) -> Topology {
        self.segments.0.clone()
    }
}

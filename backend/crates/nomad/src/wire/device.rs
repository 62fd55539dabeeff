//! Decodes the devices that a node has and that an allocation uses.

use plimsoll_cluster::model::{AllocatedDevice, DeviceAttribute, DeviceInstance, DeviceSet};
use serde_json::Number;

use super::{List, Map, Nullable, wire};

wire! {
    /// A group of identical devices. A node fills in `instances`, and an allocation fills in `device_ids`.
    pub struct WireDevices {
        vendor: String,
        r#type: String,
        name: String,
        instances: List<WireInstance>,
        attributes: Map<Nullable<WireAttribute>>,
        #[serde(rename = "DeviceIDs")]
        device_ids: List<String>,
    }
    struct WireInstance {
        #[serde(rename = "ID")]
        id: String,
        healthy: bool,
    }
    struct WireAttribute {
        float: Option<f64>,
        int: Option<i64>,
        string: Option<String>,
        bool: Option<bool>,
        unit: String,
    }
}

impl WireDevices {
    pub(super) fn to_device_set(&self) -> DeviceSet {
        let instances = self.instances.iter().map(|wire| DeviceInstance { id: wire.id.clone(), healthy: wire.healthy });
        let attributes = self.attributes.iter().filter_map(|(name, wire)| Some((name.clone(), wire.to_model()?)));
        DeviceSet {
            vendor: self.vendor.clone(),
            kind: self.r#type.clone(),
            model: self.name.clone(),
            instances: instances.collect(),
            attributes: attributes.collect(),
        }
    }

    pub(super) fn allocated_devices(&self) -> impl Iterator<Item = AllocatedDevice> {
        let set = self.to_device_set().name();
        self.device_ids.iter().map(move |id| AllocatedDevice { set: set.clone(), id: id.clone() })
    }
}

impl WireAttribute {
    fn to_model(&self) -> Option<DeviceAttribute> {
        let number = self.int.map(Number::from).or(self.float.and_then(Number::from_f64));
        let amount = number.map(|number| DeviceAttribute::Amount(number, self.unit.clone()));
        amount.or(self.bool.map(DeviceAttribute::Flag)).or(self.string.clone().map(DeviceAttribute::Text))
    }
}

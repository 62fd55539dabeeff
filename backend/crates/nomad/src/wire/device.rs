use plimsoll_cluster::model::{Attribute, DeviceSet, HeldDevice, Instance};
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
    pub(super) fn offered(&self) -> DeviceSet {
        let instances = self.instances.iter().map(|wire| Instance { id: wire.id.clone(), healthy: wire.healthy });
        let attributes = self.attributes.iter().filter_map(|(name, wire)| Some((name.clone(), wire.to_model()?)));
        DeviceSet {
            vendor: self.vendor.clone(),
            kind: self.r#type.clone(),
            model: self.name.clone(),
            instances: instances.collect(),
            attributes: attributes.collect(),
        }
    }

    pub(super) fn held(&self) -> impl Iterator<Item = HeldDevice> {
        let set = self.offered().name();
        self.device_ids.iter().map(move |id| HeldDevice { set: set.clone(), id: id.clone() })
    }
}

impl WireAttribute {
    fn to_model(&self) -> Option<Attribute> {
        let number = self.int.map(Number::from).or(self.float.and_then(Number::from_f64));
        let amount = number.map(|number| Attribute::Amount(number, self.unit.clone()));
        amount.or(self.bool.map(Attribute::Flag)).or(self.string.clone().map(Attribute::Text))
    }
}

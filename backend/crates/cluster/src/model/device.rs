//! The devices that a node has, and those that an allocation holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The devices of one model on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceSet {
    pub vendor: String,
    pub kind: String,
    pub model: String,
    pub instances: Vec<DeviceInstance>,
    pub attributes: BTreeMap<String, DeviceAttribute>,
}

impl DeviceSet {
    /// Returns `vendor/type/model`.
    pub fn name(&self) -> String {
        format!("{}/{}/{}", self.vendor, self.kind, self.model)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceInstance {
    pub id: String,
    pub healthy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeviceAttribute {
    Text(String),
    Flag(bool),
    /// An amount and its unit, which may be empty.
    Amount(serde_json::Number, String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllocatedDevice {
    /// The [`DeviceSet::name`] of the set that the device belongs to.
    pub set: String,
    pub id: String,
}

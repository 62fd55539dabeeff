//! The result of assigning a node's resources to a task group.

use super::Reason;
use crate::model::{AllocatedDevice, BoundPort, GroupFootprint};

/// The resources that a group would be assigned on one node, and the reasons for any that it would not get.
#[derive(Default)]
pub(super) struct Assignment {
    pub footprint: GroupFootprint,
    pub ports: Vec<BoundPort>,
    pub bandwidth: Vec<(String, i64)>,
    pub devices: Vec<AllocatedDevice>,
    pub reasons: Vec<Reason>,
}

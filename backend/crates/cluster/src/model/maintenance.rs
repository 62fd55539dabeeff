//! Which nodes are in maintenance, and the mark that a drain by Plimsoll leaves in Nomad's drain meta.

use std::collections::BTreeMap;

use plimsoll_shared::domain::MaintenanceStage;
use plimsoll_shared::ids::{NodeId, RunId};
use serde::{Deserialize, Serialize};

use super::{Cluster, Node, NodeEvent, NodeTransition};

/// Who began a node's last drain, if that is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DrainedBy {
    Plimsoll(DrainMark),
    /// The node's own client, because it has a `drain_on_shutdown` block.
    Client,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainMark {
    pub maintenance: RunId,
    pub by: String,
    pub reason: String,
    /// A digest of what was approved. Only a token with `node` write can have put it here.
    pub approval: String,
}

const MAINTENANCE_KEY: &str = "plimsoll.maintenance";
const BY_KEY: &str = "plimsoll.by";
const REASON_KEY: &str = "plimsoll.reason";
const APPROVAL_KEY: &str = "plimsoll.approval";
/// The key that `nomad node drain -m` sets, and that Nomad's UI shows.
const MESSAGE_KEY: &str = "message";

impl DrainMark {
    pub fn to_meta(&self) -> BTreeMap<&'static str, String> {
        let Self { maintenance, by, reason, approval } = self.clone();
        let because = if reason.is_empty() { String::new() } else { format!(": {reason}") };
        BTreeMap::from([
            (MESSAGE_KEY, format!("Drained with Plimsoll by {by}{because}")),
            (MAINTENANCE_KEY, maintenance.to_string()),
            (BY_KEY, by),
            (REASON_KEY, reason),
            (APPROVAL_KEY, approval),
        ])
    }
}

impl DrainedBy {
    pub fn from_meta(meta: &BTreeMap<String, String>) -> Option<Self> {
        let value = |key| meta.get(key).cloned().unwrap_or_default();
        match meta.get(MAINTENANCE_KEY) {
            Some(id) => Some(Self::Plimsoll(DrainMark {
                maintenance: id.into(),
                by: value(BY_KEY),
                reason: value(REASON_KEY),
                approval: value(APPROVAL_KEY),
            })),
            None => (value(MESSAGE_KEY) == "shutting down").then_some(Self::Client),
        }
    }
}

impl Node {
    /// The mark of the node's last drain, even if the node has been made eligible since.
    pub fn last_drain_mark(&self) -> Option<&DrainMark> {
        match self.drained_by.as_deref()? {
            DrainedBy::Plimsoll(mark) => Some(mark),
            DrainedBy::Client => None,
        }
    }

    /// The mark of the drain that keeps the node ineligible, if Plimsoll began that drain.
    pub fn drain_mark(&self) -> Option<&DrainMark> {
        self.last_drain_mark().filter(|_| self.is_ineligible_since_last_drain())
    }

    /// Whether the node has been ineligible ever since its last drain began.
    pub fn is_ineligible_since_last_drain(&self) -> bool {
        use NodeTransition::{MarkedEligible, MarkedIneligible};
        !self.eligible
            && !self.changes_since_last_drain().any(|change| matches!(change, MarkedEligible | MarkedIneligible))
    }

    /// What has happened to the node since its last drain began, newest first.
    pub fn changes_since_last_drain(&self) -> impl Iterator<Item = NodeTransition> {
        let changes = self.events.iter().rev().filter_map(NodeEvent::transition);
        changes.take_while(|change| *change != NodeTransition::DrainStarted)
    }
}

impl Cluster {
    /// Replaces the stages of the nodes that unfinished maintenances name.
    pub fn set_maintenance_stages(&mut self, stages: impl IntoIterator<Item = (NodeId, MaintenanceStage)>) {
        self.maintenance_stages = stages.into_iter().collect();
    }

    /// A node that Plimsoll has drained stays in maintenance until it is eligible again.
    pub fn maintenance_stage(&self, node: &Node) -> Option<MaintenanceStage> {
        let is_marked = node.drain_mark().is_some();
        if is_marked { Some(MaintenanceStage::InProgress) } else { self.maintenance_stages.get(&node.id).copied() }
    }

    pub fn is_in_maintenance(&self, node: &Node) -> bool {
        self.maintenance_stage(node) == Some(MaintenanceStage::InProgress)
    }
}

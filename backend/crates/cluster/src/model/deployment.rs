//! Deployments, and how they hold back placements.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_shared::ids::JobKey;
use serde::{Deserialize, Serialize};

use super::Job;

/// The newest deployment of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    #[serde(flatten)]
    pub key: JobKey,
    /// Only a run needs the ID, so a snapshot does not have it.
    #[serde(skip)]
    pub id: String,
    pub create_index: u64,
    pub status: DeploymentStatus,
    /// The version being deployed. `None` in an older snapshot, which also has none of the fields below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_version: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// The groups that have or await canaries, and have not been promoted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unpromoted: BTreeSet<String>,
    /// For each group, the newest job version that any deployment promoted, or rolled out without canaries.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub promoted: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeploymentStatus {
    /// Running, paused, or any status that is not known to be final.
    #[default]
    Active,
    Failed,
    #[serde(rename = "over")]
    Finished,
}

impl Deployment {
    /// Returns the newer of two deployments of one job, with the promotions of both.
    pub(super) fn merged(self, existing: Self) -> Self {
        let (mut newer, older) =
            if existing.create_index <= self.create_index { (self, existing) } else { (existing, self) };
        for (group, version) in older.promoted {
            newer.promoted.entry(group).and_modify(|newest| *newest = version.max(*newest)).or_insert(version);
        }
        newer
    }

    /// Whether this deployment is for the job's newest version, and is active or has failed.
    pub(super) fn is_unfinished_for(&self, job: &Job) -> bool {
        self.status != DeploymentStatus::Finished && self.job_version.is_none_or(|version| version == job.version)
    }

    pub fn is_running(&self) -> bool {
        self.status == DeploymentStatus::Active && !self.paused
    }

    /// Whether the deployment holds back new placements of the group.
    ///
    /// Nomad then places an allocation only in the evaluation that migrates or reschedules its predecessor. An
    /// allocation that was blocked or preempted stays missing, however much capacity is freed. Canaries can be an
    /// exception: see [`Cluster::is_placed_again`](super::Cluster::is_placed_again).
    pub fn suspends_placements(&self, group: &str) -> bool {
        self.status == DeploymentStatus::Failed || self.paused || self.unpromoted.contains(group)
    }
}

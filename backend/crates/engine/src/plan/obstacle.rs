//! The reasons why an allocation cannot be moved. A run stores them in its journal, so never rename a variant.

use std::sync::Arc;

use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::{Consent, HostData};
use plimsoll_shared::ids::{AllocName, JobKey};
use serde::{Deserialize, Serialize};

/// Why an allocation cannot be moved. Each message continues a sentence that starts with the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    #[error("belongs to a job that has been stopped, purged or changed")]
    UnknownJob,
    #[error("is a system allocation, which stays on its node")]
    System,
    #[error("is a batch allocation, so its progress would be lost")]
    Batch,
    #[error("is Plimsoll itself, which must keep running to finish the move")]
    OwnJob,
    #[error("is opted out with the meta key plimsoll.move")]
    OptedOut,
    #[error("has a migrate block with max_parallel = 0, so none of its group may be stopped")]
    NeverMigrates,
    #[error("has a sticky disk, and would lose its data")]
    StickyDisk,
    #[error("has a writable host volume, so its data would stay behind")]
    HostVolume,
    #[error("is a CSI plugin, which other allocations on its node may depend on")]
    CsiPlugin,
    #[error("{}", .0.risk(*.1))]
    NeedsConsent(Consent, Option<HostData>),
    #[error("may only be moved with the method start-first, because of its meta key plimsoll.move")]
    StartFirstOnly,
    #[error("cannot be moved start-first, because {0}")]
    CannotStartFirst(StartFirstObstacle),
    #[error("belongs to a job that is still pinned by a start-first move")]
    Pinned,
    #[error("is excluded from this plan")]
    Excluded,
    #[error("is outside this plan's scope")]
    OutOfScope,
    #[error("has already been moved once")]
    AlreadyMoved,
    #[error("belongs to a job that is being deployed")]
    Deploying,
    #[error("belongs to a job whose last deployment failed, so its replacement could be the failed version")]
    FailedDeployment,
    #[error("is a canary, or may not be running its job's current version")]
    Outdated,
    #[error("is not running, or is already being stopped")]
    NotRunning,
    #[error("is in a group with an allocation that is still starting")]
    SiblingStarting,
    /// Nomad still calls such an allocation running and healthy, if it has a sidecar.
    #[error("must stay while {alloc} has a task that is not running")]
    SiblingRestarting { alloc: Box<AllocName> },
    #[error("is in a group that is already missing a healthy allocation")]
    GroupDegraded,
    #[error("is on a node that is draining, ineligible, disconnected or down")]
    SourceUnschedulable,
    #[error("does not fit on any other node")]
    NoDestination,
    #[error("cannot move while {job} is being rolled out: a fence on {node} could stop it there")]
    Rollout { job: JobKey, node: String },
    #[error("cannot move until {}: when the fence is lifted, {}", .0.condition(), .0)]
    SideEffect(Arc<SideEffect>),
    #[error("could be placed on {0}, which is never fenced because it has a sticky disk")]
    OtherNodeHasStickyDisk(String),
    #[error(
        "could be placed on {0}, which is never fenced because of its meta key plimsoll.move; make that node \
         ineligible first"
    )]
    OtherNodeOptedOut(String),
    #[error("needs a fence of more than {0} nodes (--max-fence) to reach a good node")]
    FenceTooLarge(usize),
    /// Replaces any obstacle of an allocation that the viewer's token cannot read.
    #[error("cannot be moved (your token cannot read its namespace, so the reason is hidden)")]
    Hidden,
}

impl Obstacle {
    /// Whether the obstacle will probably clear by itself within a minute or two.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::SideEffect(effect) => effect.is_temporary(),
            _ => matches!(
                self,
                Self::Deploying
                    | Self::SiblingStarting
                    | Self::SiblingRestarting { .. }
                    | Self::Rollout { .. }
                    | Self::CannotStartFirst(StartFirstObstacle::GroupStarting)
            ),
        }
    }

    /// Whether the obstacle comes from the job's definition or an opt-out, so neither waiting nor consent clears it.
    pub fn is_permanent(&self) -> bool {
        use Obstacle::{Batch, CsiPlugin, HostVolume, NeverMigrates, OptedOut, OwnJob, StickyDisk, System};
        matches!(self, System | Batch | OwnJob | OptedOut | NeverMigrates | StickyDisk | HostVolume | CsiPlugin)
    }
}

/// Why an allocation cannot be moved with `start-first`. Each message is a clause that can follow "because".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum StartFirstObstacle {
    #[error("that method was not chosen")]
    NotChosen,
    #[error("a group of its job has no deployments (its update block has max_parallel = 0)")]
    NoDeployments,
    #[error("a group of its job has health_check = \"manual\"")]
    ManualHealth,
    #[error("its job is deployed to several regions")]
    Multiregion,
    #[error("its job's current version is not marked stable")]
    NotStable,
    #[error("its job has ${{…}} in a Nomad check, which clients before Nomad 1.10 stop filling in after a job update")]
    InterpolatedChecks,
    #[error("an allocation of its job is still starting")]
    GroupStarting,
    #[error("a group of its job is missing a healthy allocation")]
    GroupDegraded,
    #[error("a new job version would restart an allocation that no longer fits its node")]
    WouldRestart,
    #[error("its group's allocations do not have one index each")]
    IrregularIndexes,
    #[error("its group's disconnect settings say that an allocation must never run twice")]
    ForbidsOverlap,
    #[error("its volume cannot be used by two allocations at once")]
    ExclusiveVolume,
    #[error("it would run twice for a moment, and overlap has not been accepted")]
    OverlapNotAccepted,
    #[error("Nomad would replace the allocation with the lowest index on that node instead")]
    NotLowestIndex,
    #[error("before version 1.10, Nomad cannot be made to choose that node over the others that run the group")]
    CannotSteer,
    #[error("the old allocation still counts towards the job's distinct_property limit")]
    DistinctProperty,
}

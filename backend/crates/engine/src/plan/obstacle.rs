//! The reasons why an allocation cannot be moved.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_cluster::model::OPT_OUT;
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::JobKey;

/// Why an allocation cannot be moved. Each message continues a sentence that starts with the allocation's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Obstacle {
    #[error("belongs to a job that has been stopped, purged or changed")]
    UnknownJob,
    #[error("is a system allocation, which stays on its node")]
    System,
    #[error("is a batch allocation, so its progress would be lost")]
    Batch,
    #[error("is Plimsoll itself, which must keep running to make fenced nodes eligible again")]
    OwnJob,
    #[error("is opted out with the meta key plimsoll.move")]
    OptedOut,
    #[error("has a migrate block with max_parallel = 0, so none of its group may be stopped")]
    NeverMigrates,
    #[error("has a sticky disk, and would lose its data")]
    StickyDisk,
    #[error("uses a volume, or is a CSI plugin")]
    Volume,
    #[error("{}", .0.risk())]
    NeedsConsent(Consent),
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
        "could be placed on {0}, which is never fenced because of its meta key plimsoll.move; make that node ineligible first"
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
            _ => matches!(self, Self::Deploying | Self::SiblingStarting | Self::Rollout { .. }),
        }
    }

    /// Whether the obstacle comes from the job's definition or an opt-out, so neither waiting nor consent clears it.
    pub fn is_permanent(&self) -> bool {
        use Obstacle::{Batch, NeverMigrates, OptedOut, OwnJob, StickyDisk, System, Volume};
        matches!(self, System | Batch | OwnJob | OptedOut | NeverMigrates | StickyDisk | Volume)
    }
}

/// Whether a job, group or node has the meta key that tells Plimsoll to leave it alone.
pub fn opts_out(meta: &BTreeMap<String, String>) -> bool {
    meta.get(OPT_OUT.0).is_some_and(|value| value == OPT_OUT.1)
}

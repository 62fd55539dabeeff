//! Whether the cluster state is complete enough to plan moves on.

use serde::{Deserialize, Serialize};

use super::{Cluster, Visibility};

/// Why no plan can be made from a cluster's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum NotPlannable {
    #[error("NOMAD_TOKEN can read only part of the cluster, so nodes may be fuller than they look")]
    Partial,
    #[error("part of Nomad's answer could not be read, so nodes may be fuller than they look")]
    Unreadable,
    #[error("Nomad's scheduler is paused (PauseEvalBroker), so a stopped allocation would not be replaced")]
    Paused,
}

impl Cluster {
    pub fn check_plannable(&self) -> Result<(), NotPlannable> {
        let region_info = &self.region_info;
        if region_info.visibility == Visibility::Partial {
            Err(NotPlannable::Partial)
        } else if !region_info.unreadable.is_empty() {
            Err(NotPlannable::Unreadable)
        } else if self.is_scheduler_paused() {
            Err(NotPlannable::Paused)
        } else {
            Ok(())
        }
    }
}

//! Whether the cluster state is complete enough to plan moves on.

use super::{Cluster, Sight};

/// Why no plan can be made from a cluster's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsound {
    #[error("NOMAD_TOKEN can read only part of the cluster, so nodes may be fuller than they look")]
    Partial,
    #[error("part of Nomad's answer could not be read, so nodes may be fuller than they look")]
    Unreadable,
    #[error("Nomad's scheduler is paused (PauseEvalBroker), so a stopped allocation would not be replaced")]
    Paused,
}

impl Cluster {
    pub fn soundness(&self) -> Result<(), Unsound> {
        let facts = &self.facts;
        if facts.sight == Sight::Partial {
            Err(Unsound::Partial)
        } else if !facts.unreadable.is_empty() {
            Err(Unsound::Unreadable)
        } else if self.is_paused() {
            Err(Unsound::Paused)
        } else {
            Ok(())
        }
    }
}

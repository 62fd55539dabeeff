//! The executor makes every write to a cluster: runs, maintenances, re-evaluations and changes to the scheduler
//! configuration. Everything that can stop an allocation happens under one lock per region.

mod audit;
mod cluster_api;
mod commands;
mod configure;
mod driver;
mod error;
mod evaluate;
mod fence;
mod journal;
mod journal_watcher;
mod lease;
mod maintenance;
mod nomad;
mod pins;
mod recovery;
mod recovery_loop;
mod simulated;
mod start;
#[cfg(test)]
mod tests;
mod variables;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use plimsoll_cluster::acl::TokenOwner;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::plan::MoveLimits;
use plimsoll_shared::ids::RunId;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use self::audit::Audit;
pub use self::cluster_api::{
    ClusterApi, LOCK_PATH, LOCK_TTL, LockResult, StoredVariable, VariableIndex, VariableKey, VariableKind,
    VariableStore,
};
pub use self::commands::CommandResult;
pub use self::configure::ConfigureError;
pub use self::error::{CommandError, StartError};
pub use self::evaluate::EvaluateError;
pub use self::fence::{OldFence, OldFenceDecision, OldFenceDecisions};
pub use self::journal::{JournalCache, JournalHeaders};
pub use self::journal_watcher::watch_journals;
use self::lease::{InterruptSender, Lease};
pub use self::maintenance::{
    HandOverCommand, MaintenanceCache, MaintenanceError, MaintenanceTask, Takeover, read_maintenances,
};
pub use self::nomad::NomadCluster;
pub use self::recovery_loop::recovery_loop;
pub use self::simulated::SimulatedCluster;
pub use self::start::StartOptions;
use crate::clock::Clock;
use crate::region::Region;
use crate::tasks::blocking;

const SHUTTING_DOWN: &str = "Plimsoll was shut down";

/// Starts, controls and recovers the runs of one region, and makes all other writes to it.
#[derive(Clone)]
pub struct Executor {
    api: Arc<dyn ClusterApi>,
    region: Arc<Region>,
    clock: Clock,
    limits: MoveLimits,
    /// The run that this process is driving, and the channel that interrupts it.
    active_run: watch::Sender<Option<(RunId, InterruptSender)>>,
    /// A run has ended in this process, but its final state could not be saved to the journal.
    journal_dirty: Arc<AtomicBool>,
    tasks: TaskTracker,
    token_owner: TokenOwner,
}

impl Executor {
    pub fn new(api: Arc<dyn ClusterApi>, region: Arc<Region>, clock: Clock, limits: MoveLimits) -> Arc<Self> {
        Arc::new(Self {
            api,
            region,
            clock,
            limits,
            active_run: watch::Sender::default(),
            journal_dirty: Arc::default(),
            tasks: TaskTracker::new(),
            token_owner: TokenOwner::Process,
        })
    }

    /// Returns a clone that writes through `api`, which holds an operator's token. A run started from the clone uses
    /// that token until it ends.
    pub fn on_behalf_of(&self, api: Arc<dyn ClusterApi>) -> Arc<Self> {
        Arc::new(Self { api, token_owner: TokenOwner::Caller, ..self.clone() })
    }

    /// Stops the active run, if any, and waits until its fence is lifted and its jobs are restored.
    pub async fn shut_down(&self) {
        self.tasks.close();
        self.stop_own_run(SHUTTING_DOWN);
        self.tasks.wait().await;
    }

    /// Equals `Analysis::new`, but reuses the work and the memory of the region's analysis.
    fn analyse(&self, cluster: Cluster) -> Analysis {
        blocking(|| self.region.state().analysis.unwrap_or_default().advance(cluster))
    }

    /// The audit context for writes that are not part of a run.
    fn audit(&self, by: &str) -> Audit {
        let region = self.region.state().analysis.map(|analysis| analysis.cluster().region_info.region.clone());
        Audit { by: by.to_owned(), run: None, region }
    }
}

//! The executor makes every write to a cluster: runs, re-evaluations and changes to the scheduler configuration.
//! Everything that can stop an allocation happens under one lock per region.

mod audit;
mod configure;
mod control;
mod driver;
mod error;
mod evaluate;
mod fence;
mod journal;
mod journal_watcher;
mod launch;
mod lease;
mod nomad;
mod orders;
mod patrol;
mod recovery;
mod simulated;
#[cfg(test)]
mod tests;
mod variables;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use plimsoll_cluster::acl::Holder;
use plimsoll_engine::plan::Limits;
use plimsoll_engine::run::Run;
use plimsoll_shared::ids::RunId;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use self::audit::Audit;
pub use self::configure::ConfigureError;
pub use self::control::{Catalogue, Control, Entry, Key, LEASE, LOCK, Lock, Part, Store};
pub use self::error::{OrderError, StartError};
pub use self::evaluate::EvaluateError;
pub use self::fence::{Decision, Decisions, OldFence};
pub use self::journal::{Journals, Library};
pub use self::journal_watcher::watch_journals;
pub use self::launch::Launch;
use self::lease::{Lease, Mailbox};
pub use self::nomad::NomadControl;
pub use self::orders::Receipt;
pub use self::patrol::patrol;
pub use self::simulated::Simulated;
use crate::clock::Clock;
use crate::region::Region;

const SHUTTING_DOWN: &str = "Plimsoll was shut down";

/// Starts, controls and recovers the runs of one region, and makes all other writes to it.
#[derive(Clone)]
pub struct Rebalancer {
    control: Arc<dyn Control>,
    region: Arc<Region>,
    clock: Clock,
    limits: Limits,
    /// The run that this process is driving, and the channel that interrupts it.
    active: watch::Sender<Option<(RunId, Mailbox)>>,
    /// A run has ended in this process, but its final state could not be saved to the journal.
    is_in_arrears: Arc<AtomicBool>,
    tasks: TaskTracker,
    holder: Holder,
}

impl Rebalancer {
    pub fn new(control: Arc<dyn Control>, region: Arc<Region>, clock: Clock, limits: Limits) -> Arc<Self> {
        let (active, is_in_arrears, tasks) = Default::default();
        Arc::new(Self { control, region, clock, limits, active, is_in_arrears, tasks, holder: Holder::Process })
    }

    /// Returns a clone that writes through `api`, which holds an operator's token. A run started from the clone uses
    /// that token until it ends.
    pub fn on_behalf_of(&self, control: Arc<dyn Control>) -> Arc<Self> {
        Arc::new(Self { control, holder: Holder::Caller, ..self.clone() })
    }

    /// Stops the active run, if any, and waits until its fence is lifted.
    pub async fn shut_down(&self) {
        self.tasks.close();
        self.stop_own_run(SHUTTING_DOWN);
        self.tasks.wait().await;
    }

    /// The audit context for writes that are not part of a run.
    fn audit(&self, by: &str) -> Audit {
        let region = self.region.situation().analysis.map(|analysis| analysis.cluster().facts.region.clone());
        Audit { by: by.to_owned(), run: None, region }
    }
}

/// The name stored in the lock while a run holds it. Messages continue it with "holds the lock".
fn holder(run: &Run) -> String {
    format!("the run {}, started by {},", run.id, run.owner)
}

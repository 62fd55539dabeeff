//! Carries out plans. Every write to a cluster goes through here, under one lock.

mod control;
mod driver;
mod evaluate;
mod fence;
mod journal;
mod lease;
mod patrol;
mod simulated;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use plimsoll_shared::analysis::Analysis;
use plimsoll_shared::names::{AllocId, RunId};
use plimsoll_shared::plan::{Approved, Limits, Rejection};
use plimsoll_shared::run::{JournalError, Run, TooLarge};
use plimsoll_shared::view::Plan;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

pub use self::control::{Control, Entry, LEASE, Lock};
use self::driver::Driver;
pub use self::evaluate::EvaluateError;
use self::journal::Journal;
pub use self::journal::Journals;
use self::lease::Lease;
pub use self::patrol::patrol;
pub use self::simulated::Simulated;
use crate::clock::{Clock, rfc3339};
use crate::nomad;
use crate::region::Region;
use crate::secret::random_hex;

/// How many journals are kept.
const RUNS_KEPT: usize = 20;
const SHUTTING_DOWN: &str = "Plimsoll was shut down";

/// Why a run is to end early, once somebody wants it to.
type Brake = watch::Sender<Option<String>>;

pub struct Rebalancer {
    control: Arc<dyn Control>,
    region: Arc<Region>,
    clock: Clock,
    limits: Limits,
    /// The run that this process drives.
    active: watch::Sender<Option<(RunId, Brake)>>,
    tasks: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{0} holds the lock; wait for it to end. If it has crashed, the lock frees itself within half a minute")]
    Busy(String),
    #[error(
        "an earlier run has left {0} fenced, and that could not be undone; \
         run `plimsoll recover` with a token that has node write"
    )]
    Stranded(String),
    #[error(
        "the journal of the unfinished run {0} cannot be read: {1}. Recover with the release that wrote it; \
         or check its nodes, and then `nomad var purge plimsoll/runs/{0}`"
    )]
    Journal(RunId, JournalError),
    #[error("Plimsoll is shutting down; try again once it is back")]
    Closing,
    #[error(transparent)]
    Nomad(#[from] nomad::Error),
    #[error("the system gave no random bytes: {0}")]
    Random(#[from] getrandom::Error),
}

impl Rebalancer {
    pub fn new(control: Arc<dyn Control>, region: Arc<Region>, clock: Clock, limits: Limits) -> Arc<Self> {
        Arc::new(Self { control, region, clock, limits, active: watch::Sender::default(), tasks: TaskTracker::new() })
    }

    /// Checks a plan against a fresh picture. It writes nothing.
    pub async fn approve(&self, plan: Plan) -> Result<Approved, StartError> {
        let mut cluster = self.control.picture().await?;
        let journals = Journals::read(&*self.control).await?;
        cluster.set_fences(journals.runs());
        match (Approved::check(plan, &Analysis::new(cluster), &self.limits), journals.runs().find(|run| !run.is_over()))
        {
            (Err(Rejection::Stale(_)), Some(other)) => Err(StartError::Busy(holder(other))),
            (approved, _) => Ok(approved?),
        }
    }

    /// The plan without some moves, and without all that depends on them.
    pub async fn reduce(&self, plan: Plan, declined: &[AllocId]) -> Result<Plan, StartError> {
        let analysis = Analysis::new(self.control.picture().await?);
        Ok(Approved::check(plan, &analysis, &self.limits)?.without(declined, &analysis, &self.limits))
    }

    /// Returns once the run is in the journal. It goes on whatever becomes of the caller.
    pub async fn start(self: &Arc<Self>, plan: Plan, owner: String) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let this = self.clone();
        self.tasks.spawn(async move { this.launch(plan, &owner).await }).await.unwrap_or(Err(StartError::Closing))
    }

    async fn launch(self: Arc<Self>, plan: Plan, owner: &str) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let approved = self.approve(plan).await?;
        let time: String = rfc3339(self.clock.now()).replace('T', "-").replacen('-', "", 2).replace([':', 'Z'], "");
        let id = RunId::from(&format!("{time}-{}", random_hex::<2>()?));
        let mut run = Run::start(&approved, id.clone(), owner, &self.limits, self.clock.now())?;

        let lease = Lease::take(self.control.clone(), &holder(&run)).await?;
        let opened = async {
            self.clean_up(&lease).await?;
            let mut journal = Journal::new(self.control.clone(), 0)?;
            if self.tasks.is_closed() {
                return Err(StartError::Closing);
            }
            journal.save(&mut run).await?;
            Ok(journal)
        };
        let journal = match opened.await {
            Ok(journal) => journal,
            Err(error) => {
                lease.release().await;
                return Err(error);
            }
        };

        self.region.put_run(&run);
        self.active.send_replace(Some((id.clone(), lease.brake().clone())));
        if self.tasks.is_closed() {
            self.stop(&id, SHUTTING_DOWN);
        }
        let driving = self.tasks.clone().spawn(async move {
            let run = self.driver(journal, &lease).drive(run).await;
            self.prune().await;
            self.active.send_replace(None);
            lease.release().await;
            run
        });
        Ok((id, driving))
    }

    /// False if this process does not drive that run.
    pub fn stop(&self, id: &RunId, why: &str) -> bool {
        tracing::info!(target: "audit", run = %id, why, "asked to stop");
        let active = self.active.borrow();
        active
            .iter()
            .find(|(active, _)| active == id)
            .map(|(_, brake)| brake.send_replace(Some(why.to_owned())))
            .is_some()
    }

    /// Stops any run, and waits until its fence is down.
    pub async fn shut_down(&self) {
        self.tasks.close();
        if let Some((_, brake)) = &*self.active.borrow() {
            brake.send_replace(Some(SHUTTING_DOWN.to_owned()));
        }
        self.tasks.wait().await;
    }

    /// Ends the runs whose drivers have gone, and lifts what they left. Returns those runs.
    pub async fn recover(&self) -> Result<Vec<Run>, StartError> {
        let lease = Lease::take(self.control.clone(), "a recovery").await?;
        let recovered = self.clean_up(&lease).await;
        lease.release().await;
        recovered
    }

    /// With the lock held, any run that is not over has lost its driver. This reads only journals and
    /// their nodes, so that nothing else that is wrong with the cluster can keep a fence up.
    async fn clean_up(&self, lease: &Lease) -> Result<Vec<Run>, StartError> {
        let Journals { runs, doubtful } = Journals::read(&*self.control).await?;
        let mut recovered = Vec::new();
        for (mut run, index) in runs {
            if run.is_over() && !fence::stands(&*self.control, &run).await? {
                continue;
            }
            run.recover(self.clock.now());
            // Writing first shuts out a driver that has only stalled. The fence comes down either way.
            let mut journal = Journal::new(self.control.clone(), index)?;
            journal.save_or_warn(&mut run).await;
            let run = self.driver(journal, lease).drive(run).await;
            if let Some(post) = run.fence.iter().find(|post| !post.down) {
                return Err(StartError::Stranded(post.name.clone()));
            }
            recovered.push(run);
        }
        doubtful.into_iter().next().map_or(Ok(recovered), |(id, why)| Err(StartError::Journal(id, why)))
    }

    fn driver(&self, journal: Journal, lease: &Lease) -> Driver<'_> {
        Driver {
            control: &*self.control,
            region: &self.region,
            clock: self.clock,
            journal,
            brake: lease.brake().subscribe(),
        }
    }

    async fn prune(&self) {
        let journals = self.control.journals().await.unwrap_or_default();
        for id in journals.keys().rev().skip(RUNS_KEPT) {
            if self.control.delete_journal(id).await.is_ok() {
                self.region.remove_run(id);
            }
        }
    }
}

fn holder(run: &Run) -> String {
    format!("the run {}, started by {},", run.id, run.owner)
}

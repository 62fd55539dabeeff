//! Starts, controls and takes over maintenances, and returns nodes to service.

mod driver;
mod hand_over;
mod records;
mod return_to_service;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Node;
use plimsoll_engine::maintenance::{
    CommandRefusal, Driver, InvalidRequest, Maintenance, ReturnRefusal, UnreadableRecord, check_request, preview,
};
use plimsoll_engine::plan::{Cancellation, PlanRejection};
use plimsoll_engine::preflight::{MaintenanceInput, maintenance_preflight};
use plimsoll_engine::run::Run;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::domain::{MaintenanceCommand, MaintenanceRequest, Preflight};
use plimsoll_shared::ids::RunId;
use tokio::task::JoinHandle;

use self::driver::MaintenanceDriver;
pub use self::records::{MaintenanceCache, read_maintenances};
use super::{Audit, Executor, JournalHeaders, Lease, OldFenceDecisions, StartError};
use crate::random::random_hex;
use crate::tasks::blocking;

/// How long an operator's request waits for the lock, which a maintenance takes for a moment at each step.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Does the operator's work on a drained node. The error says how that failed.
pub type HandOverCommand = Arc<dyn Fn(Node) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// Resolves when this process stops driving a maintenance: it has ended, a problem has paused it, another process has
/// taken over, or this one is shutting down.
pub type MaintenanceTask = JoinHandle<Result<Maintenance, MaintenanceError>>;

/// How a process drives a maintenance.
#[derive(Clone)]
pub enum Takeover {
    Server,
    CommandLine(Option<HandOverCommand>),
}

#[derive(Debug, thiserror::Error)]
pub enum MaintenanceError {
    #[error("the request is not valid: {0}")]
    Invalid(#[from] InvalidRequest),
    #[error("there is no maintenance {0}; `plimsoll maintenance status` lists them")]
    Unknown(RunId),
    #[error(
        "the record of the maintenance {0} cannot be read: {1}. Use the release that wrote it, \
         or `nomad var purge plimsoll/maintenance/{0}`"
    )]
    Unreadable(RunId, UnreadableRecord),
    #[error("the maintenance {0} does not accept that: {1}")]
    Refused(RunId, CommandRefusal),
    #[error("another process has just taken over the maintenance {0}; `plimsoll maintenance status` shows it")]
    TakenOver(RunId),
    #[error(transparent)]
    NotReturned(#[from] ReturnRefusal),
    #[error("{0} is still ineligible; check it with `nomad node status`")]
    StillIneligible(String),
    #[error(transparent)]
    Start(#[from] StartError),
}

impl From<plimsoll_nomad::Error> for MaintenanceError {
    fn from(error: plimsoll_nomad::Error) -> Self {
        Self::Start(error.into())
    }
}

impl Executor {
    /// Checks a request against a new read of the cluster, without writing anything.
    pub async fn maintenance_preflight(&self, request: &MaintenanceRequest) -> Result<Preflight, MaintenanceError> {
        let (analysis, token, unfinished) = tokio::try_join!(
            self.read_with_fences(),
            async { Ok(self.api.token().await?) },
            self.unfinished_maintenances()
        )?;
        let cluster = analysis.cluster();
        check_request(request, cluster)?;
        cluster.check_plannable().map_err(|cause| StartError::from(PlanRejection::from(cause)))?;
        Ok(blocking(|| {
            maintenance_preflight(&MaintenanceInput {
                request,
                preview: &preview(&analysis, request, &self.limits, &Cancellation::default()),
                cluster,
                unfinished: &unfinished,
                token: &token,
                state_namespace: self.api.store().namespace(),
                now: self.clock.now(),
            })
        }))
    }

    /// Starts a maintenance, and returns once it is recorded. It continues even if the caller is cancelled.
    pub async fn start_maintenance(
        self: &Arc<Self>,
        request: MaintenanceRequest,
        owner: String,
        takeover: Takeover,
    ) -> Result<(RunId, MaintenanceTask), MaintenanceError> {
        let this = self.clone();
        self.detached(async move {
            let id = this.new_id("").map_err(StartError::from)?;
            let audit = Audit { run: Some(id.clone()), ..this.audit(&owner) };
            // The lock keeps two maintenances from passing the same pre-flight.
            let holder = format!("a new maintenance, started by {owner},");
            let created = this.with_lock(&holder, &audit, LOCK_TIMEOUT, async {
                let preflight = this.maintenance_preflight(&request).await?;
                if !preflight.ready {
                    return Err(StartError::NotReady(preflight.into()).into());
                }
                let mut maintenance = Maintenance::new(id.clone(), &owner, request, this.clock.now());
                maintenance.take_over(this.new_driver(&takeover)?, this.clock.now());
                this.create_record(maintenance, &audit).await
            });
            Ok((id.clone(), MaintenanceDriver::spawn(this.clone(), created.await?, takeover)))
        })
        .await
    }

    /// Applies an operator's command. A resume or a stop needs a process to carry it out, so if none is driving the
    /// maintenance, this one takes over, and the task is returned.
    pub async fn command_maintenance(
        self: &Arc<Self>,
        id: RunId,
        command: MaintenanceCommand,
        by: String,
        takeover: Takeover,
    ) -> Result<(Maintenance, Option<MaintenanceTask>), MaintenanceError> {
        let this = self.clone();
        self.detached(async move {
            let driver = this.new_driver(&takeover)?;
            let audit = Audit { run: Some(id.clone()), ..this.audit(&by) };
            let needs_driver = matches!(command, MaintenanceCommand::Resume { .. } | MaintenanceCommand::Stop);
            let apply = |maintenance: &mut Maintenance| {
                let now = this.clock.now();
                maintenance.command(&command, &by, now).map_err(|why| MaintenanceError::Refused(id.clone(), why))?;
                if needs_driver && !maintenance.is_driven(now) {
                    maintenance.take_over(driver.clone(), now);
                }
                Ok(())
            };
            let maintenance = this.update_record(&id, &audit, (&command).into(), apply).await?;
            let has_taken_over = maintenance.driver.as_ref() == Some(&driver);
            let task = has_taken_over.then(|| MaintenanceDriver::spawn(this.clone(), maintenance.clone(), takeover));
            Ok((maintenance, task))
        })
        .await
    }

    /// Takes over each maintenance whose server has gone, and finishes each stop that no process is carrying out.
    ///
    /// The server then writes with its own token. Writing a Variable takes fewer rights than draining a node, so a
    /// record alone is not enough: a drain's meta must confirm it.
    pub(super) async fn take_over_maintenances(self: &Arc<Self>, state: &RegionState) -> Result<(), MaintenanceError> {
        let is_abandoned = |maintenance: &Maintenance| {
            let was_served = maintenance.driver.as_ref().is_some_and(|driver| driver.is_server);
            let has_work = maintenance.stopped_by.is_some() || (was_served && maintenance.pause.is_none());
            has_work && !maintenance.is_over() && !maintenance.is_driven(self.clock.now())
        };
        let Some(analysis) = state.analysis.as_ref().filter(|_| !self.tasks.is_closed()) else { return Ok(()) };
        for seen in state.unfinished_maintenances().filter(|maintenance| is_abandoned(maintenance)).collect_vec() {
            let is_trusted = seen.stopped_by.is_some()
                || seen.is_confirmed_by_a_drain(analysis.cluster())
                || self.api.token().await?.acls_are_off;
            if !is_trusted {
                continue;
            }
            let driver = self.new_driver(&Takeover::Server)?;
            let take_over = |maintenance: &mut Maintenance| {
                let is_as_seen = (&maintenance.request, &maintenance.stopped_by) == (&seen.request, &seen.stopped_by);
                if is_as_seen && is_abandoned(maintenance) {
                    maintenance.take_over(driver.clone(), self.clock.now());
                }
                Ok(())
            };
            let maintenance = self.update_record(&seen.id, &audit_of(seen), "take_over", take_over).await?;
            if maintenance.driver.as_ref() == Some(&driver) {
                MaintenanceDriver::spawn(self.clone(), maintenance, Takeover::Server);
            }
        }
        Ok(())
    }

    fn new_driver(&self, takeover: &Takeover) -> Result<Driver, StartError> {
        Ok(Driver {
            id: random_hex::<8>()?,
            seen_at: Some(self.clock.now()),
            is_server: matches!(takeover, Takeover::Server),
            has_command: matches!(takeover, Takeover::CommandLine(Some(_))),
        })
    }

    async fn read_with_fences(&self) -> Result<Analysis, MaintenanceError> {
        let (mut cluster, journals) =
            tokio::try_join!(self.api.read_cluster(), JournalHeaders::read(self.api.store()))?;
        cluster.set_fences(journals.runs().flat_map(Run::fence_writes));
        Ok(self.analyse(cluster))
    }

    /// Does `work` under the region's lock, after cleaning up after any crashed run.
    async fn with_lock<T>(
        &self,
        holder: &str,
        audit: &Audit,
        timeout: Duration,
        work: impl Future<Output = Result<T, MaintenanceError>>,
    ) -> Result<T, MaintenanceError> {
        let mut lease = Lease::acquire(self.api.clone(), holder, audit.clone(), timeout).await?;
        let result = match self.clean_up(&mut lease, &OldFenceDecisions::new()).await {
            Ok(_) => work.await,
            Err(error) => Err(error.into()),
        };
        lease.release().await;
        result
    }

    /// Runs `work` to its end even if the caller is cancelled.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, MaintenanceError>> + Send + 'static,
    ) -> Result<T, MaintenanceError> {
        self.tasks.spawn(work).await.unwrap_or(Err(StartError::ShuttingDown.into()))
    }
}

fn audit_of(maintenance: &Maintenance) -> Audit {
    Audit {
        by: maintenance.owner.clone(),
        run: Some(maintenance.id.clone()),
        region: Some(maintenance.request.region.clone()),
    }
}

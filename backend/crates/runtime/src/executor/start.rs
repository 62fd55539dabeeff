//! Starts a run: checks the plan, runs the pre-flight, acquires the lock and writes the first journal entry.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::acl::Token;
use plimsoll_engine::plan::{Approved, PlanRejection};
use plimsoll_engine::preflight::{PreflightInput, groups_to_read, jobs_to_rehearse, preflight};
use plimsoll_engine::run::{CommandRequest, Run, RunOptions};
use plimsoll_shared::domain::{Pace, Plan, Preflight, PreflightTopic};
use plimsoll_shared::ids::{AllocId, RunId};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::journal::JournalWriter;
use super::{Audit, Executor, JournalHeaders, Lease, OldFenceDecisions, SHUTTING_DOWN, StartError, commands};
use crate::random::random_hex;
use crate::tasks::{blocking, supervise};

/// How long a new run waits for the paused run that it replaces to release the lock.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(20);

/// The options for starting a run.
#[derive(Clone, Default)]
pub struct StartOptions {
    pub owner: String,
    pub pace: Pace,
    pub unattended: bool,
    pub time_limit: Option<Duration>,
    /// A paused run to stop before this one starts.
    pub replaces: Option<RunId>,
    /// A maintenance chooses its run's ID, so that it can record the run before it starts.
    pub id: Option<RunId>,
}

struct CheckedPlan {
    approved: Approved,
    preflight: Preflight,
    token: Token,
    /// The run named by [`StartOptions::replaces`], if it is paused.
    replaced_run: Option<RunId>,
}

/// Clears the executor's active run when dropped, even after a panic. The recovery loop does nothing until then.
struct ActiveRunGuard<'a>(&'a Executor);

impl Drop for ActiveRunGuard<'_> {
    fn drop(&mut self) {
        self.0.active_run.send_replace(None);
    }
}

impl Executor {
    /// An ID that starts with the time, as in 20261225-094833, so that IDs sort by age.
    pub(super) fn new_id(&self, suffix: &str) -> Result<RunId, getrandom::Error> {
        let time: String = self.clock.now().rfc3339().replace('T', "-").replacen('-', "", 2).replace([':', 'Z'], "");
        Ok(RunId::from(&format!("{time}-{}{suffix}", random_hex::<2>()?)))
    }

    /// Checks a plan against a new read of the cluster, without writing anything.
    pub async fn preflight(&self, plan: Plan, start_options: &StartOptions) -> Result<Preflight, StartError> {
        Ok(self.check_plan(plan, start_options).await?.preflight)
    }

    async fn check_plan(&self, plan: Plan, start_options: &StartOptions) -> Result<CheckedPlan, StartError> {
        let store = self.api.store();
        let replaces = start_options.replaces.as_ref();
        let (mut cluster, token) = tokio::try_join!(self.api.read_cluster(), self.api.token())?;
        // Read the journals last, to see any run that has just made this plan out of date.
        let journals = JournalHeaders::read(store).await?;
        cluster.set_fences(journals.runs().flat_map(Run::fence_writes));
        let analysis = self.analyse(cluster);
        let approved = blocking(|| Approved::check(plan, &analysis, &self.limits));
        let active_run = journals.runs().find(|run| !run.is_over());
        let replaced_run = active_run.filter(|run| run.is_paused() && replaces == Some(&run.id));
        let approved = match (approved, active_run) {
            (Err(PlanRejection::Stale(_)), Some(active_run)) if replaced_run.is_none() => {
                Err(StartError::Busy(active_run.lock_holder_name()))?
            }
            (Err(PlanRejection::Stale(_)), None) if let Some(node) = analysis.cluster().fenced_nodes().next() => {
                Err(StartError::StillFenced(node.name.clone()))?
            }
            (approved, _) => approved?,
        };
        let (health, rehearsals) = tokio::join!(
            self.api.health_of(analysis.cluster(), groups_to_read(&approved, analysis.cluster())),
            self.api.rehearse(jobs_to_rehearse(&approved))
        );
        let input = PreflightInput {
            analysis: &analysis,
            health: &health,
            rehearsals: &rehearsals,
            reads_consul: self.api.reads_consul(),
            sync_status: &self.region.state().sync_status,
            token: &token,
            state_namespace: store.namespace(),
            active_run,
            replaces,
            pace: start_options.pace,
            now: self.clock.now(),
        };
        let preflight = blocking(|| preflight(&approved, &input));
        Ok(CheckedPlan { approved, preflight, token, replaced_run: replaced_run.map(|run| run.id.clone()) })
    }

    /// Returns the plan without the declined moves, and without the moves that depend on them.
    pub async fn remove_moves(&self, plan: Plan, declined: &[AllocId]) -> Result<Plan, StartError> {
        let cluster = self.api.read_cluster().await?;
        blocking(|| {
            let analysis = self.analyse(cluster);
            Ok(Approved::check(plan, &analysis, &self.limits)?.without(declined, &analysis, &self.limits))
        })
    }

    /// Starts a run, and returns once it is in the journal. The run continues even if the caller is cancelled.
    pub async fn start(
        self: &Arc<Self>,
        plan: Plan,
        start_options: StartOptions,
    ) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let this = self.clone();
        self.tasks
            .spawn(async move { this.start_run(plan, start_options).await })
            .await
            .unwrap_or(Err(StartError::ShuttingDown))
    }

    async fn start_run(
        self: Arc<Self>,
        plan: Plan,
        start_options: StartOptions,
    ) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let CheckedPlan { approved, preflight, token, replaced_run } = self.check_plan(plan, &start_options).await?;
        // Ignore a failed lock check: only trying to acquire the lock distinguishes a live run from a crashed one.
        if preflight.failures().any(|check| check.topic != PreflightTopic::Lock) {
            return Err(StartError::NotReady(preflight.into()));
        }
        let now = self.clock.now();
        let id = start_options.id.clone().map_or_else(|| self.new_id(""), Ok)?;
        let options = RunOptions {
            pace: start_options.pace,
            unattended: start_options.unattended,
            until: start_options.time_limit.map(|limit| now + limit),
            token_expires: token.expires.flatten(),
        };
        let mut run = Run::start(&approved, id.clone(), &start_options.owner, options, &self.limits, now);

        if let Some(paused) = &replaced_run {
            let request = CommandRequest::stop(format!("{} started a new plan", start_options.owner));
            // If this fails, the paused run keeps the lock, and acquiring it below reports the error.
            _ = self.deliver_command(paused, request, &start_options.owner).await;
        }
        let lock_timeout = if replaced_run.is_some() { HANDOVER_TIMEOUT } else { Duration::ZERO };
        let mut lease =
            Lease::acquire(self.api.clone(), &run.lock_holder_name(), Audit::of(&run), lock_timeout).await?;
        let journal = match self.open_journal(&mut run, &mut lease).await {
            Ok(journal) => journal,
            Err(error) => {
                lease.release().await;
                return Err(error);
            }
        };

        self.region.put_run(&run);
        self.active_run.send_replace(Some((id.clone(), lease.sender())));
        if self.tasks.is_closed() {
            self.stop_own_run(SHUTTING_DOWN);
        }
        let api = self.api.clone();
        let run_id = id.clone();
        let sender = lease.sender();
        let forwarder = move || commands::forward_stored_commands(api.clone(), run_id.clone(), sender.clone());
        let forwarder = AbortOnDropHandle::new(tokio::spawn(supervise("forwarding run commands", forwarder, drop)));
        let task = self.tasks.clone().spawn(async move {
            let guard = ActiveRunGuard(&self);
            let run = self.driver(journal, &mut lease, Audit::of(&run)).drive(run).await;
            drop((forwarder, guard));
            lease.release().await;
            run
        });
        Ok((id, task))
    }

    async fn open_journal(&self, run: &mut Run, lease: &mut Lease) -> Result<JournalWriter, StartError> {
        self.clean_up(lease, &OldFenceDecisions::new()).await?;
        self.prune(&Audit::of(run)).await;
        let mut journal = JournalWriter::new(self.api.clone(), 0, Audit::of(run))?;
        if self.tasks.is_closed() {
            return Err(StartError::ShuttingDown);
        }
        if lease.is_lost() {
            return Err(StartError::LockLost);
        }
        journal.save(run).await?;
        Ok(journal)
    }
}

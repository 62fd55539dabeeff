//! Starts a run: checks the plan, runs the pre-flight, acquires the lock and writes the first journal entry.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::acl::Token;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::plan::{Approved, Rejection};
use plimsoll_engine::preflight::{Circumstances, groups_to_read, preflight};
use plimsoll_engine::run::{Directive, Run, Terms};
use plimsoll_shared::domain::{Pace, Plan, Preflight, Topic};
use plimsoll_shared::ids::{AllocId, RunId};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::journal::Journal;
use super::{Audit, Decisions, Journals, Lease, Rebalancer, SHUTTING_DOWN, StartError, holder, orders};
use crate::random::random_hex;
use crate::tasks::{blocking, supervise};

/// How long a new run waits for the paused run that it replaces to release the lock.
const HANDOVER: Duration = Duration::from_secs(20);

/// The options for starting a run.
#[derive(Clone, Default)]
pub struct Launch {
    pub owner: String,
    pub pace: Pace,
    pub unattended: bool,
    pub time_limit: Option<Duration>,
    /// A paused run to stop before this one starts.
    pub replaces: Option<RunId>,
}

struct Cleared {
    approved: Approved,
    preflight: Preflight,
    token: Token,
    /// The run named by [`StartOptions::replaces`], if it is paused.
    predecessor: Option<RunId>,
}

/// Clears the executor's active run when dropped, even after a panic. The recovery loop does nothing until then.
struct Active<'a>(&'a Rebalancer);

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.active.send_replace(None);
    }
}

impl Rebalancer {
    /// Checks a plan against a new read of the cluster, without writing anything.
    pub async fn preflight(&self, plan: Plan, launch: &Launch) -> Result<Preflight, StartError> {
        Ok(self.clear(plan, launch).await?.preflight)
    }

    async fn clear(&self, plan: Plan, launch: &Launch) -> Result<Cleared, StartError> {
        let (store, replaces) = (self.control.store(), launch.replaces.as_ref());
        let (mut cluster, token) = tokio::try_join!(self.control.picture(), self.control.token())?;
        // Read the journals last, to see any run that has just made this plan out of date.
        let journals = Journals::read(store).await?;
        cluster.set_fences(journals.runs().flat_map(Run::fence_writes));
        let analysis = blocking(|| Analysis::new(cluster));
        let approved = blocking(|| Approved::check(plan, &analysis, &self.limits));
        let other = journals.runs().find(|run| !run.is_over());
        let predecessor = other.filter(|run| run.is_paused() && replaces == Some(&run.id));
        let approved = match (approved, other) {
            (Err(Rejection::Stale(_)), Some(other)) if predecessor.is_none() => Err(StartError::Busy(holder(other)))?,
            (Err(Rejection::Stale(_)), None) if let Some(node) = analysis.cluster().fenced_nodes().next() => {
                Err(StartError::Stranded(node.name.clone()))?
            }
            (approved, _) => approved?,
        };
        let health = self.control.health_of(analysis.cluster(), groups_to_read(&approved, analysis.cluster())).await;
        let circumstances = Circumstances {
            analysis: &analysis,
            health: &health,
            reads_consul: self.control.reads_consul(),
            feed: &self.region.situation().feed,
            token: &token,
            state_namespace: store.namespace(),
            other,
            replaces,
            pace: launch.pace,
            now: self.clock.now(),
        };
        let preflight = blocking(|| preflight(&approved, &circumstances));
        Ok(Cleared { approved, preflight, token, predecessor: predecessor.map(|run| run.id.clone()) })
    }

    /// Returns the plan without the declined moves, and without the moves that depend on them.
    pub async fn reduce(&self, plan: Plan, declined: &[AllocId]) -> Result<Plan, StartError> {
        let cluster = self.control.picture().await?;
        blocking(|| {
            let analysis = Analysis::new(cluster);
            Ok(Approved::check(plan, &analysis, &self.limits)?.without(declined, &analysis, &self.limits))
        })
    }

    /// Starts a run, and returns once it is in the journal. The run continues even if the caller is cancelled.
    pub async fn start(self: &Arc<Self>, plan: Plan, launch: Launch) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let this = self.clone();
        self.tasks.spawn(async move { this.launch(plan, launch).await }).await.unwrap_or(Err(StartError::Closing))
    }

    async fn launch(self: Arc<Self>, plan: Plan, launch: Launch) -> Result<(RunId, JoinHandle<Run>), StartError> {
        let Cleared { approved, preflight, token, predecessor } = self.clear(plan, &launch).await?;
        // Ignore a failed lock check: only trying to acquire the lock distinguishes a live run from a crashed one.
        if preflight.failures().any(|check| check.topic != Topic::Lock) {
            return Err(StartError::NotReady(preflight));
        }
        let now = self.clock.now();
        let time: String = now.rfc3339().replace('T', "-").replacen('-', "", 2).replace([':', 'Z'], "");
        let id = RunId::from(&format!("{time}-{}", random_hex::<2>()?));
        let terms = Terms {
            pace: launch.pace,
            unattended: launch.unattended,
            until: launch.time_limit.map(|limit| now + limit),
            token_expires: token.expires.flatten(),
        };
        let mut run = Run::start(&approved, id.clone(), &launch.owner, terms, &self.limits, now);

        if let Some(paused) = &predecessor {
            let directive = Directive::stop(format!("{} started a new plan", launch.owner));
            // If this fails, the paused run keeps the lock, and acquiring it below reports the error.
            _ = self.direct(paused, directive, &launch.owner).await;
        }
        let patience = if predecessor.is_some() { HANDOVER } else { Duration::ZERO };
        let mut lease = Lease::take(self.control.clone(), &holder(&run), Audit::of(&run), patience).await?;
        let journal = match self.open_journal(&mut run, &mut lease).await {
            Ok(journal) => journal,
            Err(error) => {
                lease.release().await;
                return Err(error);
            }
        };

        self.region.put_run(&run);
        self.active.send_replace(Some((id.clone(), lease.mailbox())));
        if self.tasks.is_closed() {
            self.stop_own_run(SHUTTING_DOWN);
        }
        let (control, relayed, mailbox) = (self.control.clone(), id.clone(), lease.mailbox());
        let relay = move || orders::relay(control.clone(), relayed.clone(), mailbox.clone());
        let relay = AbortOnDropHandle::new(tokio::spawn(supervise("forwarding run commands", relay, drop)));
        let driving = self.tasks.clone().spawn(async move {
            let active = Active(&self);
            let run = self.driver(journal, &mut lease, Audit::of(&run)).drive(run).await;
            drop((relay, active));
            lease.release().await;
            run
        });
        Ok((id, driving))
    }

    async fn open_journal(&self, run: &mut Run, lease: &mut Lease) -> Result<Journal, StartError> {
        self.clean_up(lease, &Decisions::new()).await?;
        self.prune(&Audit::of(run)).await;
        let mut journal = Journal::new(self.control.clone(), 0, Audit::of(run))?;
        if self.tasks.is_closed() {
            return Err(StartError::Closing);
        }
        if lease.is_lost() {
            return Err(StartError::LockLost);
        }
        journal.save(run).await?;
        Ok(journal)
    }
}

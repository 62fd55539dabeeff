//! Drives one maintenance: reads the cluster, asks the maintenance for its next step, saves that, and makes the write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::maintenance::{Action, HEARTBEAT_INTERVAL, Maintenance, Pause, RUN_ID_SUFFIX, Reading};
use plimsoll_engine::run::Run;
use plimsoll_nomad::Error;
use plimsoll_shared::domain::{Pace, RunCommand};
use plimsoll_shared::ids::RunId;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::hand_over::HandOvers;
use super::records::HEARTBEAT;
use super::return_to_service::object;
use super::{MaintenanceError, MaintenanceTask, Takeover, audit_of};
use crate::executor::{Audit, Executor, JournalCache, StartError, StartOptions};
use crate::tasks::blocking;

/// How often the record is read for an operator's command.
const COMMAND_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// While nothing changes, the pause between two reads of the cluster grows by this much, up to one of the limits.
const READ_DELAY_STEP: Duration = Duration::from_millis(250);
const MAX_READ_DELAY: Duration = Duration::from_secs(5);
const MAX_READ_DELAY_FOR_OPERATOR: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

type Result<T> = std::result::Result<T, MaintenanceError>;

pub struct MaintenanceDriver {
    executor: Arc<Executor>,
    id: RunId,
    driver_id: String,
    /// What was approved when this process took over. It acts on nothing else.
    approval: String,
    /// It took over only to carry out a stop.
    only_stops: bool,
    audit: Audit,
    journals: JournalCache,
    run: Option<JoinHandle<Run>>,
    hand_overs: HandOvers,
}

impl MaintenanceDriver {
    pub fn spawn(executor: Arc<Executor>, maintenance: Maintenance, takeover: Takeover) -> MaintenanceTask {
        let driver = Self {
            driver_id: maintenance.driver.as_ref().map(|driver| driver.id.clone()).unwrap_or_default(),
            approval: maintenance.approval_digest(),
            only_stops: maintenance.stopped_by.is_some(),
            audit: audit_of(&maintenance),
            id: maintenance.id,
            executor: executor.clone(),
            journals: JournalCache::default(),
            run: None,
            hand_overs: HandOvers::new(if let Takeover::CommandLine(command) = takeover { command } else { None }),
        };
        executor.tasks.spawn(driver.drive())
    }

    async fn drive(mut self) -> Result<Maintenance> {
        let heartbeat =
            send_heartbeats(self.executor.clone(), self.id.clone(), self.driver_id.clone(), self.audit.clone());
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(heartbeat));
        let mut delay = Duration::ZERO;
        while !self.executor.tasks.is_closed() {
            let began = Instant::now();
            match self.take_turn().await {
                Ok((maintenance, _)) if !self.is_mine(&maintenance) || maintenance.is_over() => {
                    return self.leave().await;
                }
                Ok((maintenance, has_changed)) => {
                    let limit =
                        if maintenance.awaits_operator() { MAX_READ_DELAY_FOR_OPERATOR } else { MAX_READ_DELAY };
                    delay = if has_changed {
                        Duration::ZERO
                    } else {
                        (delay + READ_DELAY_STEP).min(limit).max(4 * began.elapsed())
                    };
                    self.wait_for_news(&maintenance, delay).await;
                }
                Err(error) if is_permanent(&error) => return Err(error),
                Err(error) => {
                    tracing::warn!(maintenance = %self.id, "the maintenance cannot go on for now: {error}");
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
        self.leave().await
    }

    fn is_mine(&self, maintenance: &Maintenance) -> bool {
        is_driven_by(maintenance, &self.driver_id)
            && maintenance.approval_digest() == self.approval
            && (!self.only_stops || maintenance.stopped_by.is_some())
    }

    /// Changes the record if this process still drives it. After a problem it stops driving, so that whoever resumes
    /// the maintenance takes over, with their own token and consent.
    async fn update(&self, change: impl Fn(&mut Maintenance)) -> Result<Maintenance> {
        let apply = |maintenance: &mut Maintenance| {
            if self.is_mine(maintenance) {
                change(maintenance);
                let needs_operator =
                    matches!(maintenance.pause, Some(Pause::Problem(_))) && maintenance.stopped_by.is_none();
                if needs_operator && maintenance.run.is_none() && !self.hand_overs.is_running() {
                    maintenance.driver.iter_mut().for_each(|driver| driver.seen_at = None);
                }
            }
            Ok(())
        };
        self.executor.update_record(&self.id, &self.audit, "journal", apply).await
    }

    /// Lets another process take over at once. A run that a shutdown has stopped is no problem, and is planned again.
    async fn leave(mut self) -> Result<Maintenance> {
        let stopped_run = match self.run.take() {
            Some(task) if self.executor.tasks.is_closed() => task.await.ok().map(|run| run.id),
            _ => None,
        };
        if !self.executor.tasks.is_closed() {
            self.hand_overs.wait_for_all().await;
        }
        let release = |maintenance: &mut Maintenance| {
            maintenance.run.take_if(|run| Some(&*run) == stopped_run.as_ref());
            maintenance.driver.iter_mut().for_each(|driver| driver.seen_at = None);
        };
        self.update(release).await
    }

    /// Returns the maintenance after the turn, and whether it has changed.
    async fn take_turn(&mut self) -> Result<(Maintenance, bool)> {
        if self.hand_overs.collect_results() {
            self.update(|maintenance| self.hand_overs.record_results(maintenance, self.executor.clock.now())).await?;
            self.hand_overs.forget_results();
        }
        let before = self.executor.read_maintenance(&self.id).await?;
        if !self.is_mine(&before) || before.is_over() {
            return Ok((before, false));
        }
        let (next, action, analysis) = self.decide(&before).await?;
        let after = if action.needs_lock() {
            self.act_under_lock(&before).await?
        } else {
            self.act(&before, next, action).await?
        };
        if self.is_mine(&after) {
            self.hand_overs.start(&after, analysis.cluster());
        }
        let has_changed = after.revision != before.revision;
        Ok((after, has_changed))
    }

    async fn decide(&mut self, before: &Maintenance) -> Result<(Maintenance, Action, Analysis)> {
        let executor = self.executor.clone();
        let store = executor.api.store();
        // The journals come first, so that the cluster includes whatever a finished run has done.
        let changes = self.journals.refresh(store, &store.list().await?).await?;
        changes.runs.iter().for_each(|run| executor.region.put_run(run));
        changes.deleted.iter().for_each(|id| executor.region.remove_run(id));
        let runs = executor.region.state().runs;
        self.run.take_if(|task| task.is_finished());
        if self.run.is_none() && runs.values().any(|run| !run.is_over()) {
            // This fails unless the run's process has died. A command line has no recovery loop to notice that.
            _ = executor.recover(Duration::ZERO).await;
        }
        let mut cluster = executor.api.read_cluster().await?;
        cluster.set_fences(runs.values().flat_map(|run| run.fence_writes()));
        let health = executor.api.health_of(&cluster, before.groups_to_read(&cluster)).await;
        let new_run = executor.new_id(RUN_ID_SUFFIX).map_err(StartError::from)?;
        Ok(blocking(|| {
            let analysis = executor.analyse(cluster);
            let limits = &executor.limits;
            let reading = Reading {
                analysis: &analysis,
                health: &health,
                runs: &runs,
                limits,
                new_run: &new_run,
                now: executor.clock.now(),
            };
            let mut next = before.clone();
            let action = next.step(&reading);
            (next, action, analysis)
        }))
    }

    /// Decides again once it has the lock, because a run may have fenced a node in the meantime.
    async fn act_under_lock(&mut self, before: &Maintenance) -> Result<Maintenance> {
        let (executor, audit) = (self.executor.clone(), self.audit.clone());
        let holder = format!("the {} {}", before.options().kind.noun(), before.id);
        let work = async {
            match self.decide(before).await? {
                (next, action, _) if action.needs_lock() => self.act(before, next, action).await,
                _ => Ok(before.clone()),
            }
        };
        let clock = executor.clock;
        match executor.with_lock(&holder, &audit, Duration::ZERO, work).await {
            Err(MaintenanceError::Start(StartError::Busy(holder))) => {
                self.update(|maintenance| maintenance.on_locked(holder.clone(), clock.now())).await
            }
            Err(MaintenanceError::Start(error)) if !matches!(error, StartError::Nomad(_)) => {
                self.update(|maintenance| maintenance.on_write_failed(error.to_string(), true, clock.now())).await
            }
            result => result,
        }
    }

    /// Saves the step, and then performs its action. If an operator has changed the record meanwhile, it does neither.
    async fn act(&mut self, before: &Maintenance, next: Maintenance, action: Action) -> Result<Maintenance> {
        let is_current = AtomicBool::new(false);
        let save = |current: &mut Maintenance| {
            let is_unchanged = current.revision == before.revision && !self.executor.tasks.is_closed();
            is_current.store(is_unchanged, Ordering::Relaxed);
            if is_unchanged {
                let driver = current.driver.take();
                current.clone_from(&next);
                current.driver = driver;
            }
        };
        let saved = self.update(save).await?;
        if !is_current.into_inner() || !self.is_mine(&saved) {
            return Ok(saved);
        }
        let is_run = matches!(action, Action::StartRun(..));
        let Err(error) = self.perform(&saved, action).await else {
            return self.executor.read_maintenance(&self.id).await;
        };
        let is_refused = matches!(&error, MaintenanceError::Start(StartError::Nomad(cause)) if is_refusal(cause));
        let now = self.executor.clock.now();
        let failed = self.update(|maintenance| match &error {
            MaintenanceError::Start(StartError::Busy(holder)) => maintenance.on_locked(holder.clone(), now),
            _ if is_run && !is_refused => maintenance.on_run_not_started(error.to_string(), now),
            _ => maintenance.on_write_failed(error.to_string(), is_refused, now),
        });
        let failed = failed.await?;
        sleep(if failed.pause.is_none() { RETRY_INTERVAL } else { Duration::ZERO }).await;
        Ok(failed)
    }

    async fn perform(&mut self, maintenance: &Maintenance, action: Action) -> Result<()> {
        let Self { executor, audit, .. } = &*self;
        let api = &executor.api;
        match action {
            Action::Wait => {}
            Action::MakeIneligible(nodes) => {
                for node in &nodes {
                    let index = audit.write("make_ineligible", object(node), api.set_eligible(&node.id, false)).await?;
                    self.update(|maintenance| maintenance.on_made_ineligible(&node.id, index)).await?;
                }
            }
            Action::StartRun(id, plan) => {
                let options = StartOptions {
                    owner: format!("the {} {} of {}", maintenance.options().kind.noun(), self.id, maintenance.owner),
                    pace: Pace { parallel: Pace::MAX_PARALLEL, step: false },
                    unattended: true,
                    id: Some(id),
                    ..StartOptions::default()
                };
                self.run = Some(executor.start(*plan, options).await?.1);
            }
            Action::StopRun(id) => {
                let by = maintenance.stopped_by.as_deref().unwrap_or_default();
                // If this fails, the run is ending anyway, or the next turn tries again.
                _ = executor.send_command(&id, RunCommand::Stop, by).await;
            }
            Action::Drain { nodes, force } => {
                let mark = maintenance.drain_mark();
                for node in &nodes {
                    audit
                        .write(if force { "force" } else { "drain" }, object(node), api.drain(&node.id, &mark, force))
                        .await?;
                }
            }
            Action::CancelDrain(nodes) => {
                for node in &nodes {
                    audit.write("cancel_drain", object(node), api.cancel_drain(&node.id)).await?;
                }
            }
            Action::MakeEligible(node) => executor.make_eligible(&node, audit).await?,
        }
        Ok(())
    }

    /// Waits for `delay`, or until the record has changed or a run or a command has ended. While its own run is at
    /// work, there is little else to wait for.
    async fn wait_for_news(&self, maintenance: &Maintenance, delay: Duration) {
        let until =
            Instant::now() + if self.run.is_some() && !delay.is_zero() { MAX_READ_DELAY_FOR_OPERATOR } else { delay };
        while Instant::now() < until && !self.executor.tasks.is_closed() {
            sleep(COMMAND_POLL_INTERVAL.min(until - Instant::now())).await;
            let has_ended =
                self.run.as_ref().is_some_and(JoinHandle::is_finished) || self.hand_overs.has_finished_one();
            let current = self.executor.read_maintenance(&self.id).await;
            if has_ended || current.is_ok_and(|current| current.revision != maintenance.revision) {
                return;
            }
        }
    }
}

fn is_driven_by(maintenance: &Maintenance, id: &str) -> bool {
    maintenance.driver.as_ref().is_some_and(|driver| driver.id == id && driver.seen_at.is_some())
}

async fn send_heartbeats(executor: Arc<Executor>, id: RunId, driver_id: String, audit: Audit) {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let beat = |maintenance: &mut Maintenance| {
            if is_driven_by(maintenance, &driver_id) {
                maintenance.driver.iter_mut().for_each(|driver| driver.seen_at = Some(executor.clock.now()));
            }
            Ok(())
        };
        // A failure shows in the driver's own next turn.
        _ = executor.update_record(&id, &audit, HEARTBEAT, beat).await;
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Denied(..) | Error::Unauthenticated)
}

/// Whether this process can never go on, as when its token has been revoked.
fn is_permanent(error: &MaintenanceError) -> bool {
    match error {
        MaintenanceError::Start(StartError::Nomad(cause)) => is_refusal(cause),
        other => matches!(other, MaintenanceError::Unknown(_) | MaintenanceError::Unreadable(..)),
    }
}

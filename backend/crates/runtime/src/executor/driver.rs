//! The driver performs the actions that a run requests and reports their results. It makes no decisions itself.

use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_engine::run::{Action, ClusterReading, Observation, Run, Step, WriteError};
use plimsoll_nomad::{Error, Result};

use super::fence::{FenceWriter, HarmfulLifts};
use super::journal::JournalWriter;
use super::{Audit, Executor, Lease, OldFenceDecisions, pins};
use crate::tasks::blocking;

pub struct Driver<'a> {
    executor: &'a Executor,
    journal: JournalWriter,
    lease: &'a mut Lease,
    audit: Audit,
    /// The operator's decisions about old fences. Only recovery sets this and `harmful`.
    pub decisions: OldFenceDecisions,
    pub harmful: HarmfulLifts,
}

impl Executor {
    pub(super) fn driver<'a>(&'a self, journal: JournalWriter, lease: &'a mut Lease, audit: Audit) -> Driver<'a> {
        Driver {
            executor: self,
            journal,
            lease,
            audit,
            decisions: OldFenceDecisions::new(),
            harmful: HarmfulLifts::new(),
        }
    }
}

impl Driver<'_> {
    /// Drives the run until it is over, and returns its final state.
    pub async fn drive(mut self, mut run: Run) -> Run {
        while let Some(step) = run.next() {
            self.executor.region.put_run(&run);
            let observation = self.run_step(&mut run, step).await;
            blocking(|| run.observe(observation, self.executor.clock.now()));
        }
        if !self.journal.save_or_warn(&mut run).await {
            self.executor.journal_dirty.store(true, Ordering::Relaxed);
        }
        self.executor.region.put_run(&run);
        run
    }

    async fn run_step(&mut self, run: &mut Run, Step { delay, action }: Step) -> Observation {
        if let Some(interrupt) = self.lease.next_interrupt(Duration::ZERO).await {
            return Observation::Interrupted(interrupt);
        }
        if action.needs_journal() {
            if let Err(error) = self.journal.save(run).await {
                return Observation::JournalFailed(error.to_string());
            }
            self.executor.region.put_run(run);
        } else if !run.has_active_fence() {
            // While a fence keeps allocations off nodes, only writes wait for the journal, to keep the fence short.
            self.journal.save_or_warn(run).await;
        }
        match self.lease.next_interrupt(delay).await {
            Some(interrupt) => Observation::Interrupted(interrupt),
            None => self.perform(run, action).await,
        }
    }

    async fn perform(&self, run: &Run, action: Action) -> Observation {
        let api = &*self.executor.api;
        let audit = &self.audit;
        let Self { decisions, harmful, .. } = self;
        let fence = FenceWriter { api, audit, clock: self.executor.clock, nodes: &run.fence, decisions, harmful };
        let observation = match action {
            Action::ReadCluster => {
                self.read_cluster_and_health(run).await.map(|reading| Observation::Cluster(reading.into()))
            }
            Action::ReadHealth(cluster) => {
                Ok(Observation::Health(api.health_of(&cluster, run.groups_to_read(&cluster)).await))
            }
            Action::ReadJob(job) => api.job_allocs(&job).await.map(Observation::Job),
            Action::ReadPinnedJob(job) => api.pinned_job(&job).await.map(|job| Observation::PinnedJob(job.into())),
            Action::ReadBlocked(job) => api.is_blocked(&job).await.map(|blocked| Observation::Blocked { blocked }),
            Action::Fence => Ok(fence.set().await),
            Action::Lift => Ok(fence.lift().await),
            Action::Stop(job, alloc) => {
                let object =
                    format!("{} {alloc}", run.current().map(|record| record.planned.label()).unwrap_or_default());
                Ok(Observation::Stopped(audit.write("stop", object, api.stop(&job, &alloc)).await.map_err(write_error)))
            }
            Action::Pin(job, pin) => {
                let result = api.pin(&job, &pin).await;
                // A pin that fails its rehearsal is not sent.
                if !matches!(result, Ok(Err(_))) {
                    audit.record("pin", &job, &result);
                }
                Ok(Observation::Pinned(result.map_err(write_error)))
            }
            Action::Promote(job, deployment) => {
                let result = audit
                    .write("promote", format!("{job} {deployment}"), api.pause_and_promote(&job, &deployment))
                    .await;
                Ok(Observation::Promoted(result.map_err(write_error)))
            }
            Action::Restore(job, marker) => {
                Ok(Observation::Restored(pins::restore(api, audit, &job, &marker).await.map_err(write_error)))
            }
            Action::Evaluate(gap) => {
                let result = audit.write("evaluate", &gap.node, api.evaluate(&gap)).await;
                Ok(Observation::Evaluated(result.map_err(|error| error.to_string())))
            }
            Action::Wait => Ok(Observation::Waited),
        };
        observation.unwrap_or_else(|error| Observation::ReadFailed(error.to_string()))
    }

    async fn read_cluster_and_health(&self, run: &Run) -> Result<ClusterReading> {
        let cluster = self.executor.api.read_cluster().await?;
        let health = self.executor.api.health_of(&cluster, run.groups_to_read(&cluster)).await;
        Ok(ClusterReading { analysis: self.executor.analyse(cluster), health })
    }
}

fn write_error(error: Error) -> WriteError {
    if error.is_certainly_not_applied() {
        WriteError::Refused(error.to_string())
    } else {
        WriteError::Unanswered(error.to_string())
    }
}

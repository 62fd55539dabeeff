//! The driver performs the actions that a run requests and reports their results. It makes no decisions itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::run::{Action, JobAllocs, Observation, Picture, Run, Step, StopReply};
use plimsoll_nomad::Result;
use plimsoll_shared::ids::JobKey;

use super::fence::{Fence, HarmfulLifts};
use super::journal::Journal;
use super::{Audit, Decisions, Lease, Rebalancer};
use crate::tasks::blocking;

pub struct Driver<'a> {
    host: &'a Rebalancer,
    journal: Journal,
    lease: &'a mut Lease,
    audit: Audit,
    /// The operator's decisions about old fences. Only recovery sets this and `harmful`.
    pub decisions: Decisions,
    pub harmful: HarmfulLifts,
}

impl Rebalancer {
    pub(super) fn driver<'a>(&'a self, journal: Journal, lease: &'a mut Lease, audit: Audit) -> Driver<'a> {
        Driver { host: self, journal, lease, audit, decisions: Decisions::new(), harmful: HarmfulLifts::new() }
    }
}

impl Driver<'_> {
    /// Drives the run until it is over, and returns its final state.
    pub async fn drive(mut self, mut run: Run) -> Run {
        while let Some(step) = run.next() {
            self.host.region.put_run(&run);
            let observation = self.take(&mut run, step).await;
            blocking(|| run.observe(observation, self.host.clock.now()));
        }
        if !self.journal.save_or_warn(&mut run).await {
            self.host.is_in_arrears.store(true, Ordering::Relaxed);
        }
        self.host.region.put_run(&run);
        run
    }

    async fn take(&mut self, run: &mut Run, Step { pause, action }: Step) -> Observation {
        if let Some(message) = self.lease.message(Duration::ZERO).await {
            return Observation::Told(message);
        }
        if action.needs_journal() {
            if let Err(error) = self.journal.save(run).await {
                return Observation::JournalFailed(error.to_string());
            }
            self.host.region.put_run(run);
        } else if !run.is_behind_a_fence() {
            // While a fence keeps allocations off nodes, only writes wait for the journal, to keep the fence short.
            self.journal.save_or_warn(run).await;
        }
        match self.lease.message(pause).await {
            Some(message) => Observation::Told(message),
            None => self.act(run, action).await,
        }
    }

    async fn act(&self, run: &Run, action: Action) -> Observation {
        let (control, audit) = (&*self.host.control, &self.audit);
        let Self { decisions, harmful, .. } = self;
        let fence = Fence { control, audit, clock: self.host.clock, posts: &run.fence, decisions, harmful };
        let read = match action {
            Action::Look => self.look(run).await.map(|picture| Observation::Picture(picture.into())),
            Action::ReadHealth(cluster) => {
                Ok(Observation::Health(control.health_of(&cluster, run.groups_to_read(&cluster)).await))
            }
            Action::Read(job) => self.read(&job).await.map(Observation::Job),
            Action::ReadQueue(job) => control.is_blocked(&job).await.map(|blocked| Observation::Queue { blocked }),
            Action::Fence => Ok(fence.raise().await),
            Action::Lift => Ok(fence.lift().await),
            Action::Stop(job, alloc) => {
                let object = format!("{} {alloc}", run.current().map(|it| it.planned.label()).unwrap_or_default());
                Ok(Observation::Stopped(match audit.write("stop", object, control.stop(&job, &alloc)).await {
                    Ok(index) => StopReply::Accepted(index),
                    Err(error) if error.is_refusal() => StopReply::Refused(error.to_string()),
                    Err(error) => StopReply::Lost(error.to_string()),
                }))
            }
            Action::Evaluate(gap) => {
                let result = audit.write("evaluate", &gap.node, control.evaluate(&gap)).await;
                Ok(Observation::Evaluated(result.map_err(|error| error.to_string())))
            }
            Action::Rest => Ok(Observation::Rested),
        };
        read.unwrap_or_else(|error| Observation::ReadFailed(error.to_string()))
    }

    async fn look(&self, run: &Run) -> Result<Picture> {
        let cluster = self.host.control.picture().await?;
        let health = self.host.control.health_of(&cluster, run.groups_to_read(&cluster)).await;
        Ok(Picture { analysis: blocking(|| Analysis::new(cluster)), health })
    }

    /// Reads a job's allocations and then the job, so that the job includes any change that the allocations show.
    async fn read(&self, job: &JobKey) -> Result<JobAllocs> {
        let allocs = self.host.control.allocs(job).await?;
        Ok(JobAllocs { allocs, job: self.host.control.job(job).await?.map(Arc::new) })
    }
}

//! Does what a run asks, and tells it what happened. Every decision is the run's.

use plimsoll_shared::analysis::Analysis;
use plimsoll_shared::run::{Action, Observation, Run, Step, StopReply};
use tokio::sync::watch;
use tokio::time::timeout;

use super::journal::Journal;
use super::{Control, fence};
use crate::clock::Clock;
use crate::region::Region;

pub struct Driver<'a> {
    pub control: &'a dyn Control,
    pub region: &'a Region,
    pub clock: Clock,
    pub journal: Journal,
    pub brake: watch::Receiver<Option<String>>,
}

impl Driver<'_> {
    /// Returns the run once it is over.
    pub async fn drive(mut self, mut run: Run) -> Run {
        let mut braked = false;
        while let Some(Step { pause, action }) = run.next() {
            let pulled = timeout(pause, self.brake.wait_for(|why| why.is_some() && !braked)).await;
            let observation = match pulled.ok().and_then(|why| why.ok()?.clone()) {
                Some(why) => {
                    braked = true;
                    Observation::Interrupted(why)
                }
                None => self.journal_then_act(&mut run, action).await,
            };
            run.observe(observation, self.clock.now());
            self.region.put_run(&run);
        }
        self.journal.save_or_warn(&mut run).await;
        run
    }

    async fn journal_then_act(&mut self, run: &mut Run, action: Action) -> Observation {
        if action.needs_journal() {
            if let Err(error) = self.journal.save(run).await {
                return Observation::JournalFailed(error.to_string());
            }
            self.region.put_run(run);
        } else if !run.is_behind_a_fence() {
            self.journal.save_or_warn(run).await;
        }
        self.act(run, action).await
    }

    async fn act(&self, run: &Run, action: Action) -> Observation {
        let control = self.control;
        let read = match action {
            Action::Look => {
                control.picture().await.map(|cluster| Observation::Picture(Box::new(Analysis::new(cluster))))
            }
            Action::Read(job) => control.activity(&job).await.map(Observation::Job),
            Action::Fence => Ok(fence::raise(control, run).await),
            Action::Lift => Ok(fence::lift(control, run).await),
            Action::Stop(job, alloc) => {
                Ok(Observation::Stopped(match audited(run, "stop", alloc.as_str(), control.stop(&job, &alloc)).await {
                    Ok(index) => StopReply::Accepted(index),
                    Err(error) if error.is_refusal() => StopReply::Refused(error.to_string()),
                    Err(error) => StopReply::Lost(error.to_string()),
                }))
            }
            Action::Evaluate(gap) => {
                let result = audited(run, "evaluate", &gap.node, control.evaluate(&gap)).await;
                Ok(Observation::Evaluated(result.map_err(|error| error.to_string())))
            }
        };
        read.unwrap_or_else(|error| Observation::ReadFailed(error.to_string()))
    }
}

/// Makes a write, and leaves a line in the log that says who wanted it and how it went.
pub async fn audited<T>(
    run: &Run,
    write: &str,
    object: &str,
    call: impl Future<Output = crate::nomad::Result<T>>,
) -> crate::nomad::Result<T> {
    let result = call.await;
    let error = result.as_ref().err().map(ToString::to_string);
    tracing::info!(target: "audit", run = %run.id, owner = run.owner, region = run.region, write, object, error);
    result
}

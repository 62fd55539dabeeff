//! Asks Nomad to re-evaluate system jobs. That can stop allocations, so it is previewed, checked and locked like a run.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_engine::reevaluate::{self, ReevaluationError};
use plimsoll_shared::domain::{ReevaluationPreview, SubmittedEvaluation};
use plimsoll_shared::ids::{JobKey, RunId};
use tokio::time::{Instant, sleep};

use super::{Audit, Executor, JournalHeaders, Lease, StartError};
use crate::tasks::blocking;

const PENDING: &str = "pending";
/// How long the lock is kept while waiting for Nomad to process the evaluations.
const EVALUATION_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum EvaluateError {
    #[error(transparent)]
    Rejected(#[from] ReevaluationError),
    #[error("the run {0} is not over; wait for it to end, or if it has crashed, run `plimsoll recover`")]
    Running(RunId),
    #[error("{job} may not have been evaluated: {cause}{}", already_evaluated(done))]
    Nomad { job: JobKey, cause: plimsoll_nomad::Error, done: Vec<SubmittedEvaluation> },
    #[error(transparent)]
    Start(#[from] StartError),
}

fn already_evaluated(done: &[SubmittedEvaluation]) -> String {
    if done.is_empty() {
        return String::new();
    }
    format!(". Evaluated before that: {}", done.iter().map(|evaluation| &evaluation.key).join(", "))
}

impl Executor {
    /// Evaluates the approved jobs. This completes and releases the lock even if the caller is cancelled.
    pub async fn evaluate(
        self: &Arc<Self>,
        approved: ReevaluationPreview,
        owner: String,
    ) -> Result<Vec<SubmittedEvaluation>, EvaluateError> {
        let this = self.clone();
        let task = self.tasks.spawn(async move {
            let holder = format!("an evaluation, asked for by {owner},");
            let audit = this.audit(&owner);
            let lease = Lease::acquire(this.api.clone(), &holder, audit.clone(), Duration::ZERO).await?;
            let evaluations = this.evaluate_locked(&approved, &audit).await;
            lease.release().await;
            evaluations
        });
        task.await.unwrap_or(Err(StartError::ShuttingDown.into()))
    }

    async fn evaluate_locked(
        &self,
        approved: &ReevaluationPreview,
        audit: &Audit,
    ) -> Result<Vec<SubmittedEvaluation>, EvaluateError> {
        let read = async { tokio::try_join!(JournalHeaders::read(self.api.store()), self.api.read_cluster()) };
        let (journals, cluster) = read.await.map_err(StartError::from)?;
        if let Some(run) = journals.runs().find(|run| !run.is_over()) {
            return Err(EvaluateError::Running(run.id.clone()));
        }
        blocking(|| reevaluate::check(approved, &self.analyse(cluster)))?;

        let mut done = Vec::new();
        for job in approved.jobs.iter().map(|job| job.key.clone()).unique().collect_vec() {
            self.region.note_evaluation(&job, &audit.by);
            match audit.write("evaluate", &job, self.api.evaluate_job(&job)).await {
                Ok(id) => done.push(SubmittedEvaluation { key: job, id, status: PENDING.to_owned() }),
                Err(cause) => return Err(EvaluateError::Nomad { job, cause, done }),
            }
        }
        let until = Instant::now() + EVALUATION_TIMEOUT;
        for SubmittedEvaluation { key, id, status } in &mut done {
            while *status == PENDING && Instant::now() < until {
                match self.api.evaluation_status(key, id).await {
                    Ok(read) if read != PENDING => *status = read,
                    _ => sleep(POLL_INTERVAL).await,
                }
            }
        }
        Ok(done)
    }
}

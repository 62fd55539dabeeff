//! Restarts background tasks that panic, and keeps long computations from blocking tokio's worker threads.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::{JoinError, block_in_place};
use tokio::time::{sleep, timeout};

/// The delay before the first restart. It doubles with each further failure, up to [`MAX_RESTART_DELAY`].
const MIN_RESTART_DELAY: Duration = Duration::from_secs(1);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(16);
/// A restarted task counts as healthy again once it has run for this long.
pub const MIN_HEALTHY_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskOutcome {
    Failed,
    Recovered,
}

/// Runs a task that should never end, and restarts it whenever it panics or returns.
pub async fn supervise<F: Future>(name: &str, start: impl Fn() -> F, report: impl Fn(TaskOutcome)) {
    let mut last_delay = None;
    loop {
        let mut task = pin!(catch_panic(async { drop(start().await) }));
        if timeout(MIN_HEALTHY_TIME, &mut task).await.is_err() {
            if last_delay.take().is_some() {
                tracing::info!(task = name, "a background task has recovered");
                report(TaskOutcome::Recovered);
            }
            task.await;
        }
        tracing::error!(task = name, "a background task has failed, and will be restarted; please report this bug");
        report(TaskOutcome::Failed);
        let delay = last_delay.map_or(MIN_RESTART_DELAY, |last| MAX_RESTART_DELAY.min(2 * last));
        last_delay = Some(delay);
        sleep(delay).await;
    }
}

/// Awaits a future, and returns `None` if it panics. The panic hook has already printed the cause.
pub async fn catch_panic<F: Future>(work: F) -> Option<F::Output> {
    AssertUnwindSafe(work).catch_unwind().await.ok()
}

/// Returns a subtask's result, or `None` if it was cancelled. If it panicked, the panic continues in the caller.
pub fn propagate_panic<T>(joined: Result<T, JoinError>) -> Option<T> {
    match joined.map_err(JoinError::try_into_panic) {
        Err(Ok(panic)) => resume_unwind(panic),
        other => other.ok(),
    }
}

/// Runs a computation whose cost grows with the cluster. Meanwhile tokio moves this worker's other tasks, such as the
/// renewal of the run lock, to another thread.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => block_in_place(work),
        // `block_in_place` panics on a single-threaded runtime, which tests with paused time use.
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_or_returns_is_restarted_with_backoff() {
        let started_at = Instant::now();
        let starts = Cell::new(0);
        let reports = RefCell::new(Vec::new());
        let start = || async {
            match starts.replace(starts.get() + 1) {
                0 => panic!("a bug"),
                1 => {}
                2 => drop(propagate_panic::<()>(tokio::spawn(async { panic!("a bug in a subtask") }).await)),
                _ => std::future::pending().await,
            }
        };
        let report = |outcome| reports.borrow_mut().push((started_at.elapsed().as_secs(), outcome));
        assert!(timeout(10 * MIN_HEALTHY_TIME, supervise("test", start, report)).await.is_err());
        assert_eq!(
            reports.take(),
            [
                (0, TaskOutcome::Failed),
                (1, TaskOutcome::Failed),
                (3, TaskOutcome::Failed),
                (37, TaskOutcome::Recovered)
            ]
        );
    }
}

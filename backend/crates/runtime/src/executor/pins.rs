//! Restores the jobs that still have a pin, although no run is attending to it. This needs no journal.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::PinMarker;
use plimsoll_engine::run::{JobAllocs, Run};
use plimsoll_nomad::{Error, Result};
use plimsoll_shared::ids::JobKey;
use tokio::time::{Instant, sleep};

use super::lease::RECOVERY_HOLDER;
use super::{Audit, ClusterApi, Executor, Lease, OldFenceDecisions, StartError};

/// How long a promoted pin is left for Nomad to stop the old allocations.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// How often a job is restored, if it is changed each time and keeps its pin.
const MAX_ATTEMPTS: usize = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Executor {
    /// Restores every pinned job, and returns them. Holding the lock proves that no run is attending to them.
    pub async fn restore_pins(&self, lock_timeout: Duration) -> Result<Vec<JobKey>, StartError> {
        let audit = self.audit(RECOVERY_HOLDER);
        let mut lease = Lease::acquire(self.api.clone(), RECOVERY_HOLDER, audit.clone(), lock_timeout).await?;
        // A crashed run restores its own jobs first, so that its result is right. `recover` reports any problem with
        // it.
        _ = self.clean_up(&mut lease, &OldFenceDecisions::new()).await;
        let restored = self.restore_pinned_jobs(&lease, &audit).await;
        // This updates the journals of the runs that gave up on a pin.
        _ = self.clean_up(&mut lease, &OldFenceDecisions::new()).await;
        lease.release().await;
        restored
    }

    async fn restore_pinned_jobs(&self, lease: &Lease, audit: &Audit) -> Result<Vec<JobKey>, StartError> {
        let pinned = self.api.read_cluster().await?.pinned_jobs().map(|(job, _)| job.key.clone()).collect_vec();
        let mut first_error = None;
        for job in &pinned {
            if lease.is_lost() {
                return Err(StartError::LockLost);
            }
            if let Err(cause) = restore_leftover(&*self.api, audit, job).await {
                first_error.get_or_insert(StartError::StillPinned { job: job.clone(), cause });
            }
        }
        first_error.map_or(Ok(pinned), Err)
    }
}

/// Restores a job until a read shows no pin. Returns why that failed.
async fn restore_leftover(api: &(dyn ClusterApi + 'static), audit: &Audit, job: &JobKey) -> Result<(), String> {
    let began = Instant::now();
    let mut attempts = 0;
    let mut last_error = None;
    loop {
        let current = api.pinned_job(job).await.map_err(|error| error.to_string())?;
        let Some(marker) = current.marker() else { return Ok(()) };
        if current.awaits_stops() {
            if began.elapsed() > STOP_TIMEOUT {
                return Err("Nomad has not stopped the allocations that were replaced".to_owned());
            }
        } else if attempts == MAX_ATTEMPTS {
            return Err(last_error.unwrap_or_else(|| "somebody else keeps changing it".to_owned()));
        } else {
            attempts += 1;
            last_error = restore(api, audit, job, &marker).await.err().map(|error| error.to_string());
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Undoes a pin. Returns false if the job has none, or if somebody else has just registered a version.
pub async fn restore(api: &dyn ClusterApi, audit: &Audit, job: &JobKey, marker: &PinMarker) -> Result<bool> {
    let result = api.restore(job, marker).await;
    if result != Ok(false) {
        audit.record("restore", job, &result);
    }
    result.or_else(|error| if error == Error::Conflict { Ok(false) } else { Err(error) })
}

/// Reads the jobs that a run has left pinned, and returns those that no longer have its pin.
pub async fn restored_since(api: &(dyn ClusterApi + 'static), run: &Run) -> Vec<(JobKey, JobAllocs)> {
    let mut restored = Vec::new();
    for job in &run.left_pinned {
        if let Ok(current) = api.job_allocs(job).await
            && current.job.as_ref().and_then(|job| job.pin_marker()).is_none_or(|marker| marker.run != run.id)
        {
            restored.push((job.clone(), current));
        }
    }
    restored
}

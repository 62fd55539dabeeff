//! Restores the jobs that still have a pin, although no run is attending to it. This needs no journal.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::PinMarker;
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
        let restored = self.restore_pinned_jobs(&lease, &audit).await;
        // This only updates the journals of runs that gave up on a pin. Recovery reports any problem with them.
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

/// Whether all of these jobs are free of pins now.
pub async fn are_restored(api: &dyn ClusterApi, jobs: &[JobKey]) -> bool {
    for key in jobs {
        if !api.job(key).await.is_ok_and(|job| job.is_none_or(|job| job.pin_marker().is_none())) {
            return false;
        }
    }
    true
}

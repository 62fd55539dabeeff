//! The requests of a start-first move: rehearse a pin, register it, promote it, and restore the job.
//!
//! These are the only requests that hold a whole job. Each reads it, sends it back with a few changes, and drops it.

mod raw_job;
mod rehearsal;
#[cfg(test)]
mod tests;

use plimsoll_cluster::model::{Pin, PinMarker, RehearsalProblem};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::url_encode;
use serde::de::IgnoredAny;
use serde_json::json;

use self::raw_job::{RawJob, RawSubmission, RawVersions};
use crate::client::OrNotFound;
use crate::wire::wire;
use crate::{Client, Error, Result};

const REGISTER_JOB: &str = "submit-job, and the right to mount the job's volumes (deploy/start-first.policy.hcl)";

wire! {
    struct RegisterResponse {
        job_modify_index: u64,
    }
}

impl Client {
    /// Checks with `job plan` that this version of the job can be registered again without any effect.
    pub async fn rehearse_restore(&self, key: &JobKey, version: u64) -> Result<Result<(), RehearsalProblem>> {
        match self.raw_job(key).await?.filter(|job| job.version() == version) {
            Some(job) => self.check_restore(key, &job).await,
            None => Ok(Err(RehearsalProblem::JobChanged)),
        }
    }

    /// Registers a pin, unless `job plan` shows that it or the restore would do more than start the canaries.
    pub async fn pin_job(&self, key: &JobKey, pin: &Pin) -> Result<Result<(), RehearsalProblem>> {
        let Some(job) = self.raw_job(key).await?.filter(|job| job.version() == pin.marker.version) else {
            return Ok(Err(RehearsalProblem::JobChanged));
        };
        let pinned = job.pinned(pin);
        let rehearsals = [self.check_restore(key, &job).await?, self.check_pin(key, &pinned, pin).await?];
        if let Some(problem) = rehearsals.into_iter().find_map(Result::err) {
            return Ok(Err(problem));
        }
        match self.register(key, &pinned, job.modify_index()).await {
            Err(Error::Conflict) => Ok(Err(RehearsalProblem::JobChanged)),
            result => result.map(Ok),
        }
    }

    /// Pauses a deployment, and then promotes its canaries. If it were not paused, Nomad would go on to replace the
    /// allocations that stay on the sources.
    pub async fn pause_and_promote(&self, key: &JobKey, deployment: &str) -> Result<()> {
        let id = url_encode(deployment);
        let pause = self.put(
            &format!("deployment/pause/{id}"),
            "submit-job",
            &json!({"DeploymentID": deployment, "Pause": true}),
        );
        pause.with_param("namespace", &key.namespace).read::<IgnoredAny>().await?;
        let promote = self.put(
            &format!("deployment/promote/{id}"),
            "submit-job",
            &json!({"DeploymentID": deployment, "All": true}),
        );
        promote.with_param("namespace", &key.namespace).read::<IgnoredAny>().await.map(drop)
    }

    /// Registers the job's latest version without this pin. Returns false if there was nothing to undo.
    ///
    /// If a deployment succeeds just after somebody has registered a newer version, Nomad makes the deployment's
    /// version the current one again. If that was the pin or its restore, this puts the newer version back.
    pub async fn restore_job(&self, key: &JobKey, marker: &PinMarker) -> Result<bool> {
        let Some(current) = self.raw_job(key).await? else { return Ok(false) };
        let versions = self.raw_versions(key).await?;
        let Some(latest) = version_to_restore(&current, &versions, marker) else { return Ok(false) };
        let Some(restored) = latest.unpinned(&versions) else {
            let text =
                format!("version {} is no longer in the job's history; run the job's file again", marker.version);
            return Err(Error::Status { status: 404, text });
        };
        self.register(key, &restored, current.modify_index()).await.map(|()| true)
    }

    /// Registers a job in place of the version whose `JobModifyIndex` is `replaces`. Fails with a conflict if somebody
    /// else has registered one since.
    async fn register(&self, key: &JobKey, job: &RawJob, replaces: u64) -> Result<()> {
        let index = self.register_if_current(key, job, replaces).await?;
        // Before Nomad 2.0.1, two registrations at the same moment can both pass the index check.
        let versions = self.raw_versions(key).await.map_err(|error| Error::Unreadable(error.to_string()))?;
        let overwritten =
            versions.iter().filter(|other| other.modify_index() > replaces && other.modify_index() < index);
        match overwritten.max_by_key(|other| other.modify_index()) {
            Some(other) => self.register_if_current(key, &other.cleaned(), index).await.and(Err(Error::Conflict)),
            None => Ok(()),
        }
    }

    /// Registers a job with the source of the version that it was made from, and returns its `JobModifyIndex`.
    async fn register_if_current(&self, key: &JobKey, job: &RawJob, replaces: u64) -> Result<u64> {
        let source = self.job_request(key, "/submission").with_param("version", &job.version().to_string());
        let source = source.read::<RawSubmission>().await.none_if_not_found()?;
        let request = self.put("jobs", REGISTER_JOB, &job.register_request(source, replaces));
        let reply = request.with_param("namespace", &key.namespace).read::<RegisterResponse>().await;
        Ok(reply.map_err(without_job_text)?.job_modify_index)
    }

    async fn raw_job(&self, key: &JobKey) -> Result<Option<RawJob>> {
        // Nomad would take the end of an ID with a slash for a route. See `Client::job`.
        if key.job.contains('/') {
            return Ok(self.raw_versions(key).await?.into_iter().next());
        }
        self.job_request(key, "").read().await.none_if_not_found()
    }

    /// The versions of a job that Nomad keeps, newest first.
    async fn raw_versions(&self, key: &JobKey) -> Result<Vec<RawJob>> {
        let versions = self.job_request(key, "/versions").read::<RawVersions>().await.none_if_not_found()?;
        Ok(versions.and_then(|found| found.versions).unwrap_or_default())
    }
}

/// The version to register again, without any pin, if the pin with this marker or its restore has to be undone.
fn version_to_restore<'a>(current: &'a RawJob, versions: &'a [RawJob], marker: &PinMarker) -> Option<&'a RawJob> {
    let hidden =
        versions.iter().filter(|job| job.modify_index() > current.modify_index()).max_by_key(|job| job.modify_index());
    match current.marker() {
        // A run that has stalled and lost its lock must not undo the pin of the next run.
        Some(found) => (found == *marker).then(|| hidden.unwrap_or(current)),
        None => hidden.filter(|_| current.version() == marker.restored_version()),
    }
}

/// Replaces the text of an error about a job that was sent to Nomad, because Nomad may quote any part of the job.
fn without_job_text(error: Error) -> Error {
    const SAFE_PHRASES: [&str; 4] = [
        "No cluster leader",
        "leadership lost",
        "Job registration, dispatch, and scale are disabled",
        "missing Vault token",
    ];
    let Error::Status { status, text } = error else { return error };
    if text.contains("Enforcing job modify index") {
        return Error::Conflict;
    }
    let phrase = SAFE_PHRASES.into_iter().find(|phrase| text.contains(phrase));
    Error::Status {
        status,
        text: phrase
            .unwrap_or("the reason may quote the job, so it is not shown; try `nomad job plan` with the job's file")
            .to_owned(),
    }
}

//! Reads the data that is fetched only while a page shows it: resource usage and placement scores.

use std::time::Duration;

use plimsoll_cluster::usage::readings::{Probe, Sample};
use plimsoll_shared::text::url_encode;
use serde::de::DeserializeOwned;

use crate::client::Request;
use crate::reads::{NODE_READ, READ_JOB};
use crate::wire::{WireAllocStats, WireHostStats, WireScores};
use crate::{Client, Error, Result};

/// Without this timeout, a request to a frozen Nomad client would take half a minute.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct ProbeResult {
    pub sample: Sample,
    /// No answer came at all, so polling this probe again is expensive.
    pub timed_out: bool,
}

impl Client {
    /// Reads one probe. An error becomes a [`Sample::Failed`] with a message for the page.
    pub async fn probe(self, probe: Probe) -> ProbeResult {
        let result = match &probe {
            Probe::Host(id) => {
                let request = self.get("client/stats", NODE_READ).with_param("node_id", id.as_str());
                read_sample::<WireHostStats>(request).await
            }
            Probe::Alloc(id) => {
                let request = self.get(&format!("client/allocation/{}/stats", url_encode(id.as_str())), READ_JOB);
                read_sample::<WireAllocStats>(request).await
            }
            Probe::Scores(id) => {
                let request = self.get(&format!("allocation/{}", url_encode(id.as_str())), READ_JOB);
                read_sample::<WireScores>(request).await
            }
        };
        let timed_out = matches!(result, Err(Error::NoAnswer { .. }));
        let failure = |error| match (&probe, error) {
            (Probe::Host(_) | Probe::Alloc(_), Error::NoAnswer { .. }) => "the client does not answer".into(),
            // The error text of a broken connection varies between calls, so a fixed message replaces it.
            (Probe::Host(_), Error::NotFound | Error::Status { status: 500, .. }) => {
                "Nomad's servers cannot reach the client".into()
            }
            (Probe::Alloc(_), Error::NotFound) => "the client does not have the allocation".into(),
            (Probe::Scores(_), Error::NotFound) => "Nomad has garbage-collected the allocation".into(),
            (_, error) => error.to_string().into(),
        };
        ProbeResult { sample: result.unwrap_or_else(|error| Sample::Failed(failure(error))), timed_out }
    }
}

async fn read_sample<W: DeserializeOwned + Into<Sample>>(request: Request<'_>) -> Result<Sample> {
    request.relayed().with_timeout(PROBE_TIMEOUT).read::<W>().await.map(W::into)
}

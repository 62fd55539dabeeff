//! Subscribes to Nomad's event stream and decodes it. A stream can be denied, overrun or dead while its socket looks
//! healthy, so only heartbeats prove that it works.

use std::time::Duration;

use plimsoll_cluster::model::Deployment;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::SharedPaths;
use crate::client::MAX_RESPONSE_BYTES;
use crate::reads::READ_JOB;
use crate::wire::{
    self, EvaluationState, JobPayload, Wire, WireAlloc, WireDeployment, WireEvaluation, WireJob, WireNode,
};
use crate::{AllocRecord, Client, Decoded, Error, NodeRecord, Result, json};

/// Nomad sends the first heartbeat immediately. Since 1.11.2, it denies a subscription by sending nothing.
const FIRST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(3);
/// Nomad sends a heartbeat every 30 s.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(40);
/// With an index in the future, Nomad replays only its last entry. With zero, it would replay its entire buffer.
const FUTURE_INDEX: &str = "9223372036854775807";
const TOPICS: [&str; 5] = ["Node", "Allocation", "Job", "Evaluation", "Deployment"];
const ALLOC_WRITE_TYPES: [&str; 5] = [
    "PlanResult",
    "AllocationUpdated",
    "AllocationUpdateDesiredStatus",
    "DeploymentAllocHealth",
    "DeploymentPromotion",
];
/// How long to wait for Nomad to replay its buffered events.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct EventStream {
    response: reqwest::Response,
    buffer: Vec<u8>,
    address: String,
    shared_paths: SharedPaths,
}

/// The events of one Raft entry. A heartbeat is a batch without events.
#[derive(Clone, Debug, Default)]
pub struct EventBatch {
    pub index: u64,
    pub events: Vec<Event>,
    /// This type of write raises the index of the allocations table, even if it contains no allocation.
    pub bumps_alloc_index: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    Node(Decoded<Box<NodeRecord>>),
    Alloc(Decoded<Box<AllocRecord>>),
    /// If `deregistered` is set, the job may have been purged, even though the payload shows it as running.
    Job {
        job: Box<Decoded<JobPayload>>,
        deregistered: bool,
    },
    Evaluation(Decoded<(String, EvaluationState)>),
    Deployment(Decoded<Deployment>),
}

impl Client {
    /// Opens the event stream. Returns `None` if Nomad answers but does not stream, because its event broker is off or
    /// the token is missing a permission.
    pub async fn subscribe(&self) -> Result<Option<EventStream>> {
        self.subscribe_to(&TOPICS).await
    }

    /// Opens a second stream, and returns true if Nomad accepts it and replays no event newer than `index`.
    pub async fn has_no_events_since(&self, index: u64) -> Result<bool> {
        let from = index.saturating_add(1).to_string();
        let Some((mut stream, mut batch)) = self.subscribe_from(&from, &TOPICS).await? else { return Ok(false) };
        let wait_for_newer_event = async {
            while batch.index <= index {
                batch = stream.next().await?;
            }
            Ok(false)
        };
        timeout(REPLAY_TIMEOUT, wait_for_newer_event).await.unwrap_or(Ok(true))
    }

    /// Builds the error for a broken stream. `problem` completes the sentence "the event stream …".
    pub fn stream_error(&self, problem: &str) -> Error {
        Error::NoAnswer { address: self.address().to_owned(), cause: format!("the event stream {problem}") }
    }

    pub(crate) async fn subscribe_to(&self, topics: &[&str]) -> Result<Option<EventStream>> {
        // The first line is older than the list that the caller fetches next, so it is dropped.
        Ok(self.subscribe_from(FUTURE_INDEX, topics).await?.map(|(stream, _)| stream))
    }

    /// Opens a stream at `index`, and returns it together with its first batch.
    async fn subscribe_from(&self, index: &str, topics: &[&str]) -> Result<Option<(EventStream, EventBatch)>> {
        let request = self.get("event/stream", READ_JOB).with_param("namespace", "*").with_param("index", index);
        let request = topics.iter().fold(request, |request, topic| request.with_param("topic", topic));
        let first_batch = async {
            let response = match request.open_stream().await {
                Err(Error::Denied(..) | Error::NotFound | Error::Status { .. }) => return Ok(None),
                other => other?,
            };
            let mut stream = EventStream {
                response,
                buffer: Vec::new(),
                address: self.address().to_owned(),
                shared_paths: self.shared_paths.clone(),
            };
            Ok(stream.next().await.ok().map(|first| (stream, first)))
        };
        timeout(FIRST_HEARTBEAT_TIMEOUT, first_batch).await.unwrap_or(Ok(None))
    }
}

impl EventStream {
    /// Returns the next batch. After an error, events may have been lost, and the stream must not be used again.
    pub async fn next(&mut self) -> Result<EventBatch> {
        let stream_error = |cause: &str| Error::NoAnswer { address: self.address.clone(), cause: cause.to_owned() };
        let mut searched = 0;
        loop {
            if let Some(offset) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                let rest = self.buffer.split_off(searched + offset + 1);
                return parse_line(&std::mem::replace(&mut self.buffer, rest), &self.shared_paths);
            }
            searched = self.buffer.len();
            match timeout(HEARTBEAT_TIMEOUT, self.response.chunk()).await {
                _ if searched > MAX_RESPONSE_BYTES => {
                    return Err(stream_error("a line of the event stream is too long"));
                }
                Ok(Ok(Some(chunk))) => self.buffer.extend_from_slice(&chunk),
                Ok(_) => return Err(stream_error("the event stream ended")),
                Err(_) => return Err(stream_error("the event stream went silent")),
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireBatch<'a> {
    index: u64,
    #[serde(borrow)]
    events: Option<Vec<WireEvent<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct WireEvent<'a> {
    topic: String,
    r#type: String,
    #[serde(borrow)]
    payload: Option<std::collections::BTreeMap<String, &'a RawValue>>,
}

fn parse_line(line: &[u8], shared_paths: &SharedPaths) -> Result<EventBatch> {
    json::read_with(line, |text| parse_batch(text, shared_paths)).map_err(Error::Unreadable)
}

fn parse_batch(text: &str, shared_paths: &SharedPaths) -> Result<EventBatch, String> {
    let WireBatch { index, events } = json::decode(text)?;
    let bumps_alloc_index = events.iter().flatten().any(|event| ALLOC_WRITE_TYPES.contains(&&*event.r#type));
    Ok(EventBatch {
        index,
        events: events.iter().flatten().filter_map(|event| event.to_event(shared_paths)).collect(),
        bumps_alloc_index,
    })
}

impl WireEvent<'_> {
    /// Decodes the payload by its topic. The event's type only says which kind of write changed the object.
    fn to_event(&self, shared_paths: &SharedPaths) -> Option<Event> {
        Some(match self.topic.as_str() {
            "Node" => Event::Node(self.read_payload::<WireNode>().map(Box::new)),
            "Allocation" => Event::Alloc(self.read_payload::<WireAlloc>().map(Box::new)),
            "Job" => Event::Job {
                job: self.read_payload::<WireJob>().map(|job| job.into_job(shared_paths)).into(),
                deregistered: self.r#type.ends_with("Deregistered"),
            },
            "Evaluation" => Event::Evaluation(self.read_payload::<WireEvaluation>()),
            "Deployment" => Event::Deployment(self.read_payload::<WireDeployment>()),
            _ => return None,
        })
    }

    fn read_payload<W: Wire>(&self) -> Decoded<W::Model> {
        wire::read::<W>(
            self.payload.as_ref().and_then(|payload| payload.get(&self.topic)).map_or("null", |raw| raw.get()),
        )
    }
}

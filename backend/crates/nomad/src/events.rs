//! The event stream. It can be denied, overrun or dead while its socket looks healthy, so only
//! heartbeats count as proof of life.

use std::time::Duration;

use plimsoll_cluster::model::{Deployment, Evaluation, Job};
use plimsoll_shared::ids::JobKey;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use crate::client::LARGEST_REPLY;
use crate::reads::READ_JOB;
use crate::wire::{self, Wire, WireAlloc, WireDeployment, WireEvaluation, WireJob, WireNode};
use crate::{AllocRecord, Client, Error, NodeRecord, Reading, Result, json};

/// The first heartbeat comes at once. From 1.11.2, a refusal is silence.
const GREETING: Duration = Duration::from_secs(3);
/// Heartbeats come every 30 s.
const SILENCE: Duration = Duration::from_secs(40);
/// An index in the future replays only the last entry; zero would replay Nomad's whole buffer.
const FROM_NOW: &str = "9223372036854775807";
const TOPICS: [&str; 5] = ["Node", "Allocation", "Job", "Evaluation", "Deployment"];
const ALLOC_WRITES: [&str; 5] = [
    "PlanResult",
    "AllocationUpdated",
    "AllocationUpdateDesiredStatus",
    "DeploymentAllocHealth",
    "DeploymentPromotion",
];
/// How long Nomad is given to replay what it has buffered.
const REPLAY: Duration = Duration::from_secs(1);

pub struct EventStream {
    response: reqwest::Response,
    buffer: Vec<u8>,
    address: String,
}

/// The events of one Raft entry. A heartbeat has none.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub index: u64,
    pub events: Vec<Event>,
    /// The write is of a type that moves the index of allocations, even if it holds none.
    pub moves_allocs: bool,
}

/// The job with its index, if it is of a kind that is mirrored.
type JobPayload = (JobKey, Option<(Job, u64)>);

#[derive(Clone, Debug)]
pub enum Event {
    Node(Reading<Box<NodeRecord>>),
    Alloc(Reading<Box<AllocRecord>>),
    /// `deregistered`: the job may have been purged, whatever its payload says.
    Job {
        job: Box<Reading<JobPayload>>,
        deregistered: bool,
    },
    Evaluation(Reading<(String, Option<Evaluation>)>),
    Deployment(Reading<Deployment>),
}

impl Client {
    /// `None` if Nomad answers but does not stream: the broker is off, or the token lacks a right.
    pub async fn subscribe(&self) -> Result<Option<EventStream>> {
        self.stream(&TOPICS).await
    }

    /// Whether a second stream is accepted, and has no event to replay that is newer.
    pub async fn is_quiet_since(&self, index: u64) -> Result<bool> {
        let from = index.saturating_add(1).to_string();
        let Some((mut stream, mut batch)) = self.stream_from(&from, &TOPICS).await? else { return Ok(false) };
        let news = async {
            while batch.index <= index {
                batch = stream.next().await?;
            }
            Ok(false)
        };
        timeout(REPLAY, news).await.unwrap_or(Ok(true))
    }

    /// `what` reads on from "the event stream".
    pub fn stream_failure(&self, what: &str) -> Error {
        Error::NoAnswer { address: self.address().to_owned(), cause: format!("the event stream {what}") }
    }

    pub(crate) async fn stream(&self, topics: &[&str]) -> Result<Option<EventStream>> {
        // Whatever comes first predates the list that follows, and is not needed.
        Ok(self.stream_from(FROM_NOW, topics).await?.map(|(stream, _)| stream))
    }

    /// With its first line.
    async fn stream_from(&self, index: &str, topics: &[&str]) -> Result<Option<(EventStream, Batch)>> {
        let call = self.get("event/stream", READ_JOB).with("namespace", "*").with("index", index);
        let call = topics.iter().fold(call, |call, topic| call.with("topic", topic));
        let greeted = async {
            let response = match call.open().await {
                Err(Error::Denied(..) | Error::NotFound | Error::Status { .. }) => return Ok(None),
                other => other?,
            };
            let mut stream = EventStream { response, buffer: Vec::new(), address: self.address().to_owned() };
            Ok(stream.next().await.ok().map(|first| (stream, first)))
        };
        timeout(GREETING, greeted).await.unwrap_or(Ok(None))
    }
}

impl EventStream {
    /// After an error, events may have been lost and the stream is of no more use.
    pub async fn next(&mut self) -> Result<Batch> {
        let broken = |cause: &str| Error::NoAnswer { address: self.address.clone(), cause: cause.to_owned() };
        let mut searched = 0;
        loop {
            if let Some(offset) = self.buffer[searched..].iter().position(|&byte| byte == b'\n') {
                let rest = self.buffer.split_off(searched + offset + 1);
                return parse(&std::mem::replace(&mut self.buffer, rest));
            }
            searched = self.buffer.len();
            match timeout(SILENCE, self.response.chunk()).await {
                _ if searched > LARGEST_REPLY => return Err(broken("a line of the event stream has no end")),
                Ok(Ok(Some(chunk))) => self.buffer.extend_from_slice(&chunk),
                Ok(_) => return Err(broken("the event stream ended")),
                Err(_) => return Err(broken("the event stream fell silent")),
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Line<'a> {
    index: u64,
    #[serde(borrow)]
    events: Option<Vec<Envelope<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Envelope<'a> {
    topic: String,
    r#type: String,
    #[serde(borrow)]
    payload: Option<std::collections::BTreeMap<String, &'a RawValue>>,
}

fn parse(line: &[u8]) -> Result<Batch> {
    let text = json::mend(line);
    let Line { index, events } = json::decode(&text).map_err(Error::Unreadable)?;
    let moves_allocs = events.iter().flatten().any(|envelope| ALLOC_WRITES.contains(&&*envelope.r#type));
    Ok(Batch { index, events: events.iter().flatten().filter_map(Envelope::event).collect(), moves_allocs })
}

impl Envelope<'_> {
    /// The topic says what the object is. The type only names the write that touched it.
    fn event(&self) -> Option<Event> {
        Some(match self.topic.as_str() {
            "Node" => Event::Node(self.read::<WireNode>().map(Box::new)),
            "Allocation" => Event::Alloc(self.read::<WireAlloc>().map(Box::new)),
            "Job" => {
                Event::Job { job: self.read::<WireJob>().into(), deregistered: self.r#type.ends_with("Deregistered") }
            }
            "Evaluation" => Event::Evaluation(self.read::<WireEvaluation>()),
            "Deployment" => Event::Deployment(self.read::<WireDeployment>()),
            _ => return None,
        })
    }

    fn read<W: Wire>(&self) -> Reading<W::Model> {
        wire::read::<W>(
            self.payload.as_ref().and_then(|payload| payload.get(&self.topic)).map_or("null", |raw| raw.get()),
        )
    }
}

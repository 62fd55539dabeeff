//! The structs that Nomad's JSON is decoded into. Field names must match Nomad's. Fields that are not declared are
//! skipped, so a job's environment, templates, driver settings and tokens are never stored.

mod acl;
mod alloc;
mod device;
mod job;
mod mounts;
mod node;
mod scheduling;
mod scores;
mod task_states;
#[cfg(test)]
mod tests;
mod usage;
mod volume;

use std::ops::Deref;

use plimsoll_shared::time::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub use self::acl::{PolicyStub, WirePolicy, WireRules, WireToken};
pub use self::alloc::{AllocRecord, WireAlloc};
pub use self::job::{JobPayload, JobStub, JobVersions, WireJob};
pub use self::node::{NodeRecord, NodeStub, WireNode};
pub use self::scheduling::{EvaluationState, WireDeployment, WireEvaluation, WirePool, WireScheduler};
pub use self::scores::WireScores;
pub use self::task_states::TaskStates;
pub use self::usage::{WireAllocStats, WireHostStats};
pub use self::volume::{VolumeKey, VolumeStub, WireClaim, WireCsiVolume, WireDynamicVolume, WireVolumeStub};
use crate::json;

/// The result of decoding one object. One unreadable object does not fail the list that contains it.
pub type Decoded<T> = Result<T, UnreadableObject>;

/// A Nomad API object that converts into a type of the cluster model.
pub trait Wire: DeserializeOwned {
    /// The word for this kind of object in error messages.
    const KIND: &str;
    type Model: Send;

    /// Converts the object. The error completes a sentence about it, for example "it has no NodeID".
    fn into_model(self) -> Result<Self::Model, String>;
}

/// An object that could not be decoded, and is therefore missing from the cluster state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadableObject {
    pub object: String,
    pub reason: String,
}

impl UnreadableObject {
    pub fn job(key: &plimsoll_shared::ids::JobKey, reason: &str) -> Self {
        Self { object: Self::object_name(WireJob::KIND, &key.to_string()), reason: reason.to_owned() }
    }
    pub fn object_name(kind: &str, id: &str) -> String {
        format!("{kind} {id}")
    }
}

pub fn read<W: Wire>(body: impl AsRef<[u8]>) -> Result<W::Model, UnreadableObject> {
    #[derive(Deserialize)]
    struct Identity {
        #[serde(rename = "ID")]
        id: String,
    }
    json::read::<W>(body.as_ref()).and_then(W::into_model).map_err(|reason| {
        let id =
            json::read::<Identity>(body.as_ref()).map_or_else(|_| "without an ID".to_owned(), |identity| identity.id);
        UnreadableObject { object: UnreadableObject::object_name(W::KIND, &id), reason }
    })
}

/// Decodes `null` as the default value. In Nomad's JSON, null, empty and absent all mean the same.
#[derive(Clone, Debug, Default)]
struct Nullable<T>(T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Nullable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(|value| Self(value.unwrap_or_default()))
    }
}

impl<T> Deref for Nullable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

type List<T> = Nullable<Vec<T>>;
type Map<T> = Nullable<std::collections::BTreeMap<String, T>>;
/// Records whether a block is present, without decoding its contents.
type Present = Option<serde::de::IgnoredAny>;

/// An optional time. Go's zero time arrives as null or as a date in the year 1, and both become `None`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Option<String>")]
struct Time(Option<Timestamp>);

impl From<Option<String>> for Time {
    fn from(text: Option<String>) -> Self {
        let at = text.and_then(|text| OffsetDateTime::parse(&text, &Rfc3339).ok());
        Self(at.and_then(|at| timestamp_from_nanos(at.unix_timestamp_nanos().try_into().ok()?)))
    }
}

impl Time {
    fn is_set(&self) -> bool {
        self.0.is_some()
    }
}

/// Declares structs whose fields are all optional, and are spelled in PascalCase in the JSON.
macro_rules! wire {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$meta])*
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        $visibility struct $name { $($fields)* }
    )*};
}
pub(crate) use wire;

wire! {
    struct Cpu {
        cpu_shares: i64,
        reserved_cores: List<u16>,
    }
    struct Memory {
        #[serde(rename = "MemoryMB")]
        mb: i64,
        #[serde(rename = "MemoryMaxMB")]
        max_mb: i64,
    }
    struct Lifecycle {
        hook: String,
        sidecar: bool,
    }
}

fn phase(lifecycle: Option<&Lifecycle>) -> plimsoll_cluster::model::LifecyclePhase {
    use plimsoll_cluster::model::LifecyclePhase;
    match lifecycle.map(|lifecycle| (lifecycle.hook.as_str(), lifecycle.sidecar)) {
        Some(("prestart", false)) => LifecyclePhase::Prestart,
        Some(("prestart", true)) => LifecyclePhase::PrestartSidecar,
        Some(("poststart", _)) => LifecyclePhase::Poststart,
        Some(("poststop", _)) => LifecyclePhase::Poststop,
        _ => LifecyclePhase::Main,
    }
}

fn required<'a>(value: &'a str, field: &str) -> Result<&'a str, String> {
    if value.is_empty() { Err(format!("it has no {field}")) } else { Ok(value) }
}

fn timestamp_from_nanos(nanos: i64) -> Option<Timestamp> {
    (nanos > 0).then(|| Timestamp::from_nanos(nanos))
}

/// Replaces an empty name with `default`. Servers that predate namespaces, pools or host networks send empty names.
fn or_default(name: &str) -> &str {
    if name.is_empty() { "default" } else { name }
}

fn job_key(namespace: &str, job: &str) -> Result<plimsoll_shared::ids::JobKey, String> {
    Ok(plimsoll_shared::ids::JobKey::new(or_default(namespace), required(job, "job ID")?))
}

//! Nomad's objects, as far as they are needed. A field that is not named here is never decoded, so
//! a job's environment, templates, driver settings and tokens have nowhere to stay.

mod acl;
mod alloc;
mod device;
mod job;
mod node;
mod scheduling;
mod scores;
#[cfg(test)]
mod tests;
mod trouble;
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
pub use self::job::{JobStub, JobVersions, WireJob};
pub use self::node::{NodeRecord, NodeStub, WireNode};
pub use self::scheduling::{WireDeployment, WireEvaluation, WirePool, WireScheduler};
pub use self::scores::WireScores;
pub use self::trouble::TaskStates;
pub use self::usage::{WireAllocStats, WireHostStats};
pub use self::volume::{VolumeKey, VolumeStub, WireClaim, WireCsiVolume, WireDynamicVolume, WireVolumeStub};
use crate::json;

/// An object of Nomad's that becomes one of ours.
pub trait Wire: DeserializeOwned {
    /// What a message calls it.
    const KIND: &str;
    type Model: Send;

    /// Fails with a clause that says what is wrong.
    fn into_model(self) -> Result<Self::Model, String>;
}

/// One object that is left out of the picture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub object: String,
    pub why: String,
}

impl Unreadable {
    pub fn job(key: &plimsoll_shared::ids::JobKey, why: &str) -> Self {
        Self { object: Self::name(WireJob::KIND, &key.to_string()), why: why.to_owned() }
    }
    pub fn name(kind: &str, id: &str) -> String {
        format!("{kind} {id}")
    }
}

pub fn read<W: Wire>(body: impl AsRef<[u8]>) -> Result<W::Model, Unreadable> {
    #[derive(Deserialize)]
    struct Identity {
        #[serde(rename = "ID")]
        id: String,
    }
    json::read::<W>(body.as_ref()).and_then(W::into_model).map_err(|why| {
        let id =
            json::read::<Identity>(body.as_ref()).map_or_else(|_| "without an ID".to_owned(), |identity| identity.id);
        Unreadable { object: Unreadable::name(W::KIND, &id), why }
    })
}

/// Null, empty and absent mean the same in Nomad's JSON.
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
/// A block of which only the presence is noted.
type Present = Option<serde::de::IgnoredAny>;

/// Go's zero time comes as null, or as a day in the year 1.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Option<String>")]
struct Time(Option<Timestamp>);

impl From<Option<String>> for Time {
    fn from(text: Option<String>) -> Self {
        let at = text.and_then(|text| OffsetDateTime::parse(&text, &Rfc3339).ok());
        Self(at.and_then(|at| instant(at.unix_timestamp_nanos().try_into().ok()?)))
    }
}

impl Time {
    fn is_set(&self) -> bool {
        self.0.is_some()
    }
}

/// Declares structs whose fields have Nomad's spelling, and may all be absent.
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

fn phase(lifecycle: Option<&Lifecycle>) -> plimsoll_cluster::model::Phase {
    use plimsoll_cluster::model::Phase;
    match lifecycle.map(|lifecycle| (lifecycle.hook.as_str(), lifecycle.sidecar)) {
        Some(("prestart", false)) => Phase::Prestart,
        Some(("prestart", true)) => Phase::PrestartSidecar,
        Some(("poststart", _)) => Phase::Poststart,
        Some(("poststop", _)) => Phase::Poststop,
        _ => Phase::Main,
    }
}

fn required<'a>(value: &'a str, field: &str) -> Result<&'a str, String> {
    if value.is_empty() { Err(format!("it has no {field}")) } else { Ok(value) }
}

fn instant(nanos: i64) -> Option<Timestamp> {
    (nanos > 0).then(|| Timestamp::from_nanos(nanos))
}

/// Servers older than namespaces, pools and host networks leave those names empty.
fn or_default(name: &str) -> &str {
    if name.is_empty() { "default" } else { name }
}

fn job_key(namespace: &str, job: &str) -> Result<plimsoll_shared::ids::JobKey, String> {
    Ok(plimsoll_shared::ids::JobKey::new(or_default(namespace), required(job, "job ID")?))
}

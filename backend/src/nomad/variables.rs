//! The lock and the journals of runs, kept as Nomad Variables under `plimsoll/`.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_shared::link::encode;
use plimsoll_shared::names::RunId;
use plimsoll_shared::run::Stamp;
use plimsoll_shared::time::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Call, OrAbsent};
use super::wire::wire;
use super::{Client, Error, Result};
use crate::rebalance::{Entry, LEASE, Lock};

const LOCK: &str = "plimsoll/lock";
const RUNS: &str = "plimsoll/runs/";
const RIGHT: &str = "list, read, write and destroy on the Variables plimsoll/* in --state-namespace";
const WATCH: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Variables {
    client: Client,
    namespace: String,
}

wire! {
    struct Variable {
        path: String,
        items: Option<BTreeMap<String, String>>,
        lock: Option<Lease>,
        modify_index: u64,
        modify_time: i64,
    }
    struct Lease {
        #[serde(rename = "ID")]
        id: String,
    }
}

impl Variable {
    fn stamp(&self) -> Stamp {
        Stamp { index: self.modify_index, at: Timestamp::from_nanos(self.modify_time) }
    }

    fn take(&mut self, item: &str) -> String {
        self.items.as_mut().and_then(|items| items.remove(item)).unwrap_or_default()
    }
}

impl Variables {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.to_owned() }
    }

    /// Each journal with its index, and the index of the list. With `after`, waits for a later one.
    pub async fn journals(&self, after: Option<u64>) -> Result<(BTreeMap<RunId, u64>, u64)> {
        let call = self.client.get("vars", RIGHT).with("namespace", &self.namespace).with("prefix", RUNS);
        let (listed, index) = call.after(after, WATCH).read_indexed::<Option<Vec<Variable>>>().await?;
        let journals =
            listed.iter().flatten().filter_map(|var| Some((var.path.strip_prefix(RUNS)?.into(), var.modify_index)));
        Ok((journals.collect(), index))
    }

    pub async fn read(&self, id: &RunId) -> Result<Option<Entry>> {
        let found = self.call(Method::GET, &path(id)).read::<Variable>().await.or_absent()?;
        Ok(found.map(|mut var| Entry { text: var.take("run"), writer: var.take("writer"), stamp: var.stamp() }))
    }

    pub async fn write(&self, id: &RunId, text: &str, writer: &str, over: u64) -> Result<Stamp> {
        let call = self.put(&path(id), &json!({"Items": {"run": text, "writer": writer}}));
        Ok(call.with("cas", &over.to_string()).read::<Variable>().await?.stamp())
    }

    pub async fn delete(&self, id: &RunId) -> Result<()> {
        self.call(Method::DELETE, &path(id)).send().await.map(drop)
    }

    pub async fn lock(&self, holder: &str) -> Result<Lock> {
        let body =
            json!({"Items": {"holder": holder}, "Lock": {"TTL": format!("{}s", LEASE.as_secs()), "LockDelay": "5s"}});
        match self.put(LOCK, &body).with("lock-acquire", "").read::<Variable>().await {
            Err(Error::Conflict) => {
                Ok(Lock::HeldBy(self.call(Method::GET, LOCK).read::<Variable>().await?.take("holder")))
            }
            other => {
                other?.lock.map(|lease| Lock::Ours(lease.id)).ok_or(Error::Unreadable("it has no lock".to_owned()))
            }
        }
    }

    pub async fn renew(&self, lease: &str) -> Result<()> {
        self.put(LOCK, &json!({"Lock": {"ID": lease}})).with("lock-renew", "").send().await.map(drop)
    }

    pub async fn unlock(&self, lease: &str) -> Result<()> {
        self.put(LOCK, &json!({"Lock": {"ID": lease}})).with("lock-release", "").send().await.map(drop)
    }

    fn call(&self, method: Method, path: &str) -> Call<'_> {
        self.client.call(method, &format!("var/{path}"), RIGHT).with("namespace", &self.namespace)
    }

    fn put(&self, path: &str, body: &Value) -> Call<'_> {
        self.client.put(&format!("var/{path}"), RIGHT, body).with("namespace", &self.namespace)
    }
}

fn path(id: &RunId) -> String {
    format!("{RUNS}{}", encode(id.as_str()))
}

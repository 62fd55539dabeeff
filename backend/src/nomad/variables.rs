//! The lock and the journals of runs, kept as Nomad Variables under `plimsoll/`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_shared::run::Stamp;
use plimsoll_shared::time::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Call, OrAbsent};
use super::wire::wire;
use super::{Client, Error, Result};
use crate::rebalance::{Catalogue, Entry, Key, LEASE, LOCK, Lock, Part, Store};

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

    /// With the index of the list. With `after`, waits for a later one.
    pub async fn catalogue(&self, after: Option<u64>) -> Result<(Catalogue, u64)> {
        let call = self.client.get("vars", RIGHT).with("namespace", &self.namespace).with("prefix", Key::PREFIX);
        let (listed, index) = call.after(after, WATCH).read_indexed::<Option<Vec<Variable>>>().await?;
        Ok((
            listed.iter().flatten().filter_map(|var| Some((Key::parse(&var.path)?, var.modify_index))).collect(),
            index,
        ))
    }

    /// A list leaves out what the token may not read, so one that need not exist is asked for by name.
    pub(super) async fn is_readable(&self) -> Result<bool> {
        self.call(Method::GET, Part::Head.of(&"0".into())).allowed().await
    }

    fn call(&self, method: Method, path: impl Display) -> Call<'_> {
        self.client.call(method, &format!("var/{path}"), RIGHT).with("namespace", &self.namespace)
    }

    fn put(&self, path: impl Display, body: &Value) -> Call<'_> {
        self.client.put(&format!("var/{path}"), RIGHT, body).with("namespace", &self.namespace)
    }
}

#[async_trait]
impl Store for Variables {
    fn namespace(&self) -> &str {
        &self.namespace
    }

    async fn lock(&self, holder: &str, lease: &str) -> Result<Lock> {
        let terms = json!({"ID": lease, "TTL": format!("{}s", LEASE.as_secs()), "LockDelay": "5s"});
        let call = self.put(LOCK, &json!({"Items": {"holder": holder}, "Lock": terms})).with("lock-acquire", "");
        match call.read::<Variable>().await {
            Err(Error::Conflict) => {
                Ok(Lock::HeldBy(self.call(Method::GET, LOCK).read::<Variable>().await?.take("holder")))
            }
            Ok(Variable { lock: Some(granted), .. }) if granted.id == lease => Ok(Lock::Ours),
            other => other.and(Err(Error::Unreadable("it has not taken the lock as asked".to_owned()))),
        }
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.put(LOCK, &json!({"Lock": {"ID": lease}})).with("lock-renew", "").send().await.map(drop)
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        self.put(LOCK, &json!({"Lock": {"ID": lease}})).with("lock-release", "").send().await.map(drop)
    }

    async fn list(&self) -> Result<Catalogue> {
        Ok(self.catalogue(None).await?.0)
    }

    async fn read(&self, key: &Key) -> Result<Option<Entry>> {
        let found = self.call(Method::GET, key).read::<Variable>().await.or_absent()?;
        Ok(found.map(|mut var| Entry { text: var.take("run"), writer: var.take("writer"), stamp: var.stamp() }))
    }

    async fn write(&self, key: &Key, text: &str, writer: &str, over: Option<u64>) -> Result<Stamp> {
        let call = self.put(key, &json!({"Items": {"run": text, "writer": writer}}));
        let call = over.into_iter().fold(call, |call, index| call.with("cas", &index.to_string()));
        Ok(call.read::<Variable>().await?.stamp())
    }

    async fn delete(&self, key: &Key) -> Result<()> {
        self.call(Method::DELETE, key).send().await.map(drop)
    }
}

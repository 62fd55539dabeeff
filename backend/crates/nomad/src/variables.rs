//! Nomad Variables and their locks, in the namespace where Plimsoll keeps its state.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_cluster::model::WriteIndex;
use plimsoll_shared::time::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::{OrNotFound, Request};
use crate::wire::wire;
use crate::{Client, Result};

const REQUIRED_CAPABILITIES: &str = "list, read, write and destroy on the Variables plimsoll/* in --state-namespace";
const BLOCKING_QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// The Variables of one namespace.
#[derive(Clone)]
pub struct Variables {
    client: Client,
    namespace: String,
    /// What the error for a denied request says that the token needs.
    required: &'static str,
}

/// One Variable. Nomad leaves `items` empty in a list.
pub struct Variable {
    pub path: String,
    pub items: BTreeMap<String, String>,
    /// The ID of the lock on the Variable. Nomad shows it only to the lock's holder.
    pub lock_id: Option<String>,
    pub modified: WriteIndex,
}

wire! {
    struct WireVariable {
        path: String,
        items: Option<BTreeMap<String, String>>,
        lock: Option<WireLock>,
        modify_index: u64,
        modify_time: i64,
    }
    struct WireLock {
        #[serde(rename = "ID")]
        id: String,
    }
}

impl From<WireVariable> for Variable {
    fn from(wire: WireVariable) -> Self {
        Self {
            path: wire.path,
            items: wire.items.unwrap_or_default(),
            lock_id: wire.lock.map(|lock| lock.id),
            modified: WriteIndex { index: wire.modify_index, at: Timestamp::from_nanos(wire.modify_time) },
        }
    }
}

impl Variables {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self::requiring(client, namespace, REQUIRED_CAPABILITIES)
    }

    pub(crate) fn requiring(client: Client, namespace: &str, required: &'static str) -> Self {
        Self { client, namespace: namespace.to_owned(), required }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Returns the Variables under a prefix, and the Raft index of the list. With `after`, waits for a later index.
    pub async fn list(&self, prefix: &str, after: Option<u64>) -> Result<(Vec<Variable>, u64)> {
        let request = self.client.get("vars", self.required).with_param("namespace", &self.namespace);
        let request = request.with_param("prefix", prefix).wait_for_index(after, BLOCKING_QUERY_TIMEOUT);
        let (listed, index) = request.read_indexed::<Option<Vec<WireVariable>>>().await?;
        Ok((listed.into_iter().flatten().map(Variable::from).collect(), index))
    }

    pub async fn get(&self, path: &str) -> Result<Option<Variable>> {
        Ok(self.request(Method::GET, path).read::<WireVariable>().await.none_if_not_found()?.map(Variable::from))
    }

    /// With `check_index`, fails with a conflict unless the Variable has that index, which is zero for a new one.
    pub async fn put(&self, path: &str, items: &[(&str, &str)], check_index: Option<u64>) -> Result<Variable> {
        let mut request = self.put_request(path, &json!({"Items": BTreeMap::from_iter(items.iter().copied())}));
        if let Some(index) = check_index {
            request = request.with_param("cas", &index.to_string());
        }
        Ok(request.read::<WireVariable>().await?.into())
    }

    pub async fn delete(&self, path: &str) -> Result<()> {
        self.request(Method::DELETE, path).send().await.map(drop)
    }

    /// Fails with a conflict if the lock is held under another ID.
    pub async fn acquire_lock(&self, path: &str, items: &[(&str, &str)], id: &str, ttl: Duration) -> Result<Variable> {
        let lock = json!({"ID": id, "TTL": format!("{}s", ttl.as_secs()), "LockDelay": "5s"});
        let body = json!({"Items": BTreeMap::from_iter(items.iter().copied()), "Lock": lock});
        Ok(self.put_request(path, &body).with_param("lock-acquire", "").read::<WireVariable>().await?.into())
    }

    pub async fn renew_lock(&self, path: &str, id: &str) -> Result<()> {
        self.put_request(path, &json!({"Lock": {"ID": id}})).with_param("lock-renew", "").send().await.map(drop)
    }

    pub async fn release_lock(&self, path: &str, id: &str) -> Result<()> {
        self.put_request(path, &json!({"Lock": {"ID": id}})).with_param("lock-release", "").send().await.map(drop)
    }

    /// Tests whether the token may read run journals. Nomad filters lists silently, so this requests a journal by name.
    /// That journal does not have to exist.
    pub(crate) async fn may_read_journals(&self) -> Result<bool> {
        self.request(Method::GET, "plimsoll/runs/0").probe_permission().await
    }

    fn request(&self, method: Method, path: &str) -> Request<'_> {
        self.client.request(method, &format!("var/{path}"), self.required).with_param("namespace", &self.namespace)
    }

    fn put_request(&self, path: &str, body: &Value) -> Request<'_> {
        self.client.put(&format!("var/{path}"), self.required, body).with_param("namespace", &self.namespace)
    }
}

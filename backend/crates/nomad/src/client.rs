//! Sends requests to one Nomad region, with timeouts, retries and failover between agents.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use plimsoll_cluster::acl::TokenOwner;
use reqwest::header::HeaderValue;
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::list_splitter::{ListSplitter, SplitError};
use crate::{Connection, ConsulClient, Error, Result, SecretId, SharedPaths, json};

/// Long enough to list the allocations of a large cluster.
pub(crate) const LIST_TIMEOUT: Duration = Duration::from_secs(120);
/// Without a leader, Nomad waits 5 s before it returns an error. This timeout is longer, so that we get that error.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(8);
/// The retry delays after a 429. Their sum is well below the TTL of the run lock.
const RATE_LIMIT_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(6).with_jitter();
/// The size limit for a response that is not a list, and for one line of the event stream.
pub(crate) const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// A client for one Nomad region. Clones share their connections and their failover state.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    /// The region to query. While it is unset, each agent answers for its own region.
    region: Arc<OnceLock<String>>,
    /// The addresses that this client may use, as indexes into the connection's address list.
    address_indexes: Arc<[usize]>,
    /// How often this client has failed over. Each region has its own count, so that an outage in one region does not
    /// move the others to another agent.
    failovers: Arc<AtomicUsize>,
    /// A signed-in user's token, which replaces the connection's token.
    token: Option<HeaderValue>,
    /// Reads the health checks that Consul runs for allocations. Unset if Consul is not configured.
    pub(crate) consul: Option<Arc<ConsulClient>>,
    /// Mounts are reduced to their kinds as soon as a job is decoded, so the client has to know these.
    pub(crate) shared_paths: SharedPaths,
}

impl Client {
    pub fn new(connection: Connection) -> Self {
        let region = Arc::new(connection.region.clone().map_or_else(OnceLock::new, OnceLock::from));
        let address_indexes = (0..connection.addresses.len()).collect();
        Self {
            connection: Arc::new(connection),
            region,
            address_indexes,
            failovers: Arc::default(),
            token: None,
            consul: None,
            shared_paths: SharedPaths::default(),
        }
    }

    /// Makes the client read Consul's health checks too, if `CONSUL_HTTP_ADDR` is set.
    pub fn with_consul_from_env(self) -> anyhow::Result<Self> {
        Ok(Self { consul: ConsulClient::from_env()?.map(Arc::new), ..self })
    }

    pub fn with_shared_paths(self, shared_paths: SharedPaths) -> Self {
        Self { shared_paths, ..self }
    }

    pub fn reads_consul(&self) -> bool {
        self.consul.is_some()
    }

    pub fn in_region(&self, region: &str) -> Self {
        let failovers = Arc::new(self.failovers.load(Ordering::Relaxed).into());
        Self { region: Arc::new(region.to_owned().into()), failovers, ..self.clone() }
    }

    pub fn on_behalf_of(&self, token: &SecretId) -> Self {
        Self { token: Some(token.header()), ..self.clone() }
    }

    /// Returns one client for each address. These clients do not fail over.
    pub fn per_address(&self) -> impl Iterator<Item = Self> {
        self.address_indexes.iter().map(|index| Self { address_indexes: [*index].into(), ..self.clone() })
    }

    /// Returns the region that this client queries, given the agent's own region. With several addresses, the first
    /// agent that answers fixes the region permanently, so that a failover cannot change it.
    pub(crate) fn resolve_region(&self, agent_region: String) -> String {
        if self.address_indexes.len() > 1 {
            self.region.get_or_init(|| agent_region.clone());
        }
        self.region.get().cloned().unwrap_or(agent_region)
    }

    /// Returns the address that is currently in use.
    pub fn address(&self) -> &str {
        &self.connection.addresses[self.address_index(self.failovers.load(Ordering::Relaxed))].display
    }

    /// Returns a number that changes on each failover and each reload of the credentials. An event stream that was
    /// opened before such a change may be dead.
    pub fn epoch(&self) -> usize {
        self.failovers.load(Ordering::Relaxed) + self.connection.http_clients().reloads
    }

    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some() || self.connection.http_clients().token().is_some()
    }

    pub(crate) fn token_owner(&self) -> TokenOwner {
        if self.token.is_some() { TokenOwner::Caller } else { TokenOwner::Process }
    }

    fn address_index(&self, failover_count: usize) -> usize {
        self.address_indexes[failover_count % self.address_indexes.len()]
    }

    /// Switches to the next agent. If several requests fail on the same agent, only the first one switches.
    fn fail_over(&self, failover_count: usize, cause: &Error) {
        if self.address_indexes.len() == 1 {
            return;
        }
        if self
            .failovers
            .compare_exchange(failover_count, failover_count + 1, Ordering::Relaxed, Ordering::Relaxed)
            .is_ok()
        {
            tracing::info!(to = self.address(), region = self.region.get(), "failing over: {cause}");
        }
    }

    /// Starts a GET request. `path` is the URL-encoded part after `/v1/`. `permission` is what the token needs, for use
    /// in error messages.
    pub(crate) fn get(&self, path: &str, permission: &'static str) -> Request<'_> {
        self.request(Method::GET, path, permission)
    }

    pub(crate) fn put(&self, path: &str, permission: &'static str, body: &Value) -> Request<'_> {
        Request { body: Some(body.clone()), ..self.request(Method::PUT, path, permission) }
    }

    pub(crate) fn request(&self, method: Method, path: &str, permission: &'static str) -> Request<'_> {
        let path = path.to_owned();
        let query = self.region.get().into_iter().map(|name| ("region", name.clone())).collect();
        Request {
            client: self,
            method,
            path,
            query,
            body: None,
            permission,
            timeout: Some(REQUEST_TIMEOUT),
            is_relayed: false,
        }
    }
}

#[must_use]
pub(crate) struct Request<'a> {
    client: &'a Client,
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    permission: &'static str,
    timeout: Option<Duration>,
    is_relayed: bool,
}

/// The body of a successful response. It does not implement `Debug`, because it can contain a job's secrets.
pub(crate) struct ResponseBody {
    pub body: Vec<u8>,
    /// The Raft index that the response reflects.
    pub index: u64,
}

impl Request<'_> {
    pub fn with_param(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, value.to_owned()));
        self
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Marks a request that the agent forwards to a Nomad client. Its failure is not the agent's fault, so it does not
    /// cause a failover.
    pub fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    /// Makes this a blocking query if `index` is set: Nomad answers when its index is higher, or after `wait`.
    pub fn wait_for_index(self, index: Option<u64>, wait: Duration) -> Self {
        let Some(index) = index else { return self };
        let request =
            self.with_param("index", &index.max(1).to_string()).with_param("wait", &format!("{}s", wait.as_secs()));
        request.with_timeout(wait + wait / 16 + REQUEST_TIMEOUT)
    }

    /// Sends the request without a timeout, and returns as soon as the headers have arrived.
    pub async fn open_stream(self) -> Result<Response> {
        Self { timeout: None, ..self }.send_with_retries().await
    }

    /// Retries after a 429. Nomad sends that status before it handles a request, so even a write is safe to repeat.
    async fn send_with_retries(&self) -> Result<Response> {
        let mut delays = RATE_LIMIT_BACKOFF.build();
        loop {
            match self.send_with_failover().await {
                Err(Error::Status { status: 429, .. }) if let Some(wait) = delays.next() => {
                    tokio::time::sleep(wait).await;
                }
                answer => return answer,
            }
        }
    }

    /// Tries each agent in turn. A write is repeated only if it certainly did not reach the previous agent. The same
    /// goes for a read with a long timeout, so that its caller learns quickly that Nomad may be hanging.
    async fn send_with_failover(&self) -> Result<Response> {
        let initial_count = self.client.failovers.load(Ordering::Relaxed);
        let mut failover_count = initial_count;
        let mut earlier_error = None;
        loop {
            let error = match self.send_to_agent(self.client.address_index(failover_count)).await {
                Err(error) if error.is_agent_specific() && !self.is_relayed => error,
                answer => return answer,
            };
            self.client.fail_over(failover_count, &error);
            failover_count += 1;
            let may_repeat = error.is_certainly_not_applied()
                || (self.method == Method::GET && self.timeout == Some(REQUEST_TIMEOUT));
            if !may_repeat {
                return Err(error);
            }
            // Prefer the error from an agent that answered, because it says more than "unreachable".
            let error = match earlier_error.take() {
                Some(earlier) if matches!(error, Error::Unreachable { .. }) => earlier,
                _ => error,
            };
            if failover_count - initial_count == self.client.address_indexes.len() {
                return Err(error);
            }
            earlier_error = Some(error);
        }
    }

    async fn send_to_agent(&self, index: usize) -> Result<Response> {
        let clients = self.client.connection.http_clients();
        let address = &self.client.connection.addresses[index];
        let (http, base) = &clients.per_address[index];
        let mut request = http.request(self.method.clone(), format!("{base}v1/{}", self.path)).query(&self.query);
        let token = self.client.token.as_ref().or(clients.token());
        if let Some(token) = token {
            request = request.header("X-Nomad-Token", token);
        }
        if let Some((user, password)) = &address.basic_auth {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(body) = &self.body {
            request = request.json(body);
        }
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        let response = request.send().await.map_err(|error| Error::from_transport(&error, &address.display))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut text = read_error_text(response).await;
        // A proxy's error page may quote the request, including the token.
        if let Some(token) = token.and_then(|token| token.to_str().ok()).filter(|token| token.len() >= 16) {
            text = text.replace(token, "[token]");
        }
        Err(Error::from_status(status, &text, &address.display, self.permission, self.client.token_owner()))
    }

    pub async fn send(self) -> Result<ResponseBody> {
        let mut body = Vec::new();
        let index = self.for_each_chunk(|chunk| {
            body.extend_from_slice(chunk);
            let too_large = || Error::Unreadable(format!("it is larger than {} MiB", MAX_RESPONSE_BYTES >> 20));
            if body.len() > MAX_RESPONSE_BYTES { Err(too_large()) } else { Ok(()) }
        });
        let index = index.await?;
        if body.trim_ascii_start().starts_with(b"<") {
            return Err(Error::NotNomad(self.client.address().to_owned()));
        }
        Ok(ResponseBody { body, index })
    }

    /// Calls `on_entry` for each entry of a JSON list as it arrives. Returns the list's Raft index.
    pub async fn for_each_entry(self, mut on_entry: impl FnMut(&[u8]) + Send) -> Result<u64> {
        let mut splitter = ListSplitter::default();
        let to_error = |split_error| match split_error {
            SplitError::Html => Error::NotNomad(self.client.address().to_owned()),
            split_error => Error::Unreadable(split_error.to_string()),
        };
        let index = self.for_each_chunk(|chunk| splitter.feed(chunk, &mut on_entry).map_err(to_error)).await?;
        splitter.finish().map(|()| index).map_err(to_error)
    }

    async fn for_each_chunk(&self, mut on_chunk: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
        let mut response = self.send_with_retries().await?;
        let index = response.headers().get("X-Nomad-Index").and_then(|value| value.to_str().ok()?.parse().ok());
        let to_error = |error| Error::from_transport(&error, self.client.address());
        while let Some(chunk) = response.chunk().await.map_err(to_error)? {
            on_chunk(&chunk)?;
            // Decompressing a large body may never have to wait. Yield, so that this task's other requests can proceed.
            tokio::task::coop::consume_budget().await;
        }
        Ok(index.unwrap_or(0))
    }

    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        Ok(self.read_indexed().await?.0)
    }

    pub async fn read_indexed<T: DeserializeOwned>(self) -> Result<(T, u64)> {
        let ResponseBody { body, index } = self.send().await?;
        Ok((json::read(&body).map_err(Error::Unreadable)?, index))
    }
}

/// Reads at most about 64 KiB of an error response. Only its first line is ever shown.
async fn read_error_text(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < 1 << 16
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) trait OrNotFound<T> {
    /// Turns a 404 into `None`.
    fn none_if_not_found(self) -> Result<Option<T>>;
}

impl<T> OrNotFound<T> for Result<T> {
    fn none_if_not_found(self) -> Result<Option<T>> {
        match self {
            Err(Error::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }
}

pub(crate) trait OrRefused<T> {
    /// Turns every error into `None`, unless Nomad is unreachable or does not answer.
    fn none_if_refused(self) -> Result<Option<T>>;
}

impl<T> OrRefused<T> for Result<T> {
    fn none_if_refused(self) -> Result<Option<T>> {
        match self {
            Err(error @ (Error::Unreachable { .. } | Error::NoAnswer { .. })) => Err(error),
            other => Ok(other.ok()),
        }
    }
}

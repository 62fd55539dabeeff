//! Requests to one region.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Connection, Error, Result, json};

/// Long enough for the allocations of a large cluster.
pub(super) const SLOW: Duration = Duration::from_secs(120);
/// Nomad holds a call for 5 s while it has no leader, and that answer is worth waiting for.
const PROMPT: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    region: Option<String>,
}

impl Client {
    pub fn new(connection: Connection) -> Self {
        Self { region: connection.region.clone(), connection: Arc::new(connection) }
    }

    pub fn in_region(&self, region: &str) -> Self {
        Self { region: Some(region.to_owned()), ..self.clone() }
    }

    /// Unset: the agent's own.
    pub(super) fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    pub(super) fn address(&self) -> &str {
        self.connection.address()
    }

    /// `path` is what follows `/v1/`, with its segments encoded. `right` is what the token needs for it.
    pub(super) fn get(&self, path: &str, right: &'static str) -> Call<'_> {
        self.call(Method::GET, path, right)
    }

    pub(super) fn put(&self, path: &str, right: &'static str, body: &Value) -> Call<'_> {
        let call = self.call(Method::PUT, path, right);
        Call { request: call.request.json(body), ..call }
    }

    pub(super) fn call(&self, method: Method, path: &str, right: &'static str) -> Call<'_> {
        let Connection { http, base, basic_auth, .. } = &*self.connection;
        let mut request = http.request(method, format!("{base}v1/{path}"));
        if let Some((user, password)) = basic_auth {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(region) = &self.region {
            request = request.query(&[("region", region)]);
        }
        Call { client: self, request, right, timeout: PROMPT }
    }
}

#[must_use]
pub(super) struct Call<'a> {
    client: &'a Client,
    request: RequestBuilder,
    right: &'static str,
    timeout: Duration,
}

/// Not `Debug`: the body may hold a job's secrets.
pub(super) struct Reply {
    pub body: Vec<u8>,
    /// The Raft index that the answer reflects.
    pub index: u64,
}

impl Call<'_> {
    pub fn with(self, name: &str, value: &str) -> Self {
        Self { request: self.request.query(&[(name, value)]), ..self }
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// With an index, a blocking query: Nomad answers once its own is later, or after `wait`.
    pub fn after(self, index: Option<u64>, wait: Duration) -> Self {
        let Some(index) = index else { return self };
        let call = self.with("index", &index.max(1).to_string()).with("wait", &format!("{}s", wait.as_secs()));
        call.within(wait + wait / 16 + PROMPT)
    }

    /// The response with its body still to come, and no time limit.
    pub async fn open(self) -> Result<Response> {
        let address = self.client.address();
        let response = self.request.send().await.map_err(|error| Error::from_transport(&error, address))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(Error::from_status(status, &response.bytes().await.unwrap_or_default(), address, self.right)),
        }
    }

    pub async fn send(self) -> Result<Reply> {
        let address = self.client.address();
        let response = Self { request: self.request.timeout(self.timeout), ..self }.open().await?;
        let index = response.headers().get("X-Nomad-Index").and_then(|value| value.to_str().ok()?.parse().ok());
        let body = response.bytes().await.map_err(|error| Error::from_transport(&error, address))?;
        if body.trim_ascii_start().starts_with(b"<") {
            return Err(Error::NotNomad(address.to_owned()));
        }
        Ok(Reply { body: body.into(), index: index.unwrap_or(0) })
    }

    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        Ok(self.read_indexed().await?.0)
    }

    pub async fn read_indexed<T: DeserializeOwned>(self) -> Result<(T, u64)> {
        let Reply { body, index } = self.send().await?;
        Ok((json::decode(&json::mend(body)).map_err(Error::Unreadable)?, index))
    }
}

pub(super) trait OrAbsent<T> {
    /// A 404 as `None`.
    fn or_absent(self) -> Result<Option<T>>;
}

impl<T> OrAbsent<T> for Result<T> {
    fn or_absent(self) -> Result<Option<T>> {
        match self {
            Err(Error::NotFound) => Ok(None),
            other => other.map(Some),
        }
    }
}

pub(super) trait OrWithheld<T> {
    /// Any answer but the one asked for as `None`.
    fn or_withheld(self) -> Result<Option<T>>;
}

impl<T> OrWithheld<T> for Result<T> {
    fn or_withheld(self) -> Result<Option<T>> {
        match self {
            Err(error @ (Error::Unreachable { .. } | Error::NoAnswer { .. })) => Err(error),
            other => Ok(other.ok()),
        }
    }
}

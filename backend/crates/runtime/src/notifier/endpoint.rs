//! Posts a message to a webhook's URL. The URL is a secret: it leaves this module only as a hash.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use plimsoll_nomad::{is_loopback_host, root_cause};
use reqwest::{Client, Response, Url, header, redirect};

use crate::hash::short_hash;

/// A notifier's lock outlasts one attempt.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// Where messages go. Tests replace it.
#[async_trait]
pub trait Endpoint: Send + Sync {
    /// Identifies the endpoint in file names and in the paths of Variables.
    fn id(&self) -> String;
    async fn post(&self, json: &str) -> Result<(), DeliveryError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeliveryError {
    #[error("it gave no answer ({0}); check its URL, and that this machine can reach it")]
    NoAnswer(String),
    #[error("it answered {status}")]
    Unavailable { status: u16, retry_after: Option<Duration> },
    /// Another attempt would get the same answer.
    #[error("it answered {0}; check that its URL is complete and has not been revoked or moved")]
    Rejected(u16),
}

pub struct HttpEndpoint {
    url: Url,
    client: Client,
}

impl HttpEndpoint {
    pub fn new(url: Url) -> reqwest::Result<Self> {
        let builder = Client::builder()
            .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
            .timeout(REQUEST_TIMEOUT)
            // Messages are rare, and an idle connection may have been closed.
            .pool_max_idle_per_host(0)
            // A redirect would send the message to a host that nobody has chosen.
            .redirect(redirect::Policy::none());
        let is_loopback = url.host_str().is_some_and(is_loopback_host);
        Ok(Self { client: if is_loopback { builder.no_proxy() } else { builder }.build()?, url })
    }
}

#[async_trait]
impl Endpoint for HttpEndpoint {
    fn id(&self) -> String {
        short_hash(self.url.as_str())
    }

    async fn post(&self, json: &str) -> Result<(), DeliveryError> {
        let request = self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/json");
        let response = request.body(json.to_owned()).send().await.map_err(no_answer)?;
        // The response's body is never read, because an error page may quote the URL.
        match response.status().as_u16() {
            200..300 => Ok(()),
            status @ (408 | 425 | 429 | 500..) => {
                Err(DeliveryError::Unavailable { status, retry_after: retry_after(&response) })
            }
            status => Err(DeliveryError::Rejected(status)),
        }
    }
}

fn no_answer(error: reqwest::Error) -> DeliveryError {
    let error = error.without_url();
    DeliveryError::NoAnswer(root_cause(&error).map_or_else(|| error.to_string(), ToString::to_string))
}

/// The header has a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}

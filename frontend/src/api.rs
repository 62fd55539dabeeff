//! HTTP requests to the server, other than those for the live view. Each error is a sentence to show to the user.

use gloo_net::http::{Request, Response};
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::ErrorBody;
use plimsoll_shared::text;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const NO_RESPONSE: &str =
    "Plimsoll's server did not respond. The request may have worked, so check before you retry.";

pub async fn get<T: DeserializeOwned>(url: &str) -> Result<T, String> {
    parse_json(check_status(Request::get(url).send().await).await?).await
}

/// Posts `body` as JSON, and parses the JSON response.
pub async fn post_json<T: DeserializeOwned>(url: &str, body: &impl Serialize) -> Result<T, String> {
    parse_json(post(url, body).await?).await
}

/// Views are read from a [`Value`] too, so this way the WASM module has one decoder for each type, and not two.
async fn parse_json<T: DeserializeOwned>(response: Response) -> Result<T, String> {
    let json: Value = response.json().await.map_err(|_| NO_RESPONSE)?;
    T::deserialize(&json).map_err(|_| NO_RESPONSE.to_owned())
}

pub async fn post(url: &str, body: &impl Serialize) -> Result<Response, String> {
    let request = Request::post(url).json(body).map_err(|error| error.to_string())?;
    check_status(request.send().await).await
}

pub async fn delete(url: &str) -> Result<Response, String> {
    check_status(Request::delete(url).send().await).await
}

async fn check_status(sent: Result<Response, gloo_net::Error>) -> Result<Response, String> {
    let response = sent.map_err(|_| NO_RESPONSE)?;
    if response.ok() {
        return Ok(response);
    }
    Err(match response.json::<ErrorBody>().await {
        Ok(body) => text::capitalised_sentence(&body.error),
        Err(_) => {
            format!("The server returned HTTP {}. Check whether anything changed before you retry.", response.status())
        }
    })
}

/// Tracks a series of requests and ignores all but the newest, so that a slow response cannot overwrite a later one.
#[derive(Clone, Copy)]
pub struct LatestRequest(StoredValue<u64>);

impl LatestRequest {
    pub fn new() -> Self {
        Self(StoredValue::new(0))
    }

    /// Runs `request` and passes its result to `on_response`.
    /// The result is dropped if a newer request was sent or the user has left the page.
    pub fn send<T>(self, request: impl Future<Output = T> + 'static, on_response: impl FnOnce(T) + 'static) {
        self.discard();
        let number = self.0.try_get_value();
        spawn_local(async move {
            let response = request.await;
            if number.is_some() && self.0.try_get_value() == number {
                on_response(response);
            }
        });
    }

    /// Ignores the response to the request that is in flight.
    pub fn discard(self) {
        self.0.try_update_value(|number| *number += 1);
    }
}

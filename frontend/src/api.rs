//! HTTP requests to the server, other than those for the live view. Each error is a sentence to show to the user.

use gloo_net::http::{Request, Response};
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::ErrorBody;
use plimsoll_shared::text;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const NO_ANSWER: &str =
    "Plimsoll's server did not respond. The request may have worked, so check before you retry.";

pub async fn get<T: DeserializeOwned>(address: &str) -> Result<T, String> {
    read(accepted(Request::get(address).send().await).await?).await
}

/// Posts `body` as JSON, and parses the JSON response.
pub async fn exchange<T: DeserializeOwned>(address: &str, body: &impl Serialize) -> Result<T, String> {
    read(post(address, body).await?).await
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T, String> {
    response.json().await.map_err(|_| NO_ANSWER.to_owned())
}

pub async fn post(address: &str, body: &impl Serialize) -> Result<Response, String> {
    let request = Request::post(address).json(body).map_err(|error| error.to_string())?;
    accepted(request.send().await).await
}

pub async fn delete(address: &str) -> Result<Response, String> {
    accepted(Request::delete(address).send().await).await
}

async fn accepted(sent: Result<Response, gloo_net::Error>) -> Result<Response, String> {
    let response = sent.map_err(|_| NO_ANSWER)?;
    if response.ok() {
        return Ok(response);
    }
    Err(match response.json::<ErrorBody>().await {
        Ok(refusal) => text::capitalised_sentence(&refusal.error),
        Err(_) => {
            format!("The server returned HTTP {}. Check whether anything changed before you retry.", response.status())
        }
    })
}

/// Tracks a series of requests and ignores all but the newest, so that a slow response cannot overwrite a later one.
#[derive(Clone, Copy)]
pub struct Latest(StoredValue<u64>);

impl Latest {
    pub fn new() -> Self {
        Self(StoredValue::new(0))
    }

    /// Runs `request` and passes its result to `on_response`, unless a newer request was sent or the user left the page.
    pub fn ask<T>(self, request: impl Future<Output = T> + 'static, then: impl FnOnce(T) + 'static) {
        self.discard();
        let number = self.0.try_get_value();
        spawn_local(async move {
            let answer = request.await;
            if number.is_some() && self.0.try_get_value() == number {
                then(answer);
            }
        });
    }

    /// Ignores the response to the request that is in flight.
    pub fn discard(self) {
        self.0.try_update_value(|number| *number += 1);
    }
}

//! A page's view: kept live over a WebSocket, or fetched once where a proxy blocks that.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use plimsoll_shared::link::Link;
use plimsoll_shared::present::Audience;
use plimsoll_shared::view::Update;
use serde::Deserialize;
use tokio::time::{interval, timeout};

use super::App;
use super::error::{ApiError, ApiResult};
use super::hub::encode;
use super::question::Viewer;

const BEAT: Duration = Duration::from_secs(5);
/// A reader that takes longer than this to accept a message is dropped.
const SEND: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct Address {
    /// The page's path and query.
    link: String,
}

pub async fn socket(
    State(app): State<Arc<App>>,
    Viewer(audience): Viewer,
    query: Result<Query<Address>, QueryRejection>,
    upgrade: WebSocketUpgrade,
) -> ApiResult<Response> {
    let link = Link::parse(&query?.link);
    Ok(upgrade.max_message_size(1_024).on_upgrade(move |socket| stream(app, socket, link, audience)))
}

async fn stream(app: Arc<App>, mut socket: WebSocket, link: Link, audience: Audience) {
    let (mut editions, mut beat, mut held) = (app.subscribe(&link, audience), interval(BEAT), None);
    loop {
        let text = tokio::select! {
            biased;
            _ = beat.tick() => encode(&Update::Beat { now: app.clock.now() }),
            changed = editions.changed() => match (changed, editions.borrow_and_update().clone()) {
                (Err(_), _) => return,
                (Ok(()), None) => continue,
                (Ok(()), Some(edition)) => edition.message(held.replace(edition.revision)),
            },
            received = socket.recv() => match received {
                Some(Ok(Message::Close(_)) | Err(_)) | None => return,
                Some(Ok(_)) => continue,
            },
        };
        if !matches!(timeout(SEND, socket.send(Message::Text(text))).await, Ok(Ok(()))) {
            return;
        }
    }
}

/// What a socket would send first: a beat and a whole view.
pub async fn once(
    State(app): State<Arc<App>>,
    Viewer(audience): Viewer,
    query: Result<Query<Address>, QueryRejection>,
) -> ApiResult<impl IntoResponse> {
    let mut editions = app.subscribe(&Link::parse(&query?.link), audience);
    let edition = editions.wait_for(Option::is_some).await.ok().and_then(|edition| edition.clone());
    let whole = edition.ok_or_else(|| ApiError::internal("a view could not be made"))?.message(None);
    let beat = encode(&Update::Beat { now: app.clock.now() });
    Ok(([(header::CONTENT_TYPE, "application/json")], format!("[{},{}]", beat.as_str(), whole.as_str())))
}

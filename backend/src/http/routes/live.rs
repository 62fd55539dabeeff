//! The routes that serve a page's view: a WebSocket with live updates, and polling for when a proxy blocks WebSockets.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_present::Audience;
use plimsoll_shared::live::{TIME_HEADER, ViewUpdate};
use plimsoll_shared::url::PageUrl;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{interval, sleep, timeout};

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{Query, ViewParams};
use crate::http::headers::accepts_encoding;
use crate::http::live::{MessageCompression, encode, topic};

/// How often a heartbeat is sent, and how often the caller's sign-in is checked again.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A client that needs longer than this to accept a message is disconnected.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize, JsonSchema)]
pub struct SocketParams {
    #[serde(default, rename = "packing")]
    compression: MessageCompression,
}

pub async fn socket(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(params): Query<ViewParams>,
    Query(SocketParams { compression }): Query<SocketParams>,
    // A `Result`, so that the limit on streams is reported before a failed upgrade.
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> ApiResult<Response> {
    let permit = app.streams.try_acquire(caller.audience.role)?;
    let url = params.page_url()?;
    let upgrade = upgrade?.max_message_size(1_024).max_frame_size(1_024).read_buffer_size(1_024);
    Ok(upgrade.on_upgrade(async move |socket| {
        let _permit = permit;
        let _tracked = app.streams.track();
        stream(&app, socket, &url, compression, caller).await;
    }))
}

/// Serves one WebSocket. When the caller's access changes, it starts again with a view for their new access.
async fn stream(
    app: &Arc<App>,
    mut socket: WebSocket,
    url: &PageUrl,
    compression: MessageCompression,
    mut caller: Caller,
) {
    loop {
        caller = tokio::select! {
            () = send_updates(app, &mut socket, url, compression, caller.audience.clone()) => return,
            changed = wait_for_access_change(app, &caller, url) => changed,
            () = app.streams.wait_for_close() => break,
        };
    }
    _ = socket.send(Message::Close(Some(CloseFrame { code: close_code::AWAY, reason: "shutting down".into() }))).await;
}

/// Resolves when what the caller may see or do has changed.
async fn wait_for_access_change(app: &App, caller: &Caller, url: &PageUrl) -> Caller {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let rechecked = app.recheck(caller, url.region.as_deref()).await;
        if rechecked.audience != caller.audience {
            return rechecked;
        }
    }
}

/// Sends the full view and then its patches, until the client disconnects or stops reading.
async fn send_updates(
    app: &Arc<App>,
    socket: &mut WebSocket,
    url: &PageUrl,
    compression: MessageCompression,
    audience: Audience,
) {
    let mut revisions = app.subscribe(topic(url, audience));
    let mut heartbeat = interval(HEARTBEAT_INTERVAL);
    let mut client_revision = None;
    loop {
        let message = tokio::select! {
            biased;
            _ = heartbeat.tick() => Message::Text(encode(&ViewUpdate::Heartbeat { now: app.clock.now() })),
            changed = revisions.changed() => {
                let Ok(latest) = changed.map(|()| revisions.borrow_and_update().clone()) else { return };
                let Some(latest) = latest else { continue };
                let Some(message) = latest.message(client_revision, compression).await else { return };
                client_revision = Some(latest.revision());
                message
            }
            received = socket.recv() => match received {
                Some(Ok(Message::Close(_)) | Err(_)) | None => return,
                Some(Ok(_)) => continue,
            },
        };
        if !matches!(timeout(SEND_TIMEOUT, socket.send(message)).await, Ok(Ok(()))) {
            return;
        }
    }
}

/// Returns the messages that a WebSocket would have sent since the revision that `If-None-Match` names. The time is in
/// a header, so that all pollers can share one body.
pub async fn poll(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    Query(params): Query<ViewParams>,
    request: HeaderMap,
) -> ApiResult<Response> {
    app.polls.count(audience.role)?;
    let topic = topic(&params.page_url()?, audience);
    let mut revisions = app.subscribe(topic.clone());
    let failure = || ApiError::internal("a view could not be made");
    let latest =
        revisions.wait_for(Option::is_some).await.ok().and_then(|latest| latest.clone()).ok_or_else(failure)?;
    app.polls.keep(topic, revisions);
    let headers = [(header::ETAG.as_str(), latest.etag()), (TIME_HEADER, app.clock.now().0.to_string())];
    let behind = request.get(header::IF_NONE_MATCH).and_then(|etag| latest.revisions_since(etag.to_str().ok()?));
    if behind == Some(0) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    let is_gzipped = accepts_encoding(&request, "gzip");
    let body = latest.poll_body(behind, is_gzipped).await.ok_or_else(failure)?;
    let encoding = is_gzipped.then_some([(header::CONTENT_ENCODING, "gzip")]);
    Ok((headers, [(header::CONTENT_TYPE, "application/json")], encoding, body).into_response())
}

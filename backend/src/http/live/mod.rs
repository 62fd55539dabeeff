//! A page's view: kept live over a WebSocket, or fetched once where a proxy blocks that.

pub(super) mod encoding;
pub(super) mod hub;
pub(super) mod publish;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_present::Audience;
use plimsoll_shared::api::Role;
use plimsoll_shared::live::ViewUpdate;
use plimsoll_shared::url::{PageUrl, conflicting_values_error};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::encoding::{MessageCompression, encode};
use super::App;
use super::auth::Caller;
use super::error::{ApiError, ApiResult};

/// Also how often a reader's sign-in is looked at again.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A reader that takes longer than this to accept a message is dropped.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);

/// The open sockets.
pub struct Streams {
    viewers: Arc<Semaphore>,
    /// They have a tenth as many places of their own, so that they can keep no viewer out.
    unauthenticated: Arc<Semaphore>,
    open: TaskTracker,
    closing: CancellationToken,
}

impl Streams {
    pub fn new(most: usize) -> Self {
        let [viewers, unauthenticated] = [most, most.div_ceil(10)].map(|places| Arc::new(Semaphore::new(places)));
        Self { viewers, unauthenticated, open: TaskTracker::new(), closing: CancellationToken::new() }
    }

    fn try_acquire(&self, role: Role) -> ApiResult<OwnedSemaphorePermit> {
        let places = if role == Role::Unauthenticated { &self.unauthenticated } else { &self.viewers };
        let refusal = "too many pages are open, so this one has to poll; --max-streams raises the limit";
        places.clone().try_acquire_owned().map_err(|_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, refusal))
    }

    /// A shutdown has begun. The sockets stay open.
    pub(super) fn begin_shutdown(&self) {
        self.open.close();
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.open.is_closed()
    }

    /// Tells each reader to go elsewhere.
    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.open.wait().await;
    }
}

#[derive(Deserialize)]
pub struct ViewParams {
    /// The page's path and query.
    link: String,
    region: Option<String>,
    #[serde(default)]
    packing: MessageCompression,
}

impl ViewParams {
    /// Fails if the link and the request name different regions.
    pub fn page_url(&self) -> ApiResult<PageUrl> {
        let link = PageUrl::parse(&self.link);
        let region = self.region.clone().filter(|name| !name.is_empty());
        match (&link.region, region) {
            (Some(own), Some(other)) if *own != other => {
                Err(ApiError::new(StatusCode::BAD_REQUEST, conflicting_values_error("region")))
            }
            (None, region) => Ok(PageUrl { region, ..link }),
            _ => Ok(link),
        }
    }
}

pub async fn socket(
    State(app): State<Arc<App>>,
    caller: Caller,
    query: Result<Query<ViewParams>, QueryRejection>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> ApiResult<Response> {
    let Query(address) = query?;
    let place = app.streams.try_acquire(caller.audience.role)?;
    let link = address.page_url()?;
    let upgrade = upgrade?.max_message_size(1_024).max_frame_size(1_024).read_buffer_size(1_024);
    Ok(upgrade.on_upgrade(async move |socket| {
        let _held = (place, app.streams.open.token());
        stream(&app, socket, &link, address.packing, caller).await;
    }))
}

async fn stream(
    app: &Arc<App>,
    mut socket: WebSocket,
    link: &PageUrl,
    packing: MessageCompression,
    mut caller: Caller,
) {
    loop {
        caller = tokio::select! {
            () = send_updates(app, &mut socket, link, packing, caller.audience.clone()) => return,
            changed = wait_for_access_change(app, &caller, link) => changed,
            () = app.streams.closing.cancelled() => break,
        };
    }
    _ = socket.send(Message::Close(Some(CloseFrame { code: close_code::AWAY, reason: "shutting down".into() }))).await;
}

/// Resolves once the caller may see more, or less.
async fn wait_for_access_change(app: &App, caller: &Caller, link: &PageUrl) -> Caller {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        let now = app.recheck(caller, link.region.as_deref()).await;
        if now.audience != caller.audience {
            return now;
        }
    }
}

/// A whole view, and then its patches, for as long as the reader takes them.
async fn send_updates(
    app: &Arc<App>,
    socket: &mut WebSocket,
    link: &PageUrl,
    packing: MessageCompression,
    audience: Audience,
) {
    let mut editions = app.subscribe(link, audience);
    let mut beat = interval(HEARTBEAT_INTERVAL);
    let mut held = None;
    loop {
        let message = tokio::select! {
            biased;
            _ = beat.tick() => Message::Text(encode(&ViewUpdate::Heartbeat { now: app.clock.now() })),
            changed = editions.changed() => {
                let Ok(edition) = changed.map(|()| editions.borrow_and_update().clone()) else { return };
                let Some(edition) = edition else { continue };
                let Some(message) = edition.message(held.replace(edition.revision()), packing).await else { return };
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

/// What a socket would send first: a beat and a whole view.
pub async fn poll(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    query: Result<Query<ViewParams>, QueryRejection>,
) -> ApiResult<impl IntoResponse> {
    let mut editions = app.subscribe(&query?.page_url()?, audience);
    let edition = editions.wait_for(Option::is_some).await.ok().and_then(|edition| edition.clone());
    let failure = || ApiError::internal("a view could not be made");
    let whole = edition.ok_or_else(failure)?.message(None, MessageCompression::Text).await;
    let whole = whole.and_then(|whole| whole.into_text().ok()).ok_or_else(failure)?;
    let beat = encode(&ViewUpdate::Heartbeat { now: app.clock.now() });
    Ok(([(header::CONTENT_TYPE, "application/json")], format!("[{},{}]", beat.as_str(), whole.as_str())))
}

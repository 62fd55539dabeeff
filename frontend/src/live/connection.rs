//! Keeps the current page's view up to date, over a WebSocket or, if that is blocked, by polling.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, select};
use gloo_net::http::Request;
use gloo_net::websocket::Message;
use gloo_net::websocket::futures::WebSocket;
use gloo_timers::future::sleep;
use leptos::prelude::*;
use plimsoll_shared::live::{TIME_HEADER, ViewRevision, ViewUpdate, find_build};
use plimsoll_shared::time::Timestamp;
use serde::de::DeserializeOwned;
use web_sys::{AbortController, AbortSignal};

use super::{Live, Transport, browser_time};
use crate::router::with_base_path;

/// The server sends a heartbeat as soon as the socket opens, and then every five seconds.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// The connection counts as lost after this long without a message.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(800);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// After rendering a view, the page waits this many times as long as that took. Updates that arrive in the
/// meantime are rendered together.
const RENDER_PAUSE_FACTOR: u32 = 2;
const MAX_RENDER_PAUSE: Duration = Duration::from_secs(1);
/// The number of polls before a WebSocket that never worked is tried again.
const POLLS_BETWEEN_SOCKETS: u32 = 40;

impl Live {
    /// Receives updates for as long as the page is open: from a WebSocket, and by polling whenever that fails.
    pub(super) async fn receive_updates(self, query: String) {
        let controller = AbortController::new().ok().map(AbortOnDrop);
        let abort = controller.as_ref().map(|controller| controller.0.signal());
        loop {
            let mut polls = if self.listen(&query).await { 1 } else { POLLS_BETWEEN_SOCKETS };
            let mut pause = POLL_INTERVAL;
            let mut etag = None;
            let mut revision = ViewRevision::default();
            while polls > 0 {
                if with_timeout(MESSAGE_TIMEOUT, self.poll(&query, abort.as_ref(), &mut etag, &mut revision))
                    .await
                    .is_some()
                {
                    polls -= 1;
                    pause = POLL_INTERVAL;
                } else {
                    self.transport.set(Transport::Lost(self.last_heartbeat.get_value()));
                    etag = None;
                    // The server itself is down, so the socket was not the problem. Retry it after one successful poll.
                    polls = 1;
                    pause = MAX_RETRY_INTERVAL.min(pause * 3 / 2);
                }
                sleep(pause).await;
            }
        }
    }

    /// Applies updates from a WebSocket until it fails. Returns whether it delivered at least one message.
    async fn listen(self, query: &str) -> bool {
        let origin = window().location().origin().unwrap_or_default().replacen("http", "ws", 1);
        let Ok(socket) = WebSocket::open(&format!("{origin}{}{query}&packing=deflate", with_base_path("/api/v1/live")))
        else {
            return false;
        };
        let mut socket = socket.ready_chunks(1_000);
        let mut revision = ViewRevision::default();
        let mut worked = false;
        while let Some(messages) =
            with_timeout(if worked { MESSAGE_TIMEOUT } else { FIRST_MESSAGE_TIMEOUT }, socket.next()).await
        {
            let started_at = browser_time();
            worked |= messages.first().is_some_and(Result::is_ok);
            let updates = messages.into_iter().map(|message| match message.ok()? {
                Message::Text(text) => parse_message(text.as_bytes()),
                Message::Bytes(compressed) => {
                    parse_message(&miniz_oxide::inflate::decompress_to_vec(&compressed).ok()?)
                }
            });
            if self.apply_updates(updates, &mut revision, Transport::Socket).is_none() {
                break;
            }
            // Browsers may limit a hidden tab to one timer a minute, so sleeping there would let messages pile up.
            if !document().hidden() {
                // A timer fires only after the effects of the new view have run, so this includes the rendering time.
                sleep(Duration::ZERO).await;
                sleep((browser_time().since(started_at) * RENDER_PAUSE_FACTOR).min(MAX_RENDER_PAUSE)).await;
            }
        }
        worked
    }

    /// Asks for the changes since the revision with this ETag. Returns `None` if the page is no longer up to date.
    async fn poll(
        self,
        query: &str,
        abort: Option<&AbortSignal>,
        etag: &mut Option<String>,
        revision: &mut ViewRevision,
    ) -> Option<()> {
        let request = Request::get(&(with_base_path("/api/v1/view") + query)).abort_signal(abort);
        let response =
            etag.iter().fold(request, |request, etag| request.header("If-None-Match", etag)).send().await.ok()?;
        let updates: Vec<ViewUpdate> = match response.status() {
            200 => parse_message(response.text().await.ok()?.as_bytes())?,
            304 => Vec::new(),
            // The server limits the rate of polls, and a later one may get through.
            429 => return (self.server_time().since(self.last_heartbeat.get_value()) < MESSAGE_TIMEOUT).then_some(()),
            _ => return None,
        };
        let heartbeat = ViewUpdate::Heartbeat { now: Timestamp(response.headers().get(TIME_HEADER)?.parse().ok()?) };
        *etag = response.headers().get("ETag");
        self.apply_updates(updates.into_iter().chain([heartbeat]).map(Some), revision, Transport::Polling)
    }

    /// Applies updates to `revision`. Returns `None` if one cannot be parsed or applied; a full view is then needed.
    fn apply_updates(
        self,
        updates: impl Iterator<Item = Option<ViewUpdate>>,
        revision: &mut ViewRevision,
        transport: Transport,
    ) -> Option<()> {
        let mut has_changed = false;
        for update in updates {
            let update = update?;
            if let ViewUpdate::Full { build, .. } = &update {
                reload_if_outdated(build);
            }
            if let ViewUpdate::Heartbeat { now } = update {
                self.clock_skew.set_value(now.0 - browser_time().0);
                self.last_heartbeat.set_value(now);
                self.now.set(now);
            } else {
                revision.apply(update).ok()?;
                has_changed = true;
            }
        }
        if has_changed {
            set_if_changed(self.chrome, Some(revision.chrome()?));
            self.view.set(Some(revision.clone()));
            set_if_changed(self.is_pending, false);
            set_if_changed(self.transport, transport);
        }
        Some(())
    }
}

/// Ends a request whose page has been left, so that the server can cancel its search.
struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Parses a message from the server. If that fails because the server runs a different build, the page reloads.
fn parse_message<T: DeserializeOwned>(message: &[u8]) -> Option<T> {
    let json = str::from_utf8(message).ok()?;
    let parsed = serde_json::from_str(json).ok();
    if parsed.is_none() {
        reload_if_outdated(&find_build(json)?);
    }
    parsed
}

fn set_if_changed<T: PartialEq + Send + Sync + 'static>(signal: RwSignal<T>, value: T) {
    if signal.with_untracked(|current| *current != value) {
        signal.set(value);
    }
}

async fn with_timeout<T>(limit: Duration, future: impl Future<Output = Option<T>>) -> Option<T> {
    match select(pin!(future), pin!(sleep(limit))).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => None,
    }
}

/// Reloads the page if the server runs a different build. It reloads only once per build, so that replicas with
/// mixed versions during an upgrade cannot cause a reload loop.
fn reload_if_outdated(build: &str) -> Option<()> {
    const RELOADED_FOR: &str = "plimsoll-reloaded-for";
    let storage = window().session_storage().ok()??;
    let own_build = document().document_element()?.get_attribute("data-build")?;
    if own_build != build && storage.get_item(RELOADED_FOR).ok()?.as_deref() != Some(build) {
        storage.set_item(RELOADED_FOR, build).ok()?;
        window().location().reload().ok()?;
    }
    Some(())
}

//! Keeps the current page's view up to date, over a WebSocket or, if that is blocked, by polling.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{Either, abortable, select};
use gloo_net::http::Request;
use gloo_net::websocket::Message;
use gloo_net::websocket::futures::WebSocket;
use gloo_timers::future::sleep;
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::pages::{Chrome, Page, SubjectHistory, View};
use plimsoll_shared::api::{AuthStatus, Role, Timeline};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::live::{ViewRevision, ViewUpdate, find_build};
use plimsoll_shared::text::url_encode;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;
use serde::de::DeserializeOwned;

use crate::router::{Router, with_base_path};

/// The server sends a heartbeat as soon as the socket opens, and then every five seconds.
const FIRST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(3);
/// The connection counts as lost after this long without a message.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(800);
/// A filter is sent to the server after the user has stopped typing for this long.
const FILTER_DEBOUNCE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// After rendering a view, the page waits this many times as long as that took. Updates that arrive in the
/// meantime are rendered together.
const RENDER_PAUSE_FACTOR: u32 = 2;
const MAX_RENDER_PAUSE: Duration = Duration::from_secs(1);
/// The number of polls before a WebSocket that never worked is tried again.
const POLLS_BETWEEN_SOCKETS: u32 = 40;

/// How the page currently gets its updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Socket,
    Polling,
    /// The server does not respond. The value is the time of its last heartbeat.
    Lost(Timestamp),
}

/// The live state that every component can read from the context.
#[derive(Clone, Copy)]
pub struct Live {
    /// The data for the top bar and the banners.
    pub chrome: RwSignal<Option<Chrome>>,
    /// The current page's data, or `None` while a page loads.
    pub page: RwSignal<Option<Page>>,
    pub timeline: RwSignal<Option<Timeline>>,
    pub history: RwSignal<Option<SubjectHistory>>,
    /// The moment that the page shows, unless that is the present.
    pub past: Memo<Option<Timestamp>>,
    /// Whether `page` still answers the previous URL, because one of the page's own controls has just changed it.
    pub is_pending: RwSignal<bool>,
    pub transport: RwSignal<Transport>,
    /// The current time by the server's clock, updated every second.
    pub now: RwSignal<Timestamp>,
    /// The server's clock minus the browser's, in milliseconds.
    clock_skew: StoredValue<i64>,
    last_heartbeat: StoredValue<Timestamp>,
    session_changed: Trigger,
}

impl Live {
    pub fn install(router: Router) -> Self {
        let chrome = RwSignal::new(None::<Chrome>);
        let live = Self {
            chrome,
            timeline: RwSignal::new(None),
            history: RwSignal::new(None),
            past: Memo::new(move |_| match chrome.read().as_ref()?.sync_status {
                SyncStatus::Past { at } => Some(at),
                _ => None,
            }),
            page: RwSignal::new(None),
            is_pending: RwSignal::new(false),
            transport: RwSignal::new(Transport::Socket),
            now: RwSignal::new(browser_time()),
            clock_skew: StoredValue::new(0),
            last_heartbeat: StoredValue::new(browser_time()),
            session_changed: Trigger::new(),
        };
        set_interval(move || live.now.set(live.server_time()), Duration::from_secs(1));

        let subscription = Memo::new(move |_| router.url().subscription_key());
        Effect::new(move |previous: Option<PageUrl>| {
            live.session_changed.track();
            let url = subscription.get();
            let same_page = previous.filter(|previous| previous.is_same_page(&url));
            let asks_again = |previous: &PageUrl| previous.route != url.route || previous.at != url.at;
            live.is_pending.set(
                same_page.as_ref().is_some_and(|previous| asks_again(previous) || live.is_pending.get_untracked()),
            );
            if same_page.is_none() {
                live.page.set(None);
                live.timeline.set(None);
                live.history.set(None);
            }
            let is_typing = same_page.is_some_and(|previous| previous.typed_filter() != url.typed_filter());
            let query = format!("?link={}", url_encode(&url.to_string()));
            let (task, handle) = abortable(async move {
                if is_typing {
                    sleep(FILTER_DEBOUNCE_INTERVAL).await;
                }
                live.receive_updates(query).await;
            });
            spawn_local(async { task.await.unwrap_or_default() });
            on_cleanup(move || handle.abort());
            url
        });
        Effect::new(move || {
            if !live.is_pending.get() {
                router.restore_focus();
            }
        });
        live
    }

    pub fn current() -> Self {
        expect_context()
    }

    /// Subscribes again, because the view depends on who is signed in.
    pub fn resubscribe(self) {
        self.session_changed.notify();
    }

    pub fn role(self) -> Option<Role> {
        self.chrome.with(|chrome| chrome.as_ref().map(|chrome| chrome.role))
    }

    /// Whether the user may change the cluster, now or after signing in.
    pub fn may_act(self) -> bool {
        !self.is_past() && self.role().is_some_and(|role| role.may_write() || role == Role::Viewer)
    }

    /// Whether the page shows an earlier moment. It then offers no action.
    pub fn is_past(self) -> bool {
        self.past.get().is_some()
    }

    /// The moment that the page shows.
    pub fn page_time(self) -> Timestamp {
        self.past.get().unwrap_or_else(|| self.now.get())
    }

    pub fn is_signed_in(self) -> bool {
        self.chrome
            .read()
            .iter()
            .any(|chrome| matches!(chrome.auth_status, AuthStatus::SignedIn | AuthStatus::Unchecked))
    }

    /// Whether the data on the page may be out of date.
    pub fn is_stale(self) -> bool {
        matches!(self.transport.get(), Transport::Lost(_))
            || self.chrome.with(|chrome| {
                chrome.iter().any(|chrome| !chrome.sync_status.is_current() && chrome.role != Role::Unauthenticated)
            })
    }

    /// The current time, or the time of the last heartbeat if the connection is lost.
    pub fn last_known_time(self) -> Timestamp {
        if let Transport::Lost(since) = self.transport.get() { since } else { self.now.get() }
    }

    /// Why controls that change the cluster are disabled, if they are.
    pub fn disabled_reason(self) -> Option<&'static str> {
        let running = self.chrome.read().as_ref().is_some_and(|chrome| chrome.running.is_some());
        if self.is_stale() {
            Some("The data is out of date.")
        } else {
            running.then_some("A rebalance is in progress.")
        }
    }

    pub fn paused_run(self) -> Option<RunId> {
        self.chrome.read().as_ref().filter(|chrome| chrome.paused)?.running.clone()
    }

    /// Like `now`, but to the millisecond.
    pub fn server_time(self) -> Timestamp {
        Timestamp(browser_time().0 + self.clock_skew.get_value())
    }

    /// Receives updates for as long as the page is open: from a WebSocket, and by polling whenever that fails.
    async fn receive_updates(self, query: String) {
        loop {
            let mut polls = if self.listen(&query).await { 1 } else { POLLS_BETWEEN_SOCKETS };
            let mut pause = POLL_INTERVAL;
            while polls > 0 {
                if with_timeout(MESSAGE_TIMEOUT, self.poll(&query)).await.is_some() {
                    polls -= 1;
                    pause = POLL_INTERVAL;
                } else {
                    self.transport.set(Transport::Lost(self.last_heartbeat.get_value()));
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

    async fn poll(self, query: &str) -> Option<()> {
        let response = Request::get(&(with_base_path("/api/v1/view") + query))
            .send()
            .await
            .ok()
            .filter(|response| response.ok())?;
        let updates: Vec<ViewUpdate> = parse_message(response.text().await.ok()?.as_bytes())?;
        self.apply_updates(updates.into_iter().map(Some), &mut ViewRevision::default(), Transport::Polling)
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
            let View { chrome, page, timeline, history } = revision.view()?;
            set_if_changed(self.timeline, timeline);
            set_if_changed(self.history, history);
            set_if_changed(self.chrome, Some(chrome));
            set_if_changed(self.page, Some(page));
            set_if_changed(self.is_pending, false);
            set_if_changed(self.transport, transport);
        }
        Some(())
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

fn browser_time() -> Timestamp {
    Timestamp(js_sys::Date::now() as i64)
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

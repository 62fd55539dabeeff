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
use plimsoll_shared::api::pages::{Chrome, Page, View};
use plimsoll_shared::api::{AuthStatus, Role};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::live::{ViewRevision, ViewUpdate};
use plimsoll_shared::text::url_encode;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;
use serde::de::DeserializeOwned;

use crate::router::{Router, address};

/// The server sends a heartbeat as soon as the socket opens, and then every five seconds.
const GREETING: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(800);
/// A filter is sent to the server after the user has stopped typing for this long.
const TYPING: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// After rendering a view, the page waits this many times as long as that took. Updates that arrive in the
/// meantime are rendered together.
const REST: u32 = 2;
const LONGEST_REST: Duration = Duration::from_secs(1);
/// The number of polls before a WebSocket that never worked is tried again.
const POLLS_BETWEEN_SOCKETS: u32 = 40;

/// How the page currently gets its updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Socket,
    Polling,
    /// The server does not respond. The value is the time of its last heartbeat.
    Lost(Timestamp),
}

/// The live state that every component can read from the context.
#[derive(Clone, Copy)]
pub struct Live {
    pub frame: RwSignal<Option<Chrome>>,
    /// The current page's data, or `None` while a page loads.
    pub page: RwSignal<Option<Page>>,
    pub line: RwSignal<Line>,
    /// The current time by the server's clock, updated every second.
    pub now: RwSignal<Timestamp>,
    /// The server's clock minus the browser's, in milliseconds.
    skew: StoredValue<i64>,
    heard_at: StoredValue<Timestamp>,
    sign_ins: Trigger,
}

impl Live {
    pub fn follow(router: Router) -> Self {
        let live = Self {
            frame: RwSignal::new(None),
            page: RwSignal::new(None),
            line: RwSignal::new(Line::Socket),
            now: RwSignal::new(browser_time()),
            skew: StoredValue::new(0),
            heard_at: StoredValue::new(browser_time()),
            sign_ins: Trigger::new(),
        };
        set_interval(move || live.now.set(live.server_time()), Duration::from_secs(1));

        let subject = Memo::new(move |_| router.link().subscription_key());
        Effect::new(move |previous: Option<PageUrl>| {
            live.sign_ins.track();
            let link = subject.get();
            // If only the heatmap parameters changed, keep showing the page until the new view arrives.
            let same_page = previous.filter(|then| (&then.route, &then.region) == (&link.route, &link.region));
            if same_page.is_none() {
                live.page.set(None);
            }
            let is_typing = same_page.is_some_and(|then| then.heatmap.filter != link.heatmap.filter);
            let query = format!("?link={}", url_encode(&link.to_string()));
            let (following, handle) = abortable(async move {
                if is_typing {
                    sleep(TYPING).await;
                }
                live.keep_up(query).await;
            });
            spawn_local(async { following.await.unwrap_or_default() });
            on_cleanup(move || handle.abort());
            link
        });
        live
    }

    pub fn current() -> Self {
        expect_context()
    }

    /// Subscribes again, because the view depends on who is signed in.
    pub fn role_changed(self) {
        self.sign_ins.notify();
    }

    pub fn role(self) -> Option<Role> {
        self.frame.with(|frame| frame.as_ref().map(|frame| frame.role))
    }

    pub fn is_signed_in(self) -> bool {
        self.frame.read().iter().any(|frame| matches!(frame.auth_status, AuthStatus::SignedIn | AuthStatus::Unchecked))
    }

    /// Whether the data on the page may be out of date.
    pub fn is_stale(self) -> bool {
        matches!(self.line.get(), Line::Lost(_))
            || self.frame.with(|frame| {
                frame.iter().any(|frame| !frame.sync_status.is_current() && frame.role != Role::Unauthenticated)
            })
    }

    /// The current time, or the time of the last heartbeat if the connection is lost.
    pub fn heard_until(self) -> Timestamp {
        if let Line::Lost(since) = self.line.get() { since } else { self.now.get() }
    }

    /// Why controls that change the cluster are disabled, if they are.
    pub fn hindrance(self) -> Option<&'static str> {
        let running = self.frame.read().as_ref().is_some_and(|frame| frame.running.is_some());
        self.is_stale().then_some("The data is out of date.").or(running.then_some("A rebalance is in progress."))
    }

    pub fn paused_run(self) -> Option<RunId> {
        self.frame.read().as_ref().filter(|frame| frame.paused)?.running.clone()
    }

    fn server_time(self) -> Timestamp {
        Timestamp(browser_time().0 + self.skew.get_value())
    }

    async fn keep_up(self, query: String) {
        loop {
            let mut polls = if self.listen(&query).await { 1 } else { POLLS_BETWEEN_SOCKETS };
            let mut pause = POLL;
            while polls > 0 {
                if within(SILENCE, self.poll(&query)).await.is_some() {
                    polls = polls - 1;
                    pause = POLL;
                } else {
                    self.line.set(Line::Lost(self.heard_at.get_value()));
                    // The server itself is down, so the socket was not the problem. Retry it after one successful poll.
                    polls = 1;
                    pause = LONGEST_PAUSE.min(pause * 3 / 2);
                }
                sleep(pause).await;
            }
        }
    }

    /// Applies updates from a WebSocket until it fails. Returns whether it delivered at least one message.
    async fn listen(self, query: &str) -> bool {
        let origin = window().location().origin().unwrap_or_default().replacen("http", "ws", 1);
        let Ok(socket) = WebSocket::open(&format!("{origin}{}{query}&packing=deflate", address("/api/v1/live"))) else {
            return false;
        };
        let mut socket = socket.ready_chunks(1_000);
        let mut held = ViewRevision::default();
        let mut worked = false;
        while let Some(messages) = within(if worked { SILENCE } else { GREETING }, socket.next()).await {
            let began = browser_time();
            worked |= messages.first().is_some_and(Result::is_ok);
            let updates = messages.into_iter().map(|message| match message.ok()? {
                Message::Text(text) => read(text.as_bytes()),
                Message::Bytes(packed) => read(&miniz_oxide::inflate::decompress_to_vec(&packed).ok()?),
            });
            if self.take(updates, &mut held, Line::Socket).is_none() {
                break;
            }
            // Browsers may limit a hidden tab to one timer a minute, so sleeping there would let messages pile up.
            if !document().hidden() {
                // A timer fires only after the effects of the new view have run, so this includes the rendering time.
                sleep(Duration::ZERO).await;
                sleep((browser_time().since(began) * REST).min(LONGEST_REST)).await;
            }
        }
        worked
    }

    async fn poll(self, query: &str) -> Option<()> {
        let response =
            Request::get(&(address("/api/v1/view") + query)).send().await.ok().filter(|response| response.ok())?;
        let updates: Vec<ViewUpdate> = read(response.text().await.ok()?.as_bytes())?;
        self.take(updates.into_iter().map(Some), &mut ViewRevision::default(), Line::Polling)
    }

    /// Applies updates to `revision`. Returns `None` if one cannot be parsed or applied; a full view is then needed.
    fn take(
        self,
        updates: impl Iterator<Item = Option<ViewUpdate>>,
        held: &mut ViewRevision,
        line: Line,
    ) -> Option<()> {
        let mut is_news = false;
        for update in updates {
            let update = update?;
            if let ViewUpdate::Heartbeat { now } = update {
                self.skew.set_value(now.0 - browser_time().0);
                self.heard_at.set_value(now);
                self.now.set(now);
            } else {
                held.apply(update).ok()?;
                is_news = true;
            }
        }
        if is_news {
            let View { chrome: frame, page } = held.view()?;
            set_if_changed(self.frame, Some(frame));
            set_if_changed(self.page, Some(page));
            set_if_changed(self.line, line);
        }
        Some(())
    }
}

/// The build is looked for in the bare text, since another build's views may have any shape.
fn read<T: DeserializeOwned>(message: &[u8]) -> Option<T> {
    let text = str::from_utf8(message).ok()?;
    let opening = &text[..text.floor_char_boundary(200)];
    if let Some((_, rest)) = opening.split_once(r#"{"whole":{"build":""#) {
        reload_if_outdated(rest.split('"').next()?);
    }
    serde_json::from_str(text).ok()
}

fn set_if_changed<T: PartialEq + Send + Sync + 'static>(signal: RwSignal<T>, value: T) {
    if signal.with_untracked(|held| *held != value) {
        signal.set(value);
    }
}

fn browser_time() -> Timestamp {
    Timestamp(js_sys::Date::now() as i64)
}

async fn within<T>(limit: Duration, work: impl Future<Output = Option<T>>) -> Option<T> {
    match select(pin!(work), pin!(sleep(limit))).await {
        Either::Left((result, _)) => result,
        Either::Right(_) => None,
    }
}

/// Reloads the page if the server runs a different build. It reloads only once per build, so that replicas with
/// mixed versions during an upgrade cannot cause a reload loop.
fn reload_if_outdated(build: &str) -> Option<()> {
    const RELOADED_FOR: &str = "plimsoll-reloaded-for";
    let storage = window().session_storage().ok()??;
    let ours = document().document_element()?.get_attribute("data-build")?;
    if ours != build && storage.get_item(RELOADED_FOR).ok()?.as_deref() != Some(build) {
        storage.set_item(RELOADED_FOR, build).ok()?;
        window().location().reload().ok()?;
    }
    Some(())
}

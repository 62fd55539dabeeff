//! The current page's view and the state around it, which every component can read.

mod connection;

use std::time::Duration;

use futures::future::abortable;
use gloo_timers::future::sleep;
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::pages::{Chrome, LongList};
use plimsoll_shared::api::{AuthStatus, Role};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::text::url_encode;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;

use crate::router::Router;

/// A filter is sent to the server after the user has stopped typing for this long.
const FILTER_DEBOUNCE_INTERVAL: Duration = Duration::from_millis(250);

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
    /// The current page's view, or `None` while a page loads.
    pub view: RwSignal<Option<ViewRevision>>,
    /// The moment that the page shows, unless that is the present.
    pub past: Memo<Option<Timestamp>>,
    /// Whether `view` still answers the previous URL, because one of the page's own controls has just changed it.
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
            past: Memo::new(move |_| match chrome.read().as_ref()?.sync_status {
                SyncStatus::Past { at } => Some(at),
                _ => None,
            }),
            view: RwSignal::new(None),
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
                live.view.set(None);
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

    /// One part of the view. What reads it reruns only when that part changes.
    pub fn part<T: PartialEq + Send + Sync + 'static>(self, decode: fn(&ViewRevision) -> Option<T>) -> Memo<Option<T>> {
        Memo::new(move |_| decode(self.view.read().as_ref()?))
    }

    /// How many rows the server has left out of the lists that match.
    pub fn omitted_from(self, matches: impl Fn(&LongList) -> bool) -> usize {
        let lists = self.view.read().as_ref().map(ViewRevision::omitted_rows).unwrap_or_default();
        lists.iter().filter(|(list, _)| matches(list)).map(|(_, rows)| rows).sum()
    }

    pub fn paused_run(self) -> Option<RunId> {
        self.chrome.read().as_ref().filter(|chrome| chrome.paused)?.running.clone()
    }

    /// Like `now`, but to the millisecond.
    pub fn server_time(self) -> Timestamp {
        Timestamp(browser_time().0 + self.clock_skew.get_value())
    }
}

fn browser_time() -> Timestamp {
    Timestamp(js_sys::Date::now() as i64)
}

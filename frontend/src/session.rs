//! Signing in and out, with a Nomad token, the operator key, or the link that the server printed.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::{AuthStatus, Credential, Session};
use wasm_bindgen::JsValue;

use crate::api::{self, LatestRequest};
use crate::live::Live;
use crate::router::Router;

/// Writing to this `localStorage` key tells the other tabs that the user has signed in or out.
const SESSION_CHANGED_KEY: &str = "plimsoll-sign-in-changed-at";
const STILL_SIGNED_IN: &str = "Plimsoll's server did not confirm it, so you may still be signed in. Try again.";

/// The sign-in state. Every component can read it from the context.
#[derive(Clone, Copy)]
pub struct SignIn {
    live: Live,
    router: Router,
    /// Whether the sign-in dialog is open.
    pub open: RwSignal<bool>,
    /// The session as it was last fetched. It is fetched only when a component needs it.
    pub session: RwSignal<Option<Session>>,
    refreshes: LatestRequest,
    pub sending: RwSignal<bool>,
    pub error: RwSignal<Option<String>>,
    /// Why the last sign-out failed.
    pub sign_out_error: RwSignal<Option<String>>,
}

impl SignIn {
    pub fn install(live: Live, router: Router) -> Self {
        let sign_in = Self {
            live,
            router,
            open: RwSignal::new(false),
            session: RwSignal::new(None),
            refreshes: LatestRequest::new(),
            sending: RwSignal::new(false),
            error: RwSignal::new(None),
            sign_out_error: RwSignal::new(None),
        };
        let sign_in_from_link = move || {
            if let Some(code) = take_code() {
                sign_in.submit(Credential::Code(code));
            }
        };
        sign_in_from_link();
        // Pasting a sign-in link into an open tab changes only the fragment, and does not reload the page.
        window_event_listener(ev::hashchange, move |_| sign_in_from_link());
        window_event_listener(ev::storage, move |event| {
            if event.key().as_deref() == Some(SESSION_CHANGED_KEY) {
                live.resubscribe();
            }
        });
        sign_in
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn open_dialog(self) {
        self.error.set(None);
        self.open.set(true);
    }

    pub fn refresh(self) {
        let url = self.router.api_url("session");
        self.refreshes.send(async move { api::get(&url).await.ok() }, move |session| self.session.set(session));
    }

    pub fn refresh_when(self, is_wanted: impl Fn() -> bool + 'static) {
        Effect::new(move || {
            if is_wanted() {
                self.refresh();
            }
        });
    }

    pub fn submit(self, credential: Credential) {
        let url = self.router.api_url("session");
        let is_by_link = matches!(credential, Credential::Code(_));
        self.sending.set(true);
        spawn_local(async move {
            let error = api::post(&url, &credential).await.err();
            if error.is_none() {
                self.sign_out_error.set(None);
                self.reconnect_all_tabs();
                self.refresh();
            }
            self.open.update(|open| *open = error.is_some() && (*open || is_by_link));
            self.error.set(error);
            self.sending.set(false);
        });
    }

    pub fn sign_out(self) {
        let url = self.router.api_url("session");
        self.sending.set(true);
        spawn_local(async move {
            let mut error = api::delete(&url).await.err();
            if error.is_some() {
                // The server may have ended the session, and failed only to store the revocation.
                let session = api::get::<Session>(&url).await;
                if error.as_deref() == Some(api::NO_RESPONSE)
                    || !session.is_ok_and(|session| session.auth_status == AuthStatus::Anonymous)
                {
                    error = Some(STILL_SIGNED_IN.to_owned());
                }
            }
            self.sign_out_error.set(error);
            self.sending.set(false);
            self.reconnect_all_tabs();
        });
    }

    /// Makes every tab reconnect, because an open socket keeps the identity that it was opened with.
    fn reconnect_all_tabs(self) {
        self.live.resubscribe();
        if let Ok(Some(storage)) = window().local_storage() {
            _ = storage.set_item(SESSION_CHANGED_KEY, &js_sys::Date::now().to_string());
        }
    }
}

/// Returns the code of a sign-in link, and removes it from the address bar and the browser's history.
fn take_code() -> Option<String> {
    let location = window().location();
    let code = location.hash().ok()?.strip_prefix("#code=")?.to_owned();
    let url_without_code = location.pathname().ok()? + &location.search().ok()?;
    window().history().ok()?.replace_state_with_url(&JsValue::NULL, "", Some(&url_without_code)).ok()?;
    Some(code)
}

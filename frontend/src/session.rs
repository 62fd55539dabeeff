//! Signing in and out, with single sign-on, a Nomad token, the operator key, or the link that the server printed.

use leptos::ev;
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::{AuthStatus, Credential, OidcOutcome, OidcRedirect, OidcRequest, Role, Session};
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
            if let Some(code) = take_fragment("#code=") {
                sign_in.submit(Credential::Code(code));
            }
        };
        sign_in_from_link();
        if let Some(outcome) = take_fragment(OidcOutcome::FRAGMENT).and_then(|word| word.parse::<OidcOutcome>().ok()) {
            match outcome.error() {
                Some(error) => sign_in.show_oidc_error(error),
                None => notify_other_tabs(),
            }
        }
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

    /// Leaves for the provider's page, which sends the browser back to this one.
    pub fn begin_oidc(self, method: String) {
        let url = self.router.api_url("session/oidc");
        let request = OidcRequest { method, return_to: untrack(|| self.router.url()).to_string() };
        self.error.set(None);
        self.sending.set(true);
        spawn_local(async move {
            match api::post_json::<OidcRedirect>(&url, &request).await {
                Ok(redirect) => _ = window().location().assign(&redirect.url),
                Err(error) => self.error.set(Some(error)),
            }
            // Back may restore this page as it is now.
            self.sending.set(false);
        });
    }

    /// The sign-in page shows the error itself. Any other page needs the dialog.
    fn show_oidc_error(self, error: &str) {
        self.error.set(Some(error.to_owned()));
        Effect::new(move |was_decided: Option<bool>| {
            if was_decided == Some(true) {
                return true;
            }
            let role = self.live.role();
            self.open.set(role.is_some_and(|role| role != Role::Unauthenticated));
            role.is_some()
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
        notify_other_tabs();
    }
}

fn notify_other_tabs() {
    if let Ok(Some(storage)) = window().local_storage() {
        _ = storage.set_item(SESSION_CHANGED_KEY, &js_sys::Date::now().to_string());
    }
}

/// Returns the rest of a fragment that has this prefix, and removes it from the address bar and the browser's history.
fn take_fragment(prefix: &str) -> Option<String> {
    let location = window().location();
    let rest = location.hash().ok()?.strip_prefix(prefix)?.to_owned();
    let url_without_fragment = location.pathname().ok()? + &location.search().ok()?;
    window().history().ok()?.replace_state_with_url(&JsValue::NULL, "", Some(&url_without_fragment)).ok()?;
    Some(rest)
}

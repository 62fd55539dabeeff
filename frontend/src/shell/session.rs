//! Signing in: with a Nomad token, the operator key, or the link that the server printed.

use leptos::ev::{self, SubmitEvent};
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::{AuthStatus, Credential, Headline, Role, Session};
use wasm_bindgen::JsValue;

use crate::api::{self, Latest};
use crate::components::{Dialog, complaint, headline};
use crate::live::Live;
use crate::router::Router;

/// Writing to this `localStorage` key tells the other tabs that the user has signed in or out.
const CHANGED_AT: &str = "plimsoll-sign-in-changed-at";
const STILL_SIGNED_IN: &str = "Plimsoll's server did not confirm it, so you may still be signed in. Try again.";

#[derive(Clone, Copy)]
pub struct SignIn {
    live: Live,
    router: Router,
    open: RwSignal<bool>,
    /// The session as it was last fetched. It is fetched only when a component needs it.
    session: RwSignal<Option<Session>>,
    refreshes: Latest,
    sending: RwSignal<bool>,
    error: RwSignal<Option<String>>,
    /// Why the last sign-out failed.
    pub(super) sign_out_error: RwSignal<Option<String>>,
}

impl SignIn {
    pub(super) fn install(live: Live, router: Router) -> Self {
        let (open, session, sending, error, sign_out_error) = Default::default();
        let sign_in = Self { live, router, open, session, refreshes: Latest::new(), sending, error, sign_out_error };
        let use_link = move || take_code().into_iter().for_each(|code| sign_in.submit(Credential::Code(code)));
        use_link();
        // Pasting a sign-in link into an open tab changes only the fragment, and does not reload the page.
        window_event_listener(ev::hashchange, move |_| use_link());
        window_event_listener(ev::storage, move |event| {
            if event.key().as_deref() == Some(CHANGED_AT) {
                live.role_changed();
            }
        });
        sign_in
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn ask(self) {
        self.error.set(None);
        self.open.set(true);
    }

    fn refresh(self) {
        let address = self.router.api("session");
        self.refreshes.ask(async move { api::get(&address).await.ok() }, move |session| self.session.set(session));
    }

    fn refresh_when(self, is_wanted: impl Fn() -> bool + 'static) {
        Effect::new(move || {
            if is_wanted() {
                self.refresh();
            }
        });
    }

    fn submit(self, credential: Credential) {
        let address = self.router.api("session");
        let is_by_link = matches!(credential, Credential::Code(_));
        self.sending.set(true);
        spawn_local(async move {
            let error = api::post(&address, &credential).await.err();
            if error.is_none() {
                self.sign_out_error.set(None);
                self.changed();
                self.refresh();
            }
            self.open.update(|open| *open = error.is_some() && (*open || is_by_link));
            self.error.set(error);
            self.sending.set(false);
        });
    }

    fn sign_out(self) {
        let address = self.router.api("session");
        self.sending.set(true);
        spawn_local(async move {
            let mut error = api::delete(&address).await.err();
            if error.is_some() {
                // The server may have ended the session, and failed only to store the revocation.
                let session = api::get::<Session>(&address).await;
                if error.as_deref() == Some(api::NO_ANSWER)
                    || !session.is_ok_and(|it| it.auth_status == AuthStatus::Anonymous)
                {
                    error = Some(STILL_SIGNED_IN.to_owned());
                }
            }
            self.sign_out_error.set(error);
            self.sending.set(false);
            self.changed();
        });
    }

    /// Makes every tab reconnect, because an open socket keeps the identity that it was opened with.
    fn changed(self) {
        self.live.role_changed();
        if let Ok(Some(storage)) = window().local_storage() {
            _ = storage.set_item(CHANGED_AT, &js_sys::Date::now().to_string());
        }
    }

    /// The sign-in form. The secret is cleared from the page as soon as it is sent.
    fn form(self, cancel: Option<impl IntoView>) -> impl IntoView {
        let typed = RwSignal::new(String::new());
        let submit = move |event: SubmitEvent| {
            event.prevent_default();
            self.submit(Credential::Key(std::mem::take(&mut typed.write())));
        };
        let label = move || match self.session.read().as_ref().map(|it| (it.accepts_token, it.accepts_key)) {
            Some((true, false)) => "Nomad token",
            Some((false, _)) => "Operator key",
            Some((true, true)) | None => "Nomad token or operator key",
        };
        view! {
            <form on:submit=submit>
                <label class="field">
                    {label} <input type="password" autocomplete="current-password" required autofocus bind:value=typed />
                </label>
                {complaint(self.error.into())}
                <div class="actions">
                    {cancel} <button class="button primary" disabled=self.sending>
                        "Sign in"
                    </button>
                </div>
            </form>
        }
    }
}

/// Returns the code of a sign-in link, and removes it from the address bar and the browser's history.
fn take_code() -> Option<String> {
    let location = window().location();
    let code = location.hash().ok()?.strip_prefix("#code=")?.to_owned();
    let bare = location.pathname().ok()? + &location.search().ok()?;
    window().history().ok()?.replace_state_with_url(&JsValue::NULL, "", Some(&bare)).ok()?;
    Some(code)
}

#[component]
pub fn Account() -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let standing = Memo::new(move |_| (live.role(), live.is_signed_in()));
    sign_in.refresh_when(move || standing.get().1);
    let name = move || sign_in.session.read().as_ref()?.name.as_ref().map(|name| format!("Signed in as {name}"));
    move || {
        let (role, is_signed_in) = standing.get();
        let button = match role {
            _ if is_signed_in => view! {
                <button class="button small" title=name disabled=sign_in.sending on:click=move |_| sign_in.sign_out()>
                    "Sign out"
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <button class="button small" on:click=move |_| sign_in.ask()>
                    "Sign in"
                </button>
            }
            .into_any(),
            _ => ().into_any(),
        };
        ((role == Some(Role::ReadOnly)).then(|| view! { <span class="tag">"read-only"</span> }), button)
    }
}

#[component]
pub fn SignInDialog() -> impl IntoView {
    let sign_in = SignIn::current();
    sign_in.refresh_when(move || sign_in.open.get());
    let why = move || match sign_in.session.get() {
        Some(Session { role: Role::Viewer, name: Some(name), .. }) => format!(
            "You are signed in as {name}, with read-only access. To make changes, you need a token \
             that can read nodes and all namespaces, and has the policy in deploy/operate.policy.hcl."
        ),
        Some(Session { accepts_token: false, .. }) => {
            "Anyone can view this cluster. Moving allocations requires the key in PLIMSOLL_OPERATOR_KEY.".to_owned()
        }
        _ => "With your own Nomad token, changes are made in your name, and Nomad's ACLs apply.".to_owned(),
    };
    let form = move || {
        let cancel = view! {
            <button type="button" class="button" on:click=move |_| sign_in.open.set(false)>
                "Cancel"
            </button>
        };
        sign_in.open.get().then(|| sign_in.form(Some(cancel)))
    };
    view! {
        <Dialog open=sign_in.open title="Sign in as an operator">
            <p>{why}</p>
            {form}
        </Dialog>
    }
}

/// The sign-in page. It is shown at the URL of the requested page, which appears after the user signs in.
pub fn door(answer: Memo<Headline>) -> impl IntoView {
    let sign_in = SignIn::current();
    let is_framed = Router::current().link().embed;
    // An embedded page has no form: users should never type a token while the address bar shows another site.
    let form = (!is_framed).then(|| {
        sign_in.refresh();
        let keeping = "The token is stored for 12 hours in an encrypted cookie that scripts cannot read.";
        (sign_in.form(None::<()>), view! { <p class="muted">{keeping}</p> })
    });
    view! { <section class="card door">{headline(answer.into())} {form}</section> }
}

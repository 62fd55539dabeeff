//! Signing in as an operator, with the key or with the link that the server printed.

use leptos::ev::{self, SubmitEvent};
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::view::{Credential, Role};
use wasm_bindgen::JsValue;

use crate::api;
use crate::live::Live;
use crate::parts::{Dialog, complaint};

const SESSION: &str = "/api/v1/session";

#[derive(Clone, Copy)]
pub struct SignIn {
    live: Live,
    open: RwSignal<bool>,
    error: RwSignal<Option<String>>,
}

impl SignIn {
    pub(super) fn install(live: Live) -> Self {
        let sign_in = Self { live, open: RwSignal::new(false), error: RwSignal::new(None) };
        let use_link = move || take_code().into_iter().for_each(|code| sign_in.submit(Credential::Code(code)));
        use_link();
        // Pasting the link over a page that is open changes only the fragment.
        window_event_listener(ev::hashchange, move |_| use_link());
        sign_in
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn ask(self) {
        self.error.set(None);
        self.open.set(true);
    }

    fn submit(self, credential: Credential) {
        spawn_local(async move {
            let error = api::post(SESSION, &credential).await.err();
            if error.is_none() {
                self.live.role_changed();
            }
            self.open.set(error.is_some());
            self.error.set(error);
        });
    }
}

/// Takes the code of a sign-in link out of the address bar, and so out of the history.
fn take_code() -> Option<String> {
    let location = window().location();
    let code = location.hash().ok()?.strip_prefix("#code=")?.to_owned();
    let bare = location.pathname().ok()? + &location.search().ok()?;
    window().history().ok()?.replace_state_with_url(&JsValue::NULL, "", Some(&bare)).ok()?;
    Some(code)
}

#[component]
pub fn Account() -> impl IntoView {
    let (live, sign_in) = (Live::current(), SignIn::current());
    let sign_out = move |_| {
        spawn_local(async move {
            // Whether it worked shows in the role that comes back.
            let _ = api::delete(SESSION).await;
            live.role_changed();
        });
    };
    let role = Memo::new(move |_| live.role());
    move || match role.get() {
        None | Some(Role::Guest) => ().into_any(),
        Some(Role::ReadOnly) => view! { <span class="tag">"read-only"</span> }.into_any(),
        Some(Role::Viewer) => view! {
            <button class="button small" on:click=move |_| sign_in.ask()>
                "Sign in"
            </button>
        }
        .into_any(),
        Some(Role::Operator) => view! {
            <button class="button small" on:click=sign_out>
                "Sign out"
            </button>
        }
        .into_any(),
    }
}

#[component]
pub fn SignInDialog() -> impl IntoView {
    let (sign_in, key) = (SignIn::current(), RwSignal::new(String::new()));
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        sign_in.submit(Credential::Key(std::mem::take(&mut key.write())));
    };
    view! {
        <Dialog open=sign_in.open title="Sign in as an operator">
            <form on:submit=submit>
                <p>"Anyone may look. Moving allocations takes the key in " <code>"PLIMSOLL_OPERATOR_KEY"</code> "."</p>
                <label class="field">
                    "Operator key" <input type="password" autocomplete="current-password" required bind:value=key />
                </label>
                {complaint(sign_in.error.into())}
                <div class="actions">
                    <button type="button" class="button" on:click=move |_| sign_in.open.set(false)>
                        "Cancel"
                    </button>
                    <button class="button primary">"Sign in"</button>
                </div>
            </form>
        </Dialog>
    }
}

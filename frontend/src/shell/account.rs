//! The sign-in and sign-out buttons in the top bar, and the sign-in dialog.

use leptos::prelude::*;
use plimsoll_shared::api::{Role, Session};

use crate::components::{Dialog, sign_in_form};
use crate::live::Live;
use crate::session::SignIn;

#[component]
pub fn Account() -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let sign_in_state = Memo::new(move |_| (live.role(), live.is_signed_in()));
    sign_in.refresh_when(move || sign_in_state.get().1);
    let name = move || sign_in.session.read().as_ref()?.name.as_ref().map(|name| format!("Signed in as {name}"));
    move || {
        let (role, is_signed_in) = sign_in_state.get();
        let button = match role {
            _ if is_signed_in => view! {
                <button class="button small" title=name disabled=sign_in.sending on:click=move |_| sign_in.sign_out()>
                    "Sign out"
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <button class="button small" on:click=move |_| sign_in.open_dialog()>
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
    let explanation = move || match sign_in.session.get() {
        Some(Session { role: Role::Viewer, name: Some(name), .. }) => format!(
            "You are signed in as {name}, with read-only access. To make changes, you need a token \
             that can read nodes and all namespaces, and has the policy in deploy/operate.policy.hcl."
        ),
        Some(Session { accepts_token: false, .. }) => {
            "Anyone can view this cluster. Moving allocations requires the key in PLIMSOLL_OPERATOR_KEY.".to_owned()
        }
        _ => "Signed in as yourself, you make changes in your own name, and Nomad's ACLs apply.".to_owned(),
    };
    let form = move || {
        let cancel = view! {
            <button type="button" class="button" on:click=move |_| sign_in.open.set(false)>
                "Cancel"
            </button>
        };
        sign_in.open.get().then(|| sign_in_form(sign_in, Some(cancel)))
    };
    view! {
        <Dialog open=sign_in.open title="Sign in as an operator">
            <p>{explanation}</p>
            {form}
        </Dialog>
    }
}

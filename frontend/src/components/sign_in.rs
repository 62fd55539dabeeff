//! The form that both the sign-in dialog and the sign-in page show.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::Credential;

use super::error_message;
use crate::session::SignIn;

/// The secret is cleared from the page as soon as it is sent.
pub fn sign_in_form(sign_in: SignIn, cancel: Option<impl IntoView>) -> impl IntoView {
    let secret = RwSignal::new(String::new());
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        sign_in.submit(Credential::Key(std::mem::take(&mut secret.write())));
    };
    let label =
        move || match sign_in.session.read().as_ref().map(|session| (session.accepts_token, session.accepts_key)) {
            Some((true, false)) => "Nomad token",
            Some((false, _)) => "Operator key",
            Some((true, true)) | None => "Nomad token or operator key",
        };
    view! {
        <form on:submit=submit>
            <label class="field">
                {label} <input type="password" autocomplete="current-password" required autofocus bind:value=secret />
            </label>
            {error_message(sign_in.error.into())}
            <div class="actions">
                {cancel} <button class="button primary" disabled=sign_in.sending>
                    "Sign in"
                </button>
            </div>
        </form>
    }
}

//! The form that both the sign-in dialog and the sign-in page show.

use leptos::ev::SubmitEvent;
use leptos::html::Input;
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
    let methods = Memo::new(move |_| sign_in.session.read().as_ref().map(|session| session.auth_methods.clone()));
    let has_methods = move || methods.read().as_ref().is_some_and(|methods| !methods.is_empty());
    // On a phone, the field's keyboard would cover the buttons.
    let field = NodeRef::<Input>::new();
    Effect::new(move || {
        if let Some(field) = field.get().filter(|_| methods.read().as_ref().is_some_and(Vec::is_empty)) {
            _ = field.focus();
        }
    });
    view! {
        {error_message(sign_in.error.into())}
        {move || methods.get().filter(|methods| !methods.is_empty()).map(|methods| method_buttons(sign_in, methods))}
        <form on:submit=submit>
            <label class="field">
                {label}
                <input type="password" autocomplete="current-password" required node_ref=field bind:value=secret />
            </label>
            <div class="actions">
                {cancel} <button class="button" class:primary=move || !has_methods() disabled=sign_in.sending>
                    "Sign in"
                </button>
            </div>
        </form>
    }
}

fn method_buttons(sign_in: SignIn, methods: Vec<String>) -> impl IntoView {
    let buttons = methods.into_iter().enumerate().map(|(index, method)| {
        let label = format!("Continue with {method}");
        let begin = move |_| sign_in.begin_oidc(method.clone());
        view! {
            <button type="button" class="button" class:primary=index == 0 disabled=sign_in.sending on:click=begin>
                {label}
            </button>
        }
    });
    view! { <div class="auth-methods">{buttons.collect_view()} <p class="muted">"or"</p></div> }
}

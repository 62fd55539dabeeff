//! The field in which an operator accepts a risk.

use leptos::prelude::*;

/// A field in which to type `word`, or a checkbox with `prompt` if there is no word.
pub fn consent_field(
    warning: String,
    word: Option<String>,
    prompt: &'static str,
    disabled: RwSignal<bool>,
    set_consent: impl Fn(bool) + 'static,
) -> AnyView {
    match word {
        Some(word) => view! {
            <label class="field">
                <span>{warning} " To accept that, type " <b>{word.clone()}</b> "."</span>
                <input
                    autocomplete="off"
                    autocapitalize="off"
                    spellcheck="false"
                    disabled=disabled
                    on:input=move |event| set_consent(event_target_value(&event).trim() == word)
                />
            </label>
        }
        .into_any(),
        None => view! {
            <label class="check">
                <input
                    type="checkbox"
                    disabled=disabled
                    on:change=move |event| set_consent(event_target_checked(&event))
                />
                <span>{warning} {prompt}</span>
            </label>
        }
        .into_any(),
    }
}

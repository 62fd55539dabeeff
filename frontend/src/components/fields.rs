//! Form fields whose values are in the URL.

use leptos::prelude::*;
use plimsoll_shared::url::PageUrl;

use crate::router::Router;

/// The value of a field that is submitted later. It is reset whenever the URL's value changes, as after Back.
pub fn url_value<T: Clone + PartialEq + Send + Sync + 'static>(
    from_url: impl Fn() -> T + Send + Sync + 'static,
) -> RwSignal<T> {
    let from_url = Memo::new(move |_| from_url());
    let value = RwSignal::new(from_url.get_untracked());
    Effect::watch(move || from_url.get(), move |new, _, _| value.set(new.clone()), false);
    value
}

/// The page's filter, which applies as the user types. `with_text` gives the URL for a new text.
pub fn filter_field(
    placeholder: &'static str,
    max_length: usize,
    with_text: fn(PageUrl, String) -> PageUrl,
) -> impl IntoView {
    let router = Router::current();
    let on_input = move |event| {
        let url = router.url();
        let text = event_target_value(&event);
        let was_or_is_empty = text.is_empty() || url.typed_filter().is_empty();
        router.navigate_while_typing(with_text(url, text), was_or_is_empty);
    };
    view! {
        <label class="field filter">
            "Filter"
            <input
                type="search"
                placeholder=placeholder
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                maxlength=max_length
                prop:value=move || router.url().typed_filter().to_owned()
                on:input=on_input
            />
        </label>
    }
}

/// The value and the label of an `<option>`.
pub type Choice = (String, String);

/// A drop-down list. If the URL has a value that is not among the options, it is added, so the list matches the URL.
pub fn select_field(
    label: &'static str,
    choices: impl Fn() -> Vec<Choice> + Send + Sync + 'static,
    current: impl Fn() -> String + Send + Sync + 'static,
    choose: impl Fn(String) + 'static,
) -> impl IntoView {
    let current = Memo::new(move |_| current());
    let all = move || {
        let mut all = choices();
        let current = current.get();
        if all.iter().all(|(key, _)| *key != current) {
            all.push((current.clone(), current));
        }
        all
    };
    let option = move |(key, label): Choice| {
        view! {
            <option value=key.clone() prop:selected=move || *current.read() == key>
                {label}
            </option>
        }
    };
    view! {
        <label class="field">
            {label}
            <select
                aria-label=label
                on:change=move |event| choose(event_target_value(&event))
            >
                <For each=all key=Clone::clone children=option />
            </select>
        </label>
    }
}

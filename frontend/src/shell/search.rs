//! The search dialog, which jumps to any node, job or allocation. `/` or Ctrl-K opens it.

use leptos::ev::{self, KeyboardEvent};
use leptos::prelude::*;
use plimsoll_shared::api::{LinkTarget, SearchHit, SearchResults};
use plimsoll_shared::text::{number, url_encode};
use wasm_bindgen::JsCast;
use web_sys::Element;

use crate::api::{self, LatestRequest};
use crate::components::{Dialog, close_button, error_message};
use crate::router::Router;

const KEYS: [(&str, &str); 4] = [("↑ ↓", "choose"), ("Enter", "open"), ("Esc", "close"), ("/ or Ctrl-K", "search")];

#[derive(Clone, Copy)]
struct Search {
    router: Router,
    open: RwSignal<bool>,
    query: RwSignal<String>,
    /// The latest results, with the text that was searched for.
    results: RwSignal<(String, Result<SearchResults, String>)>,
    chosen: RwSignal<usize>,
    /// Whether the user pressed Enter before the results arrived.
    enter_pending: StoredValue<bool>,
    requests: LatestRequest,
}

impl Search {
    fn show(self) {
        self.search(String::new());
        self.open.set(true);
    }

    fn search(self, text: String) {
        self.query.set(text.clone());
        self.enter_pending.set_value(false);
        let at = untrack(|| self.router.url()).at.map(|at| format!("&at={}", url_encode(&at))).unwrap_or_default();
        let url = self.router.api_url_with("search", &format!("q={}{at}", url_encode(&text)));
        let is_blank = text.trim().is_empty();
        let request = async move { if is_blank { Ok(SearchResults::default()) } else { api::get(&url).await } };
        self.requests.send(request, move |hits| {
            self.results.set((text, hits));
            self.chosen.set(0);
            if self.enter_pending.get_value() && self.open.get_untracked() {
                self.enter();
            }
        });
    }

    fn hits(self) -> Vec<SearchHit> {
        self.results.read().1.iter().flat_map(|results| results.hits.clone()).collect()
    }

    fn enter(self) {
        if self.results.read_untracked().0 != self.query.get_untracked() {
            self.enter_pending.set_value(true);
        } else if let Some(hit) = untrack(|| self.hits()).into_iter().nth(self.chosen.get_untracked()) {
            self.visit(hit.to);
        }
    }

    fn visit(self, to: LinkTarget) {
        self.open.set(false);
        self.router.go_to(to.into());
    }

    fn key(self, event: &KeyboardEvent) {
        let count = self.hits().len().max(1);
        match event.key().as_str() {
            _ if event.is_composing() => return,
            "ArrowDown" => self.chosen.update(|chosen| *chosen = (*chosen + 1) % count),
            "ArrowUp" => self.chosen.update(|chosen| *chosen = (*chosen + count - 1) % count),
            "Enter" => self.enter(),
            _ => return,
        }
        if let Some(chosen) = document().get_element_by_id(&format!("hit-{}", self.chosen.get())) {
            chosen.scroll_into_view_with_bool(false);
        }
        event.prevent_default();
    }
}

#[component]
pub fn SearchBox() -> impl IntoView {
    let search = Search {
        router: Router::current(),
        open: RwSignal::new(false),
        query: RwSignal::default(),
        results: RwSignal::new((String::new(), Ok(SearchResults::default()))),
        chosen: RwSignal::new(0),
        enter_pending: StoredValue::new(false),
        requests: LatestRequest::new(),
    };
    let shortcut = window_event_listener(ev::keydown, move |event| {
        if is_shortcut(&event) {
            event.prevent_default();
            search.show();
        }
    });
    on_cleanup(move || shortcut.remove());

    let option = move |(index, SearchHit { name, detail, to }): (usize, SearchHit)| {
        let kind = match to {
            LinkTarget::Node(_) => "node",
            LinkTarget::Job(_) => "job",
            LinkTarget::Alloc(_) => "allocation",
        };
        view! {
            <li
                id=format!("hit-{index}")
                role="option"
                aria-selected=move || (search.chosen.get() == index).to_string()
                on:pointermove=move |_| search.chosen.set(index)
                on:click=move |_| search.visit(to.clone())
            >
                <span class="tag">{kind}</span>
                <b>{name}</b>
                <span class="muted">{detail}</span>
            </li>
        }
    };
    let result_note = move || match &*search.results.read() {
        (text, Ok(_)) if text.trim().is_empty() => String::new(),
        (_, Ok(SearchResults { matches: 0, .. })) => "No name or ID matches.".to_owned(),
        (_, Ok(SearchResults { hits, matches })) if *matches > hits.len() => {
            format!("{} matches. Type more to narrow the list.", number(*matches as i64))
        }
        _ => String::new(),
    };
    let has_hits = move || !search.hits().is_empty();
    view! {
        <button
            class="search-button"
            aria-label="Search"
            aria-keyshortcuts="/ Control+K"
            on:click=move |_| search.show()
        >
            <svg viewBox="0 0 16 16" aria-hidden="true">
                <circle cx="7" cy="7" r="4.75" />
                <path d="m10.5 10.5 4 4" />
            </svg>
            <span class="optional">"Search"</span>
            <kbd class="optional" aria-hidden="true">
                "/"
            </kbd>
        </button>
        <Dialog open=search.open title="Go to a node, job or allocation" class="search">
            {close_button("Close the search", move || search.open.set(false))}
            <input
                autofocus
                role="combobox"
                aria-label="Name or ID"
                aria-controls="hits"
                aria-autocomplete="list"
                aria-expanded=move || has_hits().to_string()
                aria-activedescendant=move || has_hits().then(|| format!("hit-{}", search.chosen.get()))
                placeholder="Part of a name, or the start of an ID"
                autocomplete="off"
                autocapitalize="off"
                spellcheck="false"
                maxlength="100"
                prop:value=search.query
                on:input=move |event| search.search(event_target_value(&event))
                on:keydown=move |event| search.key(&event)
            />
            <ul id="hits" role="listbox" aria-label="Matches" hidden=move || !has_hits()>
                {move || search.hits().into_iter().enumerate().map(option).collect_view()}
            </ul>
            {error_message(Signal::derive(move || search.results.read().1.clone().err()))}
            <p class="muted" aria-live="polite">
                {result_note}
            </p>
            <ul class="keys optional">
                {KEYS
                    .map(|(key, action)| {
                        view! {
                            <li>
                                <kbd>{key}</kbd>
                                " "
                                {action}
                            </li>
                        }
                    })}
            </ul>
        </Dialog>
    }
}

/// Whether a key press should open the search. `/` does not in a text field, and no key does in an open dialog.
fn is_shortcut(event: &KeyboardEvent) -> bool {
    let target = event.target().and_then(|target| target.dyn_into::<Element>().ok());
    let is_within =
        |selector| target.as_ref().is_some_and(|element| element.closest(selector).ok().flatten().is_some());
    let has_modifier = event.ctrl_key() || event.meta_key();
    // Autofill sends a keydown that has no key.
    let key = js_sys::Reflect::get(event, &"key".into()).ok().and_then(|key| key.as_string()).unwrap_or_default();
    let is_search_key =
        if has_modifier { key.eq_ignore_ascii_case("k") } else { key == "/" && !is_within("input, textarea") };
    is_search_key && !is_within("dialog[open]")
}

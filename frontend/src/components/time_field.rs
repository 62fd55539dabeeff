//! A field for a date and a time, in the user's time zone.

use leptos::prelude::*;
use plimsoll_shared::time::Timestamp;

use super::url_value;

#[derive(Clone, Copy)]
pub struct TimeField {
    initial: Memo<Option<Timestamp>>,
    typed: RwSignal<String>,
}

impl TimeField {
    /// The field is reset whenever `initial` changes.
    pub fn new(initial: impl Fn() -> Option<Timestamp> + Send + Sync + 'static) -> Self {
        let initial = Memo::new(move |_| initial());
        Self { initial, typed: url_value(move || initial.get().map(local_time).unwrap_or_default()) }
    }

    /// `None` while the field is empty. The field shows whole seconds, so an unchanged one keeps its exact time.
    pub fn time(self) -> Option<Timestamp> {
        let typed = parse_time(&self.typed.get_untracked())?;
        Some(self.initial.get_untracked().filter(|initial| initial.0 / 1_000 == typed.0 / 1_000).unwrap_or(typed))
    }

    pub fn input(self, label: &'static str) -> impl IntoView {
        view! {
            <input
                type="datetime-local"
                step="1"
                aria-label=label
                prop:value=self.typed
                on:input=move |event| self.typed.set(event_target_value(&event))
            />
        }
    }

    pub fn labelled(self, label: &'static str) -> impl IntoView {
        view! { <label class="field time">{label} {self.input(label)}</label> }
    }
}

/// Reads a time as the browser does. Without a zone, it is in the user's.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let millis = js_sys::Date::parse(text);
    millis.is_finite().then_some(Timestamp(millis as i64))
}

fn local_time(at: Timestamp) -> String {
    let minutes_behind_utc = js_sys::Date::new(&(at.0 as f64).into()).get_timezone_offset() as i64;
    Timestamp(at.0 - 60_000 * minutes_behind_utc).rfc3339().replace('Z', "")
}

//! Status icons, and messages that start with one.

use leptos::prelude::*;
use plimsoll_shared::domain::Status;

pub fn status_class(status: Status) -> &'static str {
    match status {
        Status::Bad => "bad",
        Status::Unknown => "unknown",
        Status::Warning => "warning",
        Status::Busy => "busy",
        Status::Good => "good",
        Status::Neutral => "neutral",
    }
}

/// The icon for a status. Each status has its own shape as well as its own colour.
pub fn status_icon(status: Status) -> impl IntoView {
    const DISC: &str = "M8 0a8 8 0 1 0 0 16A8 8 0 0 0 8 0z";
    let (outline, symbol, label) = match status {
        Status::Bad => ("M4.7 0h6.6L16 4.7v6.6L11.3 16H4.7L0 11.3V4.7z", "M8 4.2v4.3M8 11.6v.1", "problem"),
        Status::Warning => {
            ("M7.1 1.2a1 1 0 0 1 1.8 0l7 12.6a1 1 0 0 1-.9 1.5H1a1 1 0 0 1-.9-1.5z", "M8 5.8v3.7M8 12.4v.1", "warning")
        }
        Status::Unknown => (DISC, "M5.9 6.1a2.1 2.1 0 1 1 3.2 1.8C8.4 8.3 8 8.7 8 9.3M8 12v.1", "unknown"),
        Status::Busy => (DISC, "M8 3.8A4.2 4.2 0 1 1 3.8 8", "in progress"),
        Status::Good => (DISC, "m4.7 8.3 2.3 2.3 4.3-4.9", "good"),
        Status::Neutral => (DISC, "M8 7.5v4.2M8 4.5v.1", "note"),
    };
    view! {
        <svg class=format!("mark {}", status_class(status)) viewBox="0 0 16 16" role="img" aria-label=label>
            <path d=outline />
            <path class="sign" d=symbol />
        </svg>
    }
}

/// A message with a status icon in front.
pub fn status_message(status: Status, text: String) -> impl IntoView {
    view! { <p class="caution">{status_icon(status)} <span>{text}</span></p> }
}

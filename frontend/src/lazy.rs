//! Renders parts of the application whose code is downloaded when they are first needed.
//!
//! The main WASM module has only what the heatmap's page needs. The build moves what only a function marked
//! `#[wasm_split(MODULE)]` can reach into that module. Such a function returns the function that builds the view.

use std::time::Duration;

use gloo_timers::future::sleep;
use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_split_helpers::SplitLoaderError;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub type Loaded<T = ()> = Result<fn(T) -> AnyView, SplitLoaderError>;

/// Downloads a module until that succeeds, and then builds a view with it.
pub fn lazy<T, F>(load: fn() -> F, argument: T, placeholder: fn() -> AnyView) -> AnyView
where
    T: Copy + Send + Sync + 'static,
    F: Future<Output = Loaded<T>> + 'static,
{
    let outcome = RwSignal::new(None);
    spawn_local(async move {
        // Setting the signal fails once the view has been removed.
        while let loaded = load().await.ok()
            && outcome.try_set(Some(loaded)).is_none()
            && loaded.is_none()
        {
            sleep(RETRY_INTERVAL).await;
        }
    });
    let view = move || match outcome.get() {
        None => placeholder(),
        Some(None) => {
            let text = "A part of this page could not be downloaded. Plimsoll is trying again.";
            view! { <p class="error-message" role="alert">{text}</p> }.into_any()
        }
        Some(Some(build)) => untrack(|| build(argument)),
    };
    view.into_any()
}

/// Renders a part from the first time that it is needed. It must hide itself when it no longer is.
pub fn lazy_once<F>(is_needed: impl Fn() -> bool + Send + Sync + 'static, load: fn() -> F) -> impl IntoView
where
    F: Future<Output = Loaded> + 'static,
{
    let was_needed = Memo::new(move |last: Option<&bool>| last == Some(&true) || is_needed());
    move || was_needed.get().then(|| lazy(load, (), nothing))
}

pub fn nothing() -> AnyView {
    ().into_any()
}

//! Plimsoll's web UI. It displays the views that the server sends, and makes no decisions about the cluster.

mod api;
mod components;
mod lazy;
mod live;
mod pages;
mod router;
mod session;
mod shell;
mod theme;

use leptos::prelude::*;
use wasm_bindgen::prelude::wasm_bindgen;

use self::live::Live;
use self::router::Router;
use self::shell::Shell;
use self::theme::ThemeState;

#[wasm_bindgen(start)]
fn start() {
    console_error_panic_hook::set_once();
    mount_to_body(|| {
        let router = Router::install();
        provide_context(router);
        provide_context(Live::install(router));
        provide_context(ThemeState::install());
        view! { <Shell>{pages::current()}</Shell> }
    });
}

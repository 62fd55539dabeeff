//! Plimsoll's web UI. It displays the views that the server sends, and makes no decisions about the cluster.

mod api;
mod components;
mod live;
mod pages;
mod router;
mod shell;
mod theme;

use leptos::prelude::*;
use wasm_bindgen::prelude::wasm_bindgen;

use self::live::Live;
use self::router::Router;
use self::shell::Shell;
use self::theme::Themes;

#[wasm_bindgen(start)]
fn start() {
    console_error_panic_hook::set_once();
    mount_to_body(|| {
        let router = Router::install();
        provide_context(router);
        provide_context(Live::follow(router));
        provide_context(Themes::install());
        view! { <Shell>{pages::current()}</Shell> }
    });
}

//! Keeps the address bar and the current [`Link`] the same.
//!
//! `leptos_router` decodes an address twice, which loses names that hold `%` or `&`.

use leptos::ev;
use leptos::prelude::*;
use plimsoll_shared::link::{Link, Place};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Element, HtmlAnchorElement, MouseEvent};

#[derive(Clone, Copy)]
pub struct Router {
    link: RwSignal<Link>,
}

impl Router {
    pub fn install() -> Self {
        let router = Self { link: RwSignal::new(in_address_bar()) };
        window_event_listener(ev::popstate, move |_| router.link.set(in_address_bar()));
        window_event_listener(ev::click, move |click| {
            if let Some(link) = followed(&click) {
                click.prevent_default();
                router.go(link);
            }
        });
        router
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn link(self) -> Link {
        self.link.get()
    }

    /// The address of another place in this region.
    pub fn href(self, place: Place) -> String {
        self.link.with_untracked(|link| link.to(place).to_string())
    }

    /// A path of the API, for this region.
    pub fn api(self, path: &str) -> String {
        format!("/api/v1/{path}{}", self.href(Place::Overview).trim_start_matches('/'))
    }

    pub fn visit(self, place: Place) {
        self.go(self.link.with_untracked(|link| link.to(place)));
    }

    pub fn go(self, link: Link) {
        let here = self.link.get_untracked();
        if link == here {
            return;
        }
        // If the history refuses, the page still changes; only the address lags.
        let _ =
            window().history().and_then(|past| past.push_state_with_url(&JsValue::NULL, "", Some(&link.to_string())));
        if link.place != here.place {
            window().scroll_to_with_x_and_y(0.0, 0.0);
        }
        self.link.set(link);
    }
}

fn in_address_bar() -> Link {
    let location = window().location();
    Link::parse(&(location.pathname().unwrap_or_default() + &location.search().unwrap_or_default()))
}

/// The link of a plain click on an anchor that leads to one of our pages.
fn followed(click: &MouseEvent) -> Option<Link> {
    if click.default_prevented()
        || click.button() != 0
        || click.ctrl_key()
        || click.meta_key()
        || click.shift_key()
        || click.alt_key()
    {
        return None;
    }
    let anchor: HtmlAnchorElement = click.target()?.dyn_into::<Element>().ok()?.closest("a").ok()??.dyn_into().ok()?;
    let link = Link::parse(&anchor.get_attribute("href").filter(|href| href.starts_with('/'))?);
    (link.place != Place::Nowhere).then_some(link)
}

//! The router, which keeps the address bar and the current [`PageUrl`] in sync.
//!
//! `leptos_router` is not used because it decodes a URL twice, which corrupts names that contain `%` or `&`.

use std::fmt::Display;
use std::sync::LazyLock;

use leptos::ev;
use leptos::prelude::*;
use plimsoll_shared::chart::HeatmapQuery;
use plimsoll_shared::url::{PageRoute, PageUrl};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Element, HtmlAnchorElement, MouseEvent, ScrollRestoration};

/// After Back, the router waits up to this many frames for the page to become tall enough to restore its scrolling.
const FRAMES_TO_GROW: u32 = 120;

static BASE_PATH: LazyLock<String> = LazyLock::new(|| {
    document().document_element().and_then(|root| root.get_attribute("data-base")).unwrap_or_default()
});

/// Prefixes a page URL or any other server path with the server's base path.
pub fn address(path: impl Display) -> String {
    format!("{}{path}", *BASE_PATH)
}

/// The URL of an API route, with the query parameters of a page URL.
pub fn api_address(path: &str, link: &PageUrl) -> String {
    address(format!("/api/v1/{path}{}", query(link)))
}

fn query(link: &PageUrl) -> String {
    link.to_string().split_once('?').map(|(_, query)| format!("?{query}")).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Router {
    link: RwSignal<PageUrl>,
}

impl Router {
    pub fn install() -> Self {
        let router = Self { link: RwSignal::new(in_address_bar()) };
        // A page is short until its view arrives, so the browser's own scroll restoration would give up too early.
        let _ = window().history().and_then(|past| past.set_scroll_restoration(ScrollRestoration::Manual));
        window_event_listener(ev::popstate, move |event| {
            router.link.set(in_address_bar());
            router.scroll_back(in_address_bar(), event.state().as_f64().unwrap_or(0.0), FRAMES_TO_GROW);
        });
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

    pub fn link(self) -> PageUrl {
        self.link.get()
    }

    /// The `href` of another page in the current region.
    pub fn href(self, place: PageRoute) -> String {
        self.link.with_untracked(|link| address(link.with_route(place)))
    }

    /// The URL of an API route for the current region.
    pub fn api(self, path: &str) -> String {
        api_address(path, &self.link.with_untracked(|link| link.with_route(PageRoute::Overview)))
    }

    /// The URL of an API route for the current region, with extra parameters that are already encoded.
    pub fn api_with(self, path: &str, parameters: &str) -> String {
        let address = self.api(path);
        format!("{address}{}{parameters}", if address.contains('?') { '&' } else { '?' })
    }

    /// The URL of an exported file, such as `heatmap.svg`, with this page's parameters.
    pub fn export(self, file: &str) -> String {
        address(format!("/{file}{}", query(&self.link().with_heatmap(|lens| lens.table = false))))
    }

    /// Navigates to this page with changed heatmap parameters.
    pub fn look(self, change: impl FnOnce(&mut HeatmapQuery)) {
        self.go(self.link.with_untracked(|link| link.with_heatmap(change)));
    }

    /// Sets the filter. Typing replaces the history entry, so that Back removes the entire filter and not one letter.
    pub fn type_filter(self, text: String) {
        if text.is_empty() || self.link.read_untracked().heatmap.filter.is_empty() {
            return self.look(|lens| lens.filter = text);
        }
        self.link.update(|link| link.heatmap.filter = text);
        remember(&self.link.read_untracked());
    }

    pub fn visit(self, place: PageRoute) {
        self.go(self.link.with_untracked(|link| link.with_route(place)));
    }

    pub fn go(self, link: PageUrl) {
        let here = self.link.get_untracked();
        if link == here {
            return;
        }
        // An embedded page opens other pages in a new tab. A frame must never show a page that can change the cluster.
        if here.embed && (!link.embed || link.route != here.route) {
            let _ = window().open_with_url_and_target_and_features(&address(&link), "_blank", "noopener");
            return;
        }
        remember(&here);
        if link.route != here.route {
            window().scroll_to_with_x_and_y(0.0, 0.0);
        }
        // If the History API fails, the page still changes, and only the address bar is out of date.
        let _ = window().history().and_then(|past| past.push_state_with_url(&scrolled(), "", Some(&address(&link))));
        self.link.set(link);
    }

    fn scroll_back(self, link: PageUrl, top: f64, frames: u32) {
        request_animation_frame(move || {
            if frames > 0 && self.link.get_untracked() == link {
                window().scroll_to_with_x_and_y(0.0, top);
                if window().scroll_y().is_ok_and(|reached| reached + 1.0 < top) {
                    self.scroll_back(link, top, frames - 1);
                }
            }
        });
    }
}

/// Saves the URL and the scroll position in the current history entry.
fn remember(link: &PageUrl) {
    let _ = window().history().and_then(|past| past.replace_state_with_url(&scrolled(), "", Some(&address(link))));
}

fn scrolled() -> JsValue {
    window().scroll_y().unwrap_or(0.0).into()
}

fn in_address_bar() -> PageUrl {
    let location = window().location();
    link_at(&(location.pathname().unwrap_or_default() + &location.search().unwrap_or_default()))
}

fn link_at(address: &str) -> PageUrl {
    let own = address.strip_prefix(&*BASE_PATH).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    PageUrl::parse(own.unwrap_or(address))
}

/// The target of a click, if it is an unmodified left click on a link to one of Plimsoll's pages.
fn followed(click: &MouseEvent) -> Option<PageUrl> {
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
    let link = link_at(&anchor.get_attribute("href").filter(|href| href.starts_with('/'))?);
    (link.route != PageRoute::NotFound).then_some(link)
}

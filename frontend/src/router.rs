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
use web_sys::{Element, FocusOptions, HtmlAnchorElement, HtmlElement, MouseEvent, ScrollRestoration};

/// After Back, the router waits up to this many frames for the page to become tall enough to restore its scrolling.
const MAX_SCROLL_RESTORE_FRAMES: u32 = 120;

static BASE_PATH: LazyLock<String> = LazyLock::new(|| {
    document().document_element().and_then(|root| root.get_attribute("data-base")).unwrap_or_default()
});

/// Prefixes a page URL or any other server path with the server's base path.
pub fn with_base_path(path: impl Display) -> String {
    format!("{}{path}", *BASE_PATH)
}

/// A page's URL with the origin, for use outside this tab.
pub fn absolute_url(url: PageUrl) -> String {
    window().location().origin().unwrap_or_default() + &with_base_path(url)
}

/// The URL of an API route, with the query parameters of a page URL.
pub fn api_url_for(path: &str, url: &PageUrl) -> String {
    with_base_path(format!("/api/v1/{path}{}", query_string(url)))
}

/// Appends parameters that are already encoded.
pub fn with_parameters(url: String, parameters: &str) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}{parameters}")
}

fn query_string(url: &PageUrl) -> String {
    url.to_string().split_once('?').map(|(_, query)| format!("?{query}")).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Router {
    url: RwSignal<PageUrl>,
    /// The URL's `at`. Links depend on it, because they keep the moment that the page shows.
    at: Memo<Option<String>>,
    /// The section that had the focus when one of its controls changed the URL.
    focused_section: StoredValue<Option<Element>, LocalStorage>,
}

impl Router {
    pub fn install() -> Self {
        let url = RwSignal::new(address_bar_url());
        let router =
            Self { url, at: Memo::new(move |_| url.read().at.clone()), focused_section: StoredValue::new_local(None) };
        // A page is short until its view arrives, so the browser's own scroll restoration would give up too early.
        let _ = window().history().and_then(|history| history.set_scroll_restoration(ScrollRestoration::Manual));
        window_event_listener(ev::popstate, move |event| {
            router.url.set(address_bar_url());
            router.restore_scroll(address_bar_url(), event.state().as_f64().unwrap_or(0.0), MAX_SCROLL_RESTORE_FRAMES);
        });
        window_event_listener(ev::click, move |click| {
            if let Some(url) = clicked_url(&click) {
                click.prevent_default();
                router.navigate(url);
            }
        });
        router
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn url(self) -> PageUrl {
        self.url.get()
    }

    /// The URL of another page in the current region, at the current moment.
    pub fn url_of(self, route: PageRoute) -> PageUrl {
        self.at.track();
        self.url.with_untracked(|url| url.with_route(route))
    }

    pub fn href(self, route: PageRoute) -> String {
        with_base_path(self.url_of(route))
    }

    /// The URL of an API route for the current region.
    pub fn api_url(self, path: &str) -> String {
        api_url_for(path, &PageUrl { region: self.url.read_untracked().region.clone(), ..PageUrl::default() })
    }

    /// The URL of an API route for the current region, with extra parameters that are already encoded.
    pub fn api_url_with(self, path: &str, parameters: &str) -> String {
        with_parameters(self.api_url(path), parameters)
    }

    /// The URL of an exported file, such as `heatmap.svg`, with the query of a page.
    pub fn export_url(self, file: &str, route: PageRoute, heatmap: HeatmapQuery) -> String {
        let PageUrl { region, at, .. } = self.url();
        let url = PageUrl { route, heatmap, region, at, ..PageUrl::default() };
        with_base_path(format!("/{file}{}", query_string(&url)))
    }

    /// Navigates to this page with changed heatmap parameters.
    pub fn change_heatmap(self, change: impl FnOnce(&mut HeatmapQuery)) {
        self.navigate(self.url.with_untracked(|url| url.with_heatmap(change)));
    }

    /// Navigates as the user types. Only the first letter and the emptied field get a history entry, so that Back
    /// removes the entire text and not one letter.
    pub fn navigate_while_typing(self, url: PageUrl, was_or_is_empty: bool) {
        if was_or_is_empty { self.navigate(url) } else { self.replace(url) }
    }

    /// Changes this page's URL without a new history entry.
    pub fn replace(self, url: PageUrl) {
        save_history_entry(&url);
        self.url.set(url);
    }

    pub fn go_to(self, route: PageRoute) {
        self.navigate(self.url.with_untracked(|url| url.with_route(route)));
    }

    pub fn navigate(self, url: PageUrl) {
        let current = self.url.get_untracked();
        if url == current {
            return;
        }
        if current.needs_new_tab_for(&url) {
            let _ = window().open_with_url_and_target_and_features(&with_base_path(&url), "_blank", "noopener");
            return;
        }
        save_history_entry(&current);
        if current.is_same_page(&url) {
            self.focused_section
                .set_value(document().active_element().and_then(|active| active.closest("section").ok()?));
        } else {
            window().scroll_to_with_x_and_y(0.0, 0.0);
        }
        // If the History API fails, the page still changes, and only the address bar is out of date.
        let _ = window()
            .history()
            .and_then(|history| history.push_state_with_url(&scroll_position(), "", Some(&with_base_path(&url))));
        self.url.set(url);
    }

    /// If the control that changed the URL has disappeared with the new view, gives the focus to its section.
    pub fn restore_focus(self) {
        let Some(section) = self.focused_section.write_value().take() else { return };
        request_animation_frame(move || {
            if document().active_element().is_none_or(|active| active.tag_name() == "BODY") {
                let section: HtmlElement = section.unchecked_into();
                let options = FocusOptions::new();
                options.set_prevent_scroll(true);
                section.set_tab_index(-1);
                _ = section.focus_with_options(&options);
            }
        });
    }

    fn restore_scroll(self, url: PageUrl, top: f64, frames: u32) {
        request_animation_frame(move || {
            if frames > 0 && self.url.get_untracked() == url {
                window().scroll_to_with_x_and_y(0.0, top);
                if window().scroll_y().is_ok_and(|reached| reached + 1.0 < top) {
                    self.restore_scroll(url, top, frames - 1);
                }
            }
        });
    }
}

/// Saves the URL and the scroll position in the current history entry.
fn save_history_entry(url: &PageUrl) {
    let _ = window()
        .history()
        .and_then(|history| history.replace_state_with_url(&scroll_position(), "", Some(&with_base_path(url))));
}

fn scroll_position() -> JsValue {
    window().scroll_y().unwrap_or(0.0).into()
}

fn address_bar_url() -> PageUrl {
    let location = window().location();
    let url = location.pathname().unwrap_or_default() + &location.search().unwrap_or_default();
    PageUrl::parse_with_base(&BASE_PATH, &url)
}

/// The target of a click, if it is an unmodified left click on a link to one of Plimsoll's pages.
fn clicked_url(click: &MouseEvent) -> Option<PageUrl> {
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
    let href = anchor.get_attribute("href").filter(|href| href.starts_with('/'))?;
    let url = PageUrl::parse_with_base(&BASE_PATH, &href);
    (url.route != PageRoute::NotFound).then_some(url)
}

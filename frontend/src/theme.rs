//! The light or dark theme. It follows the system setting until the user chooses the other one.

use leptos::ev;
use leptos::prelude::*;
use plimsoll_shared::chart::Theme;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;

const STORAGE_KEY: &str = "plimsoll-theme";

#[derive(Clone, Copy)]
pub struct ThemeState {
    system_is_dark: RwSignal<bool>,
    chose_dark: RwSignal<Option<bool>>,
}

impl ThemeState {
    pub fn install() -> Self {
        let themes = Self { system_is_dark: RwSignal::new(false), chose_dark: RwSignal::new(stored_choice()) };
        // The browser sends this event to every other tab.
        window_event_listener(ev::storage, move |_| themes.chose_dark.set(stored_choice()));
        if let Ok(Some(media)) = window().match_media("(prefers-color-scheme: dark)") {
            let watched = media.clone();
            let update = move || themes.system_is_dark.set(watched.matches());
            update();
            media.set_onchange(Some(Closure::<dyn Fn()>::new(update).into_js_value().unchecked_ref()));
        }
        Effect::new(move |_| document().document_element()?.set_attribute("data-theme", name(themes.theme())).ok());
        themes
    }

    pub fn current() -> Self {
        expect_context()
    }

    pub fn theme(self) -> Theme {
        if self.chose_dark.get().unwrap_or(self.system_is_dark.get()) { Theme::Dark } else { Theme::Light }
    }

    /// Switches the theme. Switching back to the system's theme clears the stored choice.
    pub fn toggle(self) {
        let dark = self.theme() == Theme::Light;
        let choice = (dark != self.system_is_dark.get()).then_some(dark);
        self.chose_dark.set(choice);
        // Without storage the choice lasts until the tab is closed.
        let _ = storage().map(|storage| match choice {
            Some(_) => storage.set_item(STORAGE_KEY, name(self.theme())),
            None => storage.remove_item(STORAGE_KEY),
        });
    }
}

fn name(theme: Theme) -> &'static str {
    match theme {
        Theme::Light => "light",
        Theme::Dark => "dark",
    }
}

/// Whether the user has chosen the dark theme, if they have chosen one.
fn stored_choice() -> Option<bool> {
    Some(storage()?.get_item(STORAGE_KEY).ok()?? == name(Theme::Dark))
}

fn storage() -> Option<web_sys::Storage> {
    window().local_storage().ok()?
}

//! The choice of pace for a run, and the paused run that it replaces.

use leptos::prelude::*;
use plimsoll_shared::domain::Pace;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text::url_encode;

use crate::router::Router;

/// Each pace with its name and description. Start-first moves that share a pin are made together at any pace.
fn pace_choices(has_shared_pin: bool) -> [(&'static str, &'static str, Pace); 3] {
    let [in_turn, stepwise] = if has_shared_pin {
        ["One job after another. A job's moves may go together", "Pauses after each job"]
    } else {
        ["Each move waits until the previous one is healthy", "Pauses after each move"]
    };
    [
        ("One at a time", in_turn, Pace { parallel: 1, step: false }),
        ("Step by step", stepwise, Pace { parallel: 1, step: true }),
        ("Parallel", "Up to four jobs at the same time", Pace { parallel: 4, step: false }),
    ]
}

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    pace: RwSignal<Pace>,
    /// The paused run that the new run would replace.
    pub replaces: RwSignal<Option<RunId>>,
}

impl RunOptions {
    /// The URL of an API route that accepts a plan, with the chosen pace as its parameters.
    pub fn url(self, router: Router, route: &str) -> String {
        let Pace { parallel, step } = self.pace.get();
        let replaces = self.replaces.get().map(|id| format!("&replaces={}", url_encode(id.as_str())));
        router.api_url_with(route, &format!("parallel={parallel}&step={step}{}", replaces.unwrap_or_default()))
    }

    pub fn paces(self, has_shared_pin: bool, disabled: RwSignal<bool>) -> impl IntoView {
        let option = move |(name, description, pace): (&'static str, &'static str, Pace)| {
            view! {
                <label>
                    <input
                        type="radio"
                        name="pace"
                        disabled=disabled
                        prop:checked=move || self.pace.get() == pace
                        on:change=move |_| self.pace.set(pace)
                    />
                    <b>{name}</b>
                    <span>{description}</span>
                </label>
            }
        };
        view! {
            <div class="goals paces" role="radiogroup" aria-label="Pace">
                {pace_choices(has_shared_pin).map(option)}
            </div>
        }
    }
}

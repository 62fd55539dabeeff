//! The controls of a maintenance's preview. They have no state of their own: each reads and writes the URL.

use leptos::prelude::*;
use plimsoll_shared::api::{ConsentNeed, MaintenancePreview};
use plimsoll_shared::domain::MaintenanceKind;
use plimsoll_shared::url::{MaintenanceQuery, PageRoute, PageUrl};
use plimsoll_shared::{query_string, text};

use crate::components::FoldedCard;
use crate::pages::memo_of;
use crate::pages::rebalance::method::{method_choice, method_parameter, parse_method};
use crate::router::{Router, with_base_path};

/// Each field's parameter, its label, its default, and whether a plain drain has it too.
const FIELDS: [(&str, &str, &str, bool); 4] = [
    ("deadline", "Wait for batch work", "1h", true),
    ("parallel", "Nodes at a time", "1", false),
    ("min_ready_time", "Must stay ready for", "45s", false),
    ("return_timeout", "Must return within", "15m", false),
];

#[derive(Clone, Copy)]
pub struct Options {
    router: Router,
    query: Memo<MaintenanceQuery>,
    consents: Memo<Vec<ConsentNeed>>,
}

impl Options {
    pub fn new(preview: Memo<Option<MaintenancePreview>>) -> Self {
        let router = Router::current();
        let query = Memo::new(move |_| match router.url().route {
            PageRoute::MaintenancePlan(query) => query,
            _ => MaintenanceQuery::default(),
        });
        let consents =
            memo_of(preview, |preview| preview.iter().flat_map(|preview| preview.consents.clone()).collect());
        Self { router, query, consents }
    }

    fn kind(self) -> MaintenanceKind {
        let is_drain = self.query.read().kind.as_ref().is_some_and(|kind| kind.trim().eq_ignore_ascii_case("drain"));
        if is_drain { MaintenanceKind::Drain } else { MaintenanceKind::Rolling }
    }

    fn url_for(self, query: MaintenanceQuery) -> PageUrl {
        PageUrl { route: PageRoute::MaintenancePlan(query), ..self.router.url() }
    }

    fn set(self, name: &str, value: Option<String>) {
        self.router.navigate(self.url_for(query_string::with(&self.query.get(), name, value.as_slice())));
    }

    pub fn kind_switch(self) -> impl IntoView {
        let option = move |label, kind: MaintenanceKind| {
            let query = move || MaintenanceQuery { kind: Some(kind.into_str().to_owned()), ..self.query.get() };
            view! {
                <a
                    href=move || with_base_path(self.url_for(query()))
                    aria-current=move || (self.kind() == kind).then_some("true")
                >
                    {label}
                </a>
            }
        };
        view! {
            <div class="segments" role="group" aria-label="Kind">
                {[option("Rolling maintenance", MaintenanceKind::Rolling), option("Drain only", MaintenanceKind::Drain)]}
            </div>
        }
    }

    pub fn method(self) -> impl IntoView {
        let current = Signal::derive(move || parse_method(self.query.read().method.as_deref()));
        method_choice(current, move |method| self.set("method", method_parameter(method)))
    }

    /// The new URL has only the consent that the page shows, whatever else the old one had.
    fn toggle(self, toggled: &ConsentNeed) {
        let consents = self.consents.get();
        let given = consents.iter().filter(|need| need.given != (need.subject == toggled.subject));
        let values = |name| {
            let parameters = given.clone().map(|need| need.subject.parameter());
            parameters.filter(|(key, _)| *key == name).map(|(_, value)| value.to_owned()).collect()
        };
        self.router.navigate(self.url_for(MaintenanceQuery {
            accept: values("accept"),
            allow: values("allow"),
            ..self.query.get()
        }));
    }

    pub fn consents(self) -> impl IntoView {
        let checkbox = move |need: ConsentNeed| {
            let (given, warning) = (need.given, need.warning.clone());
            view! {
                <label class="check">
                    <input type="checkbox" prop:checked=given on:change=move |_| self.toggle(&need) />
                    <span>{warning}</span>
                </label>
            }
        };
        view! {
            <Show when=move || !self.consents.read().is_empty()>
                <fieldset class="needs">
                    <legend>"Accept these risks"</legend>
                    {move || self.consents.get().into_iter().map(checkbox).collect_view()}
                </fieldset>
            </Show>
        }
    }

    pub fn more(self) -> impl IntoView {
        let value = move |name| query_string::values(&*self.query.read(), name).into_iter().next();
        let is_rolling = move || self.kind() == MaintenanceKind::Rolling;
        let field = move |(name, label, default, is_for_drain): (&'static str, &'static str, &'static str, bool)| {
            let change =
                move |event| self.set(name, Some(event_target_value(&event)).filter(|text| !text.trim().is_empty()));
            view! {
                <label class="field" hidden=move || !is_for_drain && !is_rolling()>
                    {label}
                    <input
                        placeholder=default
                        autocomplete="off"
                        prop:value=move || value(name).unwrap_or_default()
                        on:change=change
                    />
                </label>
            }
        };
        let is_changed =
            untrack(|| FIELDS.iter().any(|(name, ..)| value(name).is_some()) || value("no_rebalance").is_some());
        let closes_with_rebalance =
            move || value("no_rebalance").is_none_or(|text| text::parse_bool(&text) == Some(false));
        let set_rebalance =
            move |event| self.set("no_rebalance", (!event_target_checked(&event)).then(|| "true".to_owned()));
        view! {
            <FoldedCard title="More options" open=is_changed>
                <div class="query-form">{FIELDS.map(field)}</div>
                <label class="check" hidden=move || !is_rolling()>
                    <input
                        type="checkbox"
                        prop:checked=closes_with_rebalance
                        on:change=set_rebalance
                    />
                    <span>"Close with a rebalance"</span>
                </label>
            </FoldedCard>
        }
    }
}

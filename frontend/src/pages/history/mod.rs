//! The history's page, `/history`: the events, and the filters that choose them.

pub mod compare;
pub mod gap;

use itertools::Itertools;
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::pages::HistoryPage;
use plimsoll_shared::domain::EventKind;
use plimsoll_shared::text::capitalised;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{CompareQuery, EventsQuery, PageRoute, PageUrl};
use strum::VariantArray;

use super::memo_of;
use crate::components::{Card, PageHeader, TimeField, event_list, parse_time, select_field, url_value};
use crate::router::{Router, with_base_path};

pub fn page(data: Memo<HistoryPage>) -> impl IntoView {
    let router = Router::current();
    let query = Memo::new(move |_| match router.url().route {
        PageRoute::History(query) => query,
        _ => EventsQuery::default(),
    });
    let rows = memo_of(data, |data| data.rows.clone());
    let page_link = move |label: &'static str, before| {
        let route = PageRoute::History(EventsQuery { before, ..query.get() });
        view! { <a class="button small" href=with_base_path(PageUrl { route, ..router.url() })>{label}</a> }
    };
    let paging = move || {
        let newest = query.read().before.is_some().then(|| page_link("Newest events", None));
        (newest, data.read().before.clone().map(|before| page_link("Older events", Some(before))))
    };
    let compare = move || {
        let query = CompareQuery { from: router.url().at, to: None };
        view! { <a class="button small" href=router.href(PageRoute::Compare(query))>"Compare two moments"</a> }
    };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <div class="history-events">
            <Card title="Events" tools=move || compare>
                {filters(query)}
                {move || event_list(rows.get(), PageRoute::Overview)}
                <div class="controls">{paging}</div>
            </Card>
        </div>
    }
}

fn filters(query: Memo<EventsQuery>) -> impl IntoView {
    let router = Router::current();
    let job = url_value(move || query.read().job.clone().unwrap_or_default());
    let namespace = url_value(move || query.read().namespace.clone().unwrap_or_default());
    let node = url_value(move || query.read().node.clone().unwrap_or_default());
    let from = TimeField::new(move || parse_time(query.read().from.as_ref()?));
    let to = TimeField::new(move || parse_time(query.read().to.as_ref()?));
    let apply = move |kind: Vec<String>| {
        let [namespace, job, node] =
            [namespace, job, node].map(|field| Some(field.get().trim().to_owned()).filter(|text| !text.is_empty()));
        let [from, to] = [from, to].map(|field| field.time().map(Timestamp::rfc3339_millis));
        let route =
            PageRoute::History(EventsQuery { kind, namespace, job, node, from, to, before: None, ..query.get() });
        router.navigate(PageUrl { route, ..router.url() });
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        apply(query.get().kind);
    };
    let topics = || {
        let topics = EventKind::VARIANTS.iter().map(|kind| kind.topic()).dedup();
        let label = |topic| match topic {
            "scheduler" => "Scheduler".to_owned(),
            "history" => "Unrecorded times".to_owned(),
            _ => capitalised(topic) + "s",
        };
        [(String::new(), "All".to_owned())]
            .into_iter()
            .chain(topics.map(|topic| (topic.to_owned(), label(topic))))
            .collect()
    };
    let choose = move |kind: String| apply(Some(kind).into_iter().filter(|kind| !kind.is_empty()).collect());
    let text_field = |label: &'static str, value: RwSignal<String>| {
        view! {
            <label class="field">
                {label}
                <input
                    type="search"
                    autocomplete="off"
                    autocapitalize="off"
                    spellcheck="false"
                    prop:value=value
                    on:input=move |event| value.set(event_target_value(&event))
                />
            </label>
        }
    };
    view! {
        <form class="toolbar history-filters" on:submit=submit>
            {select_field("Kind", topics, move || query.read().kind.join(","), choose)}
            {move || query.read().namespace.is_some().then(|| text_field("Namespace", namespace))}
            {text_field("Job", job)}
            {text_field("Node", node)}
            {from.labelled("From")}
            {to.labelled("To")}
            <button class="button small">"Filter"</button>
        </form>
    }
}

//! The controls of the large heatmap. They have no state of their own: each reads and writes the URL.

use leptos::prelude::*;
use plimsoll_shared::api::PlacementPage;
use plimsoll_shared::chart::{HeatmapQuery, Metric, NodeField, SortOrder};

use super::super::memo_of;
use crate::router::Router;

/// The value and the label of an `<option>`.
type Choice = (String, String);

pub fn toolbar(data: Memo<Box<PlacementPage>>) -> impl IntoView {
    let router = Router::current();
    let query = Memo::new(move |_| router.url().heatmap);
    let tags = memo_of(data, |data| data.tags.clone());
    let jobs = memo_of(data, |data| data.jobs.clone());
    let highlighted_job = memo_of(data, |data| data.highlighted_job.clone());
    let pair = |key: &str, label: &str| (key.to_owned(), label.to_owned());

    let metrics = move || Metric::ALL.iter().map(|choice| pair(choice.key(), choice.label())).collect();
    let orders = move || SortOrder::ALL.iter().map(|choice| pair(choice.key(), choice.label())).collect();
    let fields = move || {
        let built_in = NodeField::BUILT_IN.into_iter().map(|(_, key, label)| pair(key, label));
        built_in.chain(tags.read().iter().map(|key| pair(key, key))).collect()
    };
    let all_jobs = move || {
        let named = jobs.read().iter().map(|job| (job.path(), job.to_string())).collect::<Vec<_>>();
        std::iter::once(pair("", "No job")).chain(named).collect()
    };
    let job = move || {
        let requested = query.read().job.clone().unwrap_or_default();
        highlighted_job.get().filter(|job| job.matches_name(&job.job, &requested)).map_or(requested, |job| job.path())
    };
    view! {
        <div class="toolbar">
            {select(
                "Colour by",
                metrics,
                move || query.read().metric.key().to_owned(),
                |query, key| {
                    query.metric = Metric::parse(key).unwrap_or_default();
                },
            )}
            {select(
                "Group by",
                fields,
                move || query.read().grouping.key().to_owned(),
                |query, key| {
                    query.grouping = NodeField::parse(key).unwrap_or_default();
                },
            )}
            {select(
                "Sort by",
                orders,
                move || query.read().order.key().to_owned(),
                |query, key| {
                    query.order = SortOrder::parse(key).unwrap_or_default();
                },
            )} {select("Highlight", all_jobs, job, |query, key| query.job = (!key.is_empty()).then(|| key.to_owned()))}
            <label class="field filter">
                "Filter"
                <input
                    type="search"
                    placeholder="name, pool=gpu, memory>90"
                    autocomplete="off"
                    autocapitalize="off"
                    spellcheck="false"
                    maxlength=HeatmapQuery::MAX_FILTER_LENGTH
                    prop:value=move || query.read().filter.clone()
                    on:input=move |event| router.set_filter(event_target_value(&event))
                />
            </label>
        </div>
    }
}

/// A drop-down list. If the URL has a value that is not among the options, it is added, so the list matches the URL.
fn select(
    label: &'static str,
    choices: impl Fn() -> Vec<Choice> + Send + Sync + 'static,
    current: impl Fn() -> String + Send + Sync + 'static,
    choose: fn(&mut HeatmapQuery, &str),
) -> impl IntoView {
    let router = Router::current();
    let current = Memo::new(move |_| current());
    let all = move || {
        let mut all = choices();
        let current = current.get();
        if all.iter().all(|(key, _)| *key != current) {
            all.push((current.clone(), current));
        }
        all
    };
    let option = move |(key, label): Choice| {
        view! {
            <option value=key.clone() prop:selected=move || *current.read() == key>
                {label}
            </option>
        }
    };
    view! {
        <label class="field">
            {label}
            <select
                aria-label=label
                on:change=move |event| router.change_heatmap(|query| choose(query, &event_target_value(&event)))
            >
                <For each=all key=Clone::clone children=option />
            </select>
        </label>
    }
}

//! The controls for a plan's goals, scope and limits. Each is a parameter of the page's URL.

use std::collections::BTreeSet;

use leptos::prelude::*;
use plimsoll_shared::api::pages::{PlanPreview, ScopeChoices};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::query_string;
use plimsoll_shared::text::{self, parse_bool};
use plimsoll_shared::url::PlanQuery;

use super::{method, plan_query, swap, url_for};
use crate::components::url_value;
use crate::pages::memo_of;
use crate::router::{Router, with_base_path};

/// A text field: its parameter, its label, the default that its placeholder shows, and the values to suggest.
type Field = (&'static str, &'static str, fn(&PlanPreview) -> String, fn(&ScopeChoices) -> &[String]);

const FIELDS: [Field; 9] = [
    ("pool", "Node pool", |_| "all".into(), |menus| &menus.pools),
    ("datacenter", "Datacenter", |_| "all".into(), |menus| &menus.datacenters),
    ("class", "Node class", |_| "all".into(), |menus| &menus.classes),
    ("node", "Node", |_| "all".into(), |menus| &menus.nodes),
    ("namespace", "Namespace", |_| "all".into(), |menus| &menus.namespaces),
    ("job", "Job", |_| "all".into(), |menus| &menus.jobs),
    ("tolerance", "Tolerance (± %)", |preview| preview.default_tolerance.to_string(), |_| &[]),
    ("max_moves", "Max moves", |preview| preview.default_max_moves.to_string(), |_| &[]),
    ("max_fence", "Max fenced nodes", |_| "server default".into(), |_| &[]),
];

/// The boolean parameters, each with its label.
const SWITCHES: [(&str, &str); 2] = [("exact", "Exact destinations"), ("no_headroom", "Pack with no spare capacity")];

pub fn controls(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let router = Router::current();
    let query = Memo::new(move |_| plan_query(router));
    // A link with an invalid value opens the form that holds it. Only the user closes the form.
    let has_limits = FIELDS.iter().any(|(name, ..)| !query_string::values(&query.get_untracked(), name).is_empty());
    let starts_open = has_limits && data.read_untracked().plan.is_none();
    view! {
        {goals(query, memo_of(data, |data| data.default_goals.clone()))}
        {method::controls(query)}
        <details class="limits" open=starts_open>
            <summary>"Scope and limits"</summary>
            {form(query, data)}
        </details>
        {move || parameter_tags(&query.read())}
    }
}

fn goals(query: Memo<PlanQuery>, defaults: Memo<Vec<Goal>>) -> impl IntoView {
    let router = Router::current();
    let chosen = Memo::new(move |_| match &query.read().goal {
        Some(typed) => typed.split(',').filter_map(|word| word.parse().ok()).collect::<BTreeSet<Goal>>(),
        None => defaults.get().into_iter().collect(),
    });
    let choice = move |goal: Goal| {
        let toggle = move |_| {
            let goals = chosen.with(|chosen| chosen ^ &[goal].into());
            let words: Vec<_> = goals.iter().map(Goal::to_string).collect();
            router.navigate(url_for(router, query.get().with("goal", &words)));
        };
        let is_chosen = move || chosen.read().contains(&goal);
        view! {
            <label title=goal.description()>
                <input
                    type="checkbox"
                    prop:checked=is_chosen
                    disabled=move || is_chosen() && chosen.read().len() == 1
                    on:change=toggle
                />
                <b>{text::capitalised(goal.word())}</b>
            </label>
        }
    };
    view! {
        <fieldset>
            <legend>"Goals"</legend>
            <div class="goals">{Goal::SELECTABLE.map(choice)}</div>
        </fieldset>
    }
}

/// A tag for each parameter that is set, except the goals. Each tag has a link that removes the parameter.
fn parameter_tags(query: &PlanQuery) -> Option<impl IntoView + use<>> {
    let router = Router::current();
    let split = |(name, value): (String, String)| match name.as_str() {
        "goal" => Vec::new(),
        "accept" => value.split(',').map(|risk| (name.clone(), risk.to_owned())).collect(),
        _ => vec![(name, value)],
    };
    let parameters: Vec<_> = query_string::to_pairs(query).into_iter().flat_map(split).collect();
    let tags = parameters.iter().map(|(name, value)| {
        let others = parameters.iter().filter(|other| other.0 == *name && other.1 != *value);
        let without = query.with(name, &others.map(|(_, other)| other.clone()).collect::<Vec<_>>());
        let href = move || with_base_path(url_for(router, without.clone()));
        let value = if name == "swap" { swap::describe(value) } else { value.clone() };
        let name = name.replace('_', " ");
        view! {
            <span class="tag">
                {name.clone()} " " <b>{value.clone()}</b>
                <a href=href aria-label=format!("Remove {name} {value}")>
                    "×"
                </a>
            </span>
        }
    });
    let tags: Vec<_> = tags.collect();
    let reset = move || with_base_path(url_for(router, PlanQuery::default()));
    (!tags.is_empty()).then(|| view! { <p class="scope">{tags} <a href=reset>"Reset"</a></p> })
}

fn form(query: Memo<PlanQuery>, data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let menus = memo_of(data, |data| data.menus.clone());
    let router = Router::current();
    let value = move |name: &str| query_string::values(&*query.read(), name).into_iter().next();
    let inputs = FIELDS.map(|(name, ..)| url_value(move || value(name).unwrap_or_default()));
    let checked =
        SWITCHES.map(|(name, _)| url_value(move || value(name).and_then(|value| parse_bool(&value)).unwrap_or(false)));
    let submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let values = FIELDS.iter().zip(inputs).map(|((name, ..), value)| (*name, value.get().trim().to_owned()));
        let switches = SWITCHES.iter().zip(checked);
        let values =
            values.chain(switches.map(|((name, _), is_on)| (*name, if is_on.get() { "true" } else { "" }.to_owned())));
        let updated = values.fold(query.get(), |query, (name, value)| {
            query.with(name, Some(value).filter(|value| !value.is_empty()).as_slice())
        });
        router.navigate(url_for(router, updated));
    };
    let fields = FIELDS.into_iter().zip(inputs).map(move |((name, label, default, menu), value)| {
        let placeholder = Memo::new(move |_| default(&data.read()));
        let options =
            move || menu(&menus.read()).iter().map(|value| view! { <option value=value.clone() /> }).collect_view();
        view! {
            <label class="field">
                {label}
                <input
                    name=name
                    list=format!("{name}-menu")
                    placeholder=placeholder
                    autocomplete="off"
                    bind:value=value
                />
                <datalist id=format!("{name}-menu")>{options}</datalist>
            </label>
        }
    });
    let switches = SWITCHES.into_iter().zip(checked).map(|((_, label), is_on)| {
        view! {
            <label class="check">
                <input type="checkbox" bind:checked=is_on />
                {label}
            </label>
        }
    });
    view! {
        <form class="query-form" on:submit=submit>
            {fields.collect_view()}
            {switches.collect_view()}
            <button class="button primary">"Plan again"</button>
        </form>
    }
}

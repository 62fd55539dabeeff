//! The controls for a plan's goals, scope and limits. Each is a parameter of the page's URL.

use std::collections::BTreeSet;

use leptos::prelude::*;
use plimsoll_shared::api::pages::{PlanPreview, ScopeChoices};
use plimsoll_shared::domain::Goal;
use plimsoll_shared::text::{self, parse_bool};
use plimsoll_shared::url::PlanQuery;

use super::{link, request};
use crate::pages::part;
use crate::router::{Router, address};

/// A parameter, its label, what it stands for while it is empty, and the values to suggest.
type Field = (&'static str, &'static str, &'static str, fn(&ScopeChoices) -> &[String]);

const FIELDS: [Field; 9] = [
    ("pool", "Node pool", "all", |menus| &menus.pools),
    ("datacenter", "Datacenter", "all", |menus| &menus.datacenters),
    ("class", "Node class", "all", |menus| &menus.classes),
    ("node", "Node", "all", |menus| &menus.nodes),
    ("namespace", "Namespace", "all", |menus| &menus.namespaces),
    ("job", "Job", "all", |menus| &menus.jobs),
    ("tolerance", "Tolerance (± %)", "10", |_| &[]),
    ("max_moves", "Max moves", "20", |_| &[]),
    ("max_fence", "Max fenced nodes", "server default", |_| &[]),
];

/// The boolean parameters, each with its label.
const SWITCHES: [(&str, &str); 2] = [("exact", "Exact destinations"), ("no_headroom", "Pack with no spare capacity")];

pub fn controls(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let request = request();
    view! {
        {goals(request.clone(), part(data, |data| data.default_goals.clone()))}
        {settings(&request)}
        <details class="limits">
            <summary>"Scope and limits"</summary>
            {form(request, part(data, |data| data.menus.clone()))}
        </details>
    }
}

fn goals(request: PlanQuery, defaults: Memo<Vec<Goal>>) -> impl IntoView {
    let router = Router::current();
    let request = StoredValue::new(request);
    let chosen = Memo::new(move |_| match &request.read_value().goal {
        Some(typed) => typed.split(',').filter_map(|word| word.parse().ok()).collect::<BTreeSet<Goal>>(),
        None => defaults.get().into_iter().collect(),
    });
    let choice = move |goal: Goal| {
        let toggle = move |_| {
            let goals = chosen.with(|chosen| chosen ^ &[goal].into());
            let words: Vec<_> = goals.iter().map(Goal::to_string).collect();
            router.go(link(router, request.with_value(|request| request.with("goal", &words))));
        };
        let is_chosen = move || chosen.read().contains(&goal);
        view! {
            <label>
                <input
                    type="checkbox"
                    prop:checked=is_chosen
                    disabled=move || is_chosen() && chosen.read().len() == 1
                    on:change=toggle
                />
                <b>{text::capitalised(goal.word())}</b>
                <span>{goal.description()}</span>
            </label>
        }
    };
    view! { <div class="goals">{Goal::ALL.map(choice)}</div> }
}

/// A tag for each parameter that is set, except the goals. Each tag has a link that removes the parameter.
fn settings(request: &PlanQuery) -> Option<impl IntoView + use<>> {
    let router = Router::current();
    let tags = request.parameters().filter(|(name, _)| *name != "goal").map(|(name, value)| {
        let others = request.parameters().filter(|other| other.0 == name && other.1 != value);
        let without = request.with(name, &others.map(|(_, value)| value.to_owned()).collect::<Vec<_>>());
        let name = name.replace('_', " ");
        view! {
            <span class="tag">
                {name.clone()} " " <b>{value.to_owned()}</b>
                <a href=move || address(link(router, without.clone())) aria-label=format!("Remove {name} {value}")>
                    "×"
                </a>
            </span>
        }
    });
    let tags: Vec<_> = tags.collect();
    let reset = move || address(link(router, PlanQuery::default()));
    (!tags.is_empty()).then(|| view! { <p class="scope">{tags} <a href=reset>"Reset"</a></p> })
}

fn form(request: PlanQuery, menus: Memo<ScopeChoices>) -> impl IntoView {
    let router = Router::current();
    let value =
        |wanted: &str| request.parameters().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_owned());
    let typed = FIELDS.map(|(name, ..)| RwSignal::new(value(name).unwrap_or_default()));
    let checked =
        SWITCHES.map(|(name, _)| RwSignal::new(value(name).and_then(|value| parse_bool(&value)).unwrap_or(false)));
    let submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let values = FIELDS.iter().zip(typed).map(|((name, ..), value)| (*name, value.get().trim().to_owned()));
        let switches = SWITCHES.iter().zip(checked);
        let values =
            values.chain(switches.map(|((name, _), is_on)| (*name, if is_on.get() { "true" } else { "" }.to_owned())));
        let asked = values.fold(request.clone(), |request, (name, value)| {
            request.with(name, Some(value).filter(|value| !value.is_empty()).as_slice())
        });
        router.go(link(router, asked));
    };
    let fields = FIELDS.into_iter().zip(typed).map(move |((name, label, usual, menu), value)| {
        let options =
            move || menu(&menus.read()).iter().map(|value| view! { <option value=value.clone() /> }).collect_view();
        view! {
            <label class="field">
                {label}
                <input name=name list=format!("{name}-menu") placeholder=usual autocomplete="off" bind:value=value />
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
        <form class="wish" on:submit=submit>
            {fields.collect_view()}
            {switches.collect_view()}
            <button class="button primary">"Plan again"</button>
        </form>
    }
}

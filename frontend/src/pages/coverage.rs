//! `/coverage` and `/coverage/{namespace}/{job}`

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::link::Link;
use plimsoll_shared::view::{Answer, CoverageList, JobCoverage, NodeCoverage, State};
use plimsoll_shared::words::{self, number};

use super::part;
use crate::parts::{Card, Lead, coverage_bar, gap, job_list, node_link};
use crate::router::Router;

/// How many nodes of one state are drawn until all are asked for.
const SHOWN: usize = 100;

pub fn list(data: Memo<CoverageList>) -> impl IntoView {
    let router = Router::current();
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        <Card title="System jobs" tools=scope_switch>
            {move || job_list(&data.read().jobs, router.link().all_nodes)}
        </Card>
    }
}

pub fn job(data: Memo<JobCoverage>) -> impl IntoView {
    let router = Router::current();
    let answer = Signal::derive(move || {
        let job = data.read();
        let all = format!("{}/{} of all nodes", job.covered, job.listed().len());
        Answer::new(
            job.tone,
            format!("{} {}", job.key, if router.link().all_nodes { &all } else { &job.headline }),
            &job.summary,
        )
    });
    let counts = move || {
        let job = data.read();
        let counts = [
            (State::Covered, job.covered),
            (State::Missing, job.missing()),
            (State::Unavailable, job.unavailable),
            (State::Excluded, job.excluded),
        ];
        counts.map(|(state, count)| {
            view! {
                <li>
                    <i class=state.word() />
                    <b>{number(count as i64)}</b>
                    " "
                    {state.word()}
                </li>
            }
        })
    };
    view! {
        <Lead answer=answer />
        <Card title="Nodes" tools=scope_switch>
            {move || coverage_bar(&data.read(), router.link().all_nodes)}
            <ul class="counts">{counts}</ul>
        </Card>
        {nodes(data, State::Missing, "Missing", "The job should run here, and does not.")}
        {nodes(data, State::Unavailable, "Unavailable", "Nomad places nothing here now, so these are not counted.")}
        {nodes(data, State::Excluded, "Excluded", "The job's author ruled these out, so they are not counted.")}
        {nodes(data, State::Covered, "Covered", "The job runs here.")}
    }
}

fn scope_switch() -> impl IntoView {
    let router = Router::current();
    let choice = move |label: &'static str, all_nodes: bool| {
        let href = move || Link { all_nodes, ..router.link() }.to_string();
        view! {
            <a href=href aria-current=move || (router.link().all_nodes == all_nodes).then_some("true")>
                {label}
            </a>
        }
    };
    view! {
        <div class="segments" role="group" aria-label="Count">
            {choice("Expected nodes", false)}
            {choice("All nodes", true)}
        </div>
    }
}

fn nodes(data: Memo<JobCoverage>, state: State, title: &'static str, meaning: &'static str) -> impl IntoView {
    let (key, most) = (part(data, |job| job.key.clone()), RwSignal::new(SHOWN));
    let nodes =
        Memo::new(move |_| data.read().listed().iter().filter(|node| node.state == state).cloned().collect::<Vec<_>>());
    let rows = move || {
        let shown = nodes.read().iter().take(most.get()).cloned().collect::<Vec<_>>();
        match state {
            State::Missing => shown.into_iter().map(|node| gap(&key.read(), node)).collect_view().into_any(),
            _ => by_reason(shown).into_any(),
        }
    };
    let cut = move || nodes.read().len() > most.get();
    view! {
        <Show when=move || !nodes.read().is_empty()>
            <Card title=title tools=move || view! { <p class="muted">{meaning}</p> }>
                <div class="rows">{rows}</div>
                <Show when=cut>
                    <button class="button more" on:click=move |_| most.set(usize::MAX)>
                        "Show all "
                        {move || nodes.read().len()}
                    </button>
                </Show>
            </Card>
        </Show>
    }
}

/// Nodes of which the same is said stand together, under what is said.
fn by_reason(nodes: Vec<NodeCoverage>) -> impl IntoView {
    let mut alike = BTreeMap::<Vec<String>, Vec<String>>::new();
    for NodeCoverage { name, reasons, .. } in nodes {
        let said =
            reasons.iter().map(|reason| reason.message.strip_prefix(&name).unwrap_or(&reason.message).to_owned());
        alike.entry(said.collect()).or_default().push(name);
    }
    let row = |(said, names): (Vec<String>, Vec<String>)| {
        let subject = words::agree(names.len(), "This node", "Each of these");
        view! {
            <div class="gap">
                {said.into_iter().map(|predicate| view! { <p>{subject} {predicate}</p> }).collect_view()}
                <div class="chips">{names.into_iter().map(node_link).collect_view()}</div>
            </div>
        }
    };
    alike.into_iter().map(row).collect_view()
}

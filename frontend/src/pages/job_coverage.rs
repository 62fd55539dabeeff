//! The coverage page of one system job, `/coverage/{namespace}/{job}`: its nodes by state, with reasons.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{Headline, JobCoverage, NodeCoverage, ReasonGroupOrder};
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::text::{self, number};

use super::coverage::scope_switch;
use super::memo_of;
use crate::components::{
    Card, FoldedCard, PageHeader, advice, copy_markdown, coverage_bar, gap_details, list_card, map_link, node_chips,
    nomad_link, reason_groups, reasons,
};
use crate::router::Router;

pub fn page(data: Memo<JobCoverage>) -> impl IntoView {
    let router = Router::current();
    let answer = Signal::derive(move || {
        let job = data.read();
        let all = format!("{}/{} of all nodes", job.covered, job.listed_nodes().len());
        Headline::new(
            job.tone,
            format!("{} {}", job.key, if router.url().all_nodes { &all } else { &job.headline }),
            &job.summary,
        )
    });
    let key = memo_of(data, |job| job.key.clone());
    let ui = memo_of(data, |job| job.ui.clone());
    let tools = move || {
        view! {
            <div class="controls">
                {move || map_link(&key.read())} {move || nomad_link(ui.get(), "button small")}
                {copy_markdown(move || vec![data.get()])} {scope_switch()}
            </div>
        }
    };
    let nodes = move |test: fn(&NodeCoverage) -> bool| {
        Memo::new(move |_| data.read().listed_nodes().iter().filter(|node| test(node)).cloned().collect::<Vec<_>>())
    };
    let reason_list = move |nodes| {
        let details = move |node| gap_details(&key.read(), node);
        reason_groups(nodes, ReasonGroupOrder::LargestFirst, |node| (&node.name, &node.reasons), |_| None, details)
    };
    let reason_card = move |test, title, subtitle| {
        let nodes = nodes(test);
        list_card(nodes, title, subtitle, move || reason_list(nodes))
    };
    let risk = move |NodeCoverage { name, risks, .. }| {
        view! { <div class="gap">{reasons(risks.clone(), &name, &key.read().to_string())} {advice(&risks)}</div> }
    };
    let at_risk = nodes(|node| !node.risks.is_empty());
    let outdated = nodes(|node| node.old_version.is_some());
    let covered = nodes(|node| node.state == CoverageState::Covered);
    let excluded = nodes(|node| node.state == CoverageState::Excluded);
    let (missing, present) = match data.read_untracked().sysbatch {
        true => ("The job should have completed on these nodes, but has not.", "The job has completed there."),
        false => ("The job should be running on these nodes, but is not.", "The job is running there."),
    };
    view! {
        <PageHeader answer=answer />
        {reason_card(|node| node.state == CoverageState::Missing, "Missing", missing)}
        {list_card(
            at_risk,
            "At risk",
            "The job is running on these nodes, but could not be placed again if it stopped.",
            move || reason_groups(at_risk, ReasonGroupOrder::LargestFirst, |node| (&node.name, &node.risks), |_| None, risk),
        )}
        {list_card(
            outdated,
            "Outdated",
            "These nodes run an older version of the job. They count as covered.",
            move || move || by_version(outdated.get()),
        )}
        {reason_card(
            |node| node.state == CoverageState::Unavailable,
            "Unavailable",
            "Nomad is not placing allocations on these nodes now, so they are not counted.",
        )}
        <Card title="Nodes" tools=tools>
            {move || coverage_bar(&data.read(), router.url().all_nodes)}
            <ul class="counts">{move || counts(&data.read())}</ul>
        </Card>
        <Show when=move || !excluded.read().is_empty()>
            <FoldedCard
                title="Excluded"
                note=count_of(excluded, "The job specification excludes them, so they are not counted.")
                open=Signal::derive(move || router.url().all_nodes || data.read().expected == 0)
            >
                {reason_list(excluded)}
            </FoldedCard>
        </Show>
        <Show when=move || !covered.read().is_empty()>
            <FoldedCard title="Covered" note=count_of(covered, present)>
                {move || node_chips(covered.get().into_iter().map(|node| node.name).collect())}
            </FoldedCard>
        </Show>
    }
}

fn count_of(nodes: Memo<Vec<NodeCoverage>>, remark: &'static str) -> Signal<String> {
    Signal::derive(move || format!("{}. {remark}", text::count(nodes.read().len(), "node")))
}

fn counts(job: &JobCoverage) -> impl IntoView + use<> {
    let shown = job.counts_by_state().into_iter().filter(|count| *count != ("starting", 0)).map(|(state, count)| {
        view! {
            <li>
                <i class=state />
                <b>{number(count as i64)}</b>
                " "
                {state}
            </li>
        }
    });
    shown.collect_view()
}

fn by_version(nodes: Vec<NodeCoverage>) -> impl IntoView {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        versions.entry(node.old_version.unwrap_or_default()).or_default().push(node.name);
    }
    let row = |(version, names): (u64, Vec<String>)| {
        view! {
            <section class="reason-group">
                <h3>{format!("{}: version {version}", text::count(names.len(), "node"))}</h3>
                {node_chips(names)}
            </section>
        }
    };
    versions.into_iter().map(row).collect_view()
}

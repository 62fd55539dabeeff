//! The coverage page of one system job, `/coverage/{namespace}/{job}`: its nodes by state, with reasons.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{Headline, JobCoverage, NodeCoverage, ReasonGroupOrder};
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::text::{self, number};

use super::coverage::scope_switch;
use super::part;
use crate::components::{
    Card, Lead, advice, alike, chips, copy_markdown, coverage_bar, gap_in_full, listing, map_link, nomad_link, reasons,
};
use crate::router::Router;

pub fn page(data: Memo<JobCoverage>) -> impl IntoView {
    let router = Router::current();
    let answer = Signal::derive(move || {
        let job = data.read();
        let all = format!("{}/{} of all nodes", job.covered, job.listed_nodes().len());
        Headline::new(
            job.tone,
            format!("{} {}", job.key, if router.link().all_nodes { &all } else { &job.headline }),
            &job.summary,
        )
    });
    let key = part(data, |job| job.key.clone());
    let ui = part(data, |job| job.ui.clone());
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
    let absent = move |test, title, meaning| {
        let nodes = nodes(test);
        let in_full = move |node| gap_in_full(&key.read(), node);
        listing(nodes, title, meaning, move || {
            alike(nodes, ReasonGroupOrder::LargestFirst, |node| (&node.name, &node.reasons), in_full)
        })
    };
    let risk = move |NodeCoverage { name, risks, .. }| {
        view! { <div class="gap">{reasons(risks.clone(), &name, &key.read().to_string())} {advice(&risks)}</div> }
    };
    let at_risk = nodes(|node| !node.risks.is_empty());
    let outdated = nodes(|node| node.old_version.is_some());
    let covered = nodes(|node| node.state == CoverageState::Covered);
    let (missing, present) = match data.read_untracked().sysbatch {
        true => ("The job should have completed on these nodes, but has not.", "The job has completed on these nodes."),
        false => ("The job should be running on these nodes, but is not.", "The job is running on these nodes."),
    };
    view! {
        <Lead answer=answer />
        <Card title="Nodes" tools=tools>
            {move || coverage_bar(&data.read(), router.link().all_nodes)}
            <ul class="counts">{move || counts(&data.read())}</ul>
        </Card>
        {absent(|node| node.state == CoverageState::Missing, "Missing", missing)}
        {listing(
            at_risk,
            "At risk",
            "The job is running on these nodes, but could not be placed again if it stopped.",
            move || alike(at_risk, ReasonGroupOrder::LargestFirst, |node| (&node.name, &node.risks), risk),
        )}
        {listing(
            outdated,
            "Outdated",
            "These nodes run an older version of the job. They count as covered.",
            move || move || by_version(outdated.get()),
        )}
        {absent(
            |node| node.state == CoverageState::Unavailable,
            "Unavailable",
            "Nomad is not placing allocations on these nodes now, so they are not counted.",
        )}
        {absent(
            |node| node.state == CoverageState::Excluded,
            "Excluded",
            "The job specification excludes these nodes, so they are not counted.",
        )}
        {listing(
            covered,
            "Covered",
            present,
            move || move || chips(covered.get().into_iter().map(|node| node.name).collect()),
        )}
    }
}

fn counts(job: &JobCoverage) -> impl IntoView + use<> {
    let shown = job.counts_by_state().into_iter().filter(|count| *count != ("starting", 0)).map(|(word, count)| {
        view! {
            <li>
                <i class=word />
                <b>{number(count as i64)}</b>
                " "
                {word}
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
            <section class="alike">
                <h3>{format!("{}: version {version}", text::count(names.len(), "node"))}</h3>
                {chips(names)}
            </section>
        }
    };
    versions.into_iter().map(row).collect_view()
}

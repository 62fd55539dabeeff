//! The allocation page, `/allocations/{id}`: its details, its resources, and Nomad's placement scores.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocPage, PlacementDecision, ScoredCandidate, TextSpan};
use plimsoll_shared::domain::Score;
use plimsoll_shared::text::number;

use super::memo_of;
use crate::components::usage::{reading_cell, reading_notes};
use crate::components::{
    Card, PageHeader, clock_time, css_percent, definition_list, move_link, node_link, nomad_link, sentence,
};

pub fn page(data: Memo<Box<AllocPage>>) -> impl IntoView {
    let decision = memo_of(data, |data| data.decision.clone());
    let ui = memo_of(data, |data| data.ui.clone());
    let about = memo_of(data, |data| about(data));
    let block = memo_of(data, |data| data.block.clone());
    let tools = move || {
        view! {
            <div class="controls">
                {move || move_link(&block.read(), "button small")} {move || nomad_link(ui.get(), "button small")}
            </div>
        }
    };
    let decision_card = |decision| view! { <Card title="Why Nomad placed it here">{scores(decision)}</Card> };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {move || decision.get().map(decision_card)}
        <div class="pair">
            <Card title="About" tools=tools>
                {move || definition_list(about.get().into_iter().map(|(name, spans)| (name, sentence(spans))))}
            </Card>
            <Card title="Resources">{move || resources(&data.read())}</Card>
        </div>
    }
}

fn about(
    AllocPage { block, group, node, created_at, previous, next, .. }: &AllocPage,
) -> Vec<(&'static str, Vec<TextSpan>)> {
    let plain = |text: &str| vec![TextSpan::from(text)];
    let job = block.job.iter().map(TextSpan::job);
    let pairs = [
        ("Job", job.collect()),
        ("Group", plain(group)),
        ("Node", vec![TextSpan::node(node)]),
        ("Status", plain(&block.status)),
        ("Placed", created_at.map(|at| plain(&clock_time(at))).unwrap_or_default()),
        ("Replaces", previous.clone()),
        ("Replaced by", next.clone()),
        ("ID", plain(block.id.as_str())),
    ];
    pairs.into_iter().filter(|(_, spans)| !spans.is_empty()).collect()
}

fn resources(AllocPage { block, used, .. }: &AllocPage) -> impl IntoView + use<> {
    let memory = used.as_ref().map(|used| &used.memory);
    let cpu = used.as_ref().map(|used| &used.cpu);
    let rows =
        [("Memory", "MB", block.memory, memory), ("CPU", "MHz", block.cpu, cpu), ("Disk", "MB", block.disk, None)];
    let rows = rows.map(|(name, unit, allocated, used)| {
        view! {
            <tr>
                <th scope="row">{name} " " <span class="muted">{unit}</span></th>
                <td class="number">{number(allocated)}</td>
                {reading_cell(used)}
            </tr>
        }
    });
    view! {
        <table>
            <thead>
                <tr>
                    <td />
                    <th class="number">"Allocated"</th>
                    <th class="number">"Used"</th>
                </tr>
            </thead>
            <tbody>{rows}</tbody>
        </table>
        {reading_notes(memory.into_iter().chain(cpu).map(|reading| ("The measurement", reading)))}
    }
}

/// The score of each candidate node. The bars are inside a table, so screen readers need no separate table view.
fn scores(PlacementDecision { funnel, parts, candidates }: PlacementDecision) -> impl IntoView {
    let row = |ScoredCandidate { node, chosen, score, parts }| {
        view! {
            <tr class:chosen=chosen>
                <th scope="row">
                    {node_link(node)}
                    {chosen
                        .then(|| {
                            view! {
                                " "
                                <span class="tag">"chosen"</span>
                            }
                        })}
                </th>
                {std::iter::once(score).chain(parts).map(bar).collect_view()}
            </tr>
        }
    };
    let meanings =
        parts.iter().map(|part| (part.label.clone(), format!("{} Nomad calls it {}.", part.meaning, part.name)));
    let total_score =
        ("Score".to_owned(), "The mean of the other scores that apply. The highest score wins.".to_owned());
    view! {
        <p class="muted">{funnel}</p>
        <div class="scroll-x" tabindex="0" role="group" aria-label="The score of each candidate">
            <table class="scores">
                <thead>
                    <tr>
                        <th>"Node"</th>
                        <th>"Score"</th>
                        {parts.iter().map(|part| view! { <th>{part.label.clone()}</th> }).collect_view()}
                    </tr>
                </thead>
                <tbody>{candidates.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
        {definition_list(std::iter::once(total_score).chain(meanings))}
    }
}

/// A bar that grows from the centre: to the right for a positive score, and to the left for a penalty.
fn bar(score: Score) -> impl IntoView {
    let bar = score.0.map(|value| {
        let length = css_percent((value.abs().min(1.0) * 1e3) as i64, 2_000);
        view! {
            <span class="score-bar" aria-hidden="true">
                <span class:penalty=value < 0.0 style:width=length />
            </span>
        }
    });
    view! {
        <td>
            <span class="score" class:muted=score.0.is_none_or(|value| value == 0.0)>
                {bar}
                {score.to_string()}
            </span>
        </td>
    }
}

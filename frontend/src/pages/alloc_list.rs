//! A list of allocations: those of a job's launches, or what a token sees that can read jobs but not nodes.

use leptos::prelude::*;
use plimsoll_shared::api::pages::{AllocList, PlacedAlloc};
use plimsoll_shared::api::{AllocBlock, LinkTarget};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::number;

use super::memo_of;
use crate::components::{Card, PageHeader, activity, link_to, node_link, status_icon, truncated_list};

const MAX_ROWS: usize = 50;

pub fn page(data: Memo<AllocList>) -> impl IntoView {
    let rows = memo_of(data, |data| data.allocations.clone());
    let has_activity = memo_of(data, |data| data.activity.is_some());
    let recent_activity = memo_of(data, |data| data.activity.clone().unwrap_or_default());
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Show when=move || !rows.read().is_empty()>
            <div class="lists" class:pair=has_activity>
                <Card title="Allocations">{truncated_list(rows, MAX_ROWS, allocation_table)}</Card>
                <Show when=move || has_activity.get()>{activity(recent_activity)}</Show>
            </div>
        </Show>
    }
}

fn outcome(status: Status, text: String) -> impl IntoView {
    view! { <span class="outcome">{status_icon(status)} {text}</span> }
}

fn allocation_table(allocations: Vec<PlacedAlloc>) -> impl IntoView {
    let row = |PlacedAlloc { block: AllocBlock { id, name, status, cpu, memory, .. }, node }| {
        let status = match &*status {
            "running" => None,
            "complete" => Some(outcome(Status::Neutral, status)),
            _ => Some(outcome(Status::Warning, status)),
        };
        view! {
            <tr>
                <th scope="row">{link_to(LinkTarget::Alloc(id), name)} " " {status}</th>
                <td>{node_link(node)}</td>
                <td class="number">{number(memory)}</td>
                <td class="number">{number(cpu)}</td>
            </tr>
        }
    };
    view! {
        <div class="scroll-x" tabindex="0" role="group" aria-label="Each allocation, with its node and size">
            <table>
                <thead>
                    <tr>
                        <th>"Allocation"</th>
                        <th>"Node"</th>
                        <th class="number">"MB"</th>
                        <th class="number">"MHz"</th>
                    </tr>
                </thead>
                <tbody>{allocations.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
}

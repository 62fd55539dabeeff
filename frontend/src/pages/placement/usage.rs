//! What the placement page says about measured use: missing readings, and use that differs from what is allocated.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::chart::Scene;
use plimsoll_shared::domain::{Reading, Status, UsageMismatchKind};
use plimsoll_shared::text;
use strum::VariantArray;
use wasm_split_helpers::wasm_split;

use crate::components::{list_card, node_link, status_message, truncated_list};
use crate::lazy::Loaded;

#[wasm_split(pages, fallible)]
pub fn load_polling_status() -> Loaded<Memo<Scene>> {
    Ok(|scene| polling_status(scene).into_any())
}

#[wasm_split(pages, fallible)]
pub fn load_mismatches() -> Loaded<Memo<Scene>> {
    Ok(|scene| UsageMismatchKind::VARIANTS.iter().map(|kind| usage_mismatches(scene, *kind)).collect_view().into_any())
}

/// The status of usage polling: how many clients have not responded yet, or the most common reason for missing data.
fn polling_status(scene: Memo<Scene>) -> impl IntoView {
    let message = Memo::new(move |_| {
        let scene = scene.read();
        let resource = Some(scene.query.metric).filter(|metric| metric.is_measured())?.resource();
        let shown = scene.filtered_cells();
        let hosts = shown.iter().filter(|cell| cell.status.is_up());
        let hosts = hosts
            .map(|cell| cell.usage.as_ref().map_or(&Reading::Awaited, |usage| &resource.measured(usage).host))
            .collect_vec();
        let awaited = hosts.iter().filter(|reading| ***reading == Reading::Awaited).count();
        let problems = hosts.iter().filter_map(|reading| reading.why()).collect_vec();
        let most_common = problems.iter().counts().into_iter().max_by_key(|(why, count)| (*count, *why));
        match most_common {
            _ if awaited > 0 => Some((Status::Busy, format!("Waiting for {}.", text::count(awaited, "client")))),
            Some((why, count)) => {
                let prefix = if count < problems.len() { format!("For {count}: ") } else { String::new() };
                Some((
                    Status::Unknown,
                    format!("No usable measurement for {}. {prefix}{why}", text::count(problems.len(), "node")),
                ))
            }
            None => None,
        }
    });
    move || message.get().map(|(status, text)| status_message(status, text))
}

fn usage_mismatches(scene: Memo<Scene>, kind: UsageMismatchKind) -> impl IntoView {
    let nodes = Memo::new(move |_| {
        let scene = scene.read();
        let found = scene.filtered_cells().into_iter().flat_map(|cell| {
            let all = cell.usage.iter().flat_map(|usage| &usage.contrasts);
            all.filter(|mismatch| mismatch.kind == kind).map(|mismatch| (cell.name.clone(), mismatch.message.clone()))
        });
        found.collect::<Vec<_>>()
    });
    let row = |(name, message): (String, String)| {
        view! {
            <li>
                <span>{node_link(name)} ": " {message}</span>
            </li>
        }
    };
    let list = move |nodes: Vec<_>| view! { <ul class="log">{nodes.into_iter().map(row).collect_view()}</ul> };
    let subtitle = match kind {
        UsageMismatchKind::UsedAboveAllocated => {
            "Nomad will place more here. Look for tasks that request too little, or processes outside Nomad."
        }
        UsageMismatchKind::UsedBelowAllocated => {
            "Nomad can place little more here. These nodes' jobs may request more than they need."
        }
    };
    list_card(nodes, kind.label(), subtitle, move || truncated_list(nodes, 10, list))
}

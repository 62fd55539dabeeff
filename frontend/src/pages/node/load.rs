//! A node's memory and CPU as bars: what is allocated, what its allocations use, and what the whole host uses.

use leptos::prelude::*;
use plimsoll_shared::api::NodeDetail;
use plimsoll_shared::chart::Resource;
use plimsoll_shared::domain::{Gauge, Reading, Status};
use plimsoll_shared::text::number;

use crate::components::usage::{READING_LABELS, reading_notes, reading_text, readings};
use crate::components::{meter, percent_label, status_message};

pub fn load_bars(NodeDetail { cell, measured, .. }: &NodeDetail) -> impl IntoView + use<> {
    let resource = |resource: Resource| {
        let usage = resource.measured(measured);
        // Nomad allocates only what the client does not reserve, but tasks can use the whole host.
        let totals = [resource.gauge(cell).of, usage.capacity, usage.capacity];
        let lower_bounds = [cell.uncertain, false, false];
        let rows = READING_LABELS.into_iter().zip(readings(usage)).zip(totals.into_iter().zip(lower_bounds));
        let rows = rows.map(|((label, reading), (total, is_lower_bound))| bar(label, reading, total, is_lower_bound));
        view! {
            <table class="load-bars" aria-label=resource.label()>
                <caption>{resource.label()} " " <span class="muted">{resource.unit()}</span></caption>
                <tbody>{rows.collect_view()}</tbody>
            </table>
        }
    };
    view! { <div class="loads">{[Resource::Memory, Resource::Cpu].map(resource)}</div> }
}

fn bar(label: &'static str, reading: Option<Reading>, total: i64, is_lower_bound: bool) -> impl IntoView {
    let is_lower_bound = is_lower_bound || matches!(reading, Some(Reading::AtLeast { .. }));
    let amount = reading.as_ref().filter(|reading| !reading.is_suspect()).and_then(Reading::amount);
    let gauge = amount.map(|used| Gauge { used, of: total });
    view! {
        <tr>
            <th scope="row">{label}</th>
            <td class="number">{reading_text(reading.as_ref())}</td>
            <td class="muted">{gauge.map(|_| format!("of {}", number(total)))}</td>
            <td class="number">
                <b>{gauge.map(|gauge| percent_label(gauge, is_lower_bound))}</b>
            </td>
            <td class="bar">{gauge.map(meter)}</td>
        </tr>
    }
}

/// Points out use that differs much from what is allocated, and says why a reading is missing or suspect.
pub fn reading_remarks(NodeDetail { measured, allocations, .. }: &NodeDetail) -> impl IntoView + use<> {
    let both = [readings(&measured.memory), readings(&measured.cpu)];
    // The first value is the allocated amount. It is never suspect, so no note needs its name.
    let names = ["", "The total for all allocations", "The host's measurement"];
    let totals = both.iter().flat_map(|all| names.into_iter().zip(all));
    let per_alloc = allocations.iter().filter_map(|row| Some((row.block.name.as_str(), row.used.as_ref()?)));
    let per_alloc = per_alloc.flat_map(|(name, used)| [(name, &used.memory), (name, &used.cpu)]);
    let notes = reading_notes(per_alloc.chain(totals.filter_map(|(name, reading)| Some((name, reading.as_ref()?)))));
    let mismatches = measured
        .contrasts
        .iter()
        .map(|mismatch| status_message(Status::Warning, format!("{}: {}", mismatch.kind.label(), mismatch.message)));
    (mismatches.collect_view(), notes)
}

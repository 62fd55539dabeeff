//! Measured use: table cells, and the notes for measurements that are missing or suspect.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::ResourceUsage;
use plimsoll_shared::domain::{Gauge, Reading, Status};
use plimsoll_shared::text::number;

use super::{meter, status_icon, status_message};

/// The labels of the three values that [`readings`] returns.
pub const READING_LABELS: [&str; 3] = ["Allocated", "Used by allocations", "Used by the host"];

pub fn readings(ResourceUsage { reserved, allocations, host, .. }: &ResourceUsage) -> [Option<Reading>; 3] {
    [Some(Reading::Measured { amount: *reserved }), allocations.clone(), Some(host.clone())]
}

/// A measurement's amount, marked if it is suspect. It is empty if there is nothing to measure.
pub fn reading_text(reading: Option<&Reading>) -> impl IntoView + use<> {
    let suspect_note = reading
        .is_some_and(Reading::is_suspect)
        .then(|| view! { <span class="suspect">{status_icon(Status::Warning)} "suspect "</span> });
    (suspect_note, reading.map(Reading::display_amount))
}

/// A table cell for a measurement.
pub fn reading_cell(reading: Option<&Reading>) -> impl IntoView + use<> {
    view! {
        <td class="number" class:muted=reading.is_some_and(|reading| reading.amount().is_none())>
            {reading_text(reading)}
        </td>
    }
}

/// A table cell such as `310 / 512`, with a bar. Without a measurement, it has only the allocated amount.
pub fn used_of_allocated(used: Option<&Reading>, allocated: i64) -> impl IntoView + use<> {
    let gauge = used.and_then(Reading::trusted_amount).map(|used| Gauge { used, of: allocated });
    view! {
        <td class="number used">
            {reading_text(used)}
            <span class:muted=used.is_some()>{used.map(|_| " / ")} {number(allocated)}</span>
            {gauge.map(meter)}
        </td>
    }
}

/// One note for each distinct problem with the measurements. Each measurement comes with the name that its note uses.
pub fn reading_notes<'a>(readings: impl Iterator<Item = (&'a str, &'a Reading)>) -> Vec<AnyView> {
    let notes = readings.filter_map(|(name, reading)| match reading {
        Reading::Suspect { why, .. } => Some((
            Status::Warning,
            format!("{name} is suspect: {why} It is shown as reported, but left out of totals and colours."),
        )),
        other => Some((Status::Unknown, other.why()?.to_owned())),
    });
    notes.unique().sorted().rev().map(|(status, text)| status_message(status, text).into_any()).collect()
}

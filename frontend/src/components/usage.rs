//! Measured use: table cells, and the notes for measurements that are missing or suspect.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::ResourceUsage;
use plimsoll_shared::domain::{Reading, Status};

use super::{status_icon, status_message};

/// The labels of the three values that [`readings`] returns.
pub const READING_LABELS: [&str; 3] = ["Allocated", "Used by allocations", "Used by the host"];

pub fn readings(ResourceUsage { reserved, allocations, host, .. }: &ResourceUsage) -> [Option<Reading>; 3] {
    [Some(Reading::Measured { amount: *reserved }), allocations.clone(), Some(host.clone())]
}

/// A table cell for a measurement. It is empty if there is nothing to measure.
pub fn reading_cell(reading: Option<&Reading>) -> impl IntoView + use<> {
    let suspect_note = reading
        .is_some_and(Reading::is_suspect)
        .then(|| view! { <span class="suspect">{status_icon(Status::Warning)} "suspect "</span> });
    view! {
        <td class="number" class:muted=reading.is_some_and(|reading| reading.amount().is_none())>
            {suspect_note}
            {reading.map(Reading::display_amount)}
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

//! Measured figures, and what is said of those that are lacking or suspect.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::Use;
use plimsoll_shared::domain::{Reading, Tone};

use super::{mark, remark};

/// Of the three [`figures`].
pub const LABELS: [&str; 3] = ["Reserved by allocations", "Used by allocations", "Used by the host"];

pub fn figures(Use { reserved, allocations, host, .. }: &Use) -> [Option<Reading>; 3] {
    [Some(Reading::Measured { amount: *reserved }), allocations.clone(), Some(host.clone())]
}

/// A table's cell. It is empty where there is nothing to measure.
pub fn reading(reading: Option<&Reading>) -> impl IntoView + use<> {
    let doubt = reading
        .is_some_and(Reading::is_suspect)
        .then(|| view! { <span class="doubt">{mark(Tone::Warning)} "suspect "</span> });
    view! {
        <td class="number" class:muted=reading.is_some_and(|it| it.amount().is_none())>
            {doubt}
            {reading.map(Reading::figure)}
        </td>
    }
}

/// Each cause once. A reading comes with the name of what it is of, which a suspect one is told by.
pub fn causes<'a>(readings: impl Iterator<Item = (&'a str, &'a Reading)>) -> Vec<AnyView> {
    let told = readings.filter_map(|(name, reading)| match reading {
        Reading::Suspect { why, .. } => Some((
            Tone::Warning,
            format!("{name} is suspect: {why} It is shown as reported, and counts towards nothing."),
        )),
        other => Some((Tone::Unknown, other.why()?.to_owned())),
    });
    told.unique().sorted().rev().map(|(tone, text)| remark(tone, text).into_any()).collect()
}

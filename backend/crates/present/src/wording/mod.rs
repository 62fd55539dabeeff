//! Wording that several pages share: why a job is not on a node, what to do about it, coverage, and what a run did.

pub(crate) mod advice;
pub(crate) mod coverage_summary;
pub(crate) mod events;
mod gap_events;
pub(crate) mod maintenance;
pub(crate) mod nomad_keys;
pub(crate) mod reasons;
pub(crate) mod run;

use plimsoll_shared::api::TextSpan;
use plimsoll_shared::time::Timestamp;

/// A time in UTC. It includes the date, unless that is the date of `today`.
pub(crate) fn time_span(at: Timestamp, today: Timestamp) -> TextSpan {
    let [then, today] = [at, today].map(Timestamp::rfc3339);
    let shown = if then[..10] == today[..10] { &then[11..16] } else { &then[..16] };
    TextSpan { at: Some(at), ..format!("{} UTC", shown.replace('T', " ")).into() }
}

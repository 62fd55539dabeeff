//! The headline of a drain what-if.

use itertools::Itertools;
use plimsoll_shared::api::{DisplacedAlloc, DownGroup, DrainOutcome, DrainReport, Headline};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, count, singular_or_plural};

const INCOMPLETE_DATA_MESSAGE: &str =
    "The cluster's data is incomplete or out of date, so nodes may be fuller than they look.";

/// Reports the most serious result of the drain. `is_complete` means that the cluster data is current and complete.
pub fn drain_headline(report: &DrainReport, is_complete: bool) -> Headline {
    let names = text::list(&report.nodes, 3);
    let rows = &report.allocations;
    let rows_where = |test: fn(&DisplacedAlloc) -> bool| rows.iter().filter(|row| test(row)).collect_vec();
    let lost = rows_where(|row| row.outcome.is_loss());
    let waiting = rows_where(|row| row.waits.is_some());
    let preempted = rows_where(|row| row.evicted_by.is_some());
    let at_risk = rows_where(|row| row.at_risk);
    let unknown = rows_where(|row| row.outcome == DrainOutcome::Unknown);
    let moving = rows_where(|row| row.to.is_some());
    let destination_count = moving.iter().map(|row| &row.to).unique().count();
    let moves =
        format!("{} would move to {}.", count(moving.len(), "allocation"), count(destination_count, "other node"));
    let cannot_tell = format!("Plimsoll cannot tell whether the allocations on {names} fit elsewhere");
    let all_are = |outcome| lost.iter().all(|row| row.outcome == outcome);

    let (status, headline, detail) = if !is_complete {
        return Headline::new(Status::Unknown, cannot_tell, INCOMPLETE_DATA_MESSAGE);
    } else if let Some(first) = lost.first() {
        let allocs = count(lost.len(), "allocation");
        let headline = match (all_are(DrainOutcome::NoNode), all_are(DrainOutcome::Killed)) {
            (true, _) => format!("Without {names}, {allocs} would have no node"),
            (_, true) => {
                format!("Draining {names} would kill {} at the deadline", count(lost.len(), "batch allocation"))
            }
            _ => format!("Draining {names} would lose {allocs}"),
        };
        let hang = if report.hangs && first.waits.is_none() { " The drain would also hang." } else { "" };
        (Status::Bad, headline, describe_row(first) + hang)
    } else if let Some(first) = waiting.first() {
        (Status::Bad, format!("A drain of {names} would hang"), describe_row(first))
    } else if let Some(first) = unknown.first() {
        (Status::Unknown, cannot_tell, describe_row(first))
    } else if let Some(first) = preempted.first() {
        let headline =
            format!("Draining {names} would preempt {} on other nodes", count(preempted.len(), "allocation"));
        (Status::Warning, headline, format!("{} It will most likely be placed on another node.", describe_row(first)))
    } else if !at_risk.is_empty() {
        let jobs = text::list(at_risk.iter().map(|row| &row.key).unique(), 4);
        let risk = match at_risk.iter().all(|row| row.canary) {
            true => format!("Nomad may not replace a canary of {jobs}."),
            false => format!("Nomad places one allocation at a time, and may use the capacity that {jobs} would need."),
        };
        (
            Status::Warning,
            format!("Draining {names} may leave some allocations without a node"),
            format!("Most likely, {moves} {risk}"),
        )
    } else if rows.is_empty() {
        let runs = singular_or_plural(report.nodes.len(), "It runs", "They run");
        (
            Status::Good,
            format!("Nothing would have to leave {names}"),
            format!("{runs} no service or batch allocations."),
        )
    } else if report.downtime.is_empty() {
        (Status::Good, format!("The allocations on {names} fit elsewhere"), moves)
    } else {
        let down = count(report.downtime.len(), "service");
        return Headline::new(
            Status::Warning,
            format!("The allocations on {names} fit elsewhere, but {down} would go down"),
            moves,
        );
    };
    Headline::new(status, headline, describe_downtime(&report.downtime) + &detail)
}

/// A sentence on the services that would go down, with a trailing space. Empty if there are none.
fn describe_downtime(groups: &[DownGroup]) -> String {
    let permanent = groups.iter().filter(|group| group.stays_down).count();
    match (permanent, groups.len() - permanent) {
        (0, 0) => String::new(),
        (0, temporary) => format!("{} would be down until a replacement runs. ", count(temporary, "service")),
        (_, 0) => format!("{} would stay down. ", count(permanent, "service")),
        (_, temporary) => format!(
            "{} would stay down, and {temporary} more would be down until a replacement runs. ",
            count(permanent, "service")
        ),
    }
}

fn describe_row(row: &DisplacedAlloc) -> String {
    format!("{} on {}: {}", row.label(), row.from, row.remarks().join(" "))
}

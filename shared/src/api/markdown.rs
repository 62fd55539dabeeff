//! Coverage reports: plain lines for a terminal, and Markdown for an incident channel.

use itertools::Itertools;

use super::{Explanation, JobCoverage, NodeCoverage, ReasonGroup, merge_advice};
use crate::domain::CoverageState;
use crate::text::{self, printable};
use crate::time::Timestamp;

/// A group of nodes with the same reasons is explained node by node up to this size. In a larger group, only the
/// first node is explained.
const MAX_EXPLAINED_NODES: usize = 3;
/// The limit on how many other nodes of a larger group are listed by name.
const MAX_NAMED_NODES: usize = 12;

/// The lines that follow a job's summary: its gaps and its nodes at risk. Details are indented below their title.
pub fn detail_lines(job: &JobCoverage, now: Timestamp) -> Vec<String> {
    let shown = [CoverageState::Missing, CoverageState::Unavailable]
        .into_iter()
        .chain((job.expected == 0).then_some(CoverageState::Excluded));
    let gaps =
        shown.flat_map(|state| ReasonGroup::group(job.in_state(state), |node| &node.reasons)).flat_map(|alike| {
            let notes = |node: &NodeCoverage| {
                let since =
                    node.since.filter(|_| !node.starting).map(|since| format!("Missing {}.", since.describe(now)));
                node.preemption.iter().map(|note| note.message.clone()).chain(since).collect()
            };
            reason_group_lines(&alike, "", |node| (&node.name, &node.reasons, notes(node)))
        });
    let at_risk =
        ReasonGroup::group(job.listed_nodes().iter().filter(|node| !node.risks.is_empty()), |node| &node.risks);
    let risks = at_risk
        .iter()
        .flat_map(|alike| reason_group_lines(alike, "At risk, ", |node| (&node.name, &node.risks, Vec::new())));
    gaps.chain(risks).collect()
}

/// The lines for one group of nodes: a title, the first nodes in detail, and the others by name.
/// `describe` returns a node's name, its reasons and any extra notes.
pub fn reason_group_lines<'a, T>(
    alike: &ReasonGroup<&'a T>,
    lead: &str,
    parts: impl Fn(&'a T) -> (&'a String, &'a Vec<Explanation>, Vec<String>),
) -> Vec<String> {
    let told = if alike.nodes.len() <= MAX_EXPLAINED_NODES { MAX_EXPLAINED_NODES } else { 1 };
    let mut lines = Vec::new();
    for (_, reasons, notes) in alike.nodes.iter().take(told).map(|node| parts(node)) {
        lines.extend(reasons.iter().map(|reason| reason.message.clone()).unique().chain(notes));
        lines.extend(
            merge_advice(reasons).into_iter().flat_map(|advice| [advice.text, format!("$ {}", advice.command)]),
        );
    }
    if alike.nodes.len() > told {
        lines.push(format!(
            "Same for {}.",
            text::list(alike.nodes[told..].iter().map(|node| parts(node).0), MAX_NAMED_NODES)
        ));
    }
    std::iter::once(format!("{lead}{}", alike.title()))
        .chain(lines.into_iter().map(|line| format!("  {line}")))
        .collect()
}

/// Where and when a report was made.
pub struct ReportContext<'a> {
    pub region: &'a str,
    pub now: Timestamp,
    /// The value of `now`, formatted for the reader.
    pub time_label: &'a str,
    /// The URL of the live page that shows the same jobs.
    pub url: Option<&'a str>,
}

/// Formats a report as Markdown. All text from the cluster is inside code spans or code blocks,
/// so that it cannot add formatting or @-mention anyone.
pub fn markdown<'a>(jobs: impl IntoIterator<Item = &'a JobCoverage>, occasion: &ReportContext) -> String {
    let mut blocks = vec![format!("Coverage in {} at {}", code_span(occasion.region), occasion.time_label)];
    for job in jobs {
        let doubt = if job.complete { "" } else { " (the data is stale or incomplete)" };
        let body = std::iter::once(job.summary.clone())
            .chain(detail_lines(job, occasion.now))
            .map(|line| printable(&line))
            .join("\n");
        let fence = backticks(&body, 3);
        blocks.push(format!(
            "{} **{}**{doubt}\n{fence}\n{body}\n{fence}",
            code_span(&job.key.to_string()),
            job.headline
        ));
    }
    blocks.extend(occasion.url.map(str::to_owned));
    blocks.join("\n\n") + "\n"
}

fn code_span(text: &str) -> String {
    let ticks = backticks(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{}{pad}{ticks}", printable(text))
}

/// A string of backticks that is longer than any sequence of backticks in `text`.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

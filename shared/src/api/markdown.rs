//! Coverage reports and the story of a gap: plain lines for a terminal, and Markdown for an incident channel.

use itertools::Itertools;

use super::pages::GapPage;
use super::{Explanation, JobCoverage, NodeCoverage, ReasonGroup, merge_advice};
use crate::domain::{CoverageState, Status};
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
        shown.flat_map(|state| ReasonGroup::group(job.in_state(state), |node| &node.reasons)).flat_map(|group| {
            let notes = |node: &NodeCoverage| {
                let since =
                    node.since.filter(|_| !node.starting).map(|since| format!("Missing {}.", since.describe(now)));
                node.preemption.iter().map(|note| note.message.clone()).chain(since).collect()
            };
            reason_group_lines(&group, "", |node| (&node.name, &node.reasons, notes(node)))
        });
    let at_risk =
        ReasonGroup::group(job.listed_nodes().iter().filter(|node| !node.risks.is_empty()), |node| &node.risks);
    let risks = at_risk
        .iter()
        .flat_map(|group| reason_group_lines(group, "At risk, ", |node| (&node.name, &node.risks, Vec::new())));
    gaps.chain(risks).collect()
}

/// The lines for one group of nodes: a title, the first nodes in detail, and the others by name.
/// `describe` returns a node's name, its reasons and any extra notes.
pub fn reason_group_lines<'a, T>(
    group: &ReasonGroup<&'a T>,
    title_prefix: &str,
    describe: impl Fn(&'a T) -> (&'a String, &'a Vec<Explanation>, Vec<String>),
) -> Vec<String> {
    let explained = if group.nodes.len() <= MAX_EXPLAINED_NODES { MAX_EXPLAINED_NODES } else { 1 };
    let mut lines = Vec::new();
    for (_, reasons, notes) in group.nodes.iter().take(explained).map(|node| describe(node)) {
        lines.extend(reasons.iter().map(|reason| reason.message.clone()).unique().chain(notes));
        lines.extend(
            merge_advice(reasons).into_iter().flat_map(|advice| [advice.text, format!("$ {}", advice.command)]),
        );
    }
    if group.nodes.len() > explained {
        lines.push(format!(
            "Same for {}.",
            text::list(group.nodes[explained..].iter().map(|node| describe(node).0), MAX_NAMED_NODES)
        ));
    }
    std::iter::once(format!("{title_prefix}{}", group.title()))
        .chain(lines.into_iter().map(|line| format!("  {line}")))
        .collect()
}

/// The jobs to put in a report: the unhealthy ones, or all jobs if all are healthy.
pub fn jobs_to_report(mut jobs: Vec<JobCoverage>) -> Vec<JobCoverage> {
    if jobs.iter().any(|job| job.tone != Status::Good) {
        jobs.retain(|job| job.tone != Status::Good);
    }
    jobs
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
pub fn markdown<'a>(jobs: impl IntoIterator<Item = &'a JobCoverage>, context: &ReportContext) -> String {
    let mut blocks = vec![format!("Coverage in {} at {}", code_span(context.region), context.time_label)];
    for job in jobs {
        let caveat = if job.complete { "" } else { " (the data is stale or incomplete)" };
        let body = std::iter::once(job.summary.clone())
            .chain(detail_lines(job, context.now))
            .map(|line| printable(&line))
            .join("\n");
        let fence = backticks(&body, 3);
        blocks.push(format!(
            "{} **{}**{caveat}\n{fence}\n{body}\n{fence}",
            code_span(&job.key.to_string()),
            job.headline
        ));
    }
    blocks.extend(context.url.map(str::to_owned));
    blocks.join("\n\n") + "\n"
}

/// Formats the story of a gap for a post-mortem. As in [`markdown`], text from the cluster is only in code.
pub fn gap_story(page: &GapPage, region: &str, url: &str) -> String {
    let gap = &page.span.gap;
    let verb = if page.span.closed_at.is_some() { "was" } else { "is" };
    let [job, node, region] = [&gap.key.to_string(), &gap.node, region].map(code_span);
    let steps = page
        .steps
        .iter()
        .map(|step| format!("{}{}  {}", if step.exact { "" } else { "by " }, step.at.utc(), step.sentence.text));
    let lines = [page.answer.to_string(), String::new()].into_iter().chain(steps);
    let notes = page.notes.iter().flat_map(|note| [String::new(), note.clone()]);
    let body = lines.chain(notes).map(|line| printable(&line)).join("\n");
    let fence = backticks(&body, 3);
    format!("### {job} {verb} missing from {node} in {region}\n\n{fence}\n{body}\n{fence}\n\n{url}\n")
}

fn code_span(text: &str) -> String {
    let ticks = backticks(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{}{pad}{ticks}", printable(text))
}

/// A string of backticks that is longer than any sequence of backticks in `text`.
fn backticks(text: &str, min_length: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(min_length, usize::max))
}

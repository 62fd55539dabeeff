//! Coverage as plain lines, for a terminal, and as Markdown, for an incident channel.

use itertools::Itertools;

use super::{Alike, Explanation, JobCoverage, NodeCoverage, advice};
use crate::domain::State;
use crate::text::{self, printable};
use crate::time::Timestamp;

/// Of nodes with like reasons, this many are told in full, and this many named.
const TOLD: usize = 3;
const NAMED: usize = 12;

/// What there is to say of a job's nodes, beyond its summary. Lines that belong to the one before are indented.
pub fn details(job: &JobCoverage, now: Timestamp) -> Vec<String> {
    let shown = [State::Missing, State::Unavailable].into_iter().chain((job.expected == 0).then_some(State::Excluded));
    let gaps = shown.flat_map(|state| Alike::group(job.in_state(state), |node| &node.reasons)).flat_map(|alike| {
        let notes = |node: &NodeCoverage| {
            let since = node.since.filter(|_| !node.starting).map(|since| format!("Missing {}.", since.span(now)));
            node.preemption.iter().map(|note| note.message.clone()).chain(since).collect()
        };
        tell(&alike, "", |node| (&node.name, &node.reasons, notes(node)))
    });
    let at_risk = Alike::group(job.listed().iter().filter(|node| !node.risks.is_empty()), |node| &node.risks);
    let risks = at_risk.iter().flat_map(|alike| tell(alike, "At risk, ", |node| (&node.name, &node.risks, Vec::new())));
    gaps.chain(risks).collect()
}

/// A title, the first nodes in full, and the rest by name. `parts` gives a node's name, reasons and further notes.
pub fn tell<'a, T>(
    alike: &Alike<&'a T>,
    lead: &str,
    parts: impl Fn(&'a T) -> (&'a String, &'a Vec<Explanation>, Vec<String>),
) -> Vec<String> {
    let told = if alike.nodes.len() <= TOLD { TOLD } else { 1 };
    let mut lines = Vec::new();
    for (_, reasons, notes) in alike.nodes.iter().take(told).map(|node| parts(node)) {
        lines.extend(reasons.iter().map(|reason| reason.message.clone()).unique().chain(notes));
        lines.extend(advice(reasons).into_iter().flat_map(|advice| [advice.text, format!("$ {}", advice.command)]));
    }
    if alike.nodes.len() > told {
        lines.push(format!("Likewise {}.", text::list(alike.nodes[told..].iter().map(|node| parts(node).0), NAMED)));
    }
    std::iter::once(format!("{lead}{}", alike.title()))
        .chain(lines.into_iter().map(|line| format!("  {line}")))
        .collect()
}

/// Where and when a summary was made.
pub struct Occasion<'a> {
    pub region: &'a str,
    pub now: Timestamp,
    /// `now`, as the reader should see it.
    pub when: &'a str,
    /// The page that stays current.
    pub address: Option<&'a str>,
}

/// All that comes from the cluster stands in code spans and blocks, where it can neither format nor mention anyone.
pub fn markdown<'a>(jobs: impl IntoIterator<Item = &'a JobCoverage>, occasion: &Occasion) -> String {
    let mut blocks = vec![format!("Coverage in {} at {}", span(occasion.region), occasion.when)];
    for job in jobs {
        let doubt = if job.complete { "" } else { " (the picture is stale or incomplete)" };
        let body = std::iter::once(job.summary.clone())
            .chain(details(job, occasion.now))
            .map(|line| printable(&line))
            .join("\n");
        let fence = backticks(&body, 3);
        blocks.push(format!("{} **{}**{doubt}\n{fence}\n{body}\n{fence}", span(&job.key.to_string()), job.headline));
    }
    blocks.extend(occasion.address.map(str::to_owned));
    blocks.join("\n\n") + "\n"
}

fn span(text: &str) -> String {
    let (ticks, pad) = (backticks(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{}{pad}{ticks}", printable(text))
}

/// More than any run of them in `text`.
fn backticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

//! The finding about nodes that are in maintenance.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::Node;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Sentence, Severity, TextSpan};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::{MAX_NAMES_IN_SENTENCE, describe_cases};
use crate::Presenter;

/// A node that has been drained for this long has probably been forgotten.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3_600);

impl Presenter<'_> {
    pub(super) fn maintenance_finding(&self, nodes: &[&Node], unfinished: &[&Maintenance]) -> Option<Finding> {
        let report =
            unfinished.iter().map(|maintenance| self.report_of(maintenance)).min_by_key(|report| report.answer.tone);
        let names = nodes.iter().map(|node| node.name.clone()).collect_vec();
        let is_stuck = report.as_ref().is_some_and(|report| report.answer.tone <= Status::Warning);
        let title = match &report {
            Some(report) if is_stuck || nodes.is_empty() => report.answer.headline.clone(),
            _ => format!(
                "{} {} in maintenance",
                text::list(&names, MAX_NAMES_IN_SENTENCE),
                singular_or_plural(nodes.len(), "is", "are")
            ),
        };
        let marked = nodes.iter().filter_map(|node| Some((*node, describe_drain(node)?))).collect_vec();
        let describe =
            |(node, drain): &(&Node, String)| Sentence::from(TextSpan::node(&node.name)).and(format!(" {drain}"));
        let (message, others, link) = match (&report, marked.split_first()) {
            (Some(report), _) => {
                let started = format!("The {} was started by {}.", report.kind.noun(), report.owner);
                let link = self
                    .page_link(&format!("Open the {}", report.kind.noun()), PageRoute::Maintenance(report.id.clone()));
                (Sentence::from(format!("{started} {}", report.answer.detail).trim_end()), &marked[..], link)
            }
            (None, Some((first, others))) => {
                (describe(first), others, self.page_link("Open the node", PageRoute::Node(first.0.name.clone())))
            }
            (None, None) => return None,
        };
        let is_forgotten =
            |node: &&Node| node.last_drain.is_some_and(|[_, ended]| self.as_of().since(ended) > FORGOTTEN_AFTER);
        let severity = if is_stuck || nodes.iter().any(is_forgotten) { Severity::Warning } else { Severity::Info };
        Some(Finding {
            nodes: names,
            evidence: describe_cases(others, "node", describe),
            consequence:
                "Nomad places nothing on a node in maintenance, so its system jobs are not counted as missing."
                    .to_owned(),
            remedy: FindingRemedy {
                text: "When the work on a node is done, return it to service.".to_owned(),
                links: vec![link],
                commands: Vec::new(),
            },
            ..Finding::new(FindingKind::Maintenance, "", severity, title, message)
        })
    }
}

/// Who has drained a node with Plimsoll, and why. It continues a sentence that starts with the node.
pub(crate) fn describe_drain(node: &Node) -> Option<String> {
    let mark = node.drain_mark()?;
    let because = if mark.reason.is_empty() { String::new() } else { format!(": {}", mark.reason) };
    Some(text::sentence(&format!("was drained by {}{because}", mark.by)))
}

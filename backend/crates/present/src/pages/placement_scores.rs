//! Explains why Nomad placed an allocation on its node, from the scores that Nomad recorded.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, GroupFeature};
use plimsoll_cluster::usage::readings::{AllocMetrics, NodeScore};
use plimsoll_shared::api::{PlacementDecision, ScorePart, ScoredCandidate};
use plimsoll_shared::domain::Score;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, number, singular_or_plural};

use crate::Presenter;

/// The parts of a placement score: Nomad's name, our label, its meaning, and why a node would lose on it.
const SCORE_PARTS: [(&str, &str, &str, &str); 7] = [
    (
        "binpack",
        "Fit",
        "How full the node would be. Under binpack a fuller one scores higher, and under spread an emptier one.",
        "its load was a worse match for the scheduler's algorithm",
    ),
    (
        "job-anti-affinity",
        "Anti-affinity",
        "A penalty for each allocation of the group that is already on the node.",
        "it already had more allocations of the group",
    ),
    (
        "allocation-spread",
        "Spread",
        "How much closer the node brings the job to its spread targets.",
        "it was a worse match for the job's spread",
    ),
    (
        "node-affinity",
        "Affinity",
        "The weight of the job's affinities that the node matches.",
        "it was a worse match for the job's affinities",
    ),
    (
        "node-reschedule-penalty",
        "Failed here",
        "A penalty for a node on which an earlier attempt failed.",
        "an earlier attempt had failed there",
    ),
    (
        "devices",
        "Devices",
        "The weight of the device affinities that the node matches.",
        "its devices were a worse match",
    ),
    (
        "preemption",
        "Preemption",
        "Higher where fewer allocations, or allocations of lower priority, are preempted.",
        "it would have required more preemption",
    ),
];

/// Scores are shown to this precision.
const SCORE_PRECISION: f64 = 0.001;

impl Presenter<'_> {
    /// Returns a sentence on why the node was chosen, and the chart's data if Nomad scored any node.
    pub(crate) fn explain_scores(&self, alloc: &Alloc, scoring: &AllocMetrics) -> (String, Option<PlacementDecision>) {
        let names = scoring.nodes.iter().flat_map(|node| &node.parts).filter(|(_, score)| **score != Score::default());
        let known = |name: &str| SCORE_PARTS.iter().position(|(known, ..)| *known == name);
        let names = names.map(|(name, _)| name).unique().sorted_by_key(|name| known(name).unwrap_or(SCORE_PARTS.len()));
        let parts = names.map(|name| {
            let (label, meaning) = known(name).map_or((name.as_str(), ""), |at| (SCORE_PARTS[at].1, SCORE_PARTS[at].2));
            ScorePart { name: name.clone(), label: label.to_owned(), meaning: meaning.to_owned() }
        });
        let parts = parts.collect_vec();
        let candidates = scoring.nodes.iter().map(|scored| ScoredCandidate {
            node: self.candidate_name(alloc, &scored.node).to_owned(),
            chosen: scored.node == alloc.node,
            score: scored.score,
            parts: parts.iter().map(|part| scored.parts.get(&part.name).copied().unwrap_or_default()).collect(),
        });
        let decision =
            PlacementDecision { funnel: describe_nodes_evaluated(scoring), candidates: candidates.collect(), parts };
        (self.why_node_was_chosen(alloc, scoring), Some(decision).filter(|it| !it.candidates.is_empty()))
    }

    /// A scored node's name. A token that cannot read nodes gets only the IDs of the other nodes, as it does from Nomad.
    fn candidate_name<'n>(&'n self, alloc: &Alloc, node: &'n NodeId) -> &'n str {
        if self.audience.reads.nodes || *node == alloc.node { self.cluster().node_name(node) } else { node.short() }
    }

    fn why_node_was_chosen(&self, alloc: &Alloc, scoring: &AllocMetrics) -> String {
        let name = self.cluster().node_name(&alloc.node);
        let job = self.cluster().jobs.get(&alloc.key);
        if let Some(job) = job.filter(|job| job.kind.is_per_node()) {
            return format!("A {} job runs on every suitable node, so no score was involved.", job.kind.as_str());
        }
        let (chosen, rivals): (Vec<_>, Vec<_>) = scoring.nodes.iter().partition(|it| it.node == alloc.node);
        let Some(chosen) = chosen.first() else {
            return format!("Nomad recorded no score for {name}, so it is not known why that node was chosen.");
        };
        let odd = scoring.nodes.iter().filter(|it| it.score.0.is_none()).map(|it| self.candidate_name(alloc, &it.node));
        let odd = odd.collect_vec();
        if !odd.is_empty() {
            let nodes = text::list(&odd, 3);
            return format!(
                "The score that Nomad recorded for {nodes} is not a finite number, so the scores do not explain its choice."
            );
        }
        let value = |scored: &NodeScore| scored.score.0.unwrap_or_default();
        let Some(rival) = rivals.iter().max_by(|a, b| value(a).total_cmp(&value(b))) else {
            let is_sticky =
                job.and_then(|job| job.group(&alloc.group)).is_some_and(|it| it.has(GroupFeature::StickyDisk));
            return match scoring.filtered.saturating_add(scoring.exhausted) {
                0 if is_sticky => {
                    format!("{name} was the only node scored, because Nomad prefers the node that has the sticky disk.")
                }
                0 => format!("{name} was the only node that Nomad scored."),
                _ => format!("Of the nodes that Nomad evaluated, only {name} could run the allocation."),
            };
        };
        let other = self.candidate_name(alloc, &rival.node);
        let ours = chosen.score;
        let theirs = rival.score;
        match value(chosen) - value(rival) {
            0.0 => {
                let tied = rivals.iter().filter(|it| it.score == ours).map(|it| self.candidate_name(alloc, &it.node));
                format!(
                    "{} each scored {ours}, so the choice was random.",
                    text::list([name].into_iter().chain(tied), 5)
                )
            }
            lead if lead < 0.0 => {
                format!(
                    "{name} scored {ours}, and {other} scored higher with {theirs}. Nomad did not record why it chose {name}."
                )
            }
            lead if lead < SCORE_PRECISION => {
                format!("{name} scored highest, with {ours}, but less than {SCORE_PRECISION} above {other}.")
            }
            _ => format!(
                "{name} scored highest, with {ours}. {other} was second with {theirs}{}.",
                why_runner_up_lost(chosen, rival)
            ),
        }
    }
}

/// A clause on the part of the score where the second-best node lost the most. Empty if it lost on none.
fn why_runner_up_lost(chosen: &NodeScore, rival: &NodeScore) -> String {
    let part = |scored: &NodeScore, name: &str| scored.parts.get(name).copied().unwrap_or_default().0;
    let losses =
        SCORE_PARTS.iter().filter_map(|(name, .., clause)| Some((part(chosen, name)? - part(rival, name)?, clause)));
    let worst = losses.filter(|(loss, _)| *loss >= SCORE_PRECISION).max_by(|(a, _), (b, _)| a.total_cmp(b));
    worst.map(|(_, clause)| format!(": {clause}")).unwrap_or_default()
}

fn describe_nodes_evaluated(AllocMetrics { evaluated, filtered, exhausted, nodes }: &AllocMetrics) -> String {
    let scored = evaluated.saturating_sub(*filtered).saturating_sub(*exhausted).max(nodes.len());
    let fates = [
        (*filtered, "was filtered out", "were filtered out"),
        (*exhausted, "had too little capacity", "had too little capacity"),
        (scored, "was scored", "were scored"),
    ];
    let fates = fates.into_iter().filter(|(count, ..)| *count > 0);
    let fates =
        fates.map(|(count, one, many)| format!("{} {}", number(count as i64), singular_or_plural(count, one, many)));
    let kept = if scored > nodes.len() { format!(" It recorded the best {}.", nodes.len()) } else { String::new() };
    format!(
        "Nomad evaluates nodes in random order, and stops once it has scored a few. It evaluated {}: {}.{kept}",
        text::count((*evaluated).max(nodes.len()), "node"),
        text::list(fates, 3)
    )
}

//! Explains why Nomad placed an allocation on its node, from the scores that Nomad recorded.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, GroupFeature};
use plimsoll_cluster::usage::readings::{AllocMetrics, NodeScore};
use plimsoll_shared::api::{PlacementDecision, ScorePart, ScoredCandidate};
use plimsoll_shared::domain::Score;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, number, singular_or_plural};

use crate::Presenter;

/// One part of Nomad's placement score.
struct KnownPart {
    /// The name that Nomad gives the part.
    name: &'static str,
    label: &'static str,
    meaning: &'static str,
    /// A clause on why a node scored lower on this part.
    why_lower: &'static str,
}

const SCORE_PARTS: [KnownPart; 7] = [
    KnownPart {
        name: "binpack",
        label: "Fit",
        meaning: "How full the node would be. Binpack prefers a fuller node, and spread an emptier one.",
        why_lower: "its load was a worse match for the scheduler's algorithm",
    },
    KnownPart {
        name: "job-anti-affinity",
        label: "Anti-affinity",
        meaning: "A penalty for each allocation of the group that is already on the node.",
        why_lower: "it already had more allocations of the group",
    },
    KnownPart {
        name: "allocation-spread",
        label: "Spread",
        meaning: "How much closer the node brings the job to its spread targets.",
        why_lower: "it was a worse match for the job's spread",
    },
    KnownPart {
        name: "node-affinity",
        label: "Affinity",
        meaning: "The weight of the job's affinities that the node matches.",
        why_lower: "it was a worse match for the job's affinities",
    },
    KnownPart {
        name: "node-reschedule-penalty",
        label: "Failed here",
        meaning: "A penalty for a node on which an earlier attempt failed.",
        why_lower: "an earlier attempt had failed there",
    },
    KnownPart {
        name: "devices",
        label: "Devices",
        meaning: "The weight of the device affinities that the node matches.",
        why_lower: "its devices were a worse match",
    },
    KnownPart {
        name: "preemption",
        label: "Preemption",
        meaning: "Higher where fewer allocations, or allocations of lower priority, are preempted.",
        why_lower: "it would have required more preemption",
    },
];

/// Scores are shown to this precision.
const SCORE_PRECISION: f64 = 0.001;

impl Presenter<'_> {
    /// Returns a sentence on why the node was chosen, and the chart's data if Nomad scored any node.
    pub(crate) fn explain_scores(&self, alloc: &Alloc, metrics: &AllocMetrics) -> (String, Option<PlacementDecision>) {
        let names = metrics.nodes.iter().flat_map(|node| &node.parts).filter(|(_, score)| **score != Score::default());
        let position = |name: &str| SCORE_PARTS.iter().position(|part| part.name == name).unwrap_or(SCORE_PARTS.len());
        let names = names.map(|(name, _)| name).unique().sorted_by_key(|name| position(name));
        let parts = names.map(|name| {
            let known = SCORE_PARTS.get(position(name));
            let (label, meaning) = known.map_or((name.as_str(), ""), |part| (part.label, part.meaning));
            ScorePart { name: name.clone(), label: label.to_owned(), meaning: meaning.to_owned() }
        });
        let parts = parts.collect_vec();
        let candidates = metrics.nodes.iter().map(|scored| ScoredCandidate {
            node: self.candidate_name(alloc, &scored.node).to_owned(),
            chosen: scored.node == alloc.node,
            score: scored.score,
            parts: parts.iter().map(|part| scored.parts.get(&part.name).copied().unwrap_or_default()).collect(),
        });
        let decision =
            PlacementDecision { funnel: describe_nodes_evaluated(metrics), candidates: candidates.collect(), parts };
        (self.why_node_was_chosen(alloc, metrics), Some(decision).filter(|decision| !decision.candidates.is_empty()))
    }

    /// A scored node's name. A token that cannot read nodes gets only the IDs of other nodes, as it does from Nomad.
    fn candidate_name<'n>(&'n self, alloc: &Alloc, node: &'n NodeId) -> &'n str {
        if self.audience.reads.nodes || *node == alloc.node { self.cluster().node_name(node) } else { node.short() }
    }

    fn why_node_was_chosen(&self, alloc: &Alloc, metrics: &AllocMetrics) -> String {
        let name = self.cluster().node_name(&alloc.node);
        let job = self.cluster().jobs.get(&alloc.key);
        if let Some(job) = job.filter(|job| job.kind.is_per_node()) {
            return format!("A {} job runs on every suitable node, so no score was involved.", job.kind.as_str());
        }
        let (chosen, others): (Vec<_>, Vec<_>) = metrics.nodes.iter().partition(|scored| scored.node == alloc.node);
        let Some(chosen) = chosen.first() else {
            return format!("Nomad recorded no score for {name}, so it is not known why that node was chosen.");
        };
        let not_finite = metrics
            .nodes
            .iter()
            .filter(|scored| scored.score.0.is_none())
            .map(|scored| self.candidate_name(alloc, &scored.node));
        let not_finite = not_finite.collect_vec();
        if !not_finite.is_empty() {
            let nodes = text::list(&not_finite, 3);
            return format!(
                "The score that Nomad recorded for {nodes} is not a finite number, so the scores do not explain its \
                 choice."
            );
        }
        let value = |scored: &NodeScore| scored.score.0.unwrap_or_default();
        let Some(runner_up) = others.iter().max_by(|a, b| value(a).total_cmp(&value(b))) else {
            let is_sticky =
                job.and_then(|job| job.group(&alloc.group)).is_some_and(|group| group.has(GroupFeature::StickyDisk));
            return match metrics.filtered.saturating_add(metrics.exhausted) {
                0 if is_sticky => {
                    format!("{name} was the only node scored, because Nomad prefers the node that has the sticky disk.")
                }
                0 => format!("{name} was the only node that Nomad scored."),
                _ => format!("Of the nodes that Nomad evaluated, only {name} could run the allocation."),
            };
        };
        let other = self.candidate_name(alloc, &runner_up.node);
        let chosen_score = chosen.score;
        let other_score = runner_up.score;
        match value(chosen) - value(runner_up) {
            0.0 => {
                let tied = others
                    .iter()
                    .filter(|scored| scored.score == chosen_score)
                    .map(|scored| self.candidate_name(alloc, &scored.node));
                format!(
                    "{} each scored {chosen_score}, so the choice was random.",
                    text::list([name].into_iter().chain(tied), 5)
                )
            }
            lead if lead < 0.0 => {
                format!(
                    "{name} scored {chosen_score}, and {other} scored higher with {other_score}. Nomad did not \
                     record why it chose {name}."
                )
            }
            lead if lead < SCORE_PRECISION => {
                format!("{name} scored highest, with {chosen_score}, but less than {SCORE_PRECISION} above {other}.")
            }
            _ => format!(
                "{name} scored highest, with {chosen_score}. {other} was second with {other_score}{}.",
                why_runner_up_lost(chosen, runner_up)
            ),
        }
    }
}

/// A clause on the part of the score where the second-best node lost the most. Empty if it lost on none.
fn why_runner_up_lost(chosen: &NodeScore, runner_up: &NodeScore) -> String {
    let score = |node: &NodeScore, part: &KnownPart| node.parts.get(part.name).copied().unwrap_or_default().0;
    let losses =
        SCORE_PARTS.iter().filter_map(|part| Some((score(chosen, part)? - score(runner_up, part)?, part.why_lower)));
    let worst = losses.filter(|(loss, _)| *loss >= SCORE_PRECISION).max_by(|(a, _), (b, _)| a.total_cmp(b));
    worst.map(|(_, clause)| format!(": {clause}")).unwrap_or_default()
}

fn describe_nodes_evaluated(AllocMetrics { evaluated, filtered, exhausted, nodes }: &AllocMetrics) -> String {
    let scored = evaluated.saturating_sub(*filtered).saturating_sub(*exhausted).max(nodes.len());
    let outcomes = [
        (*filtered, "was filtered out", "were filtered out"),
        (*exhausted, "had too little capacity", "had too little capacity"),
        (scored, "was scored", "were scored"),
    ];
    let outcomes = outcomes.into_iter().filter(|(count, ..)| *count > 0);
    let outcomes =
        outcomes.map(|(count, one, many)| format!("{} {}", number(count as i64), singular_or_plural(count, one, many)));
    let kept = if scored > nodes.len() { format!(" It recorded the best {}.", nodes.len()) } else { String::new() };
    format!(
        "Nomad evaluates nodes in random order, and stops once it has scored a few. It evaluated {}: {}.{kept}",
        text::count((*evaluated).max(nodes.len()), "node"),
        text::list(outcomes, 3)
    )
}

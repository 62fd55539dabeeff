//! Models how Nomad chooses among the nodes where a group fits: it shuffles them, scores the first few, and picks the
//! best of those.

use std::collections::HashMap;
use std::f64::consts::LN_10;

use itertools::Itertools;
use plimsoll_shared::ids::NodeId;

use crate::fit::PlacementRequest;
use crate::model::{Algorithm, Cluster, Group, GroupFeature, Node, REDACTED, Resources, Spread, Target};

/// The default for the minimum number of nodes that Nomad scores for a group with an affinity or a spread.
const DEFAULT_NODE_LIMIT: usize = 100;
/// How many nodes with a score of zero or less Nomad skips before it accepts one into its sample.
pub const MAX_SKIPPED_NODES: usize = 3;
/// Outcomes that are less likely than this are ignored.
const MIN_PROBABILITY: f64 = 1e-9;

/// Scores nodes for one more allocation of a group.
pub struct Scorer<'a> {
    group: &'a Group,
    algorithm: Option<Algorithm>,
    scores_every_affinity: bool,
    node_limit: usize,
    /// The nodes that get the reschedule penalty.
    penalized: Vec<NodeId>,
    /// Each `spread` block, with the number of allocations on each value of its attribute.
    spreads: Vec<(&'a Spread, HashMap<&'a str, usize>)>,
    /// Whether the replaced allocation was the last one on some value of an even spread.
    vacates_a_value: bool,
}

impl<'a> Scorer<'a> {
    /// Nomad's names for the parts of a score.
    pub const PART_NAMES: [&'static str; 5] =
        ["binpack", "job-anti-affinity", "node-reschedule-penalty", "node-affinity", "allocation-spread"];

    /// `hosts` has the node of each other allocation of the group. `vacated` is the node of the one being replaced.
    pub fn new(
        cluster: &Cluster,
        PlacementRequest { job, group, .. }: &PlacementRequest<'a>,
        hosts: impl Iterator<Item = &'a Node>,
        vacated: Option<&Node>,
    ) -> Self {
        let hosts = if group.spreads.is_empty() { Vec::new() } else { hosts.collect() };
        let spreads = group.spreads.iter().map(|spread| {
            (spread, hosts.iter().filter_map(|node| Target::parse(&spread.attribute).resolve(node)).counts())
        });
        let spreads = spreads.collect_vec();
        let vacates_a_value = spreads.iter().filter(|(spread, _)| spread.targets.is_empty()).any(|(spread, counts)| {
            vacated
                .and_then(|node| Target::parse(&spread.attribute).resolve(node))
                .is_some_and(|value| !counts.contains_key(value))
        });
        Self {
            group,
            algorithm: cluster.region_info.algorithm_in(&job.pool),
            scores_every_affinity: cluster.region_info.oldest_release().scores_every_affinity(),
            node_limit: cluster
                .region_info
                .scheduler
                .and_then(|scheduler| scheduler.node_limit)
                .unwrap_or(DEFAULT_NODE_LIMIT),
            penalized: Vec::new(),
            spreads,
            vacates_a_value,
        }
    }

    /// Applies the reschedule penalty to the nodes on which the allocation's predecessors failed.
    pub fn penalizing(self, nodes: &[NodeId]) -> Self {
        Self { penalized: nodes.to_vec(), ..self }
    }

    /// Whether Nomad's scores can be predicted. They cannot if they depend on unknown data, or on the order in which
    /// Nomad visits the nodes.
    pub fn is_predictable(&self) -> bool {
        let Group { spreads, affinities, tasks, .. } = self.group;
        let blocks_not_recorded =
            self.group.has(GroupFeature::Preferences) && spreads.is_empty() && affinities.is_empty();
        let is_redacted = |value: &&str| *value == REDACTED;
        matches!(self.algorithm, Some(Algorithm::Binpack | Algorithm::Spread))
            && !blocks_not_recorded
            && !self.vacates_a_value
            && spreads.iter().map(|spread| &spread.attribute).all_unique()
            && spreads.iter().flat_map(|spread| spread.targets.values()).all(|percent| *percent > 0)
            && !self.spreads.iter().flat_map(|(_, counts)| counts.keys()).any(is_redacted)
            && affinities.iter().all(|affinity| affinity.rule.can_be_checked())
            && tasks.iter().all(|task| task.devices.is_empty())
    }

    /// Returns how many of the nodes that fit Nomad scores, given the number of eligible nodes.
    pub fn sample_size(&self, eligible_nodes: usize) -> usize {
        if self.group.has(GroupFeature::Preferences) {
            return self.group.count.max(self.node_limit);
        }
        (eligible_nodes.next_power_of_two().ilog2() as usize).max(2)
    }

    /// Returns the node's final score, which is the mean of the scores that apply.
    ///
    /// `allocated` includes the new allocation. `group_allocs`, the group's allocations on the node, does not.
    pub fn score(&self, node: &Node, allocatable: Resources, allocated: Resources, group_allocs: usize) -> f64 {
        let parts = self.parts(node, allocatable, allocated, group_allocs);
        parts.iter().flatten().sum::<f64>() / parts.iter().flatten().count() as f64
    }

    /// The scores that apply to the node, in the order of [`Self::PART_NAMES`].
    pub fn parts(
        &self,
        node: &Node,
        allocatable: Resources,
        allocated: Resources,
        group_allocs: usize,
    ) -> [Option<f64>; 5] {
        // Nomad's formula: 10^(free share) for CPU plus the same for memory. That lies between 2 and 20.
        let free_term = |allocated: i64, total: i64| (LN_10 * (1.0 - allocated as f64 / total.max(1) as f64)).exp();
        let sum = free_term(allocated.cpu, allocatable.cpu) + free_term(allocated.memory, allocatable.memory);
        let emptiness = ((sum - 2.0) / 18.0).clamp(0.0, 1.0);

        let fit = if self.algorithm == Some(Algorithm::Spread) { emptiness } else { 1.0 - emptiness };
        let anti_affinity = (group_allocs > 0).then(|| -((group_allocs + 1) as f64) / self.group.count.max(1) as f64);
        let reschedule_penalty = self.penalized.contains(&node.id).then_some(-1.0);
        let spread_scores = self.spreads.iter().map(|(spread, counts)| self.spread_score(spread, counts, node));
        let spread = spread_scores.sum1::<f64>().filter(|sum| *sum != 0.0);

        [Some(fit), anti_affinity, reschedule_penalty, self.affinity_score(node), spread]
    }

    fn affinity_score(&self, node: &Node) -> Option<f64> {
        let all = &self.group.affinities;
        let total = all.iter().map(|affinity| (affinity.weight as f64).abs()).sum1::<f64>()?;
        let matching = all.iter().filter(|affinity| affinity.rule.matches(node) == Some(true));
        let matched: f64 = matching.map(|affinity| affinity.weight as f64).sum();
        (matched != 0.0 || self.scores_every_affinity).then(|| matched / total.max(1.0))
    }

    fn spread_score(&self, spread: &Spread, counts: &HashMap<&str, usize>, node: &Node) -> f64 {
        let Some(value) = Target::parse(&spread.attribute).resolve(node) else { return -1.0 };
        let here = counts.get(value).copied().unwrap_or(0) as f64;
        if spread.targets.is_empty() {
            return match counts.values().map(|count| *count as f64).minmax().into_option() {
                None => 0.0,
                Some((min, _)) if here != min => (min - here) / min,
                Some((min, max)) if min == max => -1.0,
                Some((min, max)) => (max - min) / min,
            };
        }
        let percent = spread.targets.get(value).copied().unwrap_or_else(|| spread.remaining_percent());
        let wanted = percent as f64 / 100.0 * self.group.count as f64;
        let weights: f64 = self.group.spreads.iter().map(|spread| spread.weight as f64).sum();
        if wanted > 0.0 { (wanted - here - 1.0) / wanted * spread.weight as f64 / weights.max(1.0) } else { -1.0 }
    }
}

/// Returns the probability that Nomad picks each node. `scores` is sorted best first. Ties get equal probabilities.
pub fn pick_probabilities(scores: &[f64], sample: usize) -> Vec<f64> {
    let mut by_rank = vec![0.0; scores.len()];
    let (positive, others) = by_rank.split_at_mut(scores.partition_point(|score| *score > 0.0));
    // The sample takes the positive scores among the first nodes drawn, up to the sample size.
    let drawn = sample.saturating_add(MAX_SKIPPED_NODES).min(scores.len());
    for (hits, chance) in hypergeometric(positive.len(), others.len(), drawn) {
        match hits {
            0 => add_best_of_sample(others, sample, chance),
            hits => add_best_of_sample(positive, hits.min(sample), chance),
        }
    }
    // Nodes with equal scores are equally likely, so they share the probability of their ranks.
    let mut by_rank = by_rank.into_iter();
    let ties = scores.chunk_by(|a, b| a == b).map(<[_]>::len);
    ties.flat_map(|tied| {
        let mean = by_rank.by_ref().take(tied).sum::<f64>() / tied as f64;
        std::iter::repeat_n(mean, tied)
    })
    .collect()
}

/// Adds to each rank the probability that it is the best of a random sample, multiplied by `weight`.
///
/// With m ranks and a sample of L, that probability for rank i is C(m-1-i, L-1) / C(m, L).
fn add_best_of_sample(by_rank: &mut [f64], sample: usize, weight: f64) {
    let all = by_rank.len();
    let sample = sample.min(all);
    let mut chance = weight * sample as f64 / all as f64;
    for (rank, sum) in by_rank.iter_mut().enumerate() {
        *sum += chance;
        chance *= (all - rank).saturating_sub(sample) as f64 / (all - rank - 1).max(1) as f64;
    }
}

/// The hypergeometric distribution: each possible number of `wanted` items among those drawn, with its probability.
fn hypergeometric(wanted: usize, others: usize, drawn: usize) -> impl Iterator<Item = (usize, f64)> {
    let min = drawn.saturating_sub(others);
    let max = drawn.min(wanted);
    // The weights are logarithms, because they would overflow a float with many nodes.
    let mut weights = vec![0.0];
    for hits in min..max {
        let ratio = ((wanted - hits) * (drawn - hits)) as f64 / ((hits + 1) * (others + hits + 1 - drawn)) as f64;
        weights.push(weights[hits - min] + ratio.ln());
    }
    let largest = weights.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = weights.iter().map(|weight| (weight - largest).exp()).sum();
    let chances = weights.into_iter().map(move |weight| (weight - largest).exp() / total);
    (min..).zip(chances).filter(|(_, chance)| *chance > MIN_PROBABILITY)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies Nomad's rule to every order of the nodes, and counts how often each node wins.
    fn brute_force_probabilities(scores: &[f64], sample: usize) -> Vec<f64> {
        let orders = (0..scores.len()).permutations(scores.len()).collect_vec();
        let mut wins = vec![0.0; scores.len()];
        for order in &orders {
            let skipped = order.iter().filter(|rank| scores[**rank] <= 0.0).take(MAX_SKIPPED_NODES).collect_vec();
            let seen = order.iter().filter(|rank| !skipped.contains(rank)).chain(skipped.iter().copied());
            wins[*seen.take(sample).min().unwrap()] += 1.0 / orders.len() as f64;
        }
        wins
    }

    #[test]
    fn pick_probabilities_match_a_brute_force_count() {
        for (positive, sample) in (0..=7).cartesian_product([2, 3, 100]) {
            let scores = (0..7).map(|rank| f64::from(positive - rank) / 10.0).collect_vec();
            for (computed, counted) in
                pick_probabilities(&scores, sample).into_iter().zip(brute_force_probabilities(&scores, sample))
            {
                assert!((computed - counted).abs() < 1e-6, "{positive} positive, {sample}: {computed} for {counted}");
            }
        }
    }
}

//! The nodes on which Nomad might place a replacement, and the smallest fence that gets it to an acceptable one.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::scoring::{Scorer, pick_probabilities};

use crate::plan::draft_move::{DraftMove, PlacementOdds};
use crate::plan::obstacle::Obstacle;
use crate::plan::state::{AllocIx, CandidateMove, Feasibility, NodeIx, SearchState};

/// A move is only offered if it has at least this chance of being placed on an acceptable node.
const MIN_CHANCE: f64 = 0.95;
/// Rounding can make a chance of exactly 19 in 20 come out this much too low.
const MAX_ROUNDING_ERROR: f64 = 1e-11;

/// A node on which Nomad might place a replacement, with the score that Nomad would give it.
#[derive(Clone, Copy)]
pub struct CandidateNode {
    pub node: NodeIx,
    score: f64,
}

/// All the nodes on which Nomad might place the replacement of one allocation.
pub struct CandidateNodes<'a> {
    /// The candidates, highest score first. The source is not one of them.
    pub ranked: Vec<CandidateNode>,
    source: NodeIx,
    scorer: Scorer<'a>,
    /// How many eligible nodes Nomad draws its random sample from.
    eligible_count: usize,
    /// Each candidate represents this many nodes. It is 1 unless the nodes were sampled.
    stride: usize,
    scores_predictable: bool,
}

/// A destination, the other acceptable nodes, and the fence that keeps the replacement off the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct FenceChoice {
    pub to: NodeIx,
    pub acceptable: Vec<NodeIx>,
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeIx>,
    pub odds: PlacementOdds,
    /// For each acceptable node that forces the later moves to change destination: those changed moves.
    pub rerouted_moves: HashMap<NodeIx, Vec<CandidateMove>>,
}

impl FenceChoice {
    pub fn into_move(self, mv: CandidateMove) -> DraftMove {
        DraftMove::stop_first(CandidateMove { to: self.to, ..mv }, self.fence, self.odds)
    }
}

impl<'a> CandidateNodes<'a> {
    pub fn of(state: &SearchState<'a>, alloc: AllocIx) -> Self {
        Self::sampled(state, alloc, 1)
    }

    /// Looks at only one node in every `stride`. With a stride above 1, only the source can be fenced.
    pub fn sampled(state: &SearchState<'a>, alloc: AllocIx, stride: usize) -> Self {
        state.options.cancellation.unwind_if_cancelled();
        let group = state[alloc].group;
        let source = state[alloc].source;
        let scorer = state.scorer(alloc);
        let mut ranked = Vec::new();
        let mut eligible_count = 0;
        let mut scores_predictable = scorer.is_predictable();
        // The offset makes successive moves sample different nodes.
        let offset = (source.index() + state[source].non_system_count) % stride;
        for node in state.nodes().skip(offset).step_by(stride) {
            if !state[node].schedulable || node == source || state.feasibility(group, node) == Feasibility::NotTargeted
            {
                continue;
            }
            eligible_count += stride;
            let Some(is_certain) = state.nomad_might_place(alloc, node) else { continue };
            ranked.push(CandidateNode { node, score: state.score(&scorer, alloc, node) });
            scores_predictable &= is_certain;
        }
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        Self { ranked, source, scorer, eligible_count, stride, scores_predictable }
    }

    pub fn rank_of(&self, node: NodeIx) -> Option<usize> {
        self.ranked.iter().position(|candidate| candidate.node == node)
    }

    /// Finds the smallest fence that gets the replacement to the candidate of rank `to`, or to another that `accepts`
    /// allows. Candidates with a higher score are never accepted, so `to` is the most likely one. An `exact` move
    /// accepts only `to`.
    pub fn choose_fence(
        &self,
        state: &SearchState,
        to: usize,
        exact: bool,
        accepts: impl Fn(usize) -> bool,
    ) -> Result<FenceChoice, Obstacle> {
        let scores_no_higher =
            |rank: usize| !self.scores_predictable || self.ranked[rank].score <= self.ranked[to].score;
        let ranks = 0..self.ranked.len();
        let is_acceptable =
            ranks.clone().map(|rank| rank == to || (!exact && scores_no_higher(rank) && accepts(rank))).collect_vec();
        let (acceptable, unacceptable): (Vec<_>, Vec<_>) = ranks.partition(|rank| is_acceptable[*rank]);

        let max_fence = state.options.limits.max_fence;
        let max_besides_source = if self.stride == 1 { max_fence.saturating_sub(1) } else { 0 };
        let mut fenceable = Vec::new();
        let mut first_obstacle = None;
        for &rank in &unacceptable {
            if fenceable.len() == max_besides_source {
                break;
            }
            match state.exclusion_obstacle(self.ranked[rank].node) {
                Some(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
                None => fenceable.push(rank),
            }
        }
        // If scores cannot be predicted, the only safe fence covers every unacceptable candidate.
        let size = if exact || !self.scores_predictable {
            (fenceable.len() == unacceptable.len()).then_some(fenceable.len())
        } else {
            self.smallest_fence_size(&fenceable, &is_acceptable)
        };
        let size = size.ok_or_else(|| first_obstacle.cloned().unwrap_or(Obstacle::FenceTooLarge(max_fence)))?;

        let fences_all = size == unacceptable.len();
        let (chance, chance_of_to) = self.chances(&fenceable[..size], &is_acceptable, to);
        let chance = if fences_all { 1.0 } else { chance };
        let chance_of_to = if self.scores_predictable { chance_of_to } else { chance / acceptable.len() as f64 };
        let node = |rank: &usize| self.ranked[*rank].node;
        Ok(FenceChoice {
            to: node(&to),
            fence: [self.source].into_iter().chain(fenceable[..size].iter().map(node)).collect(),
            odds: PlacementOdds {
                choices: acceptable.len() * self.stride,
                chance,
                chance_of_to: chance_of_to / self.stride as f64,
                exact: acceptable.len() == 1 && fences_all,
                loose: false,
            },
            acceptable: acceptable.iter().map(node).collect(),
            rerouted_moves: HashMap::new(),
        })
    }

    /// How many of the fenceable candidates, from the first, must be fenced to make an acceptable placement likely.
    fn smallest_fence_size(&self, fenceable: &[usize], acceptable: &[bool]) -> Option<usize> {
        let is_likely =
            |size: &usize| self.chances(&fenceable[..*size], acceptable, 0).0 >= MIN_CHANCE - MAX_ROUNDING_ERROR;
        if is_likely(&0) {
            return Some(0);
        }
        // Fencing one more node lowers the chance if it also shrinks Nomad's sample. So the binary search is done
        // within a range of fence sizes that have the same sample size.
        let sample = |size: &usize| self.scorer.sample_size(self.eligible_count - size);
        let sizes = (1..=fenceable.len()).collect_vec();
        let mut ranges = sizes.chunk_by(|a, b| sample(a) == sample(b));
        let range = ranges.find(|range| range.last().is_some_and(is_likely))?;
        range.get(range.partition_point(|size| !is_likely(size))).copied()
    }

    /// Whether a fence of about `fenced` nodes makes it likely that Nomad picks a node that `accepts` allows.
    pub fn is_likely(&self, fenced: usize, accepts: impl Fn(NodeIx) -> bool) -> bool {
        let acceptable = self.ranked.iter().map(|candidate| accepts(candidate.node)).collect_vec();
        let fence =
            acceptable.iter().positions(|acceptable| !acceptable).take(fenced.div_ceil(self.stride)).collect_vec();
        self.chances(&fence, &acceptable, 0).0 >= MIN_CHANCE
    }

    /// The chance of any acceptable placement, and the chance of one on `to`, if the ranks in `fenced` are fenced.
    fn chances(&self, fenced: &[usize], acceptable: &[bool], to: usize) -> (f64, f64) {
        // Both lists are sorted by rank.
        let mut next_fenced = fenced.iter().peekable();
        let unfenced = (0..acceptable.len()).filter(|rank| next_fenced.next_if_eq(&rank).is_none()).collect_vec();
        let scores = unfenced.iter().map(|rank| self.ranked[*rank].score).collect_vec();
        let probabilities = pick_probabilities(&scores, self.scorer.sample_size(self.eligible_count - fenced.len()));
        let total_where = |counts: &dyn Fn(usize) -> bool| -> f64 {
            unfenced.iter().zip(&probabilities).filter(|(rank, _)| counts(**rank)).map(|(_, chance)| chance).sum()
        };
        (total_where(&|rank| acceptable[rank]), total_where(&|rank| rank == to))
    }
}

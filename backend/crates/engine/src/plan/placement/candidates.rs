//! The nodes on which Nomad might place a replacement, and the smallest fence that gets it to an acceptable one.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::scoring::{Scorer, pick_probabilities};

use crate::plan::Obstacle;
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

/// How likely a replacement is to be placed where the plan wants it.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacementOdds {
    /// How many nodes are acceptable.
    pub choices: usize,
    /// The chance that the replacement is placed on any acceptable node.
    pub chance: f64,
    /// The chance that the replacement is placed on the previewed node.
    pub chance_of_to: f64,
    /// Only one node is acceptable, and every other candidate is fenced.
    pub exact: bool,
    /// Some acceptable nodes help less than the previewed one.
    pub loose: bool,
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

impl<'a> SearchState<'a> {
    /// Builds the scorer that Nomad would use for the allocation's replacement.
    pub(crate) fn scorer(&self, tenant: AllocIx) -> Scorer<'a> {
        let siblings = self.group_of(tenant).allocs().filter(|copy| *copy != tenant);
        let hosts = siblings.filter_map(|copy| self[copy].location).map(|site| self[site].node);
        let source = self[self[tenant].source].node;
        Scorer::new(self.analysis.cluster(), &self.group_of(tenant).request, hosts, Some(source))
            .penalizing(&self[tenant].alloc.failed_on)
    }

    pub(crate) fn score(&self, scorer: &Scorer, tenant: AllocIx, id: NodeIx) -> f64 {
        let site = &self[id];
        let team = self[tenant].group;
        let used = (site.used + site.stopping - site.held_for_placeholders + self[team].size).resources();
        scorer.score(site.node, site.capacity.resources(), used, site.count_of(team))
    }
}

impl<'a> CandidateNodes<'a> {
    pub fn of(board: &SearchState<'a>, tenant: AllocIx) -> Self {
        Self::sampled(board, tenant, 1)
    }

    /// Looks at only one node in every `stride`. With a stride above 1, only the source can be fenced.
    pub fn sampled(board: &SearchState<'a>, tenant: AllocIx, stride: usize) -> Self {
        let team = board[tenant].group;
        let source = board[tenant].source;
        let scorer = board.scorer(tenant);
        let mut ranked = Vec::new();
        let mut eligible_count = 0;
        let mut scores_predictable = scorer.is_predictable();
        for id in board.nodes().skip((source.index() + board[source].non_system_count) % stride).step_by(stride) {
            let site = &board[id];
            if !site.schedulable || id == source || board.feasibility(team, id) == Feasibility::NotTargeted {
                continue;
            }
            eligible_count += stride;
            let Some(sure) = board.nomad_might_place(tenant, id) else { continue };
            ranked.push(CandidateNode { node: id, score: board.score(&scorer, tenant, id) });
            scores_predictable &= sure;
        }
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        Self { ranked, source, scorer, eligible_count, stride, scores_predictable }
    }

    pub fn rank_of(&self, site: NodeIx) -> Option<usize> {
        self.ranked.iter().position(|contender| contender.node == site)
    }

    /// Finds the smallest fence that gets the replacement to the candidate of rank `to`, or to another that `accepts`
    /// allows. Candidates with a higher score are never accepted, so `to` is the most likely one. An `exact` move
    /// accepts only `to`.
    pub fn choose_fence(
        &self,
        board: &SearchState,
        to: usize,
        exact: bool,
        accepts: impl Fn(usize) -> bool,
    ) -> Result<FenceChoice, Obstacle> {
        let is_behind = |rank: usize| !self.scores_predictable || self.ranked[rank].score <= self.ranked[to].score;
        let ranks = 0..self.ranked.len();
        let good = ranks.clone().map(|rank| rank == to || (!exact && is_behind(rank) && accepts(rank))).collect_vec();
        let (choices, rivals): (Vec<_>, Vec<_>) = ranks.partition(|rank| good[*rank]);

        let max_fence = board.options.limits.max_fence;
        let mut refusal = None;
        let willing = rivals.iter().copied().filter(|rank| {
            board.may_fence(self.ranked[*rank].node).map_err(|why| _ = refusal.get_or_insert(why)).is_ok()
        });
        let posts = willing.take(if self.stride == 1 { max_fence.saturating_sub(1) } else { 0 }).collect_vec();
        // If scores cannot be predicted, the only safe fence covers every unacceptable candidate.
        let size = match exact || !self.scores_predictable {
            true => (posts.len() == rivals.len()).then_some(posts.len()),
            false => self.smallest_fence_size(&posts, &good),
        };
        let size = size.ok_or(refusal.cloned().unwrap_or(Obstacle::FenceTooLarge(max_fence)))?;

        let (chance, chance_of_to) = self.chances(&posts[..size], &good, to);
        let chance = if size == rivals.len() { 1.0 } else { chance };
        let chance_of_to = if self.scores_predictable { chance_of_to } else { chance / choices.len() as f64 };
        let site = |rank: &usize| self.ranked[*rank].node;
        Ok(FenceChoice {
            to: site(&to),
            fence: [self.source].into_iter().chain(posts[..size].iter().map(site)).collect(),
            odds: PlacementOdds {
                choices: choices.len() * self.stride,
                chance,
                chance_of_to: chance_of_to / self.stride as f64,
                exact: choices.len() == 1 && size == rivals.len(),
                loose: false,
            },
            acceptable: choices.iter().map(site).collect(),
            rerouted_moves: HashMap::new(),
        })
    }

    /// How many of the fenceable candidates, from the first, must be fenced to make an acceptable placement likely.
    fn smallest_fence_size(&self, posts: &[usize], good: &[bool]) -> Option<usize> {
        let is_likely = |size: &usize| self.chances(&posts[..*size], good, 0).0 >= MIN_CHANCE - MAX_ROUNDING_ERROR;
        if is_likely(&0) {
            return Some(0);
        }
        // Fencing one more node lowers the chance if it also shrinks Nomad's sample. So the binary search is done
        // within a run of fence sizes that have the same sample size.
        let sample = |size: &usize| self.scorer.sample_size(self.eligible_count - size);
        let sizes = (1..=posts.len()).collect_vec();
        let mut stretches = sizes.chunk_by(|a, b| sample(a) == sample(b));
        let stretch = stretches.find(|stretch| stretch.last().is_some_and(is_likely))?;
        stretch.get(stretch.partition_point(|size| !is_likely(size))).copied()
    }

    /// Whether a fence of about `fenced` nodes makes it likely that Nomad picks a node that `accepts` allows.
    pub fn is_likely(&self, fenced: usize, accepts: impl Fn(NodeIx) -> bool) -> bool {
        let good = self.ranked.iter().map(|contender| accepts(contender.node)).collect_vec();
        let posts = good.iter().positions(|good| !good).take(fenced.div_ceil(self.stride)).collect_vec();
        self.chances(&posts, &good, 0).0 >= MIN_CHANCE
    }

    /// The chance of any acceptable placement, and the chance of one on `to`, if the ranks in `fenced` are fenced.
    fn chances(&self, fenced: &[usize], good: &[bool], to: usize) -> (f64, f64) {
        let mut posts = fenced.iter().peekable();
        let left = (0..good.len()).filter(|rank| posts.next_if_eq(&rank).is_none()).collect_vec();
        let scores = left.iter().map(|rank| self.ranked[*rank].score).collect_vec();
        let odds = pick_probabilities(&scores, self.scorer.sample_size(self.eligible_count - fenced.len()));
        let sum = |counts: &dyn Fn(usize) -> bool| {
            left.iter().zip(&odds).filter(|(rank, _)| counts(**rank)).map(|(_, odds)| odds).sum::<f64>()
        };
        (sum(&|rank| good[rank]), sum(&|rank| rank == to))
    }
}

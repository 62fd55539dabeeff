//! The nodes on which Nomad might place a replacement, and the smallest fence that gets it to an acceptable one.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::scoring::{Scorer, odds};

use crate::plan::Obstacle;
use crate::plan::state::{Board, Hop, SiteId, Suit, TenantId};

/// A move is only offered if it has at least this chance of being placed on an acceptable node.
const LIKELY: f64 = 0.95;
/// Rounding can make a chance of exactly 19 in 20 come out this much too low.
const ROUNDING: f64 = 1e-11;

/// A node on which Nomad might place a replacement, with the score that Nomad would give it.
#[derive(Clone, Copy)]
pub struct Contender {
    pub site: SiteId,
    score: f64,
}

/// All the nodes on which Nomad might place the replacement of one allocation.
pub struct Field<'a> {
    /// The candidates, highest score first. The source is not one of them.
    pub contenders: Vec<Contender>,
    source: SiteId,
    scorer: Scorer<'a>,
    /// How many eligible nodes Nomad draws its random sample from.
    open: usize,
    /// Each candidate represents this many nodes. It is 1 unless the nodes were sampled.
    stride: usize,
    foreseeable: bool,
}

/// How likely a replacement is to be placed where the plan wants it.
#[derive(Clone, Debug, PartialEq)]
pub struct Odds {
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
pub struct Route {
    pub to: SiteId,
    pub choices: Vec<SiteId>,
    /// The nodes to fence, starting with the source.
    pub fence: Vec<SiteId>,
    pub odds: Odds,
    /// For each acceptable node that forces the later moves to change destination: those changed moves.
    pub detours: HashMap<SiteId, Vec<Hop>>,
}

impl<'a> Board<'a> {
    /// Builds the scorer that Nomad would use for the allocation's replacement.
    pub(crate) fn scorer(&self, tenant: TenantId) -> Scorer<'a> {
        let siblings = self.team_of(tenant).copies().filter(|copy| *copy != tenant);
        let hosts = siblings.filter_map(|copy| self[copy].at).map(|site| self[site].node);
        let source = self[self[tenant].home].node;
        Scorer::new(self.analysis.cluster(), &self.team_of(tenant).ask, hosts, Some(source))
            .penalizing(&self[tenant].alloc.failed_on)
    }

    pub(crate) fn score(&self, scorer: &Scorer, tenant: TenantId, id: SiteId) -> f64 {
        let (site, team) = (&self[id], self[tenant].team);
        let used = (site.used + site.stopping - site.promised + self[team].size).resources();
        scorer.score(site.node, site.capacity.resources(), used, site.copies_of(team))
    }
}

impl<'a> Field<'a> {
    pub fn of(board: &Board<'a>, tenant: TenantId) -> Self {
        Self::sampled(board, tenant, 1)
    }

    /// Looks at only one node in every `stride`. With a stride above 1, only the source can be fenced.
    pub fn sampled(board: &Board<'a>, tenant: TenantId, stride: usize) -> Self {
        let (team, source) = (board[tenant].team, board[tenant].home);
        let scorer = board.scorer(tenant);
        let (mut contenders, mut open, mut foreseeable) = (Vec::new(), 0, scorer.is_foreseeable());
        for id in board.sites().skip((source.index() + board[source].work) % stride).step_by(stride) {
            let site = &board[id];
            if !site.open || id == source || board.suit(team, id) == Suit::Untargeted {
                continue;
            }
            open += stride;
            let Some(sure) = board.might_take(tenant, id) else { continue };
            contenders.push(Contender { site: id, score: board.score(&scorer, tenant, id) });
            foreseeable &= sure;
        }
        contenders.sort_by(|a, b| b.score.total_cmp(&a.score));
        Self { contenders, source, scorer, open, stride, foreseeable }
    }

    pub fn rank_of(&self, site: SiteId) -> Option<usize> {
        self.contenders.iter().position(|contender| contender.site == site)
    }

    /// Finds the smallest fence that gets the replacement to the candidate of rank `to`, or to another that `accepts`
    /// allows. Candidates with a higher score are never accepted, so `to` is the most likely one. An `exact` move
    /// accepts only `to`.
    pub fn route(
        &self,
        board: &Board,
        to: usize,
        exact: bool,
        accepts: impl Fn(usize) -> bool,
    ) -> Result<Route, Obstacle> {
        let is_behind = |rank: usize| !self.foreseeable || self.contenders[rank].score <= self.contenders[to].score;
        let ranks = 0..self.contenders.len();
        let good = ranks.clone().map(|rank| rank == to || (!exact && is_behind(rank) && accepts(rank))).collect_vec();
        let (choices, rivals): (Vec<_>, Vec<_>) = ranks.partition(|rank| good[*rank]);

        let (max_fence, mut refusal) = (board.options.limits.max_fence, None);
        let willing = rivals.iter().copied().filter(|rank| {
            board.may_fence(self.contenders[*rank].site).map_err(|why| _ = refusal.get_or_insert(why)).is_ok()
        });
        let posts = willing.take(if self.stride == 1 { max_fence.saturating_sub(1) } else { 0 }).collect_vec();
        // If scores cannot be predicted, the only safe fence covers every unacceptable candidate.
        let size = match exact || !self.foreseeable {
            true => (posts.len() == rivals.len()).then_some(posts.len()),
            false => self.fewest_posts(&posts, &good),
        };
        let size = size.ok_or(refusal.cloned().unwrap_or(Obstacle::FenceTooLarge(max_fence)))?;

        let (chance, chance_of_to) = self.chances(&posts[..size], &good, to);
        let chance = if size == rivals.len() { 1.0 } else { chance };
        let chance_of_to = if self.foreseeable { chance_of_to } else { chance / choices.len() as f64 };
        let site = |rank: &usize| self.contenders[*rank].site;
        Ok(Route {
            to: site(&to),
            fence: [self.source].into_iter().chain(posts[..size].iter().map(site)).collect(),
            odds: Odds {
                choices: choices.len() * self.stride,
                chance,
                chance_of_to: chance_of_to / self.stride as f64,
                exact: choices.len() == 1 && size == rivals.len(),
                loose: false,
            },
            choices: choices.iter().map(site).collect(),
            detours: HashMap::new(),
        })
    }

    /// How many of the fenceable candidates, from the first, must be fenced to make an acceptable placement likely.
    fn fewest_posts(&self, posts: &[usize], good: &[bool]) -> Option<usize> {
        let is_likely = |size: &usize| self.chances(&posts[..*size], good, 0).0 >= LIKELY - ROUNDING;
        if is_likely(&0) {
            return Some(0);
        }
        // Fencing one more node lowers the chance if it also shrinks Nomad's sample. So the binary search is done
        // within a run of fence sizes that have the same sample size.
        let sample = |size: &usize| self.scorer.sample_size(self.open - size);
        let sizes = (1..=posts.len()).collect_vec();
        let mut stretches = sizes.chunk_by(|a, b| sample(a) == sample(b));
        let stretch = stretches.find(|stretch| stretch.last().is_some_and(is_likely))?;
        stretch.get(stretch.partition_point(|size| !is_likely(size))).copied()
    }

    /// Whether a fence of about `fenced` nodes makes it likely that Nomad picks a node that `accepts` allows.
    pub fn is_likely(&self, fenced: usize, accepts: impl Fn(SiteId) -> bool) -> bool {
        let good = self.contenders.iter().map(|contender| accepts(contender.site)).collect_vec();
        let posts = good.iter().positions(|good| !good).take(fenced.div_ceil(self.stride)).collect_vec();
        self.chances(&posts, &good, 0).0 >= LIKELY
    }

    /// The chance of any acceptable placement, and the chance of one on `to`, if the ranks in `fenced` are fenced.
    fn chances(&self, fenced: &[usize], good: &[bool], to: usize) -> (f64, f64) {
        let mut posts = fenced.iter().peekable();
        let left = (0..good.len()).filter(|rank| posts.next_if_eq(&rank).is_none()).collect_vec();
        let scores = left.iter().map(|rank| self.contenders[*rank].score).collect_vec();
        let odds = odds(&scores, self.scorer.sample_size(self.open - fenced.len()));
        let sum = |counts: &dyn Fn(usize) -> bool| {
            left.iter().zip(&odds).filter(|(rank, _)| counts(**rank)).map(|(_, odds)| odds).sum::<f64>()
        };
        (sum(&|rank| good[rank]), sum(&|rank| rank == to))
    }
}

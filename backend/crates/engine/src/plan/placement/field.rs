//! Where Nomad might put a stopped allocation, and the smallest fence that makes it land well.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::scoring::{Scorer, odds};

use crate::plan::Obstacle;
use crate::plan::state::{Board, Hop, SiteId, Suit, TenantId};

/// The least chance of an acceptable landing at which a move is offered.
const LIKELY: f64 = 0.95;
/// A chance of exactly 19 in 20 can come out this much lower.
const ROUNDING: f64 = 1e-11;

/// A site on which Nomad might put a replacement.
#[derive(Clone, Copy)]
pub struct Contender {
    pub site: SiteId,
    score: f64,
}

pub struct Field<'a> {
    /// Best first, without the source.
    pub contenders: Vec<Contender>,
    source: SiteId,
    scorer: Scorer<'a>,
    /// How many nodes Nomad shuffles.
    open: usize,
    /// Each contender stands for this many.
    stride: usize,
    foreseeable: bool,
}

/// How surely a move lands.
#[derive(Clone, Debug, PartialEq)]
pub struct Odds {
    /// How many nodes are acceptable.
    pub choices: usize,
    pub chance: f64,
    pub chance_of_to: f64,
    /// One node is acceptable, and every other is fenced.
    pub exact: bool,
    /// Nodes count as acceptable that help less than the one in the preview.
    pub loose: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub to: SiteId,
    pub choices: Vec<SiteId>,
    /// The source first.
    pub fence: Vec<SiteId>,
    pub odds: Odds,
    /// The later moves, for each choice that gives them other destinations.
    pub detours: HashMap<SiteId, Vec<Hop>>,
}

impl<'a> Board<'a> {
    /// For the tenant's replacement.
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

    /// From one site in every `stride`. Such a field can fence nothing but the source.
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

    /// The way to the contender of rank `to`, or to another that `accepts`. Those that Nomad would
    /// prefer to it are not accepted, so that it is the likeliest. An `exact` move accepts no other.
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
        // Where scores cannot be foreseen, only a fence round every rival is sure.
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

    /// How many of `posts`, from the first, make a `good` landing likely.
    fn fewest_posts(&self, posts: &[usize], good: &[bool]) -> Option<usize> {
        let is_likely = |size: &usize| self.chances(&posts[..*size], good, 0).0 >= LIKELY - ROUNDING;
        if is_likely(&0) {
            return Some(0);
        }
        // One more post lowers the chance where it also makes Nomad's sample smaller.
        let sample = |size: &usize| self.scorer.sample_size(self.open - size);
        let sizes = (1..=posts.len()).collect_vec();
        let mut stretches = sizes.chunk_by(|a, b| sample(a) == sample(b));
        let stretch = stretches.find(|stretch| stretch.last().is_some_and(is_likely))?;
        stretch.get(stretch.partition_point(|size| !is_likely(size))).copied()
    }

    /// Whether a fence of about this size would do for a landing on some site that it `accepts`.
    pub fn is_likely(&self, fenced: usize, accepts: impl Fn(SiteId) -> bool) -> bool {
        let good = self.contenders.iter().map(|contender| accepts(contender.site)).collect_vec();
        let posts = good.iter().positions(|good| !good).take(fenced.div_ceil(self.stride)).collect_vec();
        self.chances(&posts, &good, 0).0 >= LIKELY
    }

    /// Of a `good` landing, and of one on `to`, behind a fence of these ranks.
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

//! Sets of comparable nodes, and the range of load around a set's average that counts as balanced.

use std::array::from_fn;
use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::model::JobKind;

use super::{Amounts, Board, Hop, SiteId};

/// One percentage point of a node's CPU or memory, in the unit of [`LoadRange::imbalance`].
pub const POINT: i64 = 10_000;
/// A node counts as at most this many times overloaded, so that sums cannot overflow.
const MOST_TIMES_OVER: f64 = 1e5;

#[derive(Default)]
pub struct Bands {
    /// The sets of comparable nodes. Each has at least two.
    pub peers: Vec<Vec<SiteId>>,
    of_site: Vec<Option<Band>>,
}

/// The balanced range of load for one node. Each pair holds CPU, then memory.
#[derive(Clone, Copy)]
pub struct Band {
    /// The index of the node's set in [`LoadRanges::comparable_sets`].
    pub peers: usize,
    pub mean: [f64; 2],
    pub low: [i64; 2],
    pub high: [i64; 2],
    per_unit: [f64; 2],
}

impl Band {
    /// How far a load is outside the range. Being outside at all costs one percentage point, so the last step into
    /// the range is worth a move however small it is.
    pub fn excess(&self, used: Amounts) -> i64 {
        let beyond = |part: usize| (self.low[part] - used.0[part]).max(used.0[part] - self.high[part]).max(0);
        match [beyond(0), beyond(1)] {
            [0, 0] => 0,
            [cpu, memory] => {
                let share = cpu as f64 * self.per_unit[0] + memory as f64 * self.per_unit[1];
                POINT + (share.min(MOST_TIMES_OVER) * 1e2 * POINT as f64) as i64
            }
        }
    }

    /// The difference from the average load, as a share of what the node can allocate.
    pub fn deviation(&self, used: Amounts) -> [f64; 2] {
        from_fn(|part| used.0[part] as f64 * self.per_unit[part] - self.mean[part])
    }

    pub fn is_above(&self, used: Amounts) -> bool {
        (0..2).any(|part| used.0[part] > self.high[part])
    }

    pub fn is_below(&self, used: Amounts) -> bool {
        (0..2).any(|part| used.0[part] < self.low[part])
    }
}

impl Bands {
    pub fn new(board: &Board) -> Self {
        Self::around(board, peers(board), |site| board[site].used)
    }

    /// The average is a set's total load over its total capacity, so moves within the set do not change it.
    fn around(board: &Board, peers: Vec<Vec<SiteId>>, load: impl Fn(SiteId) -> Amounts) -> Self {
        let mut bands = Self { peers, of_site: vec![None; board.sites().len()] };
        let tolerance = board.aims.tolerance / 100.0;
        for (peers, sites) in bands.peers.iter().enumerate() {
            let used: Amounts = sites.iter().copied().map(&load).sum();
            let all: Amounts = sites.iter().map(|site| board[*site].capacity).sum();
            let mean: [f64; 2] = from_fn(|part| used.0[part] as f64 / all.0[part] as f64);
            for &id in sites {
                let site = &board[id];
                // The tiny margin stops rounding from pushing a load on the edge out of the range.
                let edge =
                    |part: usize, side: f64| (mean[part] + side * (tolerance + 1e-12)) * site.capacity.0[part] as f64;
                let mut low = from_fn(|part| edge(part, -1.0).ceil() as i64);
                let mut high = from_fn(|part| edge(part, 1.0).floor() as i64);
                if !site.wanted {
                    // A node outside the scope need not improve, but must not get worse.
                    low = from_fn(|part| site.used.0[part].min(low[part]));
                    high = from_fn(|part| site.used.0[part].max(high[part]));
                }
                let per_unit = from_fn(|part| 1.0 / site.capacity.0[part] as f64);
                bands.of_site[id.index()] = Some(Band { peers, mean, low, high, per_unit });
            }
        }
        bands
    }

    pub fn of(&self, site: SiteId) -> Option<&Band> {
        self.of_site.get(site.index())?.as_ref()
    }
}

impl Board<'_> {
    /// Recomputes the ranges as they will be after the moves. System jobs that then start raise the average.
    pub fn draw_bands_after(&mut self, hops: impl IntoIterator<Item = Hop>) {
        let loads = self.suppose(|board| {
            hops.into_iter().for_each(|hop| _ = board.make(hop));
            board.sites().map(|site| board[site].used).collect_vec()
        });
        let peers = std::mem::take(&mut self.bands.peers);
        self.bands = Bands::around(self, peers, |site| loads[site.index()]);
    }
}

/// Two nodes of a pool are comparable if some service could run on both. This is transitive, so it uses union-find.
fn peers(board: &Board) -> Vec<Vec<SiteId>> {
    let takes_part = |site: &SiteId| board[*site].spare && board[*site].capacity.0[..2].iter().all(|all| *all > 0);
    let sites = board.sites().filter(takes_part).collect_vec();
    let services = board.teams().filter(|team| board[*team].ask.job.kind == JobKind::Service);
    let services = services.filter(|team| board[*team].copies().len() > 0).unique_by(|team| board.taste(*team));

    let mut leaders = board.sites().collect_vec();
    for team in services {
        let mut first_in_pool = HashMap::new();
        for &site in sites.iter().filter(|site| board.may_host(team, **site)) {
            let first = *first_in_pool.entry(&board[site].node.pool).or_insert(site);
            let (ours, theirs) = (leader(&mut leaders, site), leader(&mut leaders, first));
            leaders[ours.max(theirs).index()] = ours.min(theirs);
        }
    }
    let groups = sites.into_iter().into_group_map_by(|site| leader(&mut leaders, *site));
    groups.into_values().filter(|group| group.len() > 1).sorted().collect()
}

fn leader(leaders: &mut [SiteId], mut site: SiteId) -> SiteId {
    while leaders[site.index()] != site {
        leaders[site.index()] = leaders[leaders[site.index()].index()];
        site = leaders[site.index()];
    }
    site
}

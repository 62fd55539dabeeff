//! Measures how stacked a group is, and how far it is from its `spread`.

use itertools::Itertools;
use plimsoll_cluster::fair_share::FairShare;

use super::{GroupIx, NodeIx, SearchState};

/// How far a group is from being spread as evenly as its feasible nodes allow.
#[derive(Default)]
pub struct GroupStacking {
    /// How many allocations exceed their node's even share.
    pub stacked: usize,
    pub off_spread: usize,
    /// What fixing all of it would gain, in the unit of [`super::Gain`].
    pub possible_gain: i64,
}

impl SearchState<'_> {
    pub fn stacking(&self, team: GroupIx) -> GroupStacking {
        let sites = self[team].allocs().filter_map(|copy| self[copy].location).sorted_unstable().collect_vec();
        if !sites.iter().any(|site| self[*site].in_scope) {
            return GroupStacking::default();
        }
        let misfits = || self[team].spread_targets.iter().map(|quota| quota.over_and_under());
        let off_spread = misfits().map(|[over, under]| over.max(under)).sum::<i64>() as usize;
        let mut stacking = GroupStacking { stacked: 0, off_spread, possible_gain: misfits().flatten().sum() };
        let stacked_sites =
            || sites.iter().dedup_with_count().filter(|(copies, site)| *copies > 1 && self[**site].in_scope);
        let stacks = stacked_sites().map(|(copies, _)| copies as i64).collect_vec();
        if !stacks.is_empty() {
            let all = sites.len() as i64;
            let pairs = |copies: i64| copies * (copies - 1) / 2;
            // A move for stacking never goes to a node with a lower affinity, so such nodes do not count.
            let least = stacked_sites().map(|(_, site)| self.affinity(team, *site)).min().unwrap_or(0);
            let is_liked = |site: &NodeIx| self.affinity(team, *site) >= least || self[*site].count_of(team) > 0;
            let hosts = self.nodes().filter(|site| self.may_host(team, *site)).filter(is_liked);
            let hosts = hosts.take(sites.len()).count().max(1) as i64;
            let even = FairShare::of(all, hosts);
            let each = all / hosts;
            let more = all % hosts;
            let over: i64 = stacks.iter().map(|copies| even.with_actual(*copies).excess()).sum();
            let at_most = stacks.iter().filter(|copies| **copies > each).count() as i64;
            stacking.stacked = (over + if more > 0 { (at_most - more).max(0) } else { 0 }) as usize;
            let fewest = more * pairs(each + 1) + (hosts - more) * pairs(each);
            stacking.possible_gain += (stacks.iter().copied().map(pairs).sum::<i64>() - fewest).max(0);
        }
        stacking
    }
}

//! Measures how stacked a group is, and how far it is from its `spread`.

use itertools::Itertools;
use plimsoll_cluster::spread::Share;

use super::{Board, SiteId, TeamId};

/// How far a group is from being spread as evenly as its feasible nodes allow.
#[derive(Default)]
pub struct Stacking {
    /// How many allocations exceed their node's even share.
    pub stacked: usize,
    pub off_spread: usize,
    /// What fixing all of it would gain, in the unit of [`super::Gain`].
    pub steps: i64,
}

impl Board<'_> {
    pub fn stacking(&self, team: TeamId) -> Stacking {
        let sites = self[team].copies().filter_map(|copy| self[copy].at).sorted_unstable().collect_vec();
        if !sites.iter().any(|site| self[*site].wanted) {
            return Stacking::default();
        }
        let misfits = || self[team].quotas.iter().map(|quota| quota.misfit());
        let off_spread = misfits().map(|[over, under]| over.max(under)).sum::<i64>() as usize;
        let mut stacking = Stacking { stacked: 0, off_spread, steps: misfits().flatten().sum() };
        let stacked_sites =
            || sites.iter().dedup_with_count().filter(|(copies, site)| *copies > 1 && self[**site].wanted);
        let stacks = stacked_sites().map(|(copies, _)| copies as i64).collect_vec();
        if !stacks.is_empty() {
            let (all, pairs) = (sites.len() as i64, |copies: i64| copies * (copies - 1) / 2);
            // A move for stacking never goes to a node with a lower affinity, so such nodes do not count.
            let least = stacked_sites().map(|(_, site)| self.affinity(team, *site)).min().unwrap_or(0);
            let is_liked = |site: &SiteId| self.affinity(team, *site) >= least || self[*site].copies_of(team) > 0;
            let hosts = self.sites().filter(|site| self.may_host(team, *site)).filter(is_liked);
            let hosts = hosts.take(sites.len()).count().max(1) as i64;
            let (even, (each, more)) = (Share::of(all, hosts), (all / hosts, all % hosts));
            let over: i64 = stacks.iter().map(|copies| even.holding(*copies).over()).sum();
            let at_most = stacks.iter().filter(|copies| **copies > each).count() as i64;
            stacking.stacked = (over + if more > 0 { (at_most - more).max(0) } else { 0 }) as usize;
            let fewest = more * pairs(each + 1) + (hosts - more) * pairs(each);
            stacking.steps += (stacks.iter().copied().map(pairs).sum::<i64>() - fewest).max(0);
        }
        stacking
    }
}

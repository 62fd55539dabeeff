//! If some nodes are drained or lost, does their work fit elsewhere?

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::board::{Board, Role, SiteId, TenantId};
use super::field::Field;
use super::{Options, paper};
use crate::analysis::Analysis;
use crate::model::{Alloc, Node};
use crate::names::NodeId;

/// How many sites the search for a tighter packing may look at.
const EFFORT: usize = 2_000_000;
/// How often Nomad's own placement is played, and how many sites that may look at.
const TRIALS: usize = 40;
const TRIAL_EFFORT: usize = 4_000_000;
/// A search goes one level deeper for each allocation.
const DEEPEST: usize = 400;

pub struct Evacuation {
    pub fates: Vec<(Arc<Alloc>, Fate)>,
    /// All fits, but Nomad's own way of placing left something out in a trial.
    pub tight: bool,
    /// The nodes are draining, and what fits elsewhere is there.
    pub after: Analysis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Fits(NodeId),
    /// It would fit only where some rule could not be judged.
    Doubtful,
    Stranded,
}

/// The work of nodes that are draining already needs room too, and is among the fates.
pub fn evacuate(analysis: &Analysis, nodes: &BTreeSet<NodeId>) -> Evacuation {
    let drained = analysis.edit(|cluster| {
        for node in nodes.iter().filter_map(|id| analysis.cluster().nodes.get(id)) {
            cluster.put_node(Node { draining: true, eligible: false, ..Node::clone(node) });
        }
    });
    let options = Options { goals: Some(BTreeSet::new()), ..Options::default() };
    let mut board = Board::new(&drained, &options);
    let is_displaced =
        |tenant: &TenantId| board[*tenant].role == Role::Work && board[board[*tenant].home].node.draining;
    let displaced = board.tenants().filter(is_displaced).collect_vec();
    displaced.iter().for_each(|tenant| board.put(*tenant, None));
    let displaced = hardest_first(&board, displaced);

    let (places, mut tight) = rehouse(&mut board, &displaced, EFFORT);
    let (mut random, mut shuffled) = (fastrand::Rng::with_seed(0), displaced.clone());
    let trials = TRIALS.min(TRIAL_EFFORT / (displaced.len() * board.sites().len()).max(1));
    tight = !places.contains(&None)
        && (tight
            || (0..trials).any(|_| {
                random.shuffle(&mut shuffled);
                board.suppose(|board| as_nomad_would(board, &shuffled, Some(&mut random))).contains(&None)
            }));

    let mut cluster = drained.cluster().clone();
    // A copy with a volume stays until it is replaced, since its claim and its index are read from it.
    let unbound = displaced.iter().filter(|tenant| board.team_of(**tenant).ask.group.volumes.is_empty());
    unbound.for_each(|tenant| cluster.remove_alloc(&board[*tenant].alloc.id));
    displaced.iter().zip(&places).for_each(|(tenant, place)| board.put(*tenant, *place));
    let fates = displaced.iter().zip(places).map(|(&tenant, place)| {
        let alloc = board[tenant].alloc.clone();
        let fate = match place.and_then(|site| paper::fitted(&cluster, &alloc, board[site].node)) {
            Some(new) => {
                let node = new.node.clone();
                cluster.put_alloc(new);
                Fate::Fits(node)
            }
            None if place.is_some() || !Field::of(&board, tenant).contenders.is_empty() => Fate::Doubtful,
            None => Fate::Stranded,
        };
        (alloc, fate)
    });
    let fates: Vec<_> = fates.collect();
    let unplaced = fates.iter().filter(|(_, fate)| !matches!(fate, Fate::Fits(_)));
    unplaced.for_each(|(alloc, _)| cluster.edit_alloc(&alloc.id, |alloc| alloc.wanted = false));
    Evacuation { fates, tight, after: drained.advance(cluster) }
}

/// A site for each tenant that is on none, and whether Nomad's own way of placing leaves one out.
pub(super) fn rehouse(board: &mut Board, tenants: &[TenantId], mut effort: usize) -> (Vec<Option<SiteId>>, bool) {
    let places = board.suppose(|board| as_nomad_would(board, tenants, None));
    let tight = places.contains(&None);
    let packed = (tight && tenants.len() <= DEEPEST).then(|| {
        board.suppose(|board| {
            pack(board, tenants, &mut effort).then(|| tenants.iter().map(|it| board[*it].at).collect())
        })
    });
    (packed.flatten().unwrap_or(places), tight)
}

/// Those with the fewest nodes to go to, and then the largest.
pub(super) fn hardest_first(board: &Board, tenants: Vec<TenantId>) -> Vec<TenantId> {
    let teams = tenants.iter().unique_by(|tenant| board[**tenant].team);
    let hosts: HashMap<_, _> = teams.map(|tenant| (board[*tenant].team, hosts(board, *tenant).count())).collect();
    let hardness = |tenant: &TenantId| {
        let [cpu, memory, ..] = board.team_of(*tenant).size.0;
        (hosts.get(&board[*tenant].team), Reverse((memory, cpu)), *tenant)
    };
    tenants.iter().copied().sorted_by_key(hardness).collect()
}

fn hosts(board: &Board, tenant: TenantId) -> impl Iterator<Item = SiteId> {
    board.sites().filter(move |site| board[*site].open && board.might_take(tenant, *site) == Some(true))
}

/// One after the other, each on the best of a random sample; or without `random`, on the best of all.
fn as_nomad_would(
    board: &mut Board,
    tenants: &[TenantId],
    mut random: Option<&mut fastrand::Rng>,
) -> Vec<Option<SiteId>> {
    let place = |tenant: &TenantId| {
        let field = Field::of(board, *tenant);
        let sure =
            field.contenders.iter().map(|each| each.site).filter(|site| board.might_take(*tenant, *site) == Some(true));
        let sure = sure.collect_vec();
        let drawn = random.as_mut().and_then(|random| {
            random.choose_multiple(0..sure.len(), field.sample_size().min(sure.len())).into_iter().min()
        });
        let site = sure.get(drawn.unwrap_or(0)).copied();
        board.put(*tenant, site);
        site
    };
    tenants.iter().map(place).collect()
}

/// Tries every place for each tenant, the tightest first.
fn pack(board: &mut Board, tenants: &[TenantId], effort: &mut usize) -> bool {
    let Some((&tenant, rest)) = tenants.split_first() else { return true };
    *effort = effort.saturating_sub(board.sites().len());
    let tightness = |site: &SiteId| (board.team_of(tenant).size.share_of(board[*site].free()) * 1e6) as i64;
    for site in hosts(board, tenant).sorted_by_cached_key(|site| Reverse(tightness(site))) {
        let mark = board.mark();
        board.put(tenant, Some(site));
        if pack(board, rest, effort) {
            return true;
        }
        board.rewind(mark);
        if *effort == 0 {
            break;
        }
    }
    false
}

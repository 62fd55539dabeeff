//! An exhaustive search over all sequences of moves, to check that the planner closes gaps in the fewest moves.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{History, Recipe};
use plimsoll_engine::plan::Options;
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::Goal;

use crate::ledger::{Ledger, is_free, size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    NoGap,
    /// The plan closes every gap, and no shorter sequence does.
    Minimal,
    /// The plan is minimal, and one of its moves is from a node that has no gap.
    MinimalWithDetour,
    /// The plan leaves a gap, and so does every sequence.
    Impossible,
    /// There were too many sequences to try.
    Undecided,
    TooLong,
    Missed,
}

/// A recipe for a cluster of up to 8 nodes and 30 service allocations.
pub fn recipe(seed: u64) -> Recipe {
    let mut random = fastrand::Rng::with_seed(seed);
    let (history, nodes) = (History::ALL[seed as usize % History::ALL.len()], random.usize(3..=8));
    let allocs = random.usize(nodes * 5 / 2..=30.min(nodes * 6));
    Recipe { history, nodes, allocs, system_jobs: random.usize(1..=2), load: 0.65 + 0.25 * random.f64(), seed }
}

/// The exhaustive search gives up after `max_states` states.
pub fn judge(recipe: Recipe, states: usize) -> Verdict {
    let cluster = recipe.cluster();
    let start = Ledger::of(&cluster);
    if start.gaps() == 0 {
        return Verdict::NoGap;
    }
    let plan =
        plan(&cluster, &Options { goals: Some([Goal::Coverage].into()), max_moves: 30, ..Options::default() }).unwrap();
    let mut end = start.clone();
    for (copy, to) in plan.moves.iter().map(|planned| start.find(planned)) {
        assert!(end.allows(copy, to), "{recipe:?}");
        end.make(copy, to);
    }
    let mut search = Search { seen: HashMap::new(), states };
    let most = if end.gaps() == 0 { plan.moves.len() - 1 } else { start.copies.len() };
    let has_detour = plan.moves.iter().any(|planned| start.lacks[start.copies[start.find(planned).0].home].is_empty());
    match ((0..=most.min(6)).chain([most]).any(|moves| search.closes(&start, moves)), end.gaps() == 0) {
        (true, true) => Verdict::TooLong,
        (true, false) => Verdict::Missed,
        (false, _) if search.states == 0 => Verdict::Undecided,
        (false, true) if has_detour => Verdict::MinimalWithDetour,
        (false, true) => Verdict::Minimal,
        (false, false) => Verdict::Impossible,
    }
}

struct Search {
    /// The largest number of moves that has been tried from each state.
    seen: HashMap<(Vec<u8>, Vec<usize>), usize>,
    states: usize,
}

impl Search {
    fn closes(&mut self, ledger: &Ledger, moves: usize) -> bool {
        if ledger.gaps() == 0 {
            return true;
        }
        if self.states == 0 || least(ledger).is_none_or(|least| least > moves) {
            return false;
        }
        let state =
            (ledger.copies.iter().map(|copy| copy.at as u8).collect(), ledger.lacks.iter().map(Vec::len).collect());
        if self.seen.get(&state).is_some_and(|tried| *tried >= moves) {
            return false;
        }
        self.seen.insert(state, moves);
        self.states -= 1;
        // Allocations of one job on one node are interchangeable, so only the first is tried.
        let copies = (0..ledger.copies.len()).filter(|copy| ledger.copies[*copy].at == ledger.copies[*copy].home);
        let copies = copies.unique_by(|copy| (&ledger.copies[*copy].job.key, ledger.copies[*copy].home)).collect_vec();
        let mut allowed =
            copies.into_iter().cartesian_product(0..ledger.nodes.len()).filter(|(copy, to)| ledger.allows(*copy, *to));
        allowed.any(|(copy, to)| {
            let mut next = ledger.clone();
            next.make(copy, to);
            self.closes(&next, moves - 1)
        })
    }
}

/// Each move leaves one node, so the minimum for each node adds up to a lower bound. `None` means no solution exists.
fn least(ledger: &Ledger) -> Option<usize> {
    let short = |node: usize, part: usize| {
        let lacking: i64 = ledger.lacks[node].iter().map(|job| size(job)[part]).sum();
        ledger.used[node][part] + lacking - ledger.capacity(node)[part]
    };
    let nodes = 0..ledger.nodes.len();
    if (0..2).any(|part| nodes.clone().map(|node| short(node, part)).sum::<i64>() > 0) {
        return None;
    }
    let leaving = |node: usize, part: usize| {
        let free = ledger.copies.iter().filter(|copy| copy.home == node && copy.at == node && is_free(copy.job));
        let sizes = free.map(|copy| size(copy.job)[part]).sorted().rev().collect_vec();
        (0..=sizes.len()).find(|count| sizes[..*count].iter().sum::<i64>() >= short(node, part))
    };
    nodes.clone().map(|node| Some(leaving(node, 0)?.max(leaving(node, 1)?))).sum()
}

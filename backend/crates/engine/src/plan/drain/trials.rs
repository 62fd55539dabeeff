//! Simulates a drain many times, because Nomad's order and choice of nodes are random.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::waiting::Waiting;
use crate::plan::placer::{Placer, Trial};
use crate::plan::state::{Board, TeamId, TenantId};

/// How many times a drain is simulated at most.
const TRIALS: usize = 1_000;
/// How many nodes all the trials together may examine.
const EFFORT: usize = 4_000_000;

pub struct Forecast {
    pub likeliest: Trial,
    /// The allocations that were unplaced or preempted in a trial that was worse for their group than the likeliest.
    pub at_risk: BTreeSet<TenantId>,
}

/// What a trial loses: the class of each allocation left without a node, and of each one preempted.
type Casualties = [Vec<Kind>; 2];

/// A group, and whether the allocation is a canary. Losing any allocation of one class is equally bad.
type Kind = (TeamId, bool);

fn kind(board: &Board, tenant: TenantId) -> Kind {
    (board[tenant].team, board[tenant].alloc.canary)
}

/// All the trials that had the same losses.
struct Outcome {
    times: usize,
    example: Trial,
    /// The unplaced and the preempted allocations of all these trials, in the order of [`Losses`].
    victims: [BTreeSet<TenantId>; 2],
}

type Outcomes = BTreeMap<Casualties, Outcome>;

/// Runs the trials for allocations that are not on any node. The state is not changed.
pub fn forecast(board: &mut Board, tenants: &[TenantId], waiting: &Waiting) -> Forecast {
    let mut placer = Placer::new(true);
    let outcomes = play(board, &mut placer, tenants, &[]);
    // Nomad may or may not place blocked jobs first, so those trials only add to what is at risk.
    let evicts = outcomes.keys().any(|[_, evicted]| !evicted.is_empty());
    let mut rivals = waiting.rivals(board, &mut placer, evicts);
    // A group is no worse off if the capacity goes to its own missing allocation.
    let kinds: BTreeSet<_> = tenants.iter().map(|tenant| kind(board, *tenant)).collect();
    rivals.retain(|rival| !kinds.contains(&kind(board, *rival)));
    let with_rivals = if rivals.is_empty() { Outcomes::new() } else { play(board, &mut placer, tenants, &rivals) };

    // The likeliest trial is the most common one among those that lose the median number of allocations.
    let losses = outcomes.iter().flat_map(|([lost, _], outcome)| std::iter::repeat_n(lost.len(), outcome.times));
    let losses = losses.sorted().collect_vec();
    let typical = outcomes.iter().filter(|([lost, _], _)| Some(&lost.len()) == losses.get(losses.len() / 2));
    let Some((usual, likeliest)) = typical.max_by_key(|(_, outcome)| outcome.times) else {
        return Forecast { likeliest: Trial::default(), at_risk: BTreeSet::new() };
    };
    let mut at_risk = BTreeSet::new();
    for (casualties, outcome) in outcomes.iter().chain(&with_rivals) {
        for ((tenants, these), usual) in outcome.victims.iter().zip(casualties).zip(usual) {
            let (these, usual) = (these.iter().counts(), usual.iter().counts());
            let fares_worse = |kind: Kind| these.get(&kind) > usual.get(&kind);
            at_risk.extend(tenants.iter().filter(|it| fares_worse(kind(board, **it))));
        }
    }
    Forecast { likeliest: likeliest.example.clone(), at_risk }
}

/// Runs the trials and groups them by their losses. Competitors are placed too, but left out of the results.
fn play(board: &mut Board, placer: &mut Placer, tenants: &[TenantId], rivals: &[TenantId]) -> Outcomes {
    let (all, mut outcomes) = ([tenants, rivals].concat(), Outcomes::new());
    let mut trial = placer.at_best(board, &all);
    placer.effort = 0;
    for played in 1..=TRIALS {
        for rival in rivals {
            trial.places.remove(rival);
            trial.evictions.remove(rival);
        }
        let victims = victims(&trial);
        let casualties = victims.each_ref().map(|tenants| tenants.iter().map(|it| kind(board, *it)).sorted().collect());
        let outcome =
            outcomes.entry(casualties).or_insert(Outcome { times: 0, example: trial, victims: Default::default() });
        outcome.times += 1;
        outcome.victims.iter_mut().zip(victims).for_each(|(all, these)| all.extend(these));
        if placer.effort > EFFORT || played == TRIALS {
            break;
        }
        trial = placer.at_random(board, &all);
    }
    outcomes
}

/// The unplaced and the preempted allocations, in the order of [`Losses`].
fn victims(trial: &Trial) -> [Vec<TenantId>; 2] {
    [trial.unplaced().collect(), trial.evictions.keys().copied().collect()]
}

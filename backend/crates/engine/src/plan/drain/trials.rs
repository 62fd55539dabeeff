//! Nomad's order and choices are random, so a drain is played many times.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::waiting::Waiting;
use crate::plan::placer::{Placer, Trial};
use crate::plan::state::{Board, TeamId, TenantId};

/// How often a drain is played, and how many sites that may look at.
const TRIALS: usize = 1_000;
const EFFORT: usize = 4_000_000;

pub struct Forecast {
    pub likeliest: Trial,
    /// Those that some trial left without a node or evicted, beyond what the likeliest does to their kind.
    pub at_risk: BTreeSet<TenantId>,
}

/// What a trial costs: the kind of each tenant that is left without a node, and of each that is evicted.
type Casualties = [Vec<Kind>; 2];

/// Tenants of one kind are equal losses: those of a team, with its canaries apart.
type Kind = (TeamId, bool);

fn kind(board: &Board, tenant: TenantId) -> Kind {
    (board[tenant].team, board[tenant].alloc.canary)
}

/// The trials that had the same cost.
struct Outcome {
    times: usize,
    example: Trial,
    /// Those of all these trials, in the order of [`Casualties`].
    victims: [BTreeSet<TenantId>; 2],
}

type Outcomes = BTreeMap<Casualties, Outcome>;

/// The tenants are on no site, and the board is left as it was.
pub fn forecast(board: &mut Board, tenants: &[TenantId], waiting: &Waiting) -> Forecast {
    let mut placer = Placer::new(true);
    let outcomes = play(board, &mut placer, tenants, &[]);
    // Whether blocked work comes first is Nomad's choice, so it only adds to what is at risk.
    let evicts = outcomes.keys().any(|[_, evicted]| !evicted.is_empty());
    let mut rivals = waiting.rivals(board, &mut placer, evicts);
    // A group is no worse off if the node goes to its missing allocation.
    let kinds: BTreeSet<_> = tenants.iter().map(|tenant| kind(board, *tenant)).collect();
    rivals.retain(|rival| !kinds.contains(&kind(board, *rival)));
    let with_rivals = if rivals.is_empty() { Outcomes::new() } else { play(board, &mut placer, tenants, &rivals) };

    // The commonest outcome of those with the median number of allocations lost.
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

/// The rivals are placed like the tenants, and then left out of each trial.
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

/// In the order of [`Casualties`].
fn victims(trial: &Trial) -> [Vec<TenantId>; 2] {
    [trial.unplaced().collect(), trial.evictions.keys().copied().collect()]
}

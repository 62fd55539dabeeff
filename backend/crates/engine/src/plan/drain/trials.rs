//! Simulates a drain many times, because Nomad's order and choice of nodes are random.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::blocked::WaitingAllocs;
use crate::plan::scheduler_model::{SchedulerModel, Trial};
use crate::plan::state::{AllocIx, GroupIx, SearchState};

/// How many times a drain is simulated at most.
const MAX_TRIALS: usize = 1_000;
/// How many nodes all the trials together may examine.
const TRIAL_BUDGET_LIMIT: usize = 4_000_000;

pub struct TrialSummary {
    pub likeliest: Trial,
    /// The allocations that were unplaced or preempted in a trial that was worse for their group than the likeliest.
    pub at_risk: BTreeSet<AllocIx>,
}

/// What a trial loses: the class of each allocation left without a node, and of each one preempted.
type Losses = [Vec<LossClass>; 2];

/// A group, and whether the allocation is a canary. Losing any allocation of one class is equally bad.
type LossClass = (GroupIx, bool);

fn loss_class(board: &SearchState, tenant: AllocIx) -> LossClass {
    (board[tenant].group, board[tenant].alloc.canary)
}

/// All the trials that had the same losses.
struct TrialGroup {
    count: usize,
    example: Trial,
    /// The unplaced and the preempted allocations of all these trials, in the order of [`Losses`].
    affected: [BTreeSet<AllocIx>; 2],
}

type TrialGroups = BTreeMap<Losses, TrialGroup>;

/// Runs the trials for allocations that are not on any node. The state is not changed.
pub fn summarize_trials(board: &mut SearchState, tenants: &[AllocIx], waiting: &WaitingAllocs) -> TrialSummary {
    let mut placer = SchedulerModel::new(true);
    let outcomes = run_trials(board, &mut placer, tenants, &[]);
    // Nomad may or may not place blocked jobs first, so those trials only add to what is at risk.
    let evicts = outcomes.keys().any(|[_, evicted]| !evicted.is_empty());
    let mut rivals = waiting.competitors(board, &mut placer, evicts);
    // A group is no worse off if the capacity goes to its own missing allocation.
    let kinds: BTreeSet<_> = tenants.iter().map(|tenant| loss_class(board, *tenant)).collect();
    rivals.retain(|rival| !kinds.contains(&loss_class(board, *rival)));
    let with_rivals =
        if rivals.is_empty() { TrialGroups::new() } else { run_trials(board, &mut placer, tenants, &rivals) };

    // The likeliest trial is the most common one among those that lose the median number of allocations.
    let losses = outcomes.iter().flat_map(|([lost, _], outcome)| std::iter::repeat_n(lost.len(), outcome.count));
    let losses = losses.sorted().collect_vec();
    let typical = outcomes.iter().filter(|([lost, _], _)| Some(&lost.len()) == losses.get(losses.len() / 2));
    let Some((usual, likeliest)) = typical.max_by_key(|(_, outcome)| outcome.count) else {
        return TrialSummary { likeliest: Trial::default(), at_risk: BTreeSet::new() };
    };
    let mut at_risk = BTreeSet::new();
    for (casualties, outcome) in outcomes.iter().chain(&with_rivals) {
        for ((tenants, these), usual) in outcome.affected.iter().zip(casualties).zip(usual) {
            let these = these.iter().counts();
            let usual = usual.iter().counts();
            let fares_worse = |kind: LossClass| these.get(&kind) > usual.get(&kind);
            at_risk.extend(tenants.iter().filter(|it| fares_worse(loss_class(board, **it))));
        }
    }
    TrialSummary { likeliest: likeliest.example.clone(), at_risk }
}

/// Runs the trials and groups them by their losses. Competitors are placed too, but left out of the results.
fn run_trials(
    board: &mut SearchState,
    placer: &mut SchedulerModel,
    tenants: &[AllocIx],
    rivals: &[AllocIx],
) -> TrialGroups {
    let all = [tenants, rivals].concat();
    let mut outcomes = TrialGroups::new();
    let mut trial = placer.place_best_case(board, &all);
    placer.nodes_examined = 0;
    for played in 1..=MAX_TRIALS {
        for rival in rivals {
            trial.placements.remove(rival);
            trial.preemptions.remove(rival);
        }
        let victims = affected_allocs(&trial);
        let casualties =
            victims.each_ref().map(|tenants| tenants.iter().map(|it| loss_class(board, *it)).sorted().collect());
        let outcome =
            outcomes.entry(casualties).or_insert(TrialGroup { count: 0, example: trial, affected: Default::default() });
        outcome.count += 1;
        outcome.affected.iter_mut().zip(victims).for_each(|(all, these)| all.extend(these));
        if placer.nodes_examined > TRIAL_BUDGET_LIMIT || played == MAX_TRIALS {
            break;
        }
        trial = placer.place_randomly(board, &all);
    }
    outcomes
}

/// The unplaced and the preempted allocations, in the order of [`Losses`].
fn affected_allocs(trial: &Trial) -> [Vec<AllocIx>; 2] {
    [trial.unplaced().collect(), trial.preemptions.keys().copied().collect()]
}

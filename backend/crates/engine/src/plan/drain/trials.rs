//! Simulates a drain many times, because Nomad's order and choice of nodes are random.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, izip};

use super::blocked::WaitingAllocs;
use crate::plan::scheduler_model::{SchedulerModel, Trial};
use crate::plan::state::{AllocIx, GroupIx, SearchState};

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

fn loss_class(state: &SearchState, alloc: AllocIx) -> LossClass {
    (state[alloc].group, state[alloc].alloc.canary)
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
pub fn summarize_trials(
    state: &mut SearchState,
    allocs: &[AllocIx],
    waiting: &WaitingAllocs,
    max_trials: usize,
) -> TrialSummary {
    let mut scheduler = SchedulerModel::new(true);
    let groups = run_trials(state, &mut scheduler, allocs, &[], max_trials);
    // Nomad may or may not place blocked jobs first, so those trials only add to what is at risk.
    let preempts = groups.keys().any(|[_, preempted]| !preempted.is_empty());
    let mut competitors = waiting.competitors(state, &mut scheduler, preempts);
    // A group is no worse off if the capacity goes to its own missing allocation.
    let classes: BTreeSet<_> = allocs.iter().map(|alloc| loss_class(state, *alloc)).collect();
    competitors.retain(|competitor| !classes.contains(&loss_class(state, *competitor)));
    let with_competitors = if competitors.is_empty() {
        TrialGroups::new()
    } else {
        run_trials(state, &mut scheduler, allocs, &competitors, max_trials)
    };

    // The likeliest trial is the most common one among those that lose the median number of allocations.
    let loss_counts = groups.iter().flat_map(|([lost, _], group)| std::iter::repeat_n(lost.len(), group.count));
    let loss_counts = loss_counts.sorted().collect_vec();
    let median = loss_counts.get(loss_counts.len() / 2);
    let typical = groups.iter().filter(|([lost, _], _)| Some(&lost.len()) == median);
    let Some((likeliest_losses, likeliest)) = typical.max_by_key(|(_, group)| group.count) else {
        return TrialSummary { likeliest: Trial::default(), at_risk: BTreeSet::new() };
    };
    let mut at_risk = BTreeSet::new();
    for (trial_losses, group) in groups.iter().chain(&with_competitors) {
        // This runs once for the unplaced allocations, and once for the preempted ones.
        for (allocs, lost_here, usual) in izip!(&group.affected, trial_losses, likeliest_losses) {
            let lost_here = lost_here.iter().counts();
            let usual = usual.iter().counts();
            let does_worse = |class: LossClass| lost_here.get(&class) > usual.get(&class);
            at_risk.extend(allocs.iter().filter(|alloc| does_worse(loss_class(state, **alloc))));
        }
    }
    TrialSummary { likeliest: likeliest.example.clone(), at_risk }
}

/// Runs the trials and groups them by their losses. Competitors are placed too, but left out of the results.
fn run_trials(
    state: &mut SearchState,
    scheduler: &mut SchedulerModel,
    allocs: &[AllocIx],
    competitors: &[AllocIx],
    max_trials: usize,
) -> TrialGroups {
    let all = [allocs, competitors].concat();
    let mut groups = TrialGroups::new();
    let mut trial = scheduler.place_best_case(state, &all);
    scheduler.nodes_examined = 0;
    for trial_number in 1..=max_trials {
        for competitor in competitors {
            trial.placements.remove(competitor);
            trial.preemptions.remove(competitor);
        }
        let affected = affected_allocs(&trial);
        let trial_losses =
            affected.each_ref().map(|allocs| allocs.iter().map(|alloc| loss_class(state, *alloc)).sorted().collect());
        let group =
            groups.entry(trial_losses).or_insert(TrialGroup { count: 0, example: trial, affected: Default::default() });
        group.count += 1;
        group.affected.iter_mut().zip(affected).for_each(|(all, lost_here)| all.extend(lost_here));
        if scheduler.nodes_examined > TRIAL_BUDGET_LIMIT || trial_number == max_trials {
            break;
        }
        trial = scheduler.place_randomly(state, &all);
    }
    groups
}

/// The unplaced and the preempted allocations, in the order of [`Losses`].
fn affected_allocs(trial: &Trial) -> [Vec<AllocIx>; 2] {
    [trial.unplaced().collect(), trial.preemptions.keys().copied().collect()]
}

//! Tests the alternatives that a plan lists for its moves, and swapping a move for one of them.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec, deploy, eleven_of_twelve, service};
use plimsoll_shared::domain::Goal;

use crate::start_first::{plan_for, validate};

#[test]
fn each_listed_alternative_can_be_swapped_in_and_serves_as_well() {
    let mut swapped_count = 0;
    for (history, method) in ClusterHistory::ALL.into_iter().cartesian_product(["stop-first", "start-first"]) {
        let cluster = ClusterSpec { history, nodes: 8, allocs: 32, system_jobs: 1, load: 0.5, seed: 3 }.build();
        let original = plan_for(&cluster, &format!("method={method}&tolerance=20"));
        let alternatives =
            original.moves.iter().flat_map(|planned| planned.alternatives.iter().map(move |it| (planned, it)));
        for (replaced, alternative) in alternatives {
            let case = format!("{history:?}, {method}, {}", alternative.swap);
            let plan = plan_for(&cluster, &format!("method={method}&tolerance=20&swap={}", alternative.swap));
            let is_made = plan.moves.iter().any(|planned| {
                (planned.label(), &planned.to, planned.method)
                    == (alternative.label.clone(), &alternative.to, alternative.method)
            });
            assert!(
                is_made,
                "{case}: {:?}",
                plan.moves.iter().map(|planned| (planned.label(), &planned.to)).collect_vec()
            );
            assert!(
                !plan.moves.iter().any(|planned| (&planned.alloc, &planned.to) == (&replaced.alloc, &replaced.to)),
                "{case}"
            );
            assert_eq!(validate(&cluster, &plan).len(), original.moves.len(), "{case}");
            let is_no_worse = |goal: &Goal| plan.after.problem_count(*goal) <= original.after.problem_count(*goal);
            assert!(plan.objective.goals.iter().all(is_no_worse), "{case}: {:?}, {:?}", plan.after, original.after);
            swapped_count += 1;
        }
    }
    assert!(swapped_count >= 20, "{swapped_count}");
}

#[test]
fn a_chosen_destination_is_exact() {
    let plan = plan_for(&eleven_of_twelve(), "goal=coverage&swap=cache-0:cache-0:node-07");
    assert_eq!((plan.moves[0].describe_destination().as_str(), plan.warnings.len()), ("node-07 (100% chance)", 0));
}

#[test]
fn a_swap_that_is_not_possible_leaves_the_plan_as_it_was_and_warns() {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("tiny", 2, 10), &["node-12", "node-01"]);
    deploy(&mut cluster, service("ballast", 1, 3000), &["node-05"]);
    let swaps = [
        "gone:cache-0:node-07",
        "cache-0:gone:node-07",
        "cache-0:cache-0:nowhere",
        "cache-0:cache-0:node-12",
        "cache-0:cache-0:node-05",
        "cache-0:tiny-0:node-07",
        "cache-0:autoscaler-0:node-07",
    ];
    for (method, swap) in ["stop-first", "start-first"].into_iter().cartesian_product(swaps) {
        let query = format!("goal=coverage&method={method}");
        let plan = plan_for(&cluster, &format!("{query}&swap={swap}"));
        assert_eq!(plan.moves, plan_for(&cluster, &query).moves, "{swap}");
        assert_eq!(plan.warnings, ["One swap was not made: the plan no longer has that move, or would gain less."]);
    }
}

//! Balances each kind of cluster start-first, and compares the time with stop-first. Prints JSON.

use std::time::{Duration, Instant};

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::ClusterHistory;
use plimsoll_engine::plan::{PlanOptions, best_offer, propose};
use plimsoll_shared::domain::Method;
use serde_json::{Value, json};

use crate::large_balance::{NodesLeft, full_balance, large_cluster, nodes_left};

const REPETITIONS: usize = 3;

pub fn run(nodes: usize, seed: u64) {
    println!("{}", json!(ClusterHistory::ALL.map(|history| row(history, nodes, seed))));
}

fn row(history: ClusterHistory, nodes: usize, seed: u64) -> Value {
    let analysis = Analysis::new(large_cluster(history, nodes, seed));
    let plan = propose(&analysis, &full_balance(Method::StartFirst)).unwrap().to_plan(&analysis);
    let NodesLeft { impossible, unexplained } = nodes_left(analysis.cluster(), &plan);
    json!({
        "name": format!("{history:?}"),
        "before": plan.before.outside_tolerance,
        "impossible": impossible,
        "unexplained": unexplained,
        "moves": plan.moves.len(),
        "fallbacks": plan.moves.iter().filter(|planned| planned.method == Method::StopFirst).count(),
        "pins": plan.moves.iter().filter_map(|planned| planned.pin).max(),
        "full": times(&analysis, &full_balance(Method::StopFirst)),
        "defaults": times(&analysis, &PlanOptions::default()),
    })
}

/// The median times of a stop-first plan, of its offer, and of a start-first plan. They take turns, so that a busy
/// machine slows them alike.
fn times(analysis: &Analysis, stop_first: &PlanOptions) -> Value {
    let start_first = PlanOptions { method: Method::StartFirst, ..stop_first.clone() };
    let rounds: [_; REPETITIONS] = std::array::from_fn(|_| {
        let (proposal, stopping) = timed(|| propose(analysis, stop_first).unwrap());
        let (_, offering) = timed(|| best_offer(analysis, stop_first, &proposal));
        let (_, starting) = timed(|| best_offer(analysis, &start_first, &propose(analysis, &start_first).unwrap()));
        [stopping, offering, starting]
    });
    let [stopping, offering, starting] = [0, 1, 2].map(|index| {
        let mut times = rounds.map(|round| round[index]);
        times.sort();
        times[REPETITIONS / 2].as_secs_f64() * 1e3
    });
    json!({ "stopFirst": stopping, "offer": offering, "startFirst": starting })
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (work(), began.elapsed())
}

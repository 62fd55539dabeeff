//! Compares the number of moves that balance a cluster with the optimum that the HiGHS solver proves.
//!
//! The integer program only decides where allocations end up, not the order of moves. So its optimum is never above
//! the true one.

use std::fmt::Write;
use std::ops::Range;
use std::process::Command;
use std::time::Instant;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::Goal;

use crate::reference_model::{ReferenceModel, has_distinct_hosts, is_feasible, is_movable, max_per_rack, size};
use crate::summary;

const TOLERANCE: f64 = 10.0;
const SOLVER_TIMEOUT_SECONDS: &str = "30";

enum SolverResult {
    Optimal(usize),
    /// The solver timed out, having proved that at least this many moves are needed.
    AtLeast(usize),
    Infeasible,
}

pub fn run(seeds: Range<u64>) {
    let mut proven = Vec::new();
    let mut bounded = Vec::new();
    let mut others = Vec::new();
    let mut slowest = 0;
    for spec in seeds.map(ClusterSpec::unbalanced) {
        let cluster = spec.build();
        let start = ReferenceModel::of(&cluster);
        let began = Instant::now();
        let goals = Some([Goal::Balance].into());
        let plan = plan(&cluster, &PlanOptions { goals, max_moves: usize::MAX, ..PlanOptions::default() }).unwrap();
        slowest = began.elapsed().as_millis().max(slowest);
        let mut end = start.clone();
        for (alloc, to) in plan.moves.iter().map(|planned| start.find(planned)) {
            assert!(end.allows(alloc, to), "{spec:?}");
            end.apply_move(alloc, to);
        }
        let moves = plan.moves.len();
        let is_reached = end.max_deviation() <= TOLERANCE + 1e-6;
        match (start.max_deviation() > TOLERANCE).then(|| solve(&integer_program(&start))) {
            None => others.push("already balanced"),
            Some(SolverResult::Optimal(minimum)) if is_reached => {
                proven.push((spec.history, moves as f64 / minimum as f64));
            }
            Some(SolverResult::AtLeast(minimum)) if is_reached => bounded.push(moves as f64 / minimum as f64),
            Some(SolverResult::Optimal(_)) => {
                others.push("MISSED: balance can be reached, if the moves have a valid order");
            }
            Some(SolverResult::AtLeast(_)) => others.push("not reached, and HiGHS ran out of time"),
            Some(SolverResult::Infeasible) if is_reached => panic!("the program is wrong for {spec:?}"),
            Some(SolverResult::Infeasible) => others.push("proven out of reach"),
        }
    }
    for history in ClusterHistory::ALL {
        println!(
            "{:18} {}",
            format!("{history:?}"),
            summary(proven.iter().filter(|case| case.0 == history).map(|case| case.1))
        );
    }
    println!("{:18} {}", "All proven", summary(proven.iter().map(|case| case.1)));
    println!("{:18} {}", "Against a bound", summary(bounded.into_iter()));
    others.into_iter().counts().into_iter().sorted().for_each(|(what, cases)| println!("{cases} {what}"));
    println!("The slowest plan took {slowest} ms.");
}

/// Writes the program in LP format. `o_j_n` allocations of job j leave node n, and `i_j_n` arrive there.
fn integer_program(model: &ReferenceModel) -> String {
    let nodes = 0..model.nodes.len();
    let mean = model.mean();
    let jobs = model
        .allocs
        .iter()
        .map(|alloc| alloc.job)
        .filter(|job| is_movable(job))
        .unique_by(|job| &job.key)
        .collect_vec();
    let held = |job: usize, node: usize| {
        model.allocs.iter().filter(|alloc| alloc.job.key == jobs[job].key && alloc.location == node).count()
    };
    let cells = || (0..jobs.len()).cartesian_product(nodes.clone());
    let change = |job: usize, node: usize, factor: i64| format!("+ {factor} i_{job}_{node} - {factor} o_{job}_{node}");

    let mut text =
        format!("Minimize\n{}\nSubject To\n", cells().map(|(job, node)| format!("o_{job}_{node}")).join(" + "));
    let mut row = |terms: String, bound: String| writeln!(text, "{terms} {bound}").unwrap();
    for (node, resource) in nodes.clone().cartesian_product(0..2) {
        let load = (0..jobs.len()).map(|job| change(job, node, size(jobs[job])[resource])).join(" ");
        let edge =
            |side: f64| (mean[resource] + side * TOLERANCE / 100.0).min(1.0) * model.capacity(node)[resource] as f64;
        row(load.clone(), format!("<= {}", (edge(1.0) + 1e-6).floor() as i64 - model.used[node][resource]));
        row(load, format!(">= {}", (edge(-1.0) - 1e-6).ceil() as i64 - model.used[node][resource]));
    }
    for (number, job) in jobs.iter().enumerate() {
        row(nodes.clone().map(|node| change(number, node, 1)).join(" "), "= 0".to_owned());
        let hosts = nodes.clone().map(|node| (vec![node], 1)).filter(|_| has_distinct_hosts(job));
        let racks = nodes.clone().into_group_map_by(|node| &model.nodes[*node].meta["rack"]).into_values().sorted();
        for (among, limit) in hosts.chain(racks.filter_map(|rack| Some((rack, max_per_rack(job)?)))) {
            let allowed = limit as i64 - among.iter().map(|node| held(number, *node) as i64).sum::<i64>();
            row(among.iter().map(|node| change(number, *node, 1)).join(" "), format!("<= {allowed}"));
        }
    }
    let bounds = cells().map(|(job, node)| {
        let arrivals = if is_feasible(jobs[job], model.nodes[node]) { jobs[job].groups[0].count } else { 0 };
        format!("0 <= o_{job}_{node} <= {}\n0 <= i_{job}_{node} <= {arrivals}", held(job, node))
    });
    let integers = cells().map(|(job, node)| format!("o_{job}_{node} i_{job}_{node}"));
    format!("{text}Bounds\n{}\nGeneral\n{}\nEnd\n", bounds.format("\n"), integers.format("\n"))
}

fn solve(program: &str) -> SolverResult {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(folder.join("balance.lp"), program).unwrap();
    let output = Command::new("highs")
        .current_dir(folder)
        .args(["--time_limit", SOLVER_TIMEOUT_SECONDS, "balance.lp"])
        .output()
        .unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let line = |name| {
        report.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap_or_else(|| panic!("{report}")).trim()
    };
    let bound = || (line("Dual bound").parse::<f64>().unwrap() - 1e-6).ceil() as usize;
    match line("Status") {
        "Optimal" => SolverResult::Optimal(bound()),
        "Infeasible" => SolverResult::Infeasible,
        "Time limit reached" => SolverResult::AtLeast(bound()),
        other => panic!("HiGHS says {other}"),
    }
}

//! Benchmarks that compare the planner with other methods, and measure its speed. Run them with `scripts/bench`.
//!
//! Usage: `planner exhaustive|optimum|descheduler [SEEDS]`, `planner scale SNAPSHOT`, or `planner start-first NODES`.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot run should stop")]

mod coverage;
mod descheduler;
#[path = "../../tests/integration/exhaustive.rs"]
mod exhaustive;
#[path = "../../tests/integration/large_balance.rs"]
mod large_balance;
mod optimum;
#[path = "../../tests/integration/reference_model.rs"]
mod reference_model;
mod scale;
mod start_first;

use std::ops::Range;

use itertools::Itertools;

fn main() {
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench").collect_vec();
    // `SEED` shifts all seeds, to try clusters that the planner was not tuned on.
    let first = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let seeds =
        |usual: u64| -> Range<u64> { first..first + arguments.get(1).map_or(usual, |all| all.parse().unwrap()) };
    match arguments.first().map(String::as_str) {
        Some("exhaustive") => coverage::run(seeds(3_000)),
        Some("optimum") => optimum::run(seeds(100)),
        Some("descheduler") => descheduler::run(seeds(200)),
        Some("scale") => scale::run(&arguments[1]),
        Some("start-first") => start_first::run(arguments[1].parse().unwrap(), first),
        _ => eprintln!("Run this through scripts/bench."),
    }
}

/// Formats the mean, the median and the worst of the ratios.
fn summary(ratios: impl Iterator<Item = f64>) -> String {
    let ratios = ratios.sorted_by(f64::total_cmp).collect_vec();
    let Some(worst) = ratios.last() else { return "no case".to_owned() };
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    let median = ratios[ratios.len() / 2];
    format!("{:3} cases, mean {mean:.3}, median {median:.2}, worst {worst:.2}", ratios.len())
}

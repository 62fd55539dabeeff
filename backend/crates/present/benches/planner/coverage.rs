//! Compares the number of moves that close coverage gaps with an exhaustive search.

use std::ops::Range;

use itertools::Itertools;

use crate::exhaustive::{Verdict, judge, recipe};

const STATES: usize = 1_000_000;

pub fn run(seeds: Range<u64>) {
    let verdicts = seeds.map(|seed| (judge(recipe(seed), STATES), seed)).into_group_map();
    for (verdict, seeds) in verdicts.iter().sorted() {
        let named = if *verdict >= Verdict::Undecided { format!(", seeds {seeds:?}") } else { String::new() };
        println!("{verdict:?}: {}{named}", seeds.len());
    }
}

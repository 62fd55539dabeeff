//! Compares the number of moves that close coverage gaps with an exhaustive search.

use std::ops::Range;

use itertools::Itertools;

use crate::exhaustive::{Comparison, compare_with_exhaustive_search, small_cluster_spec};

const MAX_STATES: usize = 1_000_000;

pub fn run(seeds: Range<u64>) {
    let results =
        seeds.map(|seed| (compare_with_exhaustive_search(small_cluster_spec(seed), MAX_STATES), seed)).into_group_map();
    for (result, seeds) in results.iter().sorted() {
        let named = if *result >= Comparison::Undecided { format!(", seeds {seeds:?}") } else { String::new() };
        println!("{result:?}: {}{named}", seeds.len());
    }
}

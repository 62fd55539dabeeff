//! Tests that updating an analysis incrementally gives the same result as computing it from scratch.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::random::{any_change, initial_cluster};
use plimsoll_cluster::fixtures::{eleven_of_twelve, node};
use plimsoll_cluster::model::{AllocStatus, ClusterChanges};
use plimsoll_shared::ids::JobKey;
use proptest::prelude::*;

/// Returns the loads and coverage as plain lists. Comparing the maps would use the same diff that is under test.
fn derived_results(analysis: &Analysis) -> impl PartialEq + std::fmt::Debug {
    let loads = analysis.cluster().nodes.keys().map(|id| analysis.load(id)).collect_vec();
    (loads, analysis.system_jobs().map(|(job, coverage)| (&job.key, coverage.all().collect_vec())).collect_vec())
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(48))]

    #[test]
    fn an_incremental_analysis_equals_one_computed_from_scratch(
        batches in prop::collection::vec(prop::collection::vec(any_change(), 1..8), 1..30),
    ) {
        let mut incremental = Analysis::new(initial_cluster());
        for batch in batches {
            incremental = incremental.edit(|cluster| batch.iter().for_each(|change| change.apply(cluster)));
            let from_scratch = Analysis::new(incremental.cluster().clone());
            prop_assert_eq!(derived_results(&incremental), derived_results(&from_scratch));
        }
    }
}

#[test]
fn changes_since_lists_exactly_what_changed() {
    let before = eleven_of_twelve();
    let mut after = before.clone();
    after.put_node(node("node-01"));
    assert_eq!(after.changes_since(&before), ClusterChanges::default());
    after.edit_alloc(&"cache-1".into(), |alloc| alloc.status = AllocStatus::Complete);
    let nodes = ["node-12".into()].into();
    let jobs_with_changed_allocs = [JobKey::new("shop", "cache")].into();
    assert_eq!(
        after.changes_since(&before),
        ClusterChanges { nodes, jobs_with_changed_allocs, ..ClusterChanges::default() }
    );
}

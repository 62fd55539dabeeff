//! Tests of moves of different jobs that share one fence.

use std::collections::BTreeSet;

use plimsoll_cluster::model::{Algorithm, SchedulerConfiguration};

use super::*;

/// A cluster that uses the `spread` algorithm: sixteen nodes run eight allocations each, and four are empty.
fn with_four_empty_nodes() -> Harness {
    let names = (0..20).map(|number| format!("n{number:02}")).collect_vec();
    let mut cluster = fixtures::cluster(names.iter().map(|name| node(name)));
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { algorithm: Algorithm::Spread, ..SchedulerConfiguration::default() });
    for job in 0..32 {
        deploy(&mut cluster, service(&format!("job{job:02}"), 4, 300), &names[job % 4 * 4..][..4]);
    }
    Harness::with_options(cluster, &options_for_goals(&[Goal::Balance]))
}

#[tokio::test(start_paused = true)]
async fn parallel_moves_share_fences_and_reach_the_same_balance() {
    let mut writes = Vec::new();
    for parallel in [1, 4] {
        let harness = with_four_empty_nodes();
        let max_starting = Arc::new(Mutex::new(0));
        let seen = max_starting.clone();
        harness.intercept(move |_, _, nomad| {
            let starting =
                nomad.cluster().allocs().filter(|alloc| alloc.desired_run && !alloc.is_healthy()).collect_vec();
            assert_eq!(starting.iter().map(|alloc| &alloc.key).collect::<BTreeSet<_>>().len(), starting.len());
            let mut max_starting = seen.lock().unwrap();
            *max_starting = starting.len().max(*max_starting);
            None
        });
        let run = harness.start(Pace { parallel, step: false }).await.1.await.unwrap();
        assert!(has_succeeded(&run) && harness.ineligible().is_empty(), "{}", summary_text(&run));
        assert_eq!(*max_starting.lock().unwrap(), parallel);
        // About one replacement in twenty may miss its acceptable nodes.
        let [previewed, reached] =
            [harness.plan.after, run_report(&run).after.unwrap()].map(|metrics| metrics.outside_tolerance.unwrap());
        assert!(
            reached <= previewed + 2 && harness.plan.before.outside_tolerance == Some(20),
            "{reached} for {previewed}"
        );
        writes.push(harness.calls(&["fence"]).len());
    }
    assert!(2 * writes[1] < writes[0], "{writes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_command_or_an_unhealthy_group_ends_a_shared_fence_between_two_stops() {
    let harness = with_four_empty_nodes();
    let (id, _task) = harness.start(Pace { parallel: 4, step: false }).await;
    while harness.stopped().is_empty() {
        sleep(Duration::from_millis(5)).await;
    }
    harness.send_command(&id, RunCommand::Pause).await;
    harness.wait_for_pause().await;
    assert_eq!((harness.stopped().len(), harness.ineligible()), (1, vec![]));

    let harness = with_four_empty_nodes();
    let first = harness.plan.moves[0].key.clone();
    harness.before("stop", move |nomad| {
        nomad.tasks_down =
            nomad.cluster().allocs().filter(|alloc| alloc.key != first).map(|alloc| alloc.id.clone()).collect();
    });
    let run = harness.start(Pace { parallel: 4, step: false }).await.1.await.unwrap();
    let first = &harness.plan.moves[0].key.job;
    assert!(
        harness.stopped().iter().all(|id| id.starts_with(&**first)) && harness.ineligible().is_empty(),
        "{}",
        summary_text(&run)
    );
}

#[tokio::test(start_paused = true)]
async fn acceptable_placements_reach_the_previewed_balance_whether_or_not_fences_are_shared() {
    let names = ["a", "b", "c", "d", "e", "f"];
    for (parallel, seed) in [1, 4].into_iter().cartesian_product(seeds(30)) {
        // This is the distribution that a rolling drain leaves under `binpack`.
        let mut hosts = names.iter().zip([8, 6, 6, 3, 1, 0]).flat_map(|(name, count)| vec![*name; count]).collect_vec();
        fastrand::Rng::with_seed(seed).shuffle(&mut hosts);
        let mut cluster = fixtures::cluster(names.map(node));
        for (job, hosts) in hosts.chunks(4).enumerate() {
            deploy(&mut cluster, service(&format!("job{job}"), 4, 480), hosts);
        }
        let harness = Harness::with_options(cluster, &options_for_goals(&[Goal::Stacking, Goal::Balance]));
        let run = harness.start(Pace { parallel, step: false }).await.1.await.unwrap();
        let has_missed =
            run.moves.iter().any(|record| record.placement().is_some_and(|placement| !placement.is_acceptable()));
        let [previewed, reached] =
            [harness.plan.after, run_report(&run).after.unwrap()].map(|metrics| metrics.outside_tolerance.unwrap());
        assert!(has_missed || reached <= previewed, "seed {seed}, {parallel} at once: {reached} for {previewed}");
    }
}

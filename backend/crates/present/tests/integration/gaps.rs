//! Tests how gaps are reported over time: the grace period, start times, garbage-collected failures, and problems
//! that remain at full coverage.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::coverage::STARTUP_GRACE_PERIOD;
use plimsoll_cluster::fixtures::{cluster, deploy, node, system};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{NodeListing, view};
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::{MatrixCellState, Page};
use plimsoll_shared::domain::{MissingSince, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageRoute;

use crate::{viewer, with_presenter};

fn agent_coverage(state: &RegionState) -> JobCoverage {
    with_presenter(state, |presenter| {
        presenter.job_coverage(&JobKey::new("default", "agent"), NodeListing::All).unwrap()
    })
}

/// Edits the cluster one minute later, and updates the gap history as a server would. `watched` means that
/// Plimsoll was connected at the time.
fn change_a_minute_later(state: &mut RegionState, watched: bool, edit: impl FnOnce(&mut Cluster)) {
    let old = state.analysis.take().unwrap();
    let new = state.analysis.insert(old.edit(edit));
    state.now = state.now + Duration::from_secs(60);
    state.gap_history.advance(&old, new, state.now, watched);
}

fn on_two_nodes(job: Job) -> Cluster {
    let mut cluster = cluster([node("a"), node("b")]);
    deploy(&mut cluster, job, &["a", "b"]);
    cluster
}

fn crash(cluster: &mut Cluster) {
    let event = |kind: &str, message: &str| TaskEvent { at: Timestamp(5), kind: kind.into(), message: message.into() };
    let last = event("Not Restarting", "Exceeded allowed attempts");
    let fault = Some(event("Terminated", "Exit Code: 3"));
    let failure = Some(Box::new(TaskFailure { task: "agent".into(), has_run: true, last, fault }));
    cluster.edit_alloc(&"agent-1".into(), |alloc| {
        alloc.status = AllocStatus::Failed;
        alloc.task_failure = failure;
    });
}

#[test]
fn a_failure_is_remembered_after_garbage_collection_until_a_new_allocation_is_placed() {
    let mut state = region_state(on_two_nodes(system("agent", 64)));
    change_a_minute_later(&mut state, true, crash);
    change_a_minute_later(&mut state, true, |cluster| cluster.remove_alloc(&"agent-1".into()));
    let gap = agent_coverage(&state).listed_nodes()[0].clone();
    assert_eq!((gap.since, gap.evaluable), (Some(MissingSince { at: Timestamp(60_000), exact: true }), true));
    insta::assert_snapshot!(gap.reasons.iter().map(|reason| &reason.message).join("\n"), @"b ran an allocation that failed and has since been garbage-collected. The last event of agent is “Not Restarting: Exceeded allowed attempts”, after “Terminated: Exit Code: 3”.");

    change_a_minute_later(&mut state, true, |cluster| deploy(cluster, system("agent", 64), &["a", "b"]));
    change_a_minute_later(&mut state, true, |cluster| cluster.remove_alloc(&"agent-1".into()));
    let gap = agent_coverage(&state).listed_nodes()[0].clone();
    assert_eq!((&*gap.reasons[0].label, gap.since.unwrap().at), ("fits now, not placed", Timestamp(240_000)));
}

#[test]
fn a_gap_whose_start_was_missed_is_dated_by_its_oldest_evidence() {
    let mut state = region_state(on_two_nodes(system("agent", 64)));
    change_a_minute_later(&mut state, false, crash);
    assert_eq!(agent_coverage(&state).listed_nodes()[0].since, Some(MissingSince { at: Timestamp(5), exact: false }));
}

#[test]
fn a_new_job_counts_as_starting_during_the_grace_period_and_only_where_it_fits() {
    let mut cluster = cluster([node("a"), Node { drivers: [].into(), ..node("b") }]);
    cluster.put_job(Job { submitted_at: Some(Timestamp(0)), ..system("agent", 64) });
    let new_job = region_state(cluster);
    let end = Timestamp(0) + STARTUP_GRACE_PERIOD;
    let job = agent_coverage(&new_job);
    assert_eq!(
        (&*job.headline, &*job.summary),
        ("0/2, 1 starting", "Missing from b. Starting on a; that may take 2 min.")
    );
    assert_eq!((job.evaluable, new_job.next_grace_expiry()), (false, Some(end)));

    let later = RegionState { now: end, ..new_job };
    let job = agent_coverage(&later);
    assert_eq!((&*job.headline, job.evaluable, later.next_grace_expiry()), ("0/2", true, None));
}

#[test]
fn full_coverage_still_reports_outdated_and_at_risk_nodes() {
    let mut cluster = on_two_nodes(system("agent", 4096));
    assert_eq!(
        agent_coverage(&region_state(cluster.clone())).tone,
        Status::Good,
        "an allocation does not block its own replacement"
    );
    cluster.put_job(Job { version: 1, ..system("agent", 4096) });
    cluster.edit_alloc(&"agent-0".into(), |alloc| alloc.job_version = Some(1));
    cluster.put_node(Node { drivers: [].into(), ..node("a") });
    let job = agent_coverage(&region_state(cluster));
    assert_eq!((&*job.headline, job.tone), ("2/2, 1 outdated, 1 at risk", Status::Warning));
    assert_eq!(job.summary, "Older than version 1 on b. If it stopped on a, Nomad could not place it there again.");
}

#[test]
fn a_periodic_sysbatch_job_has_the_coverage_of_its_newest_launch() {
    let parent = Job { kind: JobKind::Sysbatch, is_parent: true, ..system("agent", 64) };
    let launch = |name, at| Job {
        kind: JobKind::Sysbatch,
        parent: Some("agent".into()),
        submitted_at: Some(Timestamp(at)),
        ..system(name, 64)
    };
    let mut cluster = on_two_nodes(launch("new", -1_000_000));
    [parent, launch("old", -2_000_000)].into_iter().for_each(|job| cluster.put_job(job));
    cluster.edit_alloc(&"new-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    let state = region_state(cluster);
    let job = agent_coverage(&state);
    assert_eq!((&*job.key.job, &*job.headline, &*job.summary), ("new", "1/2", "Still running on b."));
    let report = with_presenter(&state, |presenter| presenter.coverage_report(NodeListing::None));
    assert_eq!((report.jobs.len(), report.sysbatch.len()), (0, 1));
}

#[test]
fn a_node_with_gaps_is_the_first_column_and_the_rest_share_one() {
    let columns = |count: usize| {
        let names = (0..count).map(|number| format!("n{number:03}")).collect_vec();
        let mut cluster =
            cluster(names.iter().map(|name| node(name)).chain([Node { drivers: [].into(), ..node("broken") }]));
        ["a", "b"].into_iter().for_each(|job| deploy(&mut cluster, system(job, 64), &names));
        let Page::Coverage(page) =
            view(&region_state(cluster), &viewer(), &PageRoute::Coverage.into(), &PlanOptions::default()).0.page
        else {
            panic!("another page")
        };
        let gap = (MatrixCellState::Missing, "no docker driver".to_owned());
        assert!(page.matrix.rows.iter().map(|row| &row.cells[0]).eq([&gap, &gap]));
        page.matrix.columns.into_iter().map(|column| (column.names[0].clone(), column.nodes)).collect_vec()
    };
    assert_eq!(columns(2), [("broken".into(), 1), ("n000".into(), 2)]);
    assert_eq!(columns(200), [("broken".into(), 1), ("n000".into(), 200)]);
}

#[test]
fn a_node_event_starts_a_grace_period_only_if_it_triggers_a_placement() {
    let reason_label = |edit: fn(&mut Cluster)| {
        let event = NodeEvent { index: 1, at: Timestamp(0), kind: NodeEventKind::Other, message: String::new() };
        let mut cluster = cluster([node("a"), Node { events: vec![event], ..node("b") }]);
        deploy(&mut cluster, system("agent", 64), &["a"]);
        edit(&mut cluster);
        agent_coverage(&region_state(cluster)).listed_nodes()[0].reasons[0].label.clone()
    };
    let stuck: fn(&mut Cluster) = |cluster| {
        deploy(cluster, system("agent", 64), &["a", "b"]);
        let long_ago = Some(Timestamp(-1_000_000));
        cluster.edit_alloc(&"agent-1".into(), |alloc| {
            alloc.status = AllocStatus::Pending;
            alloc.created_at = long_ago;
        });
    };
    assert_eq!([reason_label(|_| ()), reason_label(stuck)], ["starting", "stuck pending"]);
    assert_eq!(
        reason_label(|cluster| Arc::make_mut(&mut cluster.region_info).scheduler =
            Some(SchedulerConfiguration { paused: true, ..SchedulerConfiguration::default() })),
        "scheduler paused"
    );
    let as_sysbatch: fn(&mut Cluster) = |cluster| {
        cluster.put_job(Job { kind: JobKind::Sysbatch, ..system("agent", 64) });
        cluster.edit_alloc(&"agent-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    };
    assert_eq!(reason_label(as_sysbatch), "no record of a run");
}

//! Tests how gaps are reported over time: the grace period, start times, garbage-collected failures, and problems
//! that remain at full coverage.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::coverage::GRACE;
use plimsoll_cluster::fixtures::{cluster, deploy, node, system};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_present::fixtures::situation;
use plimsoll_present::{Listing, view};
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::{Page, Spot};
use plimsoll_shared::domain::{Since, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::Place;

use crate::{present, viewer};

fn agent(situation: &Situation) -> JobCoverage {
    present(situation, |it| it.job_coverage(&JobKey::new("default", "agent"), Listing::All).unwrap())
}

/// Edits the cluster one minute later, and updates the gap history as a server would.
fn change(situation: &mut Situation, watched: bool, edit: impl FnOnce(&mut Cluster)) {
    let old = situation.analysis.take().unwrap();
    let new = situation.analysis.insert(old.edit(edit));
    situation.now = situation.now + Duration::from_secs(60);
    situation.history = situation.history.advance(&old, new, situation.now, watched);
}

fn on_two_nodes(job: Job) -> Cluster {
    let mut cluster = cluster([node("a"), node("b")]);
    deploy(&mut cluster, job, &["a", "b"]);
    cluster
}

fn crash(cluster: &mut Cluster) {
    let event = |kind: &str, message: &str| TaskEvent { at: Timestamp(5), kind: kind.into(), message: message.into() };
    let (last, fault) =
        (event("Not Restarting", "Exceeded allowed attempts"), Some(event("Terminated", "Exit Code: 3")));
    let trouble = Some(Box::new(Trouble { task: "agent".into(), has_run: true, last, fault }));
    cluster.edit_alloc(&"agent-1".into(), |copy| (copy.status, copy.trouble) = (AllocStatus::Failed, trouble));
}

#[test]
fn a_failure_outlives_its_allocation_until_a_new_copy_comes() {
    let mut now = situation(on_two_nodes(system("agent", 64)));
    change(&mut now, true, crash);
    change(&mut now, true, |cluster| cluster.remove_alloc(&"agent-1".into()));
    let gap = agent(&now).listed()[0].clone();
    assert_eq!((gap.since, gap.evaluable), (Some(Since { at: Timestamp(60_000), exact: true }), true));
    insta::assert_snapshot!(gap.reasons.iter().map(|reason| &reason.message).join("\n"), @"b ran an allocation that failed and has since been garbage-collected. The last event of agent is “Not Restarting: Exceeded allowed attempts”, after “Terminated: Exit Code: 3”.");

    change(&mut now, true, |cluster| deploy(cluster, system("agent", 64), &["a", "b"]));
    change(&mut now, true, |cluster| cluster.remove_alloc(&"agent-1".into()));
    let gap = agent(&now).listed()[0].clone();
    assert_eq!((&*gap.reasons[0].label, gap.since.unwrap().at), ("fits now, not placed", Timestamp(240_000)));
}

#[test]
fn a_gap_that_opened_unseen_is_at_least_as_old_as_its_evidence() {
    let mut now = situation(on_two_nodes(system("agent", 64)));
    change(&mut now, false, crash);
    assert_eq!(agent(&now).listed()[0].since, Some(Since { at: Timestamp(5), exact: false }));
}

#[test]
fn a_fresh_job_is_starting_for_a_stated_time_and_only_where_nothing_is_in_its_way() {
    let mut cluster = cluster([node("a"), Node { drivers: [].into(), ..node("b") }]);
    cluster.put_job(Job { submitted_at: Some(Timestamp(0)), ..system("agent", 64) });
    let (fresh, end) = (situation(cluster), Timestamp(0) + GRACE);
    let job = agent(&fresh);
    assert_eq!(
        (&*job.headline, &*job.summary),
        ("0/2, 1 starting", "Missing from b. Starting on a; that may take 2 min.")
    );
    assert_eq!((job.evaluable, fresh.next_rewording()), (false, Some(end)));

    let later = Situation { now: end, ..fresh };
    let job = agent(&later);
    assert_eq!((&*job.headline, job.evaluable, later.next_rewording()), ("0/2", true, None));
}

#[test]
fn whole_coverage_owns_up_to_old_versions_and_to_nodes_that_would_not_take_the_job_again() {
    let mut cluster = on_two_nodes(system("agent", 4096));
    assert_eq!(agent(&situation(cluster.clone())).tone, Tone::Good, "an allocation does not block its own replacement");
    cluster.put_job(Job { version: 1, ..system("agent", 4096) });
    cluster.edit_alloc(&"agent-0".into(), |copy| copy.job_version = Some(1));
    cluster.put_node(Node { drivers: [].into(), ..node("a") });
    let job = agent(&situation(cluster));
    assert_eq!((&*job.headline, job.tone), ("2/2, 1 outdated, 1 at risk", Tone::Warning));
    assert_eq!(job.summary, "Older than version 1 on b. If it stopped on a, Nomad could not place it there again.");
}

#[test]
fn a_periodic_sysbatch_job_is_judged_by_whether_its_newest_launch_completed() {
    let parent = Job { kind: JobKind::Sysbatch, launches: true, ..system("agent", 64) };
    let launch = |name, at| Job {
        kind: JobKind::Sysbatch,
        parent: Some("agent".into()),
        submitted_at: Some(Timestamp(at)),
        ..system(name, 64)
    };
    let mut cluster = on_two_nodes(launch("new", -1_000_000));
    [parent, launch("old", -2_000_000)].into_iter().for_each(|job| cluster.put_job(job));
    cluster.edit_alloc(&"new-0".into(), |copy| copy.status = AllocStatus::Complete);
    let now = situation(cluster);
    let job = agent(&now);
    assert_eq!((&*job.key.job, &*job.headline, &*job.summary), ("new", "1/2", "Still running on b."));
    let report = present(&now, |it| it.coverage_report(Listing::None));
    assert_eq!((report.jobs.len(), report.sysbatch.len()), (0, 1));
}

#[test]
fn a_sick_node_is_the_first_column_and_in_a_large_region_the_rest_share_one() {
    let columns = |count: usize| {
        let names = (0..count).map(|number| format!("n{number:03}")).collect_vec();
        let mut cluster =
            cluster(names.iter().map(|name| node(name)).chain([Node { drivers: [].into(), ..node("sick") }]));
        ["a", "b"].into_iter().for_each(|job| deploy(&mut cluster, system(job, 64), &names));
        let Page::Coverage(page) =
            view(&situation(cluster), &viewer(), &Place::Coverage.into(), &Options::default()).0.page
        else {
            panic!("another page")
        };
        let sick = (Spot::Missing, "no docker driver".to_owned());
        assert!(page.matrix.rows.iter().map(|row| &row.spots[0]).eq([&sick, &sick]));
        page.matrix.columns.into_iter().map(|column| (column.names[0].clone(), column.nodes)).collect_vec()
    };
    assert_eq!(columns(2), [("sick".into(), 1), ("n000".into(), 1), ("n001".into(), 1)]);
    assert_eq!(columns(200), [("sick".into(), 1), ("n000".into(), 200)]);
}

#[test]
fn a_nodes_news_gives_grace_only_where_it_brings_on_a_placement() {
    let starting = |edit: fn(&mut Cluster)| {
        let news = NodeEvent { index: 1, at: Timestamp(0), kind: NodeEventKind::Other, message: String::new() };
        let mut cluster = cluster([node("a"), Node { events: vec![news], ..node("b") }]);
        deploy(&mut cluster, system("agent", 64), &["a"]);
        edit(&mut cluster);
        agent(&situation(cluster)).listed()[0].reasons[0].label.clone()
    };
    let stuck: fn(&mut Cluster) = |cluster| {
        deploy(cluster, system("agent", 64), &["a", "b"]);
        let long_ago = Some(Timestamp(-1_000_000));
        cluster.edit_alloc(&"agent-1".into(), |copy| (copy.status, copy.created_at) = (AllocStatus::Pending, long_ago));
    };
    assert_eq!([starting(|_| ()), starting(stuck)], ["starting", "stuck pending"]);
    assert_eq!(
        starting(|cluster| Arc::make_mut(&mut cluster.facts).scheduler =
            Some(Scheduler { paused: true, ..Scheduler::default() })),
        "scheduler paused"
    );
    let once: fn(&mut Cluster) = |cluster| {
        cluster.put_job(Job { kind: JobKind::Sysbatch, ..system("agent", 64) });
        cluster.edit_alloc(&"agent-0".into(), |copy| copy.status = AllocStatus::Complete);
    };
    assert_eq!(starting(once), "no record of a run");
}

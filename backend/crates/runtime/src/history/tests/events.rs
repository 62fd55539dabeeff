//! Tests which events a change makes, and that a restart neither repeats nor misses one.

use plimsoll_engine::maintenance::Maintenance;
use plimsoll_engine::run::{Phase, Run};
use plimsoll_shared::api::{FindingCause, FindingKind};

use super::*;

const ALL_BUT_FINDINGS: &str = "gap,node,job,run,maintenance,scheduler";

fn add_event(cluster: &mut Cluster, name: &str, at: Timestamp, kind: NodeEventKind, message: &str) {
    edit_node(cluster, name, |node| {
        let index = node.events.last().map_or(10, |last| last.index + 10);
        node.events.push(NodeEvent { index, at, kind, message: message.to_owned() });
        node.events.drain(..node.events.len().saturating_sub(Node::MAX_EVENTS));
    });
}

/// Drains `b` onto `a`, and makes it eligible again.
pub(super) async fn drain(server: &mut Server) {
    let now = server.now();
    let start = |cluster: &mut Cluster| {
        edit_node(cluster, "b", |node| (node.draining, node.eligible) = (true, false));
        add_event(cluster, "b", now, NodeEventKind::Drain, "Node drain strategy set");
    };
    server.change(10, start).await;
    let finish = |cluster: &mut Cluster| {
        let leaving = cluster.allocs_on(&"b".into()).filter(|alloc| &*alloc.key.job != "agent").cloned().collect_vec();
        for old in leaving.iter().map(|alloc| Alloc::clone(alloc)) {
            let id = (&format!("{}'", old.id)).into();
            let new = Alloc { id, node: "a".into(), create_index: 15, created_at: Some(now), ..old.clone() };
            cluster.put_alloc(Alloc { next: Some(new.id.clone()), migrating: true, ..old.clone() });
            cluster.edit_alloc(&old.id, stop);
            cluster.put_alloc(new);
        }
        edit_node(cluster, "b", |node| node.draining = false);
        add_event(cluster, "b", now, NodeEventKind::Drain, "Node drain complete");
    };
    server.change(10, finish).await;
    let reopen = |cluster: &mut Cluster| {
        edit_node(cluster, "b", |node| node.eligible = true);
        add_event(cluster, "b", now, NodeEventKind::Eligible, "Node marked as eligible for scheduling");
    };
    server.change(10, reopen).await;
}

/// Plays a run that starts and ends, and a maintenance that has paused.
pub(super) async fn run_and_maintain(server: &mut Server) {
    let written = WriteIndex { index: 1, at: server.now() };
    let mut ended = Run::from_journal(include_str!("../../../fixtures/journal-2.json"), written).unwrap();
    ended.started_at = server.now();
    let mut running = ended.clone();
    running.phase = Phase::Deciding;
    running.ending = None;
    running.revision -= 1;
    server.region.put_run(&running);
    server.wait(5).await;
    ended.since = server.now();
    server.region.put_run(&ended);
    server.wait(5).await;
    let mut paused = Maintenance::from_record(include_str!("../../../fixtures/maintenance-1.json"), written).unwrap();
    paused.started_at = server.now();
    server.region.put_maintenance(&paused);
    server.wait(5).await;
}

#[tokio::test(start_paused = true)]
async fn each_change_has_one_event_and_the_first_state_has_none() {
    let mut server = Server::start(small_cluster());
    assert_eq!(server.messages(ALL_BUT_FINDINGS), [""; 0]);
    drain(&mut server).await;
    let web = JobKey::new("default", "web");
    let changes: [&dyn Fn(&mut Cluster); 11] = [
        &|cluster| edit_node(cluster, "c", |node| node.status = NodeStatus::Down),
        &|cluster| edit_node(cluster, "c", |node| node.status = NodeStatus::Ready),
        &|cluster| edit_node(cluster, "c", |node| node.eligible = false),
        &|cluster| drop(cluster.nodes.remove(&NodeId::from("c"))),
        &|cluster| edit_job(cluster, &web, |job| job.version = 1),
        &|cluster| edit_job(cluster, &web, |job| job.stable = false),
        &|cluster| edit_job(cluster, &web, |job| (job.version, job.groups[0].count) = (2, 5)),
        &|cluster| edit_job(cluster, &web, |job| job.stopped = true),
        &|cluster| drop(cluster.jobs.remove(&web)),
        &|cluster| cluster.put_job(Job { parent: Some("report".into()), ..service("report/periodic-1", 0, 1) }),
        &|cluster| Arc::make_mut(&mut cluster.region_info).scheduler.as_mut().unwrap().algorithm = Algorithm::Spread,
    ];
    for change in changes {
        server.change(10, change).await;
    }
    run_and_maintain(&mut server).await;
    insta::assert_snapshot!(server.messages(ALL_BUT_FINDINGS).join("\n"));
}

#[tokio::test(start_paused = true)]
async fn a_finding_has_an_event_when_it_appears_and_when_it_clears() {
    let mut server = Server::start(small_cluster());
    let set_status = |status| move |cluster: &mut Cluster| cluster.edit_alloc(&"web-0".into(), |it| it.status = status);
    server.change(10, set_status(AllocStatus::Failed)).await;
    server.wait(60).await;
    let mut server = server.restart(10, |_, _| {}).await;
    // It crashes again and again before it stays up.
    for status in [AllocStatus::Running, AllocStatus::Failed].repeat(3).into_iter().chain([AllocStatus::Running]) {
        server.change(10, set_status(status)).await;
    }
    server.wait(120).await;
    assert_eq!(server.messages("finding"), ["web is below its count.", "web is no longer below its count."]);
}

#[tokio::test(start_paused = true)]
async fn a_gap_outlasts_a_restart_and_one_that_closed_meanwhile_says_so() {
    let mut server = Server::start(small_cluster());
    let opened_at = server.open_gap("shop/sale").await;
    let server = server.restart(60, |_, _| {}).await;
    let state = server.region.state();
    let agent = JobKey::new("default", "agent");
    let verdict = state.analysis.as_ref().unwrap().coverage(&agent).unwrap().of_node(&"c".into()).unwrap();
    let since = state.gap_history.since(&agent, &"c".into(), verdict).unwrap();
    assert_eq!((since.at, since.exact), (opened_at, true));
    drop(state);

    let server = server.restart(60, |cluster, _| *cluster = small_cluster()).await;
    let query = EventsQuery { kind: vec!["gap".to_owned()], ..EventsQuery::default() };
    let events = server.events_for(&operator(), &query).unwrap().events;
    let events = events.iter().map(|event| (event.kind.into_str(), event.at, event.exact)).collect_vec();
    assert_eq!(events, [("gap_closed", server.now(), false), ("gap_opened", opened_at, true)]);
}

#[tokio::test(start_paused = true)]
async fn a_fence_whose_journal_has_not_arrived_does_not_end_a_gap_but_lasting_ineligibility_does() {
    let mut server = Server::start(small_cluster());
    server.open_gap("sale").await;
    let set_eligible = |eligible| move |cluster: &mut Cluster| edit_node(cluster, "c", |node| node.eligible = eligible);
    server.change(60, set_eligible(false)).await;
    server.change(1, set_eligible(true)).await;
    server.change(119, set_eligible(false)).await;
    assert_eq!(server.messages("gap").len(), 1);
    server.wait(60).await;
    let ended = "The gap of agent on c ended at 02:04 UTC, after 3 min. The node is ineligible, \
                 so the job is not expected there.";
    assert_eq!(server.messages("gap")[1..], [ended]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_is_one_gap_that_ends_when_the_job_last_started() {
    let mut server = Server::start(small_cluster());
    let set_status =
        |status| move |cluster: &mut Cluster| cluster.edit_alloc(&"agent-2".into(), |it| it.status = status);
    for status in [AllocStatus::Failed, AllocStatus::Running].repeat(5) {
        server.change(20, set_status(status)).await;
    }
    let headline = |server: &Server| match server.view("/history/gaps/default/agent/c").page {
        Page::Gap(page) => page.answer.headline,
        other => panic!("{other:?}"),
    };
    assert_eq!(headline(&server), "The gap of agent on c seems to have ended");
    server.wait(60).await;
    assert_eq!(headline(&server), "agent was missing from c for 3 min");
    let ended = "agent has been running on c since 02:03 UTC, after 3 min. Nomad started it.";
    assert_eq!(server.messages("gap"), ["agent went missing from c: its allocation failed.", ended]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_whose_node_fails_is_not_said_to_be_running() {
    let mut server = Server::start(small_cluster());
    for status in [AllocStatus::Failed, AllocStatus::Running] {
        server.change(20, |cluster| cluster.edit_alloc(&"agent-2".into(), |it| it.status = status)).await;
    }
    server.change(20, |cluster| edit_node(cluster, "c", |node| node.status = NodeStatus::Down)).await;
    server.wait(120).await;
    let [_, ended] = &server.messages("gap")[..] else { panic!("not two events") };
    assert!(ended.contains("The node is down"), "{ended}");
}

#[tokio::test(start_paused = true)]
async fn a_gap_names_the_jobs_that_made_the_difference_and_not_the_small_ones_around_them() {
    let mut server = Server::start(small_cluster());
    let arrive = |job: Job, at| {
        move |cluster: &mut Cluster| {
            let id = (&format!("{}-0", job.key.job)).into();
            deploy(cluster, job, &["c"]);
            cluster.edit_alloc(&id, |alloc| alloc.created_at = Some(at));
        }
    };
    server.change(10, arrive(service("sale", 1, 2_400), START + Duration::from_secs(10))).await;
    server.change(10, arrive(service("tiny", 1, 20), START + Duration::from_secs(20))).await;
    let crowd_out = |cluster: &mut Cluster| {
        cluster.edit_alloc(&"agent-2".into(), stop);
        arrive(system("logs", 1_000), START + Duration::from_secs(30))(cluster);
    };
    server.change(10, crowd_out).await;
    server.change(10, |cluster| cluster.edit_alloc(&"sale-0".into(), stop)).await;
    server.change(10, |cluster| cluster.edit_alloc(&"tiny-0".into(), stop)).await;
    server.change(10, |cluster| deploy(cluster, system("agent", 1_024), &["a", "b", "c"])).await;
    let of_agent = server.messages("gap").into_iter().filter(|message| message.starts_with("agent")).collect_vec();
    let opened = "agent went missing from c: 348 MB short of memory. sale v0 took 2,400 MB at 02:00 UTC.";
    assert_eq!(of_agent, [opened, "agent is running on c, after 30 s. sale had left the node."]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_has_just_arrived_is_not_blamed_for_a_gap_that_would_be_there_without_it() {
    let mut server = Server::start(small_cluster());
    let arrive = |cluster: &mut Cluster| {
        deploy(cluster, service("tiny", 1, 20), &["c"]);
        cluster.edit_alloc(&"tiny-0".into(), |alloc| alloc.created_at = Some(START));
        cluster.put_job(system("huge", 9_000));
    };
    server.change(10, arrive).await;
    server.wait(300).await;
    let messages = server.messages("gap");
    assert!(messages.len() == 3 && messages.iter().all(|message| !message.contains("tiny")), "{messages:?}");
}

#[tokio::test(start_paused = true)]
async fn a_system_job_that_is_only_starting_on_a_new_node_opens_no_gap() {
    let mut server = Server::start(small_cluster());
    server.wait(10).await;
    let at = server.now();
    let join = |cluster: &mut Cluster| {
        cluster.put_node(node("d"));
        add_event(cluster, "d", at, NodeEventKind::Other, "Node registered");
    };
    server.change(0, join).await;
    server.change(3, |cluster| deploy(cluster, system("agent", 1_024), &["a", "b", "c", "d"])).await;
    server.wait(300).await;
    assert_eq!(server.messages(ALL_BUT_FINDINGS), ["d joined the cluster."]);
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_an_imbalance_outlasts_nomads_ten_events_its_garbage_collection_and_a_restart() {
    let mut cluster = with_server(cluster(["a", "b"].map(node)), "server-1");
    Arc::make_mut(&mut cluster.region_info).scheduler.as_mut().unwrap().algorithm = Algorithm::Spread;
    for job in ["api", "mail", "queue", "web"] {
        deploy(&mut cluster, service(job, 2, 410), &["a", "b"]);
    }
    let mut server = Server::start(cluster);
    drain(&mut server).await;
    let cause = |server: &Server| {
        let Page::Overview(page) = server.view("/").page else { panic!() };
        let finding = page.diagnosis.findings.iter().find(|finding| finding.kind == FindingKind::Imbalance).unwrap();
        (finding.cause, finding.message.clone())
    };
    let at_first = cause(&server);
    assert_eq!(at_first.0, Some(FindingCause::Drain));

    for kind in [NodeEventKind::Ineligible, NodeEventKind::Eligible].repeat(6) {
        let now = server.now();
        server.change(1, |cluster| add_event(cluster, "b", now, kind, "marked")).await;
    }
    let collect_garbage = |cluster: &mut Cluster| {
        let dead = cluster.allocs().filter(|alloc| !alloc.is_live()).map(|alloc| alloc.id.clone()).collect_vec();
        dead.iter().for_each(|id| cluster.remove_alloc(id));
    };
    server.change(10, collect_garbage).await;
    let server = server.restart(10, |_, _| {}).await;
    assert_eq!(cause(&server), at_first);
    assert_ne!(cause(&Server::start(server.cluster.clone())).0, at_first.0);
}

//! Tests of a drain, and of the return to service.

use plimsoll_cluster::model::GroupFeature;

use super::*;

fn drain() -> MaintenanceOptions {
    start_first(MaintenanceKind::Drain)
}

fn stop_first() -> MaintenanceOptions {
    MaintenanceOptions { kind: MaintenanceKind::Drain, ..MaintenanceOptions::default() }
}

#[tokio::test(start_paused = true)]
async fn start_first_empties_a_node_with_no_dip_and_recovery_leaves_it_ineligible() {
    let harness = Harness::for_maintenance(three_nodes());
    let shortfalls = harness.watch_shortfalls();
    let options = MaintenanceOptions { reason: "new disk".to_owned(), ..drain() };
    let (id, task) = harness.begin(&["a"], options, Takeover::Server).await;
    assert_eq!(harness.answer(&finish(task).await), "Drained a. a is ineligible, until returned to service.");
    assert_eq!((shortfalls(), harness.calls(&NODE_WRITES)), (vec![], vec!["fence", "drain"]));
    assert_eq!(harness.hosts("agent"), ["b", "c"]);

    let _server = harness.spawn_server_tasks();
    sleep(Duration::from_secs(600)).await;
    assert_eq!(
        (harness.recover().await.len(), harness.ineligible(), harness.pinned()),
        (0, vec!["a".to_owned()], vec![])
    );
    let mark = harness.with_nomad(|nomad| nomad.cluster().nodes[&NodeId::from("a")].drain_mark().cloned()).unwrap();
    assert_eq!((mark.maintenance, &mark.by[..], &mark.reason[..]), (id, "ana", "new disk"));

    harness.executor.return_to_service("a".to_owned(), "ben".to_owned()).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    assert_eq!((harness.ineligible().len(), harness.hosts("agent").len()), (0, 3));
}

#[tokio::test(start_paused = true)]
async fn without_consent_nothing_is_written_and_with_it_only_that_risk_is_taken() {
    let harness = Harness::for_maintenance(three_nodes());
    let shortfalls = harness.watch_shortfalls();
    let refused =
        harness.executor.start_maintenance(harness.request(&["a"], stop_first()), "ana".to_owned(), Takeover::Server);
    assert!(refused.await.unwrap_err().to_string().contains("a cannot be drained with this consent"));
    assert_eq!(harness.calls(&[&NODE_WRITES[..], &["write_journal"]].concat()), NONE);

    let (_, task) = harness.begin(&["a"], with_downtime(stop_first()), Takeover::Server).await;
    let mut log = maintenance_report(&finish(task).await, None, harness.clock.now()).log.into_iter();
    assert!(
        log.any(|line| line.text == "Leaving single.single[0] and web.web[0] to Nomad's drain, which stops first.")
    );
    assert_eq!(shortfalls(), [("single".to_owned(), 1), ("web".to_owned(), 1)]);
    assert_eq!(
        (harness.calls(&PIN_WRITES).len(), harness.hosts("web").len(), harness.hosts("single").len()),
        (0, 3, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_allocation_that_arrives_after_the_approval_needs_consent_too() {
    let harness = Harness::for_maintenance(three_nodes());
    let mut late = service("late", 1, 100);
    late.groups[0].features = [GroupFeature::StickyDisk].into();
    harness.before("fence", move |nomad| nomad.edit(|cluster| deploy(cluster, late, &["a"])));
    let (id, task) = harness.begin(&["a"], with_downtime(drain()), Takeover::Server).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.contains("late.late[0] on a needs consent: it has data on the node"), "{answer}");
    assert_eq!(harness.stopped(), NONE);

    assert!(finish(harness.tell(&id, resume_despite("late")).await.unwrap()).await.is_over());
    assert_ne!(harness.hosts("late"), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_is_unhealthy_pauses_the_drain_before_anything_stops() {
    let harness = Harness::for_maintenance(three_nodes());
    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = true);
    let shortfalls = harness.watch_shortfalls();
    let (id, task) = harness.begin(&["a"], with_downtime(drain()), Takeover::Server).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.starts_with("The drain is paused. Cause: its run has ended early"), "{answer}");
    assert_eq!((shortfalls(), harness.pinned(), harness.calls(&["drain"])), (vec![], vec![], vec![]));

    let stopped = finish(harness.tell(&id, MaintenanceCommand::Stop).await.unwrap()).await;
    assert_eq!((stopped.is_over(), harness.ineligible()), (true, vec!["a".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_nomad_does_not_complete_is_forced_once_only_system_jobs_are_left() {
    let harness = Harness::for_maintenance(three_nodes());
    harness.with_nomad(|nomad| nomad.faults.drains_never_complete = true);
    let shortfalls = harness.watch_shortfalls();
    let (_, task) = harness.begin(&["a"], drain(), Takeover::Server).await;
    assert!(finish(task).await.is_over());
    assert_eq!((shortfalls(), harness.calls(&NODE_WRITES)), (vec![], vec!["fence", "drain", "force"]));
}

fn with_batch() -> Harness {
    let mut cluster = three_nodes();
    deploy(&mut cluster, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]);
    Harness::for_maintenance(cluster)
}

#[tokio::test(start_paused = true)]
async fn batch_work_is_waited_for_until_the_deadline() {
    let harness = with_batch();
    let (_, task) = harness.begin(&["a"], with_downtime(drain()), Takeover::Server).await;
    sleep(Duration::from_secs(3_500)).await;
    assert_eq!((harness.hosts("report"), harness.calls(&["drain", "force"])), (vec!["a".to_owned()], vec!["drain"]));
    assert!(finish(task).await.is_over());
    assert_eq!((harness.hosts("report"), harness.calls(&["force"])), (vec![], vec!["force"]));
}

#[tokio::test(start_paused = true)]
async fn without_consent_the_deadline_pauses_a_maintenance_and_kills_nothing() {
    let harness = with_batch();
    let (id, task) = harness.begin(&["a"], rolling(), harness.rebooting()).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.contains("the batch allocation report.report[0] is still running on a"), "{answer}");
    assert_eq!(harness.hosts("report"), ["a"]);
    assert!(finish(harness.tell(&id, resume_despite("report")).await.unwrap()).await.is_over());
    assert_eq!(harness.ineligible(), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_stop_cancels_the_drain_and_makes_no_node_eligible() {
    let harness = with_batch();
    let (id, task) = harness.begin(&["a"], with_downtime(drain()), Takeover::Server).await;
    harness.wait_until(|nomad| nomad.cluster().nodes[&NodeId::from("a")].draining).await;
    harness.tell(&id, MaintenanceCommand::Stop).await;
    assert!(finish(task).await.is_over());
    assert_eq!(harness.calls(&NODE_WRITES), ["fence", "drain", "cancel_drain"]);
    assert_eq!([harness.hosts("report"), harness.hosts("agent")[..1].to_vec(), harness.ineligible()], [["a"]; 3]);
}

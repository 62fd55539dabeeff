//! Tests of a rolling maintenance: its hand-overs, its pace, and what pauses it.

use super::*;

#[tokio::test(start_paused = true)]
async fn only_the_service_on_a_host_volume_is_ever_down_and_the_cluster_ends_balanced() {
    let mut cluster = small_cluster(["a", "b", "c", "d"].map(node));
    add_database(&mut cluster, "b");
    let harness = Harness::for_maintenance(cluster);
    let shortfalls = harness.watch_shortfalls();
    let (_, task) = harness.begin(&[], with_downtime(rolling()), harness.rebooting()).await;
    assert_eq!(
        harness.answer(&finish(task).await),
        "The maintenance of 4 nodes is done. Each has returned to service."
    );
    assert_eq!(shortfalls(), [("db".to_owned(), 1)]);
    assert_eq!([harness.hosts("agent"), harness.hosts("web")], [["a", "b", "c", "d"]; 2]);
    assert_eq!((harness.hosts("db"), harness.ineligible(), harness.pinned()), (vec!["b".to_owned()], vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_needs_consent_is_left_for_last() {
    let mut cluster = three_nodes();
    add_database(&mut cluster, "a");
    let harness = Harness::for_maintenance(cluster);
    let (id, task) = harness.begin(&[], rolling(), harness.rebooting()).await;
    let answer = harness.answer(&finish(task).await);
    assert!(
        answer.starts_with("The maintenance is paused after 2 of 3 nodes. Cause: db.db[0] on a needs consent"),
        "{answer}"
    );
    assert_eq!(harness.ineligible(), NONE);
    assert_eq!(finish(harness.tell(&id, resume_despite("db")).await.unwrap()).await.done, [1, 2, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_node_is_made_eligible_only_once_it_is_said_to_be_done_and_has_stayed_ready() {
    let harness = Harness::for_maintenance(three_nodes());
    let (id, task) = harness.begin(&["a"], rolling(), Takeover::Server).await;
    let early = harness.replica().command_maintenance(id.clone(), done("a"), "ben".to_owned(), Takeover::Server).await;
    assert!(early.unwrap_err().to_string().contains("a has not been handed over"));
    harness.wait_for_hand_over(&id, "a").await;
    sleep(Duration::from_secs(3_600)).await;
    let refused = harness.replica().return_to_service("a".to_owned(), "ben".to_owned()).await;
    assert!(refused.unwrap_err().to_string().contains("is working on a"));

    // The operator's script has ended, and the reboot that it began comes a little later.
    harness.tell(&id, done("a")).await;
    sleep(Duration::from_secs(30)).await;
    assert_eq!(harness.ineligible(), ["a"]);
    reboot(harness.nomad.clone(), "a".into()).await.unwrap();
    assert!(finish(task).await.is_over());
    assert_eq!(harness.hosts("agent"), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_returns_pauses_it_before_the_next_is_touched() {
    let harness = Harness::for_maintenance(three_nodes());
    let (id, task) = harness.begin(&[], rolling(), Takeover::Server).await;
    harness.wait_for_hand_over(&id, "a").await;
    harness.with_nomad(|nomad| nomad.set_up(&"a".into(), false));
    harness.tell(&id, done("a")).await;
    assert_eq!(
        harness.answer(&finish(task).await),
        "The maintenance is paused after 0 of 3 nodes. Cause: a has not come back. Start its client and resume, or \
         skip it."
    );
    assert_eq!(harness.calls(&NODE_WRITES), ["fence", "drain"]);

    harness.tell(&id, skip("a")).await;
    let ended = finish(harness.tell(&id, RESUME).await.unwrap()).await;
    assert_eq!(harness.answer(&ended), "The maintenance has ended after 2 of 3 nodes. Skipped: a.");
    assert_eq!(harness.ineligible(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_command_pauses_it_and_runs_again_after_a_resume() {
    let harness = Harness::for_maintenance(three_nodes());
    let failing = Takeover::CommandLine(Some(Arc::new(|_| async { Err("exited with the code 7".to_owned()) }.boxed())));
    let (id, task) = harness.begin(&["a"], rolling(), failing).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.contains("the hand-over command for a exited with the code 7"), "{answer}");
    assert_eq!(harness.ineligible(), ["a"]);
    assert_eq!(finish(harness.tell(&id, RESUME).await.unwrap()).await.done, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_system_job_that_does_not_come_back_pauses_it() {
    let harness = Harness::for_maintenance(three_nodes());
    let (id, task) = harness.begin(&[], rolling(), Takeover::Server).await;
    harness.wait_for_hand_over(&id, "a").await;
    harness.with_nomad(|nomad| {
        let mut broken = Node::clone(&nomad.cluster().nodes[&NodeId::from("a")]);
        broken.drivers.values_mut().for_each(|driver| driver.healthy = false);
        nomad.edit(|cluster| cluster.put_node(broken));
    });
    harness.tell(&id, done("a")).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.contains("agent is not running on a yet"), "{answer}");
    assert_eq!(harness.calls(&NODE_WRITES), ["fence", "drain", "make_eligible"]);
}

/// The sets of nodes that were out of service together.
async fn rounds(cluster: Cluster) -> Vec<String> {
    let harness = Harness::for_maintenance(cluster);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let recorded = seen.clone();
    harness.intercept(move |name, _, nomad| {
        let ineligible = nomad.cluster().nodes.values().filter(|node| !node.eligible);
        recorded.lock().unwrap().extend((name == "drain").then(|| ineligible.map(|node| &node.name).join(" ")));
        None
    });
    let (_, task) = harness.begin(&[], MaintenanceOptions { parallel: 3, ..rolling() }, harness.rebooting()).await;
    assert!(finish(task).await.is_over());
    seen.lock().unwrap().iter().cloned().dedup().collect()
}

#[tokio::test(start_paused = true)]
async fn several_nodes_go_together_only_within_a_zone_and_while_one_more_could_be_lost() {
    let in_its_zone = |name: &str| Node { meta: [("zone".to_owned(), name[..1].to_owned())].into(), ..node(name) };
    let zones = small_cluster(["x1", "x2", "y1", "y2", "y3", "y4"].map(in_its_zone));
    assert_eq!(rounds(zones).await, ["x1 x2", "y1 y2 y3", "y4"]);

    // Two nodes could hold everything, but then not lose a third.
    let mut tight = fixtures::cluster(["a", "b", "c", "d"].map(node));
    deploy(&mut tight, service("web", 4, 1_500), &["a", "b", "c", "d"]);
    assert_eq!(rounds(tight).await, ["a", "b", "c", "d"]);
}

#[tokio::test(start_paused = true)]
async fn a_rebalance_runs_while_a_node_is_handed_over_and_the_next_node_waits_for_it() {
    let mut cluster = small_cluster(["a", "b", "c", "d"].map(node));
    deploy(&mut cluster, service("stacked", 3, 100), &["d"; 3]);
    let mut harness = Harness::for_maintenance(cluster);
    let (id, _task) = harness.begin(&["a", "b"], rolling(), Takeover::Server).await;
    harness.wait_for_hand_over(&id, "a").await;

    let cluster = harness.with_nomad(|nomad| nomad.cluster().clone());
    harness.plan = fixtures::plan(&cluster, &options_for_goals(&[Goal::Stacking])).unwrap();
    let (run, run_task) = harness.start(Pace { step: true, ..Pace::default() }).await;
    harness.wait_for_pause().await;
    harness.tell(&id, done("a")).await;
    sleep(Duration::from_secs(600)).await;
    let answer = harness.answer(&harness.wait_for_record(&id, |_| true).await);
    assert!(answer.contains("holds the lock"), "{answer}");
    assert_eq!(harness.calls(&["drain"]), ["drain"]);

    harness.send_command(&run, RunCommand::Resume).await;
    assert_eq!(outcome(&run_task.await.unwrap()), Outcome::Done);
    harness.wait_for_hand_over(&id, "b").await;
}

#[tokio::test(start_paused = true)]
async fn its_headline_names_the_closing_rebalance_while_that_runs() {
    let harness = Harness::for_maintenance(small_cluster(["a", "b", "c", "d"].map(node)));
    let (id, _task) = harness.begin(&[], rolling(), harness.rebooting()).await;
    let closing = harness.wait_for_record(&id, |record| record.done.len() == 4 && record.run.is_some()).await;
    assert_eq!(harness.answer(&closing), "Closing the maintenance with a rebalance. Done: 4 of 4 nodes.");
}

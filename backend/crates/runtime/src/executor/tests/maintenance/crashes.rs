//! Tests that a maintenance goes on, whenever its process is killed and whichever reply is lost.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn is_write(call: &str) -> bool {
    [&NODE_WRITES[..], &WRITES, &PIN_WRITES, &["lock", "unlock", "write_journal"]].concat().contains(&call)
}

fn two_nodes() -> Harness {
    let mut cluster = fixtures::cluster(["a", "b"].map(node));
    deploy(&mut cluster, system("agent", 100), &["a", "b"]);
    deploy(&mut cluster, service("web", 2, 800), &["a", "b"]);
    Harness::for_maintenance(cluster)
}

/// Starts another server, which sees the journals and the records as a real one does.
fn spawn_other_server(harness: &Harness) -> impl Sized + use<> {
    let (executor, nomad) = (harness.replica(), harness.nomad.clone());
    let region = executor.region.clone();
    let watch = async move {
        let (mut journals, mut records) = (JournalCache::default(), MaintenanceCache::default());
        loop {
            let listed = nomad.list().await.unwrap();
            journals.refresh(&*nomad, &listed).await.unwrap().runs.iter().for_each(|run| region.put_run(run));
            records.refresh(&*nomad, &listed, &region).await.unwrap();
            sleep(Duration::from_secs(1)).await;
        }
    };
    (harness.spawn_tasks_of(&executor), AbortOnDropHandle::new(tokio::spawn(watch)))
}

/// Does the operator's part, until the maintenance has ended or a problem has paused it.
async fn work_on_each_node(harness: &Harness, id: &RunId) -> Maintenance {
    let has_stopped = |maintenance: &Maintenance| maintenance.is_over() || maintenance.pause.is_some();
    loop {
        let maintenance =
            harness.wait_for_record(id, |record| has_stopped(record) || record.handed_over().next().is_some()).await;
        let Some(node) = maintenance.handed_over().next().filter(|_| !has_stopped(&maintenance)) else {
            return maintenance;
        };
        reboot(harness.nomad.clone(), node.id.clone()).await.unwrap();
        harness.tell(id, done(&node.name)).await;
    }
}

fn assert_complete(harness: &Harness, ended: &Maintenance, case: &str) {
    assert_eq!(harness.answer(ended), "The maintenance of 1 node is done. Each has returned to service.", "{case}");
    assert_eq!([harness.hosts("agent"), harness.hosts("web")], [["a", "b"]; 2], "{case}");
    assert_eq!((harness.ineligible(), harness.pinned()), (vec![], vec![]), "{case}");
}

#[tokio::test(start_paused = true)]
async fn another_server_finishes_it_after_a_kill_at_each_write() {
    for method in [Method::StartFirst, Method::StopFirst] {
        // The first three writes create its record.
        for survives in 3.. {
            let harness = two_nodes();
            harness.nomad.state().world.token.acls_are_off = true;
            let shortfalls = harness.watch_shortfalls();
            let writes = Arc::new(AtomicUsize::new(0));
            let counted = writes.clone();
            let doomed = harness.nomad.connect(move |call| {
                let is_dead = counted.load(Ordering::Relaxed) >= survives;
                counted.fetch_add(usize::from(is_write(call)), Ordering::Relaxed);
                is_dead
            });
            let doomed = Executor::new(doomed, Region::new(harness.clock, None), harness.clock, MoveLimits::default());
            let request = harness.request(&["a"], MaintenanceOptions { method, ..rolling() });
            let (id, _) = doomed.start_maintenance(request, "ana".to_owned(), Takeover::Server).await.unwrap();
            let _other_server = spawn_other_server(&harness);

            let case = format!("{method}, killed after {survives} writes");
            assert_complete(&harness, &work_on_each_node(&harness, &id).await, &case);
            let allowed = if method == Method::StartFirst { 0 } else { 1 };
            assert!(shortfalls().iter().all(|(_, short)| *short <= allowed), "{case}");
            if writes.load(Ordering::Relaxed) < survives {
                assert!(survives > 30, "{case}");
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_ends_whichever_write_to_a_node_or_its_reply_is_lost() {
    for (lost, takes_effect) in ["fence", "drain", "make_eligible"].into_iter().cartesian_product([false, true]) {
        let harness = two_nodes();
        let mut fault = no_answer(takes_effect);
        harness.intercept(move |call, _, _| fault.take_if(|_| call == lost));
        let (id, _task) = harness.begin(&["a"], rolling(), Takeover::Server).await;
        assert_complete(&harness, &work_on_each_node(&harness, &id).await, &format!("{lost}, {takes_effect}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_shuts_down_leaves_it_to_another() {
    let harness = two_nodes();
    let (id, task) = harness.begin(&["a"], rolling(), Takeover::Server).await;
    harness.wait_for_hand_over(&id, "a").await;
    harness.executor.shut_down().await;
    assert!(!finish(task).await.is_driven(harness.clock.now()));
    let _other_server = spawn_other_server(&harness);
    assert_complete(&harness, &work_on_each_node(&harness, &id).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_server_takes_over_neither_an_edited_record_nor_that_of_a_command_line() {
    for (takeover, edited_name) in [(Takeover::Server, "b"), (Takeover::CommandLine(None), "a")] {
        let harness = two_nodes();
        let (id, task) = harness.begin(&["a"], rolling(), takeover).await;
        harness.wait_for_hand_over(&id, "a").await;
        harness.executor.shut_down().await;
        let mut record = finish(task).await;
        (record.request, record.round) = (harness.request(&[edited_name], rolling()), None);
        harness
            .nomad
            .write(&VariableKind::Maintenance.key_for(&id), &record.to_record(), "anybody", None)
            .await
            .unwrap();

        let _server = spawn_other_server(&harness);
        sleep(Duration::from_secs(120)).await;
        assert_eq!(harness.wait_for_record(&id, |_| true).await, record);
    }
}

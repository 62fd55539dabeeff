//! Tests that every moment is rebuilt as it was, and that no time is claimed that was not recorded.

use std::os::unix::fs::PermissionsExt;

use plimsoll_cluster::fixtures::fuzz_factor;
use plimsoll_cluster::fixtures::random::{any_change, initial_cluster};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::*;

/// What `kill -9` leaves: the files as they are while the process still has them open.
async fn kill(server: Server, seconds: u64) -> Server {
    let files = server.files().into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect_vec();
    assert!(files.iter().any(|(bytes, path)| path.to_string_lossy().ends_with("-wal") && !bytes.is_empty()));
    server.restart(seconds, |_, _| files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap())).await
}

#[tokio::test(start_paused = true)]
async fn each_moment_of_seeded_churn_is_rebuilt_as_it_was_across_restarts_and_kills() {
    let mut runner = TestRunner::deterministic();
    for seed in 0..u64::from(2 * fuzz_factor()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        // A short retention makes short streams, so that moments are rebuilt from many full states.
        let mut server = Server::start_with(with_server(initial_cluster(), "server-1"), |settings, _| {
            settings.retention = Duration::from_mins(20);
        });
        let (mut saved, mut unsaved, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..250 {
            advance(Duration::from_millis(rng.u64(1..4_000))).await;
            let change = any_change().new_tree(&mut runner).unwrap().current();
            server.publish(|cluster| change.apply(cluster));
            unsaved.push(server.snapshot());
            match rng.u8(..60) {
                ending @ 0..2 => {
                    lost.append(&mut unsaved);
                    server = if ending == 0 { kill(server, 9).await } else { server.restart(9, |_, _| {}).await };
                    saved.push(server.snapshot());
                }
                2..30 => {
                    server.save();
                    saved.append(&mut unsaved);
                }
                _ => {}
            }
        }
        assert!(saved.len() > 200 && !lost.is_empty(), "seed {seed}");
        for snapshot in saved {
            assert_eq!(server.snapshot_at(snapshot.taken_at).as_ref(), Ok(&snapshot), "seed {seed}");
        }
        for Snapshot { taken_at, .. } in lost {
            assert!(matches!(server.snapshot_at(taken_at), Err(HistoryError::NotRecorded(_))), "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_moment_lasts_until_the_millisecond_of_the_next_change() {
    let mut server = Server::start(small_cluster());
    let before = server.cluster.clone();
    let changed_at = server.change(90, |cluster| cluster.put_node(node("d"))).await;
    let just_before = changed_at - Duration::from_millis(1);
    assert_eq!(server.snapshot_at(just_before), Ok(snapshot_of(&before, just_before)));
    assert_eq!(server.snapshot_at(changed_at), Ok(server.snapshot()));
    assert_eq!(server.snapshot_at(START - Duration::from_millis(1)), Err(HistoryError::BeforeStart(START)));
}

#[tokio::test(start_paused = true)]
async fn time_in_which_plimsoll_or_nomad_was_away_is_unknown() {
    let mut server = Server::start(small_cluster());
    server.wait(60).await;
    let mut server = server.restart(120, |cluster, _| cluster.put_node(node("d"))).await;
    server.wait(60).await;

    // Nomad last answered 20 seconds before its silence was noticed.
    let since = Some(server.now() - Duration::from_secs(20));
    server.region.set_sync_status(SyncStatus::Unreachable { since, cause: "refused".to_owned() });
    server.change(60, |_| {}).await;
    server.wait(60).await;

    // The machine is suspended.
    advance(Duration::from_mins(5)).await;
    server.save();

    let at = |seconds| START + Duration::from_secs(seconds);
    for (from, to) in [(60, 180), (220, 300), (360, 660)] {
        let unknown = Err(HistoryError::NotRecorded(Period { from: at(from), to: at(to) }));
        assert_eq!([server.snapshot_at(at(from + 1)), server.snapshot_at(at(to - 1))], [unknown.clone(), unknown]);
        assert!(server.snapshot_at(at(from)).is_ok() && server.snapshot_at(at(to)).is_ok());
    }
    assert_eq!(server.view("/").timeline.unwrap().unknown.len(), 3);
    insta::assert_debug_snapshot!(server.messages("history,node"));
    let joined = server.logged.lock().unwrap().iter().find(|event| event.node.is_some()).cloned().unwrap();
    assert!(!joined.is_exact);
}

#[tokio::test(start_paused = true)]
async fn redacted_values_never_reach_the_disk_and_the_files_are_private() {
    const SECRET: &str = "hunter2-hunter2";
    let mut cluster = small_cluster();
    let add_secret = |cluster: &mut Cluster, name: &str| {
        edit_node(cluster, name, |node| node.meta = [("api_token", SECRET), ("rack", "rack-17")].map(owned).into());
        let constraints = vec![Constraint::new("${meta.api_token}", "=", SECRET)];
        let job = Job { constraints, ..system(&format!("guarded-{name}"), 8_000) };
        cluster.put_earlier_job(job.clone());
        cluster.put_job(Job { version: 1, ..job });
    };
    add_secret(&mut cluster, "a");
    let mut server = Server::start(cluster);
    server.change(60, |cluster| add_secret(cluster, "b")).await;
    server.wait(120).await;
    assert!(!server.messages("gap_opened").is_empty());

    let connection = rusqlite::Connection::open(server.file()).unwrap();
    let mut frames = connection.prepare("SELECT data FROM frames ORDER BY id").unwrap();
    let compressed =
        frames.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap().flat_map(Result::unwrap).collect_vec();
    let mut stored = Vec::new();
    // The stream is unfinished, so reading it ends in an error.
    _ = zstd::stream::copy_decode(&compressed[..], &mut stored);
    stored.extend(server.files().iter().flat_map(|path| fs::read(path).unwrap()));
    let stored = String::from_utf8_lossy(&stored);
    assert_eq!(["rack-17", "guarded-b", SECRET].map(|text| stored.contains(text)), [true, true, false]);

    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(server.files().iter().map(|path| mode(path)).collect_vec(), [0o600; 4]);
    assert_eq!(mode(server.file().parent().unwrap()), 0o700);
}

fn owned((key, value): (&str, &str)) -> (String, String) {
    (key.to_owned(), value.to_owned())
}

#[tokio::test(start_paused = true)]
async fn another_cluster_or_region_has_a_history_of_its_own() {
    let mut other_region = small_cluster();
    Arc::make_mut(&mut other_region.region_info).region = "../eu west".to_owned();
    for (other, is_restarted) in
        [with_server(cluster([node("x")]), "server-2"), other_region].into_iter().zip([false, true])
    {
        let mut server = Server::start(small_cluster());
        let joined_at = server.change(10, |cluster| cluster.put_node(node("d"))).await;
        let first = server.snapshot();
        let first_cluster = server.cluster.clone();
        if is_restarted {
            server = server.restart(10, |cluster, _| *cluster = other).await;
        } else {
            server.change(10, |cluster| *cluster = other).await;
        }
        assert_eq!(server.snapshot_at(joined_at), Err(HistoryError::BeforeStart(server.now())));
        assert_eq!(server.messages("node,job,history"), [""; 0]);

        let server = server.restart(10, |cluster, _| *cluster = first_cluster).await;
        assert_eq!(server.snapshot_at(joined_at), Ok(first));
        assert_eq!(server.messages("node,job"), ["d joined the cluster."]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_keeps_its_history_when_its_servers_are_replaced() {
    let mut server = Server::start(small_cluster());
    let first = server.snapshot();
    let replace_server = |cluster: &mut Cluster, id| *cluster = with_server(cluster.clone(), id);
    server.change(10, |cluster| replace_server(cluster, "server-2")).await;
    let server = server.restart(10, |cluster, _| replace_server(cluster, "server-3")).await;
    let server = server.restart(10, |cluster, _| *cluster = with_server(super::cluster([]), "server-3")).await;
    assert_eq!(server.snapshot_at(START), Ok(first));
}

#[tokio::test(start_paused = true)]
async fn of_two_processes_on_one_directory_one_records_and_the_other_takes_over() {
    let mut first = Server::start(small_cluster());
    let mut second = first.beside(small_cluster());
    first.change(10, |cluster| cluster.put_node(node("d"))).await;
    let with_d = first.snapshot();
    second.change(0, |cluster| cluster.put_node(node("d"))).await;
    assert_eq!((second.snapshot_at(with_d.taken_at), second.problem()), (Ok(with_d), None));

    drop(first);
    second.wait(10).await;
    let at = second.change(10, |cluster| cluster.put_node(node("e"))).await;
    assert_eq!(second.snapshot_at(at), Ok(second.snapshot()));
    assert_eq!(second.messages("node"), ["d joined the cluster.", "e joined the cluster."]);
    super::database::Database::open(&second.file()).unwrap().check().unwrap();
}

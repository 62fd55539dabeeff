//! Tests that a failing disk costs history and shows a banner, and costs nothing else.

use rusqlite::Connection;

use super::database::Database;
use super::writer::Writer;
use super::*;

fn banner(server: &Server) -> Option<String> {
    let View { chrome, page, .. } = server.view("/");
    assert!(matches!(page, Page::Overview(_)), "{page:?}");
    chrome.notices.into_iter().find(|notice| notice.id == "history").map(|notice| notice.title)
}

fn run_sql(file: &Path, sql: &str) {
    Connection::open(file).unwrap().execute_batch(sql).unwrap();
}

fn set_aside(server: &Server) -> Vec<u8> {
    let is_set_aside = |path: &PathBuf| {
        let name = path.to_string_lossy();
        name.contains(".damaged-") && !name.ends_with("-wal")
    };
    fs::read(server.files().into_iter().filter(is_set_aside).exactly_one().unwrap()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn without_a_writable_directory_the_history_is_in_memory_until_there_is_one() {
    // Permissions would not stop root, but a file in the directory's place does.
    let mut server = Server::start_with(small_cluster(), |_, dir| fs::write(dir.join("history"), "").unwrap());
    let opened_at = server.open_gap("sale").await;
    assert_eq!(server.problem(), Some(HistoryProblem::NotWritable));
    assert_eq!(banner(&server).as_deref(), Some("The history is not being saved."));
    assert_eq!(server.snapshot_at(opened_at), Ok(server.snapshot()));

    fs::remove_file(server.data_dir.path().join("history")).unwrap();
    server.wait(300).await;
    assert_eq!(banner(&server), None);
    let saved = server.snapshot();
    let server = server.restart(1, |_, _| {}).await;
    assert_eq!(server.snapshot_at(saved.taken_at), Ok(saved));
    assert_eq!(server.messages("gap").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn while_writes_fail_the_past_is_readable_events_are_logged_and_the_time_is_unknown() {
    let mut server = Server::start(small_cluster());
    let first = server.snapshot();
    run_sql(&server.file(), "CREATE TRIGGER refuse BEFORE INSERT ON frames BEGIN SELECT RAISE(FAIL, 'no'); END");
    server.change(10, |cluster| edit_node(cluster, "b", |node| node.eligible = false)).await;
    let opened_at = server.open_gap("sale").await;
    assert_eq!(banner(&server).as_deref(), Some("The history is not being saved."));
    assert_eq!(server.snapshot_at(START), Ok(first));
    let logged_gaps = |server: &Server| server.logged.lock().unwrap().iter().filter_map(Event::gap_opened_at).count();
    assert_eq!(logged_gaps(&server), 1);

    run_sql(&server.file(), "DROP TRIGGER refuse");
    server.wait(300).await;
    assert_eq!((banner(&server), logged_gaps(&server)), (None, 1));
    assert!(matches!(server.snapshot_at(opened_at), Err(HistoryError::NotRecorded(_))));
    assert_eq!(server.snapshot_at(server.now()), Ok(server.snapshot()));
    insta::assert_debug_snapshot!(server.messages("history,node,gap"));
}

#[test]
fn a_full_disk_is_named_as_such() {
    let database = Database::in_memory().unwrap();
    database.lock().execute_batch("PRAGMA max_page_count = 1").unwrap();
    let mut writer = Writer::new(database, None, HistorySettings::in_memory(), None);
    let mut rng = fastrand::Rng::with_seed(1);
    let names = (0..500).map(|_| node(&rng.u128(..).to_string()));
    let analysis = plimsoll_cluster::analysis::Analysis::new(cluster(names));
    writer.push(START, &plimsoll_engine::history::moment::Moment { analysis, ..Default::default() }, vec![]).unwrap();
    assert_eq!(writer.commit(true).unwrap_err().problem(), HistoryProblem::DiskFull);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_file_is_set_aside_unchanged_and_a_new_history_begins() {
    let damages: [fn(&Path); 4] = [
        |file| fs::write(file, "Not a database. ".repeat(40)).unwrap(),
        |file| fs::File::options().write(true).open(file).unwrap().set_len(10_000).unwrap(),
        |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[4 * 4_096..].fill(0xAB);
            fs::write(file, bytes).unwrap();
        },
        |file| run_sql(file, "UPDATE frames SET data = zeroblob(99)"),
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let mut server = Server::start(small_cluster());
        server.open_gap("sale").await;
        let mut damaged = Vec::new();
        let mut server = server
            .restart(10, |_, file| {
                damage(file);
                damaged = fs::read(file).unwrap();
            })
            .await;
        assert!(set_aside(&server) == damaged, "damage {index}");
        assert_eq!(banner(&server).as_deref(), Some("The history was damaged, and has begun again."));
        let at = server.change(10, |cluster| cluster.put_node(node("d"))).await;
        assert_eq!(server.snapshot_at(at), Ok(server.snapshot()));
    }
}

#[tokio::test(start_paused = true)]
async fn damage_that_a_read_finds_is_an_error_and_never_a_wrong_moment() {
    let mut server = Server::start(small_cluster());
    let at = server.change(10, |cluster| cluster.put_node(node("d"))).await;
    run_sql(&server.file(), "UPDATE frames SET crc32 = crc32 + 1 WHERE NOT is_full");
    assert!(matches!(server.snapshot_at(at), Err(HistoryError::Unreadable(_))));
    server.wait(10).await;
    assert!(!set_aside(&server).is_empty());
    assert_eq!(server.problem(), Some(HistoryProblem::SetAside));
    assert_eq!(server.snapshot_at(server.now()), Ok(server.snapshot()));
}

#[tokio::test(start_paused = true)]
async fn a_file_from_a_newer_release_or_from_the_future_is_left_alone() {
    let cases = [
        ("PRAGMA user_version = 99", HistoryProblem::NewerFormat),
        ("UPDATE periods SET end = end + 86400000", HistoryProblem::ClockBehind),
    ];
    for (sql, problem) in cases {
        let mut stored = Vec::new();
        let edit = |_: &mut Cluster, file: &Path| {
            run_sql(file, sql);
            stored = fs::read(file).unwrap();
        };
        let mut server = Server::start(small_cluster()).restart(10, edit).await;
        server.open_gap("sale").await;
        assert_eq!(server.problem(), Some(problem));
        assert!(banner(&server).is_some() && fs::read(server.file()).unwrap() == stored);
    }
}

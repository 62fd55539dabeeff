//! Tests the retention and the limit on the size.

use super::*;

/// A change of about 20 KB that does not compress.
fn add_noise(cluster: &mut Cluster, rng: &mut fastrand::Rng) {
    let noise = std::iter::repeat_with(|| rng.alphanumeric()).take(26_000).collect();
    edit_node(cluster, "a", |node| node.class = noise);
}

#[tokio::test(start_paused = true)]
async fn nothing_older_than_the_retention_is_shown_and_it_is_soon_deleted() {
    let retention = Duration::from_hours(1);
    let mut server = Server::start_with(small_cluster(), |settings, _| settings.retention = retention);
    let mut snapshots = Vec::new();
    for number in 0..18 {
        server.change(600, |cluster| cluster.put_node(node(&format!("new-{number}")))).await;
        snapshots.push(server.snapshot());
    }
    let cutoff = server.now() - retention;
    for snapshot in snapshots {
        let at = snapshot.taken_at;
        assert_eq!(
            server.snapshot_at(at),
            if at < cutoff { Err(HistoryError::BeforeStart(cutoff)) } else { Ok(snapshot) }
        );
    }
    assert_eq!(server.messages("node").len(), 7);
    assert_eq!(server.view("/?range=all").timeline.unwrap().began, Some(cutoff));

    let connection = rusqlite::Connection::open(server.file()).unwrap();
    for table in ["frames", "events"] {
        let oldest = connection.query_row(&format!("SELECT min(at) FROM {table}"), [], |row| row.get(0)).unwrap();
        assert!(cutoff.since(Timestamp(oldest)) <= retention / 6, "{table}");
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_size_limit_the_oldest_part_goes() {
    const LIMIT: u64 = 1_000_000;
    const LOG_SIZE: u64 = 700_000;
    let mut server = Server::start_with(small_cluster(), |settings, _| settings.max_size = LIMIT);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut snapshots = Vec::new();
    for _ in 0..200 {
        server.change(1, |cluster| add_noise(cluster, &mut rng)).await;
        snapshots.push(server.snapshot());
        let size: u64 = server.files().iter().map(|path| fs::metadata(path).unwrap().len()).sum();
        assert!(size <= LIMIT + LOG_SIZE, "{size}");
    }
    let is_kept = |snapshot: &Snapshot| match server.snapshot_at(snapshot.taken_at) {
        Err(HistoryError::BeforeStart(_)) => false,
        rebuilt => rebuilt.as_ref() == Ok(snapshot) || panic!("a moment is wrong"),
    };
    let kept = snapshots.iter().map(is_kept).dedup_with_count().collect_vec();
    assert!(matches!(kept[..], [(_, false), (30.., true)]), "{kept:?}");
    assert_eq!(server.problem(), None);
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_cannot_hold_the_present_is_reported() {
    let mut cluster = small_cluster();
    add_noise(&mut cluster, &mut fastrand::Rng::with_seed(1));
    let server = Server::start_with(cluster, |settings, _| settings.max_size = 20_000);
    assert_eq!(server.problem(), Some(HistoryProblem::LimitTooLow));
}

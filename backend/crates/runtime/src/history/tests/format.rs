//! Tests that a history of each released format opens whole, and that migrations are all or nothing.

use plimsoll_engine::history::event::{Detail, FindingTopic, GapEnding, Interruption};
use plimsoll_present::describe_history_event;
use plimsoll_shared::domain::ReasonKind;

use super::database::{Database, MIGRATIONS};
use super::*;
use crate::format_checks::every_variant;

/// A gap that opens and closes, a drain, a run, a maintenance and a restart, on the cluster of `server-1`.
const FORMAT_1: &[u8] = include_bytes!("../../../fixtures/history-1.sqlite");
/// One of each kind of event, and of what an event can hold.
const FORMAT_1_EVENTS: &str = include_str!("../../../fixtures/history-1-events.json");

fn write_format_1(data_dir: &Path) -> PathBuf {
    let file = data_dir.join("history/global.00000001.sqlite");
    fs::create_dir(file.parent().unwrap()).unwrap();
    fs::write(&file, FORMAT_1).unwrap();
    file
}

#[tokio::test(start_paused = true)]
async fn format_1_opens_with_every_event_and_moment_and_is_continued() {
    let mut server = Server::start(small_cluster());
    let replace = |_: &mut Cluster, file: &Path| fs::write(file, FORMAT_1).unwrap();
    server = server.restart(86_400, replace).await;
    assert_eq!(server.problem(), None);

    let events = server.events_for(&operator(), &EventsQuery::default()).unwrap().events;
    let stored = events.iter().rev().filter(|event| event.at < server.now());
    let lines = stored
        .chunk_by(|event| event.at)
        .into_iter()
        .map(|(at, events)| {
            let RegionState { analysis, runs, maintenances, evidence, .. } =
                state_at(&server.region.state(), at).unwrap();
            let cluster = analysis.unwrap().cluster().clone();
            let counts = [cluster.nodes.len(), cluster.jobs.len(), cluster.allocs().count()];
            let remembered = [runs.len(), maintenances.len(), evidence.allocs().count()];
            format!("{} {counts:?} {remembered:?}\n  {}", at.rfc3339(), events.map(|event| &event.message).join("\n  "))
        })
        .join("\n");
    let points = server.view("/?range=all").timeline.unwrap().points;
    insta::assert_snapshot!(format!("{lines}\n{}", points.iter().map(|point| format!("{point:?}")).join("\n")));
    assert_eq!(server.snapshot_at(START), Ok(snapshot_of(&small_cluster(), START)));
    assert_eq!(server.snapshot_at(server.now()), Ok(server.snapshot()));
}

#[test]
fn a_migration_keeps_the_data_and_one_that_fails_changes_nothing() {
    let data_dir = TempDir::new().unwrap();
    let database = Database::open(&write_format_1(data_dir.path())).unwrap();
    let periods = database.periods().unwrap();
    let with = |more: &[&'static str]| [MIGRATIONS, more].concat();
    let add_column = "ALTER TABLE events ADD COLUMN note TEXT";

    assert!(database.migrate(&with(&[add_column, "DELETE FROM periods; NOT SQL"])).is_err());
    assert_eq!((database.format().unwrap(), &database.periods().unwrap()), (1, &periods));
    for _ in 0..2 {
        database.migrate(&with(&[add_column])).unwrap();
        assert_eq!((database.format().unwrap(), &database.periods().unwrap()), (MIGRATIONS.len() + 1, &periods));
    }
    assert_eq!(database.migrate(MIGRATIONS).unwrap_err().problem(), HistoryProblem::NewerFormat);
}

#[test]
fn every_event_is_stored_and_has_words() {
    let details = every_variant!(FORMAT_1_EVENTS, "details", Detail:
        GapOpened GapChanged GapClosed NodeJoined NodeIneligible NodeDraining NodeDrained NodeDown NodeReturned
        NodeRemoved JobDeployed JobDeploymentFailed JobScaled JobStopped FindingAppeared FindingCleared RunStarted
        RunPaused RunResumed RunEnded MaintenanceStarted MaintenancePaused MaintenanceResumed MaintenanceEnded
        SchedulerChanged HistoryInterrupted
    );
    let endings =
        every_variant!(FORMAT_1_EVENTS, "endings", GapEnding: Started Excluded NodeUnavailable NodeRemoved JobStopped);
    let topics = every_variant!(FORMAT_1_EVENTS, "topics", FindingTopic:
        Down BelowCount Blocked SysbatchFailed NoMatchingNode LeftoverPin CannotPreempt Stacked InOneDatacenter
        GroupsNotSpread Drifted OffAffinity OffSpread IdleNode Imbalance NoHeadroom PoolOverride UnsupportedSettings
    );
    let causes =
        every_variant!(FORMAT_1_EVENTS, "interruptions", Interruption: NotRunning NomadUnreachable WriteFailed);
    every_variant!(FORMAT_1_EVENTS, "reason_kinds", ReasonKind:
        Datacenter NodePool Constraint DistinctProperty Down Disconnected Initializing Draining Ineligible
        ImpliedConstraint Driver HostVolume Csi Network Device Cpu Cores Memory Disk Port Bandwidth DeviceCount
        MaxAllocs Failed Pending NotPlaced Unknown
    );

    let details = details
        .into_iter()
        .chain(endings.into_iter().map(|ending| Detail::GapClosed {
            opened_at: START,
            since: START,
            ended_at: START + Duration::from_mins(4),
            ending,
        }))
        .chain(topics.into_iter().flat_map(|it| [Detail::FindingAppeared(it.clone()), Detail::FindingCleared(it)]))
        .chain(causes.into_iter().map(|cause| Detail::HistoryInterrupted { since: START, cause }));
    let mut words = details.map(|detail| {
        let (is_of_job, is_of_node) = subjects(&detail);
        let job = is_of_job.then(|| JobKey::new("default", "agent"));
        let node = is_of_node.then(|| "node-12".to_owned());
        describe_history_event(
            &Event { at: START + Duration::from_mins(5), is_exact: true, job, node, detail },
            &operator(),
        )
    });
    insta::assert_snapshot!(words.join("\n"));
}

/// Whether an event is about a job, and whether it is about a node.
fn subjects(detail: &Detail) -> (bool, bool) {
    use FindingTopic::{IdleNode, Imbalance, NoHeadroom, PoolOverride, UnsupportedSettings};
    match (detail, detail.kind().topic()) {
        (Detail::FindingAppeared(topic) | Detail::FindingCleared(topic), _) => match topic {
            IdleNode => (false, true),
            Imbalance(_) | NoHeadroom(_) | PoolOverride(_) | UnsupportedSettings => (false, false),
            _ => (true, false),
        },
        (_, topic) => (matches!(topic, "gap" | "job"), matches!(topic, "gap" | "node")),
    }
}

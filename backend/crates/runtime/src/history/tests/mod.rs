//! Tests of the history, from a region's states through a real SQLite file to the pages. Time is tokio's paused time.

mod access;
mod events;
mod faults;
mod format;
mod limits;
mod moments;
mod pages;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::history::reader::HistoryProblem;
use plimsoll_engine::plan::{MoveLimits, PlanOptions};
use plimsoll_engine::state::RegionState;
use plimsoll_present::{Audience, HistoryError, Presenter, state_at, view};
use plimsoll_shared::api::pages::{Page, View};
use plimsoll_shared::api::{self, Role};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::{EventsQuery, PageUrl};
use tempfile::TempDir;
use tokio::time::{Instant, advance};

use super::*;
use crate::clock::Clock;
use crate::region::Region;

/// 2026-12-25, 02:00 UTC.
const START: Timestamp = Timestamp(1_798_164_000_000);
/// Less than the silence that counts as a suspended process.
const MAX_STEP: Duration = Duration::from_secs(50);

fn redaction() -> Redaction {
    Redaction::new(Redaction::DEFAULT_PATTERN).unwrap()
}

fn operator() -> Audience {
    Audience::unrestricted(Role::Operator, redaction())
}

fn with_server(mut cluster: Cluster, id: &str) -> Cluster {
    Arc::make_mut(&mut cluster.region_info).server_ids = [id.to_owned()].into();
    cluster
}

/// The IDs of servers are not stored, in a snapshot's file or in the history.
fn without_servers(cluster: &Cluster) -> Cluster {
    let mut cluster = cluster.clone();
    Arc::make_mut(&mut cluster.region_info).server_ids.clear();
    cluster
}

fn snapshot_of(cluster: &Cluster, at: Timestamp) -> Snapshot {
    Snapshot::of(&without_servers(cluster), &redaction(), at)
}

/// Three nodes that run the system job `agent`, and the service `web` on two of them.
fn small_cluster() -> Cluster {
    let mut cluster = with_server(cluster(["a", "b", "c"].map(node)), "server-1");
    deploy(&mut cluster, system("agent", 1_024), &["a", "b", "c"]);
    deploy(&mut cluster, service("web", 2, 512), &["a", "b"]);
    cluster
}

fn edit_node(cluster: &mut Cluster, name: &str, edit: impl FnOnce(&mut Node)) {
    let mut node = Node::clone(&cluster.nodes[&NodeId::from(name)]);
    edit(&mut node);
    cluster.put_node(node);
}

fn edit_job(cluster: &mut Cluster, key: &JobKey, edit: impl FnOnce(&mut Job)) {
    let mut job = Job::clone(&cluster.jobs[key]);
    edit(&mut job);
    cluster.put_job(job);
}

fn stop(alloc: &mut Alloc) {
    alloc.desired_run = false;
    alloc.status = AllocStatus::Complete;
}

/// One process of Plimsoll. Dropping it loses what it has not saved.
struct Server {
    region: Arc<Region>,
    recorder: Recorder,
    cluster: Cluster,
    settings: HistorySettings,
    /// The events that were handed to the log.
    logged: Arc<Mutex<Vec<Event>>>,
    data_dir: Arc<TempDir>,
}

impl Server {
    fn start(cluster: Cluster) -> Self {
        Self::start_with(cluster, |_, _| {})
    }

    fn start_with(cluster: Cluster, prepare: impl FnOnce(&mut HistorySettings, &Path)) -> Self {
        let data_dir = Arc::new(TempDir::new().unwrap());
        let location = Location::Disk(Some(data_dir.path().to_owned()));
        let mut settings = HistorySettings { location, redaction: redaction(), ..HistorySettings::in_memory() };
        prepare(&mut settings, data_dir.path());
        let clock = Clock::Since(Instant::now().checked_sub(START.since(Timestamp(0))).unwrap());
        Self::new(cluster, settings, clock, data_dir)
    }

    fn new(cluster: Cluster, settings: HistorySettings, clock: Clock, data_dir: Arc<TempDir>) -> Self {
        let logged = Arc::<Mutex<Vec<Event>>>::default();
        let log = logged.clone();
        let on_event = Arc::new(move |_: &str, event: &Event| log.lock().unwrap().push(event.clone()));
        let region = Region::new(clock, None);
        let recorder =
            Recorder::new(region.clone(), HistorySettings { on_event, ..settings.clone() }, MoveLimits::default());
        let mut server = Self { region, recorder, cluster, settings, logged, data_dir };
        server.publish(|_| {});
        server.save();
        server
    }

    /// Starts a second process on the same data directory.
    fn beside(&self, cluster: Cluster) -> Self {
        Self::new(cluster, self.settings.clone(), self.region.clock(), self.data_dir.clone())
    }

    /// Ends the process without warning, and starts another after `seconds`. `meanwhile` gets the history's file too.
    async fn restart(self, seconds: u64, meanwhile: impl FnOnce(&mut Cluster, &Path)) -> Self {
        let file = self.file();
        let Self { region, recorder, mut cluster, settings, data_dir, .. } = self;
        let clock = region.clock();
        drop((region, recorder));
        meanwhile(&mut cluster, &file);
        advance(Duration::from_secs(seconds)).await;
        Self::new(cluster, settings, clock, data_dir)
    }

    fn publish(&mut self, change: impl FnOnce(&mut Cluster)) {
        change(&mut self.cluster);
        self.region.set_cluster(self.cluster.clone(), SyncStatus::Streaming);
    }

    fn save(&mut self) {
        self.recorder.record_published(true);
    }

    /// Lets time pass while the recorder works.
    async fn wait(&mut self, seconds: u64) {
        let end = self.now() + Duration::from_secs(seconds);
        while self.now() < end {
            advance(end.since(self.now()).min(MAX_STEP)).await;
            self.save();
        }
    }

    /// Makes and saves a change after `seconds`, and returns its time.
    async fn change(&mut self, seconds: u64, change: impl FnOnce(&mut Cluster)) -> Timestamp {
        self.wait(seconds).await;
        self.publish(change);
        self.save();
        self.now()
    }

    fn now(&self) -> Timestamp {
        self.region.now()
    }

    fn problem(&self) -> Option<HistoryProblem> {
        self.region.state().history_problem
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.data_dir.path().join("history")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).sorted().collect()
    }

    /// The history's only file. Empty if there is none, or there are several.
    fn file(&self) -> PathBuf {
        let databases = self.files().into_iter().filter(|path| path.extension().is_some_and(|it| it == "sqlite"));
        databases.exactly_one().unwrap_or_default()
    }

    fn snapshot_at(&self, at: Timestamp) -> Result<Snapshot, HistoryError> {
        let state = state_at(&self.region.state(), at)?;
        Ok(Snapshot::of(&without_servers(state.analysis.unwrap().cluster()), &Redaction::default(), at))
    }

    fn snapshot(&self) -> Snapshot {
        snapshot_of(&self.cluster, self.now())
    }

    fn events_for(&self, audience: &Audience, query: &EventsQuery) -> Result<api::EventList, HistoryError> {
        let state = self.region.state();
        let audience = audience.effective_in(&state);
        Presenter::new(&state, &audience, &PlanOptions::default()).unwrap().events(query, None)
    }

    /// The messages of the events of these kinds or topics, oldest first.
    fn messages(&self, kinds: &str) -> Vec<String> {
        let query = EventsQuery { kind: vec![kinds.to_owned()], ..EventsQuery::default() };
        self.events_for(&operator(), &query).unwrap().events.into_iter().rev().map(|event| event.message).collect()
    }

    fn view_for(&self, audience: &Audience, url: &str) -> View {
        view(&self.region.state(), audience, &PageUrl::parse(url), &PlanOptions::default()).0
    }

    fn view(&self, url: &str) -> View {
        self.view_for(&operator(), url)
    }

    /// `job` takes the memory of the node `c`, so that `agent` cannot start there again. Returns when that was.
    async fn open_gap(&mut self, job: &str) -> Timestamp {
        self.wait(60).await;
        let created_at = Some(self.now());
        let job = Job { version: 7, ..service(job, 1, 3_584) };
        let id = (&format!("{}-0", job.key.job)).into();
        self.publish(|cluster| {
            cluster.edit_alloc(&"agent-2".into(), stop);
            deploy(cluster, job, &["c"]);
            cluster.edit_alloc(&id, |alloc| alloc.created_at = created_at);
        });
        self.save();
        self.now()
    }

    /// Stops `job` ten minutes later. A minute after that, Ada has `agent` evaluated, and it starts.
    async fn close_gap(&mut self, job: &str) -> Timestamp {
        let key = service(job, 1, 1).key;
        self.change(600, |cluster| {
            edit_job(cluster, &key, |job| job.stopped = true);
            cluster.edit_alloc(&(&format!("{}-0", key.job)).into(), stop);
        })
        .await;
        self.wait(60).await;
        self.region.note_evaluation(&JobKey::new("default", "agent"), "Ada");
        self.change(2, |cluster| deploy(cluster, system("agent", 1_024), &["a", "b", "c"])).await
    }
}

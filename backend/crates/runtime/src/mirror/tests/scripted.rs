//! A scripted Nomad for the mirror's tests. A test writes to its tables, and switches faults on and off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use plimsoll_cluster::model::{
    Alloc, AllocStatus, CsiVolume, Deployment, DynamicVolume, Job, Node, SchedulerConfiguration, StickyClaim,
    Visibility,
};
use plimsoll_nomad::{
    AllocRecord, Decoded, Error, EvaluationState, Event, EventBatch, Listed, Namespaces, NodeRecord, Result,
    SchedulerSettings, ServerInfo, UnreadableObject, VolumeKey, VolumeStub, WriteIndexes,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::mirror::source::{ClusterSource, ConvertAlloc, ListedAlloc, Subscription};

/// How long a blocking query for the namespaces takes.
const BLOCKING_QUERY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ScriptedNomad(Mutex<State>);

#[derive(Default)]
pub struct State {
    /// To take or restore a snapshot, a test clones or replaces this.
    pub tables: Tables,
    pub faults: Faults,
    pub scheduler: SchedulerConfiguration,
    pub epoch: usize,
    /// How often the mirror has requested the list of all allocations, which it does once per listing.
    pub list_count: usize,
    /// How often the mirror has fetched a single node.
    pub node_read_count: usize,
    /// How many subscriptions have been accepted.
    pub subscription_count: usize,
    /// The most recent subscription. The mirror has dropped the earlier ones.
    stream: Option<OpenStream>,
    /// The index of the last write that had an event, whether or not the stream delivered it.
    last_event_index: u64,
}

/// The state that Nomad keeps in Raft.
#[derive(Clone, Default)]
pub struct Tables {
    indexes: WriteIndexes,
    namespaces: Namespaces,
    nodes: BTreeMap<NodeId, NodeRecord>,
    jobs: BTreeMap<JobKey, (Job, u64)>,
    allocs: BTreeMap<AllocId, AllocRecord>,
}

#[derive(Default)]
pub struct Faults {
    /// Subscriptions are refused, as they are for a token with too few permissions.
    pub denies_stream: bool,
    /// The allocation list fails with this error.
    pub list_error: Option<Error>,
    /// The allocation list arrives this long after Nomad has read it.
    pub list_delay: Duration,
    /// This allocation cannot be decoded, in lists and in events.
    pub unreadable_alloc: Option<AllocId>,
    /// This many reads of a single allocation find nothing, as if its write were not committed yet.
    pub uncommitted_reads: usize,
}

struct OpenStream {
    sender: mpsc::UnboundedSender<Result<EventBatch>>,
    /// Like Nomad's, the stream covers only the namespaces that existed when it was opened.
    namespaces: Namespaces,
    is_hung: bool,
}

impl ScriptedNomad {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

impl State {
    /// Returns the Raft index of the latest write.
    pub fn index(&self) -> u64 {
        self.tables.indexes.newest
    }

    pub fn put_node(&mut self, node: Node) {
        let index = self.next_index();
        let record = node_record(node, index);
        self.tables.indexes.nodes = index;
        self.tables.nodes.insert(record.node.id.clone(), record.clone());
        self.emit(None, Event::Node(Ok(Box::new(record))));
    }

    /// Removes a node without an event, as Nomad's garbage collector does.
    pub fn collect_node(&mut self, id: &str) {
        self.tables.indexes.nodes = self.next_index();
        self.tables.nodes.remove(&NodeId::from(id));
    }

    /// Registers a job, and creates its namespace if necessary.
    pub fn put_job(&mut self, job: Job) {
        let index = self.next_index();
        let key = job.key.clone();
        self.tables.namespaces.insert(key.namespace.to_string(), String::new());
        self.tables.jobs.insert(key.clone(), (job.clone(), index));
        let event = Event::Job { job: Box::new(Ok((key.clone(), Some((job, index))))), deregistered: false };
        self.emit(Some(&key), event);
    }

    /// Purges a job. As in Nomad, the event shows the job as running, and its allocations get no events.
    pub fn purge_job(&mut self, key: &JobKey) {
        self.tables.indexes.allocs = self.next_index();
        let job = self.tables.jobs.remove(key);
        self.tables.allocs.retain(|_, record| record.alloc.key != *key);
        self.emit(Some(key), Event::Job { job: Box::new(Ok((key.clone(), job))), deregistered: true });
    }

    /// Places a running allocation of the job's current version.
    pub fn place_alloc(&mut self, id: &str, key: &JobKey, node: &str) {
        let index = self.next_index();
        let (job, _) = &self.tables.jobs[key];
        let alloc = Alloc {
            id: id.into(),
            key: key.clone(),
            group: job.groups[0].name.clone(),
            node: node.into(),
            job_version: Some(job.version),
            status: AllocStatus::Running,
            desired_run: true,
            ..Alloc::default()
        };
        let mut record = AllocRecord { alloc, index, resources: Some((Vec::new(), 0)), ..AllocRecord::default() };
        self.tables.indexes.allocs = index;
        self.tables.allocs.insert(id.into(), record.clone());
        // Nomad's allocation events have no job version.
        record.alloc.job_version = None;
        self.emit(Some(key), Event::Alloc(self.decode(&record).map(Box::new)));
    }

    /// Removes an allocation without an event, as Nomad's garbage collector does.
    pub fn collect_alloc(&mut self, id: &str) {
        self.tables.indexes.allocs = self.next_index();
        self.tables.allocs.remove(&AllocId::from(id));
    }

    /// Applies a scheduler plan that contains no allocation. It still raises the index of the allocations table.
    pub fn apply_empty_plan(&mut self) {
        let index = self.next_index();
        self.tables.indexes.allocs = index;
        self.last_event_index = index;
        self.send(EventBatch { index, events: Vec::new(), bumps_alloc_index: true });
    }

    /// Makes the open stream lose all further events, without closing it.
    pub fn hang_stream(&mut self) {
        self.stream.as_mut().unwrap().is_hung = true;
    }

    pub fn close_stream(&mut self) {
        self.stream.take().unwrap().sender.send(Err(stream_error("ended"))).unwrap();
    }

    /// Sends a batch on the open stream, even if that is hung.
    pub fn send(&self, batch: EventBatch) {
        if let Some(stream) = &self.stream {
            // The mirror may have dropped the subscription.
            _ = stream.sender.send(Ok(batch));
        }
    }

    fn next_index(&mut self) -> u64 {
        self.tables.indexes.newest += 1;
        self.index()
    }

    /// Sends the event of the latest write. `job` is the job that the event belongs to, if any.
    fn emit(&mut self, job: Option<&JobKey>, event: Event) {
        self.last_event_index = self.index();
        let Some(stream) = &self.stream else { return };
        let is_covered = job.is_none_or(|key| stream.namespaces.contains_key(&*key.namespace));
        if is_covered && !stream.is_hung {
            self.send(EventBatch { index: self.index(), events: vec![event], bumps_alloc_index: false });
        }
    }

    fn decode(&self, record: &AllocRecord) -> Decoded<AllocRecord> {
        let id = &record.alloc.id;
        if self.faults.unreadable_alloc.as_ref() == Some(id) {
            return Err(UnreadableObject { object: format!("allocation {id}"), reason: "it is not JSON".to_owned() });
        }
        Ok(record.clone())
    }

    fn allocs_where(&self, filter: impl Fn(&Alloc) -> bool) -> Vec<Decoded<AllocRecord>> {
        self.tables.allocs.values().filter(|record| filter(&record.alloc)).map(|record| self.decode(record)).collect()
    }

    fn listed<T>(&self, items: impl IntoIterator<Item = T>) -> Listed<T> {
        Listed { items: items.into_iter().map(Ok).collect(), index: self.index() }
    }
}

pub fn node_record(node: Node, index: u64) -> NodeRecord {
    NodeRecord { node, index, legacy_total_cpu: None }
}

fn stream_error(problem: &str) -> Error {
    Error::NoAnswer { address: "scripted".to_owned(), cause: format!("the event stream {problem}") }
}

#[async_trait]
impl ClusterSource for ScriptedNomad {
    async fn server_info(&self) -> Result<ServerInfo> {
        let region = "global".to_owned();
        Ok(ServerInfo {
            regions: [region.clone()].into(),
            region,
            versions: ["1.11.3".to_owned()].into(),
            ..ServerInfo::default()
        })
    }

    async fn namespaces(&self, after: Option<u64>) -> Result<(Namespaces, u64)> {
        if after.is_some() {
            sleep(BLOCKING_QUERY_TIMEOUT).await;
        }
        let state = self.state();
        Ok((state.tables.namespaces.clone(), state.index()))
    }

    async fn scheduler_settings(&self) -> Result<SchedulerSettings> {
        Ok(SchedulerSettings { scheduler: Some(self.state().scheduler), pools: None })
    }

    async fn visibility(&self, _: &Namespaces, _: &BTreeSet<String>) -> Result<Visibility> {
        Ok(Visibility::Complete)
    }

    async fn write_indexes(&self) -> Result<WriteIndexes> {
        Ok(self.state().tables.indexes)
    }

    async fn nodes(&self) -> Result<Listed<(NodeId, u64)>> {
        let state = self.state();
        Ok(state.listed(state.tables.nodes.iter().map(|(id, record)| (id.clone(), record.index))))
    }

    async fn node(&self, id: &NodeId) -> Result<Option<Decoded<NodeRecord>>> {
        let mut state = self.state();
        state.node_read_count += 1;
        Ok(state.tables.nodes.get(id).cloned().map(Ok))
    }

    async fn jobs(&self) -> Result<Listed<Option<(JobKey, u64)>>> {
        let state = self.state();
        Ok(state.listed(state.tables.jobs.iter().map(|(key, (_, index))| Some((key.clone(), *index)))))
    }

    async fn job(&self, key: &JobKey) -> Result<Option<Decoded<Option<(Job, u64)>>>> {
        Ok(self.state().tables.jobs.get(key).map(|job| Ok(Some(job.clone()))))
    }

    async fn job_versions_or_empty(&self, _: &JobKey) -> Result<Vec<Job>> {
        Ok(Vec::new())
    }

    async fn allocs(&self, convert: ConvertAlloc<'_>) -> Result<Listed<ListedAlloc>> {
        let (listed, delay) = {
            let mut state = self.state();
            state.list_count += 1;
            if let Some(error) = &state.faults.list_error {
                return Err(error.clone());
            }
            let items = state.allocs_where(|_| true).into_iter().map(|record| record.and_then(convert)).collect();
            (Listed { items, index: state.index() }, state.faults.list_delay)
        };
        sleep(delay).await;
        Ok(listed)
    }

    async fn allocs_of(&self, key: &JobKey) -> Result<Vec<Decoded<AllocRecord>>> {
        Ok(self.state().allocs_where(|alloc| alloc.key == *key))
    }

    async fn allocs_of_if_readable(&self, key: &JobKey) -> Result<Option<Vec<Decoded<AllocRecord>>>> {
        self.allocs_of(key).await.map(Some)
    }

    async fn alloc_stub(&self, _: &JobKey, id: &AllocId) -> Result<Vec<Decoded<AllocRecord>>> {
        let mut state = self.state();
        if state.faults.uncommitted_reads > 0 {
            state.faults.uncommitted_reads -= 1;
            return Ok(Vec::new());
        }
        Ok(state.allocs_where(|alloc| alloc.id == *id))
    }

    async fn evaluations(&self) -> Result<Listed<(String, EvaluationState)>> {
        Ok(self.state().listed([]))
    }

    async fn deployments(&self) -> Result<Listed<Deployment>> {
        Ok(self.state().listed([]))
    }

    async fn volumes(&self, _: &str) -> Result<Option<Vec<VolumeStub>>> {
        Ok(None)
    }

    async fn volume_claims(&self) -> Result<Option<Vec<StickyClaim>>> {
        Ok(None)
    }

    async fn csi_volume(&self, _: &VolumeKey) -> Result<Option<CsiVolume>> {
        Ok(None)
    }

    async fn dynamic_volume(&self, _: &VolumeKey) -> Result<Option<DynamicVolume>> {
        Ok(None)
    }

    async fn subscribe(&self) -> Result<Option<Subscription>> {
        let mut state = self.state();
        if state.faults.denies_stream {
            return Ok(None);
        }
        let (sender, mut receiver) = mpsc::unbounded_channel();
        state.subscription_count += 1;
        state.stream = Some(OpenStream { sender, namespaces: state.tables.namespaces.clone(), is_hung: false });
        Ok(Some(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()))
    }

    async fn has_no_events_since(&self, index: u64) -> Result<bool> {
        Ok(self.state().last_event_index <= index)
    }

    fn stream_error(&self, problem: &str) -> Error {
        stream_error(problem)
    }

    fn epoch(&self) -> usize {
        self.state().epoch
    }
}

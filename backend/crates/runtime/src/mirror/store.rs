//! The mirror's copy of one region's state, and how listings and events update it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, Evaluations, Job, JobKind, RegionInfo, TaskFailure};
use plimsoll_nomad::{
    AllocRecord, Decoded, EvaluationState, Event, EventBatch, Listed, NodeRecord, Result, TaskStates, UnreadableObject,
};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::listing::{FetchedIndexes, Listing, RegionMetadata, TaskStatesByAlloc};
use super::reschedules::Reschedules;
use super::source::{ClusterSource, EvalIdHash, ListedAlloc, fetch_each};
use super::volume_cache::VolumeCache;

#[derive(Default)]
pub struct Store {
    cluster: Cluster,
    /// The Raft index of each table's last list. Events up to that index are ignored.
    list_indexes: ListIndexes,
    fetched: FetchedIndexes,
    eval_ids: HashMap<AllocId, EvalIdHash>,
    reschedules: Reschedules,
    /// The last list could not fetch the task states of at least one allocation that needs them.
    is_missing_task_states: bool,
}

/// Up to this many allocations of a job are fetched one by one, because a system job's full list can be huge.
const MAX_SINGLE_ALLOC_READS: usize = 8;

#[derive(Default)]
struct ListIndexes {
    nodes: u64,
    jobs: u64,
    allocs: u64,
    evaluations: u64,
    deployments: u64,
}

/// What must be fetched from Nomad after applying events, because the events do not contain it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FollowUps {
    /// The allocations whose job version is unknown, by job.
    pub missing_job_versions: BTreeMap<JobKey, BTreeSet<AllocId>>,
    /// Jobs that may have been purged. Nomad sends no events for the allocations of a purged job.
    pub deregistered_jobs: BTreeSet<JobKey>,
    pub has_unreadable_object: bool,
    /// A job or node has changed, and may refer to a volume that is not cached yet.
    pub needs_volumes: bool,
}

impl Store {
    /// A store that is ready for a listing, but not for events.
    pub fn new(cluster: Cluster, fetched: FetchedIndexes) -> Self {
        Self { cluster, fetched, ..Self::default() }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn fetched(&self) -> &FetchedIndexes {
        &self.fetched
    }

    /// Returns true if nothing is hidden, unreadable or missing, so that listing an unchanged Nomad would add nothing.
    pub fn is_complete(&self) -> bool {
        self.cluster.is_complete() && !self.is_missing_task_states
    }

    /// Makes the next list fetch every object. After a snapshot restore, Nomad reuses indexes for different contents.
    pub fn forget_indexes(&mut self) {
        self.fetched = FetchedIndexes::default();
    }

    pub fn edit_region_info(&mut self, edit: impl FnOnce(&mut RegionInfo)) {
        edit(Arc::make_mut(&mut self.cluster.region_info));
    }

    /// Stores the metadata. Returns true if the Nomad version has changed: node and allocation sizes depend on it, so
    /// everything must be listed again.
    pub fn set_metadata(
        &mut self,
        RegionMetadata { servers, mut namespaces, settings, visibility }: RegionMetadata,
    ) -> bool {
        let release = self.cluster.region_info.oldest_release();
        namespaces.retain(|_, quota| !quota.is_empty());
        self.edit_region_info(|info| {
            info.region = servers.region;
            info.servers = servers.versions;
            info.server_ids = servers.ids;
            info.quotas = namespaces;
            info.scheduler = settings.scheduler;
            info.pools = settings.pools;
            info.visibility = visibility;
        });
        let is_new_release = self.cluster.region_info.oldest_release() != release;
        if is_new_release {
            self.forget_indexes();
        }
        is_new_release
    }

    /// Returns the volume cache for refreshing, or `None` if no job uses volumes.
    pub fn volume_cache_if_used(&self) -> Option<VolumeCache> {
        self.cluster.jobs.values().any(|job| job.uses_volumes()).then(|| self.fetched.volume_cache.clone())
    }

    pub fn set_volume_cache(&mut self, cache: VolumeCache) {
        self.cluster.volumes = cache.volumes.clone();
        self.fetched.volume_cache = cache;
    }

    /// Replaces every table with the listing. The caller must then reapply the events that arrived meanwhile.
    pub fn apply_listing(&mut self, listing: Listing) {
        let Listing {
            nodes,
            node_details,
            jobs,
            job_details,
            earlier_jobs,
            allocs,
            task_states,
            volume_cache,
            evaluations,
            deployments,
        } = listing;
        self.set_volume_cache(volume_cache);
        self.list_indexes = ListIndexes {
            nodes: nodes.index,
            jobs: jobs.index,
            allocs: allocs.index,
            evaluations: evaluations.index,
            deployments: deployments.index,
        };
        let mut unreadable = BTreeMap::new();
        self.retain_nodes(&keep_decoded(nodes.items, &mut unreadable).map(|(id, _)| id).collect());
        keep_decoded(node_details, &mut unreadable).for_each(|record| self.put_node(record));
        self.retain_jobs(&keep_decoded(jobs.items, &mut unreadable).flatten().map(|(key, _)| key).collect());
        keep_decoded(job_details, &mut unreadable)
            .for_each(|(job, index)| self.put_job(job.key.clone(), Some((job, index))));
        earlier_jobs.into_iter().for_each(|job| self.cluster.put_earlier_job(job));
        self.cluster.evaluations = Evaluations::default();
        self.reschedules = Reschedules::default();
        keep_decoded(evaluations.items, &mut unreadable).for_each(|(id, state)| self.put_evaluation(&id, state));
        self.replace_allocs(allocs, task_states, &mut unreadable);
        self.cluster.prune_earlier_jobs();
        self.cluster.deployments.clear();
        keep_decoded(deployments.items, &mut unreadable).for_each(|deployment| self.cluster.put_deployment(deployment));
        self.edit_region_info(|info| info.unreadable = unreadable);
    }

    fn retain_nodes(&mut self, listed: &HashSet<NodeId>) {
        for removed in self.cluster.nodes.keys().filter(|id| !listed.contains(id)).cloned().collect_vec() {
            self.cluster.nodes.remove(&removed);
            self.fetched.nodes.remove(&removed);
        }
    }

    fn retain_jobs(&mut self, listed: &HashSet<JobKey>) {
        for removed in self.cluster.jobs.keys().filter(|key| !listed.contains(key)).cloned().collect_vec() {
            self.put_job(removed, None);
        }
    }

    fn replace_allocs(
        &mut self,
        listed: Listed<ListedAlloc>,
        task_states: TaskStatesByAlloc,
        unreadable: &mut BTreeMap<String, String>,
    ) {
        self.eval_ids.clear();
        self.eval_ids.reserve(listed.items.len());
        let old_indexes = std::mem::take(&mut self.fetched.task_states);
        self.is_missing_task_states = false;
        for ListedAlloc { alloc, eval_id, needs_task_states_at, follow_up } in keep_decoded(listed.items, unreadable) {
            let stored = self.cluster.alloc(&alloc.id).cloned();
            let task_failure = needs_task_states_at.and_then(|index| {
                // Task states that could not be fetched keep their old index, so the next list tries again.
                let tasks = task_states.get(&alloc.id);
                let fetched_at = if tasks.is_some() { Some(index) } else { old_indexes.get(&alloc.id).copied() };
                self.is_missing_task_states |= fetched_at != Some(index);
                if let Some(fetched_at) = fetched_at {
                    self.fetched.task_states.insert(alloc.id.clone(), fetched_at);
                }
                match tasks {
                    Some(tasks) => self.task_failure(&alloc, tasks),
                    None => stored.as_ref()?.task_failure.clone(),
                }
            });
            self.eval_ids.insert(alloc.id.clone(), eval_id);
            let has_follow_up = follow_up.is_some_and(|follow_up| {
                let (evaluation, index) = *follow_up;
                // The evaluation may have been created after the evaluations were listed.
                if index > self.list_indexes.evaluations {
                    self.reschedules.delay(evaluation);
                }
                self.reschedules.track(&alloc.id, Some(evaluation))
            });
            if stored.as_ref() != Some(&alloc) || task_failure.is_some() || has_follow_up != alloc.has_follow_up {
                self.cluster.put_alloc(Alloc { task_failure, has_follow_up, ..Arc::unwrap_or_clone(alloc) });
            }
        }
        let unlisted = self.cluster.allocs().filter(|alloc| !self.eval_ids.contains_key(&alloc.id));
        for id in unlisted.map(|alloc| alloc.id.clone()).collect_vec() {
            self.cluster.remove_alloc(&id);
        }
    }

    /// Applies the events that are newer than the last list of their table, and adds to `follow_ups`.
    pub fn apply_batch(&mut self, EventBatch { index, events, .. }: EventBatch, follow_ups: &mut FollowUps) {
        for event in events {
            let applied = match event {
                Event::Node(node) if index > self.list_indexes.nodes => node.map(|record| {
                    let mut volume_ids = record.node.host_volumes.values().filter_map(|volume| volume.id.as_ref());
                    follow_ups.needs_volumes |= volume_ids.any(|id| !self.cluster.volumes.dynamic.contains_key(id));
                    self.put_node(*record);
                }),
                Event::Alloc(record) if index > self.list_indexes.allocs => record.and_then(|mut record| {
                    let alloc = record.take_alloc(self.cluster.region_info.oldest_release())?;
                    self.update_alloc(alloc, *record, follow_ups);
                    Ok(())
                }),
                Event::Job { job, deregistered } => (*job).map(|(key, job)| {
                    // Follow up on old events too: the job list may reflect a purge that the allocation list does not.
                    if deregistered {
                        follow_ups.deregistered_jobs.insert(key.clone());
                    }
                    if index > self.list_indexes.jobs {
                        follow_ups.needs_volumes |= job.as_ref().is_some_and(|(job, _)| job.uses_volumes());
                        self.put_job(key, job);
                    }
                }),
                Event::Evaluation(eval) if index > self.list_indexes.evaluations => {
                    eval.map(|(id, state)| self.put_evaluation(&id, state))
                }
                Event::Deployment(deployment) if index > self.list_indexes.deployments => {
                    deployment.map(|deployment| self.cluster.put_deployment(deployment))
                }
                _ => Ok(()),
            };
            if let Err(UnreadableObject { object, reason }) = applied {
                self.edit_region_info(|info| {
                    let is_new = info.unreadable.insert(object, reason).is_none();
                    follow_ups.has_unreadable_object |= is_new;
                });
            }
        }
    }

    /// Returns follow-ups for the job versions that are still unknown. Nomad sends an event before it commits the
    /// write, so the first follow-up request can arrive too early.
    pub fn remaining_follow_ups(&self) -> FollowUps {
        let mut follow_ups = FollowUps::default();
        for alloc in self.cluster.allocs().filter(|alloc| alloc.job_version.is_none()) {
            follow_ups.missing_job_versions.entry(alloc.key.clone()).or_default().insert(alloc.id.clone());
        }
        follow_ups
    }

    /// Fetches and stores the follow-ups. Returns true if a full list is needed, for a purge or an unreadable object.
    pub async fn fetch_follow_ups(&mut self, source: &dyn ClusterSource, follow_ups: FollowUps) -> Result<bool> {
        let requests = follow_ups.missing_job_versions.into_iter().flat_map(|(key, ids)| match ids.len() {
            ..=MAX_SINGLE_ALLOC_READS => ids.into_iter().map(|id| (key.clone(), Some(id))).collect(),
            _ => vec![(key, None)],
        });
        let lists = fetch_each(requests.collect(), |(key, id): (JobKey, Option<AllocId>)| async move {
            match id {
                Some(id) => source.alloc_stub(&key, &id).await.map(Some),
                None => source.allocs_of(&key).await.map(Some),
            }
        });
        let lists = lists.await?;
        for AllocRecord { alloc, eval_id, .. } in lists.into_iter().flatten().flatten() {
            if self.eval_ids.get(&alloc.id) == Some(&EvalIdHash::of(&eval_id)) {
                self.cluster.edit_alloc(&alloc.id, |stored| stored.job_version = alloc.job_version);
            }
        }
        if follow_ups.needs_volumes
            && let Some(cache) = self.volume_cache_if_used()
        {
            self.set_volume_cache(cache.refreshed(source).await?);
        }
        let deregistered = follow_ups.deregistered_jobs.into_iter().collect_vec();
        let deregistered_count = deregistered.len();
        let remaining = fetch_each(deregistered, |key: JobKey| async move { source.job(&key).await }).await?;
        let has_purged_job = remaining.len() < deregistered_count;
        Ok(follow_ups.has_unreadable_object || has_purged_job)
    }

    fn put_node(&mut self, record: NodeRecord) {
        self.fetched.nodes.insert(record.node.id.clone(), record.index);
        self.cluster.put_node(record.into_node(self.cluster.region_info.oldest_release()));
    }

    fn put_job(&mut self, key: JobKey, job: Option<(Job, u64)>) {
        if let Some((job, index)) = job {
            self.fetched.jobs.insert(key, index);
            self.cluster.put_job(job);
        } else {
            self.fetched.jobs.remove(&key);
            self.cluster.jobs.remove(&key);
        }
    }

    fn put_evaluation(&mut self, id: &str, state: EvaluationState) {
        self.cluster.evaluations.remove(id);
        match state {
            EvaluationState::Pending(evaluation) => self.cluster.evaluations.put(evaluation),
            EvaluationState::Delayed => self.reschedules.delay(EvalIdHash::of(id)),
            EvaluationState::Finished => {
                for alloc in self.reschedules.finish(EvalIdHash::of(id)) {
                    self.cluster.edit_alloc(&alloc, |alloc| alloc.has_follow_up = false);
                }
            }
        }
    }

    /// Stores an allocation from an event. Events have no job version, so the stored version is kept unless the
    /// evaluation ID has changed.
    fn update_alloc(
        &mut self,
        mut alloc: Alloc,
        AllocRecord { eval_id, follow_up_eval_id, index, tasks, .. }: AllocRecord,
        follow_ups: &mut FollowUps,
    ) {
        self.fetched.task_states.entry(alloc.id.clone()).and_modify(|old_index| *old_index = index);
        let eval_id = EvalIdHash::of(&eval_id);
        let same_eval = self.eval_ids.get(&alloc.id) == Some(&eval_id);
        alloc.job_version = self.cluster.alloc(&alloc.id).filter(|_| same_eval).and_then(|stored| stored.job_version);
        alloc.task_failure = self.task_failure(&alloc, &tasks);
        alloc.has_follow_up = self.reschedules.track(&alloc.id, follow_up_eval_id.as_deref().map(EvalIdHash::of));
        if alloc.job_version.is_none() {
            follow_ups.missing_job_versions.entry(alloc.key.clone()).or_default().insert(alloc.id.clone());
        }
        self.eval_ids.insert(alloc.id.clone(), eval_id);
        self.cluster.put_alloc(alloc);
    }

    fn task_failure(&self, alloc: &Alloc, tasks: &TaskStates) -> Option<Box<TaskFailure>> {
        let tracks_failures =
            |job: &&Job| job.kind.is_per_node() || (job.kind == JobKind::Service && alloc.is_current());
        let job = self.cluster.job_of(alloc).filter(tracks_failures)?;
        tasks.failure(alloc, job.group(&alloc.group)?)
    }
}

/// Yields the decoded objects, and records the others in `unreadable` as the iterator advances.
fn keep_decoded<T>(
    objects: impl IntoIterator<Item = Decoded<T>>,
    unreadable: &mut BTreeMap<String, String>,
) -> impl Iterator<Item = T> {
    objects.into_iter().filter_map(|object| object.map_err(|error| unreadable.insert(error.object, error.reason)).ok())
}

#[cfg(test)]
mod tests {
    use plimsoll_cluster::model::AllocStatus;

    use super::*;

    fn record(alloc: Alloc, eval: &str) -> AllocRecord {
        AllocRecord { alloc, eval_id: eval.to_owned(), resources: Some((Vec::new(), 0)), ..AllocRecord::default() }
    }

    fn alloc_event(index: u64, eval: &str, status: AllocStatus) -> EventBatch {
        let alloc = Alloc { id: "a".into(), status, ..Alloc::default() };
        EventBatch { index, events: vec![Event::Alloc(Ok(Box::new(record(alloc, eval))))], bumps_alloc_index: false }
    }

    #[test]
    fn an_allocation_has_a_follow_up_only_until_that_evaluation_has_finished() {
        let failed = || {
            let alloc = Alloc { id: "a".into(), status: AllocStatus::Failed, has_follow_up: true, ..Alloc::default() };
            AllocRecord { follow_up_eval_id: Some("later".to_owned()), index: 10, ..record(alloc, "first") }
        };
        let has_follow_up = |store: &Store| store.cluster.alloc(&"a".into()).unwrap().has_follow_up;
        let apply = |store: &mut Store, event| {
            let batch = EventBatch { index: 20, events: vec![event], bumps_alloc_index: false };
            store.apply_batch(batch, &mut FollowUps::default());
        };
        let evaluation = |state| Event::Evaluation(Ok(("later".to_owned(), state)));

        let mut streamed = Store::default();
        apply(&mut streamed, evaluation(EvaluationState::Delayed));
        apply(&mut streamed, Event::Alloc(Ok(Box::new(failed()))));
        assert!(has_follow_up(&streamed));
        apply(&mut streamed, evaluation(EvaluationState::Finished));
        assert!(!has_follow_up(&streamed));

        // The list of evaluations does not have it. That proves nothing if the list is older than the allocation.
        for (evaluations_index, expected) in [(9, true), (10, false)] {
            let mut listed = Store::default();
            listed.list_indexes.evaluations = evaluations_index;
            let items = vec![ListedAlloc::new(failed(), &listed.cluster, listed.cluster.region_info.oldest_release())];
            listed.replace_allocs(Listed { items, index: 10 }, TaskStatesByAlloc::new(), &mut BTreeMap::new());
            assert_eq!(has_follow_up(&listed), expected);
            apply(&mut listed, evaluation(EvaluationState::Finished));
            assert!(!has_follow_up(&listed));
        }
    }

    #[test]
    fn events_older_than_the_list_are_ignored_and_a_new_evaluation_clears_the_job_version() {
        let mut store = Store::default();
        let alloc = Alloc { id: "a".into(), status: AllocStatus::Running, job_version: Some(3), ..Alloc::default() };
        let items =
            vec![ListedAlloc::new(record(alloc, "first"), &store.cluster, store.cluster.region_info.oldest_release())];
        store.replace_allocs(Listed { items, index: 10 }, TaskStatesByAlloc::new(), &mut BTreeMap::new());
        store.list_indexes.allocs = 10;

        let mut after = |batch| {
            let mut follow_ups = FollowUps::default();
            store.apply_batch(batch, &mut follow_ups);
            let stored = store.cluster.alloc(&"a".into()).unwrap();
            (stored.status, stored.job_version, follow_ups.missing_job_versions.len())
        };
        assert_eq!(after(alloc_event(10, "first", AllocStatus::Pending)), (AllocStatus::Running, Some(3), 0));
        assert_eq!(after(alloc_event(11, "first", AllocStatus::Unknown)), (AllocStatus::Unknown, Some(3), 0));
        assert_eq!(after(alloc_event(12, "second", AllocStatus::Running)), (AllocStatus::Running, None, 1));
    }
}

//! The mirror's copy of one region's state, and how listings and events update it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, Facts, Job, JobKind, Trouble};
use plimsoll_nomad::{AllocRecord, Batch, Client, Event, Listed, NodeRecord, Reading, Result, TaskStates, Unreadable};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::listing::{Known, ListedAlloc, Listing, Survey, Troubles, each};
use super::register::Register;

#[derive(Default)]
pub struct Replica {
    cluster: Cluster,
    /// The Raft index of each table's last list. Events up to that index are ignored.
    listed: Indexes,
    known: Known,
    evals: HashMap<AllocId, String>,
    /// The last list could not fetch the task states of at least one allocation that needs them.
    lacks_troubles: bool,
}

/// Up to this many allocations of a job are fetched one by one, because a system job's full list can be huge.
const FEW: usize = 8;

#[derive(Default)]
struct Indexes {
    nodes: u64,
    jobs: u64,
    allocs: u64,
    evaluations: u64,
    deployments: u64,
}

/// What must be fetched from Nomad after applying events, because the events do not contain it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    /// The allocations whose job version is unknown, by job.
    pub unversioned: BTreeMap<JobKey, BTreeSet<AllocId>>,
    /// Jobs that may have been purged. Nomad sends no events for the allocations of a purged job.
    pub deregistered: BTreeSet<JobKey>,
    pub unreadable: bool,
    /// A job or node has changed, and may refer to a volume that is not cached yet.
    pub volumes: bool,
}

impl Replica {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn known(&self) -> &Known {
        &self.known
    }

    /// Returns true if nothing is hidden, unreadable or missing, so that listing an unchanged Nomad would add nothing.
    pub fn has_it_all(&self) -> bool {
        self.cluster.is_whole() && !self.lacks_troubles
    }

    /// Makes the next list fetch every object. After a snapshot restore, Nomad reuses indexes for different contents.
    pub fn forget_indexes(&mut self) {
        self.known = Known::default();
    }

    pub fn edit_facts(&mut self, edit: impl FnOnce(&mut Facts)) {
        edit(Arc::make_mut(&mut self.cluster.facts));
    }

    /// Stores the metadata. Returns true if the Nomad version has changed: node and allocation sizes depend on it, so
    /// everything must be listed again.
    pub fn adopt(&mut self, Survey { servers, mut namespaces, placing, sight }: Survey) -> bool {
        let release = self.cluster.facts.release();
        namespaces.retain(|_, quota| !quota.is_empty());
        self.edit_facts(|facts| {
            (facts.region, facts.servers, facts.quotas) = (servers.region, servers.versions, namespaces);
            (facts.scheduler, facts.pools, facts.sight) = (placing.scheduler, placing.pools, sight);
        });
        let upgraded = self.cluster.facts.release() != release;
        if upgraded {
            self.forget_indexes();
        }
        upgraded
    }

    /// Returns the volume cache for refreshing, or `None` if no job uses volumes.
    pub fn register_in_use(&self) -> Option<Register> {
        self.cluster.jobs.values().any(|job| job.uses_volumes()).then(|| self.known.register.clone())
    }

    pub fn put_register(&mut self, register: Register) {
        (self.cluster.volumes, self.known.register) = (register.volumes.clone(), register);
    }

    /// Replaces every table with the listing. The caller must then reapply the events that arrived while it was fetched.
    pub fn absorb(&mut self, listing: Listing) {
        let Listing {
            nodes,
            node_details,
            jobs,
            job_details,
            earlier_jobs,
            allocs,
            troubles,
            register,
            evaluations,
            deployments,
        } = listing;
        self.put_register(register);
        self.listed = Indexes {
            nodes: nodes.index,
            jobs: jobs.index,
            allocs: allocs.index,
            evaluations: evaluations.index,
            deployments: deployments.index,
        };
        let mut faults = BTreeMap::new();
        self.keep_nodes(&readable(nodes.items, &mut faults).map(|(id, _)| id).collect());
        readable(node_details, &mut faults).for_each(|record| self.put_node(record));
        self.keep_jobs(&readable(jobs.items, &mut faults).flatten().map(|(key, _)| key).collect());
        readable(job_details, &mut faults).for_each(|(job, index)| self.put_job(job.key.clone(), Some((job, index))));
        earlier_jobs.into_iter().for_each(|job| self.cluster.put_earlier_job(job));
        self.replace_allocs(allocs, troubles, &mut faults);
        self.cluster.prune_earlier_jobs();
        let open = readable(evaluations.items, &mut faults).filter_map(|(id, open)| Some((id, open?)));
        self.cluster.evaluations = open.collect();
        self.cluster.deployments.clear();
        readable(deployments.items, &mut faults).for_each(|deployment| self.cluster.put_deployment(deployment));
        self.edit_facts(|facts| facts.unreadable = faults);
    }

    fn keep_nodes(&mut self, listed: &HashSet<NodeId>) {
        for gone in self.cluster.nodes.keys().filter(|id| !listed.contains(id)).cloned().collect_vec() {
            self.cluster.nodes.remove(&gone);
            self.known.nodes.remove(&gone);
        }
    }

    fn keep_jobs(&mut self, listed: &HashSet<JobKey>) {
        for gone in self.cluster.jobs.keys().filter(|key| !listed.contains(key)).cloned().collect_vec() {
            self.put_job(gone, None);
        }
    }

    fn replace_allocs(
        &mut self,
        listed: Listed<ListedAlloc>,
        troubles: Troubles,
        faults: &mut BTreeMap<String, String>,
    ) {
        self.evals.clear();
        let known = std::mem::take(&mut self.known.troubles);
        self.lacks_troubles = false;
        for ListedAlloc { alloc, eval, troubled } in readable(listed.items, faults) {
            let held = self.cluster.alloc(&alloc.id).cloned();
            let trouble = troubled.and_then(|index| {
                // Task states that could not be fetched keep their old index, so the next list tries again.
                let read_at = troubles.get(&alloc.id).map(|_| index).or(known.get(&alloc.id).copied());
                self.lacks_troubles |= read_at != Some(index);
                self.known.troubles.extend(read_at.map(|index| (alloc.id.clone(), index)));
                troubles
                    .get(&alloc.id)
                    .map_or_else(|| held.as_ref()?.trouble.clone(), |tasks| self.trouble(&alloc, tasks))
            });
            self.evals.insert(alloc.id.clone(), eval);
            if held.as_ref() != Some(&alloc) || trouble.is_some() {
                self.cluster.put_alloc(Alloc { trouble, ..Arc::unwrap_or_clone(alloc) });
            }
        }
        for gone in
            self.cluster.allocs().map(|alloc| alloc.id.clone()).filter(|id| !self.evals.contains_key(id)).collect_vec()
        {
            self.cluster.remove_alloc(&gone);
        }
    }

    /// Applies the events that are newer than the last list of their table, and adds to `follow_ups`.
    pub fn apply(&mut self, Batch { index, events, .. }: Batch, doubts: &mut Doubts) {
        for event in events {
            let applied = match event {
                Event::Node(node) if index > self.listed.nodes => node.map(|record| {
                    let mut named = record.node.host_volumes.values().filter_map(|volume| volume.id.as_ref());
                    doubts.volumes |= named.any(|id| !self.cluster.volumes.dynamic.contains_key(id));
                    self.put_node(*record);
                }),
                Event::Alloc(record) if index > self.listed.allocs => record.and_then(|mut record| {
                    let alloc = record.take_sized(self.cluster.facts.release())?;
                    self.update_alloc(alloc, *record, doubts);
                    Ok(())
                }),
                Event::Job { job, deregistered } => (*job).map(|(key, job)| {
                    // Follow up on old events too: the job list may reflect a purge that the allocation list does not.
                    doubts.deregistered.extend(deregistered.then(|| key.clone()));
                    if index > self.listed.jobs {
                        doubts.volumes |= job.as_ref().is_some_and(|(job, _)| job.uses_volumes());
                        self.put_job(key, job);
                    }
                }),
                Event::Evaluation(eval) if index > self.listed.evaluations => eval.map(|(id, open)| match open {
                    Some(evaluation) => drop(self.cluster.evaluations.insert(id, evaluation)),
                    None => drop(self.cluster.evaluations.remove(&id)),
                }),
                Event::Deployment(deployment) if index > self.listed.deployments => {
                    deployment.map(|deployment| self.cluster.put_deployment(deployment))
                }
                _ => Ok(()),
            };
            if let Err(Unreadable { object, why }) = applied {
                self.edit_facts(|facts| doubts.unreadable |= facts.unreadable.insert(object, why).is_none());
            }
        }
    }

    /// Returns follow-ups for the job versions that are still unknown. Nomad sends an event before it commits the
    /// write, so the first follow-up request can arrive too early.
    pub fn remaining_doubts(&self) -> Doubts {
        let mut doubts = Doubts::default();
        for alloc in self.cluster.allocs().filter(|alloc| alloc.job_version.is_none()) {
            doubts.unversioned.entry(alloc.key.clone()).or_default().insert(alloc.id.clone());
        }
        doubts
    }

    /// Fetches and stores the follow-ups. Returns true if a full list is needed, for a purge or an unreadable object.
    pub async fn settle(&mut self, client: &Client, doubts: Doubts) -> Result<bool> {
        let questions = doubts.unversioned.into_iter().flat_map(|(key, ids)| match ids.len() {
            ..=FEW => ids.into_iter().map(|id| (key.clone(), Some(id))).collect(),
            _ => vec![(key, None)],
        });
        let lists = each(questions.collect(), |(key, id): (JobKey, Option<AllocId>)| async move {
            match id {
                Some(id) => client.alloc_stub(&key, &id).await.map(Some),
                None => client.allocs_of(&key).await.map(Some),
            }
        });
        let lists = lists.await?;
        for AllocRecord { alloc, eval, .. } in lists.into_iter().flatten().flatten() {
            if self.evals.get(&alloc.id) == Some(&eval) {
                self.cluster.edit_alloc(&alloc.id, |held| held.job_version = alloc.job_version);
            }
        }
        if let Some(register) = doubts.volumes.then(|| self.register_in_use()).flatten() {
            self.put_register(register.refreshed(client).await?);
        }
        let deregistered = doubts.deregistered.into_iter().collect_vec();
        let asked = deregistered.len();
        let remaining = each(deregistered, |key: JobKey| async move { client.job(&key).await }).await?;
        Ok(doubts.unreadable || remaining.len() < asked)
    }

    fn put_node(&mut self, record: NodeRecord) {
        self.known.nodes.insert(record.node.id.clone(), record.index);
        self.cluster.put_node(record.sized(self.cluster.facts.release()));
    }

    fn put_job(&mut self, key: JobKey, job: Option<(Job, u64)>) {
        if let Some((job, index)) = job {
            self.known.jobs.insert(key, index);
            self.cluster.put_job(job);
        } else {
            self.known.jobs.remove(&key);
            self.cluster.jobs.remove(&key);
        }
    }

    /// Stores an allocation from an event. Events have no job version, so the stored version is kept unless the
    /// evaluation ID has changed.
    fn update_alloc(
        &mut self,
        mut alloc: Alloc,
        AllocRecord { eval, index, tasks, .. }: AllocRecord,
        doubts: &mut Doubts,
    ) {
        self.known.troubles.entry(alloc.id.clone()).and_modify(|known| *known = index);
        let same_eval = self.evals.get(&alloc.id) == Some(&eval);
        alloc.job_version = self.cluster.alloc(&alloc.id).filter(|_| same_eval).and_then(|held| held.job_version);
        alloc.trouble = self.trouble(&alloc, &tasks);
        if alloc.job_version.is_none() {
            doubts.unversioned.entry(alloc.key.clone()).or_default().insert(alloc.id.clone());
        }
        self.evals.insert(alloc.id.clone(), eval);
        self.cluster.put_alloc(alloc);
    }

    fn trouble(&self, alloc: &Alloc, tasks: &TaskStates) -> Option<Box<Trouble>> {
        let is_looked_into =
            |job: &&Job| job.kind.is_per_node() || (job.kind == JobKind::Service && alloc.is_current());
        let job = self.cluster.job_of(alloc).filter(is_looked_into)?;
        tasks.trouble(alloc, job.group(&alloc.group)?)
    }
}

/// Yields the decoded objects, and records the others in `unreadable` as the iterator advances.
fn readable<T>(
    readings: impl IntoIterator<Item = Reading<T>>,
    faults: &mut BTreeMap<String, String>,
) -> impl Iterator<Item = T> {
    readings.into_iter().filter_map(|reading| reading.map_err(|it| faults.insert(it.object, it.why)).ok())
}

#[cfg(test)]
mod tests {
    use plimsoll_cluster::model::AllocStatus;

    use super::*;

    fn record(alloc: Alloc, eval: &str) -> AllocRecord {
        AllocRecord { alloc, eval: eval.to_owned(), share: Some((Vec::new(), 0)), ..AllocRecord::default() }
    }

    fn event(index: u64, eval: &str, status: AllocStatus) -> Batch {
        let alloc = Alloc { id: "a".into(), status, ..Alloc::default() };
        Batch { index, events: vec![Event::Alloc(Ok(Box::new(record(alloc, eval))))], moves_allocs: false }
    }

    #[test]
    fn only_events_newer_than_the_list_count_and_a_new_evaluation_puts_the_version_in_doubt() {
        let mut replica = Replica::default();
        let alloc = Alloc { id: "a".into(), status: AllocStatus::Running, job_version: Some(3), ..Alloc::default() };
        let items = vec![ListedAlloc::of(record(alloc, "first"), &replica.cluster, replica.cluster.facts.release())];
        replica.replace_allocs(Listed { items, index: 10 }, Troubles::new(), &mut BTreeMap::new());
        replica.listed.allocs = 10;

        let mut after = |batch| {
            let mut doubts = Doubts::default();
            replica.apply(batch, &mut doubts);
            let held = replica.cluster.alloc(&"a".into()).unwrap();
            (held.status, held.job_version, doubts.unversioned.len())
        };
        assert_eq!(after(event(10, "first", AllocStatus::Pending)), (AllocStatus::Running, Some(3), 0));
        assert_eq!(after(event(11, "first", AllocStatus::Unknown)), (AllocStatus::Unknown, Some(3), 0));
        assert_eq!(after(event(12, "second", AllocStatus::Running)), (AllocStatus::Running, None, 1));
    }
}

//! One region as last read, and how a list or an event changes it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::model::{Cluster, Facts, Job, Node};
use plimsoll_shared::names::{AllocId, JobKey, NodeId};

use super::listing::{Known, Listing, Survey, each};
use crate::nomad::{AllocRecord, Batch, Client, Event, Listed, Reading, Result, Unreadable};

#[derive(Default)]
pub struct Replica {
    cluster: Cluster,
    /// Where each table stood when it was listed.
    listed: Indexes,
    known: Known,
    evals: HashMap<AllocId, String>,
}

#[derive(Default)]
struct Indexes {
    nodes: u64,
    jobs: u64,
    allocs: u64,
    evaluations: u64,
    deployments: u64,
}

/// What events have left open.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    /// Jobs with an allocation whose version is not known.
    pub unversioned: BTreeSet<JobKey>,
    /// Jobs that may have been purged, with their allocations, of which nothing more is heard.
    pub deregistered: BTreeSet<JobKey>,
    pub unreadable: bool,
}

impl Replica {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn known(&self) -> &Known {
        &self.known
    }

    /// Trust no index from before: a restored snapshot reuses them for other contents.
    pub fn forget_indexes(&mut self) {
        self.known = Known::default();
    }

    pub fn edit_facts(&mut self, edit: impl FnOnce(&mut Facts)) {
        edit(Arc::make_mut(&mut self.cluster.facts));
    }

    pub fn adopt(&mut self, Survey { servers, scheduler, sight, .. }: Survey) {
        self.edit_facts(|facts| {
            (facts.region, facts.servers) = (servers.region, servers.versions);
            (facts.scheduler, facts.sight) = (scheduler, sight);
        });
    }

    /// Makes every table what the listing says. Events that came while it was fetched must be applied again.
    pub fn absorb(&mut self, listing: Listing) {
        let Listing { nodes, node_details, jobs, job_details, allocs, evaluations, deployments } = listing;
        self.listed = Indexes {
            nodes: nodes.index,
            jobs: jobs.index,
            allocs: allocs.index,
            evaluations: evaluations.index,
            deployments: deployments.index,
        };
        let mut faults = BTreeMap::new();
        self.replace_nodes(readable(nodes.items, &mut faults), readable(node_details, &mut faults));
        self.replace_jobs(readable(jobs.items, &mut faults), readable(job_details, &mut faults));
        self.replace_allocs(allocs, &mut faults);
        let open = readable(evaluations.items, &mut faults).into_iter().filter_map(|(id, open)| Some((id, open?)));
        self.cluster.evaluations = open.collect();
        self.cluster.deployments.clear();
        readable(deployments.items, &mut faults)
            .into_iter()
            .for_each(|deployment| self.cluster.put_deployment(deployment));
        self.edit_facts(|facts| facts.unreadable = faults);
    }

    fn replace_nodes(&mut self, listed: Vec<(NodeId, u64)>, details: Vec<(Node, u64)>) {
        let listed: HashSet<_> = listed.into_iter().map(|(id, _)| id).collect();
        for gone in self.cluster.nodes.keys().filter(|id| !listed.contains(id)).cloned().collect_vec() {
            self.cluster.nodes.remove(&gone);
            self.known.nodes.remove(&gone);
        }
        details.into_iter().for_each(|(node, index)| self.put_node(node, index));
    }

    fn replace_jobs(&mut self, listed: Vec<Option<(JobKey, u64)>>, details: Vec<(Job, u64)>) {
        let listed: HashSet<_> = listed.into_iter().flatten().map(|(key, _)| key).collect();
        for gone in self.cluster.jobs.keys().filter(|key| !listed.contains(key)).cloned().collect_vec() {
            self.put_job(gone, None);
        }
        details.into_iter().for_each(|(job, index)| self.put_job(job.key.clone(), Some((job, index))));
    }

    fn replace_allocs(&mut self, listed: Listed<AllocRecord>, faults: &mut BTreeMap<String, String>) {
        self.evals.clear();
        for record in readable(listed.items.into_iter().map(|reading| reading.and_then(sized)), faults) {
            self.evals.insert(record.alloc.id.clone(), record.eval);
            self.cluster.put_alloc(record.alloc);
        }
        for gone in
            self.cluster.allocs().map(|alloc| alloc.id.clone()).filter(|id| !self.evals.contains_key(id)).collect_vec()
        {
            self.cluster.remove_alloc(&gone);
        }
    }

    /// Applies the events that are newer than the list of their table.
    pub fn apply(&mut self, Batch { index, events }: Batch, doubts: &mut Doubts) {
        for event in events {
            let applied = match event {
                Event::Node(node) if index > self.listed.nodes => node.map(|(node, index)| self.put_node(*node, index)),
                Event::Alloc(record) if index > self.listed.allocs => {
                    record.and_then(sized).map(|record| self.update_alloc(record, doubts))
                }
                Event::Job { job, deregistered } => job.map(|(key, job)| {
                    // Even if the list of jobs has caught up with a purge, that of allocations may not have.
                    doubts.deregistered.extend(deregistered.then(|| key.clone()));
                    if index > self.listed.jobs {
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

    /// Asks about what events have left open. True if only a relist can settle it.
    pub async fn settle(&mut self, client: &Client, doubts: Doubts) -> Result<bool> {
        let unversioned = doubts.unversioned.into_iter().collect();
        let lists = each(unversioned, |key: JobKey| async move { client.allocs_of(&key).await.map(Some) }).await?;
        for AllocRecord { alloc, eval, .. } in lists.into_iter().flatten().flatten() {
            if self.evals.get(&alloc.id) == Some(&eval) {
                self.cluster.edit_alloc(&alloc.id, |held| held.job_version = alloc.job_version);
            }
        }
        let deregistered = doubts.deregistered.into_iter().collect_vec();
        let asked = deregistered.len();
        let remaining = each(deregistered, |key: JobKey| async move { client.job(&key).await }).await?;
        Ok(doubts.unreadable || remaining.len() < asked)
    }

    fn put_node(&mut self, node: Node, index: u64) {
        self.known.nodes.insert(node.id.clone(), index);
        self.cluster.put_node(node);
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

    /// An event has no job version. The one that is held is still right unless the evaluation is new.
    fn update_alloc(&mut self, AllocRecord { mut alloc, eval, .. }: AllocRecord, doubts: &mut Doubts) {
        let same_eval = self.evals.get(&alloc.id) == Some(&eval);
        alloc.job_version = self.cluster.alloc(&alloc.id).filter(|_| same_eval).and_then(|held| held.job_version);
        if alloc.job_version.is_none() {
            doubts.unversioned.insert(alloc.key.clone());
        }
        self.evals.insert(alloc.id.clone(), eval);
        self.cluster.put_alloc(alloc);
    }
}

/// An allocation of unknown size is not one of no size.
fn sized(record: AllocRecord) -> Reading<AllocRecord> {
    if record.sized || !record.alloc.holds_room() {
        return Ok(record);
    }
    let object = Unreadable::name("allocation", record.alloc.id.as_str());
    Err(Unreadable { object, why: "it has no AllocatedResources".to_owned() })
}

fn readable<T>(readings: impl IntoIterator<Item = Reading<T>>, faults: &mut BTreeMap<String, String>) -> Vec<T> {
    let (good, bad): (Vec<_>, Vec<_>) = readings.into_iter().partition_result();
    faults.extend(bad.into_iter().map(|Unreadable { object, why }| (object, why)));
    good
}

#[cfg(test)]
mod tests {
    use plimsoll_shared::model::{Alloc, AllocStatus};

    use super::*;

    fn event(index: u64, eval: &str, status: AllocStatus) -> Batch {
        let alloc = Alloc { id: "a".into(), status, ..Alloc::default() };
        Batch { index, events: vec![Event::Alloc(Ok(AllocRecord { alloc, eval: eval.to_owned(), sized: true }))] }
    }

    #[test]
    fn only_events_newer_than_the_list_count_and_a_new_evaluation_puts_the_version_in_doubt() {
        let mut replica = Replica::default();
        let alloc = Alloc { id: "a".into(), status: AllocStatus::Running, job_version: Some(3), ..Alloc::default() };
        let items = vec![Ok(AllocRecord { alloc, eval: "first".to_owned(), sized: true })];
        replica.replace_allocs(Listed { items, index: 10 }, &mut BTreeMap::new());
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

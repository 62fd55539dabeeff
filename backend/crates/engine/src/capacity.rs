//! What-ifs about capacity: more nodes, or one more job. Allocations are placed with the placement check, and nothing
//! is preempted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::VecDeque;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Load, PlacementRequest};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Group, Job, Node, NodeStatus};
use plimsoll_shared::ids::{JobKey, NodeId};

pub const MAX_ADDED_NODES: usize = 200;
/// The most allocations that one what-if places, apart from those of system jobs.
pub const MAX_PLACED_ALLOCS: usize = 10_000;

pub struct AddedNodes {
    /// The cluster once the new nodes run their system jobs, and the blocked jobs have taken what they can.
    pub after: Analysis,
    pub nodes: Vec<NodeId>,
    /// Each blocked job, with how many of its allocations are placed, and how many still are not.
    pub blocked: Vec<(JobKey, usize, usize)>,
}

pub fn add_nodes(analysis: &Analysis, like: &Node, count: usize) -> AddedNodes {
    let before = analysis.cluster();
    let mut cluster = before.clone();
    let nodes = (1..=count).map(|number| new_node(like, number)).collect_vec();
    let ids = nodes.iter().map(|node| node.id.clone()).collect_vec();
    nodes.into_iter().for_each(|node| cluster.put_node(node));
    for (job, _) in analysis.system_jobs().sorted_by_key(|(job, _)| Reverse(job.priority)) {
        job.active_groups().for_each(|group| _ = place(&mut cluster, job, group, count, &ids));
    }
    let mut blocked = Vec::new();
    let mut budget = MAX_PLACED_ALLOCS;
    for job in before.blocked_jobs().filter(|job| !job.kind.is_per_node()).sorted_by_key(|job| Reverse(job.priority)) {
        let groups = job.active_groups().filter(|group| !before.suspends_placements(&job.key, &group.name));
        let (mut placed, mut left) = (0, 0);
        for group in groups {
            let wanted = before.unplaced_count(job, group);
            let found = place(&mut cluster, job, group, wanted.min(budget), &ids);
            budget -= found;
            placed += found;
            left += wanted - found;
        }
        if placed > 0 && left == 0 {
            let done = before.evaluations.iter().filter(|evaluation| evaluation.key == job.key && evaluation.blocked);
            done.for_each(|evaluation| cluster.evaluations.remove(&evaluation.id));
        }
        blocked.extend((placed + left > 0).then(|| (job.key.clone(), placed, left)));
    }
    AddedNodes { after: analysis.advance(cluster), nodes: ids, blocked }
}

/// A node with the same resources, drivers, attributes and meta. It has nothing that is unique to the original, and
/// none of its writable or dynamic host volumes, whose data it would not have.
fn new_node(like: &Node, number: usize) -> Node {
    let name = format!("new-{number}");
    let mut node = Node {
        id: (&format!("new/{number}")).into(),
        name: name.clone(),
        status: NodeStatus::Ready,
        eligible: true,
        draining: false,
        events: Vec::new(),
        last_drain: None,
        drained_by: None,
        ..like.clone()
    };
    let rename = |values: &mut BTreeMap<String, String>| {
        values.iter_mut().filter(|(key, _)| key.starts_with("unique.")).for_each(|(_, value)| value.clone_from(&name));
    };
    node.attributes.edit(rename);
    rename(&mut node.meta);
    node.host_volumes.retain(|_, volume| volume.read_only && volume.id.is_none());
    node
}

pub struct PlacedJob {
    /// The cluster without the job's running allocations, which a new version replaces.
    pub before: Analysis,
    pub after: Analysis,
    pub replaces: usize,
}

/// Places a job's groups, largest first.
pub fn place_job(analysis: &Analysis, job: &Job) -> PlacedJob {
    let running = analysis.cluster().allocs_of(&job.key).filter(|alloc| alloc.is_live()).count();
    let before = analysis.edit(|cluster| {
        analysis.cluster().allocs_of(&job.key).for_each(|alloc| cluster.remove_alloc(&alloc.id));
        cluster.deployments.remove(&job.key);
        cluster.put_job(job.clone());
    });
    let cluster = before.cluster();
    let nodes = cluster.nodes.values().filter(|node| cluster.scheduling_status(node).is_schedulable());
    let nodes = nodes.map(|node| node.id.clone()).collect_vec();
    let memory = |group: &Group| group.tasks.iter().map(|task| task.memory).fold(0, i64::saturating_add);
    let after = before.edit(|cluster| {
        for group in job.active_groups().sorted_by_key(|group| Reverse(memory(group))) {
            place(cluster, job, group, if job.kind.is_per_node() { nodes.len() } else { group.count }, &nodes);
        }
    });
    PlacedJob { before, after, replaces: running }
}

/// Gives each node one allocation in turn, until `wanted` are placed or none fits. Returns how many were placed.
fn place(cluster: &mut Cluster, job: &Job, group: &Group, wanted: usize, nodes: &[NodeId]) -> usize {
    let mut candidates: VecDeque<_> = nodes.iter().collect();
    let first_index = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live()).count();
    let mut placed = 0;
    while let Some(id) = candidates.pop_front().filter(|_| placed < wanted) {
        let Some(node) = cluster.nodes.get(id) else { continue };
        let request = PlacementRequest::new(cluster, job, group);
        let load = Load::of(cluster.allocs_on(id));
        if !request.fit(node, &load).is_empty() {
            continue;
        }
        let index = first_index + placed;
        let alloc = Alloc {
            id: (&format!("planned/{}/{}/{index}", job.key.path(), group.name)).into(),
            name: format!("{}.{}[{}]", job.key.job, group.name, if job.kind.is_per_node() { 0 } else { index }),
            status: AllocStatus::Running,
            healthy: Some(true),
            ..request.new_alloc(node, &load)
        };
        cluster.put_alloc(alloc);
        placed += 1;
        candidates.extend((!job.kind.is_per_node()).then_some(id));
    }
    placed
}

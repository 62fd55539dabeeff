//! The incident in the demo's history: a sale's service takes a node's memory while its system job is stopped.

use std::time::Duration;

use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Group, Job, Task};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

const NODE: &str = "shop-05";
const SYSTEM_JOB: &str = "autoscaler";
const TEMPLATE: (&str, &str) = ("shop", "checkout");
const SALE: &str = "flash-sale";
const SALE_VERSION: u64 = 7;
const SALE_MEMORY: i64 = 2_048;
const OPERATOR: &str = "the demo's operator";

/// Plays the incident from `start` on, and leaves the cluster as it was.
pub fn play(state: &mut RegionState, start: Timestamp, mut record: impl FnMut(RegionState)) -> Option<()> {
    let before = state.analysis.clone()?;
    let node = *before.cluster().nodes_named(NODE).first()?;
    let system_job = JobKey::new(JobKey::DEFAULT_NAMESPACE, SYSTEM_JOB);
    let victim = before.cluster().allocs_on(&node.id).find(|alloc| alloc.key == system_job && alloc.is_live())?;
    let sale = sale_job(before.cluster(), start)?;
    let placed = PlacementRequest::new(before.cluster(), &sale, sale.groups.first()?);
    let alloc = Alloc {
        id: "f1a5c0de-5a1e-4000-8000-000000000007".into(),
        name: format!("{SALE}.{SALE}[0]"),
        status: AllocStatus::Running,
        healthy: Some(true),
        create_index: victim.create_index + 1_000,
        created_at: Some(start + Duration::from_secs(1)),
        ..placed.new_alloc(node, before.load(&node.id))
    };
    let stop = |alloc: &mut Alloc| {
        alloc.desired_run = false;
        alloc.status = AllocStatus::Complete;
    };

    let mut cluster = before.cluster().clone();
    let mut step = |state: &mut RegionState, seconds, change: &dyn Fn(&mut Cluster)| {
        change(&mut cluster);
        state.now = start + Duration::from_secs(seconds);
        state.advance(cluster.clone(), state.now, true);
        record(state.clone());
    };
    step(state, 0, &|cluster| cluster.put_job(sale.clone()));
    step(state, 2, &|cluster| {
        cluster.put_alloc(alloc.clone());
        cluster.edit_alloc(&victim.id, stop);
    });
    step(state, 41 * 60, &|cluster| {
        cluster.put_job(Job { stopped: true, ..sale.clone() });
        cluster.edit_alloc(&alloc.id, stop);
    });
    state.evaluated_by.insert(system_job, (OPERATOR.to_owned(), start + Duration::from_mins(43)));
    step(state, 43 * 60 + 5, &|cluster| cluster.put_alloc(Alloc::clone(victim)));
    // Nomad's garbage collection.
    step(state, 5 * 3_600, &|cluster| *cluster = before.cluster().clone());
    Some(())
}

fn sale_job(cluster: &Cluster, submitted_at: Timestamp) -> Option<Job> {
    let (namespace, name) = TEMPLATE;
    let template = cluster.jobs.get(&JobKey::new(namespace, name))?;
    let group = template.groups.first()?;
    let task = Task { name: SALE.to_owned(), memory: SALE_MEMORY, ..group.tasks.first()?.clone() };
    Some(Job {
        key: JobKey::new(namespace, SALE),
        version: SALE_VERSION,
        submitted_at: Some(submitted_at),
        groups: vec![Group { name: SALE.to_owned(), count: 1, tasks: vec![task], ..group.clone() }],
        ..Job::clone(template)
    })
}

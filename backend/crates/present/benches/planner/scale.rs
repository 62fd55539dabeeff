//! Measures the time and memory of a plan, on a cluster and on one ten times its size. Prints JSON.

use std::time::Instant;

use peak_alloc::PeakAlloc;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{Alloc, Cluster, Deployment, Job, Node, PendingEvaluation};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::{MoveLimits, PlanOptions};
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, Presenter};
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::Goal;
use plimsoll_shared::ids::JobKey;
use serde_json::{Value, json};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const REPETITIONS: usize = 3;

/// Measures the recorded cluster with the default options and fully balanced, then a generated cluster of each history.
pub fn run(path: &str) {
    let recorded = serde_json::from_slice::<Snapshot>(&std::fs::read(path).unwrap()).unwrap().into_cluster();
    let fully_balanced =
        PlanOptions { goals: Some([Goal::Balance].into()), max_moves: usize::MAX, ..PlanOptions::default() };
    let mut rows = vec![
        row("From Nomad, defaults", &recorded, &PlanOptions::default()),
        row("From Nomad", &recorded, &fully_balanced),
    ];
    for history in ClusterHistory::ALL {
        let spec = ClusterSpec { history, nodes: 1_000, allocs: 20_000, system_jobs: 0, load: 0.55, seed: 0 };
        rows.push(row(&format!("{history:?}"), &spec.build(), &fully_balanced));
    }
    println!("{}", json!(rows));
}

/// Measures the cluster as it is, ten times as large, and with the largest fence that an operator can choose.
fn row(name: &str, cluster: &Cluster, options: &PlanOptions) -> Value {
    let limits = MoveLimits { max_fence: MoveLimits::MAX_FENCE_LIMIT.into(), own_job: None };
    json!({
        "name": name,
        "small": measure(cluster, options),
        "large": measure(&scale_by_ten(cluster), options),
        "wide": measure(cluster, &PlanOptions { limits, ..options.clone() }),
    })
}

/// Measures planning and wording the plan. The analysis is left out, because a server always has it ready.
fn measure(cluster: &Cluster, options: &PlanOptions) -> Value {
    let state = region_state(cluster.clone());
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let presenter = Presenter::new(&state, &audience, options).unwrap();
    let mut rounds: [_; REPETITIONS] = std::array::from_fn(|_| {
        HEAP.reset_peak_usage();
        let began = Instant::now();
        let held = HEAP.current_usage();
        let (plan, _) = presenter.plan(options).unwrap();
        let time = began.elapsed();
        let heap = HEAP.peak_usage() - held;
        let figures = json!({
            "allocations": cluster.allocs().count(),
            "ms": time.as_millis(),
            "bytes": heap,
            "moves": plan.moves.len(),
            "outside": [plan.before.outside_tolerance, plan.after.outside_tolerance],
        });
        (time, figures)
    });
    rounds.sort_by_key(|(time, _)| *time);
    rounds[REPETITIONS / 2].1.take()
}

/// Repeats every node and service ten times. A system job stays one job, on ten times as many nodes.
fn scale_by_ten(cluster: &Cluster) -> Cluster {
    let mut large = Cluster::new((*cluster.region_info).clone());
    for index in 0..10 {
        let renamed = |name: &str| format!("{name}-{index}");
        let key = |key: &JobKey| match cluster.jobs.get(key).is_some_and(|job| job.kind.is_per_node()) {
            true => key.clone(),
            false => JobKey::new(&key.namespace, &renamed(&key.job)),
        };
        for node in cluster.nodes.values() {
            large.put_node(Node {
                id: (&renamed(node.id.as_str())).into(),
                name: format!("{index}-{}", node.name),
                ..Node::clone(node)
            });
        }
        cluster.jobs.values().for_each(|job| large.put_job(Job { key: key(&job.key), ..Job::clone(job) }));
        cluster
            .deployments
            .values()
            .for_each(|old| large.put_deployment(Deployment { key: key(&old.key), ..old.clone() }));
        for old in cluster.evaluations.iter() {
            large.evaluations.put(PendingEvaluation { id: renamed(&old.id), key: key(&old.key), ..old.clone() });
        }
        for alloc in cluster.allocs() {
            let id = (&renamed(alloc.id.as_str())).into();
            let node = (&renamed(alloc.node.as_str())).into();
            large.put_alloc(Alloc { id, node, key: key(&alloc.key), ..Alloc::clone(alloc) });
        }
    }
    large
}

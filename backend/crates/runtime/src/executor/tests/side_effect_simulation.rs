//! Seeded runs in clusters whose jobs are in states that make a fence or a stop dangerous. A checker sees each call
//! before it takes effect, and verifies that the run does no harm. `SEED` and `RUNS` choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{Alloc, Deployment, DeploymentStatus, GroupFeature, JobKind, Periodic};
use plimsoll_present::fixtures;
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::*;

/// The time between two launches of the periodic job.
const LAUNCH_PERIOD_SECONDS: i64 = 15;
/// How many runs are simulated unless `RUNS` is set.
const DEFAULT_RUNS: u64 = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RiskyState {
    FailedDeployment,
    /// The job has a newer version than its allocations, and Nomad has garbage-collected the deployment.
    CollectedDeployment,
    PausedDeployment,
    Canary,
    FailedSystemDeployment,
    StickyDisk,
    CrashLoop,
    PeriodicSysbatch,
}

impl RiskyState {
    const ALL: [Self; 8] = [
        Self::FailedDeployment,
        Self::CollectedDeployment,
        Self::PausedDeployment,
        Self::Canary,
        Self::FailedSystemDeployment,
        Self::StickyDisk,
        Self::CrashLoop,
        Self::PeriodicSysbatch,
    ];

    /// Puts the job of a randomly chosen allocation into this state.
    fn apply_to_random_job(self, nomad: &mut Simulator, random: &mut Rng) {
        let cluster = nomad.cluster().clone();
        let is_candidate = |alloc: &&Arc<Alloc>| {
            alloc.is_healthy() && cluster.is_service_or_batch(alloc) != (self == Self::FailedSystemDeployment)
        };
        let Some(alloc) = random.choice(cluster.allocs().filter(is_candidate).collect_vec()) else { return };
        let mut job = Job::clone(&cluster.jobs[&alloc.key]);
        if self == Self::CrashLoop {
            nomad.tasks_down.insert(alloc.id.clone());
        }
        nomad.edit(|cluster| {
            let status = match self {
                Self::FailedDeployment | Self::FailedSystemDeployment => Some(DeploymentStatus::Failed),
                Self::PausedDeployment | Self::Canary => Some(DeploymentStatus::Active),
                _ => None,
            };
            if status.is_some() || self == Self::CollectedDeployment {
                job.version += 1;
                cluster.deployments.remove(&job.key);
                if let Some(status) = status {
                    cluster.put_deployment(Deployment {
                        key: job.key.clone(),
                        create_index: 1,
                        status,
                        ..Deployment::default()
                    });
                }
            }
            match self {
                Self::Canary => {
                    let id = (&format!("canary-{}", alloc.id)).into();
                    cluster.put_alloc(Alloc {
                        id,
                        canary: true,
                        job_version: Some(job.version),
                        size: Default::default(),
                        ..Alloc::clone(alloc)
                    });
                }
                Self::StickyDisk => job.groups[0].features.extend([GroupFeature::StickyDisk]),
                Self::PeriodicSysbatch => {
                    let periodic = Some(Periodic {
                        crons: vec![format!("*/{LAUNCH_PERIOD_SECONDS} * * * * * *")],
                        time_zone: String::new(),
                    });
                    cluster.put_job(Job {
                        kind: JobKind::Sysbatch,
                        is_parent: true,
                        periodic,
                        ..fixtures::system("sweep", 1)
                    });
                }
                _ => {}
            }
            cluster.put_job(job);
        });
    }
}

struct SafetyChecker {
    plan: Plan,
    /// The number of the last launch period in which no node was fenced.
    last_unfenced_period: i64,
    violations: BTreeSet<String>,
}

impl SafetyChecker {
    fn check_call(&mut self, call: &str, object: &str, nomad: &Simulator, now: i64) {
        let cluster = nomad.cluster();
        let period = now / 1_000 / LAUNCH_PERIOD_SECONDS;
        let mut require = |condition: bool, rule: &str| {
            if !condition {
                self.violations.insert(rule.to_owned());
            }
        };
        let is_approved = |id: &AllocId| self.plan.moves.iter().any(|planned| planned.alloc == *id);
        require(
            cluster.allocs().all(|alloc| alloc.desired_run || is_approved(&alloc.id)),
            "only what was approved is stopped",
        );
        if cluster.nodes.values().all(|node| node.eligible) {
            self.last_unfenced_period = period;
        }
        let has_launches = cluster.jobs.values().any(|job| job.periodic.is_some());
        require(!has_launches || self.last_unfenced_period == period, "no job launches during a fence");
        if call == "fence" {
            let node = NodeId::from(object);
            let is_sticky =
                |alloc: &Arc<Alloc>| cluster.group_of(alloc).is_some_and(|group| group.has(GroupFeature::StickyDisk));
            let has_consent = self
                .plan
                .moves
                .iter()
                .any(|planned| planned.from_id == node && planned.consent.contains(&Consent::StickyNeighbour));
            require(
                has_consent || !cluster.allocs_on(&node).any(|alloc| alloc.is_live() && is_sticky(alloc)),
                "no sticky disk is fenced",
            );
        }
        if call == "stop" {
            let stopped = cluster.alloc(&object.into()).unwrap();
            let works = |alloc: &&Arc<Alloc>| {
                alloc.id != stopped.id && alloc.is_healthy() && !nomad.tasks_down.contains(&alloc.id)
            };
            require(
                cluster.allocs_of(&stopped.key).any(|alloc| works(&alloc)),
                "no service loses its last working allocation",
            );
        }
    }
}

/// Simulates one run. Returns how many allocations it moved, and which risky states occurred.
async fn simulate(seed: u64) -> (usize, BTreeSet<RiskyState>) {
    let mut random = Rng::with_seed(seed);
    let history = random.choice([ClusterHistory::NodesAdded, ClusterHistory::RollingDrain]).unwrap();
    let nodes = random.usize(6..12);
    let cluster = ClusterSpec { history, nodes, allocs: 5 * nodes, system_jobs: 1, load: 0.5, seed }.build();
    let mut nomad = Simulator::new(cluster, seed, Default::default());
    let states = Arc::new(Mutex::new(BTreeSet::new()));
    let mut add_risky_states = {
        let mut random = random.fork();
        let states = states.clone();
        move |nomad: &mut Simulator, chance: f64, candidates: &[RiskyState]| {
            for state in candidates.iter().filter(|_| random.f64() < chance).collect_vec() {
                state.apply_to_random_job(nomad, &mut random);
                states.lock().unwrap().insert(*state);
            }
        }
    };
    add_risky_states(&mut nomad, 0.2, &RiskyState::ALL);
    let options = PlanOptions { exact: random.u8(..4) == 0, max_moves: 6, ..PlanOptions::default() };
    let harness = Harness::with_options(nomad.cluster().clone(), &options);
    harness.with_nomad(|world| world.tasks_down = nomad.tasks_down);

    let checker = Arc::new(Mutex::new(SafetyChecker {
        plan: harness.plan.clone(),
        last_unfenced_period: 0,
        violations: BTreeSet::new(),
    }));
    let shared_checker = checker.clone();
    let clock = harness.clock;
    harness.nomad.state().interceptor = Box::new(move |call, object, world| {
        shared_checker.lock().unwrap().check_call(call, object, &world.nomad, clock.now().0);
        // Change the cluster just before a read, so that the run has a chance to notice.
        match call {
            "read_cluster" => add_risky_states(&mut world.nomad, 0.02, &RiskyState::ALL),
            "health" => add_risky_states(&mut world.nomad, 0.1, &[RiskyState::CrashLoop]),
            _ => {}
        }
        None
    });
    let start_options = StartOptions {
        pace: Pace { parallel: random.choice([1, 4]).unwrap(), step: false },
        unattended: true,
        ..started_by("one")
    };
    let mut log = String::new();
    if let Ok((_, task)) = harness.executor.start(harness.plan.clone(), start_options).await {
        log = log_lines(&task.await.unwrap()).join("\n");
    }
    assert_eq!(
        (&checker.lock().unwrap().violations, harness.ineligible()),
        (&BTreeSet::new(), vec![]),
        "{seed}:\n{log}"
    );
    (harness.stopped().len(), states.lock().unwrap().clone())
}

#[tokio::test(start_paused = true)]
async fn a_run_does_no_harm_to_jobs_in_risky_states() {
    let mut moves = BTreeMap::<_, usize>::new();
    for seed in seeds(DEFAULT_RUNS) {
        let (moved, states) = simulate(seed).await;
        states.into_iter().for_each(|state| *moves.entry(state).or_default() += moved);
    }
    let runs = seeds(DEFAULT_RUNS).count() as u64;
    println!("{runs} runs: moves made in those that met each state: {moves:?}");
    let states_with_moves = moves.values().filter(|moved| **moved > 0).count();
    assert!(runs < DEFAULT_RUNS || states_with_moves == RiskyState::ALL.len(), "{moves:?}");
}

#[test]
fn the_checker_catches_an_unchecked_fence_and_an_unchecked_stop() {
    let mut cluster = fixtures::cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 2, 100), &["a"; 2]);
    deploy(&mut cluster, fixtures::system("ingress", 100), &["a", "b"]);
    let plan = fixtures::plan(&cluster, &PlanOptions::default()).unwrap();
    let violations = RiskyState::ALL.map(|state| {
        let mut nomad = Simulator::new(cluster.clone(), 1, Default::default());
        let mut checker = SafetyChecker { plan: plan.clone(), last_unfenced_period: 0, violations: BTreeSet::new() };
        state.apply_to_random_job(&mut nomad, &mut Rng::with_seed(1));
        checker.check_call("fence", "a", &nomad, 0);
        nomad.set_eligible(&"a".into(), false);
        ["web-0", "web-1"].iter().for_each(|id| checker.check_call("stop", id, &nomad, LAUNCH_PERIOD_SECONDS * 1_000));
        for _ in 0..2 {
            [true, false].into_iter().for_each(|eligible| _ = nomad.set_eligible(&"a".into(), eligible));
        }
        checker.check_call("node", "a", &nomad, 0);
        format!("{state:?}: {}", checker.violations.iter().join("; ")).trim_end().to_owned()
    });
    insta::assert_snapshot!(violations.join("\n"), @r"
    FailedDeployment:
    CollectedDeployment: only what was approved is stopped
    PausedDeployment:
    Canary:
    FailedSystemDeployment: only what was approved is stopped
    StickyDisk: no sticky disk is fenced
    CrashLoop: no service loses its last working allocation
    PeriodicSysbatch: no job launches during a fence
    ");
}

//! Seeded runs in clusters whose jobs are in states that make a fence or a stop dangerous. A checker sees each call
//! before it takes effect, and verifies that the run does no harm. `SEED` and `RUNS` choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{History, Recipe};
use plimsoll_cluster::model::{Alloc, Deployment, DeploymentStatus, JobKind, Periodic, Trait};
use plimsoll_present::fixtures;
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::*;

/// The time between two launches of the periodic job.
const PERIOD: i64 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Awkward {
    FailedDeployment,
    CollectedDeployment,
    PausedDeployment,
    Canary,
    FailedSystemDeployment,
    StickyDisk,
    CrashLoop,
    PeriodicSysbatch,
}

impl Awkward {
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
    fn befall(self, nomad: &mut Simulator, random: &mut Rng) {
        let cluster = nomad.cluster().clone();
        let is_eligible = |alloc: &&Arc<Alloc>| {
            alloc.is_healthy() && cluster.is_work(alloc) != (self == Self::FailedSystemDeployment)
        };
        let Some(alloc) = random.choice(cluster.allocs().filter(is_eligible).collect_vec()) else { return };
        let mut job = Job::clone(&cluster.jobs[&alloc.key]);
        nomad.tasks_down.extend((self == Self::CrashLoop).then(|| alloc.id.clone()));
        nomad.edit(|cluster| {
            let status = match self {
                Self::FailedDeployment | Self::FailedSystemDeployment => Some(DeploymentStatus::Failed),
                Self::PausedDeployment | Self::Canary => Some(DeploymentStatus::Active),
                _ => None,
            };
            if status.is_some() || self == Self::CollectedDeployment {
                job.version += 1;
                cluster.deployments.remove(&job.key);
                status.into_iter().for_each(|status| {
                    cluster.put_deployment(Deployment {
                        key: job.key.clone(),
                        create_index: 1,
                        status,
                        ..Deployment::default()
                    });
                });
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
                Self::StickyDisk => job.groups[0].traits.extend([Trait::StickyDisk]),
                Self::PeriodicSysbatch => {
                    let periodic =
                        Some(Periodic { crons: vec![format!("*/{PERIOD} * * * * * *")], time_zone: String::new() });
                    cluster.put_job(Job {
                        kind: JobKind::Sysbatch,
                        launches: true,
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

struct Referee {
    plan: Plan,
    /// The number of the last launch period in which no node was fenced.
    unfenced_in: i64,
    broken: BTreeSet<String>,
}

impl Referee {
    fn judge(&mut self, call: &str, object: &str, nomad: &Simulator, now: i64) {
        let (cluster, period) = (nomad.cluster(), now / 1_000 / PERIOD);
        let mut holds = |it: bool, rule: &str| self.broken.extend((!it).then(|| rule.to_owned()));
        let is_approved = |id: &AllocId| self.plan.moves.iter().any(|planned| planned.alloc == *id);
        holds(cluster.allocs().all(|it| it.wanted || is_approved(&it.id)), "only what was approved is stopped");
        if cluster.nodes.values().all(|node| node.eligible) {
            self.unfenced_in = period;
        }
        let has_launches = cluster.jobs.values().any(|job| job.periodic.is_some());
        holds(!has_launches || self.unfenced_in == period, "no job launches during a fence");
        if call == "fence" {
            let node = NodeId::from(object);
            let is_sticky = |alloc: &Arc<Alloc>| cluster.group_of(alloc).is_some_and(|it| it.has(Trait::StickyDisk));
            let has_consent =
                self.plan.moves.iter().any(|it| it.from_id == node && it.consent.contains(&Consent::StickyNeighbour));
            holds(
                has_consent || !cluster.allocs_on(&node).any(|it| it.is_live() && is_sticky(it)),
                "no sticky disk is fenced",
            );
        }
        if call == "stop" {
            let stopped = cluster.alloc(&object.into()).unwrap();
            let works = |it: &&Arc<Alloc>| it.id != stopped.id && it.is_healthy() && !nomad.tasks_down.contains(&it.id);
            holds(cluster.allocs_of(&stopped.key).any(|it| works(&it)), "no service loses its last working allocation");
        }
    }
}

/// Simulates one run. Returns how many allocations it moved, and which risky states occurred.
async fn simulate(seed: u64) -> (usize, BTreeSet<Awkward>) {
    let mut random = Rng::with_seed(seed);
    let (history, nodes) = (random.choice([History::NodesAdded, History::RollingDrain]).unwrap(), random.usize(6..12));
    let cluster = Recipe { history, nodes, allocs: 5 * nodes, system_jobs: 1, load: 0.5, seed }.cluster();
    let mut nomad = Simulator::new(cluster, seed, Default::default());
    let states = Arc::new(Mutex::new(BTreeSet::new()));
    let mut trouble = {
        let (mut random, states) = (random.fork(), states.clone());
        move |nomad: &mut Simulator, chance: f64, among: &[Awkward]| {
            for state in among.iter().filter(|_| random.f64() < chance).collect_vec() {
                state.befall(nomad, &mut random);
                states.lock().unwrap().insert(*state);
            }
        }
    };
    trouble(&mut nomad, 0.2, &Awkward::ALL);
    let options = Options { exact: random.u8(..4) == 0, max_moves: 6, ..Options::default() };
    let rig = Rig::planning(nomad.cluster().clone(), &options);
    rig.with(|world| world.tasks_down = nomad.tasks_down);

    let referee = Arc::new(Mutex::new(Referee { plan: rig.plan.clone(), unfenced_in: 0, broken: BTreeSet::new() }));
    let (watcher, clock) = (referee.clone(), rig.clock);
    rig.nomad.state().saboteur = Box::new(move |call, object, world| {
        watcher.lock().unwrap().judge(call, object, &world.nomad, clock.now().0);
        // Change the cluster just before a read, so that the run has a chance to notice.
        match call {
            "picture" => trouble(&mut world.nomad, 0.02, &Awkward::ALL),
            "health" => trouble(&mut world.nomad, 0.1, &[Awkward::CrashLoop]),
            _ => {}
        }
        None
    });
    let launch =
        Launch { pace: Pace { parallel: random.choice([1, 4]).unwrap(), step: false }, unattended: true, ..by("one") };
    let mut log = String::new();
    if let Ok((_, driving)) = rig.rebalancer.start(rig.plan.clone(), launch).await {
        log = driving.await.unwrap().log.iter().map(|line| &line.text).join("\n");
    }
    assert_eq!((&referee.lock().unwrap().broken, rig.ineligible()), (&BTreeSet::new(), vec![]), "{seed}:\n{log}");
    (rig.stopped().len(), states.lock().unwrap().clone())
}

#[tokio::test(start_paused = true)]
async fn among_jobs_in_every_awkward_state_a_run_does_no_harm() {
    let mut moves = BTreeMap::<_, usize>::new();
    for seed in seeds(80) {
        let (moved, states) = simulate(seed).await;
        states.into_iter().for_each(|state| *moves.entry(state).or_default() += moved);
    }
    println!("{} runs: moves made in those that met each state: {moves:?}", seeds(80).count());
    assert!(
        seeds(80).count() < 80 || moves.values().filter(|moved| **moved > 0).count() == Awkward::ALL.len(),
        "{moves:?}"
    );
}

#[test]
fn the_referee_catches_what_a_blind_fence_and_a_blind_stop_do() {
    let mut cluster = fixtures::cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 2, 100), &["a"; 2]);
    deploy(&mut cluster, fixtures::system("ingress", 100), &["a", "b"]);
    let plan = fixtures::plan(&cluster, &Options::default()).unwrap();
    let broken = Awkward::ALL.map(|state| {
        let mut nomad = Simulator::new(cluster.clone(), 1, Default::default());
        let mut referee = Referee { plan: plan.clone(), unfenced_in: 0, broken: BTreeSet::new() };
        state.befall(&mut nomad, &mut Rng::with_seed(1));
        referee.judge("fence", "a", &nomad, 0);
        nomad.set_eligible(&"a".into(), false);
        ["web-0", "web-1"].iter().for_each(|id| referee.judge("stop", id, &nomad, PERIOD * 1_000));
        for _ in 0..2 {
            [true, false].into_iter().for_each(|eligible| _ = nomad.set_eligible(&"a".into(), eligible));
        }
        referee.judge("node", "a", &nomad, 0);
        format!("{state:?}: {}", referee.broken.iter().join("; ")).trim_end().to_owned()
    });
    insta::assert_snapshot!(broken.join("\n"), @r"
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

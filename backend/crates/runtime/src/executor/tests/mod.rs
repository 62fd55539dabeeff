//! Tests of complete runs against the simulator, with tokio's clock paused. This file has the shared harness.

mod cluster_changes;
mod commands;
mod evaluation;
mod faults;
mod journal;
mod old_fences;
mod other_jobs;
mod pacing;
mod preflight;
mod result;
mod sharing;
mod side_effect_simulation;
mod simulation;

use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{deploy, eleven_of_twelve, node, service};
use plimsoll_cluster::model::{Cluster, Job};
use plimsoll_cluster::simulator::Simulator;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::run::Phase;
use plimsoll_nomad::Error;
use plimsoll_present::fixtures::{self, options_for_goals};
use plimsoll_present::{run_report, run_summary};
use plimsoll_shared::domain::{Goal, Outcome, Pace, Plan, RunCommand, Stage, Status};
use plimsoll_shared::ids::JobKey;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::simulated::Fault;
use super::*;

const WRITES: [&str; 4] = ["fence", "stop", "lift", "evaluate"];
const NONE: [&str; 0] = [];

/// An executor connected to a simulated cluster, a plan for that cluster, and a record of the calls made.
struct Harness {
    nomad: Arc<SimulatedCluster>,
    clock: Clock,
    executor: Arc<Executor>,
    plan: Plan,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

impl Harness {
    fn new(cluster: Cluster, exact: bool) -> Self {
        Self::with_options(cluster, &PlanOptions { exact, ..options_for_goals(&[Goal::Coverage]) })
    }

    fn with_options(cluster: Cluster, options: &PlanOptions) -> Self {
        let clock = Clock::Since(Instant::now());
        let plan = fixtures::plan(&cluster, options).unwrap();
        let nomad = SimulatedCluster::new(cluster, 1, clock);
        let executor = Executor::new(nomad.clone(), Region::new(clock, None), clock, MoveLimits::default());
        let rig = Self { nomad, clock, executor, plan, calls: Arc::default() };
        rig.intercept(|_, _, _| None);
        rig
    }

    /// A cluster in which `autoscaler` runs on 11 of 12 nodes, and a plan with one move that closes the gap.
    fn one_gap() -> Self {
        Self::new(eleven_of_twelve(), false)
    }

    /// Three jobs each have three allocations on the same one of three nodes, so each needs two moves.
    fn stacked() -> Self {
        let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
        ["api", "db", "web"].iter().for_each(|job| deploy(&mut cluster, service(job, 3, 100), &["a"; 3]));
        Self::with_options(cluster, &options_for_goals(&[Goal::Stacking]))
    }

    fn replica(&self) -> Arc<Executor> {
        Executor::new(self.nomad.clone(), Region::new(self.clock, None), self.clock, MoveLimits::default())
    }

    fn with_nomad<T>(&self, look: impl FnOnce(&mut Simulator) -> T) -> T {
        look(&mut self.nomad.state().world.nomad)
    }

    /// Installs a function that sees each call's name and the number of earlier calls, and may make the call fail.
    fn intercept(&self, mut saboteur: impl FnMut(&str, usize, &mut Simulator) -> Option<Fault> + Send + 'static) {
        let calls = self.calls.clone();
        self.nomad.state().interceptor = Box::new(move |name, _, world| {
            let mut calls = calls.lock().unwrap();
            calls.push(name);
            saboteur(name, calls.len() - 1, &mut world.nomad)
        });
    }

    /// Changes the cluster just before the first call with the given name.
    fn before(&self, call: &'static str, meddle: impl FnOnce(&mut Simulator) + Send + 'static) {
        let mut meddle = Some(meddle);
        self.intercept(move |name, _, nomad| {
            meddle.take_if(|_| name == call).into_iter().for_each(|meddle| meddle(nomad));
            None
        });
    }

    /// Runs the plan unattended, so that a problem halts the run instead of pausing it.
    async fn try_run(&self) -> Result<Run, StartError> {
        let launch = StartOptions { unattended: true, ..started_by("a test") };
        Ok(self.executor.start(self.plan.clone(), launch).await?.1.await.unwrap())
    }

    async fn run_to_end(&self) -> (Outcome, String) {
        let ending = self.try_run().await.unwrap().ending.unwrap();
        (ending.outcome, ending.why)
    }

    async fn start(&self, pace: Pace) -> (RunId, JoinHandle<Run>) {
        self.executor.start(self.plan.clone(), StartOptions { pace, ..started_by("a test") }).await.unwrap()
    }

    /// Waits until a run is paused with no move in flight, and returns it.
    async fn wait_for_pause(&self) -> Arc<Run> {
        let mut changes = self.executor.region.watch();
        let is_paused = |run: &&Arc<Run>| run.phase == Phase::Paused;
        let paused = changes.wait_for(|situation| situation.runs.values().any(|run| is_paused(&run)));
        let situation = tokio::time::timeout(Duration::from_secs(1_800), paused).await.unwrap().unwrap();
        situation.runs.values().find(is_paused).unwrap().clone()
    }

    /// Sends a command, and waits long enough for the run to receive it.
    async fn send_command(&self, id: &RunId, order: RunCommand) {
        self.executor.send_command(id, order, "an operator").await.unwrap();
        sleep(Duration::from_millis(50)).await;
    }

    /// Recovers as another replica would, waiting for the lock to expire.
    async fn recover(&self) -> Vec<Run> {
        self.intercept(|_, _, _| None);
        self.replica().recover(3 * LOCK_TTL).await.unwrap()
    }

    async fn journals(&self) -> Vec<Run> {
        let listed = self.nomad.list().await.unwrap();
        JournalCache::default().refresh(&*self.nomad, &listed).await.unwrap().runs
    }

    fn calls(&self, among: &[&str]) -> Vec<&'static str> {
        self.calls.lock().unwrap().iter().copied().filter(|call| among.contains(call)).collect()
    }

    fn ineligible(&self) -> Vec<String> {
        self.with_nomad(|nomad| {
            nomad.cluster().nodes.values().filter(|it| !it.eligible).map(|it| it.name.clone()).collect()
        })
    }

    fn stopped(&self) -> Vec<String> {
        self.with_nomad(|nomad| {
            nomad.cluster().allocs().filter(|it| !it.desired_run).map(|it| it.id.to_string()).collect()
        })
    }
}

fn started_by(owner: &str) -> StartOptions {
    StartOptions { owner: owner.to_owned(), ..StartOptions::default() }
}

fn no_answer(takes_effect: bool) -> Option<Fault> {
    Some(Fault { takes_effect, error: Error::NoAnswer { address: "nomad".into(), cause: "timed out".into() } })
}

fn denied() -> Option<Fault> {
    Some(Fault { takes_effect: false, error: Error::Denied("that right", TokenOwner::Process) })
}

fn outcome(run: &Run) -> Outcome {
    run.ending.as_ref().unwrap().outcome
}

fn summary_text(run: &Run) -> String {
    run_summary(run).answer.to_string()
}

/// A cluster in which two of three allocations must leave node-12 to close its gap.
fn two_moves() -> Cluster {
    let mut cluster = eleven_of_twelve();
    let others = (1..=11).map(|n| format!("node-{n:02}")).collect_vec();
    deploy(&mut cluster, fixtures::system("autoscaler", 2000), &others);
    cluster
}

fn edit_job(nomad: &mut Simulator, job: &str, edit: impl FnOnce(&mut Job)) {
    let mut job = Job::clone(nomad.cluster().jobs.values().find(|it| it.key.to_string() == job).unwrap());
    edit(&mut job);
    nomad.edit(|cluster| cluster.put_job(job));
}

/// Updates a job in place to a new version, as Nomad does when only the count changes.
fn update(nomad: &mut Simulator, job: &str) {
    edit_job(nomad, job, |job| job.version = 1);
    nomad.edit(|cluster| {
        let ids = cluster.allocs_of(&JobKey::new("default", job)).map(|alloc| alloc.id.clone()).collect_vec();
        ids.iter().for_each(|id| cluster.edit_alloc(id, |alloc| alloc.job_version = Some(1)));
    });
}

/// Whether `plimsoll apply` would exit with 0 for this run.
fn has_succeeded(run: &Run) -> bool {
    outcome(run) == Outcome::Done && matches!(run_summary(run).answer.tone, Status::Good | Status::Neutral)
}

/// The seeds of a randomized test. The environment variable `SEED` sets the first, and `RUNS` sets how many.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    let [first, runs] =
        [("SEED", 0), ("RUNS", usual)].map(|(name, usual)| std::env::var(name).map_or(usual, |it| it.parse().unwrap()));
    first..first + runs
}

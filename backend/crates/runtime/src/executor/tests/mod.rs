//! Tests of complete runs against the simulator, with tokio's clock paused. This file has the shared harness.

mod cluster_changes;
mod commands;
mod evaluation;
mod faults;
mod journal;
mod journal_formats;
mod maintenance;
mod old_fences;
mod other_jobs;
mod pacing;
mod pin_referee;
mod preflight;
mod result;
mod sharing;
mod side_effect_simulation;
mod simulation;
mod start_first;
mod start_first_recovery;

use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{deploy, eleven_of_twelve, node, service};
use plimsoll_cluster::model::{Cluster, Job};
use plimsoll_cluster::simulator::Simulator;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::run::{Phase, Run};
use plimsoll_nomad::Error;
use plimsoll_present::fixtures::{self, options_for_goals};
use plimsoll_present::{describe_event, describe_reason, run_report, run_summary};
use plimsoll_shared::domain::{Goal, Method, Outcome, Pace, Plan, RunCommand, Stage, Status};
use plimsoll_shared::ids::JobKey;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::simulated::Fault;
use super::*;

const WRITES: [&str; 4] = ["fence", "stop", "lift", "evaluate"];
const PIN_WRITES: [&str; 3] = ["pin", "promote", "restore"];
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
        let harness = Self { nomad, clock, executor, plan, calls: Arc::default() };
        harness.intercept(|_, _, _| None);
        harness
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

    /// `web` has both its allocations on `a`, and the plan moves one to `b`, start-first.
    fn one_pin() -> Self {
        let mut cluster = fixtures::cluster(["a", "b"].map(node));
        deploy(&mut cluster, service("web", 2, 100), &["a"; 2]);
        Self::with_options(cluster, &starting_first(&[Goal::Stacking]))
    }

    /// Each job has three allocations on the same one of three nodes, and the plan moves two of them with one pin.
    fn pinned_jobs(jobs: &[&str]) -> Self {
        let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
        jobs.iter().for_each(|job| deploy(&mut cluster, service(job, 3, 100), &["a"; 3]));
        Self::with_options(cluster, &starting_first(&[Goal::Stacking]))
    }

    fn replica(&self) -> Arc<Executor> {
        Executor::new(self.nomad.clone(), Region::new(self.clock, None), self.clock, MoveLimits::default())
    }

    fn with_nomad<T>(&self, action: impl FnOnce(&mut Simulator) -> T) -> T {
        action(&mut self.nomad.state().world.nomad)
    }

    /// Installs a function that sees each call's name and the number of earlier calls, and may make the call fail.
    fn intercept(&self, mut interceptor: impl FnMut(&str, usize, &mut Simulator) -> Option<Fault> + Send + 'static) {
        let calls = self.calls.clone();
        self.nomad.state().interceptor = Box::new(move |name, _, world| {
            let mut calls = calls.lock().unwrap();
            calls.push(name);
            interceptor(name, calls.len() - 1, &mut world.nomad)
        });
    }

    /// Aborts a run's task at its next stop, while its fence is set, as if its process had been killed.
    async fn crash_at_next_stop(&self, task: JoinHandle<Run>) {
        let abort = task.abort_handle();
        self.intercept(move |name, _, _| {
            if name == "stop" {
                abort.abort();
            }
            None
        });
        assert!(task.await.is_err());
    }

    /// Starts the background tasks that a server has: a substitute for the mirror, and the recovery loop.
    fn spawn_server_tasks(&self) -> [AbortOnDropHandle<()>; 2] {
        self.spawn_tasks_of(&self.executor)
    }

    fn spawn_tasks_of(&self, executor: &Arc<Executor>) -> [AbortOnDropHandle<()>; 2] {
        let region = executor.region.clone();
        let mirror = tokio::spawn(self.nomad.clone().publish_to(region.clone()));
        let recovery = tokio::spawn(recovery_loop(region, Some(executor.clone())));
        [mirror, recovery].map(AbortOnDropHandle::new)
    }

    /// Changes the cluster just before the first call with the given name.
    fn before(&self, call: &'static str, change: impl FnOnce(&mut Simulator) + Send + 'static) {
        let mut change = Some(change);
        self.intercept(move |name, _, nomad| {
            if let Some(change) = change.take_if(|_| name == call) {
                change(nomad);
            }
            None
        });
    }

    /// Runs the plan unattended, so that a problem halts the run instead of pausing it.
    async fn try_run(&self) -> Result<Run, StartError> {
        let start_options = StartOptions { unattended: true, ..started_by("a test") };
        Ok(self.executor.start(self.plan.clone(), start_options).await?.1.await.unwrap())
    }

    async fn run_to_end(&self) -> (Outcome, String) {
        let ending = self.try_run().await.unwrap().ending.unwrap();
        (ending.outcome, describe_reason(&ending.why))
    }

    async fn start(&self, pace: Pace) -> (RunId, JoinHandle<Run>) {
        self.executor.start(self.plan.clone(), StartOptions { pace, ..started_by("a test") }).await.unwrap()
    }

    /// Waits until a run is paused with no move in flight, and returns it.
    async fn wait_for_pause(&self) -> Arc<Run> {
        let mut changes = self.executor.region.watch();
        let is_paused = |run: &&Arc<Run>| run.phase == Phase::Paused;
        let paused = changes.wait_for(|state| state.runs.values().any(|run| is_paused(&run)));
        let state = tokio::time::timeout(Duration::from_secs(1_800), paused).await.unwrap().unwrap();
        state.runs.values().find(is_paused).unwrap().clone()
    }

    async fn wait_until(&self, condition: impl Fn(&mut Simulator) -> bool) {
        let began = Instant::now();
        while !self.with_nomad(&condition) {
            assert!(began.elapsed() < Duration::from_secs(120), "the condition was never met");
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Sends a command, and waits long enough for the run to receive it.
    async fn send_command(&self, id: &RunId, command: RunCommand) {
        self.executor.send_command(id, command, "an operator").await.unwrap();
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

    fn calls(&self, names: &[&str]) -> Vec<&'static str> {
        self.calls.lock().unwrap().iter().copied().filter(|call| names.contains(call)).collect()
    }

    fn ineligible(&self) -> Vec<String> {
        self.with_nomad(|nomad| {
            nomad.cluster().nodes.values().filter(|node| !node.eligible).map(|node| node.name.clone()).collect()
        })
    }

    fn pinned(&self) -> Vec<String> {
        self.with_nomad(|nomad| nomad.cluster().pinned_jobs().map(|(job, _)| job.key.to_string()).collect())
    }

    fn stopped(&self) -> Vec<String> {
        self.with_nomad(|nomad| {
            nomad.cluster().allocs().filter(|alloc| !alloc.desired_run).map(|alloc| alloc.id.to_string()).collect()
        })
    }
}

fn starting_first(goals: &[Goal]) -> PlanOptions {
    PlanOptions { method: Method::StartFirst, ..options_for_goals(goals) }
}

fn started_by(owner: &str) -> StartOptions {
    StartOptions { owner: owner.to_owned(), ..StartOptions::default() }
}

/// A call that times out. With `takes_effect`, Nomad has still received and applied it.
fn no_answer(takes_effect: bool) -> Option<Fault> {
    Some(Fault { takes_effect, error: Error::NoAnswer { address: "nomad".into(), cause: "timed out".into() } })
}

fn denied() -> Option<Fault> {
    Some(Fault { takes_effect: false, error: Error::Denied("that right", TokenOwner::Process) })
}

fn outcome(run: &Run) -> Outcome {
    run.ending.as_ref().unwrap().outcome
}

fn log_lines(run: &Run) -> impl Iterator<Item = String> {
    run.log.iter().map(|entry| describe_event(&entry.event))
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
    let mut job = Job::clone(nomad.cluster().jobs.values().find(|candidate| candidate.key.to_string() == job).unwrap());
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
fn seeds(default: u64) -> std::ops::Range<u64> {
    let variable = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let first = variable("SEED").unwrap_or(0);
    first..first + variable("RUNS").unwrap_or(default)
}

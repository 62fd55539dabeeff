//! Seeded runs with random faults, outages, cluster changes, commands and crashes. A checker sees each call before it
//! takes effect, and verifies the invariants. Those of start-first moves are in `pin_referee.rs`. `SEED` and `RUNS`
//! choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{
    Alloc, AllocStatus, Deployment, DeploymentStatus, FenceWrite, Group, Node, NodeEvent, NodeEventKind, Update,
    WriteIndex,
};
use plimsoll_engine::run::Event;
use plimsoll_shared::domain::Consent;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::pin_referee::{PinReferee, Verdict, require};
use super::*;
use crate::executor::simulated::World;

/// How many runs are simulated unless `RUNS` is set.
const DEFAULT_RUNS: u64 = 300;
/// A live replica must lift the fence within this time after a crash.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(45);
/// Long enough for the simulated Nomad to act on the last restore.
const SETTLING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum RandomChange {
    MakeNodeIneligible,
    DrainNode,
    FailAlloc,
    StopAlloc,
    UpdateJob,
    AddJob,
    ToggleUnhealthyReplacements,
}

impl RandomChange {
    const ALL: [Self; 7] = [
        Self::MakeNodeIneligible,
        Self::DrainNode,
        Self::FailAlloc,
        Self::StopAlloc,
        Self::UpdateJob,
        Self::AddJob,
        Self::ToggleUnhealthyReplacements,
    ];
}

/// Sees every call to the cluster: checks the invariants, and injects faults and random changes.
struct InvariantChecker {
    random: Rng,
    plan: Plan,
    parallel: usize,
    pins: PinReferee,
    /// The probability that a call fails.
    fault_chance: f64,
    /// The probability that the cluster changes just before a call.
    churn_chance: f64,
    /// The probability that an owner changes a job of the plan, or that a canary breaks, just before a call.
    owner_chance: f64,
    /// How many more calls fail because of the current outage.
    outage_calls_left: usize,
    /// The nodes that an operator has drained or made ineligible.
    operator_nodes: BTreeSet<NodeId>,
    /// The allocations that a stop request was sent for.
    stops_sent: Vec<AllocId>,
    /// The allocations whose stop request reached Nomad.
    stops_applied: Vec<AllocId>,
    /// A random change has removed an allocation since the run last read the complete cluster.
    has_unseen_loss: bool,
    violations: Vec<String>,
}

impl InvariantChecker {
    fn on_call(&mut self, call: &str, object: &str, world: &mut World) -> Option<Fault> {
        let pins = self.pins.check_call(call, object, &world.nomad, || stored_runs(world).last());
        if let Err(invariant) = pins.and(self.check_invariants(call, object, world)) {
            self.violations.push(format!("{call} {object}: {invariant}"));
        }
        if self.random.f64() < self.churn_chance {
            self.apply_random_change(call, world);
        }
        if self.random.f64() < self.owner_chance {
            self.pins.change_random_job(&mut world.nomad, &mut self.random);
            self.has_unseen_loss = true;
        }
        if self.random.f64() < self.owner_chance {
            self.break_canary(&mut world.nomad);
        }
        self.has_unseen_loss &= call != "read_cluster";
        let fault = self.random_fault();
        if call == "stop" && fault.as_ref().is_none_or(|fault| fault.takes_effect) {
            self.stops_applied.push(object.into());
        }
        fault
    }

    /// Takes a canary's task down, which Nomad's own verdict does not show, or makes the canary fail.
    fn break_canary(&mut self, nomad: &mut Simulator) {
        let canaries = nomad.cluster().allocs().filter(|alloc| alloc.canary && alloc.is_live());
        let Some(id) = self.random.choice(canaries.map(|alloc| alloc.id.clone()).collect_vec()) else { return };
        if self.random.bool() {
            nomad.tasks_down.insert(id.clone());
        } else {
            nomad.edit(|cluster| cluster.edit_alloc(&id, |alloc| alloc.status = AllocStatus::Failed));
        }
        self.pins.unseen_losses.insert(id);
    }

    fn random_fault(&mut self) -> Option<Fault> {
        if self.outage_calls_left == 0 && self.random.f64() < self.fault_chance / 8.0 {
            self.outage_calls_left = self.random.usize(1..60);
        }
        if self.outage_calls_left > 0 {
            self.outage_calls_left -= 1;
            return no_answer(false);
        }
        [no_answer(true), no_answer(true), no_answer(false), denied()]
            .into_iter()
            .nth(self.random.usize(..4))?
            .filter(|_| self.random.f64() < self.fault_chance)
    }

    fn check_invariants(&mut self, call: &str, object: &str, world: &World) -> Verdict {
        if call == "lift" {
            return require(
                !self.operator_nodes.contains(&object.into()),
                "a node that an operator made ineligible stays ineligible",
            );
        } else if !["fence", "stop"].contains(&call) {
            return Ok(());
        }
        let cluster = world.nomad.cluster();
        let run = stored_runs(world).last().ok_or("a run is in the journal")?;
        let is_in_fence = |id: &NodeId| run.fence.iter().any(|fenced| fenced.node == *id);
        require(self.fenced(cluster).all(is_in_fence), "there is never more than one fence")?;
        if call == "fence" {
            return require(run.phase == Phase::Fencing && is_in_fence(&object.into()), "a fence is journalled first");
        }
        let id = AllocId::from(object);
        let planned =
            self.plan.moves.iter().find(|planned| planned.alloc == id).ok_or("only what was approved is stopped")?;
        let is_intended =
            run.phase == Phase::Stopping && run.current().is_some_and(|record| record.planned.alloc == id);
        require(is_intended, "a stop is journalled first")?;
        require(!self.stops_sent.contains(&id), "nothing is stopped twice")?;
        require(!cluster.nodes[&planned.from_id].eligible, "the source is fenced during a stop")?;

        let stopped = self.stops_sent.iter().filter_map(|id| cluster.alloc(id)).filter(|old| !old.desired_run);
        let replacements = stopped.filter_map(|old| cluster.alloc(old.next.as_ref()?));
        // An update in place clears the health of a replacement that was healthy long ago.
        let is_new = |new: &&Arc<Alloc>| !self.pins.was_healthy(&new.id) && !self.pins.is_changed_by_owner(&new.key);
        let starting = replacements.filter(is_new).filter(|new| new.is_live() && new.healthy.is_none()).collect_vec();
        require(starting.len() < self.parallel, "the pace is kept")?;
        require(starting.iter().all(|new| new.key != planned.key), "a job has one move at a time")?;
        let group = &cluster.alloc(&id).ok_or("what is stopped exists")?.group;
        let count = cluster.jobs.get(&planned.key).map(|job| job.group(group).unwrap().count);
        let is_at_count = count.is_some_and(|count| cluster.healthy_count(&planned.key, group) >= count);
        require(is_at_count || self.has_unseen_loss, "a group below its count is not moved")?;
        self.stops_sent.push(id);
        Ok(())
    }

    /// Turns off faults and random changes. Returns how many stops, pins and promotions have been sent.
    fn disable_faults(&mut self) -> [usize; 3] {
        self.owner_chance = 0.0;
        self.fault_chance = 0.0;
        self.churn_chance = 0.0;
        self.outage_calls_left = 0;
        [self.stops_sent.len(), self.pins.pins_sent, self.pins.promotions_sent]
    }

    fn fenced<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a NodeId> {
        cluster
            .nodes
            .values()
            .filter(|node| !node.eligible && !self.operator_nodes.contains(&node.id))
            .map(|node| &node.id)
    }

    fn apply_random_change(&mut self, call: &str, world: &mut World) {
        // Avoid the documented blind spot: during an unanswered fence write, an operator's change looks like the run's.
        let fences = stored_runs(world).flat_map(|run| run.fence);
        let unanswered = fences.filter(|fenced| matches!(fenced.write, FenceWrite::Intended(_)));
        let blind_spots = unanswered.map(|fenced| fenced.node).collect_vec();
        let nomad = &mut world.nomad;
        let cluster = nomad.cluster().clone();
        let node = self.random.choice(cluster.nodes.values()).unwrap();
        let alloc = self.random.choice(cluster.allocs().collect_vec()).unwrap();
        let change = RandomChange::ALL[self.random.usize(..RandomChange::ALL.len())];
        self.has_unseen_loss |=
            matches!(change, RandomChange::DrainNode | RandomChange::FailAlloc | RandomChange::StopAlloc);
        let may_be_lifting = ["lift", "node", "renew", "read_command", "read_journal", "write_command"].contains(&call);
        match change {
            // The run cannot notice a drain that starts between reading a node and lifting its fence.
            RandomChange::DrainNode if !node.eligible && may_be_lifting => {}
            RandomChange::MakeNodeIneligible
                if !node.eligible || blind_spots.contains(&node.id) || call == "write_journal" => {}
            RandomChange::MakeNodeIneligible => {
                nomad.set_eligible(&node.id, false);
                self.operator_nodes.insert(node.id.clone());
            }
            RandomChange::DrainNode => {
                let WriteIndex { index, at } = nomad.next_write_index();
                let mut node = Node::clone(node);
                node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Drain".into() });
                node.eligible = false;
                node.draining = self.random.bool();
                self.operator_nodes.insert(node.id.clone());
                nomad.edit(|cluster| cluster.put_node(node));
            }
            RandomChange::FailAlloc => {
                nomad.edit(|cluster| cluster.edit_alloc(&alloc.id, |alloc| alloc.status = AllocStatus::Failed));
                self.pins.unseen_losses.insert(alloc.id.clone());
            }
            RandomChange::StopAlloc => {
                nomad.stop(&alloc.id);
                self.pins.unseen_losses.insert(alloc.id.clone());
                self.pins.disturbed.insert(alloc.key.clone());
            }
            // This shortcut skips the deployment, so the owners of jobs that may be pinned make real changes instead.
            RandomChange::UpdateJob if self.plan.objective.method == Method::StartFirst => {}
            RandomChange::UpdateJob => update(nomad, &alloc.key.job),
            RandomChange::AddJob => {
                let new_job = service(&format!("added{}", self.random.u32(..)), 1, self.random.i64(100..3_000));
                nomad.edit(|cluster| deploy(cluster, new_job, &[node.id.as_str()]));
            }
            RandomChange::ToggleUnhealthyReplacements => nomad.faults.replacements_are_unhealthy ^= true,
        }
    }
}

pub fn stored_runs(world: &World) -> impl Iterator<Item = Run> {
    let headers = world.variables.iter().filter(|(key, _)| key.kind == VariableKind::Header);
    headers.map(|(_, entry)| Run::from_journal(&entry.text, entry.written).unwrap())
}

/// Gives some services the shapes and states that real ones have, and adds one whose allocations are stacked.
fn make_untidy(cluster: &mut Cluster, random: &mut Rng) {
    Arc::make_mut(&mut cluster.region_info).servers = [random.choice(["1.9.7", "1.11.3"]).unwrap().to_owned()].into();
    let host = random.choice(cluster.nodes.keys()).unwrap().to_string();
    let count = random.usize(2..6);
    deploy(cluster, service("stacked", count, 16), &vec![host; count]);
    for job in cluster.jobs.clone().values() {
        let mut job = Job::clone(job);
        let allocs = cluster.allocs_of(&job.key).sorted_by_key(|alloc| alloc.index()).cloned().collect_vec();
        if allocs.len() < 2 || !cluster.is_service_or_batch(&allocs[0]) {
            continue;
        }
        match random.u8(..16) {
            0..2 => {
                allocs[1..].iter().for_each(|alloc| cluster.remove_alloc(&alloc.id));
                job.groups[0].count = 1;
            }
            2..5 => {
                let others = &allocs[allocs.len() / 2..];
                job.groups[0].count -= others.len();
                job.groups.push(Group { name: "side".to_owned(), count: others.len(), ..job.groups[0].clone() });
                for (index, alloc) in others.iter().enumerate() {
                    let name = format!("{}.side[{index}]", job.key.job);
                    cluster.put_alloc(Alloc { group: "side".to_owned(), name, ..Alloc::clone(alloc) });
                }
            }
            5..9 => job.groups[0].update = None,
            9 => job.groups[0].update = job.groups[0].update.map(|update| Update { canary: 1, ..update }),
            10 if random.u8(..3) == 0 => {
                (job.version, job.stable) = (1, false);
                cluster.edit_alloc(&allocs[0].id, |alloc| alloc.job_version = Some(1));
                let status = random.choice([DeploymentStatus::Active, DeploymentStatus::Failed]).unwrap();
                let key = job.key.clone();
                cluster.put_deployment(Deployment { key, status, job_version: Some(1), ..Deployment::default() });
            }
            _ => {}
        }
        cluster.put_job(job);
    }
}

fn random_harness(random: &mut Rng, method: Method) -> Harness {
    loop {
        let history = random.choice(ClusterHistory::ALL).unwrap();
        // A pin depends only on its own job, and in a small cluster a random change hits that job more often.
        let (nodes, per_node) =
            if method == Method::StartFirst { (random.usize(3..7), 3) } else { (random.usize(4..9), 6) };
        let allocs = per_node * nodes;
        let spec = ClusterSpec { history, nodes, allocs, system_jobs: 1, load: 0.6, seed: random.u64(..) };
        let mut options =
            PlanOptions { method, exact: random.bool(), max_moves: random.usize(1..8), ..PlanOptions::default() };
        let mut cluster = spec.build();
        if method == Method::StartFirst {
            make_untidy(&mut cluster, random);
            options.accept = [Consent::Downtime, Consent::Overlap].into_iter().filter(|_| random.u8(..4) > 0).collect();
        }
        let harness = Harness::with_options(cluster, &options);
        if !harness.plan.moves.is_empty() {
            return harness;
        }
    }
}

/// Simulates one run, and returns words for how it ended and for each thing that happened in it.
async fn simulate(seed: u64, method: Method) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let harness = random_harness(&mut random, method);
    let pace = Pace { parallel: random.choice([1, 1, 3]).unwrap(), step: random.u8(..8) == 0 };
    let checker = Arc::new(Mutex::new(InvariantChecker {
        random: random.fork(),
        plan: harness.plan.clone(),
        parallel: pace.parallel,
        fault_chance: random.choice([0.0, 0.0, 0.01, 0.05]).unwrap(),
        churn_chance: random.choice([0.0, 0.01, 0.05]).unwrap(),
        pins: harness.with_nomad(|nomad| PinReferee::new(&harness.plan, nomad.cluster(), pace.parallel)),
        owner_chance: if method == Method::StartFirst { random.choice([0.0, 0.003, 0.01]).unwrap() } else { 0.0 },
        outage_calls_left: 0,
        operator_nodes: BTreeSet::new(),
        stops_sent: Vec::new(),
        stops_applied: Vec::new(),
        has_unseen_loss: false,
        violations: Vec::new(),
    }));
    let is_calm = {
        let checker = checker.lock().unwrap();
        checker.fault_chance + checker.churn_chance + checker.owner_chance == 0.0
    };
    let shared_checker = checker.clone();
    harness.nomad.state().interceptor =
        Box::new(move |call, object, world| shared_checker.lock().unwrap().on_call(call, object, world));
    let fenced = || harness.with_nomad(|nomad| checker.lock().unwrap().fenced(nomad.cluster()).count());

    let other = harness.replica();
    let start_options = StartOptions { pace, unattended: random.u8(..4) == 0, ..started_by("one") };
    let mut ended = None;
    if let Ok((id, task)) = harness.executor.start(harness.plan.clone(), start_options).await {
        let mut turns_until_crash = if random.u8(..4) == 0 { random.usize(..12) } else { usize::MAX };
        let may_interrupt = random.bool();
        while !task.is_finished() && turns_until_crash > 0 {
            let max_millis = random.choice([100, 400, 4_000]).unwrap();
            sleep(Duration::from_millis(random.u64(1..max_millis))).await;
            let run = harness.executor.region.state().runs[&id].clone();
            assert!(!run.is_paused() || fenced() == 0, "{seed}: a paused run has no fence");
            let command = match random.u8(..40) {
                0 if may_interrupt => Some(RunCommand::Stop),
                1..6 if may_interrupt => Some(RunCommand::Pause),
                ..20 if run.is_paused() => random.choice([RunCommand::Resume, RunCommand::Step]),
                _ => None,
            };
            if let Some(command) = command {
                _ = random.choice([&harness.executor, &other]).unwrap().send_command(&id, command, "two").await;
            }
            turns_until_crash -= 1;
        }
        task.abort();
        ended = task.await.map_err(|error| assert!(error.is_cancelled(), "{seed}: {error}")).ok();
    }
    if let Some(run) = &ended {
        assert!(
            fenced() == 0 || summary_text(run).contains("could not lift the fence"),
            "{seed}: a remaining fence is reported"
        );
        let is_reported = |job: &String| run.left_pinned.iter().any(|reported| reported.to_string() == *job);
        assert!(harness.pinned().iter().all(is_reported), "{seed}: a remaining pin is reported");
        let mut pinned_moves = run.moves.iter().filter(|record| record.starts_first());
        assert!(
            !is_calm || pinned_moves.all(|record| record.stage != Stage::Failed && record.stage != Stage::Superseded),
            "{seed}: a start-first move does not fail by itself\n{}",
            log_lines(run).join("\n")
        );
    }

    let writes = checker.lock().unwrap().disable_faults();
    let began = Instant::now();
    other.recover(RECOVERY_TIMEOUT).await.unwrap();
    assert!(fenced() == 0 && began.elapsed() < RECOVERY_TIMEOUT, "{seed}: a recovery lifts every fence in time");
    other.restore_pins(Duration::ZERO).await.unwrap();
    assert_eq!(checker.lock().unwrap().disable_faults(), writes, "{seed}: a recovery stops, pins and promotes nothing");
    sleep(SETTLING_TIME).await;
    let run = harness.journals().await.pop();
    let log = run.iter().flat_map(log_lines).join("\n");
    assert_eq!(checker.lock().unwrap().violations, NONE, "{seed}:\n{log}");

    let cluster = harness.with_nomad(|nomad| nomad.cluster().clone());
    assert_eq!(checker.lock().unwrap().pins.check_end(&cluster, run.as_ref()), Ok(()), "{seed}:\n{log}");

    let Some(run) = run else { return vec!["Refused".to_owned()] };
    assert!(run.is_over(), "{seed}: no journal stays open");
    for id in &checker.lock().unwrap().stops_applied {
        let record = run.moves.iter().find(|record| record.planned.alloc == *id).unwrap();
        assert!(!record.is_pending() && record.stage != Stage::Skipped, "{seed}: each stop is in the result");
        assert!(
            record.stage == Stage::Healthy || run_summary(&run).answer.tone != Status::Good,
            "{seed}: a good result means that every replacement is healthy"
        );
    }
    let moves = run.moves.iter().map(|record| format!("{} {:?}", record.planned.method, record.stage));
    let is_mixed = Method::ALL.iter().all(|method| harness.plan.uses(*method));
    let events = [
        (is_mixed, "mixed plans"),
        (harness.plan.moves.iter().filter_map(|planned| planned.pin).duplicates().next().is_some(), "shared pins"),
        (run.log.iter().any(|entry| matches!(entry.event, Event::BackingOut { .. })), "backed out"),
        (ended.is_some_and(|run| !run.left_pinned.is_empty()), "left pinned"),
    ];
    let events = events.into_iter().filter(|(has_happened, _)| *has_happened).map(|(_, word)| word.to_owned());
    moves.chain(events).chain([format!("{:?}", outcome(&run))]).collect()
}

/// Simulates the runs, and asserts that every kind of ending has occurred, and each of `expected`.
async fn simulate_all(method: Method, expected: &[&str]) {
    let runs = seeds(DEFAULT_RUNS).count() as u64;
    let mut counts = BTreeMap::<_, u64>::new();
    for seed in seeds(DEFAULT_RUNS) {
        simulate(seed, method).await.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    }
    println!("{runs} runs: {counts:?}");
    for word in ["Refused", "Done", "Halted", "Stopped", "Interrupted"].iter().chain(expected) {
        assert!(counts.contains_key(*word) || runs < DEFAULT_RUNS, "{word} did not occur: {counts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_invariant_is_broken() {
    simulate_all(Method::StopFirst, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn runs_with_both_methods_keep_every_invariant() {
    let moves = ["stop-first Healthy", "start-first Healthy", "start-first Failed", "start-first Superseded"];
    simulate_all(Method::StartFirst, &[&moves[..], &["mixed plans", "shared pins", "backed out"]].concat()).await;
}

//! Seeded runs with random faults, outages, cluster changes, commands and crashes. A checker sees each call before it
//! takes effect, and verifies the invariants. `SEED` and `RUNS` choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{AllocStatus, FenceWrite, Node, NodeEvent, NodeEventKind, WriteIndex};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::*;
use crate::executor::simulated::World;

/// How many runs are simulated unless `RUNS` is set.
const DEFAULT_RUNS: u64 = 300;
/// A live replica must lift the fence within this time after a crash.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(45);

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
    /// The probability that a call fails.
    fault_chance: f64,
    /// The probability that the cluster changes just before a call.
    churn_chance: f64,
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
        if let Err(invariant) = self.check_invariants(call, object, world) {
            self.violations.push(format!("{call} {object}: {invariant}"));
        }
        if self.random.f64() < self.churn_chance {
            self.apply_random_change(call, world);
        }
        self.has_unseen_loss &= call != "read_cluster";
        let fault = self.random_fault();
        if call == "stop" && fault.as_ref().is_none_or(|fault| fault.takes_effect) {
            self.stops_applied.push(object.into());
        }
        fault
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

    fn check_invariants(&mut self, call: &str, object: &str, world: &World) -> Result<(), &'static str> {
        let require = |condition: bool, invariant| if condition { Ok(()) } else { Err(invariant) };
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
        let starting = replacements.filter(|new| new.is_live() && new.healthy.is_none()).collect_vec();
        require(starting.len() < self.parallel, "the pace is kept")?;
        require(starting.iter().all(|new| new.key != planned.key), "a job has one move at a time")?;
        let group = &cluster.alloc(&id).ok_or("what is stopped exists")?.group;
        let is_at_count =
            cluster.healthy_count(&planned.key, group) >= cluster.jobs[&planned.key].group(group).unwrap().count;
        require(is_at_count || self.has_unseen_loss, "a group below its count is not moved")?;
        self.stops_sent.push(id);
        Ok(())
    }

    /// Turns off faults and random changes. Returns how many stops have been sent.
    fn disable_faults(&mut self) -> usize {
        self.fault_chance = 0.0;
        self.churn_chance = 0.0;
        self.outage_calls_left = 0;
        self.stops_sent.len()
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
            }
            RandomChange::StopAlloc => drop(nomad.stop(&alloc.id)),
            RandomChange::UpdateJob => update(nomad, &alloc.key.job),
            RandomChange::AddJob => {
                let new_job = service(&format!("added{}", self.random.u32(..)), 1, self.random.i64(100..3_000));
                nomad.edit(|cluster| deploy(cluster, new_job, &[node.id.as_str()]));
            }
            RandomChange::ToggleUnhealthyReplacements => nomad.faults.replacements_are_unhealthy ^= true,
        }
    }
}

fn stored_runs(world: &World) -> impl Iterator<Item = Run> {
    let headers = world.variables.iter().filter(|(key, _)| key.kind == VariableKind::Header);
    headers.map(|(_, entry)| Run::from_journal(&entry.text, entry.written).unwrap())
}

fn random_harness(random: &mut Rng) -> Harness {
    loop {
        let history = random.choice(ClusterHistory::ALL).unwrap();
        let nodes = random.usize(4..9);
        let spec = ClusterSpec { history, nodes, allocs: 6 * nodes, system_jobs: 1, load: 0.6, seed: random.u64(..) };
        let options = PlanOptions { exact: random.bool(), max_moves: random.usize(1..8), ..PlanOptions::default() };
        let harness = Harness::with_options(spec.build(), &options);
        if !harness.plan.moves.is_empty() {
            return harness;
        }
    }
}

/// Simulates one run, and returns a word for how it ended.
async fn simulate(seed: u64) -> &'static str {
    let mut random = Rng::with_seed(seed);
    let harness = random_harness(&mut random);
    let pace = Pace { parallel: random.choice([1, 1, 3]).unwrap(), step: random.u8(..8) == 0 };
    let checker = Arc::new(Mutex::new(InvariantChecker {
        random: random.fork(),
        plan: harness.plan.clone(),
        parallel: pace.parallel,
        fault_chance: random.choice([0.0, 0.0, 0.01, 0.05]).unwrap(),
        churn_chance: random.choice([0.0, 0.01, 0.05]).unwrap(),
        outage_calls_left: 0,
        operator_nodes: BTreeSet::new(),
        stops_sent: Vec::new(),
        stops_applied: Vec::new(),
        has_unseen_loss: false,
        violations: Vec::new(),
    }));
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
    }

    let stops = checker.lock().unwrap().disable_faults();
    let began = Instant::now();
    other.recover(RECOVERY_TIMEOUT).await.unwrap();
    assert!(fenced() == 0 && began.elapsed() < RECOVERY_TIMEOUT, "{seed}: a recovery lifts every fence in time");
    assert_eq!(checker.lock().unwrap().disable_faults(), stops, "{seed}: a recovery stops nothing");
    let run = harness.journals().await.pop();
    let log = run.iter().flat_map(log_lines).join("\n");
    assert_eq!(checker.lock().unwrap().violations, NONE, "{seed}:\n{log}");

    let Some(run) = run else { return "refused" };
    assert!(run.is_over(), "{seed}: no journal stays open");
    for id in &checker.lock().unwrap().stops_applied {
        let record = run.moves.iter().find(|record| record.planned.alloc == *id).unwrap();
        assert!(!record.is_pending() && record.stage != Stage::Skipped, "{seed}: each stop is in the result");
        assert!(
            record.stage == Stage::Healthy || run_summary(&run).answer.tone != Status::Good,
            "{seed}: a good result means that every replacement is healthy"
        );
    }
    match outcome(&run) {
        Outcome::Done => "done",
        Outcome::Halted => "halted",
        Outcome::Stopped => "stopped",
        Outcome::Interrupted => "interrupted",
    }
}

#[tokio::test(start_paused = true)]
async fn no_invariant_is_broken() {
    let runs = seeds(DEFAULT_RUNS).count() as u64;
    let mut endings = BTreeMap::<_, u64>::new();
    for seed in seeds(DEFAULT_RUNS) {
        *endings.entry(simulate(seed).await).or_default() += 1;
    }
    println!("{runs} runs: {endings:?}");
    assert!(endings.len() == 5 || runs < DEFAULT_RUNS, "not every kind of ending occurred: {endings:?}");
}

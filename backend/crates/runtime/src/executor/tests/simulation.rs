//! Seeded runs with random faults, outages, cluster changes, commands and crashes. A checker sees each call before it
//! takes effect, and verifies the invariants. `SEED` and `RUNS` choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{AllocStatus, FenceWrite, Node, NodeEvent, NodeEventKind, WriteIndex};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::*;
use crate::executor::simulated::World;

/// A live replica must lift the fence within this time after a crash.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(45);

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
        self.has_unseen_loss &= call != "picture";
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
        let holds = |it: bool, invariant| if it { Ok(()) } else { Err(invariant) };
        if call == "lift" {
            return holds(
                !self.operator_nodes.contains(&object.into()),
                "a node that an operator made ineligible stays ineligible",
            );
        } else if !["fence", "stop"].contains(&call) {
            return Ok(());
        }
        let cluster = world.nomad.cluster();
        let run = stored_runs(world).last().ok_or("a run is in the journal")?;
        let is_claimed = |id: &NodeId| run.fence.iter().any(|post| post.node == *id);
        holds(self.fenced(cluster).all(is_claimed), "there is never more than one fence")?;
        if call == "fence" {
            return holds(run.phase == Phase::Fencing && is_claimed(&object.into()), "a fence is journalled first");
        }
        let id = AllocId::from(object);
        let planned = self.plan.moves.iter().find(|it| it.alloc == id).ok_or("only what was approved is stopped")?;
        let is_intended = run.phase == Phase::Stopping && run.current().is_some_and(|it| it.planned.alloc == id);
        holds(is_intended, "a stop is journalled first")?;
        holds(!self.stops_sent.contains(&id), "nothing is stopped twice")?;
        holds(!cluster.nodes[&planned.from_id].eligible, "the source is fenced during a stop")?;

        let stopped = self.stops_sent.iter().filter_map(|id| cluster.alloc(id)).filter(|old| !old.desired_run);
        let replacements = stopped.filter_map(|old| cluster.alloc(old.next.as_ref()?));
        let starting = replacements.filter(|new| new.is_live() && new.healthy.is_none()).collect_vec();
        holds(starting.len() < self.parallel, "the pace is kept")?;
        holds(starting.iter().all(|new| new.key != planned.key), "a job has one move at a time")?;
        let group = &cluster.alloc(&id).ok_or("what is stopped exists")?.group;
        let is_whole =
            cluster.healthy_count(&planned.key, group) >= cluster.jobs[&planned.key].group(group).unwrap().count;
        holds(is_whole || self.has_unseen_loss, "a group below its count is not moved")?;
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
        let runs =
            stored_runs(world).flat_map(|run| run.fence).filter(|post| matches!(post.write, FenceWrite::Intended(_)));
        let unsure = runs.map(|post| post.node).collect_vec();
        let nomad = &mut world.nomad;
        let cluster = nomad.cluster().clone();
        let node = self.random.choice(cluster.nodes.values()).unwrap();
        let alloc = self.random.choice(cluster.allocs().collect_vec()).unwrap();
        let kind = self.random.usize(..7);
        self.has_unseen_loss |= matches!(kind, 1..=3);
        match kind {
            // The run cannot notice a drain that starts between reading a node and lifting its fence.
            1 if !node.eligible
                && ["lift", "node", "renew", "read_orders", "read_journal", "write_orders"].contains(&call) => {}
            0 if !node.eligible || unsure.contains(&node.id) || call == "write_journal" => {}
            0 => {
                nomad.set_eligible(&node.id, false);
                self.operator_nodes.insert(node.id.clone());
            }
            1 => {
                let WriteIndex { index, at } = nomad.next_write_index();
                let mut node = Node::clone(node);
                node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Drain".into() });
                node.eligible = false;
                node.draining = self.random.bool();
                self.operator_nodes.insert(node.id.clone());
                nomad.edit(|cluster| cluster.put_node(node));
            }
            2 => nomad.edit(|cluster| cluster.edit_alloc(&alloc.id, |alloc| alloc.status = AllocStatus::Failed)),
            3 => drop(nomad.stop(&alloc.id)),
            4 => update(nomad, &alloc.key.job),
            5 => {
                let thief = service(&format!("thief{}", self.random.u32(..)), 1, self.random.i64(100..3_000));
                nomad.edit(|cluster| deploy(cluster, thief, &[node.id.as_str()]));
            }
            _ => nomad.faults.replacements_are_unhealthy ^= true,
        }
    }
}

fn stored_runs(world: &World) -> impl Iterator<Item = Run> {
    let heads = world.variables.iter().filter(|(key, _)| key.kind == VariableKind::Header);
    heads.map(|(_, entry)| Run::from_journal(&entry.text, entry.written).unwrap())
}

fn random_harness(random: &mut Rng) -> Harness {
    loop {
        let history = random.choice(ClusterHistory::ALL).unwrap();
        let nodes = random.usize(4..9);
        let recipe = ClusterSpec { history, nodes, allocs: 6 * nodes, system_jobs: 1, load: 0.6, seed: random.u64(..) };
        let options = PlanOptions { exact: random.bool(), max_moves: random.usize(1..8), ..PlanOptions::default() };
        let rig = Harness::with_options(recipe.build(), &options);
        if !rig.plan.moves.is_empty() {
            return rig;
        }
    }
}

/// Simulates one run, and returns a word for how it ended.
async fn simulate(seed: u64) -> &'static str {
    let mut random = Rng::with_seed(seed);
    let rig = random_harness(&mut random);
    let pace = Pace { parallel: random.choice([1, 1, 3]).unwrap(), step: random.u8(..8) == 0 };
    let referee = Arc::new(Mutex::new(InvariantChecker {
        random: random.fork(),
        plan: rig.plan.clone(),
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
    let watcher = referee.clone();
    rig.nomad.state().interceptor =
        Box::new(move |call, object, world| watcher.lock().unwrap().on_call(call, object, world));
    let fenced = || rig.with_nomad(|nomad| referee.lock().unwrap().fenced(nomad.cluster()).count());

    let other = rig.replica();
    let launch = StartOptions { pace, unattended: random.u8(..4) == 0, ..started_by("one") };
    let mut ended = None;
    if let Ok((id, driving)) = rig.executor.start(rig.plan.clone(), launch).await {
        let mut lives = if random.u8(..4) == 0 { random.usize(..12) } else { usize::MAX };
        let restless = random.bool();
        while !driving.is_finished() && lives > 0 {
            let longest = random.choice([100, 400, 4_000]).unwrap();
            sleep(Duration::from_millis(random.u64(1..longest))).await;
            let run = rig.executor.region.state().runs[&id].clone();
            assert!(!run.is_paused() || fenced() == 0, "{seed}: a paused run has no fence");
            let order = match random.u8(..40) {
                0 if restless => Some(RunCommand::Stop),
                1..6 if restless => Some(RunCommand::Pause),
                ..20 if run.is_paused() => random.choice([RunCommand::Resume, RunCommand::Step]),
                _ => None,
            };
            if let Some(order) = order {
                _ = random.choice([&rig.executor, &other]).unwrap().send_command(&id, order, "two").await;
            }
            lives -= 1;
        }
        driving.abort();
        ended = driving.await.map_err(|error| assert!(error.is_cancelled(), "{seed}: {error}")).ok();
    }
    if let Some(run) = &ended {
        assert!(
            fenced() == 0 || summary_text(run).contains("could not lift the fence"),
            "{seed}: a remaining fence is reported"
        );
    }

    let stops = referee.lock().unwrap().disable_faults();
    let began = Instant::now();
    other.recover(RECOVERY_TIMEOUT).await.unwrap();
    assert!(fenced() == 0 && began.elapsed() < RECOVERY_TIMEOUT, "{seed}: a recovery lifts every fence in time");
    assert_eq!(referee.lock().unwrap().disable_faults(), stops, "{seed}: a recovery stops nothing");
    let run = rig.journals().await.pop();
    let log = run.iter().flat_map(|run| &run.log).map(|line| &line.text).join("\n");
    assert_eq!(referee.lock().unwrap().violations, NONE, "{seed}:\n{log}");

    let Some(run) = run else { return "refused" };
    assert!(run.is_over(), "{seed}: no journal stays open");
    for id in &referee.lock().unwrap().stops_applied {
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
    let runs = seeds(120).count();
    let mut endings = BTreeMap::<_, u64>::new();
    for seed in seeds(120) {
        *endings.entry(simulate(seed).await).or_default() += 1;
    }
    println!("{runs} runs: {endings:?}");
    assert!(endings.len() == 5 || runs < 120, "{endings:?}");
}

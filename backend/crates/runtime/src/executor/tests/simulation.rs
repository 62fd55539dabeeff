//! Seeded runs with random faults, outages, cluster changes, commands and crashes. A checker sees each call before it
//! takes effect, and verifies the invariants. `SEED` and `RUNS` choose the seeds.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::fixtures::{History, Recipe};
use plimsoll_cluster::model::{AllocStatus, Mark, Node, NodeEvent, NodeEventKind, Stamp};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::*;
use crate::executor::simulated::World;

/// A live replica must lift the fence within this time after a crash.
const RECOVERED: Duration = Duration::from_secs(45);

struct Referee {
    random: Rng,
    plan: Plan,
    parallel: usize,
    /// The probability that a call fails.
    faults: f64,
    /// The probability that the cluster changes just before a call.
    churn: f64,
    /// How many more calls fail because of the current outage.
    outage: usize,
    /// The nodes that an operator has drained or made ineligible.
    closed: BTreeSet<NodeId>,
    /// The allocations that a stop request was sent for.
    sent: Vec<AllocId>,
    /// The allocations whose stop request reached Nomad.
    arrived: Vec<AllocId>,
    /// A random change has removed an allocation since the run last read the complete cluster.
    is_disturbed: bool,
    broken: Vec<String>,
}

impl Referee {
    fn see(&mut self, call: &str, object: &str, world: &mut World) -> Option<Fault> {
        if let Err(invariant) = self.judge(call, object, world) {
            self.broken.push(format!("{call} {object}: {invariant}"));
        }
        if self.random.f64() < self.churn {
            self.meddle(call, world);
        }
        self.is_disturbed &= call != "picture";
        let fault = self.fault();
        if call == "stop" && fault.as_ref().is_none_or(|fault| fault.arrives) {
            self.arrived.push(object.into());
        }
        fault
    }

    fn fault(&mut self) -> Option<Fault> {
        if self.outage == 0 && self.random.f64() < self.faults / 8.0 {
            self.outage = self.random.usize(1..60);
        }
        if self.outage > 0 {
            self.outage -= 1;
            return lost(false);
        }
        [lost(true), lost(true), lost(false), denied()]
            .into_iter()
            .nth(self.random.usize(..4))?
            .filter(|_| self.random.f64() < self.faults)
    }

    fn judge(&mut self, call: &str, object: &str, world: &World) -> Result<(), &'static str> {
        let holds = |it: bool, invariant| if it { Ok(()) } else { Err(invariant) };
        if call == "lift" {
            return holds(
                !self.closed.contains(&object.into()),
                "a node that an operator made ineligible stays ineligible",
            );
        } else if !["fence", "stop"].contains(&call) {
            return Ok(());
        }
        let (cluster, run) = (world.nomad.cluster(), journalled(world).last().ok_or("a run is in the journal")?);
        let is_claimed = |id: &NodeId| run.fence.iter().any(|post| post.node == *id);
        holds(self.fenced(cluster).all(is_claimed), "there is never more than one fence")?;
        if call == "fence" {
            return holds(run.phase == Phase::Fencing && is_claimed(&object.into()), "a fence is journalled first");
        }
        let id = AllocId::from(object);
        let planned = self.plan.moves.iter().find(|it| it.alloc == id).ok_or("only what was approved is stopped")?;
        let is_intended = run.phase == Phase::Stopping && run.current().is_some_and(|it| it.planned.alloc == id);
        holds(is_intended, "a stop is journalled first")?;
        holds(!self.sent.contains(&id), "nothing is stopped twice")?;
        holds(!cluster.nodes[&planned.from_id].eligible, "the source is fenced during a stop")?;

        let stopped = self.sent.iter().filter_map(|id| cluster.alloc(id)).filter(|old| !old.wanted);
        let replacements = stopped.filter_map(|old| cluster.alloc(old.next.as_ref()?));
        let starting = replacements.filter(|new| new.is_live() && new.healthy.is_none()).collect_vec();
        holds(starting.len() < self.parallel, "the pace is kept")?;
        holds(starting.iter().all(|new| new.key != planned.key), "a job has one move at a time")?;
        let group = &cluster.alloc(&id).ok_or("what is stopped exists")?.group;
        let is_whole =
            cluster.healthy_copies(&planned.key, group) >= cluster.jobs[&planned.key].group(group).unwrap().count;
        holds(is_whole || self.is_disturbed, "a group below its count is not moved")?;
        self.sent.push(id);
        Ok(())
    }

    /// Turns off faults and random changes. Returns how many stops have been sent.
    fn calm_down(&mut self) -> usize {
        (self.faults, self.churn, self.outage) = (0.0, 0.0, 0);
        self.sent.len()
    }

    fn fenced<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a NodeId> {
        cluster.nodes.values().filter(|node| !node.eligible && !self.closed.contains(&node.id)).map(|node| &node.id)
    }

    fn meddle(&mut self, call: &str, world: &mut World) {
        // Avoid the documented blind spot: during an unanswered fence write, an operator's change looks like the run's.
        let runs = journalled(world).flat_map(|run| run.fence).filter(|post| matches!(post.mark, Mark::Intended(_)));
        let (unsure, nomad) = (runs.map(|post| post.node).collect_vec(), &mut world.nomad);
        let cluster = nomad.cluster().clone();
        let node = self.random.choice(cluster.nodes.values()).unwrap();
        let alloc = self.random.choice(cluster.allocs().collect_vec()).unwrap();
        let kind = self.random.usize(..7);
        self.is_disturbed |= matches!(kind, 1..=3);
        match kind {
            // The run cannot notice a drain that starts between reading a node and lifting its fence.
            1 if !node.eligible
                && ["lift", "node", "renew", "read_orders", "read_journal", "write_orders"].contains(&call) => {}
            0 if !node.eligible || unsure.contains(&node.id) || call == "write_journal" => {}
            0 => {
                nomad.set_eligible(&node.id, false);
                self.closed.insert(node.id.clone());
            }
            1 => {
                let (Stamp { index, at }, mut node) = (nomad.stamp(), Node::clone(node));
                node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Drain".into() });
                (node.eligible, node.draining) = (false, self.random.bool());
                self.closed.insert(node.id.clone());
                nomad.edit(|cluster| cluster.put_node(node));
            }
            2 => nomad.edit(|cluster| cluster.edit_alloc(&alloc.id, |alloc| alloc.status = AllocStatus::Failed)),
            3 => drop(nomad.stop(&alloc.id)),
            4 => update(nomad, &alloc.key.job),
            5 => {
                let thief = service(&format!("thief{}", self.random.u32(..)), 1, self.random.i64(100..3_000));
                nomad.edit(|cluster| deploy(cluster, thief, &[node.id.as_str()]));
            }
            _ => nomad.quirks.replacements_are_unhealthy ^= true,
        }
    }
}

fn journalled(world: &World) -> impl Iterator<Item = Run> {
    let heads = world.variables.iter().filter(|(key, _)| key.part == Part::Head);
    heads.map(|(_, entry)| Run::from_journal(&entry.text, entry.stamp).unwrap())
}

fn scene(random: &mut Rng) -> Rig {
    loop {
        let (history, nodes) = (random.choice(History::ALL).unwrap(), random.usize(4..9));
        let recipe = Recipe { history, nodes, allocs: 6 * nodes, system_jobs: 1, load: 0.6, seed: random.u64(..) };
        let options = Options { exact: random.bool(), max_moves: random.usize(1..8), ..Options::default() };
        let rig = Rig::planning(recipe.cluster(), &options);
        if !rig.plan.moves.is_empty() {
            return rig;
        }
    }
}

/// Simulates one run, and returns a word for how it ended.
async fn simulate(seed: u64) -> &'static str {
    let mut random = Rng::with_seed(seed);
    let (rig, pace) =
        (scene(&mut random), Pace { parallel: random.choice([1, 1, 3]).unwrap(), step: random.u8(..8) == 0 });
    let referee = Arc::new(Mutex::new(Referee {
        random: random.fork(),
        plan: rig.plan.clone(),
        parallel: pace.parallel,
        faults: random.choice([0.0, 0.0, 0.01, 0.05]).unwrap(),
        churn: random.choice([0.0, 0.01, 0.05]).unwrap(),
        outage: 0,
        closed: BTreeSet::new(),
        sent: Vec::new(),
        arrived: Vec::new(),
        is_disturbed: false,
        broken: Vec::new(),
    }));
    let watcher = referee.clone();
    rig.nomad.state().saboteur = Box::new(move |call, object, world| watcher.lock().unwrap().see(call, object, world));
    let fenced = || rig.with(|nomad| referee.lock().unwrap().fenced(nomad.cluster()).count());

    let (other, launch) = (rig.replica(), Launch { pace, unattended: random.u8(..4) == 0, ..by("one") });
    let mut ended = None;
    if let Ok((id, driving)) = rig.rebalancer.start(rig.plan.clone(), launch).await {
        let (mut lives, restless) = (if random.u8(..4) == 0 { random.usize(..12) } else { usize::MAX }, random.bool());
        while !driving.is_finished() && lives > 0 {
            let longest = random.choice([100, 400, 4_000]).unwrap();
            sleep(Duration::from_millis(random.u64(1..longest))).await;
            let run = rig.rebalancer.region.situation().runs[&id].clone();
            assert!(!run.is_paused() || fenced() == 0, "{seed}: a paused run has no fence");
            let order = match random.u8(..40) {
                0 if restless => Some(Order::Stop),
                1..6 if restless => Some(Order::Pause),
                ..20 if run.is_paused() => random.choice([Order::Resume, Order::Step]),
                _ => None,
            };
            if let Some(order) = order {
                _ = random.choice([&rig.rebalancer, &other]).unwrap().order(&id, order, "two").await;
            }
            lives -= 1;
        }
        driving.abort();
        ended = driving.await.map_err(|error| assert!(error.is_cancelled(), "{seed}: {error}")).ok();
    }
    if let Some(run) = &ended {
        assert!(
            fenced() == 0 || said(run).contains("could not lift the fence"),
            "{seed}: a remaining fence is reported"
        );
    }

    let (stops, began) = (referee.lock().unwrap().calm_down(), Instant::now());
    other.recover(RECOVERED).await.unwrap();
    assert!(fenced() == 0 && began.elapsed() < RECOVERED, "{seed}: a recovery lifts every fence in time");
    assert_eq!(referee.lock().unwrap().calm_down(), stops, "{seed}: a recovery stops nothing");
    let run = rig.journals().await.pop();
    let log = run.iter().flat_map(|run| &run.log).map(|line| &line.text).join("\n");
    assert_eq!(referee.lock().unwrap().broken, NONE, "{seed}:\n{log}");

    let Some(run) = run else { return "refused" };
    assert!(run.is_over(), "{seed}: no journal stays open");
    for id in &referee.lock().unwrap().arrived {
        let record = run.moves.iter().find(|record| record.planned.alloc == *id).unwrap();
        assert!(!record.is_to_come() && record.stage != Stage::Skipped, "{seed}: each stop is in the result");
        assert!(
            record.stage == Stage::Healthy || run_summary(&run).answer.tone != Tone::Good,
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
    let (runs, mut endings) = (seeds(120).count(), BTreeMap::<_, u64>::new());
    for seed in seeds(120) {
        *endings.entry(simulate(seed).await).or_default() += 1;
    }
    println!("{runs} runs: {endings:?}");
    assert!(endings.len() == 5 || runs < 120, "{endings:?}");
}

//! The invariants of start-first moves, judged from the simulated cluster alone, and the changes that owners make to
//! their jobs. `simulation.rs` calls this for every request of a run.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_engine::run::{MoveRecord, PinStep, Reason};
use plimsoll_shared::domain::Move;
use plimsoll_shared::ids::AllocId;

use super::*;

pub type Verdict = Result<(), &'static str>;

pub fn require(condition: bool, invariant: &'static str) -> Verdict {
    if condition { Ok(()) } else { Err(invariant) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnerChange {
    Deploy,
    Scale,
    Stop,
    Purge,
}

impl OwnerChange {
    pub const ALL: [Self; 4] = [Self::Deploy, Self::Scale, Self::Stop, Self::Purge];
}

pub struct PinReferee {
    moves: Vec<Move>,
    parallel: usize,
    before: Cluster,
    /// Each job of the plan as its owner last wanted it, or `None` once it is purged.
    wanted: BTreeMap<JobKey, Option<Job>>,
    /// For each job that its owner has changed, the version that the first change got.
    changed_in: BTreeMap<JobKey, u64>,
    /// The jobs of which somebody else has stopped an allocation.
    pub disturbed: BTreeSet<JobKey>,
    /// The allocations that have stopped working since the run last read a job.
    pub unseen_losses: BTreeSet<AllocId>,
    /// The allocations that have been healthy. An update in place clears Nomad's verdict for a while.
    once_healthy: BTreeSet<AllocId>,
    /// The jobs that the run has asked to pin.
    pinned: BTreeSet<JobKey>,
    pub pins_sent: usize,
    pub promotions_sent: usize,
}

impl PinReferee {
    pub fn new(plan: &Plan, cluster: &Cluster, parallel: usize) -> Self {
        let wanted =
            plan.moves.iter().map(|planned| (planned.key.clone(), Some(Job::clone(&cluster.jobs[&planned.key]))));
        Self {
            moves: plan.moves.clone(),
            parallel,
            before: cluster.clone(),
            wanted: wanted.collect(),
            changed_in: BTreeMap::new(),
            disturbed: BTreeSet::new(),
            unseen_losses: BTreeSet::new(),
            once_healthy: BTreeSet::new(),
            pinned: BTreeSet::new(),
            pins_sent: 0,
            promotions_sent: 0,
        }
    }

    pub fn is_changed_by_owner(&self, job: &JobKey) -> bool {
        self.changed_in.contains_key(job)
    }

    pub fn was_healthy(&self, alloc: &AllocId) -> bool {
        self.once_healthy.contains(alloc)
    }

    pub fn change_random_job(&mut self, nomad: &mut Simulator, random: &mut Rng) {
        let job = random.choice(self.wanted.keys()).unwrap().clone();
        self.change_job(nomad, &job, random.choice(OwnerChange::ALL).unwrap());
    }

    /// Does what `nomad job run`, `scale`, `stop` or `stop -purge` would. Scaling and stopping copy a pin.
    pub fn change_job(&mut self, nomad: &mut Simulator, key: &JobKey, change: OwnerChange) {
        let Some(wanted) = self.wanted.get_mut(key).unwrap().as_mut() else { return };
        let mut current = Job::clone(&nomad.cluster().jobs[key]);
        let version = current.version + 1;
        match change {
            OwnerChange::Deploy => {
                wanted.priority += 1;
                nomad.deploy(wanted.clone());
            }
            // Nomad refuses this during a deployment.
            OwnerChange::Scale if nomad.cluster().is_deploying(key) => return,
            OwnerChange::Scale => {
                [wanted, &mut current].into_iter().for_each(|job| job.groups[0].count += 1);
                nomad.register(current);
            }
            OwnerChange::Stop => {
                wanted.stopped = true;
                nomad.register(Job { stopped: true, ..current });
            }
            OwnerChange::Purge => {
                self.wanted.insert(key.clone(), None);
                nomad.purge(key);
            }
        }
        self.changed_in.entry(key.clone()).or_insert(version);
    }

    /// Checks the cluster, and a call that is about to take effect. `stored` reads the run from its journal.
    pub fn check_call(
        &mut self,
        call: &str,
        object: &str,
        nomad: &Simulator,
        stored: impl FnOnce() -> Option<Run>,
    ) -> Verdict {
        let cluster = nomad.cluster();
        self.check_cluster(cluster)?;
        if call == "job" {
            self.unseen_losses.clear();
        }
        if ["fence", "stop"].contains(&call) {
            require(cluster.pinned_jobs().next().is_none(), "no node is fenced while a job is pinned")?;
            let is_stop_first = stored().is_some_and(|run| run.current().is_some_and(|record| !record.starts_first()));
            return require(is_stop_first, "a start-first move has no fence and no stop");
        } else if !["pin", "promote", "restore"].contains(&call) {
            return Ok(());
        }
        let job =
            self.wanted.keys().find(|job| job.to_string() == object).ok_or("only approved jobs are edited")?.clone();
        let is_journalled =
            |step| stored().is_some_and(|run| run.pins.iter().any(|pin| pin.job == job && pin.step == step));
        match call {
            "pin" => {
                self.pins_sent += 1;
                self.pinned.insert(job.clone());
                let others = cluster.pinned_jobs().filter(|(other, _)| other.key != job);
                require(others.count() < self.parallel, "the pace of pins is kept")?;
                require(is_journalled(PinStep::Registering), "a pin is journalled first")
            }
            "promote" => {
                self.promotions_sent += 1;
                require(is_journalled(PinStep::Promoting), "a promotion is journalled first")?;
                self.check_canaries(&job, nomad)
            }
            _ => Ok(()),
        }
    }

    fn check_canaries(&self, job: &JobKey, nomad: &Simulator) -> Verdict {
        let cluster = nomad.cluster();
        let Some(pin) = cluster.jobs.get(job).filter(|_| !self.is_changed_by_owner(job)) else { return Ok(()) };
        let works = |alloc: &Alloc| alloc.is_healthy() && !nomad.tasks_down.contains(&alloc.id);
        let mut canaries =
            cluster.allocs_of(job).filter(|alloc| alloc.canary && alloc.job_version == Some(pin.version));
        require(
            canaries.all(|canary| works(canary) || self.unseen_losses.contains(&canary.id)),
            "only working canaries are promoted",
        )
    }

    /// Checks what must hold at every moment.
    fn check_cluster(&mut self, cluster: &Cluster) -> Verdict {
        for key in self.wanted.keys() {
            let healthy = cluster.allocs_of(key).filter(|alloc| alloc.is_healthy());
            self.once_healthy.extend(healthy.map(|alloc| alloc.id.clone()));
        }
        for (key, version) in &self.changed_in {
            let marker = cluster.jobs.get(key).and_then(|job| job.pin_marker());
            require(marker.is_none_or(|marker| marker.version < *version), "an owner's new version is not pinned")?;
        }
        for job in self.pinned.iter().filter(|job| self.is_left_alone(job)) {
            let mut stopped = cluster.allocs_of(job).filter(|alloc| !alloc.desired_run && !alloc.canary);
            let is_excused = |alloc: &Alloc| alloc.status == AllocStatus::Failed || self.move_of(&alloc.id).is_some();
            require(stopped.all(|alloc| is_excused(alloc)), "no other allocation is restarted")?;
            for group in &self.before.jobs[job].groups {
                let count = self.before.healthy_count(job, &group.name);
                require(self.accounted_for(cluster, job, &group.name) >= count, "a group stays at its count")?;
            }
        }
        Ok(())
    }

    /// Counts a group's allocations that work, have failed by themselves, or await a stop-first move's replacement.
    fn accounted_for(&self, cluster: &Cluster, job: &JobKey, group: &str) -> usize {
        let counts = |alloc: &&Arc<Alloc>| {
            let awaits_replacement = alloc.migrating && alloc.next.iter().all(|new| !self.once_healthy.contains(new));
            (alloc.is_running() && self.once_healthy.contains(&alloc.id))
                || alloc.status == AllocStatus::Failed
                || awaits_replacement
        };
        cluster.allocs_of_group(job, group).filter(counts).count()
    }

    fn is_left_alone(&self, job: &JobKey) -> bool {
        !self.is_changed_by_owner(job) && !self.disturbed.contains(job)
    }

    fn move_of(&self, alloc: &AllocId) -> Option<&Move> {
        self.moves.iter().find(|planned| planned.alloc == *alloc)
    }

    /// Checks the cluster and the run's result, once recovery is over and Nomad has had time to settle.
    pub fn check_end(&mut self, cluster: &Cluster, run: Option<&Run>) -> Verdict {
        self.check_cluster(cluster)?;
        require(cluster.pinned_jobs().next().is_none(), "no pin is left after recovery")?;
        for job in &self.pinned {
            let as_written = |job: &Job| Job { version: 0, stable: false, submitted_at: None, ..job.clone() };
            let current = cluster.jobs.get(job).map(|job| as_written(job));
            require(current == self.wanted[job].as_ref().map(as_written), "a job ends as its owner wants it")?;
            let has_canary = cluster.allocs_of(job).any(|alloc| alloc.is_live() && alloc.canary);
            require(!has_canary || self.is_changed_by_owner(job), "no canary is left")?;
        }
        let Some(run) = run else { return Ok(()) };
        require(run.left_pinned.is_empty() && run.pins.is_empty(), "the result shows no pin after recovery")?;
        let mut records = run.moves.iter().filter(|record| record.starts_first());
        records.try_for_each(|record| self.check_result(record, run, cluster))
    }

    fn check_result(&self, record: &MoveRecord, run: &Run, cluster: &Cluster) -> Verdict {
        let old = cluster.alloc(&record.planned.alloc).ok_or("what is moved exists")?;
        let new = record.replacement.as_ref().and_then(|new| cluster.alloc(&new.alloc));
        require(!record.is_in_flight(), "a start-first move has a result")?;
        if record.stage == Stage::Healthy {
            let new = new.filter(|new| !new.canary && !old.is_live()).ok_or("a finished move was made")?;
            require(new.node == record.planned.to_id, "a finished move is on its previewed node")?;
        } else if record.stage == Stage::Failed {
            require(run_summary(run).answer.tone == Status::Bad, "a failed move is a bad result")?;
        }
        if !self.is_left_alone(&record.planned.key) {
            return Ok(());
        }
        let was_stopped = !old.desired_run && old.status != AllocStatus::Failed;
        let is_undone = matches!(record.result.remark, Some(Reason::Undone { .. }));
        let is_reported = matches!(record.stage, Stage::Healthy | Stage::Failed) && !is_undone;
        let has_lost_replacement = cluster
            .allocs_of(&old.key)
            .any(|alloc| alloc.node == record.planned.to_id && alloc.status == AllocStatus::Failed);
        require(
            !was_stopped || is_reported || (record.stage == Stage::Superseded && has_lost_replacement),
            "each stopped allocation is in the result",
        )
    }
}

//! Works out a run's result from a last read of the cluster: what improved, and what the run made worse.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{AllocHealth, GroupKey, HealthProblem};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster};
use plimsoll_shared::domain::{Goal, Move, Outcome, PlacementOutcome, PlanMetrics, Stage};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClusterReading, JobAllocs, MoveRecord, Phase, Replacement, Run};
use crate::plan::{imbalance, measure};

/// How many times a completed run reads the cluster while a moved group is degraded or a service is still blocked.
const MAX_REVIEW_ATTEMPTS: u32 = 8;

/// The result of a run. This type is part of the stored journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunReview {
    pub after: Option<PlanMetrics>,
    /// One sentence for each thing that the run made worse.
    pub harms: Vec<String>,
    /// One sentence for each cost of a missed placement, and each problem in a moved group that the run did not cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

/// A moved group that has fewer working allocations than its count.
struct DegradedGroup {
    sentence: String,
    caused_by_run: bool,
}

impl Run {
    pub(super) fn on_final_read(&mut self, picture: Result<&ClusterReading, String>, now: Timestamp) {
        let is_sound = |it: &ClusterReading| it.analysis.cluster().check_plannable().map_err(|why| why.to_string());
        self.review = Some(match picture.and_then(|it| is_sound(it).map(|()| it)) {
            Ok(picture) => match self.build_review(picture, now) {
                Some(review) => review,
                None => return,
            },
            Err(_) if !self.moves.iter().any(MoveRecord::was_attempted) => RunReview::default(),
            Err(why) => {
                let harms = vec![text::sentence(&format!("The result could not be checked: {why}"))];
                RunReview { harms, ..RunReview::default() }
            }
        });
        self.transient.other_jobs = Default::default();
        self.enter(Phase::Ended, now);
    }

    /// Whether a needed move was skipped as unsafe, or the cluster had changed so much that no move was made.
    pub fn has_skipped_needed_moves(&self) -> bool {
        let mut missed = self.moves.iter().filter(|record| record.stage == Stage::Skipped && !record.result.needless);
        let has_moved = self.moves.iter().any(MoveRecord::was_attempted);
        missed.any(|record| !record.result.stale || !has_moved)
    }

    pub(super) fn moved_groups(&self) -> impl Iterator<Item = GroupKey> {
        let moved = self.moves.iter().filter(|record| record.was_attempted());
        moved.map(|record| (record.planned.key.clone(), record.result.group.clone())).unique()
    }

    /// Returns `None` if the cluster should be read again: service checks can lag behind health based on task states.
    fn build_review(&mut self, picture: &ClusterReading, now: Timestamp) -> Option<RunReview> {
        let analysis = &picture.analysis;
        let cluster = picture.analysis.cluster();
        self.moves.iter_mut().for_each(|record| record.refresh_stage(cluster));
        let shortfalls = self.moved_groups().filter_map(|group| self.degraded_group(&group, picture, now));
        let (ours, others): (Vec<_>, Vec<_>) = shortfalls.partition(|shortfall| shortfall.caused_by_run);
        let is_done = self.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Done);
        let after = measure(analysis, &self.objective);
        let still_blocked = self.still_blocked(after).filter(|_| is_done);
        if is_done && (!ours.is_empty() || still_blocked.is_some()) && self.transient.attempts < MAX_REVIEW_ATTEMPTS {
            return None;
        }
        let is_as_good = self.previewed.is_some_and(|meant| {
            problem_counts(after).iter().zip(problem_counts(meant)).all(|(is, meant)| is.1 <= meant.1)
        });
        for record in &mut self.moves {
            record.result.needless |= is_as_good && record.has_already_left_source(cluster);
        }
        let [ours, others] = [ours, others].map(|all| all.into_iter().map(|it| it.sentence).collect_vec());
        // The preview states the chance of a missed placement, and a miss stops nothing. Only lost coverage is a harm.
        let [coverage, placement @ ..] = self.regressions(analysis, after);
        let bystanders = self.take_harms_to_other_jobs(analysis, now);
        let harms = ours.into_iter().chain(bystanders).chain(coverage).chain(still_blocked).collect();
        let remarks = placement.into_iter().flatten().chain(others).collect();
        Some(RunReview { after: Some(after), harms, remarks })
    }

    /// Reports services that are still blocked after moves were made for them. Another job can use freed capacity first.
    fn still_blocked(&self, after: PlanMetrics) -> Option<String> {
        let before = self.before?.blocked?;
        let previewed = self.previewed?.blocked?;
        let after = after.blocked?;
        let has_tried = self.moves.iter().any(|it| it.was_attempted() && it.planned.goal == Goal::Unblock);
        (has_tried && after > previewed && after >= before).then(|| {
            let waiting = text::count(after, "allocation");
            format!("Blocked services are still missing {waiting}. Another job may have used the freed capacity.")
        })
    }

    fn degraded_group(
        &self,
        key @ (job, name): &GroupKey,
        picture: &ClusterReading,
        now: Timestamp,
    ) -> Option<DegradedGroup> {
        let cluster = picture.analysis.cluster();
        let current = cluster.jobs.get(job)?;
        let group = current.active_groups().find(|group| group.name == *name)?;
        let allocs = match picture.health.get(key)? {
            Ok(allocs) => allocs,
            Err(cause) => {
                let sentence = text::sentence(&format!("The health of {job}.{name} could not be read: {cause}"));
                return Some(DegradedGroup { sentence, caused_by_run: true });
            }
        };
        let moves =
            self.moves.iter().filter(|it| it.was_attempted() && it.planned.key == *job && it.result.group == *name);
        let move_of = |alloc: &Alloc| moves.clone().find(|it| it.replacement.iter().any(|new| new.alloc == alloc.id));
        // Ignore restarts before a replacement became healthy: they are normal while it starts.
        let since = |alloc| move_of(alloc).and_then(|it| it.result.healthy_at).unwrap_or(self.started_at);
        let judged = allocs.iter().map(|it| (it, it.problem(group, since(&it.alloc), now))).collect_vec();
        let working = judged.iter().filter(|(_, problem)| problem.is_none()).map(|(it, _)| &it.alloc).collect_vec();
        if working.len() >= group.count {
            return None;
        }

        let has_changed = moves.clone().any(|record| record.planned.job_version != current.version);
        let is_broken = |(it, problem): &(&AllocHealth, Option<HealthProblem>)| {
            // An in-place update clears an allocation's health until its deployment sets it again.
            let is_judged_anew = has_changed && *problem == Some(HealthProblem::NotHealthy);
            move_of(&it.alloc).is_some() && problem.is_some() && it.alloc.is_running() && !is_judged_anew
        };
        let has_failed = |record: &MoveRecord| match record.stage {
            Stage::Superseded => false,
            Stage::Healthy => (record.replacement.iter().filter_map(|new| cluster.alloc(&new.alloc)))
                .any(|new| !has_changed && matches!(new.status, AllocStatus::Failed | AllocStatus::Lost)),
            _ => true,
        };
        // If only the replacement works, the group had no working allocation while the replacement was starting.
        let was_down =
            !has_changed && working.iter().all(|alloc| move_of(alloc).is_some()) && moves.clone().count() == 1;
        let cause =
            judged.iter().find_map(|(it, problem)| Some(format!(": {} {}", it.alloc.label(), problem.as_ref()?)));
        let working = working.len();
        let wanted = text::count(group.count, "allocation");
        Some(DegradedGroup {
            sentence: format!(
                "At the end, {job}.{name} had {working} of {wanted} working{}.",
                cause.unwrap_or_default()
            ),
            caused_by_run: judged.iter().any(is_broken) || moves.clone().any(has_failed) || was_down,
        })
    }

    /// Describes each metric that is worse than without the run because of a placement that was not acceptable. All the
    /// compared states are derived from the current cluster, so that other people's changes do not count.
    fn regressions(&self, analysis: &Analysis, after: PlanMetrics) -> [Option<String>; 5] {
        let has_missed =
            |record: &MoveRecord| record.placement().is_some_and(|landing| !PlacementOutcome::is_acceptable(landing));
        if !self.moves.iter().any(has_missed) {
            return Default::default();
        }
        let without_run = self.with_moves_undone(analysis, |_| true);
        let [unmoved, unmissed] =
            [&without_run, &self.with_moves_undone(analysis, has_missed)].map(|it| measure(it, &self.objective));
        // One more node can be outside the balance tolerance even though the overall load is more even.
        let is_more_even = imbalance(analysis, &self.objective) <= imbalance(&without_run, &self.objective);
        let after = PlanMetrics { outside_tolerance: after.outside_tolerance.filter(|_| !is_more_even), ..after };
        let [after, unmoved, unmissed] = [after, unmoved, unmissed].map(problem_counts);
        std::array::from_fn(|row| {
            let (name, is) = after[row];
            let (_, was) = unmoved[row];
            (is > was.max(unmissed[row].1)).then(|| format!("{name} rose from {was} to {is}."))
        })
    }

    /// Returns the analysis with the replacements of the selected moves put back on their source nodes.
    fn with_moves_undone(&self, analysis: &Analysis, which: impl Fn(&MoveRecord) -> bool) -> Analysis {
        analysis.edit(|cluster| {
            for record in self.moves.iter().filter(|record| which(record)) {
                if let Some(new) = &record.replacement {
                    cluster.edit_alloc(&new.alloc, |alloc| alloc.node = record.planned.from_id.clone());
                }
            }
        })
    }
}

impl MoveRecord {
    /// Whether a skipped move's allocation has left its source anyway, for example in an earlier run of the same plan.
    fn has_already_left_source(&self, cluster: &Cluster) -> bool {
        let Move { key, name, job_version, from_id, .. } = &self.planned;
        self.stage == Stage::Skipped
            && cluster.jobs.get(key).is_some_and(|job| job.version == *job_version)
            && !cluster.allocs_on(from_id).any(|alloc| alloc.is_live() && alloc.key == *key && alloc.name == *name)
    }

    /// Updates a move that was in flight when the run ended: it may have finished since, or its stop may never have
    /// reached Nomad.
    fn refresh_stage(&mut self, cluster: &Cluster) {
        if !self.is_in_flight() {
            return;
        }
        let seen = JobAllocs::of(cluster, &self.planned.key);
        if self.stop_index.is_none() && seen.alloc(&self.planned.alloc).is_some_and(Alloc::is_running) {
            self.stage = Stage::Waiting;
        } else if let Some(new) = seen.replacement_of(self) {
            let name = cluster.node_name(&new.node).to_owned();
            self.replacement.get_or_insert_with(|| Replacement::from_alloc(new, Some(name), None));
            self.stage = if new.is_healthy() { Stage::Healthy } else { Stage::Starting };
        }
    }
}

fn problem_counts(figures: PlanMetrics) -> [(&'static str, usize); 5] {
    [
        ("Gaps in coverage", figures.expected.saturating_sub(figures.covered)),
        ("Stacked allocations", figures.stacked),
        ("Allocations outside their spread targets", figures.off_spread),
        ("Drifted allocations", figures.drifted),
        ("Unbalanced nodes", figures.outside_tolerance.unwrap_or(0)),
    ]
}

//! Works out a run's result from a last read of the cluster: what improved, and what the run made worse.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{AllocHealth, GroupKey, HealthProblem};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster};
use plimsoll_shared::domain::{Goal, Move, Outcome, PlanMetrics, Stage};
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
    pub(super) fn on_final_read(&mut self, reading: Result<&ClusterReading, String>, now: Timestamp) {
        let reading = reading.and_then(|reading| {
            reading.analysis.cluster().check_plannable().map_err(|error| error.to_string())?;
            Ok(reading)
        });
        self.review = Some(match reading {
            Ok(reading) => match self.build_review(reading, now) {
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
    fn build_review(&mut self, reading: &ClusterReading, now: Timestamp) -> Option<RunReview> {
        let analysis = &reading.analysis;
        let cluster = reading.analysis.cluster();
        self.moves.iter_mut().for_each(|record| record.refresh_stage(cluster));
        let degraded = self.moved_groups().filter_map(|group| self.degraded_group(&group, reading, now));
        let (ours, others): (Vec<_>, Vec<_>) = degraded.partition(|group| group.caused_by_run);
        let is_done = self.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Done);
        let after = measure(analysis, &self.objective);
        let still_blocked = self.still_blocked(after).filter(|_| is_done);
        if is_done && (!ours.is_empty() || still_blocked.is_some()) && self.transient.attempts < MAX_REVIEW_ATTEMPTS {
            return None;
        }
        let is_as_good = self.previewed.is_some_and(|previewed| {
            let mut counts = problem_counts(after).into_iter().zip(problem_counts(previewed));
            counts.all(|((_, actual), (_, previewed))| actual <= previewed)
        });
        for record in &mut self.moves {
            record.result.needless |= is_as_good && record.has_already_left_source(cluster);
        }
        let [ours, others] = [ours, others].map(|groups| groups.into_iter().map(|group| group.sentence).collect_vec());
        // The preview states the chance of a missed placement, and a miss stops nothing. Only lost coverage is a harm.
        let [coverage, placement @ ..] = self.regressions(analysis, after);
        let other_jobs = self.take_harms_to_other_jobs(analysis, now);
        let harms = ours.into_iter().chain(other_jobs).chain(coverage).chain(still_blocked).collect();
        let remarks = placement.into_iter().flatten().chain(others).collect();
        Some(RunReview { after: Some(after), harms, remarks })
    }

    /// Reports services that are still blocked after moves were made for them: another job can use the capacity first.
    fn still_blocked(&self, after: PlanMetrics) -> Option<String> {
        let before = self.before?.blocked?;
        let previewed = self.previewed?.blocked?;
        let after = after.blocked?;
        let has_tried = self.moves.iter().any(|record| record.was_attempted() && record.planned.goal == Goal::Unblock);
        (has_tried && after > previewed && after >= before).then(|| {
            let waiting = text::count(after, "allocation");
            format!("Blocked services are still missing {waiting}. Another job may have used the freed capacity.")
        })
    }

    fn degraded_group(
        &self,
        key @ (job, name): &GroupKey,
        reading: &ClusterReading,
        now: Timestamp,
    ) -> Option<DegradedGroup> {
        let cluster = reading.analysis.cluster();
        let current = cluster.jobs.get(job)?;
        let group = current.active_groups().find(|group| group.name == *name)?;
        let allocs = match reading.health.get(key)? {
            Ok(allocs) => allocs,
            Err(cause) => {
                let sentence = text::sentence(&format!("The health of {job}.{name} could not be read: {cause}"));
                return Some(DegradedGroup { sentence, caused_by_run: true });
            }
        };
        let moves = self
            .moves
            .iter()
            .filter(|record| record.was_attempted() && record.planned.key == *job && record.result.group == *name);
        let move_of =
            |alloc: &Alloc| moves.clone().find(|record| record.replacement.iter().any(|new| new.alloc == alloc.id));
        // Ignore restarts before a replacement became healthy: they are normal while it starts.
        let since = |alloc| move_of(alloc).and_then(|record| record.result.healthy_at).unwrap_or(self.started_at);
        let checked =
            allocs.iter().map(|health| (health, health.problem(group, since(&health.alloc), now))).collect_vec();
        let working =
            checked.iter().filter(|(_, problem)| problem.is_none()).map(|(health, _)| &health.alloc).collect_vec();
        if working.len() >= group.count {
            return None;
        }

        let job_has_changed = moves.clone().any(|record| record.planned.job_version != current.version);
        let is_broken = |(health, problem): &(&AllocHealth, Option<HealthProblem>)| {
            // An in-place update clears an allocation's health until its deployment sets it again.
            let awaits_new_health = job_has_changed && *problem == Some(HealthProblem::NotHealthy);
            move_of(&health.alloc).is_some() && problem.is_some() && health.alloc.is_running() && !awaits_new_health
        };
        let has_failed = |record: &MoveRecord| match record.stage {
            Stage::Superseded => false,
            Stage::Healthy => (record.replacement.iter().filter_map(|new| cluster.alloc(&new.alloc)))
                .any(|new| !job_has_changed && matches!(new.status, AllocStatus::Failed | AllocStatus::Lost)),
            _ => true,
        };
        // If only the replacement works, the group had no working allocation while the replacement was starting.
        let was_down =
            !job_has_changed && working.iter().all(|alloc| move_of(alloc).is_some()) && moves.clone().count() == 1;
        let cause = checked
            .iter()
            .find_map(|(health, problem)| Some(format!(": {} {}", health.alloc.label(), problem.as_ref()?)));
        let working = working.len();
        let wanted = text::count(group.count, "allocation");
        Some(DegradedGroup {
            sentence: format!(
                "At the end, {job}.{name} had {working} of {wanted} working{}.",
                cause.unwrap_or_default()
            ),
            caused_by_run: checked.iter().any(is_broken) || moves.clone().any(has_failed) || was_down,
        })
    }

    /// Describes each metric that is worse than without the run because of a placement that was not acceptable. All the
    /// compared states are derived from the current cluster, so that other people's changes do not count.
    fn regressions(&self, analysis: &Analysis, after: PlanMetrics) -> [Option<String>; 5] {
        let has_missed = |record: &MoveRecord| record.placement().is_some_and(|placement| !placement.is_acceptable());
        if !self.moves.iter().any(has_missed) {
            return Default::default();
        }
        let without_run = self.with_moves_undone(analysis, |_| true);
        let without_misses = self.with_moves_undone(analysis, has_missed);
        // One more node can be outside the balance tolerance even though the overall load is more even.
        let is_more_even = imbalance(analysis, &self.objective) <= imbalance(&without_run, &self.objective);
        let after = PlanMetrics { outside_tolerance: after.outside_tolerance.filter(|_| !is_more_even), ..after };
        let after = problem_counts(after);
        let counts_without_run = problem_counts(measure(&without_run, &self.objective));
        let counts_without_misses = problem_counts(measure(&without_misses, &self.objective));
        std::array::from_fn(|row| {
            let (name, actual) = after[row];
            let (_, before) = counts_without_run[row];
            let (_, if_none_missed) = counts_without_misses[row];
            (actual > before.max(if_none_missed)).then(|| format!("{name} rose from {before} to {actual}."))
        })
    }

    /// Returns the analysis with the replacements of the selected moves put back on their source nodes.
    fn with_moves_undone(&self, analysis: &Analysis, is_selected: impl Fn(&MoveRecord) -> bool) -> Analysis {
        analysis.edit(|cluster| {
            for record in self.moves.iter().filter(|record| is_selected(record)) {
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
        let job_allocs = JobAllocs::of(cluster, &self.planned.key);
        if self.stop_index.is_none() && job_allocs.alloc(&self.planned.alloc).is_some_and(Alloc::is_running) {
            self.stage = Stage::Waiting;
        } else if let Some(new) = job_allocs.replacement_of(self) {
            let name = cluster.node_name(&new.node).to_owned();
            self.replacement.get_or_insert_with(|| Replacement::from_alloc(new, Some(name), None));
            self.stage = if new.is_healthy() { Stage::Healthy } else { Stage::Starting };
        }
    }
}

/// The metrics that a missed placement can make worse, by name. Coverage comes first.
fn problem_counts(metrics: PlanMetrics) -> [(&'static str, usize); 5] {
    // Every field is named, so that the compiler points here when a metric is added.
    let PlanMetrics {
        covered,
        expected,
        blocked: _,
        stacked,
        off_spread,
        drifted,
        outside_tolerance,
        deviation: _,
        empty_nodes: _,
    } = metrics;
    [
        ("Gaps in coverage", expected.saturating_sub(covered)),
        ("Stacked allocations", stacked),
        ("Allocations outside their spread targets", off_spread),
        ("Drifted allocations", drifted),
        ("Unbalanced nodes", outside_tolerance.unwrap_or(0)),
    ]
}

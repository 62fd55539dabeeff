//! Works out a run's result from a last read of the cluster: what improved, and what the run made worse.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{AllocHealth, GroupKey, HealthProblem};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster};
use plimsoll_shared::domain::{Goal, Move, Outcome, PlanMetrics, Stage};

use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ClusterReading, JobAllocs, MoveRecord, Phase, ProblemMetric, Reason, Remark, Replacement, Run};
use crate::plan::{measure, total_imbalance};

/// How many times a completed run reads the cluster while a moved group is degraded or a service is still blocked.
const MAX_REVIEW_ATTEMPTS: u32 = 8;
/// The most harms, and the most remarks, that the journal's header holds.
const MAX_REMARKS: usize = 24;

/// The result of a run. This type is part of the stored journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunReview {
    pub after: Option<PlanMetrics>,
    /// What the run made worse.
    pub harms: Vec<Remark>,
    /// Each cost of a missed placement, and each problem in a moved group that the run did not cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<Remark>,
}

impl RunReview {
    /// Replaces the last half of the remarks or, if none is left, of the harms with their number. Returns false if
    /// there is nothing left to replace.
    pub(super) fn drop_last_remarks(&mut self) -> bool {
        let has_details = |list: &&mut Vec<Remark>| !matches!(list[..], [] | [Remark::More { .. }]);
        let Some(list) = [&mut self.remarks, &mut self.harms].into_iter().find(has_details) else { return false };
        let dropped = list.drain((list.len() - 1) / 2..);
        let count = dropped.map(|remark| if let Remark::More { count } = remark { count } else { 1 }).sum();
        list.push(Remark::More { count });
        true
    }
}

/// A moved group that has fewer working allocations than its count.
struct DegradedGroup {
    remark: Remark,
    caused_by_run: bool,
}

impl Run {
    pub(super) fn on_final_read(&mut self, reading: Result<&ClusterReading, Reason>, now: Timestamp) {
        let reading = reading.and_then(|reading| {
            reading.analysis.cluster().check_plannable()?;
            Ok(reading)
        });
        self.review = Some(match reading {
            Ok(reading) => match self.build_review(reading, now) {
                Some(review) => review,
                None => return,
            },
            Err(_) if !self.moves.iter().any(MoveRecord::was_attempted) => RunReview::default(),
            Err(why) => RunReview { harms: vec![Remark::ResultUnknown { why }], ..RunReview::default() },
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
        let [ours, others] = [ours, others].map(|groups| groups.into_iter().map(|group| group.remark).collect_vec());
        // The preview states the chance of a missed placement, and a miss stops nothing. Only lost coverage is a harm.
        let [coverage, placement @ ..] = self.regressions(analysis, after);
        let other_jobs = self.take_harms_to_other_jobs(analysis, now);
        let harms = limited(ours.into_iter().chain(other_jobs).chain(coverage).chain(still_blocked).collect());
        let remarks = limited(placement.into_iter().flatten().chain(others).collect());
        Some(RunReview { after: Some(after), harms, remarks })
    }

    /// Reports services that are still blocked after moves were made for them: another job can use the capacity first.
    fn still_blocked(&self, after: PlanMetrics) -> Option<Remark> {
        let before = self.before?.blocked?;
        let previewed = self.previewed?.blocked?;
        let after = after.blocked?;
        let has_tried = self.moves.iter().any(|record| record.was_attempted() && record.planned.goal == Goal::Unblock);
        (has_tried && after > previewed && after >= before).then_some(Remark::StillBlocked { allocs: after })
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
        let mut allocs = match reading.health.get(key)? {
            Ok(allocs) => allocs.clone(),
            Err(error) => {
                let remark = Remark::HealthUnknown { job: job.clone(), group: name.clone(), error: error.clone() };
                return Some(DegradedGroup { remark, caused_by_run: true });
            }
        };
        let moves = self
            .moves
            .iter()
            .filter(|record| record.was_attempted() && record.planned.key == *job && record.result.group == *name);
        // A run that ends early does not wait for a restore's deployment, which clears each allocation's health.
        if cluster.is_deploying(job) && moves.clone().any(MoveRecord::starts_first) {
            allocs.iter_mut().for_each(|health| _ = health.alloc.healthy.get_or_insert(true));
        }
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
        let was_down = !job_has_changed
            && working.iter().all(|alloc| move_of(alloc).is_some())
            && moves.clone().exactly_one().is_ok_and(|only| !only.starts_first());
        let cause = checked.iter().find_map(|(health, problem)| Some((health.alloc.alloc_name(), problem.clone()?)));
        Some(DegradedGroup {
            remark: Remark::GroupDegraded {
                job: job.clone(),
                group: name.clone(),
                working: working.len(),
                count: group.count,
                cause,
            },
            caused_by_run: checked.iter().any(is_broken) || moves.clone().any(has_failed) || was_down,
        })
    }

    /// Finds each metric that is worse than without the run because of a placement that was not acceptable. All the
    /// compared states are derived from the current cluster, so that other people's changes do not count.
    fn regressions(&self, analysis: &Analysis, after: PlanMetrics) -> [Option<Remark>; 5] {
        let has_missed = |record: &MoveRecord| record.placement().is_some_and(|placement| !placement.is_acceptable());
        if !self.moves.iter().any(has_missed) {
            return Default::default();
        }
        let without_run = self.with_moves_undone(analysis, |_| true);
        let without_misses = self.with_moves_undone(analysis, has_missed);
        // One more node can be outside the balance tolerance even though the overall load is more even.
        let is_more_even = total_imbalance(analysis, &self.objective) <= total_imbalance(&without_run, &self.objective);
        let after = PlanMetrics { outside_tolerance: after.outside_tolerance.filter(|_| !is_more_even), ..after };
        let after = problem_counts(after);
        let counts_without_run = problem_counts(measure(&without_run, &self.objective));
        let counts_without_misses = problem_counts(measure(&without_misses, &self.objective));
        std::array::from_fn(|row| {
            let (metric, actual) = after[row];
            let (_, before) = counts_without_run[row];
            let (_, if_none_missed) = counts_without_misses[row];
            (actual > before.max(if_none_missed)).then_some(Remark::Regressed { metric, before, after: actual })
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

    /// Updates a stop-first move that was in flight when the run ended: it may have finished since, or its stop may
    /// never have reached Nomad.
    fn refresh_stage(&mut self, cluster: &Cluster) {
        if !self.is_in_flight() || self.starts_first() {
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

fn limited(mut remarks: Vec<Remark>) -> Vec<Remark> {
    if remarks.len() > MAX_REMARKS {
        let count = remarks.drain(MAX_REMARKS..).count();
        remarks.push(Remark::More { count });
    }
    remarks
}

/// The metrics that a missed placement can make worse. Coverage comes first.
fn problem_counts(metrics: PlanMetrics) -> [(ProblemMetric, usize); 5] {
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
        (ProblemMetric::Gaps, expected.saturating_sub(covered)),
        (ProblemMetric::Stacked, stacked),
        (ProblemMetric::OffSpread, off_spread),
        (ProblemMetric::Drifted, drifted),
        (ProblemMetric::Imbalanced, outside_tolerance.unwrap_or(0)),
    ]
}

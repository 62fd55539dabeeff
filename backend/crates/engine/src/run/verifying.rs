//! Verifies, after the last move, that each system job now runs on the node where capacity was freed for it.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::{Outcome, Stage};

use plimsoll_shared::time::Timestamp;

use super::{Event, GapRecord, JobAllocs, JobOnNode, Phase, Reason, Run, Sample};

/// How long Nomad gets to notice the freed capacity before the run asks it to evaluate the node.
const EVALUATE_AFTER: Duration = Duration::from_secs(5);
/// How long Nomad gets to place the system allocation before the gap counts as still open.
const PLACEMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a placed allocation gets to start, including pulling its image.
const START_TIMEOUT: Duration = Duration::from_secs(600);

impl Run {
    pub(super) fn next_unverified_gap(&self) -> Option<&GapRecord> {
        self.gaps.iter().find(|record| record.closed.is_none())
    }

    fn next_unverified_gap_mut(&mut self) -> Option<&mut GapRecord> {
        self.gaps.iter_mut().find(|record| record.closed.is_none())
    }

    pub(super) fn verify_gap(&mut self, job_allocs: &JobAllocs, now: Timestamp) {
        let Some(GapRecord { gap, evaluated, .. }) = self.next_unverified_gap() else { return };
        let each_group_has = |matches: fn(&Alloc) -> bool| {
            let on_node = || job_allocs.allocs.iter().filter(|alloc| alloc.node == gap.node_id && matches(alloc));
            gap.groups.iter().all(|group| on_node().any(|alloc| alloc.group == *group))
        };
        let placed = each_group_has(|alloc| alloc.desired_run && alloc.holds_resources());
        let freed = self.moves.iter().any(|record| record.old_ended && record.planned.from_id == gap.node_id);
        let waited = now.since(self.since);
        let job = gap.key.clone();
        let node = gap.node.clone();

        if each_group_has(|alloc| alloc.desired_run && alloc.status == AllocStatus::Running) {
            self.record_gap_result(true, Event::GapClosed { job, node }, now);
        } else if placed {
            if waited > START_TIMEOUT {
                self.record_gap_result(false, Event::GapNotStarted { job, node }, now);
            }
        } else if (*evaluated || !freed) && waited > PLACEMENT_TIMEOUT {
            self.record_gap_result(false, Event::GapOpen { job, node }, now);
        } else if freed && !evaluated && waited >= EVALUATE_AFTER {
            self.enter(Phase::Evaluating, now);
        }
    }

    /// Checks that evaluating the gap's node would not stop or restart anything. Like lifting a fence, it evaluates
    /// all of the node's jobs. On Nomad 1.11.2 only the missing job is evaluated, which this check also covers.
    pub(super) fn check_before_evaluating(&mut self, analysis: Analysis, now: Timestamp) {
        let Some(gap) = self.next_unverified_gap().map(|record| record.gap.clone()) else { return self.advance(now) };
        if let Err(error) = analysis.cluster().check_plannable() {
            return self.on_evaluated(Err(error.into()), now);
        }
        self.check_other_jobs(&analysis, now);
        let node = analysis.cluster().nodes.get(&gap.node_id);
        if let Some(effect) = node.and_then(|node| SideEffect::of_node(&analysis, node)) {
            return self.on_evaluated(Err(Reason::EvaluationHarmful { node: gap.node, effect }), now);
        }
        self.record_event(now, Event::Evaluating { node: gap.node });
        self.transient.other_jobs.set_baseline(analysis, vec![gap.node_id]);
        self.transient.may_write = true;
    }

    pub(super) fn on_evaluated(&mut self, result: Result<(), Reason>, now: Timestamp) {
        if let Some(record) = self.next_unverified_gap_mut() {
            record.evaluated = true;
        }
        if let Err(why) = result {
            self.record_event(now, Event::NotEvaluated { why });
        }
        self.enter(Phase::Verifying, now);
    }

    fn record_gap_result(&mut self, closed: bool, event: Event, now: Timestamp) {
        if let Some(record) = self.next_unverified_gap_mut() {
            record.closed = Some(closed);
        }
        self.record_event(now, event);
        self.enter(Phase::Verifying, now);
        self.advance(now);
    }

    /// Ends a run that has finished its moves and verified every gap.
    pub(super) fn finish(&mut self) {
        let gap = |record: &GapRecord| JobOnNode { job: record.gap.key.clone(), node: record.gap.node.clone() };
        let open = Sample::of(self.gaps.iter().filter(|record| record.closed == Some(false)).map(gap), 3);
        let failed = self.moves.iter().filter(|record| record.stage == Stage::Failed);
        let failed = Sample::of(failed.filter_map(|record| record.result.remark.clone()).dedup(), 2);
        if !failed.is_empty() {
            return self.end(Outcome::Halted, Reason::MovesFailed { reasons: failed });
        } else if !open.is_empty() {
            return self.end(Outcome::Halted, Reason::GapsOpen { gaps: open });
        }
        let moved = self.moves.iter().filter(|record| record.stage == Stage::Healthy).count();
        let has_other_goals =
            self.gaps.is_empty() || self.moves.iter().any(|record| !record.planned.goal.closes_gaps());
        let only_gap = self.gaps.iter().exactly_one().ok().map(gap);
        self.end(
            Outcome::Done,
            Reason::Done { moved: has_other_goals.then_some(moved), gaps: self.gaps.len(), only_gap },
        );
    }
}

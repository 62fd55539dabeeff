//! Removes from a run what belongs to namespaces that the audience cannot read, or might.

use std::borrow::Cow;

use plimsoll_engine::run::{Reason, Remark, Run};
use plimsoll_shared::domain::{Move, Objective, Outcome, Scope};
use plimsoll_shared::ids::{AllocId, JobKey};

use crate::Audience;

impl Audience {
    /// A filtered run, for display only. It must never be passed to the executor.
    pub(crate) fn filter_run<'a>(&self, run: &'a Run) -> Cow<'a, Run> {
        if self.sees_all() {
            return Cow::Borrowed(run);
        }
        let mut run = run.clone();
        for record in &mut run.moves {
            // Even a reason without a name tells something about a hidden job.
            let is_shown = |why: &Reason| self.sees(&record.planned.key) && self.sees_reason(why);
            record.result.remark.iter_mut().filter(|why| !is_shown(why)).for_each(|why| *why = Reason::Hidden);
            if !self.sees(&record.planned.key) {
                let key = JobKey::hidden();
                let alloc = AllocId::default();
                record.planned = Move { alloc, name: key.to_string(), key, ..record.planned.clone() };
                record.replacement.iter_mut().for_each(|new| new.alloc = AllocId::default());
            }
        }
        for job in run.pins.iter_mut().map(|pin| &mut pin.job).chain(&mut run.left_pinned) {
            *job = self.visible_key(job);
        }
        if let Some(pause) = &mut run.pause {
            self.filter_reason(&mut pause.why);
            pause.proposal = None;
        }
        if let Some(ending) = run.ending.as_mut().filter(|ending| !self.sees_reason(&ending.why)) {
            ending.why = if ending.outcome == Outcome::Done {
                Reason::Done { moved: None, gaps: 0, only_gap: None }
            } else {
                Reason::Hidden
            };
        }
        if let Some(review) = &mut run.review {
            self.filter_remarks(&mut review.harms, true);
            self.filter_remarks(&mut review.remarks, false);
        }
        let scope = Scope { namespace: None, job: None, ..run.objective.scope.clone() };
        run.objective = Objective { scope, exclude: Vec::new(), ..run.objective.clone() };
        run.log = Vec::new();
        Cow::Owned(run)
    }

    /// Whether a reason is known to name no hidden job. Nomad's errors and any other free text might name one.
    pub(crate) fn sees_reason(&self, reason: &Reason) -> bool {
        use Reason::*;
        match reason {
            _ if self.sees_all() => true,
            Requested { .. } | StepMode | TimeLimit | TokenExpiring | NotResumed { .. } | Crashed | FenceSlow => true,
            ReplacementStopped | RepeatedMisses { .. } => true,
            // These errors are about Plimsoll's own Variables.
            LockLost { .. } | JournalFailed { .. } => true,
            OldNotEnded { alloc, .. }
            | NoReplacement { alloc }
            | NoNode { alloc }
            | ReplacementFailed { alloc, .. }
            | ReplacementUnhealthy { alloc, .. }
            | ReplacementSlow { alloc, .. }
            | StopLost { alloc }
            | PlacedBack { alloc, .. }
            | UnexpectedCanary { alloc }
            | CanaryNotWorking { alloc, .. }
            | SiblingLost { alloc }
            | OldKept { alloc } => self.sees(&alloc.key),
            JobPurged { job }
            | JobStopped { job }
            | JobChanged { job }
            | PinDeploymentFailed { job }
            | OldNotStopped { job }
            | PinKept { job }
            | RestoreUnhealthy { job } => self.sees(job),
            Undone { why } | RestoredLater { why } => self.sees_reason(why),
            EndedWhilePaused { paused_for, ended_for } => self.sees_reason(paused_for) && self.sees_reason(ended_for),
            MovesFailed { reasons } => reasons.first.iter().all(|why| self.sees_reason(why)),
            _ => false,
        }
    }

    fn filter_reason(&self, reason: &mut Reason) {
        if !self.sees_reason(reason) {
            *reason = Reason::Hidden;
        }
    }

    /// Keeps the remarks about visible jobs, and that the result is unknown. One remark stands in for all the others.
    fn filter_remarks(&self, remarks: &mut Vec<Remark>, is_harm: bool) {
        let count = remarks.len();
        remarks.retain_mut(|remark| match remark {
            Remark::GroupDegraded { job, .. } | Remark::HealthUnknown { job, .. } => self.sees(job),
            Remark::ResultUnknown { why } => {
                self.filter_reason(why);
                true
            }
            _ => false,
        });
        if remarks.len() < count {
            remarks.push(Remark::Hidden { is_harm });
        }
    }
}

//! What passes between a run and its driver.

use std::time::Duration;

use super::{Mark, Phase, Run};
use crate::analysis::Analysis;
use crate::model::Alloc;
use crate::names::{AllocId, JobKey};
use crate::time::Timestamp;
use crate::view::{Gap, Outcome};

#[derive(Debug)]
pub struct Step {
    /// How long to wait first.
    pub pause: Duration,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    /// Read the whole region afresh.
    Look,
    /// Make the nodes of [`Run::fence`] ineligible.
    Fence,
    Stop(JobKey, AllocId),
    Read(JobKey),
    /// Make them eligible again, the first one first, where their marks still hold.
    Lift,
    /// Have Nomad look at a gap again.
    Evaluate(Gap),
}

#[derive(Debug)]
pub enum Observation {
    Picture(Box<Analysis>),
    /// A mark for each post, and the first error.
    Fenced(Vec<Mark>, Option<String>),
    Stopped(StopReply),
    Job(Activity),
    /// A result for each post.
    Lifted(Vec<Result<Lifted, String>>),
    Evaluated(Result<(), String>),
    ReadFailed(String),
    /// The action was not carried out, because its intent could not be journalled.
    JournalFailed(String),
    /// Somebody wants the run to end. The action was not carried out.
    Interrupted(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lifted {
    Eligible,
    /// It is ineligible, and its events do not show that to be our doing.
    LeftAlone,
}

#[derive(Debug)]
pub enum StopReply {
    Accepted(u64),
    Refused(String),
    /// It may or may not have arrived.
    Lost(String),
}

/// What is going on in one job.
#[derive(Debug, Default)]
pub struct Activity {
    pub allocs: Vec<Alloc>,
    pub blocked: bool,
}

impl Action {
    /// It changes the cluster, so it waits for the journal. A lift does not: the fence's entry
    /// covers it, and it must go ahead whatever else fails.
    pub fn needs_journal(&self) -> bool {
        matches!(self, Self::Fence | Self::Stop(..) | Self::Evaluate(_))
    }
}

impl Run {
    /// `None` once the run is over.
    pub fn next(&self) -> Option<Step> {
        let planned = self.moves.get(self.current).map(|record| &record.planned);
        let gap = self.unverified().map(|record| &record.gap);
        let (action, retry_millis) = match self.phase {
            Phase::Checking => (Action::Look, 2_000),
            Phase::Fencing => (Action::Fence, 0),
            Phase::Stopping => (Action::Stop(planned?.key.clone(), planned?.alloc.clone()), 0),
            Phase::Deciding => (Action::Read(planned?.key.clone()), 25),
            Phase::Lifting => (Action::Lift, 1_500),
            Phase::Following => (Action::Read(planned?.key.clone()), 400),
            Phase::Verifying => (Action::Read(gap?.key.clone()), 400),
            Phase::Evaluating => (Action::Evaluate(gap?.clone()), 0),
            Phase::Ended => return None,
        };
        Some(Step { pause: Duration::from_millis(if self.rounds == 0 { 0 } else { retry_millis }), action })
    }

    /// Whether time counts: other work is kept off nodes, so nothing but a write waits for the journal.
    pub fn is_behind_a_fence(&self) -> bool {
        (Phase::Stopping..=Phase::Lifting).contains(&self.phase)
    }

    pub fn observe(&mut self, observation: Observation, now: Timestamp) {
        self.rounds += 1;
        if let Observation::Interrupted(why) = &observation {
            self.note(now, format!("Stopping: {why}."));
        }
        match (self.phase, observation) {
            (Phase::Ended, _) => {}
            // The stop is made, and lifting before Nomad has decided would send the copy anywhere.
            (Phase::Deciding, Observation::Interrupted(why)) => {
                self.ending.get_or_insert(super::Ending { outcome: Outcome::Stopped, why });
            }
            (_, Observation::Interrupted(why)) => {
                self.withdraw_intent();
                self.end(Outcome::Stopped, why, now);
            }
            (_, Observation::JournalFailed(cause)) => {
                self.withdraw_intent();
                self.halt(format!("the journal could not be written: {cause}"), now);
            }
            (Phase::Checking, Observation::Picture(analysis)) => self.checked(&analysis, now),
            (Phase::Checking, Observation::ReadFailed(cause)) => self.wait_to_begin(cause, now),
            (Phase::Fencing, Observation::Fenced(marks, error)) => self.fenced(marks, error, now),
            (Phase::Stopping, Observation::Stopped(reply)) => self.stopped(reply, now),
            (Phase::Deciding, Observation::Job(activity)) => self.decide(&activity, now),
            (Phase::Deciding, Observation::ReadFailed(_)) => self.decide(&Activity::default(), now),
            (Phase::Lifting, Observation::Lifted(results)) => self.lifted(results, now),
            (Phase::Following, Observation::Job(activity)) => self.follow(&activity, now),
            (Phase::Verifying, Observation::Job(activity)) => self.verify(&activity, now),
            (Phase::Following | Phase::Verifying, Observation::ReadFailed(cause)) => self.wait_for_nomad(&cause, now),
            (Phase::Evaluating, Observation::Evaluated(result)) => self.evaluated(result, now),
            (phase, _) => self.halt(format!("its driver gave an answer that makes no sense while {phase:?}"), now),
        }
    }

    /// A fence that was never asked for must not lay claim to what an operator does next.
    fn withdraw_intent(&mut self) {
        if self.phase == Phase::Fencing {
            self.fence.clear();
        }
    }
}

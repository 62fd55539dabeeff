//! Tracks which failed allocations Nomad is still going to reschedule. An allocation names its follow-up evaluation
//! for good, but that can finish without replacing it, as it does while the job's deployment is failed.

use std::collections::{HashMap, HashSet};

use plimsoll_shared::ids::AllocId;

use super::source::EvalIdHash;

#[derive(Default)]
pub struct Reschedules {
    delayed: HashSet<EvalIdHash>,
    /// The follow-up evaluation of each allocation that waits for one.
    waiting: HashMap<AllocId, EvalIdHash>,
}

impl Reschedules {
    pub fn delay(&mut self, evaluation: EvalIdHash) {
        self.delayed.insert(evaluation);
    }

    /// Returns the allocations that were waiting for the evaluation.
    pub fn finish(&mut self, evaluation: EvalIdHash) -> Vec<AllocId> {
        if !self.delayed.remove(&evaluation) {
            return Vec::new();
        }
        self.waiting.extract_if(|_, follow_up| *follow_up == evaluation).map(|(alloc, _)| alloc).collect()
    }

    /// Records an allocation's follow-up evaluation, and returns whether that is still to come.
    pub fn track(&mut self, alloc: &AllocId, follow_up: Option<EvalIdHash>) -> bool {
        let follow_up = follow_up.filter(|evaluation| self.delayed.contains(evaluation));
        match follow_up {
            Some(evaluation) => self.waiting.insert(alloc.clone(), evaluation),
            None => self.waiting.remove(alloc),
        };
        follow_up.is_some()
    }
}

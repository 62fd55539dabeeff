//! The evaluations that the scheduler has not finished.

use imbl::OrdMap;
use plimsoll_shared::ids::JobKey;
use serde::{Deserialize, Serialize};

/// An evaluation that is queued or blocked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingEvaluation {
    pub id: String,
    #[serde(flatten)]
    pub key: JobKey,
    /// Whether the evaluation waits for capacity, rather than in the queue.
    pub blocked: bool,
}

/// A region's pending evaluations. A full cluster can have one for each of thousands of dispatched jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluations {
    by_id: OrdMap<String, PendingEvaluation>,
    /// How many evaluations each job has: queued, and blocked.
    counts: OrdMap<JobKey, [usize; 2]>,
}

impl Evaluations {
    pub fn by_id(&self) -> &OrdMap<String, PendingEvaluation> {
        &self.by_id
    }

    pub fn iter(&self) -> impl Iterator<Item = &PendingEvaluation> {
        self.by_id.values()
    }

    pub(super) fn any_of(&self, job: &JobKey, blocked: bool) -> bool {
        self.counts.get(job).is_some_and(|counts| counts[usize::from(blocked)] > 0)
    }

    pub fn put(&mut self, evaluation: PendingEvaluation) {
        self.remove(&evaluation.id);
        self.counts.entry(evaluation.key.clone()).or_default()[usize::from(evaluation.blocked)] += 1;
        self.by_id.insert(evaluation.id.clone(), evaluation);
    }

    pub fn remove(&mut self, id: &str) {
        let Some(PendingEvaluation { key, blocked, .. }) = self.by_id.remove(id) else { return };
        let counts = self.counts.entry(key.clone()).or_default();
        counts[usize::from(blocked)] -= 1;
        if *counts == [0, 0] {
            self.counts.remove(&key);
        }
    }
}

impl FromIterator<PendingEvaluation> for Evaluations {
    fn from_iter<I: IntoIterator<Item = PendingEvaluation>>(evaluations: I) -> Self {
        let mut all = Self::default();
        evaluations.into_iter().for_each(|evaluation| all.put(evaluation));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_queued_or_blocked_while_one_of_its_evaluations_is() {
        let key = JobKey::new("default", "web");
        let evaluation = |id: &str, blocked| PendingEvaluation { id: id.into(), key: key.clone(), blocked };
        let state = |all: &Evaluations| [false, true].map(|blocked| all.any_of(&key, blocked));
        let mut all = Evaluations::from_iter([evaluation("a", false), evaluation("b", false)]);
        assert_eq!(state(&all), [true, false]);
        all.put(evaluation("a", true));
        assert_eq!(state(&all), [true, true]);
        all.remove("b");
        assert_eq!(state(&all), [false, true]);
        ["a", "a"].into_iter().for_each(|id| all.remove(id));
        assert_eq!(all, Evaluations::default());
    }
}

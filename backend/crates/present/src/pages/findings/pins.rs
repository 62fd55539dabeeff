//! The finding about jobs that are still pinned.

use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Sentence, Severity};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, singular_or_plural};

use super::MAX_NAMES_IN_SENTENCE;
use crate::Presenter;

impl Presenter<'_> {
    pub(crate) fn leftover_pins_finding(&self, jobs: &[&JobKey]) -> Finding {
        let title = format!(
            "{} {} still pinned",
            text::list(jobs, MAX_NAMES_IN_SENTENCE),
            singular_or_plural(jobs.len(), "is", "are")
        );
        let message = Sentence::from("An interrupted start-first move has left a temporary version of ")
            .and_all(self.job_spans(jobs.iter().copied()))
            .and(" in place.");
        Finding {
            jobs: jobs.iter().copied().cloned().collect(),
            consequence: "A pinned job is tied to a few nodes, so it cannot grow or leave a failed node.".to_owned(),
            remedy: FindingRemedy {
                text: "Restore it with a token that may submit the job, or run the job's file again.".to_owned(),
                links: Vec::new(),
                commands: vec!["plimsoll recover".to_owned()],
            },
            ..Finding::new(FindingKind::LeftoverPin, "", Severity::Critical, title, message)
        }
    }
}

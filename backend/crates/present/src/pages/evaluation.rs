//! The preview of evaluating system jobs again.

use itertools::Itertools;
use plimsoll_engine::reevaluate::forecast;
use plimsoll_shared::api::Answer;
use plimsoll_shared::domain::{Evaluation, Scope, Tone};
use plimsoll_shared::text;

use crate::{Listing, Presenter};

impl Presenter<'_> {
    /// Of the jobs in scope: one that is named, or else all whose gaps it could close. Fails with why it is not offered.
    pub fn evaluation(&self, scope: &Scope) -> Result<Evaluation, Answer> {
        let refusal = |why: &str| Answer::new(Tone::Unknown, "No evaluation is offered", text::statement(why));
        if !self.situation.feed.is_current() {
            return Err(refusal("the picture of the cluster is out of date"));
        }
        self.cluster().soundness().map_err(|unsound| refusal(&unsound.to_string()))?;
        let wanted = self.system_jobs(Listing::None).into_iter().filter(|job| scope.has_job(&job.key));
        let wanted = wanted.filter(|job| job.evaluable || scope.job.is_some());
        let jobs = wanted.filter_map(|job| self.job(&job.key).ok()).collect_vec();
        match &scope.job {
            Some(name) if jobs.is_empty() => Err(refusal(&format!("there is no running system job {name}"))),
            None if jobs.is_empty() => Err(refusal("no system job has a gap that an evaluation would close")),
            _ => Ok(forecast(self.analysis, &jobs)),
        }
    }
}

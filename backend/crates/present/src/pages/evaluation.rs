//! Builds the preview of re-evaluating system jobs.

use itertools::Itertools;
use plimsoll_engine::reevaluate::forecast;
use plimsoll_shared::api::Answer;
use plimsoll_shared::domain::{Evaluation, Scope, Tone};
use plimsoll_shared::text;

use crate::{Listing, Presenter};

impl Presenter<'_> {
    /// Previews evaluating the job that `scope` names or, if it names none, every job in scope with a gap that an
    /// evaluation could close. The error explains why there is nothing to preview.
    pub fn evaluation(&self, scope: &Scope) -> Result<Evaluation, Answer> {
        let refusal = |why: &str| Answer::new(Tone::Unknown, "No evaluation is offered", text::statement(why));
        if !self.situation.feed.is_current() {
            return Err(refusal("the cluster data is out of date"));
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

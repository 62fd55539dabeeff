//! Builds the preview of re-evaluating system jobs.

use itertools::Itertools;
use plimsoll_engine::reevaluate::preview_reevaluation;
use plimsoll_shared::api::Headline;
use plimsoll_shared::domain::{ReevaluationPreview, Scope, Status};
use plimsoll_shared::text;

use crate::{NodeListing, Presenter};

impl Presenter<'_> {
    /// Previews evaluating the job that `scope` names or, if it names none, every job in scope with a gap that an
    /// evaluation could close. The error explains why there is nothing to preview.
    pub fn evaluation(&self, scope: &Scope) -> Result<ReevaluationPreview, Headline> {
        let refusal =
            |why: &str| Headline::new(Status::Unknown, "No evaluation is offered", text::capitalised_sentence(why));
        if !self.state.sync_status.is_current() {
            return Err(refusal("the cluster data is out of date"));
        }
        self.cluster().check_plannable().map_err(|error| refusal(&error.to_string()))?;
        let in_scope = self.system_jobs(NodeListing::None).into_iter().filter(|job| scope.includes_job(&job.key));
        let in_scope = in_scope.filter(|job| job.evaluable || scope.job.is_some());
        let jobs = in_scope.filter_map(|job| self.job(&job.key).ok()).collect_vec();
        match &scope.job {
            Some(name) if jobs.is_empty() => Err(refusal(&format!("there is no running system job {name}"))),
            None if jobs.is_empty() => Err(refusal("no system job has a gap that an evaluation would close")),
            _ => Ok(preview_reevaluation(self.analysis, &jobs)),
        }
    }
}

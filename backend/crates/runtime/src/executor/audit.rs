//! Logs an audit line for each write: who requested it, and its outcome.

use std::fmt::Display;

use plimsoll_engine::run::Run;
use plimsoll_nomad::Result;
use plimsoll_shared::ids::RunId;

/// The context of audit lines: who the writes are made for, and in which run and region.
#[derive(Clone)]
pub struct Audit {
    pub by: String,
    pub run: Option<RunId>,
    pub region: Option<String>,
}

impl Audit {
    pub fn of(run: &Run) -> Self {
        Self { by: run.owner.clone(), run: Some(run.id.clone()), region: Some(run.region.clone()) }
    }

    pub async fn write<T>(
        &self,
        write: &str,
        object: impl Display,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let result = call.await;
        self.record(write, object, &result);
        result
    }

    pub fn record<T>(&self, write: &str, object: impl Display, result: &Result<T>) {
        let (outcome, error) = match result {
            Ok(_) => ("done", None),
            Err(error) => {
                (if error.is_certainly_not_applied() { "refused" } else { "unanswered" }, Some(error.to_string()))
            }
        };
        let object = object.to_string();
        let run = self.run.as_ref().map(RunId::as_str);
        tracing::info!(target: "audit", write, object, outcome, error, by = self.by, run, region = self.region);
    }
}

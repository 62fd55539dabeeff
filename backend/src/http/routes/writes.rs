//! What changes a cluster. With `--read-only` none of it is routed.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use plimsoll_runtime::executor::{Executor, StartOptions};
use plimsoll_shared::api::{RunStarted, SchedulerChangeResult};
use plimsoll_shared::domain::{
    Pace, Plan, Preflight, ReevaluationPreview, ReevaluationResult, RunCommand, SchedulerChange,
};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use serde::Deserialize;

use crate::http::App;
use crate::http::auth::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::link;
use crate::http::strict_json::StrictJson;

/// A caller who has been let through to a write, with the means to make it in the region that the request names.
pub struct WriteContext {
    name: String,
    executor: Arc<Executor>,
}

impl FromRequestParts<Arc<App>> for WriteContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let rebalancer = app.region(link(&parts.uri).region.as_deref())?.executor_for(caller.token());
        Ok(Self {
            name: caller.name.unwrap_or_else(|| "a visitor".to_owned()),
            executor: rebalancer.ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "this server is read-only"))?,
        })
    }
}

pub const MANNER: [&str; 4] = ["parallel", "step", "unattended", "replaces"];

#[derive(Deserialize)]
struct RunParams {
    parallel: Option<usize>,
    #[serde(default)]
    step: bool,
    #[serde(default)]
    unattended: bool,
    replaces: Option<RunId>,
}

impl WriteContext {
    fn launch(&self, uri: &Uri) -> ApiResult<StartOptions> {
        let Query(RunParams { parallel, step, unattended, replaces }) = Query::try_from_uri(uri)?;
        let pace = Pace { parallel: parallel.unwrap_or(1), step };
        if !(1..=Pace::MAX_PARALLEL).contains(&pace.parallel) {
            let refusal = format!("parallel must be a number from 1 to {}", Pace::MAX_PARALLEL);
            return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
        }
        Ok(StartOptions { owner: self.name.clone(), pace, unattended, time_limit: None, replaces })
    }
}

/// It changes nothing, but reads the whole region and tells of the token that would write.
pub async fn preflight(
    operator: WriteContext,
    uri: Uri,
    StrictJson(plan): StrictJson<Plan>,
) -> ApiResult<Json<Preflight>> {
    Ok(Json(operator.executor.preflight(plan, &operator.launch(&uri)?).await?))
}

/// The body is the plan as it was previewed.
pub async fn start_run(
    operator: WriteContext,
    uri: Uri,
    StrictJson(plan): StrictJson<Plan>,
) -> ApiResult<(StatusCode, Json<RunStarted>)> {
    let (id, _) = operator.executor.start(plan, operator.launch(&uri)?).await?;
    Ok((StatusCode::CREATED, Json(RunStarted { id })))
}

pub async fn command_run(
    operator: WriteContext,
    path: Result<Path<(RunId, String)>, PathRejection>,
) -> ApiResult<StatusCode> {
    let Path((id, word)) = path?;
    let refusal = || format!("there is no such order; a run takes {}", text::list(RunCommand::ALL, usize::MAX));
    let order = RunCommand::from_word(&word).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, refusal()))?;
    operator.executor.send_command_and_confirm(&id, order, &operator.name).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The body is the evaluation as it was previewed.
pub async fn reevaluate(
    operator: WriteContext,
    StrictJson(evaluation): StrictJson<ReevaluationPreview>,
) -> ApiResult<Json<ReevaluationResult>> {
    Ok(Json(ReevaluationResult { evaluations: operator.executor.evaluate(evaluation, operator.name).await? }))
}

#[derive(Deserialize)]
struct DryRunParams {
    #[serde(default, alias = "dry-run")]
    dry_run: bool,
}

/// The body is the change as it was previewed. With `dry_run`, only the checks before the write are made.
pub async fn configure_scheduler(
    operator: WriteContext,
    uri: Uri,
    StrictJson(change): StrictJson<SchedulerChange>,
) -> ApiResult<Json<SchedulerChangeResult>> {
    let Query(DryRunParams { dry_run }) = Query::try_from_uri(&uri)?;
    let obstacle = match dry_run {
        true => operator.executor.may_configure(&change).await.err().map(|error| error.to_string()),
        false => operator.executor.configure(change, operator.name).await.map(|()| None)?,
    };
    Ok(Json(SchedulerChangeResult { changed: !dry_run, obstacle }))
}

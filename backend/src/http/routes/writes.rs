//! The handlers of the routes that change the cluster. With `--read-only`, these routes do not exist.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use plimsoll_runtime::executor::{Executor, StartOptions};
use plimsoll_shared::api::{RunStarted, SchedulerChangeResult};
use plimsoll_shared::domain::{
    Pace, Plan, Preflight, ReevaluationPreview, ReevaluationResult, RunCommand, SchedulerChange,
};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{Path, Query, requested_region};
use crate::http::strict_json::StrictJson;

/// A query whose error the handler returns itself, so that an invalid body is reported first.
type QueryResult<T> = ApiResult<Query<T>>;

/// The name of an authorized operator, and the executor that makes their writes in the requested region.
pub struct WriteContext {
    pub(super) name: String,
    pub(super) executor: Arc<Executor>,
}

impl FromRequestParts<Arc<App>> for WriteContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let executor = app.region(requested_region(&parts.uri).as_deref())?.executor_for(caller.token());
        Ok(Self {
            name: caller.name.unwrap_or_else(|| "a visitor".to_owned()),
            executor: executor.ok_or_else(|| ApiError::forbidden("this server is read-only"))?,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RunParams {
    #[schemars(range(min = 1, max = Pace::MAX_PARALLEL))]
    parallel: Option<usize>,
    #[serde(default)]
    step: bool,
    #[serde(default)]
    unattended: bool,
    replaces: Option<RunId>,
}

impl WriteContext {
    fn start_options(&self, params: RunParams) -> ApiResult<StartOptions> {
        let RunParams { parallel, step, unattended, replaces } = params;
        let pace = Pace { parallel: parallel.unwrap_or(1), step };
        if !(1..=Pace::MAX_PARALLEL).contains(&pace.parallel) {
            let message = format!("parallel must be a number from 1 to {}", Pace::MAX_PARALLEL);
            return Err(ApiError::bad_request(message));
        }
        Ok(StartOptions { owner: self.name.clone(), pace, unattended, replaces, ..StartOptions::default() })
    }
}

/// This changes nothing. It still requires an operator, because it reads the whole region and describes the token
/// that would make the writes.
pub async fn preflight(
    context: WriteContext,
    params: QueryResult<RunParams>,
    StrictJson(plan): StrictJson<Plan>,
) -> ApiResult<Json<Preflight>> {
    Ok(Json(context.executor.preflight(plan, &context.start_options(params?.0)?).await?))
}

/// The body is the plan as it was previewed.
pub async fn start_run(
    context: WriteContext,
    params: QueryResult<RunParams>,
    StrictJson(plan): StrictJson<Plan>,
) -> ApiResult<(StatusCode, Json<RunStarted>)> {
    let (id, _) = context.executor.start(plan, context.start_options(params?.0)?).await?;
    Ok((StatusCode::CREATED, Json(RunStarted { id })))
}

pub async fn command_run(context: WriteContext, Path((id, word)): Path<(RunId, String)>) -> ApiResult<StatusCode> {
    let message =
        || format!("there is no such command; a run accepts {}", text::list(RunCommand::VARIANTS, usize::MAX));
    let command = RunCommand::from_word(&word).ok_or_else(|| ApiError::not_found(message()))?;
    context.executor.send_command_and_confirm(&id, command, &context.name).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The body is the evaluation as it was previewed.
pub async fn reevaluate(
    context: WriteContext,
    StrictJson(evaluation): StrictJson<ReevaluationPreview>,
) -> ApiResult<Json<ReevaluationResult>> {
    Ok(Json(ReevaluationResult { evaluations: context.executor.evaluate(evaluation, context.name).await? }))
}

#[derive(Deserialize, JsonSchema)]
pub struct DryRunParams {
    #[serde(default, alias = "dry-run")]
    dry_run: bool,
}

/// The body is the change as it was previewed. With `dry_run`, only the checks before the write are made.
pub async fn configure_scheduler(
    context: WriteContext,
    params: QueryResult<DryRunParams>,
    StrictJson(change): StrictJson<SchedulerChange>,
) -> ApiResult<Json<SchedulerChangeResult>> {
    let Query(DryRunParams { dry_run }) = params?;
    let obstacle = if dry_run {
        context.executor.may_configure(&change).await.err().map(|error| error.to_string())
    } else {
        context.executor.configure(change, context.name).await?;
        None
    };
    Ok(Json(SchedulerChangeResult { changed: !dry_run, obstacle }))
}

//! The handlers of the JSON routes that only read.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use plimsoll_present::{NodeListing, ReasonDetail};
use plimsoll_shared::api::{
    AllocPage, CoverageReport, DrainReport, FindingsReport, FitReport, Headline, JobCoverage, MoveReport, NodePage,
    RunList, RunPage, SchedulerPage, SearchResults,
};
use plimsoll_shared::domain::{Plan, ReevaluationPreview, Scope};
use plimsoll_shared::ids::{AllocId, JobKey, RunId};
use plimsoll_shared::url::{DrainQuery, FitQuery, MoveQuery, PlanQuery, requested_settings};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::app::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{PageQuery, Path, Query, requested_region};
use crate::http::read_context::ReadContext;

const MAX_SEARCH_LENGTH: usize = 400;

/// `/readyz`. The server stays ready while Nomad is unreachable, so that a load balancer still sends people to the
/// pages, where a banner explains the problem.
pub async fn ready(State(app): State<Arc<App>>, uri: Uri) -> ApiResult<&'static str> {
    let state = app.regions.home().region.state();
    if requested_region(&uri).is_some_and(|name| !state.region.is_empty() && name != state.region) {
        let message = "/readyz reports only on this server's own region; remove the parameter region";
        return Err(ApiError::bad_request(message));
    }
    let unavailable = |message| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message));
    match state.analysis {
        _ if app.streams.is_shutting_down() => unavailable("Plimsoll is shutting down"),
        Some(_) => Ok("ready\n"),
        // This route is public, and the cause would reveal Nomad's address.
        None if app.auth.requires_sign_in() => unavailable("there is no data about the cluster yet; the log says why"),
        None => Err(ApiError::not_ready(&state.sync_status)),
    }
}

pub async fn coverage(context: ReadContext) -> ApiResult<Json<CoverageReport>> {
    context.compute(|presenter| Ok(Json(presenter.coverage_report(NodeListing::None)))).await
}

pub async fn job_coverage(
    context: ReadContext,
    Path((namespace, job)): Path<(String, String)>,
) -> ApiResult<Json<JobCoverage>> {
    let key = JobKey::new(&namespace, &job);
    context.compute(move |presenter| json_or_not_found(presenter.job_coverage(&key, NodeListing::All))).await
}

pub async fn job_fit(
    context: ReadContext,
    Path((namespace, job)): Path<(String, String)>,
) -> ApiResult<Json<FitReport>> {
    let key = JobKey::new(&namespace, &job);
    context.compute(move |presenter| json_or_not_found(presenter.job_fit(&key, ReasonDetail::Full))).await
}

pub async fn size_fit(context: ReadContext, PageQuery(query): PageQuery<FitQuery>) -> ApiResult<Json<FitReport>> {
    let report = context
        .compute(move |presenter| presenter.what_if_fit(&query, ReasonDetail::Full).map_err(ApiError::bad_request));
    Ok(Json(report.await?))
}

#[derive(Deserialize, JsonSchema)]
pub struct EvaluationParams {
    namespace: Option<String>,
    job: Option<String>,
}

pub async fn evaluation(
    context: ReadContext,
    Query(EvaluationParams { namespace, job }): Query<EvaluationParams>,
) -> ApiResult<Json<ReevaluationPreview>> {
    let scope = Scope { namespace, job, ..Scope::default() };
    context.compute(move |presenter| presenter.evaluation(&scope).map(Json).map_err(ApiError::conflict)).await
}

pub async fn plan(context: ReadContext, PageQuery(query): PageQuery<PlanQuery>) -> ApiResult<Json<Plan>> {
    let plan = context.compute_plan(move |presenter| {
        let options = presenter.options_for_query(&query).map_err(ApiError::bad_request)?;
        let (plan, _headline) = presenter.plan(&options).map_err(ApiError::conflict)?;
        Ok(plan)
    });
    Ok(Json(plan.await?))
}

pub async fn alloc_move(
    context: ReadContext,
    Path(id): Path<AllocId>,
    PageQuery(query): PageQuery<MoveQuery>,
) -> ApiResult<Json<MoveReport>> {
    let report = context.compute_plan(move |presenter| {
        let options = presenter.options_for_move(&query).map_err(ApiError::bad_request)?;
        presenter.check_can_plan().map_err(ApiError::conflict)?;
        json_or_not_found(presenter.move_report(id.as_str(), query.to.as_deref(), &options))
    });
    report.await
}

pub async fn what_if(context: ReadContext, PageQuery(query): PageQuery<DrainQuery>) -> ApiResult<Json<DrainReport>> {
    let report =
        context.compute_what_if(move |presenter| presenter.drain_report(&query).map_err(ApiError::bad_request));
    Ok(Json(report.await?))
}

pub async fn findings(context: ReadContext) -> ApiResult<Json<FindingsReport>> {
    // Wait for the usage data first. That step repeats for each measurement, and the findings are slow to compute.
    let usage = context.clone().compute_with_usage(|presenter| {
        presenter.sample_usage();
        Ok(())
    });
    usage.await?;
    context.compute(|presenter| Ok(Json(presenter.findings()))).await
}

pub async fn scheduler(context: ReadContext, uri: Uri) -> ApiResult<Json<SchedulerPage>> {
    let settings = requested_settings(uri.query().unwrap_or_default());
    let page =
        context.compute(move |presenter| presenter.preview_scheduler_change(&settings).map_err(ApiError::bad_request));
    Ok(Json(page.await?))
}

pub async fn runs(context: ReadContext) -> ApiResult<Json<RunList>> {
    context.compute(|presenter| Ok(Json(RunList { runs: presenter.runs() }))).await
}

pub async fn run(context: ReadContext, Path(id): Path<RunId>) -> ApiResult<Json<RunPage>> {
    context.compute(move |presenter| json_or_not_found(presenter.run_page(&id))).await
}

pub async fn node(context: ReadContext, Path(name): Path<String>) -> ApiResult<Json<NodePage>> {
    let page = context.compute_with_usage(move |presenter| Ok(presenter.node_page(&name))).await?;
    if page.nodes.is_empty() { Err(ApiError::not_found(page.answer)) } else { Ok(Json(page)) }
}

pub async fn alloc(context: ReadContext, Path(id): Path<AllocId>) -> ApiResult<Json<AllocPage>> {
    context.compute_with_usage(move |presenter| json_or_not_found(presenter.alloc_page(&id))).await
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchParams {
    q: String,
}

pub async fn search(context: ReadContext, Query(params): Query<SearchParams>) -> ApiResult<Json<SearchResults>> {
    if params.q.len() > MAX_SEARCH_LENGTH {
        let message = format!("q is longer than {MAX_SEARCH_LENGTH} bytes; search for a part of the name");
        return Err(ApiError::bad_request(message));
    }
    context.compute(move |presenter| Ok(Json(presenter.search(&params.q)))).await
}

fn json_or_not_found<T>(result: Result<T, Headline>) -> ApiResult<Json<T>> {
    result.map(Json).map_err(ApiError::not_found)
}

//! What programs read. Each route takes `?region=`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use plimsoll_present::{NodeListing, ReasonDetail};
use plimsoll_shared::api::{
    AllocPage, CoverageReport, DrainReport, FindingsReport, FitReport, JobCoverage, NodePage, RunList, RunPage,
    SchedulerPage, SearchResults, Timeline,
};
use plimsoll_shared::domain::{Plan, ReevaluationPreview, Scope};
use plimsoll_shared::ids::{AllocId, JobKey, RunId};
use plimsoll_shared::url::{FitQuery, PlanQuery, drained_nodes, requested_settings};
use serde::Deserialize;

use crate::http::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::{ReadContext, link, not_ready_error};

const MAX_SEARCH_LENGTH: usize = 400;

/// It stays ready while Nomad is away, so that a load balancer still lets people read the banner.
pub async fn ready(State(app): State<Arc<App>>, uri: Uri) -> ApiResult<&'static str> {
    let situation = app.regions.home().region.state();
    if link(&uri).region.is_some_and(|name| !situation.region.is_empty() && name != situation.region) {
        let refusal = "/readyz reports only on this server's own region; remove the parameter region";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
    }
    let unavailable = |why| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why));
    match situation.analysis {
        _ if app.streams.is_shutting_down() => unavailable("Plimsoll is shutting down"),
        Some(_) => Ok("ready\n"),
        // The cause names Nomad's address.
        None if app.access.requires_sign_in() => {
            unavailable("there is no picture of the cluster yet; the log says why")
        }
        None => Err(not_ready_error(&situation.sync_status)),
    }
}

pub async fn coverage(question: ReadContext) -> ApiResult<Json<CoverageReport>> {
    question.compute(|presenter| Ok(Json(presenter.coverage_report(NodeListing::None)))).await
}

pub async fn job_coverage(
    question: ReadContext,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<JobCoverage>> {
    let Path((namespace, job)) = path?;
    let key = JobKey::new(&namespace, &job);
    question.compute(move |presenter| json_or_not_found(presenter.job_coverage(&key, NodeListing::All))).await
}

pub async fn job_fit(
    question: ReadContext,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<FitReport>> {
    let Path((namespace, job)) = path?;
    question
        .compute(move |presenter| {
            json_or_not_found(presenter.job_fit(&JobKey::new(&namespace, &job), ReasonDetail::Full))
        })
        .await
}

pub async fn size_fit(question: ReadContext, uri: Uri) -> ApiResult<Json<FitReport>> {
    let wish = FitQuery::parse(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.compute(move |presenter| presenter.what_if_fit(&wish, ReasonDetail::Full).map(Json).map_err(refused)).await
}

pub async fn evaluation(
    question: ReadContext,
    scope: Result<Query<Scope>, QueryRejection>,
) -> ApiResult<Json<ReevaluationPreview>> {
    let Query(scope) = scope?;
    let refused = |why| ApiError::new(StatusCode::CONFLICT, why);
    question.compute(move |presenter| presenter.evaluation(&scope).map(Json).map_err(refused)).await
}

pub async fn plan(question: ReadContext, uri: Uri) -> ApiResult<Json<Plan>> {
    let request = PlanQuery::parse(uri.query().unwrap_or_default());
    let plan = question.compute_on_planner(move |presenter| {
        let options =
            presenter.options_for_query(&request).map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
        presenter.plan(&options).map_err(|why| ApiError::new(StatusCode::CONFLICT, why))
    });
    Ok(Json(plan.await?.0))
}

pub async fn what_if(question: ReadContext, uri: Uri) -> ApiResult<Json<DrainReport>> {
    let nodes = drained_nodes(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.compute_on_planner(move |presenter| presenter.drain_report(&nodes).map(Json).map_err(refused)).await
}

/// Only the quick part is done again for each reading that it waits for.
pub async fn findings(question: ReadContext) -> ApiResult<Json<FindingsReport>> {
    question
        .clone()
        .compute_with_usage(|presenter| {
            presenter.sample_usage();
            Ok(())
        })
        .await?;
    question.compute(|presenter| Ok(Json(presenter.findings()))).await
}

pub async fn timeline(question: ReadContext) -> ApiResult<Json<Timeline>> {
    question.compute(|presenter| Ok(Json(presenter.timeline()))).await
}

pub async fn scheduler(question: ReadContext, uri: Uri) -> ApiResult<Json<SchedulerPage>> {
    let wanted = requested_settings(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.compute(move |presenter| presenter.preview_scheduler_change(&wanted).map(Json).map_err(refused)).await
}

pub async fn runs(question: ReadContext) -> ApiResult<Json<RunList>> {
    question.compute(|presenter| Ok(Json(RunList { runs: presenter.runs() }))).await
}

pub async fn run(question: ReadContext, path: Result<Path<RunId>, PathRejection>) -> ApiResult<Json<RunPage>> {
    let Path(id) = path?;
    question.compute(move |presenter| json_or_not_found(presenter.run_page(&id))).await
}

pub async fn node(question: ReadContext, path: Result<Path<String>, PathRejection>) -> ApiResult<Json<NodePage>> {
    let Path(name) = path?;
    let page = question.compute_with_usage(move |presenter| Ok(presenter.node_page(&name))).await?;
    json_or_not_found(if page.nodes.is_empty() { Err(page.answer) } else { Ok(page) })
}

pub async fn alloc(question: ReadContext, path: Result<Path<AllocId>, PathRejection>) -> ApiResult<Json<AllocPage>> {
    let Path(id) = path?;
    question.compute_with_usage(move |presenter| json_or_not_found(presenter.alloc_page(&id))).await
}

#[derive(Deserialize)]
pub struct Search {
    q: String,
}

pub async fn search(
    question: ReadContext,
    query: Result<Query<Search>, QueryRejection>,
) -> ApiResult<Json<SearchResults>> {
    let Query(Search { q }) = query?;
    if q.len() > MAX_SEARCH_LENGTH {
        let refusal = format!("q is longer than {MAX_SEARCH_LENGTH} bytes; search for a part of the name");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
    }
    question.compute(move |presenter| Ok(Json(presenter.search(&q)))).await
}

fn json_or_not_found<T>(result: Result<T, plimsoll_shared::api::Headline>) -> ApiResult<Json<T>> {
    result.map(Json).map_err(|why| ApiError::new(StatusCode::NOT_FOUND, why))
}

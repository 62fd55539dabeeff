//! What programs read. Each route takes `?region=`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, Uri};
use plimsoll_present::{Detail, Listing};
use plimsoll_shared::api::{
    AllocPage, CoverageReport, DrainReport, FindingsReport, FitReport, Hits, JobCoverage, NodePage, RunList, RunPage,
    SchedulerPage, Timeline,
};
use plimsoll_shared::domain::{Evaluation, Plan, Scope};
use plimsoll_shared::ids::{AllocId, JobKey, RunId};
use plimsoll_shared::url::{Request, Wish, drained, wanted_settings};
use serde::Deserialize;

use crate::http::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::question::{Question, link, unready};

const LONGEST_SEARCH: usize = 400;

/// It stays ready while Nomad is away, so that a load balancer still lets people read the banner.
pub async fn ready(State(app): State<Arc<App>>, uri: Uri) -> ApiResult<&'static str> {
    let situation = app.regions.home().region.situation();
    if link(&uri).region.is_some_and(|name| !situation.region.is_empty() && name != situation.region) {
        let refusal = "/readyz reports only on this server's own region; remove the parameter region";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
    }
    let unavailable = |why| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why));
    match situation.analysis {
        _ if app.streams.is_draining() => unavailable("Plimsoll is shutting down"),
        Some(_) => Ok("ready\n"),
        // The cause names Nomad's address.
        None if app.access.is_closed() => unavailable("there is no picture of the cluster yet; the log says why"),
        None => Err(unready(&situation.feed)),
    }
}

pub async fn coverage(question: Question) -> ApiResult<Json<CoverageReport>> {
    question.answer(|presenter| Ok(Json(presenter.coverage_report(Listing::None)))).await
}

pub async fn job_coverage(
    question: Question,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<JobCoverage>> {
    let Path((namespace, job)) = path?;
    let key = JobKey::new(&namespace, &job);
    question.answer(move |presenter| found(presenter.job_coverage(&key, Listing::All))).await
}

pub async fn job_fit(
    question: Question,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<FitReport>> {
    let Path((namespace, job)) = path?;
    question.answer(move |presenter| found(presenter.job_fit(&JobKey::new(&namespace, &job), Detail::Full))).await
}

pub async fn wish_fit(question: Question, uri: Uri) -> ApiResult<Json<FitReport>> {
    let wish = Wish::parse(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.answer(move |presenter| presenter.wish_fit(&wish, Detail::Full).map(Json).map_err(refused)).await
}

pub async fn evaluation(
    question: Question,
    scope: Result<Query<Scope>, QueryRejection>,
) -> ApiResult<Json<Evaluation>> {
    let Query(scope) = scope?;
    let refused = |why| ApiError::new(StatusCode::CONFLICT, why);
    question.answer(move |presenter| presenter.evaluation(&scope).map(Json).map_err(refused)).await
}

pub async fn plan(question: Question, uri: Uri) -> ApiResult<Json<Plan>> {
    let request = Request::parse(uri.query().unwrap_or_default());
    let plan = question.search(move |presenter| {
        let options = presenter.controls(&request).map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
        presenter.plan(&options).map_err(|why| ApiError::new(StatusCode::CONFLICT, why))
    });
    Ok(Json(plan.await?.0))
}

pub async fn what_if(question: Question, uri: Uri) -> ApiResult<Json<DrainReport>> {
    let nodes = drained(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.search(move |presenter| presenter.drain(&nodes).map(Json).map_err(refused)).await
}

/// Only the quick part is done again for each reading that it waits for.
pub async fn findings(question: Question) -> ApiResult<Json<FindingsReport>> {
    question
        .clone()
        .measure(|presenter| {
            presenter.sample_usage();
            Ok(())
        })
        .await?;
    question.answer(|presenter| Ok(Json(presenter.findings()))).await
}

pub async fn timeline(question: Question) -> ApiResult<Json<Timeline>> {
    question.answer(|presenter| Ok(Json(presenter.timeline()))).await
}

pub async fn scheduler(question: Question, uri: Uri) -> ApiResult<Json<SchedulerPage>> {
    let wanted = wanted_settings(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.answer(move |presenter| presenter.scheduler(&wanted).map(Json).map_err(refused)).await
}

pub async fn runs(question: Question) -> ApiResult<Json<RunList>> {
    question.answer(|presenter| Ok(Json(RunList { runs: presenter.runs() }))).await
}

pub async fn run(question: Question, path: Result<Path<RunId>, PathRejection>) -> ApiResult<Json<RunPage>> {
    let Path(id) = path?;
    question.answer(move |presenter| found(presenter.run_page(&id))).await
}

pub async fn node(question: Question, path: Result<Path<String>, PathRejection>) -> ApiResult<Json<NodePage>> {
    let Path(name) = path?;
    let page = question.measure(move |presenter| Ok(presenter.node_page(&name))).await?;
    found(if page.nodes.is_empty() { Err(page.answer) } else { Ok(page) })
}

pub async fn alloc(question: Question, path: Result<Path<AllocId>, PathRejection>) -> ApiResult<Json<AllocPage>> {
    let Path(id) = path?;
    question.measure(move |presenter| found(presenter.alloc_page(&id))).await
}

#[derive(Deserialize)]
pub struct Search {
    q: String,
}

pub async fn search(question: Question, query: Result<Query<Search>, QueryRejection>) -> ApiResult<Json<Hits>> {
    let Query(Search { q }) = query?;
    if q.len() > LONGEST_SEARCH {
        let refusal = format!("q is longer than {LONGEST_SEARCH} bytes; search for a part of the name");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
    }
    question.answer(move |presenter| Ok(Json(presenter.search(&q)))).await
}

fn found<T>(result: Result<T, plimsoll_shared::api::Answer>) -> ApiResult<Json<T>> {
    result.map(Json).map_err(|why| ApiError::new(StatusCode::NOT_FOUND, why))
}

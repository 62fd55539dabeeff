//! The routes that read the history: its events, its timeline, and the changes between two moments.

use axum::Json;
use itertools::Itertools;
use plimsoll_shared::api::{ChangeReport, EventList, Timeline};
use plimsoll_shared::domain::TimelineRange;
use plimsoll_shared::url::{CompareQuery, EventsQuery};
use schemars::JsonSchema;
use serde::Deserialize;
use strum::VariantArray;

use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::PageQuery;
use crate::http::read_context::ReadContext;
use crate::http::workers::WorkerPool;

pub async fn events(context: ReadContext, PageQuery(query): PageQuery<EventsQuery>) -> ApiResult<Json<EventList>> {
    context.compute_from_history(WorkerPool::Views, move |presenter, at| Ok(Json(presenter.events(&query, at)?))).await
}

pub async fn changes(context: ReadContext, PageQuery(query): PageQuery<CompareQuery>) -> ApiResult<Json<ChangeReport>> {
    context.compute_from_history(WorkerPool::Past, move |presenter, _| Ok(Json(presenter.changes(&query)?))).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TimelineParams {
    #[schemars(schema_with = "plimsoll_shared::query_schema::timeline_ranges")]
    range: Option<String>,
}

pub async fn timeline(context: ReadContext, PageQuery(params): PageQuery<TimelineParams>) -> ApiResult<Json<Timeline>> {
    let invalid =
        |_| ApiError::bad_request(format!("range must be one of {}", TimelineRange::VARIANTS.iter().join(", ")));
    let range = params.range.map(|range| range.parse()).transpose().map_err(invalid)?.unwrap_or_default();
    context.compute_from_history(WorkerPool::Views, move |presenter, at| Ok(Json(presenter.timeline(range, at)?))).await
}

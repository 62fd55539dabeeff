//! `GET /jobs.csv`, and the headers that all CSV files share.

use axum::http::header;
use axum::response::IntoResponse;
use plimsoll_present::{OutputSize, jobs_table};
use plimsoll_shared::url::JobsQuery;

use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::PageQuery;
use crate::http::read_context::ReadContext;

pub async fn jobs(context: ReadContext, PageQuery(query): PageQuery<JobsQuery>) -> ApiResult<impl IntoResponse> {
    query.order().map_err(ApiError::bad_request)?;
    let page =
        context.compute_with_usage(move |presenter| Ok(presenter.jobs_page(&query, OutputSize::Complete))).await?;
    Ok(csv_file("jobs.csv", jobs_table(&page.jobs).to_csv()))
}

pub fn csv_file(name: &str, csv: String) -> impl IntoResponse + use<> {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    (headers, csv)
}

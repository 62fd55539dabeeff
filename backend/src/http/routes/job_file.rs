//! The handler of the what-if for a job file.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use plimsoll_nomad::JobFile;
use plimsoll_present::ReasonDetail;
use plimsoll_shared::api::{JobFileReport, JobFileRequest};
use plimsoll_shared::url::DrainQuery;

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{PageQuery, requested_region};
use crate::http::read_context::ReadContext;
use crate::http::strict_json::StrictJson;

/// JSON's escapes make a file longer.
pub const BODY_LIMIT: usize = 2 * JobFile::SIZE_LIMIT;

pub async fn what_if(
    State(app): State<Arc<App>>,
    caller: Caller,
    context: ReadContext,
    uri: Uri,
    PageQuery(nodes): PageQuery<DrainQuery>,
    StrictJson(request): StrictJson<JobFileRequest>,
) -> ApiResult<Json<JobFileReport>> {
    let file = JobFile::new(&request.source, request.variables.iter().map(String::as_str))?;
    let client = app.region(requested_region(&uri).as_deref())?.client_for(caller.token());
    // HCL is a language, and a file can keep Nomad's agent busy. So the server lends its token only to an operator.
    if file.is_hcl() && client.is_some() && caller.token().is_none() && !caller.audience.role.may_write() {
        let message = "HCL is parsed by Nomad, so it requires an operator, or a sign-in with a Nomad token; \
                       or convert the file with `nomad job run -output`";
        return Err(ApiError::forbidden(message));
    }
    let job = file.parse(client.as_ref()).await?;
    let report = context.compute_what_if(move |presenter| {
        presenter.job_file_report(job, &nodes, ReasonDetail::Full).map_err(ApiError::bad_request)
    });
    Ok(Json(report.await?))
}

//! The handlers of the routes for drains and rolling maintenances.

use axum::Json;
use axum::http::StatusCode;
use plimsoll_runtime::executor::Takeover;
use plimsoll_shared::api::{MaintenanceList, MaintenancePreview, MaintenanceReport, RunStarted};
use plimsoll_shared::domain::{MaintenanceCommand, MaintenanceRequest, NamedNode, Preflight};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::url::MaintenanceQuery;

use super::writes::WriteContext;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{PageQuery, Path};
use crate::http::read_context::ReadContext;
use crate::http::strict_json::StrictJson;

pub async fn preview(
    context: ReadContext,
    PageQuery(query): PageQuery<MaintenanceQuery>,
) -> ApiResult<Json<MaintenancePreview>> {
    let preview = context.compute_plan(move |presenter| {
        presenter.check_can_plan().map_err(ApiError::conflict)?;
        presenter.maintenance_preview_for(&query).map_err(ApiError::bad_request)
    });
    Ok(Json(preview.await?))
}

pub async fn list(context: ReadContext) -> ApiResult<Json<MaintenanceList>> {
    context.compute(|presenter| Ok(Json(presenter.maintenances()))).await
}

pub async fn report(context: ReadContext, Path(id): Path<RunId>) -> ApiResult<Json<MaintenanceReport>> {
    context.compute(move |presenter| presenter.maintenance(&id).map(Json).map_err(ApiError::not_found)).await
}

pub async fn preflight(
    context: WriteContext,
    StrictJson(request): StrictJson<MaintenanceRequest>,
) -> ApiResult<Json<Preflight>> {
    Ok(Json(context.executor.maintenance_preflight(&request).await?))
}

/// The body is the `request` of a preview.
pub async fn start(
    context: WriteContext,
    StrictJson(request): StrictJson<MaintenanceRequest>,
) -> ApiResult<(StatusCode, Json<RunStarted>)> {
    let (id, _) = context.executor.start_maintenance(request, context.name, Takeover::Server).await?;
    Ok((StatusCode::CREATED, Json(RunStarted { id })))
}

pub async fn command(
    context: WriteContext,
    Path(id): Path<RunId>,
    StrictJson(command): StrictJson<MaintenanceCommand>,
) -> ApiResult<StatusCode> {
    context.executor.command_maintenance(id, command, context.name, Takeover::Server).await?;
    Ok(StatusCode::ACCEPTED)
}

pub async fn return_to_service(context: WriteContext, Path(name): Path<String>) -> ApiResult<Json<NamedNode>> {
    Ok(Json(context.executor.return_to_service(name, context.name).await?))
}

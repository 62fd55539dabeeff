//! What changes a cluster. With `--read-only` none of it is routed.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection};
use axum::extract::{ConnectInfo, FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use plimsoll_shared::names::RunId;
use plimsoll_shared::view::{Evaluated, Evaluation, Plan, Started};

use super::App;
use super::error::{ApiError, ApiResult};
use super::reads::link;
use crate::rebalance::Rebalancer;

/// Proof that the caller may write, with the means to do so in the region that the request names.
pub struct Operator {
    name: String,
    rebalancer: Arc<Rebalancer>,
}

impl FromRequestParts<Arc<App>> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let ConnectInfo(peer) =
            ConnectInfo::<SocketAddr>::from_request_parts(parts, app).await.map_err(ApiError::internal)?;
        let name = app.access.operator(&parts.headers, peer.ip(), app.clock.now())?;
        let rebalancer = app.region(link(&parts.uri).region.as_deref())?.rebalancer;
        Ok(Self {
            name,
            rebalancer: rebalancer.ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "this server is read-only"))?,
        })
    }
}

/// The body is the plan as it was previewed.
pub async fn start(
    operator: Operator,
    body: Result<Json<Plan>, JsonRejection>,
) -> ApiResult<(StatusCode, Json<Started>)> {
    let (id, _) = operator.rebalancer.start(body?.0, operator.name).await?;
    Ok((StatusCode::CREATED, Json(Started { id })))
}

pub async fn stop(operator: Operator, path: Result<Path<RunId>, PathRejection>) -> ApiResult<StatusCode> {
    let refusal = "this server is not driving that run; it is over, or must be stopped where it was started";
    let stopped = operator.rebalancer.stop(&path?.0, &format!("{} asked for it", operator.name));
    stopped.then_some(StatusCode::ACCEPTED).ok_or_else(|| ApiError::new(StatusCode::CONFLICT, refusal))
}

/// The body is the evaluation as it was previewed.
pub async fn evaluate(operator: Operator, body: Result<Json<Evaluation>, JsonRejection>) -> ApiResult<Json<Evaluated>> {
    Ok(Json(Evaluated { evaluations: operator.rebalancer.evaluate(body?.0, operator.name).await? }))
}

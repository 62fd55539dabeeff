//! What changes a cluster. With `--read-only` none of it is routed.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use plimsoll_runtime::executor::{Launch, Rebalancer};
use plimsoll_shared::api::{Configured, Started};
use plimsoll_shared::domain::{Evaluated, Evaluation, Order, Pace, Plan, Preflight, SchedulerChange};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use serde::Deserialize;

use crate::http::App;
use crate::http::auth::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::previewed::Previewed;
use crate::http::question::link;

/// A caller who has been let through to a write, with the means to make it in the region that the request names.
pub struct Operator {
    name: String,
    rebalancer: Arc<Rebalancer>,
}

impl FromRequestParts<Arc<App>> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let rebalancer = app.region(link(&parts.uri).region.as_deref())?.rebalancer_for(caller.token());
        Ok(Self {
            name: caller.name.unwrap_or_else(|| "a visitor".to_owned()),
            rebalancer: rebalancer.ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "this server is read-only"))?,
        })
    }
}

pub const MANNER: [&str; 4] = ["parallel", "step", "unattended", "replaces"];

#[derive(Deserialize)]
struct Manner {
    parallel: Option<usize>,
    #[serde(default)]
    step: bool,
    #[serde(default)]
    unattended: bool,
    replaces: Option<RunId>,
}

impl Operator {
    fn launch(&self, uri: &Uri) -> ApiResult<Launch> {
        let Query(Manner { parallel, step, unattended, replaces }) = Query::try_from_uri(uri)?;
        let pace = Pace { parallel: parallel.unwrap_or(1), step };
        if !(1..=Pace::MOST_PARALLEL).contains(&pace.parallel) {
            let refusal = format!("parallel must be a number from 1 to {}", Pace::MOST_PARALLEL);
            return Err(ApiError::new(StatusCode::BAD_REQUEST, refusal));
        }
        Ok(Launch { owner: self.name.clone(), pace, unattended, time_limit: None, replaces })
    }
}

/// It changes nothing, but reads the whole region and tells of the token that would write.
pub async fn preflight(operator: Operator, uri: Uri, Previewed(plan): Previewed<Plan>) -> ApiResult<Json<Preflight>> {
    Ok(Json(operator.rebalancer.preflight(plan, &operator.launch(&uri)?).await?))
}

/// The body is the plan as it was previewed.
pub async fn start(
    operator: Operator,
    uri: Uri,
    Previewed(plan): Previewed<Plan>,
) -> ApiResult<(StatusCode, Json<Started>)> {
    let (id, _) = operator.rebalancer.start(plan, operator.launch(&uri)?).await?;
    Ok((StatusCode::CREATED, Json(Started { id })))
}

pub async fn order(operator: Operator, path: Result<Path<(RunId, String)>, PathRejection>) -> ApiResult<StatusCode> {
    let Path((id, word)) = path?;
    let refusal = || format!("there is no such order; a run takes {}", text::list(Order::ALL, usize::MAX));
    let order = Order::from_word(&word).ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, refusal()))?;
    operator.rebalancer.order_and_confirm(&id, order, &operator.name).await?;
    Ok(StatusCode::ACCEPTED)
}

/// The body is the evaluation as it was previewed.
pub async fn evaluate(operator: Operator, Previewed(evaluation): Previewed<Evaluation>) -> ApiResult<Json<Evaluated>> {
    Ok(Json(Evaluated { evaluations: operator.rebalancer.evaluate(evaluation, operator.name).await? }))
}

#[derive(Deserialize)]
struct Rehearsal {
    #[serde(default, alias = "dry-run")]
    dry_run: bool,
}

/// The body is the change as it was previewed. With `dry_run`, only the checks before the write are made.
pub async fn configure(
    operator: Operator,
    uri: Uri,
    Previewed(change): Previewed<SchedulerChange>,
) -> ApiResult<Json<Configured>> {
    let Query(Rehearsal { dry_run }) = Query::try_from_uri(&uri)?;
    let obstacle = match dry_run {
        true => operator.rebalancer.may_configure(&change).await.err().map(|error| error.to_string()),
        false => operator.rebalancer.configure(change, operator.name).await.map(|()| None)?,
    };
    Ok(Json(Configured { changed: !dry_run, obstacle }))
}

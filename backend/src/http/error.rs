//! `ApiError`, which is sent as a status and `{"error": …}`, and the status for each kind of error.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_cluster::acl::Holder;
use plimsoll_cluster::scheduler_config;
use plimsoll_engine::plan::Rejection;
use plimsoll_engine::reevaluate::Objection;
use plimsoll_runtime::bearers::Unchecked;
use plimsoll_runtime::executor::{ConfigureError, EvaluateError, OrderError, StartError};
use plimsoll_shared::api::Refusal;

pub type ApiResult<T> = Result<T, ApiError>;

#[derive(Clone, Debug)]
pub struct ApiError {
    pub status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// A 500 error. The cause is logged, and is not sent to the caller.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "something went wrong in Plimsoll; its log has the cause")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "10")]),
            _ => None,
        };
        (self.status, advice, Json(Refusal { error: self.message })).into_response()
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(JsonRejection, PathRejection, QueryRejection, WebSocketUpgradeRejection);

impl From<Unchecked> for ApiError {
    fn from(why: Unchecked) -> Self {
        let is_busy = matches!(why, Unchecked::Busy);
        Self::new(if is_busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::SERVICE_UNAVAILABLE }, why)
    }
}

/// 403 if Nomad denied the caller's own token, which the caller can fix. Otherwise 502.
fn upstream(error: &plimsoll_nomad::Error) -> StatusCode {
    if matches!(error, plimsoll_nomad::Error::Denied(_, Holder::Caller)) {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::BAD_GATEWAY
    }
}

impl From<StartError> for ApiError {
    fn from(error: StartError) -> Self {
        let status = match error {
            StartError::Rejected(Rejection::Stale(_) | Rejection::Unsound(_))
            | StartError::NotReady(_)
            | StartError::Busy(_)
            | StartError::Stranded(_)
            | StartError::OldFences(_)
            | StartError::HarmfulLift { .. }
            | StartError::Journal(..) => StatusCode::CONFLICT,
            StartError::Rejected(_) => StatusCode::UNPROCESSABLE_ENTITY,
            StartError::Nomad(ref cause) => upstream(cause),
            StartError::LockLost => StatusCode::BAD_GATEWAY,
            StartError::Closing | StartError::Random(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<OrderError> for ApiError {
    fn from(error: OrderError) -> Self {
        let status = match error {
            OrderError::Unknown(_) => StatusCode::NOT_FOUND,
            OrderError::Over(_) | OrderError::Idle(..) | OrderError::Interrupted(..) => StatusCode::CONFLICT,
            OrderError::Unconfirmed(..) => StatusCode::GATEWAY_TIMEOUT,
            OrderError::Nomad(ref cause) => upstream(cause),
            OrderError::Recovery(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error)
    }
}

impl From<EvaluateError> for ApiError {
    fn from(error: EvaluateError) -> Self {
        let status = match error {
            EvaluateError::Start(error) => return error.into(),
            EvaluateError::Objection(Objection::Empty | Objection::OtherRegion(_)) => StatusCode::UNPROCESSABLE_ENTITY,
            EvaluateError::Objection(_) | EvaluateError::Running(_) => StatusCode::CONFLICT,
            EvaluateError::Nomad { ref cause, .. } => upstream(cause),
        };
        Self::new(status, error)
    }
}

impl From<ConfigureError> for ApiError {
    fn from(error: ConfigureError) -> Self {
        let status = match error {
            ConfigureError::Objection(scheduler_config::Objection::Conflict) | ConfigureError::Running(_) => {
                StatusCode::CONFLICT
            }
            ConfigureError::Objection(_) | ConfigureError::NotInEffect(_) => StatusCode::UNPROCESSABLE_ENTITY,
            ConfigureError::NotAllowed(_) => StatusCode::FORBIDDEN,
            ConfigureError::Refused(_) | ConfigureError::Unconfirmed(_) => StatusCode::BAD_GATEWAY,
            ConfigureError::Closing => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

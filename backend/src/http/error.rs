//! `ApiError`, which is sent as a status and `{"error": …}`, and the status for each kind of error.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_cluster::acl::TokenOwner;
use plimsoll_cluster::scheduler_config;
use plimsoll_engine::maintenance::ReturnRefusal;
use plimsoll_engine::plan::PlanRejection;
use plimsoll_engine::reevaluate::ReevaluationError;
use plimsoll_nomad::JobFileError;
use plimsoll_present::HistoryError;
use plimsoll_runtime::executor::{CommandError, ConfigureError, EvaluateError, MaintenanceError, StartError};
use plimsoll_runtime::token_cache::TokenCheckError;
use plimsoll_shared::api::ErrorBody;
use plimsoll_shared::domain::SyncStatus;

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

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// A 503 error for a region that has not been read yet.
    pub fn not_ready(sync_status: &SyncStatus) -> Self {
        let cause = match sync_status {
            SyncStatus::Unreachable { cause, .. } => cause,
            _ => "it is still being read",
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("there is no data about the cluster yet: {cause}"))
    }

    /// A 500 error. The cause is logged, and is not sent to the caller.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "something went wrong in Plimsoll; its log has the cause")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let headers = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, "10")]),
            _ => None,
        };
        (self.status, headers, Json(ErrorBody { error: self.message })).into_response()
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

impl From<TokenCheckError> for ApiError {
    fn from(error: TokenCheckError) -> Self {
        let is_busy = matches!(error, TokenCheckError::Busy);
        Self::new(if is_busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::SERVICE_UNAVAILABLE }, error)
    }
}

impl From<HistoryError> for ApiError {
    fn from(error: HistoryError) -> Self {
        let status = match error {
            HistoryError::InvalidParameter(_) => StatusCode::BAD_REQUEST,
            HistoryError::Off
            | HistoryError::BeforeStart(_)
            | HistoryError::NotRecorded(_)
            | HistoryError::NotRecordedSince(_) => StatusCode::NOT_FOUND,
            HistoryError::NotOpen | HistoryError::Unreadable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

/// 403 if Nomad denied the caller's own token, which the caller can fix. Otherwise 502.
fn nomad_error_status(error: &plimsoll_nomad::Error) -> StatusCode {
    if matches!(error, plimsoll_nomad::Error::Denied(_, TokenOwner::Caller)) {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::BAD_GATEWAY
    }
}

impl From<StartError> for ApiError {
    fn from(error: StartError) -> Self {
        let status = match error {
            StartError::Rejected(PlanRejection::Stale(_) | PlanRejection::NotPlannable(_))
            | StartError::NotReady(_)
            | StartError::Busy(_)
            | StartError::StillFenced(_)
            | StartError::StillPinned { .. }
            | StartError::OldFences(_)
            | StartError::HarmfulLift { .. }
            | StartError::Journal(..) => StatusCode::CONFLICT,
            StartError::Rejected(_) => StatusCode::UNPROCESSABLE_ENTITY,
            StartError::Nomad(ref cause) => nomad_error_status(cause),
            StartError::LockLost => StatusCode::BAD_GATEWAY,
            StartError::ShuttingDown | StartError::Random(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<MaintenanceError> for ApiError {
    fn from(error: MaintenanceError) -> Self {
        let status = match error {
            MaintenanceError::Start(error) => return error.into(),
            MaintenanceError::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            MaintenanceError::Unknown(_) | MaintenanceError::NotReturned(ReturnRefusal::Unknown(_)) => {
                StatusCode::NOT_FOUND
            }
            MaintenanceError::Unreadable(..)
            | MaintenanceError::Refused(..)
            | MaintenanceError::TakenOver(_)
            | MaintenanceError::NotReturned(_) => StatusCode::CONFLICT,
            MaintenanceError::StillIneligible(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error)
    }
}

impl From<JobFileError> for ApiError {
    fn from(error: JobFileError) -> Self {
        let status = match error {
            JobFileError::Nomad(ref cause) => nomad_error_status(cause),
            JobFileError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, format!("cannot read the job file: {error}"))
    }
}

impl From<CommandError> for ApiError {
    fn from(error: CommandError) -> Self {
        let status = match error {
            CommandError::Unknown(_) => StatusCode::NOT_FOUND,
            CommandError::Over(_) | CommandError::NotPaused(..) | CommandError::Interrupted(..) => StatusCode::CONFLICT,
            CommandError::Unconfirmed(..) => StatusCode::GATEWAY_TIMEOUT,
            CommandError::Nomad(ref cause) => nomad_error_status(cause),
            CommandError::Recovery(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error)
    }
}

impl From<EvaluateError> for ApiError {
    fn from(error: EvaluateError) -> Self {
        let status = match error {
            EvaluateError::Start(error) => return error.into(),
            EvaluateError::Rejected(ReevaluationError::Empty | ReevaluationError::OtherRegion(_)) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            EvaluateError::Rejected(_) | EvaluateError::Running(_) => StatusCode::CONFLICT,
            EvaluateError::Nomad { ref cause, .. } => nomad_error_status(cause),
        };
        Self::new(status, error)
    }
}

impl From<ConfigureError> for ApiError {
    fn from(error: ConfigureError) -> Self {
        let status = match error {
            ConfigureError::Invalid(scheduler_config::ConfigChangeError::Conflict) | ConfigureError::Running(_) => {
                StatusCode::CONFLICT
            }
            ConfigureError::Invalid(_) | ConfigureError::NotInEffect(_) => StatusCode::UNPROCESSABLE_ENTITY,
            ConfigureError::NotAllowed(_) => StatusCode::FORBIDDEN,
            ConfigureError::Refused(_) | ConfigureError::Unconfirmed(_) => StatusCode::BAD_GATEWAY,
            ConfigureError::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

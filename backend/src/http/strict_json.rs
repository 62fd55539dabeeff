//! `StrictJson`, the extractor for the body of a write request.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::error::{ApiError, ApiResult};

/// A JSON body with no unknown top-level fields.
///
/// If they were ignored, a caller who adds `"dry_run": true` would cause a real write.
pub struct StrictJson<T>(pub T);

impl<T: DeserializeOwned + JsonSchema, S: Send + Sync> FromRequest<S> for StrictJson<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let Json(text) = Json::<Box<RawValue>>::from_request(request, state).await?;
        let Json(body) = Json::from_bytes(text.get().as_bytes())?;
        let Json(fields) = Json::<BTreeMap<String, IgnoredAny>>::from_bytes(text.get().as_bytes())?;
        let schema = schemars::schema_for!(T).to_value();
        let variants = schema["oneOf"].as_array().into_iter().flatten().chain([&schema]);
        match fields.keys().find(|field| variants.clone().all(|variant| variant["properties"].get(field).is_none())) {
            None => Ok(Self(body)),
            Some(field) => {
                let message = format!("the body has an unknown field, {field}; send it as it was previewed");
                Err(ApiError::new(StatusCode::BAD_REQUEST, message))
            }
        }
    }
}

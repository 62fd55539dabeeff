//! Extractors for the parts of a request. They all reject with an `ApiError`, so that every error is JSON.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::Uri;
use axum::http::request::Parts;
use plimsoll_shared::query_string;
use plimsoll_shared::url::{PageUrl, conflicting_values_error};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::app::App;
use super::error::{ApiError, ApiResult};

/// axum's `Path`, with a JSON error.
#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(ApiError))]
pub struct Path<T>(pub T);

/// axum's `Query`, with a JSON error. Use it for parameters that are numbers, booleans or enums.
#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(ApiError))]
pub struct Query<T>(pub T);

/// A query that is parsed like a page's URL, by [`query_string`]. The handler validates the values.
pub struct PageQuery<T>(pub T);

impl<T: DeserializeOwned + Default, S: Send + Sync> FromRequestParts<S> for PageQuery<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Ok(Self(query_string::parse(parts.uri.query().unwrap_or_default())))
    }
}

/// The `region` parameter, which every route accepts.
pub fn requested_region(uri: &Uri) -> Option<String> {
    #[derive(Default, Deserialize)]
    struct RegionParams {
        region: Option<String>,
    }

    query_string::parse::<RegionParams>(uri.query().unwrap_or_default()).region
}

/// The `at` parameter, as it was typed.
pub fn requested_time(uri: &Uri) -> Option<String> {
    #[derive(Default, Deserialize)]
    struct TimeParams {
        at: Option<String>,
    }

    query_string::parse::<TimeParams>(uri.query().unwrap_or_default()).at
}

/// The parameters of the routes that serve a page's view.
#[derive(Deserialize, JsonSchema)]
pub struct ViewParams {
    /// The page's path and query.
    link: String,
    #[schemars(skip)]
    region: Option<String>,
}

impl ViewParams {
    /// The page to serve. Fails if `link` and `region` name different regions.
    pub fn page_url(&self) -> ApiResult<PageUrl> {
        let url = PageUrl::parse(&self.link);
        let region = self.region.clone().filter(|name| !name.is_empty());
        match (&url.region, region) {
            (Some(in_link), Some(in_query)) if *in_link != in_query => {
                Err(ApiError::bad_request(conflicting_values_error("region")))
            }
            (None, region) => Ok(PageUrl { region, ..url }),
            _ => Ok(url),
        }
    }
}

/// The IP address of the client that made a request.
pub struct ClientIp(pub IpAddr);

impl<T: Send + Sync> FromRequestParts<(Arc<App>, T)> for ClientIp {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, (app, _): &(Arc<App>, T)) -> ApiResult<Self> {
        Self::from_request_parts(parts, app).await
    }
}

impl FromRequestParts<Arc<App>> for ClientIp {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let socket = ConnectInfo::<SocketAddr>::from_request_parts(parts, app).await.map_err(ApiError::internal)?;
        Ok(Self(app.config.client_ip(socket.ip().to_canonical(), &parts.headers)))
    }
}

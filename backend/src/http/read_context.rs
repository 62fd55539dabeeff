//! `ReadContext`, the extractor that read routes use to compute a response for the caller and the requested region.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use plimsoll_present::{Audience, Presenter};
use plimsoll_runtime::regions::RegionHandle;
use tokio::time::{Instant, timeout_at};

use super::app::App;
use super::caller::Caller;
use super::error::{ApiError, ApiResult};
use super::extract::requested_region;
use super::workers::Pool;

/// How long a request waits for usage measurements. This is longer than the timeout for asking a Nomad client.
const USAGE_TIMEOUT: Duration = Duration::from_secs(4);

/// The caller of a read route, and the region that the request names.
#[derive(Clone)]
pub struct ReadContext {
    app: Arc<App>,
    audience: Audience,
    handle: RegionHandle,
}

impl FromRequestParts<Arc<App>> for ReadContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let Caller { audience, .. } = Caller::from_request_parts(parts, app).await?;
        let handle = app.region(requested_region(&parts.uri).as_deref())?;
        Ok(Self { handle, app: app.clone(), audience })
    }
}

impl ReadContext {
    /// Computes a response on a blocking thread. Fails with 503 if the region has not been read yet.
    pub async fn compute<T: Send + 'static>(
        self,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.compute_in(Pool::Views, respond).await
    }

    /// Computes a response that needs the planner. Fails with 429 if too many requests are waiting for it.
    pub async fn compute_on_planner<T: Send + 'static>(
        self,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let message = "too many requests are waiting for the planner; try again in a few seconds";
        let _permit =
            self.app.workers.try_reserve_request().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message))?;
        self.compute_in(Pool::Planner, respond).await
    }

    /// Computes a response that shows measured usage. Waits briefly for measurements that are not cached yet.
    pub async fn compute_with_usage<T: Send + 'static>(
        self,
        respond: impl Fn(&Presenter) -> ApiResult<T> + Clone + Send + 'static,
    ) -> ApiResult<T> {
        let deadline = Instant::now() + USAGE_TIMEOUT;
        loop {
            let mut readings = self.handle.region.watch_readings();
            let respond = respond.clone();
            let cached = readings.borrow().clone();
            let (response, probes) =
                self.clone().compute(move |presenter| Ok((respond(presenter)?, presenter.probes()))).await?;
            self.handle.request_probes(&probes);
            let is_complete =
                probes.iter().all(|probe| cached.get(probe).is_some_and(|sample| !sample.is_provisional()));
            if is_complete || Instant::now() >= deadline || timeout_at(deadline, readings.changed()).await.is_err() {
                return Ok(response);
            }
        }
    }

    async fn compute_in<T: Send + 'static>(
        self,
        pool: Pool,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { app, audience, handle } = self;
        let work = move |app: &App| {
            let state = handle.region.state();
            let audience = audience.effective_in(&state);
            let state = audience.restrict(&state);
            let presenter = Presenter::new(&state, &audience, &app.plan_options);
            respond(&presenter.ok_or_else(|| ApiError::not_ready(&state.sync_status))?)
        };
        app.run_blocking(pool, work).await?
    }
}

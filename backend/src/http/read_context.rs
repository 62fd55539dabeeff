//! `ReadContext`, the extractor that read routes use to compute a response for the caller, in the requested region
//! and at the requested time.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::{Audience, Presenter, parse_past_time, state_at};
use plimsoll_runtime::regions::RegionHandle;
use plimsoll_shared::time::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::app::App;
use super::caller::Caller;
use super::error::{ApiError, ApiResult};
use super::extract::{requested_region, requested_time};
use super::workers::WorkerPool;

/// How long a request waits for usage measurements. This is longer than the timeout for asking a Nomad client.
const USAGE_TIMEOUT: Duration = Duration::from_secs(4);

/// The caller of a read route, and the region that the request names.
#[derive(Clone)]
pub struct ReadContext {
    app: Arc<App>,
    audience: Audience,
    handle: RegionHandle,
    /// `None` means the present.
    at: Option<Timestamp>,
}

impl FromRequestParts<Arc<App>> for ReadContext {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let Caller { audience, .. } = Caller::from_request_parts(parts, app).await?;
        let handle = app.region(requested_region(&parts.uri).as_deref())?;
        let at = requested_time(&parts.uri).map(|typed| parse_past_time("at", &typed, app.clock.now())).transpose()?;
        if let Some(at) = at {
            handle.region.wait_until_recorded(at).await;
        }
        Ok(Self { handle, app: app.clone(), audience, at })
    }
}

impl ReadContext {
    /// Computes a response on a blocking thread. Fails with 503 if the region has not been read yet.
    pub async fn compute<T: Send + 'static>(
        self,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let pool = if self.at.is_some() { WorkerPool::Past } else { WorkerPool::Views };
        self.compute_in(pool, respond).await
    }

    /// Computes a response that reads the history itself. It gets the present's presenter, and the requested time.
    pub async fn compute_from_history<T: Send + 'static>(
        self,
        pool: WorkerPool,
        respond: impl FnOnce(&Presenter, Option<Timestamp>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let at = self.at;
        // Whatever has just happened is in the answer.
        self.handle.region.wait_until_recorded(self.app.clock.now()).await;
        Self { at: None, ..self }.compute_in(pool, move |presenter| respond(presenter, at)).await
    }

    pub async fn compute_plan<T: Send + 'static>(
        self,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let pool = WorkerPool::for_plans(self.audience.role);
        self.compute_on_planner(pool, respond).await
    }

    pub async fn compute_what_if<T: Send + 'static>(
        self,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.compute_on_planner(WorkerPool::WhatIfs, respond).await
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

    /// Fails with 429 if too many requests are waiting for the planner.
    async fn compute_on_planner<T: Send + 'static>(
        self,
        pool: WorkerPool,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let message = "too many requests are waiting for the planner; try again in a few seconds";
        let permit = self.app.workers.try_reserve_request(pool, self.audience.role);
        let _permit = permit.ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message))?;
        self.compute_in(pool, respond).await
    }

    async fn compute_in<T: Send + 'static>(
        self,
        pool: WorkerPool,
        respond: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { app, audience, handle, at } = self;
        let work = move |plan_options: &PlanOptions| {
            let live = handle.region.state();
            let state = at.map(|at| state_at(&live, at)).transpose()?.unwrap_or(live);
            let audience = audience.effective_in(&state);
            let state = audience.restrict(&state);
            let presenter = Presenter::new(&state, &audience, plan_options);
            respond(&presenter.ok_or_else(|| ApiError::not_ready(&state.sync_status))?)
        };
        app.workers.run(pool, work).await?
    }
}

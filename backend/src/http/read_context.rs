//! `ReadContext`, the extractor that read routes use to compute a response for the caller and the requested region.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use plimsoll_present::{Audience, Presenter};
use plimsoll_runtime::regions::RegionHandle;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::url::PageUrl;
use tokio::time::{Instant, timeout_at};

use super::App;
use super::auth::Caller;
use super::error::{ApiError, ApiResult};
use super::workers::Pool;

/// How long a request waits for usage measurements. This is longer than the timeout for asking a Nomad client.
const USAGE_TIMEOUT: Duration = Duration::from_secs(4);

impl App {
    pub(super) fn region(&self, name: Option<&str>) -> ApiResult<RegionHandle> {
        self.regions.get(name).ok_or_else(|| match self.regions.home().region.state() {
            home if home.region.is_empty() => not_ready_error(&home.sync_status),
            _ => ApiError::new(StatusCode::NOT_FOUND, format!("there is no region {}", name.unwrap_or_default())),
        })
    }
}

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
        Ok(Self { handle: app.region(link(&parts.uri).region.as_deref())?, app: app.clone(), audience })
    }
}

impl ReadContext {
    pub async fn compute<T: Send + 'static>(
        self,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.compute_in(Pool::Views, answer).await
    }

    /// Computes a response that needs the planner. Fails with 429 if too many requests are waiting for it.
    pub async fn compute_on_planner<T: Send + 'static>(
        self,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let refusal = "too many requests are waiting for the planner; try again in a few seconds";
        let _place =
            self.app.workers.try_reserve_request().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, refusal))?;
        self.compute_in(Pool::Planner, answer).await
    }

    /// Computes a response that shows measured usage. Waits briefly for measurements that are not cached yet.
    pub async fn compute_with_usage<T: Send + 'static>(
        self,
        answer: impl Fn(&Presenter) -> ApiResult<T> + Clone + Send + 'static,
    ) -> ApiResult<T> {
        let deadline = Instant::now() + USAGE_TIMEOUT;
        let RegionHandle { region, sampler, .. } = &self.handle;
        loop {
            let mut readings = region.watch_readings();
            let answer = answer.clone();
            let known = readings.borrow().clone();
            let (given, probes) = self.clone().compute(move |it| Ok((answer(it)?, it.probes()))).await?;
            sampler.request(&probes);
            let is_whole = probes.iter().all(|probe| known.get(probe).is_some_and(|sample| !sample.is_provisional()));
            if is_whole || Instant::now() >= deadline || timeout_at(deadline, readings.changed()).await.is_err() {
                return Ok(given);
            }
        }
    }

    async fn compute_in<T: Send + 'static>(
        self,
        lane: Pool,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { app, audience, handle } = self;
        let work = move |app: &App| {
            let situation = handle.region.state();
            let audience = audience.effective_in(&situation);
            let situation = audience.restrict(&situation);
            answer(
                &Presenter::new(&situation, &audience, &app.plan_options)
                    .ok_or_else(|| not_ready_error(&situation.sync_status))?,
            )
        };
        app.run_blocking(lane, work).await?
    }
}

pub fn link(uri: &Uri) -> PageUrl {
    PageUrl::parse(&format!("/?{}", uri.query().unwrap_or_default()))
}

pub fn not_ready_error(feed: &SyncStatus) -> ApiError {
    let cause = match feed {
        SyncStatus::Unreachable { cause, .. } => cause,
        _ => "it is still being read",
    };
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("there is no data about the cluster yet: {cause}"))
}

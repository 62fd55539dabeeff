//! `ReadContext`, the extractor that read routes use to compute a response for the caller and the requested region.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use plimsoll_present::{Audience, Presenter};
use plimsoll_runtime::regions::Served;
use plimsoll_shared::domain::Feed;
use plimsoll_shared::url::Link;
use tokio::time::{Instant, timeout_at};

use super::App;
use super::auth::Caller;
use super::error::{ApiError, ApiResult};
use super::lanes::Lane;

/// How long a request waits for usage measurements. This is longer than the timeout for asking a Nomad client.
const PATIENCE: Duration = Duration::from_secs(4);

impl App {
    pub(super) fn region(&self, name: Option<&str>) -> ApiResult<Served> {
        self.regions.get(name).ok_or_else(|| match self.regions.home().region.situation() {
            home if home.region.is_empty() => unready(&home.feed),
            _ => ApiError::new(StatusCode::NOT_FOUND, format!("there is no region {}", name.unwrap_or_default())),
        })
    }
}

/// The caller of a read route, and the region that the request names.
#[derive(Clone)]
pub struct Question {
    app: Arc<App>,
    audience: Audience,
    served: Served,
}

impl FromRequestParts<Arc<App>> for Question {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let Caller { audience, .. } = Caller::from_request_parts(parts, app).await?;
        Ok(Self { served: app.region(link(&parts.uri).region.as_deref())?, app: app.clone(), audience })
    }
}

impl Question {
    pub async fn answer<T: Send + 'static>(
        self,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.answer_in(Lane::Views, answer).await
    }

    /// Computes a response that needs the planner. Fails with 429 if too many requests are waiting for it.
    pub async fn search<T: Send + 'static>(
        self,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let refusal = "too many requests are waiting for the planner; try again in a few seconds";
        let _place = self.app.lanes.admit_request().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, refusal))?;
        self.answer_in(Lane::Searches, answer).await
    }

    /// Computes a response that shows measured usage. Waits briefly for measurements that are not cached yet.
    pub async fn measure<T: Send + 'static>(
        self,
        answer: impl Fn(&Presenter) -> ApiResult<T> + Clone + Send + 'static,
    ) -> ApiResult<T> {
        let (deadline, Served { region, sampler, .. }) = (Instant::now() + PATIENCE, &self.served);
        loop {
            let (mut readings, answer) = (region.watch_readings(), answer.clone());
            let known = readings.borrow().clone();
            let (given, probes) = self.clone().answer(move |it| Ok((answer(it)?, it.probes()))).await?;
            sampler.want(&probes);
            let is_whole = probes.iter().all(|probe| known.get(probe).is_some_and(|sample| !sample.is_provisional()));
            if is_whole || Instant::now() >= deadline || timeout_at(deadline, readings.changed()).await.is_err() {
                return Ok(given);
            }
        }
    }

    async fn answer_in<T: Send + 'static>(
        self,
        lane: Lane,
        answer: impl FnOnce(&Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { app, audience, served } = self;
        let work = move |app: &App| {
            let situation = served.region.situation();
            let audience = audience.within(&situation);
            let situation = audience.restrict(&situation);
            answer(&Presenter::new(&situation, &audience, &app.planning).ok_or_else(|| unready(&situation.feed))?)
        };
        app.work(lane, work).await?
    }
}

pub fn link(uri: &Uri) -> Link {
    Link::parse(&format!("/?{}", uri.query().unwrap_or_default()))
}

pub fn unready(feed: &Feed) -> ApiError {
    let cause = match feed {
        Feed::Away { cause, .. } => cause,
        _ => "it is still being read",
    };
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("there is no data about the cluster yet: {cause}"))
}

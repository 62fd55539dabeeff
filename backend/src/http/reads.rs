//! What programs read. Each route takes `?region=`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_shared::chart::{Layout, Picture, Theme};
use plimsoll_shared::link::{Link, Request, Scope, Wish, drained};
use plimsoll_shared::names::{JobKey, RunId};
use plimsoll_shared::present::{Audience, Detail, Listing, Presenter};
use plimsoll_shared::view::{
    CoverageReport, DrainReport, Evaluation, Feed, FitReport, JobCoverage, Plan, RunList, RunPage,
};
use plotters::prelude::{IntoDrawingArea, SVGBackend};

use super::App;
use super::error::{ApiError, ApiResult};
use super::lanes::Lane;
use crate::regions::Served;

const SVG_SIZE: (i32, i32) = (960, 600);

/// Whoever is asking.
pub struct Viewer(pub Audience);

impl FromRequestParts<Arc<App>> for Viewer {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Infallible> {
        Ok(Self(Audience::everything(app.access.role(&parts.headers, app.clock.now()), app.redaction.clone())))
    }
}

impl App {
    pub(super) fn region(&self, name: Option<&str>) -> ApiResult<Served> {
        self.regions.get(name).ok_or_else(|| match self.regions.home().region.situation() {
            home if home.analysis.is_none() => unready(&home.feed),
            _ => ApiError::new(StatusCode::NOT_FOUND, format!("there is no region {}", name.unwrap_or_default())),
        })
    }
}

/// A viewer's question about the region that the request names.
pub struct Question {
    app: Arc<App>,
    audience: Audience,
    served: Served,
}

impl FromRequestParts<Arc<App>> for Question {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let Ok(Viewer(audience)) = Viewer::from_request_parts(parts, app).await;
        Ok(Self { served: app.region(link(&parts.uri).region.as_deref())?, app: app.clone(), audience })
    }
}

impl Question {
    async fn answer<T: Send + 'static>(
        self,
        answer: impl FnOnce(Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.answer_in(Lane::Views, answer).await
    }

    /// For an answer that takes a search.
    async fn search<T: Send + 'static>(
        self,
        answer: impl FnOnce(Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let refusal = "the planner has too many requests in line; try again in a few seconds";
        let _place = self.app.lanes.admit_request().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, refusal))?;
        self.answer_in(Lane::Searches, answer).await
    }

    async fn answer_in<T: Send + 'static>(
        self,
        lane: Lane,
        answer: impl FnOnce(Presenter) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let Self { app, audience, served } = self;
        let work = move |app: &App| {
            let situation = served.region.situation();
            answer(Presenter::new(&situation, &audience, &app.planning).ok_or_else(|| unready(&situation.feed))?)
        };
        app.work(lane, work).await?
    }
}

pub(super) fn link(uri: &Uri) -> Link {
    Link::parse(&format!("/?{}", uri.query().unwrap_or_default()))
}

fn unready(feed: &Feed) -> ApiError {
    let cause = match feed {
        Feed::Away { cause, .. } => cause,
        _ => "it is still being read",
    };
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("there is no picture of the cluster yet: {cause}"))
}

/// It stays ready while Nomad is away, so that a load balancer still lets people read the banner.
pub async fn ready(State(app): State<Arc<App>>) -> ApiResult<&'static str> {
    let situation = app.regions.home().region.situation();
    situation.analysis.map(|_| "ready\n").ok_or_else(|| unready(&situation.feed))
}

pub async fn coverage(question: Question) -> ApiResult<Json<CoverageReport>> {
    question.answer(|presenter| Ok(Json(presenter.coverage_report(Listing::None)))).await
}

pub async fn job_coverage(
    question: Question,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<JobCoverage>> {
    let Path((namespace, job)) = path?;
    let key = JobKey::new(&namespace, &job);
    question.answer(move |presenter| found(presenter.job_coverage(&key, Listing::All))).await
}

pub async fn job_fit(
    question: Question,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<Json<FitReport>> {
    let Path((namespace, job)) = path?;
    question.answer(move |presenter| found(presenter.job_fit(&JobKey::new(&namespace, &job), Detail::Full))).await
}

pub async fn wish_fit(question: Question, uri: Uri) -> ApiResult<Json<FitReport>> {
    only(&uri, &Wish::default().fields().map(|(name, _)| name))?;
    let wish = Wish::parse(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.answer(move |presenter| presenter.wish_fit(&wish, Detail::Full).map(Json).map_err(refused)).await
}

pub async fn evaluation(
    question: Question,
    uri: Uri,
    scope: Result<Query<Scope>, QueryRejection>,
) -> ApiResult<Json<Evaluation>> {
    only(&uri, &["namespace", "job"])?;
    let Query(scope) = scope?;
    let refused = |why| ApiError::new(StatusCode::CONFLICT, why);
    question.answer(move |presenter| presenter.evaluation(&scope).map(Json).map_err(refused)).await
}

pub async fn plan(question: Question, uri: Uri) -> ApiResult<Json<Plan>> {
    only(&uri, &Request::NAMES)?;
    let request = Request::parse(uri.query().unwrap_or_default());
    let plan = question.search(move |presenter| {
        let options = presenter.controls(&request).map_err(|why| ApiError::new(StatusCode::BAD_REQUEST, why))?;
        presenter.plan(&options).map_err(|why| ApiError::new(StatusCode::CONFLICT, why))
    });
    Ok(Json(plan.await?.0))
}

pub async fn what_if(question: Question, uri: Uri) -> ApiResult<Json<DrainReport>> {
    only(&uri, &["drain"])?;
    let nodes = drained(uri.query().unwrap_or_default());
    let refused = |why| ApiError::new(StatusCode::BAD_REQUEST, why);
    question.search(move |presenter| presenter.drain(&nodes).map(Json).map_err(refused)).await
}

pub async fn runs(question: Question) -> ApiResult<Json<RunList>> {
    question.answer(|presenter| Ok(Json(RunList { runs: presenter.runs() }))).await
}

pub async fn run(question: Question, path: Result<Path<RunId>, PathRejection>) -> ApiResult<Json<RunPage>> {
    let Path(id) = path?;
    question.answer(move |presenter| found(presenter.run_page(&id))).await
}

pub async fn heatmap(question: Question, uri: Uri) -> ApiResult<impl IntoResponse> {
    let Link { metric, grouping, .. } = link(&uri);
    let svg = question.answer(move |presenter| {
        // An image has no banner, so a picture that is out of date is hatched like an incomplete one.
        let mut cells = presenter.cells();
        cells.iter_mut().for_each(|cell| cell.uncertain = !presenter.is_complete());
        let layout = Layout::new(&cells, grouping, SVG_SIZE.0, SVG_SIZE.1);
        let mut svg = String::new();
        let area =
            SVGBackend::with_string(&mut svg, (layout.width as u32, layout.height.max(1) as u32)).into_drawing_area();
        let picture = Picture { cells: &cells, layout: &layout, metric, theme: Theme::Light, ringed: &[] };
        picture.draw(&area).and_then(|()| area.present()).map_err(ApiError::internal)?;
        drop(area);
        Ok(svg)
    });
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], svg.await?))
}

/// A mistyped parameter would otherwise get the answer to another question.
pub(super) fn only(uri: &Uri, known: &[&str]) -> ApiResult<()> {
    let Query(given) = Query::<Vec<(String, String)>>::try_from_uri(uri)?;
    match given.iter().find(|(name, _)| name != "region" && !known.contains(&name.replace('-', "_").as_str())) {
        Some((name, _)) => {
            let refusal = format!("there is no parameter {name}; this route takes {} and region", known.join(", "));
            Err(ApiError::new(StatusCode::BAD_REQUEST, refusal))
        }
        None => Ok(()),
    }
}

fn found<T>(result: Result<T, plimsoll_shared::view::Answer>) -> ApiResult<Json<T>> {
    result.map(Json).map_err(|why| ApiError::new(StatusCode::NOT_FOUND, why))
}

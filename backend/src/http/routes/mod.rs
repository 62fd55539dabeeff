//! Every route, with who may call it and what it takes and gives. The router and the OpenAPI
//! description are both made from this table.

mod badge;
mod heatmap;
mod metrics;
mod reads;
mod snapshot;
mod writes;

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use plimsoll_present::AclResource;
use plimsoll_shared::api::{
    AllocPage, CoverageReport, Credential, DrainReport, FindingsReport, FitReport, JobCoverage, NodePage, RunList,
    RunPage, RunStarted, SchedulerChangeResult, SchedulerPage, SearchResults, Session, Timeline,
};
use plimsoll_shared::chart::HeatmapQuery;
use plimsoll_shared::domain::{Plan, Preflight, ReevaluationPreview, ReevaluationResult, SchedulerChange, Setting};
use plimsoll_shared::url::{FitQuery, PlanQuery};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::auth::{Permission, session};
use super::parameters::{Parameters, Strictness};
use super::{App, live, openapi};

const KIB: usize = 1 << 10;
/// Enough for a plan of some thousand moves.
const DEFAULT_BODY_LIMIT: usize = 8 * KIB * KIB;
const SIGN_IN_BODY_LIMIT: usize = 4 * KIB;

pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub permission: Permission,
    /// What a viewer's token must be able to read.
    pub resource: AclResource,
    pub summary: &'static str,
    pub parameters: Parameters,
    pub body: Option<SchemaFn>,
    pub body_limit: usize,
    pub status: u16,
    pub response: ResponseKind,
    pub handler: MethodRouter<Arc<App>>,
}

pub enum ResponseKind {
    Empty,
    Json(SchemaFn),
    /// With its media type.
    Other(&'static str),
}

pub fn all() -> Vec<Route> {
    [read_routes(), write_routes(), export_routes(), server_routes()].into_iter().flatten().collect()
}

#[rustfmt::skip]
fn read_routes() -> Vec<Route> {
    vec![
        get("/api/v1/findings", reads::findings, "What is wrong, and why").returns::<FindingsReport>(),
        get("/api/v1/timeline", reads::timeline, "Imbalance and coverage over the last day").returns::<Timeline>(),
        get("/api/v1/scheduler", reads::scheduler, "The scheduler's settings, and the preview of a change")
            .with(Setting::CHANGEABLE.map(Setting::into_str)).reads(AclResource::Scheduler).returns::<SchedulerPage>(),
        get("/api/v1/coverage", reads::coverage, "The coverage of every system job").returns::<CoverageReport>(),
        get("/api/v1/coverage/{namespace}/{job}", reads::job_coverage, "One system job, node by node")
            .returns::<JobCoverage>(),
        get("/api/v1/jobs/{namespace}/{job}", reads::job_fit, "Where one more copy would fit").returns::<FitReport>(),
        get("/api/v1/nodes/{name}", reads::node, "Every node of that name").returns::<NodePage>(),
        get("/api/v1/allocations/{id}", reads::alloc, "One allocation, with its scores")
            .reads(AclResource::Jobs).returns::<AllocPage>(),
        get("/api/v1/search", reads::search, "Nodes, jobs and allocations by name")
            .with(["q"]).reads(AclResource::Jobs).returns::<SearchResults>(),
        get("/api/v1/fit", reads::size_fit, "Where a group of some size would fit")
            .with(FitQuery::default().fields().map(|(name, _)| name)).returns::<FitReport>(),
        get("/api/v1/what-if", reads::what_if, "Whether the work of some nodes fits elsewhere")
            .with(["drain"]).returns::<DrainReport>(),
        get("/api/v1/evaluation", reads::evaluation, "The preview of evaluating system jobs again")
            .with(["namespace", "job"]).returns::<ReevaluationPreview>(),
        get("/api/v1/plan", reads::plan, "A plan; it changes nothing").with(PlanQuery::NAMES).returns::<Plan>(),
        get("/api/v1/runs", reads::runs, "The latest runs, newest first").reads(AclResource::Runs).returns::<RunList>(),
        get("/api/v1/runs/{id}", reads::run, "One run").reads(AclResource::Runs).returns::<RunPage>(),
        get("/api/v1/snapshot", snapshot::snapshot, "What the mirror holds, for --snapshot").returns_media_type("application/json"),
    ]
}

#[rustfmt::skip]
fn write_routes() -> Vec<Route> {
    vec![
        post("/api/v1/preflight", writes::preflight, "Check a plan as a run would; it changes nothing")
            .with(writes::MANNER).accepts::<Plan>().returns::<Preflight>(),
        post("/api/v1/runs", writes::start_run, "Carry out a plan")
            .with(writes::MANNER).accepts::<Plan>().returns::<RunStarted>().status(201),
        post("/api/v1/runs/{id}/{order}", writes::command_run, "Tell a run to pause, resume, step or stop").status(202),
        post("/api/v1/evaluation", writes::reevaluate, "Evaluate system jobs again, as previewed")
            .accepts::<ReevaluationPreview>().returns::<ReevaluationResult>(),
        post("/api/v1/scheduler", writes::configure_scheduler, "Change the scheduler's settings, as previewed")
            .with(["dry_run"]).accepts::<SchedulerChange>().returns::<SchedulerChangeResult>(),
    ]
}

#[rustfmt::skip]
fn export_routes() -> Vec<Route> {
    vec![
        get("/heatmap.svg", heatmap::svg, "The heatmap")
            .with(HeatmapQuery::NAMES).with(["theme", "width", "height"]).lenient().returns_media_type("image/svg+xml"),
        get("/heatmap.csv", heatmap::csv, "The heatmap's table").with(HeatmapQuery::NAMES).returns_media_type("text/csv"),
        get("/badge/{namespace}/{*file}", badge::badge, "One job's coverage; the file is the job's ID and .svg")
            .requires(Permission::Badge).lenient().returns_media_type("image/svg+xml"),
        get("/metrics", metrics::metrics, "Metrics for Prometheus").requires(Permission::Metrics).lenient().returns_media_type("text/plain"),
    ]
}

#[rustfmt::skip]
fn server_routes() -> Vec<Route> {
    let sign_in = post("/api/v1/session", session::sign_in, "Sign in, and get a cookie").accepts::<Credential>();
    vec![
        get("/api/v1/session", session::current, "Who is signed in").requires(Permission::Anybody).returns::<Session>(),
        Route { body_limit: SIGN_IN_BODY_LIMIT, ..sign_in.requires(Permission::Nothing).status(204) },
        route(Method::DELETE, "/api/v1/session", routing::delete(session::sign_out), "Sign out").status(204),
        get("/api/v1/view", live::poll, "A page's view. It changes with the build, and is not for other programs")
            .requires(Permission::Anybody).with(["link"]).returns_media_type("application/json"),
        get("/api/v1/live", live::socket, "The same, kept up over a WebSocket")
            .requires(Permission::Anybody).with(["link", "packing"]).status(101),
        get("/api/v1/openapi.json", openapi::serve, "This description").requires(Permission::Nothing).returns_media_type("application/json"),
        get("/healthz", "ok\n", "The process runs").requires(Permission::Nothing).lenient().returns_media_type("text/plain"),
        get("/readyz", reads::ready, "It has a picture of its own region")
            .requires(Permission::Nothing).lenient().returns_media_type("text/plain"),
    ]
}

/// For viewers who may read nodes, unless it says otherwise.
fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    route(Method::GET, path, routing::get(handler), summary).requires(Permission::Viewer)
}

/// For operators, unless it says otherwise.
fn post<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    route(Method::POST, path, routing::post(handler), summary).requires(Permission::Operator)
}

fn route(method: Method, path: &'static str, handler: MethodRouter<Arc<App>>, summary: &'static str) -> Route {
    let strictness = if method == Method::GET { Strictness::Read } else { Strictness::Write };
    let permission = Permission::Nothing;
    let parameters = Parameters { names: Vec::new(), strictness };
    let response = ResponseKind::Empty;
    Route {
        method,
        path,
        permission,
        resource: AclResource::Nodes,
        summary,
        parameters,
        body: None,
        body_limit: DEFAULT_BODY_LIMIT,
        status: 200,
        response,
        handler,
    }
}

impl Route {
    /// A health check comes under whatever name its prober uses.
    pub fn is_health_check(&self) -> bool {
        matches!(self.path, "/healthz" | "/readyz")
    }

    fn requires(self, permission: Permission) -> Self {
        Self { permission, ..self }
    }

    fn reads(self, resource: AclResource) -> Self {
        Self { resource, ..self }
    }

    fn with(mut self, parameters: impl IntoIterator<Item = &'static str>) -> Self {
        self.parameters.names.extend(parameters);
        self
    }

    /// For images and probes, to whose addresses wikis and monitors add parameters of their own.
    fn lenient(mut self) -> Self {
        self.parameters.strictness = Strictness::Lenient;
        self
    }

    fn accepts<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn returns<T: JsonSchema>(self) -> Self {
        Self { response: ResponseKind::Json(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn returns_media_type(self, media_type: &'static str) -> Self {
        Self { response: ResponseKind::Other(media_type), ..self }
    }

    fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }
}

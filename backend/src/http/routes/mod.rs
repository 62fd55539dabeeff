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
use plimsoll_present::Resource;
use plimsoll_shared::api::{
    AllocPage, Configured, CoverageReport, Credential, DrainReport, FindingsReport, FitReport, Hits, JobCoverage,
    NodePage, RunList, RunPage, SchedulerPage, Session, Started, Timeline,
};
use plimsoll_shared::chart::Lens;
use plimsoll_shared::domain::{Evaluated, Evaluation, Plan, Preflight, SchedulerChange, Setting};
use plimsoll_shared::url::{Request, Wish};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::auth::{Need, session};
use super::parameters::{Parameters, Strictness};
use super::{App, live, openapi};

const KIB: usize = 1 << 10;
/// Enough for a plan of some thousand moves.
const LARGEST_BODY: usize = 8 * KIB * KIB;
const LARGEST_SIGN_IN: usize = 4 * KIB;

pub type Describe = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub need: Need,
    /// What a viewer's token must be able to read.
    pub resource: Resource,
    pub summary: &'static str,
    pub parameters: Parameters,
    pub body: Option<Describe>,
    pub body_limit: usize,
    pub status: u16,
    pub reply: Reply,
    pub handler: MethodRouter<Arc<App>>,
}

pub enum Reply {
    Empty,
    Json(Describe),
    /// With its media type.
    Other(&'static str),
}

pub fn all() -> Vec<Route> {
    [reading(), writing(), embedding(), serving()].into_iter().flatten().collect()
}

#[rustfmt::skip]
fn reading() -> Vec<Route> {
    vec![
        get("/api/v1/findings", reads::findings, "What is wrong, and why").gives::<FindingsReport>(),
        get("/api/v1/timeline", reads::timeline, "Imbalance and coverage over the last day").gives::<Timeline>(),
        get("/api/v1/scheduler", reads::scheduler, "The scheduler's settings, and the preview of a change")
            .with(Setting::CHANGEABLE.map(Setting::word)).shows(Resource::Scheduler).gives::<SchedulerPage>(),
        get("/api/v1/coverage", reads::coverage, "The coverage of every system job").gives::<CoverageReport>(),
        get("/api/v1/coverage/{namespace}/{job}", reads::job_coverage, "One system job, node by node")
            .gives::<JobCoverage>(),
        get("/api/v1/jobs/{namespace}/{job}", reads::job_fit, "Where one more copy would fit").gives::<FitReport>(),
        get("/api/v1/nodes/{name}", reads::node, "Every node of that name").gives::<NodePage>(),
        get("/api/v1/allocations/{id}", reads::alloc, "One allocation, with its scores")
            .shows(Resource::Jobs).gives::<AllocPage>(),
        get("/api/v1/search", reads::search, "Nodes, jobs and allocations by name")
            .with(["q"]).shows(Resource::Jobs).gives::<Hits>(),
        get("/api/v1/fit", reads::wish_fit, "Where a group of some size would fit")
            .with(Wish::default().fields().map(|(name, _)| name)).gives::<FitReport>(),
        get("/api/v1/what-if", reads::what_if, "Whether the work of some nodes fits elsewhere")
            .with(["drain"]).gives::<DrainReport>(),
        get("/api/v1/evaluation", reads::evaluation, "The preview of evaluating system jobs again")
            .with(["namespace", "job"]).gives::<Evaluation>(),
        get("/api/v1/plan", reads::plan, "A plan; it changes nothing").with(Request::NAMES).gives::<Plan>(),
        get("/api/v1/runs", reads::runs, "The latest runs, newest first").shows(Resource::Runs).gives::<RunList>(),
        get("/api/v1/runs/{id}", reads::run, "One run").shows(Resource::Runs).gives::<RunPage>(),
        get("/api/v1/snapshot", snapshot::snapshot, "What the mirror holds, for --snapshot").sends("application/json"),
    ]
}

#[rustfmt::skip]
fn writing() -> Vec<Route> {
    vec![
        post("/api/v1/preflight", writes::preflight, "Check a plan as a run would; it changes nothing")
            .with(writes::MANNER).takes::<Plan>().gives::<Preflight>(),
        post("/api/v1/runs", writes::start, "Carry out a plan")
            .with(writes::MANNER).takes::<Plan>().gives::<Started>().status(201),
        post("/api/v1/runs/{id}/{order}", writes::order, "Tell a run to pause, resume, step or stop").status(202),
        post("/api/v1/evaluation", writes::evaluate, "Evaluate system jobs again, as previewed")
            .takes::<Evaluation>().gives::<Evaluated>(),
        post("/api/v1/scheduler", writes::configure, "Change the scheduler's settings, as previewed")
            .with(["dry_run"]).takes::<SchedulerChange>().gives::<Configured>(),
    ]
}

#[rustfmt::skip]
fn embedding() -> Vec<Route> {
    vec![
        get("/heatmap.svg", heatmap::svg, "The heatmap")
            .with(Lens::NAMES).with(["theme", "width", "height"]).lenient().sends("image/svg+xml"),
        get("/heatmap.csv", heatmap::csv, "The heatmap's table").with(Lens::NAMES).sends("text/csv"),
        get("/badge/{namespace}/{*file}", badge::badge, "One job's coverage; the file is the job's ID and .svg")
            .needs(Need::Badge).lenient().sends("image/svg+xml"),
        get("/metrics", metrics::metrics, "Metrics for Prometheus").needs(Need::Metrics).lenient().sends("text/plain"),
    ]
}

#[rustfmt::skip]
fn serving() -> Vec<Route> {
    let sign_in = post("/api/v1/session", session::sign_in, "Sign in, and get a cookie").takes::<Credential>();
    vec![
        get("/api/v1/session", session::current, "Who is signed in").needs(Need::Anybody).gives::<Session>(),
        Route { body_limit: LARGEST_SIGN_IN, ..sign_in.needs(Need::Nothing).status(204) },
        route(Method::DELETE, "/api/v1/session", routing::delete(session::sign_out), "Sign out").status(204),
        get("/api/v1/view", live::once, "A page's view. It changes with the build, and is not for other programs")
            .needs(Need::Anybody).with(["link"]).sends("application/json"),
        get("/api/v1/live", live::socket, "The same, kept up over a WebSocket")
            .needs(Need::Anybody).with(["link", "packing"]).status(101),
        get("/api/v1/openapi.json", openapi::serve, "This description").needs(Need::Nothing).sends("application/json"),
        get("/healthz", "ok\n", "The process runs").needs(Need::Nothing).lenient().sends("text/plain"),
        get("/readyz", reads::ready, "It has a picture of its own region")
            .needs(Need::Nothing).lenient().sends("text/plain"),
    ]
}

/// For viewers who may read nodes, unless it says otherwise.
fn get<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    route(Method::GET, path, routing::get(handler), summary).needs(Need::Viewer)
}

/// For operators, unless it says otherwise.
fn post<T: 'static>(path: &'static str, handler: impl Handler<T, Arc<App>>, summary: &'static str) -> Route {
    route(Method::POST, path, routing::post(handler), summary).needs(Need::Operator)
}

fn route(method: Method, path: &'static str, handler: MethodRouter<Arc<App>>, summary: &'static str) -> Route {
    let strictness = if method == Method::GET { Strictness::Read } else { Strictness::Write };
    let (need, parameters, reply) = (Need::Nothing, Parameters { names: Vec::new(), strictness }, Reply::Empty);
    Route {
        method,
        path,
        need,
        resource: Resource::Nodes,
        summary,
        parameters,
        body: None,
        body_limit: LARGEST_BODY,
        status: 200,
        reply,
        handler,
    }
}

impl Route {
    /// A health check comes under whatever name its prober uses.
    pub fn is_a_probe(&self) -> bool {
        matches!(self.path, "/healthz" | "/readyz")
    }

    fn needs(self, need: Need) -> Self {
        Self { need, ..self }
    }

    fn shows(self, resource: Resource) -> Self {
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

    fn takes<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn gives<T: JsonSchema>(self) -> Self {
        Self { reply: Reply::Json(SchemaGenerator::subschema_for::<T>), ..self }
    }

    fn sends(self, media_type: &'static str) -> Self {
        Self { reply: Reply::Other(media_type), ..self }
    }

    fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }
}

//! The route table: who may call each route, and what it accepts and returns.
//!
//! Both the router and the OpenAPI description are built from this table. It has every route except for the pages,
//! their assets and the manual.

mod badge;
mod csv;
mod heatmap;
mod history;
mod job_file;
mod live;
mod maintenance;
mod metrics;
mod oidc;
mod reads;
mod session;
mod snapshot;
mod writes;

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use plimsoll_present::AclResource;
use plimsoll_shared::api::{
    AllocPage, ChangeReport, CoverageReport, Credential, DrainReport, EventList, FindingsReport, FitReport,
    JobCoverage, JobFileReport, JobFileRequest, MaintenanceList, MaintenancePreview, MaintenanceReport, MoveReport,
    NodePage, OIDC_CALLBACK_PATH, OidcRedirect, OidcRequest, RunList, RunPage, RunStarted, SchedulerChangeResult,
    SchedulerPage, SearchResults, Session, Timeline,
};
use plimsoll_shared::chart::HeatmapParams;
use plimsoll_shared::domain::{
    MaintenanceCommand, MaintenanceRequest, NamedNode, Plan, Preflight, ReevaluationPreview, ReevaluationResult,
    SchedulerChange, Setting,
};
use plimsoll_shared::url::{
    CompareQuery, DrainQuery, EventsQuery, FitQuery, JobsQuery, MaintenanceQuery, MoveQuery, PlanQuery,
};
use serde_json::Value;

use super::app::App;
use super::caller::Permission;
use super::extract::ViewParams;
use super::openapi;
use super::parameters::Parameter;
use super::route::{Route, delete, get, post};

const SIGN_IN_BODY_LIMIT: usize = 4 << 10;
/// The body has the URL of a page.
const OIDC_BODY_LIMIT: usize = 64 << 10;

pub fn all() -> Vec<Route> {
    [read_routes(), history_routes(), write_routes(), maintenance_routes(), export_routes(), server_routes()]
        .into_iter()
        .flatten()
        .collect()
}

pub fn openapi_description(base_path: &str) -> Value {
    openapi::describe(&all(), base_path)
}

async fn openapi_json(State(app): State<Arc<App>>) -> Json<Value> {
    Json(openapi_description(&app.config.base_path))
}

fn read_routes() -> Vec<Route> {
    vec![
        get("/api/v1/findings", reads::findings, "What is wrong, and why").has_past().returns::<FindingsReport>(),
        get("/api/v1/scheduler", reads::scheduler, "The scheduler's settings, and the preview of a change")
            .parameters(Setting::CHANGEABLE.map(|setting| Parameter::one_of(setting.into_str(), &setting.choices())))
            .reads(AclResource::Scheduler)
            .has_past()
            .returns::<SchedulerPage>(),
        get("/api/v1/coverage", reads::coverage, "The coverage of every system job")
            .has_past()
            .returns::<CoverageReport>(),
        get("/api/v1/coverage/{namespace}/{job}", reads::job_coverage, "The coverage of one system job, node by node")
            .has_past()
            .returns::<JobCoverage>(),
        get("/api/v1/jobs/{namespace}/{job}", reads::job_fit, "Where one more allocation of a job would fit")
            .has_past()
            .returns::<FitReport>(),
        get("/api/v1/nodes/{name}", reads::node, "Every node with this name").has_past().returns::<NodePage>(),
        get("/api/v1/allocations/{id}", reads::alloc, "One allocation, with its placement scores")
            .reads(AclResource::Jobs)
            .has_past()
            .returns::<AllocPage>(),
        get(
            "/api/v1/allocations/{id}/move",
            reads::alloc_move,
            "Where an allocation can go, and the plan that moves it",
        )
        .query::<MoveQuery>()
        .returns::<MoveReport>(),
        get("/api/v1/search", reads::search, "Search for nodes, jobs and allocations by name")
            .query::<reads::SearchParams>()
            .reads(AclResource::Jobs)
            .has_past()
            .returns::<SearchResults>(),
        get("/api/v1/fit", reads::size_fit, "Where an allocation of a given size would fit")
            .query::<FitQuery>()
            .has_past()
            .returns::<FitReport>(),
        get("/api/v1/what-if", reads::what_if, "What would happen if some nodes were lost, or added")
            .query::<DrainQuery>()
            .has_past()
            .returns::<DrainReport>(),
        post("/api/v1/what-if/job", job_file::what_if, "Whether a job file would fit, or would cover every node")
            .requires(Permission::Viewer)
            .gives_operators_more()
            .query::<DrainQuery>()
            .accepts::<JobFileRequest>()
            .body_limit(job_file::BODY_LIMIT)
            .returns::<JobFileReport>(),
        get("/api/v1/evaluation", reads::evaluation, "Preview a new evaluation of system jobs")
            .query::<reads::EvaluationParams>()
            .returns::<ReevaluationPreview>(),
        get("/api/v1/plan", reads::plan, "Make a rebalance plan, without changing anything")
            .gives_operators_more()
            .query::<PlanQuery>()
            .returns::<Plan>(),
        get("/api/v1/runs", reads::runs, "The latest runs, newest first")
            .reads(AclResource::Runs)
            .has_past()
            .returns::<RunList>(),
        get("/api/v1/runs/{id}", reads::run, "One run").reads(AclResource::Runs).has_past().returns::<RunPage>(),
        get("/api/v1/snapshot", snapshot::snapshot, "The cluster state, as a file for --snapshot")
            .has_past()
            .returns_media_type("application/json"),
    ]
}

fn history_routes() -> Vec<Route> {
    vec![
        get("/api/v1/events", history::events, "The events of the history, newest first")
            .query::<EventsQuery>()
            .has_past()
            .returns::<EventList>(),
        get("/api/v1/timeline", history::timeline, "Imbalance and coverage over time")
            .query::<history::TimelineParams>()
            .has_past()
            .returns::<Timeline>(),
        get("/api/v1/changes", history::changes, "The nodes and jobs that differ between two moments")
            .query::<CompareQuery>()
            .returns::<ChangeReport>(),
    ]
}

fn write_routes() -> Vec<Route> {
    vec![
        post("/api/v1/preflight", writes::preflight, "Run a plan's pre-flight checks, without changing anything")
            .query::<writes::RunParams>()
            .accepts::<Plan>()
            .returns::<Preflight>(),
        post("/api/v1/runs", writes::start_run, "Apply a plan")
            .query::<writes::RunParams>()
            .accepts::<Plan>()
            .returns::<RunStarted>()
            .status(201),
        post("/api/v1/runs/{id}/{order}", writes::command_run, "Tell a run to pause, resume, step or stop").status(202),
        post("/api/v1/evaluation", writes::reevaluate, "Evaluate system jobs again, as previewed")
            .accepts::<ReevaluationPreview>()
            .returns::<ReevaluationResult>(),
        post("/api/v1/scheduler", writes::configure_scheduler, "Change the scheduler's settings, as previewed")
            .query::<writes::DryRunParams>()
            .accepts::<SchedulerChange>()
            .returns::<SchedulerChangeResult>(),
    ]
}

fn maintenance_routes() -> Vec<Route> {
    vec![
        get("/api/v1/maintenance-preview", maintenance::preview, "Preview a drain or a rolling maintenance")
            .query::<MaintenanceQuery>()
            .returns::<MaintenancePreview>(),
        post(
            "/api/v1/maintenance-preflight",
            maintenance::preflight,
            "Run a maintenance's pre-flight checks, without changing anything",
        )
        .accepts::<MaintenanceRequest>()
        .returns::<Preflight>(),
        get("/api/v1/maintenance", maintenance::list, "The latest drains and maintenances, newest first")
            .has_past()
            .returns::<MaintenanceList>(),
        post("/api/v1/maintenance", maintenance::start, "Start a drain or a rolling maintenance, as previewed")
            .accepts::<MaintenanceRequest>()
            .returns::<RunStarted>()
            .status(201),
        get("/api/v1/maintenance/{id}", maintenance::report, "One drain or maintenance")
            .has_past()
            .returns::<MaintenanceReport>(),
        post(
            "/api/v1/maintenance/{id}",
            maintenance::command,
            "Pause, resume or stop a maintenance, or say that a node is done or skipped",
        )
        .accepts::<MaintenanceCommand>()
        .status(202),
        post("/api/v1/nodes/{name}/return", maintenance::return_to_service, "Make a drained node eligible again")
            .returns::<NamedNode>(),
    ]
}

fn export_routes() -> Vec<Route> {
    vec![
        get("/heatmap.svg", heatmap::svg, "The heatmap as an image")
            .query::<HeatmapParams>()
            .query::<heatmap::ImageParams>()
            .lenient()
            .has_past()
            .returns_media_type("image/svg+xml"),
        get("/heatmap.csv", heatmap::csv, "The heatmap as a table")
            .query::<HeatmapParams>()
            .has_past()
            .returns_media_type("text/csv"),
        get("/jobs.csv", csv::jobs, "Every job as a table")
            .query::<JobsQuery>()
            .reads(AclResource::Jobs)
            .has_past()
            .returns_media_type("text/csv"),
        get("/badge/{namespace}/{*file}", badge::badge, "A badge with one job's coverage. The file is JOB.svg")
            .requires(Permission::Badge)
            .lenient()
            .has_past()
            .returns_media_type("image/svg+xml"),
        get("/metrics", metrics::metrics, "Metrics for Prometheus")
            .requires(Permission::Metrics)
            .lenient()
            .returns_media_type("text/plain"),
    ]
}

fn server_routes() -> Vec<Route> {
    vec![
        get("/api/v1/session", session::current, "Who is signed in")
            .requires(Permission::OptionalSignIn)
            .returns::<Session>(),
        post("/api/v1/session", session::sign_in, "Sign in, and get a cookie")
            .requires(Permission::Public)
            .accepts::<Credential>()
            .body_limit(SIGN_IN_BODY_LIMIT)
            .status(204),
        delete("/api/v1/session", session::sign_out, "Sign out").requires(Permission::Public).status(204),
        post("/api/v1/session/oidc", oidc::begin, "Begin a single sign-on in a browser")
            .requires(Permission::Public)
            .accepts::<OidcRequest>()
            .body_limit(OIDC_BODY_LIMIT)
            .returns::<OidcRedirect>(),
        get(OIDC_CALLBACK_PATH, oidc::callback, "Finish a single sign-on, and return to the page where it began")
            .requires(Permission::Public)
            .query::<oidc::CallbackParams>()
            .lenient()
            .status(303),
        get("/api/v1/view", live::poll, "A page's data. Its format changes between builds, so do not depend on it")
            .requires(Permission::OptionalSignIn)
            .query::<ViewParams>()
            .returns_media_type("application/json"),
        get("/api/v1/live", live::socket, "A page's data, with live updates over a WebSocket")
            .requires(Permission::OptionalSignIn)
            .query::<ViewParams>()
            .query::<live::SocketParams>()
            .status(101),
        get("/api/v1/openapi.json", openapi_json, "This description")
            .requires(Permission::Public)
            .returns_media_type("application/json"),
        get("/healthz", "ok\n", "Whether the process is running")
            .requires(Permission::Public)
            .lenient()
            .returns_media_type("text/plain"),
        get("/readyz", reads::ready, "Whether the server has read its own region")
            .requires(Permission::Public)
            .lenient()
            .returns_media_type("text/plain"),
    ]
}

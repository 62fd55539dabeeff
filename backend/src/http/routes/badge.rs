//! `/badge/{namespace}/{job}.svg`: one job's coverage, for a wiki or a runbook.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_engine::state::RegionState;
use plimsoll_present::{NodeListing, Presenter};
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::printable;

use crate::http::App;
use crate::http::auth::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::link;
use crate::http::workers::Pool;

/// In pixels, for a monospace font of 11.
const CHAR_WIDTH: usize = 7;
const PADDING: usize = 7;
const MAX_NAME_LENGTH: usize = 48;

pub async fn badge(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    uri: Uri,
    path: Result<Path<(String, String)>, PathRejection>,
) -> ApiResult<impl IntoResponse> {
    let Path((namespace, file)) = path?;
    let job = file.strip_suffix(".svg");
    let job = job.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "a badge is at /badge/NAMESPACE/JOB.svg"))?;
    let key = JobKey::new(&namespace, job);
    let situation = app.regions.get(link(&uri).region.as_deref()).map(|served| served.region.state());
    let (status, svg) = app
        .run_blocking(Pool::Views, move |app| {
            let situation = situation.unwrap_or_default();
            let situation = audience.restrict(&situation);
            let presenter = Presenter::new(&situation, &audience, &app.plan_options);
            let (status, tone, text) = match audience.role {
                Role::Unauthenticated => (StatusCode::UNAUTHORIZED, Status::Unknown, "sign in".to_owned()),
                _ if !audience.reads.nodes => running(presenter, &key),
                _ => verdict(&situation, presenter, &key),
            };
            (status, draw(&key.to_string(), &text, tone))
        })
        .await?;
    Ok((status, [(header::CONTENT_TYPE, "image/svg+xml")], svg))
}

/// An image has no banner, so whatever is wrong with the picture goes into its words.
fn verdict(situation: &RegionState, presenter: Option<Presenter>, key: &JobKey) -> (StatusCode, Status, String) {
    let unknown = |status| (status, Status::Unknown, "unknown".to_owned());
    let Some(presenter) = presenter else { return unknown(StatusCode::OK) };
    let Ok(job) = presenter.job_coverage(key, NodeListing::None) else {
        return match presenter.job(key) {
            _ if !presenter.is_complete() => unknown(StatusCode::OK),
            Ok(job) if job.stopped => (StatusCode::OK, Status::Warning, "stopped".to_owned()),
            Ok(_) => unknown(StatusCode::OK),
            Err(_) => unknown(StatusCode::NOT_FOUND),
        };
    };
    let (tone, text) = match situation.sync_status {
        SyncStatus::Connecting | SyncStatus::Unreachable { .. } => {
            (Status::Unknown, format!("stale: {}", job.headline))
        }
        SyncStatus::Snapshot { .. } => (Status::Unknown, format!("snapshot: {}", job.headline)),
        _ if job.tone == Status::Unknown => (job.tone, format!("unknown: {}", job.headline)),
        _ => (job.tone, job.headline),
    };
    (StatusCode::OK, tone, text)
}

/// Without nodes there is no coverage, only a count of the job's own allocations.
fn running(presenter: Option<Presenter>, key: &JobKey) -> (StatusCode, Status, String) {
    let (status, text) = match presenter.filter(Presenter::is_complete).map(|it| it.running_allocations(key)) {
        Some(Ok(running)) => (StatusCode::OK, format!("{running} running")),
        Some(Err(_)) => (StatusCode::NOT_FOUND, "unknown".to_owned()),
        None => (StatusCode::OK, "unknown".to_owned()),
    };
    (status, Status::Unknown, text)
}

fn draw(name: &str, text: &str, tone: Status) -> String {
    let colour = match tone {
        Status::Bad => "#c62828",
        Status::Warning => "#946200",
        Status::Busy => "#1f62c4",
        Status::Good => "#1b7a3d",
        Status::Unknown | Status::Neutral => "#6b7280",
    };
    let cut = name.char_indices().nth(MAX_NAME_LENGTH).map(|(end, _)| format!("{}…", &name[..end]));
    let shown = cut.as_deref().unwrap_or(name);
    let [left, right] = [shown, text].map(|part| part.chars().count() * CHAR_WIDTH + 2 * PADDING);
    let label = |x: usize, width: usize, words: &str| {
        let x = x + PADDING;
        let length = width - 2 * PADDING;
        let words = escape_xml(words);
        format!(r#"<text x="{x}" y="14" textLength="{length}" lengthAdjust="spacingAndGlyphs">{words}</text>"#)
    };
    let width = left + right;
    let title = escape_xml(&format!("{name}: {text}"));
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img" aria-label="{title}">
<title>{title}</title>
<clipPath id="round-{width}"><rect width="{width}" height="20" rx="4"/></clipPath>
<g clip-path="url(#round-{width})"><rect width="{left}" height="20" fill="#30363d"/><rect x="{left}" width="{right}" height="20" fill="{colour}"/></g>
<g fill="#fff" font-family="ui-monospace,Menlo,Consolas,monospace" font-size="11.5">{}{}</g>
</svg>
"##,
        label(0, left, shown),
        label(left, right, text)
    )
}

fn escape_xml(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

//! `GET /badge/{namespace}/{job}.svg`: draws one job's coverage as a badge, for a wiki or a runbook.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_present::badge::Badge;
use plimsoll_present::{parse_past_time, state_at};
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::printable;

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{Path, requested_region, requested_time};
use crate::http::workers::WorkerPool;

/// The width of one character of the badge's monospace font, in pixels.
const CHAR_WIDTH: usize = 7;
const PADDING: usize = 7;
const MAX_NAME_LENGTH: usize = 48;

pub async fn badge(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    uri: Uri,
    Path((namespace, file)): Path<(String, String)>,
) -> ApiResult<impl IntoResponse> {
    let job = file.strip_suffix(".svg").ok_or_else(|| ApiError::not_found("a badge is at /badge/NAMESPACE/JOB.svg"))?;
    let key = JobKey::new(&namespace, job);
    let name = key.to_string();
    // An unknown region or time has an empty state, for which the badge says "unknown".
    let region = app.regions.get(requested_region(&uri).as_deref());
    let live = region.map(|handle| handle.region.state()).unwrap_or_default();
    let at = requested_time(&uri).filter(|_| audience.role != Role::Unauthenticated);
    let at = at.map(|typed| parse_past_time("at", &typed, app.clock.now())).transpose()?;
    let badge = app.workers.run(if at.is_some() { WorkerPool::Past } else { WorkerPool::Views }, move |plan_options| {
        let state = at.map(|at| state_at(&live, at).unwrap_or_default()).unwrap_or(live);
        Badge::new(&state, &audience, plan_options, &key)
    });
    let badge = badge.await?;
    let status = match badge {
        Badge::SignInRequired => StatusCode::UNAUTHORIZED,
        Badge::JobNotFound => StatusCode::NOT_FOUND,
        Badge::Verdict { .. } => StatusCode::OK,
    };
    Ok((status, [(header::CONTENT_TYPE, "image/svg+xml")], draw(&name, badge.text(), badge.status())))
}

fn draw(name: &str, text: &str, status: Status) -> String {
    let colour = match status {
        Status::Bad => "#c62828",
        Status::Warning => "#946200",
        Status::Busy => "#1f62c4",
        Status::Good => "#1b7a3d",
        Status::Unknown | Status::Neutral => "#6b7280",
    };
    let truncated = name.char_indices().nth(MAX_NAME_LENGTH).map(|(end, _)| format!("{}…", &name[..end]));
    let shown = truncated.as_deref().unwrap_or(name);
    let [left, right] = [shown, text].map(|part| part.chars().count() * CHAR_WIDTH + 2 * PADDING);
    let label = |x: usize, width: usize, content: &str| {
        let x = x + PADDING;
        let length = width - 2 * PADDING;
        let content = escape_xml(content);
        format!(r#"<text x="{x}" y="14" textLength="{length}" lengthAdjust="spacingAndGlyphs">{content}</text>"#)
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

//! Serves the front end, which the build script embeds. The URLs of its files contain the build's hash, so browsers can
//! cache them forever.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::app::App;
use super::config::BUILD;
use super::headers::policy_with_frame_ancestors;

struct Asset {
    name: &'static str,
    content_type: &'static str,
    uncompressed: &'static [u8],
    /// The compressed versions, each with its `Content-Encoding`, smallest first.
    compressed: [(&'static str, &'static [u8]); 2],
}

macro_rules! assets {
    ($($name:literal => $content_type:literal,)*) => {&[$(Asset {
        name: $name,
        content_type: $content_type,
        uncompressed: include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
        compressed: [
            ("br", include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".br"))),
            ("gzip", include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".gz"))),
        ],
    }),*]};
}

static ASSETS: &[Asset] = assets! {
    "app.css" => "text/css; charset=utf-8",
    "app.js" => "text/javascript; charset=utf-8",
    "app_bg.wasm" => "application/wasm",
    "boot.js" => "text/javascript; charset=utf-8",
    "help.js" => "text/javascript; charset=utf-8",
    "icon.svg" => "image/svg+xml",
};

pub async fn file(Path((build, name)): Path<(String, String)>, request: HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name && build == BUILD) else {
        return (StatusCode::NOT_FOUND, "That file belongs to another build; reload the page.\n").into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    match asset.compressed.into_iter().find(|(encoding, _)| accepts_encoding(&request, encoding)) {
        Some((encoding, body)) => (headers, [(header::CONTENT_ENCODING, encoding)], body).into_response(),
        None => (headers, asset.uncompressed).into_response(),
    }
}

fn accepts_encoding(request: &HeaderMap, encoding: &str) -> bool {
    let listed = request.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    listed.flat_map(|value| value.split(',')).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case(encoding) && !is_refused
    })
}

/// Serves the HTML document, which is the same for every page. The front end then reads the URL and requests the view.
pub async fn page(State(app): State<Arc<App>>, uri: Uri) -> impl IntoResponse {
    let url = PageUrl::parse(uri.path_and_query().map_or("/", |path| path.as_str()));
    let status = match url.route {
        PageRoute::NotFound => StatusCode::NOT_FOUND,
        PageRoute::Invalid { .. } => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    };
    let origins = &app.config.frame_ancestors;
    let may_be_framed = url.embed && !origins.is_empty();
    let policy = may_be_framed.then(|| [(header::CONTENT_SECURITY_POLICY, policy_with_frame_ancestors(origins))]);
    let document = include_str!(concat!(env!("OUT_DIR"), "/index.html"));
    (status, policy, Html(with_asset_paths(document, &app)))
}

/// Serves a page of the manual. It is the same for everyone, and says nothing about the cluster.
pub async fn help(State(app): State<Arc<App>>, Path(topic): Path<String>) -> Response {
    static PAGES: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
        serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/help.json"))).unwrap_or_default()
    });
    match PAGES.get(&topic) {
        Some(page) => Html(with_asset_paths(page, &app)).into_response(),
        None => (StatusCode::NOT_FOUND, "The manual has no such page; start at /help/tour.\n").into_response(),
    }
}

fn with_asset_paths(document: &str, app: &App) -> String {
    document.replace("{build}", BUILD).replace("{base}", &app.config.base_path)
}

//! Serves the front end, which the build script embeds. The URLs of its files contain the build's hash, so browsers can
//! cache them forever.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use flate2::read::GzDecoder;
use plimsoll_runtime::tasks::blocking;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::app::App;
use super::config::BUILD;
use super::error::ApiError;
use super::headers::{accepts_encoding, policy_with_frame_ancestors};

struct Asset {
    name: &'static str,
    brotli: &'static [u8],
    gzip: &'static [u8],
}

/// The build script writes a call of this, with the name of each file.
macro_rules! assets {
    ($($name:literal),*) => {&[$(Asset {
        name: $name,
        brotli: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".br")),
        gzip: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".gz")),
    }),*]};
}

static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

impl Asset {
    fn content_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("wasm") => "application/wasm",
            _ => "application/octet-stream",
        }
    }
}

pub async fn file(Path((build, name)): Path<(String, String)>, request: HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name && build == BUILD) else {
        return (StatusCode::NOT_FOUND, "That file belongs to another build; reload the page.\n").into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type()),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    let smallest_first = [("br", asset.brotli), ("gzip", asset.gzip)];
    if let Some((encoding, body)) =
        smallest_first.into_iter().find(|(encoding, _)| accepts_encoding(&request, encoding))
    {
        return (headers, [(header::CONTENT_ENCODING, encoding)], body).into_response();
    }
    // Every browser accepts gzip, so the program is smaller without the plain files.
    let mut plain = Vec::new();
    blocking(|| GzDecoder::new(asset.gzip).read_to_end(&mut plain))
        .map(|_| (headers, plain))
        .map_err(ApiError::internal)
        .into_response()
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

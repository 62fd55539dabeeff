//! Keeps other sites out: their writes, their sockets, and their names rebound to our address.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::App;
use super::error::{ApiError, ApiResult};

/// Which names and which other sites are trusted.
pub struct Sites {
    pub hosts: Hosts,
    /// The origins that may frame an embedded page.
    pub framers: Vec<String>,
}

/// The names under which the server may be reached. `localhost` and IP addresses always may.
pub enum Hosts {
    Any,
    Only(Vec<String>),
}

impl Hosts {
    fn allow(&self, host: &str) -> bool {
        let Self::Only(names) = self else { return true };
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.iter().map(String::as_str).chain(["localhost"]).any(|known| known.eq_ignore_ascii_case(name))
        })
    }
}

pub async fn same_site_only(State(app): State<Arc<App>>, request: Request, next: Next) -> ApiResult<Response> {
    let headers = request.headers();
    let host = text(headers, header::HOST.as_str());
    if host.is_some_and(|host| !app.sites.hosts.allow(host)) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "this server does not answer to that name; add it with --allow-host",
        ));
    }
    let sensitive = !request.method().is_safe() || headers.contains_key(header::UPGRADE);
    if sensitive && !is_same_origin(headers, host) {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "a request from another site is refused; open Plimsoll's own page",
        ));
    }
    Ok(next.run(request).await)
}

/// A browser always names the origin of a write or a socket. What names none is a script.
fn is_same_origin(headers: &HeaderMap, host: Option<&str>) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, header::ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host),
        (None, None) => true,
    }
}

/// A value that is not text reads as empty, which no check accepts.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

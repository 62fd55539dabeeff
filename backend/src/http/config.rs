//! How browsers reach the server: its host names, its base path, and the proxies in front of it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use ipnet::IpNet;
use reqwest::Url;

use super::App;
use super::error::{ApiError, ApiResult};

#[derive(Default)]
pub struct ServerConfig {
    /// The path prefix. It is empty, or starts with a slash and does not end with one.
    pub base_path: String,
    pub public_url: Option<Url>,
    /// The server terminates TLS itself.
    pub has_tls: bool,
    /// The accepted host names, in addition to `localhost`, IP addresses and the host of the public URL.
    /// Each is in lower case, and may start with `*`.
    pub allowed_hosts: Vec<String>,
    /// The origins that may frame an embedded page.
    pub frame_ancestors: Vec<String>,
    /// The proxies whose `X-Forwarded-For` is trusted.
    pub trusted_proxies: Vec<IpNet>,
}

impl ServerConfig {
    pub(super) fn allows_host(&self, host: &str) -> bool {
        let public = self.public_url.as_ref().and_then(Url::host_str);
        let mut names = self.allowed_hosts.iter().map(String::as_str).chain(public).chain(["localhost"]);
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_end_matches('.').to_lowercase();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.any(|known| known.strip_prefix('*').map_or(known == name, |ending| name.ends_with(ending)))
        })
    }

    /// Whether `origin` is this server. `host` is the request's host, which a proxy may have changed.
    pub(super) fn is_own_origin(&self, origin: &str, host: Option<&str>) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
            || origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host)
    }

    pub(super) fn is_secure(&self, headers: &HeaderMap) -> bool {
        self.has_tls
            || self.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
            || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"))
    }

    /// Finds the client's address by walking `X-Forwarded-For` backwards for as long as the proxies are trusted.
    fn client_ip(&self, mut peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all("x-forwarded-for").into_iter().map(|line| line.to_str().unwrap_or_default());
        let mut hops = lines.flat_map(|line| line.split(',')).rev();
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&peer))
            && let Some(Ok(earlier)) = hops.next().map(|hop| hop.trim().parse())
        {
            peer = earlier;
        }
        peer
    }
}

/// The IP address of the client that made a request.
pub struct ClientIp(pub IpAddr);

impl<T: Send + Sync> FromRequestParts<(Arc<App>, T)> for ClientIp {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, (app, _): &(Arc<App>, T)) -> ApiResult<Self> {
        Self::from_request_parts(parts, app).await
    }
}

impl FromRequestParts<Arc<App>> for ClientIp {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        let socket = ConnectInfo::<SocketAddr>::from_request_parts(parts, app).await.map_err(ApiError::internal)?;
        Ok(Self(app.config.client_ip(socket.ip().to_canonical(), &parts.headers)))
    }
}

/// Removes the base path from a request's URI. A request without it is served too, because a proxy may have removed
/// it already, and health checks do not use it.
pub async fn strip_base_path(State(app): State<Arc<App>>, mut request: Request) -> Request {
    let address = request.uri().path_and_query().map_or("/", |address| address.as_str());
    let rest =
        address.strip_prefix(&app.config.base_path).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    let mut parts = request.uri().clone().into_parts();
    if let Some(rest) = rest.filter(|_| !app.config.base_path.is_empty()) {
        parts.path_and_query = format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok();
        if let Ok(uri) = parts.try_into() {
            *request.uri_mut() = uri;
        }
    }
    request
}

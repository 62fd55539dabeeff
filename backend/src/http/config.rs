//! How browsers reach the server: its host names, its base path, and the proxies in front of it.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use ipnet::IpNet;
use reqwest::Url;

/// The hash of the front end that is embedded in this binary.
pub const BUILD: &str = env!("PLIMSOLL_BUILD");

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
                || names
                    .any(|allowed| allowed.strip_prefix('*').map_or(allowed == name, |suffix| name.ends_with(suffix)))
        })
    }

    /// Whether `origin` is this server. `host` is the request's host, which a proxy may have changed.
    pub(super) fn is_own_origin(&self, origin: &str, host: Option<&str>) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin)
            || origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host)
    }

    /// The origin at which the caller has opened Plimsoll, and so the only one that has their cookies.
    pub(super) fn browser_origin(&self, headers: &HeaderMap) -> String {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let url = text(header::ORIGIN).and_then(|origin| Url::parse(origin).ok()).or_else(|| self.public_url.clone());
        let direct =
            || format!("http{}://{}", if self.has_tls { "s" } else { "" }, text(header::HOST).unwrap_or_default());
        url.map_or_else(direct, |url| url.origin().ascii_serialization())
    }

    /// Whether the browser uses HTTPS, so that cookies can be marked `Secure`.
    pub(super) fn is_secure(&self, headers: &HeaderMap) -> bool {
        self.has_tls
            || self.public_url.as_ref().is_some_and(|url| url.scheme() == "https")
            || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"))
    }

    /// Finds the client's address by walking `X-Forwarded-For` backwards for as long as the proxies are trusted.
    pub(super) fn client_ip(&self, mut peer: IpAddr, headers: &HeaderMap) -> IpAddr {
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

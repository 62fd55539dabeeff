//! The flags of `serve` that control where the server listens and who can reach it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use ipnet::IpNet;
use plimsoll_shared::url::{PageRoute, PageUrl};
use reqwest::Url;

use crate::http::{ServerConfig, Tls};

pub const DEFAULT_LISTEN: &str = "127.0.0.1:4680";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Viewers {
    /// Anyone who can reach the port sees everything
    Anyone,
    /// Each viewer signs in with a Nomad token, and sees only the jobs that the token can read
    Token,
}

#[derive(Args)]
#[command(next_help_heading = "Network and access")]
pub struct ListenArgs {
    /// The address and port to listen on
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_LISTEN)]
    listen: String,
    /// Who may view the cluster. Required with --public-url, or to listen on an address other than loopback
    #[arg(long, value_name = "WHO")]
    pub viewers: Option<Viewers>,
    /// The URL that browsers use, such as https://ops.example.com/plimsoll. Its path becomes the base path
    #[arg(long, value_name = "URL", value_parser = parse_public_url)]
    public_url: Option<Url>,
    /// Serve under this path, such as /plimsoll
    #[arg(long, value_name = "PATH", value_parser = parse_base_path)]
    base_path: Option<String>,
    /// Also accept this host name, such as *.example.com, or * for any. IP addresses, localhost and the host of
    /// --public-url are always accepted
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_host)]
    allow_host: Vec<String>,
    /// Let this origin, such as https://wiki.example.com, show pages with ?embed=1 in a frame
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',', value_parser = parse_origin)]
    allow_frame: Vec<String>,
    /// Trust X-Forwarded-For from this address or network, such as 10.0.0.0/8
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    trust_proxy: Vec<IpNet>,
    /// Serve HTTPS with this PEM certificate and its chain. The file is reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM key for --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How many open pages may get live updates at once. Further pages poll
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub max_streams: u16,
}

impl ListenArgs {
    pub fn server_config(&self) -> Result<ServerConfig> {
        let public_path = self.public_url.as_ref().map(|url| parse_base_path(url.path())).transpose()?;
        let public_path = public_path.filter(|path| !path.is_empty());
        ensure!(
            public_path.as_ref().zip(self.base_path.as_ref()).is_none_or(|(public, base)| public == base),
            "--base-path is not the path of --public-url; leave --base-path out"
        );
        Ok(ServerConfig {
            base_path: public_path.or(self.base_path.clone()).unwrap_or_default(),
            public_url: self.public_url.clone(),
            has_tls: self.tls_cert.is_some(),
            allowed_hosts: self.allow_host.clone(),
            frame_ancestors: self.allow_frame.clone(),
            trusted_proxies: self.trust_proxy.clone(),
        })
    }

    pub async fn tls(&self) -> Result<Option<Tls>> {
        let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) else { return Ok(None) };
        Tls::load(certificate, key).await.map(Some)
    }

    pub async fn bind(&self) -> Result<TcpListener> {
        let error_message = || format!("cannot listen on {}; choose another HOST:PORT with --listen", self.listen);
        let addresses: Vec<_> =
            tokio::net::lookup_host(self.listen.trim()).await.with_context(error_message)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        ensure!(
            self.viewers.is_some() || is_local,
            "on {}, anyone who reaches the port could see the cluster; \
             pass --viewers anyone if you intend that, or --viewers token to have people sign in",
            self.listen
        );
        ensure!(
            self.viewers.is_some() || self.public_url.is_none(),
            "with --public-url, anyone who reaches the proxy could see the cluster; \
             pass --viewers anyone if you intend that, or --viewers token to have people sign in"
        );
        let is_secure = self.tls_cert.is_some() || self.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        if !is_local && !is_secure {
            tracing::warn!("sign-ins cross the network unencrypted; pass --tls-cert, or an https:// --public-url");
        }
        Ok(tokio::net::TcpListener::bind(&addresses[..]).await.with_context(error_message)?.into_std()?)
    }
}

/// Returns the server's direct URL and its public URL. Neither ends in a slash.
pub fn server_urls(mut socket: SocketAddr, config: &ServerConfig) -> (String, String) {
    if socket.ip().is_unspecified() {
        socket.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let direct = format!("http{}://{socket}{}", if config.has_tls { "s" } else { "" }, config.base_path);
    let public = config.public_url.as_ref().map(|url| url.origin().ascii_serialization() + &config.base_path);
    (direct.clone(), public.unwrap_or(direct))
}

pub fn parse_http_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn parse_public_url(text: &str) -> Result<Url> {
    let url = parse_http_url(text).context("it should look like https://ops.example.com/plimsoll")?;
    parse_base_path(url.path()).map(|_| url)
}

/// Parses a base path. It is written into pages and cookies without escaping, so only safe characters are allowed.
fn parse_base_path(text: &str) -> Result<String> {
    let segments: Vec<_> = text.trim().split('/').filter(|segment| !segment.is_empty()).collect();
    let is_safe = |segment: &&str| {
        !segment.starts_with('.') && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
    };
    ensure!(segments.iter().all(is_safe), "its path should look like /plimsoll, with only letters, digits and -._~");
    if let Some(first) = segments.first() {
        let is_reserved = ["api", "assets", "badge", "jobs", "nodes", "allocations", "metrics", "healthz", "readyz"]
            .contains(first)
            || PageUrl::parse(first).route != PageRoute::NotFound;
        ensure!(!is_reserved, "/{first} is one of Plimsoll's own paths; choose another, such as /plimsoll");
    }
    Ok(segments.iter().map(|segment| format!("/{segment}")).collect())
}

/// Parses a host name. A pasted scheme, port or path is dropped.
fn parse_host(text: &str) -> Result<String> {
    let url = parse_http_url(text).or_else(|| parse_http_url(&format!("http://{}", text.trim())));
    let name = url.and_then(|url| url.host_str().map(str::to_owned));
    name.filter(|name| name == "*" || !name.trim_start_matches("*.").contains('*'))
        .context("it should look like plimsoll.example.com or *.example.com")
}

fn parse_origin(text: &str) -> Result<String> {
    let origin = parse_http_url(text).map(|url| url.origin().ascii_serialization());
    // Other characters could end the list in the Content-Security-Policy header and start another directive.
    let is_safe = |origin: &String| origin.chars().all(|c| c.is_ascii_alphanumeric() || "-._:/[]*".contains(c));
    origin.filter(is_safe).context("it should look like https://wiki.example.com")
}

fn parse_network(text: &str) -> Result<IpNet> {
    let text = text.trim();
    (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
        .context("it should look like 10.0.0.0/8 or 10.0.0.1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allow_frame_accepts_only_an_origin() {
        assert_eq!(parse_origin("https://Wiki.example:443/spaces/ops?a=b").unwrap(), "https://wiki.example");
        assert!(
            ["*", "wiki.example", "https://a;script-src", "data:text/html,"]
                .iter()
                .all(|text| parse_origin(text).is_err())
        );
    }

    #[test]
    fn base_paths_and_hosts_are_normalized() {
        assert_eq!(
            ["", "/", "ops", "/ops/plimsoll/ "].map(|text| parse_base_path(text).unwrap()),
            ["", "", "/ops", "/ops/plimsoll"]
        );
        assert!(
            ["/a\"b", "/a;b", "/..", "/a b", "/api", "/coverage/x"].iter().all(|text| parse_base_path(text).is_err())
        );
        assert_eq!(
            ["*", "A.example:8443", "https://b.example/x"].map(|text| parse_host(text).unwrap()),
            ["*", "a.example", "b.example"]
        );
    }
}

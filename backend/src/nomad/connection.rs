//! The `NOMAD_*` variables, read as the `nomad` command reads them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity, Url, redirect};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";

/// Not `Debug`: it holds credentials.
pub struct Connection {
    pub(super) http: reqwest::Client,
    /// Without path or credentials.
    pub(super) base: Url,
    /// The address as a message shows it.
    address: String,
    pub(super) basic_auth: Option<(String, Option<String>)>,
    pub(super) region: Option<String>,
}

impl Connection {
    pub fn from_env() -> Result<Self> {
        Self::new(|name| std::env::var(name).ok())
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn new(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let var = |name: &str| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
            .default_headers(token_header(var("NOMAD_TOKEN"))?)
            .connect_timeout(Duration::from_secs(5))
            // An agent allows 100 connections from one address, idle ones included.
            .pool_max_idle_per_host(16)
            // A redirect would carry the token to wherever it points.
            .redirect(redirect::Policy::none());

        let given = var("NOMAD_ADDR").unwrap_or_else(|| DEFAULT_ADDRESS.to_owned());
        let socket = given.strip_prefix("unix://");
        let url = parse_address(if socket.is_some() { "http://127.0.0.1" } else { &given })?;
        let mut base = Url::parse(&url.origin().ascii_serialization())?;
        let address = socket.map_or_else(|| base.origin().ascii_serialization(), |_| given.clone());
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        if host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()) {
            builder = builder.no_proxy();
        }
        if let Some(path) = socket {
            builder = builder.unix_socket(Path::new(path));
        }
        if base.scheme() == "https" {
            builder = tls(builder, &var)?;
            if let Some(name) = var("NOMAD_TLS_SERVER_NAME") {
                base.set_host(Some(&name)).context("NOMAD_TLS_SERVER_NAME is not a host name")?;
                builder = builder.dns_resolver(Always(host)).no_proxy();
            }
        } else {
            // Spares a host without system certificates from needing them.
            builder = builder.tls_certs_only([]);
        }

        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (!url.username().is_empty()).then(|| (decoded(url.username()), url.password().map(decoded)));
        let basic_auth = in_url.or(var("NOMAD_HTTP_AUTH").map(|pair| match pair.split_once(':') {
            Some((user, password)) => (user.to_owned(), Some(password.to_owned())),
            None => (pair, None),
        }));
        let http =
            builder.build().context("cannot set up TLS; check NOMAD_CACERT, NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY")?;
        Ok(Self { http, base, address, basic_auth, region: var("NOMAD_REGION") })
    }
}

/// The value is left out of each message, since it may hold a password.
fn parse_address(given: &str) -> Result<Url> {
    let example = "it should look like https://nomad.example.com:4646";
    let url = if given.contains("://") { Url::parse(given) } else { Url::parse(&format!("http://{given}")) };
    let url = url.or_else(|error| bail!("NOMAD_ADDR is not an address ({error}); {example}"))?;
    ensure!(matches!(url.scheme(), "http" | "https"), "NOMAD_ADDR must start with http://, https:// or unix://");
    Ok(url)
}

fn token_header(token: Option<String>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if let Some(token) = token {
        let mut value = HeaderValue::from_str(&token).context("NOMAD_TOKEN holds characters that no token has")?;
        value.set_sensitive(true);
        headers.insert("X-Nomad-Token", value);
    }
    Ok(headers)
}

fn tls(mut builder: ClientBuilder, var: &impl Fn(&str) -> Option<String>) -> Result<ClientBuilder> {
    if let Some((name, path)) = ["NOMAD_CACERT", "NOMAD_CAPATH"].into_iter().find_map(|name| Some((name, var(name)?))) {
        let pem = read_all(Path::new(&path), 8).with_context(|| format!("cannot read {path}; check {name}"))?;
        let roots = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(!roots.is_empty(), "{path} holds no PEM certificate; check {name}");
        builder = builder.tls_certs_only(roots);
    }
    match (var("NOMAD_CLIENT_CERT"), var("NOMAD_CLIENT_KEY")) {
        (None, None) => {}
        (Some(certificate), Some(key)) => {
            let read = |name, path| fs::read(path).with_context(|| format!("cannot read {path}; check {name}"));
            let pem = [read("NOMAD_CLIENT_CERT", &certificate)?, read("NOMAD_CLIENT_KEY", &key)?].join(&b'\n');
            let identity = Identity::from_pem(&pem).ok();
            builder = builder.identity(
                identity.context("NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY must name a PEM certificate and its key")?,
            );
        }
        _ => bail!("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither"),
    }
    let skip = matches!(var("NOMAD_SKIP_VERIFY").as_deref(), Some("1" | "t" | "T" | "true" | "TRUE" | "True"));
    Ok(builder.tls_danger_accept_invalid_certs(skip))
}

/// A file, or every file under a folder.
fn read_all(path: &Path, depth: u8) -> std::io::Result<Vec<u8>> {
    if !path.is_dir() || depth == 0 {
        return fs::read(path);
    }
    let files = fs::read_dir(path)?.map(|entry| read_all(&entry?.path(), depth - 1));
    Ok(files.collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}

/// Resolves every name to one host, so that the URL can carry the name that the certificate has.
struct Always(String);

impl Resolve for Always {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connect(vars: &[(&str, &str)]) -> Result<Connection> {
        Connection::new(|name| vars.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned()))
    }

    #[test]
    fn an_address_is_taken_as_people_type_it() {
        for typed in ["127.0.0.1:14646", "http://127.0.0.1:14646/ui/jobs\n", "http://me:p%40ss@127.0.0.1:14646/"] {
            assert_eq!(connect(&[("NOMAD_ADDR", typed)]).unwrap().address, "http://127.0.0.1:14646");
        }
        assert_eq!(connect(&[("NOMAD_ADDR", "")]).unwrap().address, DEFAULT_ADDRESS);
    }

    #[test]
    fn credentials_in_the_address_win() {
        let vars = [("NOMAD_ADDR", "http://me:p%40ss@127.0.0.1:1"), ("NOMAD_HTTP_AUTH", "you:a:b")];
        assert_eq!(connect(&vars).unwrap().basic_auth, Some(("me".into(), Some("p@ss".into()))));
        assert_eq!(connect(&vars[1..]).unwrap().basic_auth, Some(("you".into(), Some("a:b".into()))));
    }

    #[test]
    fn a_bad_setting_is_named_and_no_secret_is_echoed() {
        let cases = [
            ("NOMAD_ADDR", "http://me:hunter2@127.0.0.1:port"),
            ("NOMAD_ADDR", "ftp://127.0.0.1"),
            ("NOMAD_TOKEN", "hunter2\nmore"),
            ("NOMAD_CACERT", "/no/such/file"),
            ("NOMAD_CACERT", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")),
            ("NOMAD_CLIENT_KEY", "key.pem"),
        ];
        for (name, value) in cases {
            let error = connect(&[(name, value), ("NOMAD_ADDR", "https://127.0.0.1:1")]).err().unwrap();
            let message = format!("{error:#}");
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }
}

//! Builds HTTP clients from the `NOMAD_*` or `CONSUL_*` environment variables, which are read as the `nomad` and
//! `consul` commands read them. The clients are rebuilt when a token file or certificate changes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_shared::text;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderValue;
use reqwest::{Url, redirect};
use tokio::time::Instant;

use crate::address::{AgentAddress, BasicAuth};
use crate::credentials::{CredentialSources, Credentials, unquoted};
use crate::env_names::{CONSUL, EnvNames, NOMAD};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
/// The first request after this interval reads the token and certificate files again.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// The addresses and credentials for Nomad or Consul. It does not implement `Debug`, because of the credentials.
pub struct Connection {
    /// There is always at least one address.
    pub(crate) addresses: Vec<AgentAddress>,
    pub(crate) region: Option<String>,
    server_name: Option<String>,
    sources: CredentialSources,
    current: Mutex<ReloadState>,
}

struct ReloadState {
    clients: Arc<HttpClients>,
    read_at: Instant,
    /// Why the last reload failed. It is kept so that the same error is logged only once.
    last_error: Option<String>,
}

/// One HTTP client and base URL for each address, all built from the same credentials.
pub(crate) struct HttpClients {
    pub per_address: Vec<(reqwest::Client, Url)>,
    credentials: Credentials,
    pub reloads: usize,
}

impl HttpClients {
    pub fn token(&self) -> Option<&HeaderValue> {
        self.credentials.token.as_ref()
    }
}

impl Connection {
    pub fn from_env() -> Result<Self> {
        Self::new(|name| std::env::var(name).ok())
    }

    pub fn new(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let var = |name: &str| clean_env_value(lookup(name));
        let expects_tls = [NOMAD.ca_file, NOMAD.ca_dir, NOMAD.client_certificate, NOMAD.server_name]
            .iter()
            .any(|name| var(name).is_some());
        let secrets = var("NOMAD_SECRETS_DIR").map(PathBuf::from);
        let task_api = || {
            let socket = secrets.as_ref()?.join("api.sock");
            socket.exists().then(|| format!("unix://{}", socket.display()))
        };
        let address_list = var(NOMAD.address).or_else(|| var("NOMAD_UNIX_ADDR")).or_else(task_api);
        let (addresses, mut sources) =
            read_settings(address_list.as_deref().unwrap_or(DEFAULT_ADDRESS), expects_tls, &var, &NOMAD)?;
        if let Some(secrets_dir) = &secrets {
            sources.fall_back_on_workload_identity(secrets_dir);
        }
        sources.skip_verify = parse_bool(var("NOMAD_SKIP_VERIFY")) == Some(true);
        Self::open(addresses, sources, var("NOMAD_REGION"), var(NOMAD.server_name))
    }

    /// Returns `None` unless `CONSUL_HTTP_ADDR` is set. There is no default address, because Consul is optional.
    pub(crate) fn for_consul(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let var = |name: &str| clean_env_value(lookup(name));
        let Some(address_list) = var(CONSUL.address) else { return Ok(None) };
        let (addresses, mut sources) =
            read_settings(&address_list, parse_bool(var("CONSUL_HTTP_SSL")) == Some(true), &var, &CONSUL)?;
        sources.skip_verify = parse_bool(var("CONSUL_HTTP_SSL_VERIFY")) == Some(false);
        Self::open(addresses, sources, None, var(CONSUL.server_name)).map(Some)
    }

    fn open(
        addresses: Vec<AgentAddress>,
        sources: CredentialSources,
        region: Option<String>,
        server_name: Option<String>,
    ) -> Result<Self> {
        let clients = Arc::new(build_http_clients(&addresses, server_name.as_deref(), &sources, sources.read()?, 0)?);
        let current = Mutex::new(ReloadState { clients, read_at: Instant::now(), last_error: None });
        Ok(Self { addresses, region, server_name, sources, current })
    }

    /// Returns the first address.
    pub fn address(&self) -> &str {
        &self.addresses[0].display
    }

    /// Returns the HTTP clients, after reloading the credentials if that is due. If the reload fails, the old clients
    /// stay in use: during a renewal, the new certificate may briefly be on disk next to the old key.
    pub(crate) fn http_clients(&self) -> Arc<HttpClients> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.read_at.elapsed() >= RELOAD_INTERVAL {
            current.read_at = Instant::now();
            let reload_error = self.reload(&mut current.clients).err().map(|error| format!("{error:#}"));
            if let Some(cause) = reload_error.as_ref().filter(|_| reload_error != current.last_error) {
                tracing::warn!("cannot reload the credentials, so the previous ones stay in use: {cause}");
            }
            current.last_error = reload_error;
        }
        current.clients.clone()
    }

    fn reload(&self, clients: &mut Arc<HttpClients>) -> Result<()> {
        let credentials = self.sources.read()?;
        if credentials != clients.credentials {
            let name = self.server_name.as_deref();
            *clients =
                Arc::new(build_http_clients(&self.addresses, name, &self.sources, credentials, clients.reloads + 1)?);
            tracing::info!("picked up renewed credentials for {}", text::capitalised(self.sources.names.product));
        }
        Ok(())
    }
}

/// Removes surrounding spaces and quotes. An empty value counts as unset.
pub(crate) fn clean_env_value(value: Option<String>) -> Option<String> {
    value.as_deref().map(unquoted).filter(|value| !value.is_empty()).map(str::to_owned)
}

fn parse_bool(value: Option<String>) -> Option<bool> {
    plimsoll_cluster::model::parse_go_bool(&value?)
}

/// Parses the addresses and locates the credentials. `expects_tls` chooses the scheme for an address that has none.
fn read_settings(
    address_list: &str,
    expects_tls: bool,
    var: &impl Fn(&str) -> Option<String>,
    names: &'static EnvNames,
) -> Result<(Vec<AgentAddress>, CredentialSources)> {
    let mut addresses = AgentAddress::parse_list(address_list, if expects_tls { "https" } else { "http" }, names)?;
    for address in &mut addresses {
        address.basic_auth = address.basic_auth.take().or(var(names.basic_auth).as_deref().map(parse_basic_auth));
    }
    let sources = CredentialSources::new(var, names, addresses.iter().any(|address| address.base.scheme() == "https"))?;
    Ok((addresses, sources))
}

fn build_http_clients(
    addresses: &[AgentAddress],
    server_name: Option<&str>,
    sources: &CredentialSources,
    credentials: Credentials,
    reloads: usize,
) -> Result<HttpClients> {
    let EnvNames { server_name: variable, ca_file, client_certificate, client_key, .. } = sources.names;
    let build_client = |address: &AgentAddress| {
        let mut base = address.base.clone();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("plimsoll/", env!("CARGO_PKG_VERSION")))
            .http1_only()
            .connect_timeout(Duration::from_secs(5))
            // An agent allows 100 connections from one IP address, including idle ones.
            .pool_max_idle_per_host(16)
            // Following a redirect would send the token to another host.
            .redirect(redirect::Policy::none());
        if address.is_loopback() {
            builder = builder.no_proxy();
        }
        if let Some(path) = &address.socket {
            builder = builder.unix_socket(path.as_path());
        }
        if base.scheme() == "https" {
            builder = sources.configure_tls(builder, &credentials)?;
            if let Some(name) = server_name {
                base.set_host(Some(name)).with_context(|| format!("{variable} is not a host name"))?;
                builder = builder.dns_resolver(FixedHostResolver(address.host().to_owned())).no_proxy();
            }
        } else {
            // Plain HTTP must work on a host that has no system certificates.
            builder = builder.tls_certs_only([]);
        }
        let advice = format!("cannot set up TLS; check {ca_file}, {client_certificate} and {client_key}");
        anyhow::Ok((builder.build().context(advice)?, base))
    };
    Ok(HttpClients { per_address: addresses.iter().map(build_client).collect::<Result<_>>()?, credentials, reloads })
}

fn parse_basic_auth(pair: &str) -> BasicAuth {
    pair.split_once(':')
        .map_or((pair.to_owned(), None), |(user, password)| (user.to_owned(), Some(password.to_owned())))
}

/// Resolves every name to one host, so that the URL can use the TLS server name instead of the real host name.
struct FixedHostResolver(String);

impl Resolve for FixedHostResolver {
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
    fn the_address_and_its_scheme_have_defaults() {
        let address = |vars| connect(vars).unwrap().address().to_owned();
        assert_eq!(address(&[("NOMAD_ADDR", "")]), DEFAULT_ADDRESS);
        assert_eq!(address(&[("NOMAD_ADDR", "\"127.0.0.1:1\"\n")]), "http://127.0.0.1:1");
        assert_eq!(address(&[("NOMAD_UNIX_ADDR", "unix:///a.sock")]), "unix:///a.sock");
        let secured = [("NOMAD_ADDR", "127.0.0.1:1"), ("NOMAD_TLS_SERVER_NAME", "a"), ("NOMAD_SKIP_VERIFY", "1")];
        assert_eq!(address(&secured), "https://127.0.0.1:1");
    }

    #[test]
    fn credentials_in_the_address_override_nomad_http_auth() {
        let vars = [("NOMAD_ADDR", "http://me:p%40ss@127.0.0.1:1,127.0.0.1:2"), ("NOMAD_HTTP_AUTH", "you:a:b")];
        let pairs: Vec<_> =
            connect(&vars).unwrap().addresses.into_iter().filter_map(|address| address.basic_auth).collect();
        assert_eq!(pairs, [("me".into(), Some("p@ss".into())), ("you".into(), Some("a:b".into()))]);
    }

    #[test]
    fn an_error_names_the_bad_variable_and_prints_no_secret() {
        let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        let cases = [
            ("NOMAD_ADDR", "http://me:hunter2@127.0.0.1:port"),
            ("NOMAD_ADDR", "http://me:hunter2,more@127.0.0.1"),
            ("NOMAD_ADDR", "ftp://127.0.0.1"),
            ("NOMAD_ADDR", " , "),
            ("NOMAD_TOKEN", "hunter2\nmore"),
            ("NOMAD_TOKEN_FILE", "hunter2"),
            ("NOMAD_TOKEN_FILE", manifest),
            ("NOMAD_CACERT", "/no/such/file"),
            ("NOMAD_CACERT", manifest),
            ("NOMAD_CLIENT_KEY", "key.pem"),
        ];
        for (name, value) in cases {
            let error = connect(&[(name, value), ("NOMAD_ADDR", "https://127.0.0.1:1")]).err().unwrap();
            let message = format!("{error:#}");
            assert!(message.contains(name) && !message.contains("hunter2"), "{message}");
        }
    }
}

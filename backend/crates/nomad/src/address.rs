//! Parses `NOMAD_ADDR` and `CONSUL_HTTP_ADDR`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::env_names::EnvNames;

pub type BasicAuth = (String, Option<String>);

/// The address of one agent. It does not implement `Debug`, because it can contain a password.
pub struct AgentAddress {
    /// The URL without path or credentials.
    pub base: Url,
    pub socket: Option<PathBuf>,
    pub basic_auth: Option<BasicAuth>,
    /// The address as it appears in messages.
    pub display: String,
}

impl AgentAddress {
    /// Parses addresses separated by commas or spaces. `scheme` is the default for an address that has none.
    pub fn parse_list(input: &str, scheme: &str, names: &EnvNames) -> Result<Vec<Self>> {
        let EnvNames { address: variable, product, port, .. } = names;
        // The path of a Unix socket can contain spaces.
        let is_separator =
            |character: char| character == ',' || (character.is_whitespace() && !input.starts_with("unix:"));
        let parts = input.split(is_separator).map(str::trim).filter(|part| !part.is_empty());
        let addresses = parts.map(|part| Self::parse(part, scheme, names)).collect::<Result<Vec<_>>>()?;
        ensure!(
            !addresses.is_empty(),
            "{variable} contains no address; it should look like https://{product}.example.com:{port}"
        );
        Ok(addresses)
    }

    /// Parses one address. Error messages never quote it, because it can contain a password.
    fn parse(input: &str, scheme: &str, names: &EnvNames) -> Result<Self> {
        let EnvNames { address: variable, product, port, .. } = names;
        if let Some(path) = input.strip_prefix("unix://").or(input.starts_with('/').then_some(input)) {
            let base = Url::parse("http://127.0.0.1")?;
            let display = format!("unix://{path}");
            return Ok(Self { base, socket: Some(path.into()), basic_auth: None, display });
        }
        let has_scheme = input.contains("://");
        let url = if has_scheme { Url::parse(input) } else { Url::parse(&format!("{scheme}://{input}")) };
        let mut url = url.or_else(|error| {
            bail!("{variable} is not an address ({error}); it should look like https://{product}.example.com:{port}")
        })?;
        ensure!(matches!(url.scheme(), "http" | "https"), "{variable} must start with http://, https:// or unix://");
        // `Url` drops the scheme's default port, so only the original text shows whether a port was given.
        let authority = input.split('/').next().unwrap_or_default();
        let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        if !has_scheme && !has_port {
            _ = url.set_port(Some(*port));
        }
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let basic_auth = (!url.username().is_empty()).then(|| (decoded(url.username()), url.password().map(decoded)));
        let display = url.origin().ascii_serialization();
        Ok(Self { base: Url::parse(&display)?, socket: None, basic_auth, display })
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback_host(self.host())
    }
}

/// Whether a request to this host must not go through a proxy. An IPv6 address may have its brackets.
pub fn is_loopback_host(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::env_names::NOMAD;

    #[test]
    fn addresses_are_normalized() {
        let cases = [
            ("127.0.0.1:14646", "http://127.0.0.1:14646"),
            ("HTTP://127.0.0.1:14646/ui/jobs?a=b", "http://127.0.0.1:14646"),
            ("http://me:p%40ss@127.0.0.1:14646/", "http://127.0.0.1:14646"),
            ("nomad.example/ui", "http://nomad.example:4646"),
            ("nomad.example:80", "http://nomad.example"),
            ("https://nomad.example", "https://nomad.example"),
            ("[::1]", "http://[::1]:4646"),
            ("a, https://b:1/ui c:2,", "http://a:4646 https://b:1 http://c:2"),
            ("unix:///run/my nomad.sock, a", "unix:///run/my nomad.sock http://a:4646"),
            ("/run/nomad.sock", "unix:///run/nomad.sock"),
        ];
        for (input, expected) in cases {
            assert_eq!(
                AgentAddress::parse_list(input, "http", &NOMAD)
                    .unwrap()
                    .iter()
                    .map(|address| &address.display)
                    .join(" "),
                expected
            );
        }
    }
}

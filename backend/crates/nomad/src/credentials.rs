//! Loads the ACL token and the TLS certificates from environment variables and files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderValue;
use reqwest::{Certificate, ClientBuilder, Identity};

use crate::env_names::EnvNames;

/// A file path, and the environment variable that it came from.
struct CredentialFile {
    variable: &'static str,
    path: PathBuf,
}

impl CredentialFile {
    /// Reads the file. The error omits the path, because someone may have set the variable to the secret itself.
    fn read(&self) -> Result<Vec<u8>> {
        read_recursively(&self.path, 8).with_context(|| format!("cannot read the file given in {}", self.variable))
    }

    fn read_token(&self) -> Result<HeaderValue> {
        let bytes = self.read()?;
        // `decode` honours a byte-order mark, so a UTF-16 file works too.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let token = Some(unquoted(&text)).filter(|token| !is_malformed && !token.is_empty()).and_then(token_header);
        token.with_context(|| format!("{} contains no token; check {}", self.path.display(), self.variable))
    }
}

/// Reads a file, or concatenates all files in a directory, down to `depth` levels.
fn read_recursively(path: &Path, depth: u8) -> std::io::Result<Vec<u8>> {
    if !path.is_dir() || depth == 0 {
        return fs::read(path);
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths.iter().map(|path| read_recursively(path, depth - 1)).collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}

/// The values and file paths from which the credentials are loaded.
pub struct CredentialSources {
    pub names: &'static EnvNames,
    token: Option<String>,
    token_file: Option<CredentialFile>,
    ca_certificates: Option<CredentialFile>,
    /// The client certificate and its key.
    client_identity: Option<[CredentialFile; 2]>,
    pub skip_verify: bool,
}

/// The credentials as loaded at one moment. They must not be printed, so there is no `Debug`.
#[derive(PartialEq)]
pub struct Credentials {
    pub token: Option<HeaderValue>,
    ca_certificates: Option<Vec<u8>>,
    client_identity: Option<Vec<u8>>,
}

impl CredentialSources {
    /// Reads the environment variables. Those for certificates are ignored unless `tls` is set.
    pub fn new(var: &impl Fn(&str) -> Option<String>, names: &'static EnvNames, tls: bool) -> Result<Self> {
        let file_in = |variable| Some(CredentialFile { variable, path: var(variable)?.into() });
        let client_identity = match (file_in(names.client_certificate), file_in(names.client_key)) {
            (Some(_), None) | (None, Some(_)) if tls => {
                bail!("set both {} and {}, or neither", names.client_certificate, names.client_key)
            }
            (certificate, key) => certificate.zip(key).map(Into::into).filter(|_| tls),
        };
        Ok(Self {
            names,
            token: var(names.token),
            token_file: file_in(names.token_file),
            ca_certificates: file_in(names.ca_file).or_else(|| file_in(names.ca_dir)).filter(|_| tls),
            client_identity,
            skip_verify: false,
        })
    }

    /// Uses the token of the Nomad task's workload identity, if no other token is configured.
    pub fn fall_back_on_workload_identity(&mut self, secrets_dir: &Path) {
        let path = secrets_dir.join("nomad_token");
        if self.token.is_none() && self.token_file.is_none() && path.exists() {
            self.token_file = Some(CredentialFile { variable: "the task's identity block", path });
        }
    }

    pub fn read(&self) -> Result<Credentials> {
        let token = match (&self.token_file, &self.token) {
            (Some(file), _) => Some(file.read_token()?),
            (None, Some(token)) => {
                let message = || format!("{} contains characters that are not valid in a token", self.names.token);
                Some(token_header(token).with_context(message)?)
            }
            (None, None) => None,
        };
        let read_pair =
            |[certificate, key]: &[CredentialFile; 2]| anyhow::Ok([certificate.read()?, key.read()?].join(&b'\n'));
        Ok(Credentials {
            token,
            ca_certificates: self.ca_certificates.as_ref().map(CredentialFile::read).transpose()?,
            client_identity: self.client_identity.as_ref().map(read_pair).transpose()?,
        })
    }

    pub fn configure_tls(&self, mut builder: ClientBuilder, credentials: &Credentials) -> Result<ClientBuilder> {
        if let Some((CredentialFile { variable, path }, pem)) =
            self.ca_certificates.as_ref().zip(credentials.ca_certificates.as_ref())
        {
            let roots = Certificate::from_pem_bundle(pem).unwrap_or_default();
            ensure!(!roots.is_empty(), "{} contains no PEM certificate; check {variable}", path.display());
            builder = builder.tls_certs_only(roots);
        }
        if let Some(pem) = &credentials.client_identity {
            let EnvNames { client_certificate, client_key, .. } = self.names;
            let message = || format!("{client_certificate} and {client_key} must name a PEM certificate and its key");
            builder = builder.identity(Identity::from_pem(pem).ok().with_context(message)?);
        }
        Ok(builder.tls_danger_accept_invalid_certs(self.skip_verify))
    }
}

/// Removes surrounding spaces and quotes. A value from a file may still have quotes that a shell would have removed.
pub fn unquoted(value: &str) -> &str {
    let value = value.trim();
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

pub fn token_header(token: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(token).ok()?;
    value.set_sensitive(true);
    Some(value)
}

//! The token and the certificates, and the files that they come from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::HeaderValue;
use reqwest::{Certificate, ClientBuilder, Identity};

use crate::files;

/// A file, with the variable that names it.
struct Named {
    variable: &'static str,
    path: PathBuf,
}

impl Named {
    /// The path is left out of the message: a token or a key may have been put in its place.
    fn read(&self) -> Result<Vec<u8>> {
        read_all(&self.path, 8).with_context(|| format!("cannot read the file that {} names", self.variable))
    }
}

/// A file, or every file under a folder.
fn read_all(path: &Path, depth: u8) -> std::io::Result<Vec<u8>> {
    if !path.is_dir() || depth == 0 {
        return fs::read(path);
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths.iter().map(|path| read_all(path, depth - 1)).collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}

/// Where the credentials are.
pub struct Sources {
    token: Option<String>,
    token_file: Option<Named>,
    roots: Option<Named>,
    identity: Option<[Named; 2]>,
    skip_verify: bool,
}

/// What they hold at one moment. Not `Debug`.
#[derive(PartialEq)]
pub struct Credentials {
    pub token: Option<HeaderValue>,
    roots: Option<Vec<u8>>,
    identity: Option<Vec<u8>>,
}

impl Sources {
    /// Without `tls`, the variables about certificates are not looked at.
    pub fn new(var: &impl Fn(&str) -> Option<String>, tls: bool) -> Result<Self> {
        let named = |variable| Some(Named { variable, path: var(variable)?.into() });
        let identity = match (named("NOMAD_CLIENT_CERT"), named("NOMAD_CLIENT_KEY")) {
            (Some(_), None) | (None, Some(_)) if tls => {
                bail!("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither")
            }
            (certificate, key) => certificate.zip(key).map(Into::into).filter(|_| tls),
        };
        let token = var("NOMAD_TOKEN");
        let workload_identity = var("NOMAD_SECRETS_DIR").map(|folder| Path::new(&folder).join("nomad_token"));
        let workload_identity = workload_identity.filter(|path| token.is_none() && path.exists());
        Ok(Self {
            token_file: named("NOMAD_TOKEN_FILE")
                .or(workload_identity.map(|path| Named { variable: "the task's identity block", path })),
            token,
            roots: named("NOMAD_CACERT").or_else(|| named("NOMAD_CAPATH")).filter(|_| tls),
            identity,
            skip_verify: matches!(
                var("NOMAD_SKIP_VERIFY").as_deref(),
                Some("1" | "t" | "T" | "true" | "TRUE" | "True")
            ),
        })
    }

    pub fn read(&self) -> Result<Credentials> {
        let token = match &self.token_file {
            Some(file) => {
                let text = files::text(&file.read()?).map(|text| unquoted(&text).to_owned());
                let token = text.filter(|text| !text.is_empty()).as_deref().and_then(token_header);
                Some(
                    token
                        .with_context(|| format!("{} holds no token; check {}", file.path.display(), file.variable))?,
                )
            }
            None => (self.token.as_deref())
                .map(|token| token_header(token).context("NOMAD_TOKEN holds characters that no token has"))
                .transpose()?,
        };
        let pair = |[certificate, key]: &[Named; 2]| anyhow::Ok([certificate.read()?, key.read()?].join(&b'\n'));
        Ok(Credentials {
            token,
            roots: self.roots.as_ref().map(Named::read).transpose()?,
            identity: self.identity.as_ref().map(pair).transpose()?,
        })
    }

    pub fn secure(&self, mut builder: ClientBuilder, credentials: &Credentials) -> Result<ClientBuilder> {
        if let Some((Named { variable, path }, pem)) = self.roots.as_ref().zip(credentials.roots.as_ref()) {
            let roots = Certificate::from_pem_bundle(pem).unwrap_or_default();
            ensure!(!roots.is_empty(), "{} holds no PEM certificate; check {variable}", path.display());
            builder = builder.tls_certs_only(roots);
        }
        if let Some(pem) = &credentials.identity {
            let identity = Identity::from_pem(pem).ok();
            builder = builder.identity(
                identity.context("NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY must name a PEM certificate and its key")?,
            );
        }
        Ok(builder.tls_danger_accept_invalid_certs(self.skip_verify))
    }
}

/// A file may keep the quotes that a shell would have taken off.
pub fn unquoted(value: &str) -> &str {
    let value = value.trim();
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

pub fn token_header(token: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(token).ok()?;
    value.set_sensitive(true);
    Some(value)
}

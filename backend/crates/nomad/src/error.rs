//! The errors of the Nomad client. Where a setting can fix an error, its message names the environment variable.

use std::error::Error as _;

use plimsoll_cluster::acl::TokenOwner;
use reqwest::StatusCode;

use crate::scrub::strip_url_secrets;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to Nomad at {address} ({cause}); check NOMAD_ADDR")]
    Unreachable { address: String, cause: String },
    #[error("Nomad at {address} gave no answer ({cause})")]
    NoAnswer { address: String, cause: String },
    #[error("Nomad's certificate is not signed by a trusted authority; set NOMAD_CACERT to the cluster's CA file")]
    UntrustedCertificate,
    #[error("Nomad's certificate is for another name; set NOMAD_TLS_SERVER_NAME, for example to server.global.nomad")]
    CertificateName,
    #[error("Nomad's certificate was not accepted ({0}); check it and NOMAD_CACERT")]
    BadCertificate(String),
    #[error("Nomad requires a trusted client certificate; check NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY")]
    ClientCertificate,
    #[error("Nomad at {address} expects {scheme}://; change the scheme in NOMAD_ADDR")]
    WrongScheme { address: String, scheme: &'static str },
    #[error("the server at {0} does not look like Nomad; check NOMAD_ADDR")]
    NotNomad(String),
    #[error("Nomad denied permission; check that {1} is valid and has {0}")]
    Denied(&'static str, TokenOwner),
    #[error("Nomad, or a proxy in front of it, requires credentials; check NOMAD_TOKEN and NOMAD_HTTP_AUTH")]
    Unauthenticated,
    #[error("Nomad has no path to the region; check NOMAD_REGION, and that the region's servers are running")]
    NoPathToRegion,
    #[error("Nomad has no such object")]
    NotFound,
    #[error("someone else changed it at the same time")]
    Conflict,
    #[error("Nomad answered {status}{}", if text.is_empty() { String::new() } else { format!(": {text}") })]
    Status { status: u16, text: String },
    #[error("Nomad has gone back to an earlier state, for example after a snapshot restore; reading the cluster again")]
    IndexWentBack,
    #[error("Nomad's answer could not be read: {0}")]
    Unreadable(String),
}

impl Error {
    /// Returns true if a write that failed with this error has certainly not been applied.
    pub fn is_certainly_not_applied(&self) -> bool {
        !matches!(
            self,
            Self::NoAnswer { .. } | Self::Unreadable(_) | Self::NotNomad(_) | Self::Status { status: 500.., .. }
        )
    }

    /// Returns true if the error may be specific to one agent, so that another agent is worth trying.
    pub(crate) fn is_agent_specific(&self) -> bool {
        match self {
            Self::Status { status: 500, text } => {
                ["No cluster leader", "no servers"].iter().any(|it| text.contains(it))
            }
            Self::Status { status, .. } => matches!(status, 429 | 502..=504),
            Self::Denied(..) | Self::Unauthenticated | Self::NoPathToRegion | Self::NotFound | Self::Conflict => false,
            _ => true,
        }
    }

    pub(crate) fn from_transport(error: &reqwest::Error, address: &str) -> Self {
        let address = address.to_owned();
        // rustls's error is buried in io::Errors, which hide it from `source`; its text is what is left.
        let cause = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = cause.map_or_else(|| "no cause given".to_owned(), |cause| strip_url_secrets(&cause.to_string()));
        let cause = cause.split(" (os error").next().unwrap_or_default().to_owned();
        let mentions = |words: &[&str]| words.iter().any(|word| cause.contains(word));
        if mentions(&["UnknownIssuer", "BadSignature"]) {
            Self::UntrustedCertificate
        } else if mentions(&["not valid for name", "NotValidForName"]) {
            Self::CertificateName
        } else if mentions(&["invalid peer certificate"]) {
            Self::BadCertificate(cause)
        } else if mentions(&["CertificateRequired", "BadCertificate", "UnknownCA", "DecryptError"]) {
            Self::ClientCertificate
        } else if mentions(&["InvalidContentType"]) {
            Self::WrongScheme { address, scheme: "http" }
        } else if mentions(&["invalid HTTP"]) {
            Self::NotNomad(address)
        } else if error.is_connect() {
            Self::Unreachable { address, cause }
        } else if error.is_timeout() {
            Self::NoAnswer { address, cause: "timed out".to_owned() }
        } else if address.starts_with("https:") {
            // A server that rejects the client certificate may close the connection before we read its TLS alert.
            Self::NoAnswer { address, cause: format!("{cause}; if this continues, check NOMAD_CLIENT_CERT") }
        } else {
            Self::NoAnswer { address, cause }
        }
    }

    pub(crate) fn from_status(
        status: StatusCode,
        text: &str,
        address: &str,
        right: &'static str,
        by: TokenOwner,
    ) -> Self {
        // Nomad's own errors are one line of plain text. HTML and JSON bodies are not quoted.
        let line = text.trim().lines().next().filter(|line| !line.starts_with(['<', '{', '['])).unwrap_or_default();
        match status.as_u16() {
            300..400 => Self::NotNomad(address.to_owned()),
            400 if line.contains("HTTPS server") => Self::WrongScheme { address: address.to_owned(), scheme: "https" },
            401 => Self::Unauthenticated,
            403 => Self::Denied(right, by),
            404 => Self::NotFound,
            409 => Self::Conflict,
            _ if line.contains("No path to region") => Self::NoPathToRegion,
            _ if line.contains("ACL token") || line.contains("Permission denied") => Self::Denied(right, by),
            status => Self::Status { status, text: strip_url_secrets(line).chars().take(200).collect() },
        }
    }
}

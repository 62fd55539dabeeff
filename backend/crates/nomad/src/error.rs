//! The errors of the Nomad client. Where a setting can fix an error, its message names the environment variable.

use std::error::Error as _;

use plimsoll_cluster::acl::TokenOwner;
use reqwest::StatusCode;
use rustls::{AlertDescription, CertificateError, InvalidMessage};

use crate::url_secrets::strip_url_secrets;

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
                ["No cluster leader", "no servers"].iter().any(|phrase| text.contains(phrase))
            }
            Self::Status { status, .. } => matches!(status, 429 | 502..=504),
            Self::Denied(..) | Self::Unauthenticated | Self::NoPathToRegion | Self::NotFound | Self::Conflict => false,
            _ => true,
        }
    }

    /// Classifies a request that failed before a complete response arrived.
    pub(crate) fn from_transport(error: &reqwest::Error, address: &str) -> Self {
        if let Some(tls_error) = find_tls_error(error).and_then(|tls_error| Self::from_tls(tls_error, address)) {
            return tls_error;
        }
        let address = address.to_owned();
        let cause = root_cause(error)
            .map_or_else(|| "no cause given".to_owned(), |cause| strip_url_secrets(&cause.to_string()));
        let cause = cause.split(" (os error").next().unwrap_or_default().to_owned();
        if cause.contains("invalid HTTP") {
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

    /// Classifies a TLS error. Returns `None` if no particular setting is likely to fix it.
    fn from_tls(error: &rustls::Error, address: &str) -> Option<Self> {
        Some(match error {
            rustls::Error::InvalidCertificate(reason) => match reason {
                CertificateError::UnknownIssuer | CertificateError::BadSignature => Self::UntrustedCertificate,
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                    Self::CertificateName
                }
                _ => Self::BadCertificate(error.to_string()),
            },
            rustls::Error::AlertReceived(
                AlertDescription::CertificateRequired
                | AlertDescription::BadCertificate
                | AlertDescription::UnknownCA
                | AlertDescription::DecryptError,
            ) => Self::ClientCertificate,
            // The server answered the handshake with something other than TLS, most likely plain HTTP.
            rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
                Self::WrongScheme { address: address.to_owned(), scheme: "http" }
            }
            _ => return None,
        })
    }

    pub(crate) fn from_status(
        status: StatusCode,
        text: &str,
        address: &str,
        permission: &'static str,
        owner: TokenOwner,
    ) -> Self {
        // Nomad's own errors are one line of plain text. HTML and JSON bodies are not quoted.
        let line = text.trim().lines().next().filter(|line| !line.starts_with(['<', '{', '['])).unwrap_or_default();
        match status.as_u16() {
            300..400 => Self::NotNomad(address.to_owned()),
            400 if line.contains("HTTPS server") => Self::WrongScheme { address: address.to_owned(), scheme: "https" },
            401 => Self::Unauthenticated,
            403 => Self::Denied(permission, owner),
            404 => Self::NotFound,
            409 => Self::Conflict,
            _ if line.contains("No path to region") => Self::NoPathToRegion,
            _ if line.contains("ACL token") || line.contains("Permission denied") => Self::Denied(permission, owner),
            status => Self::Status { status, text: strip_url_secrets(line).chars().take(200).collect() },
        }
    }
}

/// Searches an error and its causes for an error from rustls.
fn find_tls_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    if let Some(tls_error) = error.downcast_ref() {
        return Some(tls_error);
    }
    // `io::Error::source` skips the wrapped error itself, so that one must be read with `get_ref`.
    match error.downcast_ref::<std::io::Error>() {
        Some(io_error) => find_tls_error(io_error.get_ref()?),
        None => find_tls_error(error.source()?),
    }
}

/// The innermost error, such as "Connection refused". The outer ones only say that a request has failed.
pub fn root_cause(error: &reqwest::Error) -> Option<&dyn std::error::Error> {
    std::iter::successors(error.source(), |&cause| cause.source()).last()
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read, Write};
    use std::net::TcpListener;

    use super::*;
    use crate::{Client, Connection};

    /// Wraps the error twice, as tokio-rustls and hyper-rustls do, and classifies it.
    fn classify(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Option<Error> {
        let wrapped = io::Error::other(io::Error::new(io::ErrorKind::InvalidData, error));
        Error::from_tls(find_tls_error(&wrapped)?, "https://nomad.example")
    }

    #[test]
    fn tls_errors_are_recognised_by_type_and_not_by_text() {
        let certificate = |reason| classify(rustls::Error::InvalidCertificate(reason));
        assert_eq!(certificate(CertificateError::UnknownIssuer), Some(Error::UntrustedCertificate));
        assert_eq!(certificate(CertificateError::BadSignature), Some(Error::UntrustedCertificate));
        assert_eq!(certificate(CertificateError::NotValidForName), Some(Error::CertificateName));
        assert!(matches!(certificate(CertificateError::Expired), Some(Error::BadCertificate(_))));

        let alert = |alert| classify(rustls::Error::AlertReceived(alert));
        assert_eq!(alert(AlertDescription::CertificateRequired), Some(Error::ClientCertificate));
        assert_eq!(alert(AlertDescription::UnknownCA), Some(Error::ClientCertificate));
        assert_eq!(alert(AlertDescription::InternalError), None);

        assert_eq!(classify("invalid peer certificate: UnknownIssuer"), None);
    }

    /// This also fails if reqwest uses a different version of rustls than this crate, which would break the downcast.
    #[tokio::test]
    async fn https_to_a_plain_http_server_is_reported_as_the_wrong_scheme() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("https://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.read_exact(&mut [0]).unwrap();
            socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
            // Keep the socket open until the client closes it.
            _ = io::copy(&mut socket, &mut io::sink());
        });
        let connection = Connection::new(|name| match name {
            "NOMAD_ADDR" => Some(address.clone()),
            "NOMAD_SKIP_VERIFY" => Some("true".to_owned()),
            _ => None,
        });
        let error = Client::new(connection.unwrap()).has_acls().await.unwrap_err();
        assert_eq!(error, Error::WrongScheme { address, scheme: "http" });
    }
}

//! Signs a person in through one of Nomad's OIDC auth methods. Nomad talks to the provider, and holds the client
//! secret.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::text::url_encode;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::OrRefused;
use crate::wire::wire;
use crate::{Client, Error, Result, SecretId};

const NO_PERMISSION: &str = "no permission at all";
/// Nomad makes its own requests to the provider meanwhile.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(25);

/// What both steps of one sign-in must send alike. It is not `Debug`, because the nonce is a secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct OidcAttempt {
    pub method: String,
    pub redirect_uri: String,
    pub nonce: String,
}

/// Where the browser must go, and the `state` with which the provider will send it back.
pub struct AuthUrl {
    pub url: String,
    pub state: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum OidcError {
    #[error("Nomad has no such auth method")]
    UnknownMethod,
    #[error("the auth method does not allow this redirect address")]
    RedirectNotAllowed,
    #[error("no binding rule matches")]
    NoBinding,
    /// From Nomad 1.10, a sign-in must finish within a minute, and under the same leader.
    #[error("Nomad no longer knows the sign-in")]
    Expired,
    #[error(transparent)]
    Nomad(Error),
}

impl From<Error> for OidcError {
    fn from(error: Error) -> Self {
        let Error::Status { text, .. } = &error else { return Self::Nomad(error) };
        match text {
            _ if text.contains("auth-method") && text.contains("not found") => Self::UnknownMethod,
            _ if text.contains("unauthorized redirect_uri") || text.contains("redirect URI") => {
                Self::RedirectNotAllowed
            }
            _ if text.contains("no role or policy bindings") => Self::NoBinding,
            _ if text.contains("request is expired") || text.contains("no OIDC request found") => Self::Expired,
            _ => Self::Nomad(error),
        }
    }
}

wire! {
    struct MethodStub {
        name: String,
        #[serde(rename = "Type")]
        kind: String,
        default: bool,
    }
    struct WireMethod {
        token_name_format: String,
    }
    struct WireAuthUrl {
        #[serde(rename = "AuthURL")]
        url: String,
    }
    struct NewToken {
        #[serde(rename = "SecretID")]
        secret: String,
    }
}

impl Client {
    /// The names of the OIDC auth methods, with the default one first. Nomad lists them for anybody.
    pub async fn oidc_methods(&self) -> Result<Vec<String>> {
        let listed = self.get("acl/auth-methods", NO_PERMISSION).read::<Option<Vec<MethodStub>>>().await;
        let oidc = listed.none_if_refused()?.flatten().into_iter().flatten().filter(|method| method.kind == "OIDC");
        Ok(oidc.sorted_by_key(|method| !method.default).map(|method| method.name).collect())
    }

    /// Whether the method names its tokens after a claim. `None` unless this is a management token.
    pub(crate) async fn names_tokens_after_people(&self, method: &str) -> Option<bool> {
        let request = self.get(&format!("acl/auth-method/{}", url_encode(method)), "the type management");
        Some(request.read::<WireMethod>().await.ok()?.token_name_format.contains("value."))
    }

    pub async fn oidc_auth_url(&self, attempt: &OidcAttempt) -> Result<AuthUrl, OidcError> {
        let OidcAttempt { method, redirect_uri, nonce } = attempt;
        let body = json!({"AuthMethodName": method, "RedirectURI": redirect_uri, "ClientNonce": nonce});
        let request = self.put("acl/oidc/auth-url", NO_PERMISSION, &body).relayed().with_timeout(PROVIDER_TIMEOUT);
        let url = Url::parse(&request.read::<WireAuthUrl>().await?.url).ok();
        let auth_url = url.filter(|url| matches!(url.scheme(), "http" | "https")).and_then(|url| {
            let (_, state) = url.query_pairs().find(|(name, _)| name == "state")?;
            Some(AuthUrl { state: state.into_owned(), url: url.into() })
        });
        Ok(auth_url.ok_or_else(|| Error::Unreadable("it is not the address of an OIDC provider".to_owned()))?)
    }

    /// Exchanges the provider's code for a new ACL token. Some providers also name themselves, as `issuer`.
    pub async fn oidc_complete(
        &self,
        attempt: &OidcAttempt,
        state: &str,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<SecretId, OidcError> {
        let OidcAttempt { method, redirect_uri, nonce } = attempt;
        let body = json!({
            "AuthMethodName": method,
            "RedirectURI": redirect_uri,
            "ClientNonce": nonce,
            "State": state,
            "Code": code,
            "Iss": issuer,
        });
        let request = self.put("acl/oidc/complete-auth", NO_PERMISSION, &body).relayed().with_timeout(PROVIDER_TIMEOUT);
        let secret = SecretId::parse(&request.read::<NewToken>().await?.secret);
        Ok(secret.ok_or_else(|| Error::Unreadable("it has no token".to_owned()))?)
    }
}

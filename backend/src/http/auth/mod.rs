//! Checks the credentials of a request: the operator key, a Nomad token, a sign-in link or a session cookie.

mod cookie;
mod identity;
mod login_limiter;
mod oidc_cookie;
mod oidc_limiter;

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use axum::http::{HeaderMap, header};
use plimsoll_nomad::SecretId;
use plimsoll_runtime::random::random_hex;
use plimsoll_shared::api::{Credential, Role};
use plimsoll_shared::time::Timestamp;
use sha2::{Digest, Sha512};
use subtle::ConstantTimeEq;

use self::cookie::CookieCipher;
pub use self::cookie::SessionCookie;
pub use self::identity::Identity;
use self::login_limiter::LoginLimiter;
pub use self::oidc_cookie::PendingSignIn;
use self::oidc_limiter::OidcLimiter;
use super::error::ApiResult;

/// The server's secret keys. Deliberately not `Debug`, so that they cannot be logged.
#[derive(Clone, Default)]
pub struct Keys {
    pub operator: Option<String>,
    /// The key that encrypts cookies. Without it, a sign-in lasts only as long as this process.
    pub cookie: Option<String>,
    pub badge: Option<String>,
    pub metrics: Option<String>,
}

/// The server's authentication settings and state.
pub struct Auth {
    /// The role of a caller who sends no credential.
    pub(super) anonymous_role: Role,
    pub(super) is_read_only: bool,
    pub(super) keys: Keys,
    /// The code of the sign-in link, until it is used.
    sign_in_code: Mutex<Option<String>>,
    pub(super) cookies: CookieCipher,
    pub(super) login_limiter: LoginLimiter,
    pub(super) oidc_beginnings: OidcLimiter,
    pub(super) oidc_completions: OidcLimiter,
}

impl Auth {
    pub fn new(anonymous_role: Role, is_read_only: bool, keys: Keys) -> Result<Self, getrandom::Error> {
        let cookie_key = keys.cookie.clone().map_or_else(random_hex::<32>, Ok)?;
        // The operator key is mixed in, so that changing it signs everybody out.
        let cookies = CookieCipher::new(&format!("{cookie_key}\0{}", keys.operator.as_deref().unwrap_or_default()));
        Ok(Self {
            anonymous_role,
            is_read_only,
            keys,
            sign_in_code: Mutex::default(),
            cookies,
            login_limiter: LoginLimiter::default(),
            oidc_beginnings: OidcLimiter::default(),
            oidc_completions: OidcLimiter::default(),
        })
    }

    /// Whether a caller must sign in to see anything.
    pub fn requires_sign_in(&self) -> bool {
        self.anonymous_role == Role::Unauthenticated
    }

    /// Whether signing in gives a caller any more access.
    pub fn offers_sign_in(&self) -> bool {
        self.requires_sign_in() || !self.is_read_only
    }

    /// Whether a cookie is valid on another replica, or after a restart.
    pub fn has_persistent_cookies(&self) -> bool {
        self.offers_sign_in() && self.keys.cookie.is_some()
    }

    pub fn has_operator_key(&self) -> bool {
        self.keys.operator.is_some()
    }

    /// Creates the code for a single-use sign-in link. Returns `None` if the link would give no more access.
    pub fn issue_code(&mut self) -> Result<Option<String>, getrandom::Error> {
        let code = (!self.is_read_only && !self.anonymous_role.may_write()).then(random_hex::<16>).transpose()?;
        self.sign_in_code = Mutex::new(code.clone());
        Ok(code)
    }

    /// Checks a key or a sign-in code. A Nomad token is checked here only for its format.
    pub(super) fn check_credential(
        &self,
        credential: &Credential,
        peer: IpAddr,
        now: Timestamp,
    ) -> ApiResult<Identity> {
        self.login_limiter.attempt(peer, credential, now, || match credential {
            Credential::Key(given) | Credential::Token(given) if matches_secret(given, &self.keys.operator) => {
                Ok(Identity::Operator(format!("the operator key at {peer}")))
            }
            Credential::Key(given) | Credential::Token(given) => {
                SecretId::parse(given).map(Identity::Token).ok_or(match self.keys.operator {
                    Some(_) => "that is neither the operator key nor a valid Nomad token",
                    None => {
                        "that is not a valid Nomad token, and this server has no operator key; \
                         set PLIMSOLL_OPERATOR_KEY, or use the link that it prints at start"
                    }
                })
            }
            Credential::Code(given) => {
                let mut code = self.sign_in_code.lock().unwrap_or_else(PoisonError::into_inner);
                let used = matches_secret(given, &code).then(|| code.take()).flatten();
                used.map(|_| Identity::Operator(format!("the sign-in link at {peer}"))).ok_or(
                    "that sign-in link has already been used; use the operator key, or restart Plimsoll for a new link",
                )
            }
        })
    }
}

/// The credential in `X-Nomad-Token` or `Authorization`, which scripts send instead of a cookie.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let authorization = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let authorization = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    text("x-nomad-token").or(authorization.map(|(_, value)| value))
}

/// Compares in constant time, so that the timing reveals nothing about the secret, not even its length.
pub fn matches_secret(given: &str, secret: &Option<String>) -> bool {
    secret.as_ref().is_some_and(|secret| Sha512::digest(given.trim())[..].ct_eq(&Sha512::digest(secret)[..]).into())
}

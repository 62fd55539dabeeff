//! The cookie that binds a single sign-on to the browser that began it. Any replica with the same keys can finish it.

use std::time::Duration;

use axum::http::HeaderMap;
use cookie::{Cookie, CookieBuilder, SameSite};
use plimsoll_nomad::OidcAttempt;
use plimsoll_runtime::hash::short_hash;
use plimsoll_runtime::sign_outs::SignInEntry;
use plimsoll_runtime::token_cache::MAX_SIGN_IN_AGE;
use plimsoll_shared::api::OIDC_CALLBACK_PATH;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::cookie::CookieCipher;

/// How long a person has at the provider.
const LIFETIME: Duration = Duration::from_mins(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct PendingSignIn {
    pub attempt: OidcAttempt,
    pub region: Option<String>,
    /// The path and query of a page, without the base path.
    pub return_to: String,
    pub began_at: Timestamp,
    /// The session that this one replaces. Its cookie does not come with the provider's redirect.
    pub replaces: Option<SignInEntry>,
    /// The first attempt took longer than Nomad allows.
    pub is_retry: bool,
}

impl PendingSignIn {
    /// Its entry in the list of revoked sign-ins, which every replica has. It is put there once it has been used.
    pub fn revocation_entry(&self) -> SignInEntry {
        let id = Some(short_hash(&self.attempt.nonce));
        SignInEntry { credential: Some(short_hash("oidc")), id, until: self.began_at + MAX_SIGN_IN_AGE }
    }
}

impl CookieCipher {
    pub fn set_pending_header(
        &self,
        pending: &PendingSignIn,
        state: &str,
        base_path: &str,
    ) -> serde_json::Result<String> {
        let is_secure = pending.attempt.redirect_uri.starts_with("https:");
        self.encrypt(pending_cookie(state, base_path).secure(is_secure), pending, LIFETIME)
    }

    pub fn clear_pending_header(&self, state: &str, base_path: &str) -> String {
        pending_cookie(state, base_path).max_age(time::Duration::ZERO).to_string()
    }

    /// The sign-in with this `state`, if this browser began it, and not too long ago.
    pub fn decrypt_pending(&self, headers: &HeaderMap, state: &str, now: Timestamp) -> Option<PendingSignIn> {
        let all = self.decrypt_named::<PendingSignIn>(headers, &cookie_name(state));
        all.into_iter().find(|pending| now.since(pending.began_at) < LIFETIME)
    }
}

/// Each sign-in has a cookie of its own, because several tabs may sign in at once.
fn cookie_name(state: &str) -> String {
    format!("plimsoll_oidc_{}", short_hash(state))
}

/// It is `Lax`, because the provider's redirect comes from another site.
fn pending_cookie(state: &str, base_path: &str) -> CookieBuilder<'static> {
    let path = format!("{base_path}{OIDC_CALLBACK_PATH}");
    Cookie::build(cookie_name(state)).path(path).http_only(true).same_site(SameSite::Lax)
}

//! The session cookie. It is encrypted, so only a server with the same keys can read it.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use plimsoll_runtime::hash::short_hash;
use plimsoll_runtime::random::random_hex;
use plimsoll_runtime::sign_outs;
use plimsoll_runtime::token_cache::MAX_SIGN_IN_AGE;
use plimsoll_shared::time::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha512};

use super::identity::Identity;

const COOKIE_NAME: &str = "plimsoll_session";

pub struct CookieCipher(Key);

#[derive(Clone, Serialize, Deserialize)]
pub struct SessionCookie {
    #[serde(rename = "claim")]
    pub identity: Identity,
    pub until: Timestamp,
    /// Distinguishes two sign-ins made at the same moment. Cookies from earlier releases have no nonce.
    #[serde(default)]
    nonce: String,
}

impl SessionCookie {
    pub fn new(identity: Identity, now: Timestamp) -> Self {
        Self { identity, until: now + MAX_SIGN_IN_AGE, nonce: String::new() }
    }

    /// This cookie's entry in the list of sign-outs. Any viewer may read that list, so the entry has only hashes.
    pub fn sign_out_entry(&self) -> sign_outs::SignInEntry {
        let hash = |json: serde_json::Result<Vec<u8>>| Some(short_hash(json.unwrap_or_default()));
        let credential = serde_json::to_vec(&self.identity.token());
        let id = serde_json::to_vec(self);
        sign_outs::SignInEntry { credential: hash(credential), id: hash(id), until: self.until }
    }
}

impl CookieCipher {
    pub fn new(secret: &str) -> Self {
        Self(Key::from(&Sha512::digest(secret)))
    }

    /// The `Set-Cookie` header that begins a session.
    ///
    /// With `SameSite=Strict`, a link from another site opens without the cookie. That is harmless: the page then
    /// fetches all of its data with its own requests, which do have the cookie.
    pub fn set_cookie_header(
        &self,
        identity: Identity,
        now: Timestamp,
        base_path: &str,
        secure: bool,
    ) -> anyhow::Result<String> {
        let session = SessionCookie { nonce: random_hex::<16>()?, ..SessionCookie::new(identity, now) };
        Ok(self.encrypt(session_cookie(base_path).secure(secure), &session, MAX_SIGN_IN_AGE)?)
    }

    pub fn clear_cookie_header(&self, base_path: &str, secure: bool) -> String {
        session_cookie(base_path).secure(secure).max_age(time::Duration::ZERO).to_string()
    }

    /// Decrypts the request's session cookies. A browser may have several, for different base paths, and sends the
    /// most specific one first.
    pub fn decrypt(&self, headers: &HeaderMap) -> Vec<SessionCookie> {
        self.decrypt_named(headers, COOKIE_NAME)
    }

    /// Returns the `Set-Cookie` header. The cookie's name is authenticated, so its value cannot be used under another.
    pub(super) fn encrypt(
        &self,
        cookie: CookieBuilder<'static>,
        value: &impl Serialize,
        lifetime: Duration,
    ) -> serde_json::Result<String> {
        let mut cookie = cookie.max_age(time::Duration::seconds(lifetime.as_secs() as i64)).build();
        cookie.set_value(serde_json::to_string(value)?);
        let mut jar = CookieJar::new();
        jar.private_mut(&self.0).add(cookie);
        Ok(jar.delta().map(Cookie::to_string).collect())
    }

    pub(super) fn decrypt_named<T: DeserializeOwned>(&self, headers: &HeaderMap, name: &str) -> Vec<T> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let encrypted = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
        let jar = CookieJar::new();
        let decrypted = encrypted.filter_map(|cookie| jar.private(&self.0).decrypt(cookie.into_owned()));
        decrypted.filter_map(|cookie| serde_json::from_str(cookie.value()).ok()).collect()
    }
}

fn session_cookie(base_path: &str) -> CookieBuilder<'static> {
    Cookie::build(COOKIE_NAME).path(format!("{base_path}/")).http_only(true).same_site(SameSite::Strict)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_without_a_nonce_parses_and_has_a_distinct_id() {
        let entry = |until| {
            serde_json::from_str::<SessionCookie>(&format!(r#"{{"claim":{{"operator":"somebody"}},"until":{until}}}"#))
                .unwrap()
                .sign_out_entry()
        };
        assert!(entry(1) == entry(1) && entry(1).id != entry(2).id);
    }
}

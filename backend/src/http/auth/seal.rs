//! The session cookie. It is encrypted, so only a server with the same keys can read it.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use plimsoll_runtime::bearers::SIGN_IN;
use plimsoll_runtime::random::random_hex;
use plimsoll_runtime::sign_outs;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use super::Claim;

const COOKIE: &str = "plimsoll_session";

pub struct Seal(Key);

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub claim: Claim,
    pub until: Timestamp,
    /// Distinguishes two sign-ins made at the same moment. Cookies from earlier releases have no nonce.
    #[serde(default)]
    nonce: String,
}

impl Pass {
    pub fn new(claim: Claim, now: Timestamp) -> Self {
        Self { claim, until: now + SIGN_IN, nonce: String::new() }
    }

    /// This cookie's entry in the list of sign-outs. Any viewer may read that list, so the entry has only hashes.
    pub fn entry(&self) -> sign_outs::Entry {
        let hash =
            |json: serde_json::Result<Vec<u8>>| Some(hex::encode(&Sha256::digest(json.unwrap_or_default())[..8]));
        let (credential, id) = (serde_json::to_vec(&self.claim.token()), serde_json::to_vec(self));
        sign_outs::Entry { credential: hash(credential), id: hash(id), until: self.until }
    }
}

impl Seal {
    pub fn new(secret: &str) -> Self {
        Self(Key::from(&Sha512::digest(secret)))
    }

    pub fn issue(&self, claim: Claim, now: Timestamp, base_path: &str, secure: bool) -> anyhow::Result<String> {
        let pass = Pass { nonce: random_hex::<16>()?, ..Pass::new(claim, now) };
        let (value, mut jar) = (serde_json::to_string(&pass)?, CookieJar::new());
        jar.private_mut(&self.0).add(cookie(value, SIGN_IN, base_path).secure(secure));
        Ok(jar.delta().map(Cookie::to_string).collect())
    }

    pub fn withdraw(&self, base_path: &str, secure: bool) -> String {
        cookie(String::new(), Duration::ZERO, base_path).secure(secure).to_string()
    }

    /// Decrypts the request's session cookies. A browser may have several, for different base paths, and sends the
    /// most specific one first.
    pub fn open(&self, headers: &HeaderMap) -> Vec<Pass> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let sealed = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == COOKIE);
        let jar = CookieJar::new();
        let opened = sealed.filter_map(|cookie| jar.private(&self.0).decrypt(cookie.into_owned()));
        opened.filter_map(|cookie| serde_json::from_str(cookie.value()).ok()).collect()
    }
}

/// With `SameSite=Strict`, a link from another site opens without the cookie. That is harmless: the page then fetches
/// all of its data with its own requests, which do have the cookie.
fn cookie(value: String, life: Duration, base_path: &str) -> CookieBuilder<'static> {
    let (max_age, path) = (time::Duration::seconds(life.as_secs() as i64), format!("{base_path}/"));
    Cookie::build((COOKIE, value)).path(path).http_only(true).same_site(SameSite::Strict).max_age(max_age)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_without_a_nonce_opens_and_has_an_id_of_its_own() {
        let entry = |until| {
            serde_json::from_str::<Pass>(&format!(r#"{{"claim":{{"operator":"somebody"}},"until":{until}}}"#))
                .unwrap()
                .entry()
        };
        assert!(entry(1) == entry(1) && entry(1).id != entry(2).id);
    }
}

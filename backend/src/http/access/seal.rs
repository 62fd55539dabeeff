//! A sign-in, as a cookie that only a server with the same keys can read.

use std::time::Duration;

use axum::http::{HeaderMap, header};
use cookie::{Cookie, CookieBuilder, CookieJar, Key, SameSite};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha512};

use super::Claim;
use crate::bearers::SIGN_IN;

const COOKIE: &str = "plimsoll_session";

pub struct Seal(Key);

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub claim: Claim,
    pub until: Timestamp,
}

impl Seal {
    pub fn new(secret: &str) -> Self {
        Self(Key::from(&Sha512::digest(secret)))
    }

    pub fn issue(&self, claim: Claim, now: Timestamp, base_path: &str, secure: bool) -> serde_json::Result<String> {
        let (value, mut jar) = (serde_json::to_string(&Pass { claim, until: now + SIGN_IN })?, CookieJar::new());
        jar.private_mut(&self.0).add(cookie(value, SIGN_IN, base_path).secure(secure));
        Ok(jar.delta().map(Cookie::to_string).collect())
    }

    pub fn withdraw(&self, base_path: &str, secure: bool) -> String {
        cookie(String::new(), Duration::ZERO, base_path).secure(secure).to_string()
    }

    pub fn open(&self, headers: &HeaderMap) -> Option<Pass> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let sealed = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == COOKIE);
        let jar = CookieJar::new();
        let mut opened = sealed.filter_map(|cookie| jar.private(&self.0).decrypt(cookie.into_owned()));
        opened.find_map(|cookie| serde_json::from_str(cookie.value()).ok())
    }
}

/// A link from another site comes without it. The page's own requests, which fetch all that it shows, have it.
fn cookie(value: String, life: Duration, base_path: &str) -> CookieBuilder<'static> {
    let (max_age, path) = (time::Duration::seconds(life.as_secs() as i64), format!("{base_path}/"));
    Cookie::build((COOKIE, value)).path(path).http_only(true).same_site(SameSite::Strict).max_age(max_age)
}

//! Who may change things: the operator key, the sign-in link, and the sealed cookie that both lead to.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use cookie::{Cookie, CookieJar, Key, SameSite};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::view::{Credential, Role};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha512};
use subtle::ConstantTimeEq;

use super::error::{ApiError, ApiResult};
use crate::secret::random_hex;

const COOKIE: &str = "plimsoll_session";
const SESSION: Duration = Duration::from_secs(12 * 3_600);
/// Wrong guesses that one address may make in [`GUESS_WINDOW`].
const GUESSES: u32 = 10;
const GUESS_WINDOW: Duration = Duration::from_secs(60);

pub struct Access {
    /// The role of somebody who shows nothing.
    anyone: Role,
    operator_key: Option<String>,
    /// The code of the sign-in link, until it is used.
    code: Mutex<Option<String>>,
    seal: Key,
    /// Wrong guesses by address, and when they are forgotten.
    guesses: Mutex<(HashMap<IpAddr, u32>, Timestamp)>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    name: String,
    until: Timestamp,
}

impl Access {
    /// Without a `cookie_key`, a sign-in lasts only as long as this process.
    pub fn new(
        anyone: Role,
        operator_key: Option<String>,
        cookie_key: Option<String>,
    ) -> Result<Self, getrandom::Error> {
        let cookie_key = cookie_key.map_or_else(random_hex::<32>, Ok)?;
        // With the operator key mixed in, changing that key signs everybody out.
        let seal = Sha512::digest(format!("{cookie_key}\0{}", operator_key.as_deref().unwrap_or_default()));
        Ok(Self { anyone, operator_key, code: Mutex::default(), seal: Key::from(&seal), guesses: Mutex::default() })
    }

    pub fn is_read_only(&self) -> bool {
        self.anyone == Role::ReadOnly
    }

    /// Makes the code of a sign-in link, if anybody has a use for one.
    pub fn issue_code(&mut self) -> Result<Option<String>, getrandom::Error> {
        let code = (self.anyone == Role::Viewer).then(random_hex::<16>).transpose()?;
        self.code = Mutex::new(code.clone());
        Ok(code)
    }

    pub fn role(&self, headers: &HeaderMap, now: Timestamp) -> Role {
        if !self.is_read_only() && self.session(headers, now).is_some() { Role::Operator } else { self.anyone }
    }

    /// The operator's name for the journal. A script may send the key as a bearer token.
    pub fn operator(&self, headers: &HeaderMap, peer: IpAddr, now: Timestamp) -> ApiResult<String> {
        let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        match (self.session(headers, now), bearer) {
            (Some(session), _) => Ok(session.name),
            _ if self.anyone.may_write() => Ok("a visitor".to_owned()),
            (None, Some(key)) => self.verify(&Credential::Key(key.to_owned()), peer, now),
            (None, None) => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "only an operator may do that; sign in with the operator key",
            )),
        }
    }

    /// The cookie for a good credential.
    pub fn sign_in(&self, credential: &Credential, peer: IpAddr, secure: bool, now: Timestamp) -> ApiResult<String> {
        let session = Session { name: self.verify(credential, peer, now)?, until: now + SESSION };
        let value = serde_json::to_string(&session).map_err(ApiError::internal)?;
        let mut jar = CookieJar::new();
        jar.private_mut(&self.seal).add(cookie(value, SESSION).secure(secure));
        Ok(jar.delta().map(Cookie::to_string).collect())
    }

    pub fn sign_out() -> String {
        cookie(String::new(), Duration::ZERO).to_string()
    }

    fn verify(&self, credential: &Credential, peer: IpAddr, now: Timestamp) -> ApiResult<String> {
        let (guesses, forgotten_at) = &mut *self.guesses.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *forgotten_at {
            (*guesses, *forgotten_at) = (HashMap::new(), now + GUESS_WINDOW);
        }
        if guesses.get(&peer).is_some_and(|wrong| *wrong >= GUESSES) {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong attempts; try again in a minute"));
        }
        let mut code = self.code.lock().unwrap_or_else(PoisonError::into_inner);
        let refusal = match (credential, &self.operator_key) {
            (Credential::Key(given), Some(key)) if same(given, key) => {
                return Ok(format!("the operator key at {peer}"));
            }
            (Credential::Code(given), _) if code.take_if(|code| same(given, code)).is_some() => {
                return Ok(format!("the sign-in link at {peer}"));
            }
            (Credential::Key(_), Some(_)) => "that is not the operator key",
            (Credential::Key(_), None) => {
                "this server has no operator key; set PLIMSOLL_OPERATOR_KEY, or use the link that it prints at start"
            }
            (Credential::Code(_), _) => {
                "that sign-in link is used up; use the operator key, or restart Plimsoll for a new link"
            }
        };
        *guesses.entry(peer).or_default() += 1;
        Err(ApiError::new(StatusCode::UNAUTHORIZED, refusal))
    }

    fn session(&self, headers: &HeaderMap, now: Timestamp) -> Option<Session> {
        let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let sealed = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == COOKIE);
        let jar = CookieJar::new();
        let mut opened = sealed.filter_map(|cookie| jar.private(&self.seal).decrypt(cookie.into_owned()));
        opened.find_map(|cookie| {
            serde_json::from_str::<Session>(cookie.value()).ok().filter(|session| now < session.until)
        })
    }
}

fn cookie(value: String, life: Duration) -> cookie::CookieBuilder<'static> {
    let max_age = time::Duration::seconds(life.as_secs() as i64);
    Cookie::build((COOKIE, value)).path("/").http_only(true).same_site(SameSite::Strict).max_age(max_age)
}

/// In a time that tells nothing of either, not even its length.
fn same(given: &str, secret: &str) -> bool {
    Sha512::digest(given.trim())[..].ct_eq(&Sha512::digest(secret)[..]).into()
}

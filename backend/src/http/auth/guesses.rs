//! Slows down whoever tries one credential after another.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use plimsoll_shared::api::Credential;
use plimsoll_shared::time::Timestamp;

use super::unauthorized;
use crate::http::error::{ApiError, ApiResult};

/// Different wrong credentials that one address may show in [`WINDOW`]. The same one counts once, so
/// that a script with an outdated token locks nobody out.
const ALLOWED: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Guesses {
    /// Their hashes by address, and when they are forgotten.
    wrong: Mutex<(HashMap<IpAddr, HashSet<u64>>, Timestamp)>,
    hasher: RandomState,
}

impl Guesses {
    /// An address that has had its tries gets no more, right or wrong. `check` fails with the refusal.
    pub fn weigh<T>(
        &self,
        (peer, credential): (IpAddr, &Credential),
        now: Timestamp,
        check: impl FnOnce() -> Result<T, &'static str>,
    ) -> ApiResult<T> {
        let (wrong, forgotten_at) = &mut *self.wrong.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *forgotten_at {
            (*wrong, *forgotten_at) = (HashMap::new(), now + WINDOW);
        }
        if wrong.get(&source(peer)).is_some_and(|wrong| wrong.len() >= ALLOWED) {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong attempts; try again in a minute"));
        }
        check().map_err(|refusal| {
            let known = wrong.entry(source(peer)).or_default();
            if known.insert(self.hasher.hash_one(credential)) {
                tracing::info!(target: "audit", %peer, locked_out = known.len() >= ALLOWED, "credential refused");
            }
            unauthorized(refusal)
        })
    }
}

/// With IPv6, one host has a whole /64 to choose from.
fn source(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

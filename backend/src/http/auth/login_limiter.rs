//! Rate-limits failed sign-ins by IP address.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use plimsoll_shared::api::Credential;
use plimsoll_shared::time::Timestamp;

use crate::http::error::{ApiError, ApiResult};

/// How many different wrong credentials one address may send in each [`RESET_INTERVAL`]. A repeated credential counts
/// once, so that a script with an outdated token does not lock anyone out.
const MAX_FAILURES: usize = 10;
const RESET_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct LoginLimiter {
    /// The hashes of the wrong credentials from each address, and the time of the next reset.
    failures: Mutex<(HashMap<IpAddr, HashSet<u64>>, Timestamp)>,
    hasher: RandomState,
}

impl LoginLimiter {
    /// Runs `check`, and counts a failure against the address. An address that is over the limit gets 429, even with
    /// a correct credential.
    pub fn attempt<T>(
        &self,
        peer: IpAddr,
        credential: &Credential,
        now: Timestamp,
        check: impl FnOnce() -> Result<T, &'static str>,
    ) -> ApiResult<T> {
        let (failures, reset_at) = &mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *reset_at {
            *failures = HashMap::new();
            *reset_at = now + RESET_INTERVAL;
        }
        if failures.get(&rate_limit_key(peer)).is_some_and(|hashes| hashes.len() >= MAX_FAILURES) {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong attempts; try again in a minute"));
        }
        check().map_err(|message| {
            let hashes = failures.entry(rate_limit_key(peer)).or_default();
            if hashes.insert(self.hasher.hash_one(credential)) {
                tracing::info!(target: "audit", %peer, locked_out = hashes.len() >= MAX_FAILURES, "credential refused");
            }
            ApiError::unauthorized(message)
        })
    }
}

/// The address that failures are counted against. For IPv6 this is the /64, because one host can use all of it.
pub(super) fn rate_limit_key(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

//! Slows down whoever tries one credential after another.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use plimsoll_shared::time::Timestamp;

use super::unauthorized;
use crate::http::error::{ApiError, ApiResult};

/// Wrong guesses that one address may make in [`WINDOW`].
const ALLOWED: u32 = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// Wrong guesses by address, and when they are forgotten.
#[derive(Default)]
pub struct Guesses(Mutex<(HashMap<IpAddr, u32>, Timestamp)>);

impl Guesses {
    /// An address that has had its tries gets no more, right or wrong. `check` fails with the refusal.
    pub fn weigh<T>(
        &self,
        peer: IpAddr,
        now: Timestamp,
        check: impl FnOnce() -> Result<T, &'static str>,
    ) -> ApiResult<T> {
        let (wrong, forgotten_at) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *forgotten_at {
            (*wrong, *forgotten_at) = (HashMap::new(), now + WINDOW);
        }
        if wrong.get(&source(peer)).is_some_and(|wrong| *wrong >= ALLOWED) {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many wrong attempts; try again in a minute"));
        }
        check().map_err(|refusal| {
            *wrong.entry(source(peer)).or_default() += 1;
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

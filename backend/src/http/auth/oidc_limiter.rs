//! Rate-limits single sign-on. Anybody may ask for it, and each step makes Nomad keep a record or call the provider.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use plimsoll_shared::time::Timestamp;

use super::login_limiter::rate_limit_key;

const RESET_INTERVAL: Duration = Duration::from_secs(60);
const MAX_PER_ADDRESS: usize = 20;
/// Nomad keeps 1,000 unfinished sign-ins for six minutes, and then refuses everybody's. Two replicas stay below that.
const MAX_TOTAL: usize = 60;

/// The count for each address, and the time of the next reset.
#[derive(Default)]
pub struct OidcLimiter(Mutex<(HashMap<IpAddr, usize>, Timestamp)>);

impl OidcLimiter {
    /// Counts a request, unless it is over a limit.
    pub fn admits(&self, peer: IpAddr, now: Timestamp) -> bool {
        let (counts, reset_at) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *reset_at {
            counts.clear();
            *reset_at = now + RESET_INTERVAL;
        }
        let key = rate_limit_key(peer);
        let is_admitted = counts.values().sum::<usize>() < MAX_TOTAL && counts.get(&key) < Some(&MAX_PER_ADDRESS);
        if is_admitted {
            *counts.entry(key).or_default() += 1;
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_use_up_the_total_and_both_limits_reset() {
        let limiter = OidcLimiter::default();
        let admitted = |host: u8, now| (0..100).filter(|_| limiter.admits([10, 0, 0, host].into(), now)).count();
        assert_eq!([1, 2, 3, 4].map(|host| admitted(host, Timestamp(0))), [20, 20, 20, 0]);
        assert_eq!(admitted(4, Timestamp(0) + RESET_INTERVAL), 20);
    }
}

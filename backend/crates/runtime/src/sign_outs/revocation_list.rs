//! The list of revoked sign-ins, with a bounded size. Its JSON is a stored format, which later releases must read.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
/// Beyond this limit or [`MAX_ENTRIES`], the oldest entries are merged into a broader one, so no revocation is lost.
const MAX_ENTRIES_PER_CREDENTIAL: usize = 32;
/// This many entries fit into the 64 KiB of a Nomad Variable.
const MAX_ENTRIES: usize = 700;
/// An entry is kept this long after its cookie expires, for replicas whose clocks are behind.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Identifies one sign-in. An unset field is a wildcard: the entry then covers every sign-in that matches the other
/// field and expires no later than `until`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignInEntry {
    /// A hash of the Nomad token. All sign-ins with the operator key share the hash of one fixed word.
    pub credential: Option<String>,
    /// A hash of the cookie's content.
    pub id: Option<String>,
    pub until: Timestamp,
}

impl SignInEntry {
    fn covers(&self, other: &Self) -> bool {
        other.until <= self.until
            && (self.credential.is_none() || self.credential == other.credential)
            && (self.id.is_none() || self.id == other.id)
    }
}

/// The revoked sign-ins, ordered by `until`.
#[derive(Clone, Debug, Default)]
pub struct RevocationList(Vec<SignInEntry>);

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    revoked: T,
}

impl RevocationList {
    /// Parses the stored JSON. The error is a message for the operator.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |_| "it is damaged; delete it and change PLIMSOLL_COOKIE_KEY".to_owned();
        match serde_json::from_str(text).map_err(damaged)? {
            Header { format: FORMAT } => {}
            Header { format } => {
                return Err(format!("it has format {format}, and this release reads {FORMAT}; upgrade Plimsoll"));
            }
        }
        let mut entries = serde_json::from_str::<Stored<Vec<SignInEntry>>>(text).map_err(damaged)?.revoked;
        entries.sort_by_key(|entry| entry.until);
        Ok(Self(entries))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(&Stored { format: FORMAT, revoked: &self.0 }).unwrap_or_default()
    }

    pub fn covers(&self, sign_in: &SignInEntry) -> bool {
        self.0.iter().any(|entry| entry.covers(sign_in))
    }

    /// Returns true if this list covers every unexpired entry of `other`, and has no entries to prune.
    pub fn is_up_to_date(&self, other: &Self, now: Timestamp) -> bool {
        other.0.iter().all(|entry| entry.until <= now || self.covers(entry))
            && self.0.iter().all(|entry| now < entry.until + MAX_CLOCK_SKEW)
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.0.retain(|entry| now < entry.until + MAX_CLOCK_SKEW);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|entry| self.insert(entry.clone()));
    }

    pub fn insert(&mut self, entry: SignInEntry) {
        if self.covers(&entry) {
            return;
        }
        self.insert_sorted(entry);
        // Merge entries of the credential that has the most, so that one token cannot sign out the users of others.
        let counts = self.0.iter().counts_by(|entry| entry.credential.clone());
        let Some((count, credential)) = counts.into_iter().map(|(credential, count)| (count, credential)).max() else {
            return;
        };
        if count > MAX_ENTRIES_PER_CREDENTIAL || self.0.len() > MAX_ENTRIES {
            // If every credential has only one entry, merge the oldest entries of all credentials instead.
            let credential = credential.filter(|_| count > 1);
            let mut candidates = self.0.iter().filter(|entry| credential.is_none() || entry.credential == credential);
            // A wildcard up to the second-oldest entry replaces the two oldest.
            if let Some(until) = candidates.nth(1).map(|entry| entry.until) {
                self.insert_sorted(SignInEntry { credential, id: None, until });
            }
        }
    }

    fn insert_sorted(&mut self, entry: SignInEntry) {
        self.0.retain(|existing| !entry.covers(existing));
        self.0.insert(self.0.partition_point(|existing| existing.until <= entry.until), entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign_in(credential: usize, number: usize) -> SignInEntry {
        let [credential, id] = [credential, number].map(|value| Some(format!("{value:016x}")));
        SignInEntry { credential, id, until: Timestamp(1_800_000_000_000 + number as i64) }
    }

    #[test]
    fn one_token_cannot_grow_the_list_or_sign_out_another() {
        let mut list = RevocationList::default();
        (1..1_000).for_each(|number| list.insert(sign_in(1, number)));
        assert_eq!(list.0.len(), MAX_ENTRIES_PER_CREDENTIAL);
        assert!((1..1_000).all(|number| list.covers(&sign_in(1, number))));
        assert!(!list.covers(&sign_in(2, 0)) && !list.covers(&sign_in(1, 1_000)));
    }

    #[test]
    fn any_number_of_tokens_fits_in_a_variable_and_stays_revoked() {
        for (tokens, signs_out_others) in [(100, false), (1_000, true)] {
            let mut list = RevocationList::default();
            let all = (1..=1_000).map(|number| sign_in(number % tokens, number));
            all.clone().for_each(|entry| list.insert(entry));
            assert!(list.to_json().len() < 60_000 && all.into_iter().all(|entry| list.covers(&entry)));
            assert_eq!(list.covers(&sign_in(9_999, 0)), signs_out_others);
        }
    }

    #[test]
    fn format_1_is_read_and_a_newer_format_is_rejected() {
        let text = r#"{"format":1,"revoked":[{"credential":"0000000000000001","id":null,"until":1800000000005}]}"#;
        let list = RevocationList::parse(text).unwrap();
        assert!(list.covers(&sign_in(1, 5)) && list.to_json() == text);
        assert!(RevocationList::parse(r#"{"format":2}"#).unwrap_err().contains("upgrade Plimsoll"));
    }
}

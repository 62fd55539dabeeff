//! The secret ID of a signed-in user's ACL token.

use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};

use crate::credentials::token_header;

/// The secret ID of an ACL token. It implements neither `Debug` nor `Display`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SecretId(String);

impl SecretId {
    /// Accepts only a UUID. Anything else, such as a mistyped operator key, is never sent to Nomad.
    pub fn parse(input: &str) -> Option<Self> {
        let groups = input.trim().split('-');
        let is_hex = groups.clone().all(|group| group.bytes().all(|digit| digit.is_ascii_hexdigit()));
        (is_hex && groups.map(str::len).eq([8, 4, 4, 4, 12])).then(|| Self(input.trim().to_owned()))
    }

    pub(crate) fn header(&self) -> HeaderValue {
        token_header(&self.0).unwrap_or(HeaderValue::from_static("malformed"))
    }
}

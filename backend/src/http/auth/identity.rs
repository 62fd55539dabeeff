//! `Identity`: what a caller has signed in with.

use plimsoll_nomad::SecretId;
use serde::{Deserialize, Serialize};

/// Who a caller has signed in as. A token is valid only for as long as Nomad accepts it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Identity {
    /// An operator who used the key or the sign-in link, with the name to record in journals.
    Operator(String),
    Token(SecretId),
}

impl Identity {
    pub fn token(&self) -> Option<&SecretId> {
        match self {
            Self::Token(token) => Some(token),
            Self::Operator(_) => None,
        }
    }
}

//! An ACL token: who supplied it, what it may do, and when it expires.

use std::fmt;

use plimsoll_shared::time::Timestamp;

use super::{AclRules, PolicyLevel};

#[derive(Clone, Debug, Default)]
pub struct Token {
    pub owner: TokenOwner,
    pub rights: TokenRights,
    /// Nomad has no ACLs, so everybody who can reach it has every right.
    pub acls_are_off: bool,
    /// When the token expires: `Some(None)` if never, and `None` if Nomad does not say, as for a workload identity.
    pub expires: Option<Option<Timestamp>>,
}

#[derive(Clone, Debug, Default)]
pub enum TokenRights {
    /// ACLs are disabled, or the token is a management token.
    All,
    Granted(AclRules),
    /// The token's policies cannot be read.
    #[default]
    Unknown,
}

/// Whose token a request uses. Error messages name the token accordingly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TokenOwner {
    #[default]
    Process,
    /// The token that a user has signed in with.
    Caller,
}

impl fmt::Display for TokenOwner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Process { "NOMAD_TOKEN" } else { "your token" })
    }
}

impl Token {
    /// Whether the token may make any write. True if its policies are unknown.
    pub fn may_operate(&self) -> bool {
        self.rules().is_none_or(AclRules::allow_any_write)
    }

    /// Whether the token may evaluate jobs in a namespace. True if its policies are unknown.
    pub fn may_evaluate(&self, namespace: &str) -> bool {
        self.rules().is_none_or(|rules| rules.allow_evaluating(namespace))
    }

    /// Whether the token may change the scheduler configuration. True if its policies are unknown.
    pub fn may_configure(&self) -> bool {
        self.rules().is_none_or(|rules| rules.allow_operator(PolicyLevel::Write))
    }

    /// Returns the rules that limit the token, or `None` if it is unlimited or its policies are unknown.
    fn rules(&self) -> Option<&AclRules> {
        match &self.rights {
            TokenRights::Granted(rules) => Some(rules),
            TokenRights::All | TokenRights::Unknown => None,
        }
    }
}

//! An ACL token: who supplied it, what it may do, and when it expires.

use std::fmt;

use plimsoll_shared::time::Timestamp;

use super::{Grants, Level};

#[derive(Clone, Debug, Default)]
pub struct Token {
    pub holder: Holder,
    pub rights: Rights,
    /// The outer one is unset where Nomad does not tell, as for a workload identity.
    pub expires: Option<Option<Timestamp>>,
}

#[derive(Clone, Debug, Default)]
pub enum Rights {
    /// ACLs are off, or it is a management token.
    All,
    Granted(Grants),
    /// Its policies cannot be read.
    #[default]
    Unknown,
}

/// Whose token it is, as a message names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    #[default]
    Process,
    /// Somebody who has signed in with it.
    Caller,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Process { "NOMAD_TOKEN" } else { "your token" })
    }
}

impl Token {
    /// True unless it is known to allow no write at all.
    pub fn may_operate(&self) -> bool {
        !matches!(&self.rights, Rights::Granted(grants) if !grants.allow_some_write())
    }

    /// True unless it is known not to.
    pub fn may_evaluate(&self, namespace: &str) -> bool {
        let Rights::Granted(grants) = &self.rights else { return true };
        grants.allow_evaluating(namespace)
    }

    /// Whether it may change the scheduler's settings. True unless it is known not to.
    pub fn may_configure(&self) -> bool {
        !matches!(&self.rights, Rights::Granted(grants) if !grants.allow_operator(Level::Write))
    }
}

//! Signing in, and who is signed in.

use serde::{Deserialize, Serialize};

use super::Role;

/// The body of a sign-in. It is not `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// The operator key. A Nomad token is taken here too.
    Key(String),
    /// The secret ID of a Nomad ACL token.
    Token(String),
    /// From the link that the server prints at start.
    Code(String),
}

/// What has become of the caller's sign-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Admission {
    /// There is none.
    #[default]
    Anonymous,
    SignedIn,
    /// It has run out, or Nomad does not accept its token in this region.
    Lapsed,
    /// Nomad has not said whether its token is still good.
    Unchecked,
}

/// What Nomad lets a token read, apart from jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Reads {
    pub nodes: bool,
    /// The scheduler's settings.
    pub scheduler: bool,
    /// The settings of every node pool.
    pub pools: bool,
    /// The Variables that hold the journals of runs.
    pub runs: bool,
}

impl Reads {
    pub const ALL: Self = Self { nodes: true, scheduler: true, pools: true, runs: true };
}

/// `GET /api/v1/session`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Session {
    pub role: Role,
    pub admission: Admission,
    /// As a journal would have it.
    pub name: Option<String>,
    /// Those whose jobs are named. Unset: all.
    pub namespaces: Option<Vec<String>>,
    pub reads: Reads,
    /// Whether there is an operator key to sign in with.
    pub takes_key: bool,
    /// False where Nomad's ACLs are off, or there is no Nomad.
    pub takes_token: bool,
}

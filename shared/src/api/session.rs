//! Sign-in credentials, roles, and the description of the current session.

use serde::{Deserialize, Serialize};

/// The body of a sign-in request.
// Deliberately not `Debug`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// The operator key. A Nomad token is accepted here too.
    Key(String),
    /// The secret ID of a Nomad ACL token.
    Token(String),
    /// The code from the sign-in link that the server prints at start.
    Code(String),
}

/// What a caller may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The caller must sign in before seeing anything.
    #[serde(rename = "stranger")]
    Unauthenticated,
    /// The caller may only read, and signing in does not change that.
    ReadOnly,
    Viewer,
    Operator,
    /// The caller may write without signing in, as in a demo that has no operator key.
    Guest,
}

impl Role {
    pub fn may_write(self) -> bool {
        matches!(self, Self::Operator | Self::Guest)
    }
}

/// The state of the caller's sign-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Admission"))]
pub enum AuthStatus {
    /// The caller has not signed in.
    #[default]
    Anonymous,
    SignedIn,
    /// The sign-in has expired, or Nomad does not accept its token in this region.
    #[serde(rename = "lapsed")]
    Invalid,
    /// Nomad has not confirmed that the token is still valid.
    Unchecked,
}

/// What Nomad lets a token read, apart from jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Reads"))]
pub struct ReadPermissions {
    pub nodes: bool,
    /// The scheduler's settings.
    pub scheduler: bool,
    /// The settings of every node pool.
    pub pools: bool,
    /// The Variables that hold the journals of runs.
    pub runs: bool,
}

impl ReadPermissions {
    pub const ALL: Self = Self { nodes: true, scheduler: true, pools: true, runs: true };
}

/// The output of `GET /api/v1/session`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Session {
    pub role: Role,
    #[serde(rename = "admission")]
    pub auth_status: AuthStatus,
    /// The caller's name, as a run's journal would record it.
    pub name: Option<String>,
    /// The namespaces whose jobs are visible to the caller. Null means all.
    pub namespaces: Option<Vec<String>>,
    pub reads: ReadPermissions,
    /// Whether there is an operator key to sign in with.
    #[serde(rename = "takes_key")]
    pub accepts_key: bool,
    /// Whether a Nomad token can sign in. False if Nomad's ACLs are off, or if there is no Nomad.
    #[serde(rename = "takes_token")]
    pub accepts_token: bool,
    /// The names of Nomad's OIDC auth methods, with the default one first.
    pub auth_methods: Vec<String>,
}

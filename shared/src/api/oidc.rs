//! Single sign-on through one of Nomad's OIDC auth methods.

use serde::{Deserialize, Serialize};

/// The provider sends the browser back to this path.
pub const OIDC_CALLBACK_PATH: &str = "/oidc/callback";

/// The body of `POST /api/v1/session/oidc`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OidcRequest {
    /// The name of the auth method.
    pub method: String,
    /// The path and query of the page to return to, without the base path.
    #[serde(default)]
    pub return_to: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OidcRedirect {
    /// The provider's page, to which the browser must go.
    pub url: String,
}

/// How a sign-in has ended. It reaches the page in the URL's fragment, as a fixed word, so that a link cannot make the
/// page say anything else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum OidcOutcome {
    SignedIn,
    /// This browser has begun no such sign-in, or has already finished it.
    Unknown,
    Denied,
    ProviderError,
    NoBinding,
    Expired,
    NomadUnreachable,
    NomadError,
    TooMany,
}

impl OidcOutcome {
    /// What precedes the outcome in a URL.
    pub const FRAGMENT: &str = "#sign-in=";

    pub fn error(self) -> Option<&'static str> {
        Some(match self {
            Self::SignedIn => return None,
            Self::Unknown => {
                "That sign-in has expired, has already been used, or began in another browser. Sign in again. If this \
                 keeps happening, check that every replica has the same PLIMSOLL_COOKIE_KEY."
            }
            Self::Denied => {
                "Your identity provider refused the sign-in, or you cancelled it. Try again, or ask for access to \
                 Nomad's application there."
            }
            Self::ProviderError => {
                "Your identity provider could not complete the sign-in. Try again. Plimsoll's log has the cause."
            }
            Self::NoBinding => {
                "Your identity provider knows you, but none of Nomad's binding rules gives you a role or a policy. Ask \
                 a Nomad administrator to add one. To use another account, first sign out at the provider."
            }
            Self::Expired => "The sign-in took longer than Nomad allows. Sign in again.",
            Self::NomadUnreachable => {
                "Nomad cannot be reached, so the sign-in could not be completed. Try again, or use the operator key."
            }
            Self::NomadError => {
                "Nomad did not accept the answer of your identity provider. Plimsoll's log has the cause. Meanwhile, \
                 sign in with a token."
            }
            Self::TooMany => "There have been too many sign-ins. Try again in a minute.",
        })
    }
}

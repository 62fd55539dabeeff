//! The middleware that identifies a request's caller and checks their permission. Every route that is not public is
//! behind [`authorize`].

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use plimsoll_nomad::{SecretId, TokenAccess};
use plimsoll_present::{AclResource, Audience};
use plimsoll_runtime::token_cache::TokenCheckError;
use plimsoll_shared::api::{AuthStatus, Credential, Role};
use serde::{Deserialize, Serialize};

use super::cookie::SessionCookie;
use super::{Identity, bearer_token, matches_secret, unauthorized};
use crate::http::App;
use crate::http::config::ClientIp;
use crate::http::error::{ApiError, ApiResult};
use crate::http::live::ViewParams;
use crate::http::read_context::link;

const TOKEN_REJECTED: &str =
    "Nomad does not accept that token in this region: it is unknown, revoked or expired, or ACLs are off";

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Anyone may call the route, because it reveals nothing about the cluster.
    Nothing,
    /// Anyone may call the route, but a caller who must sign in is only told how to do that.
    Anybody,
    Viewer,
    /// A viewer, or a caller with the badge key.
    Badge,
    /// A viewer, or a caller with the metrics key.
    Metrics,
    Operator,
}

/// The caller of a request, as of the last check of their credential.
#[derive(Clone)]
pub struct Caller {
    pub audience: Audience,
    /// The name to record in journals.
    pub name: Option<String>,
    cookie: Option<SessionCookie>,
}

impl Caller {
    /// The caller's own Nomad token. If there is none, their writes use the server's token.
    pub fn token(&self) -> Option<&SecretId> {
        self.cookie.as_ref()?.claim.token().filter(|_| self.audience.auth_status == AuthStatus::SignedIn)
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::internal("a public route tried to extract its caller"))
    }
}

#[derive(Deserialize)]
struct BadgeKeyParams {
    key: String,
}

pub async fn authorize(
    State((app, (need, resource))): State<(Arc<App>, (Permission, AclResource))>,
    ClientIp(peer): ClientIp,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let access = &app.access;
    let headers = request.headers();
    let uri = request.uri();
    // Read the region exactly as the handler does. Otherwise a token could be checked in one region and used in another.
    let region = match Query::<ViewParams>::try_from_uri(uri) {
        Ok(page) if need == Permission::Anybody => page.page_url()?.region,
        _ => link(uri).region,
    };
    // People paste a base64 key without encoding it, and query decoding turns its `+` into a space.
    let in_query =
        Query::<BadgeKeyParams>::try_from_uri(uri).ok().map(|Query(BadgeKeyParams { key })| key.replace(' ', "+"));
    let has_key = match need {
        // An image cannot send a header.
        Permission::Badge => {
            in_query.as_deref().or(bearer_token(headers)).is_some_and(|it| matches_secret(it, &access.keys.badge))
        }
        Permission::Metrics => bearer_token(headers).is_some_and(|it| matches_secret(it, &access.keys.metrics)),
        _ => false,
    };
    // An authenticating proxy may add its own bearer token. Ignore it where it would block a page.
    let shown = bearer_token(headers).filter(|shown| match need {
        Permission::Operator => !access.anonymous_role.may_write(),
        Permission::Anybody => SecretId::parse(shown).is_some(),
        _ => access.requires_sign_in(),
    });
    let caller = match (access.cookies.decrypt(headers).into_iter().next(), shown) {
        _ if has_key => app.caller(Role::ReadOnly, AuthStatus::SignedIn, None, None),
        (None, Some(shown)) => app.sign_in(&Credential::Key(shown.to_owned()), peer, region.as_deref()).await?.0,
        (pass, _) => app.identify(pass, region.as_deref()).await,
    };
    app.check_permission(&caller.audience, need, uri)?;
    if matches!(need, Permission::Viewer | Permission::Metrics) {
        caller.audience.may_read(resource).map_err(|why| ApiError::new(StatusCode::FORBIDDEN, why))?;
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

impl App {
    /// Fails unless the credential is valid now. A wrong credential counts towards its sender's rate limit.
    pub(in crate::http) async fn sign_in(
        &self,
        credential: &Credential,
        peer: IpAddr,
        region: Option<&str>,
    ) -> ApiResult<(Caller, Identity)> {
        let claim = self.access.check_credential(credential, peer, self.clock.now())?;
        let pass = SessionCookie::new(claim.clone(), self.clock.now());
        let caller = self.authenticate(pass, region).await?;
        let caller =
            self.access.login_limiter.attempt((peer, credential), self.clock.now(), || caller.ok_or(TOKEN_REJECTED))?;
        Ok((caller, claim))
    }

    /// Checks the caller's sign-in again, and returns their current access.
    pub(in crate::http) async fn recheck(&self, caller: &Caller, region: Option<&str>) -> Caller {
        self.identify(caller.cookie.clone(), region).await
    }

    async fn identify(&self, pass: Option<SessionCookie>, region: Option<&str>) -> Caller {
        let Some(pass) = pass.filter(|_| self.access.offers_sign_in()) else {
            return self.caller(self.access.anonymous_role, AuthStatus::Anonymous, None, None);
        };
        let vouched = match self.sign_outs.is_revoked(&pass.sign_out_entry()).await {
            Ok(false) => self.authenticate(pass.clone(), region).await,
            revoked => revoked.map(|_| None),
        };
        let admission = match vouched {
            Ok(Some(caller)) => return caller,
            Ok(None) => AuthStatus::Invalid,
            Err(_) => AuthStatus::Unchecked,
        };
        self.caller(self.access.anonymous_role, admission, None, Some(pass))
    }

    /// Returns `None` if the cookie is no longer valid. If the region does not exist, the home region checks the token.
    async fn authenticate(&self, pass: SessionCookie, region: Option<&str>) -> Result<Option<Caller>, TokenCheckError> {
        let served = self.regions.get(region);
        let home = self.regions.home();
        let may_yet_exist = served.is_none() && home.region.state().region.is_empty();
        Ok(match (&pass.claim, &served.as_ref().unwrap_or(home).token_cache) {
            _ if self.clock.now() >= pass.until => None,
            (Identity::Operator(name), _) => {
                Some(self.caller(Role::Operator, AuthStatus::SignedIn, Some(name.clone()), Some(pass)))
            }
            (Identity::Token(_), Some(_)) if may_yet_exist => Err(TokenCheckError::NoAnswer)?,
            (Identity::Token(token), Some(bearers)) => {
                bearers.validate(token).await?.map(|it| self.token_caller(&it, pass))
            }
            (Identity::Token(_), None) => None,
        })
    }

    fn token_caller(&self, bearer: &TokenAccess, pass: SessionCookie) -> Caller {
        let role = if bearer.may_operate { Role::Operator } else { Role::Viewer };
        let mut caller = self.caller(role, AuthStatus::SignedIn, Some(bearer.name.clone()), Some(pass));
        // If anyone may view everything, signing in must not restrict the view.
        if self.access.requires_sign_in() {
            caller.audience.namespaces.clone_from(&bearer.namespaces);
            caller.audience.reads = bearer.reads;
        }
        caller
    }

    fn caller(
        &self,
        role: Role,
        auth_status: AuthStatus,
        name: Option<String>,
        cookie: Option<SessionCookie>,
    ) -> Caller {
        let role = if self.access.is_read_only && role != Role::Unauthenticated { Role::ReadOnly } else { role };
        Caller {
            audience: Audience { auth_status, ..Audience::unrestricted(role, self.redaction.clone()) },
            name,
            cookie,
        }
    }

    fn check_permission(&self, audience: &Audience, need: Permission, uri: &Uri) -> ApiResult<()> {
        let is_short = match need {
            Permission::Nothing | Permission::Anybody => false,
            // The badge's handler returns an image that asks the caller to sign in.
            Permission::Badge => false,
            Permission::Viewer | Permission::Metrics => audience.role == Role::Unauthenticated,
            Permission::Operator => !audience.role.may_write(),
        };
        let forbidden = |why| Err(ApiError::new(StatusCode::FORBIDDEN, why));
        match (is_short, audience.auth_status, need) {
            (true, AuthStatus::Unchecked, _) => Err(TokenCheckError::NoAnswer.into()),
            (true, AuthStatus::Invalid, _) => {
                Err(unauthorized("your sign-in has expired, or is not valid here; sign in again"))
            }
            (true, AuthStatus::SignedIn, _) => {
                forbidden("your token may only read; sign in with one that has deploy/operate.policy.hcl")
            }
            (true, _, Permission::Operator) => {
                Err(unauthorized("only an operator may do that; sign in with a Nomad token or the operator key"))
            }
            (true, ..) => Err(unauthorized("sign in, or send a Nomad token or a key as a bearer token")),
            (false, _, Permission::Operator) => {
                let situation = self.region(link(uri).region.as_deref())?.region.state();
                match audience.effective_in(&situation).role.may_write() {
                    true => Ok(()),
                    false => forbidden(
                        "making changes requires a token that reads nodes and every namespace, and yours may not",
                    ),
                }
            }
            (false, ..) => Ok(()),
        }
    }
}

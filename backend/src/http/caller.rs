//! The middleware that identifies a request's caller and checks their permission. Every route that is not public is
//! behind [`authorize`].

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use axum::middleware::Next;
use axum::response::Response;
use plimsoll_nomad::{SecretId, TokenAccess};
use plimsoll_present::{AclResource, Audience};
use plimsoll_runtime::token_cache::TokenCheckError;
use plimsoll_shared::api::{AuthStatus, Credential, Role};
use serde::{Deserialize, Serialize};

use super::app::App;
use super::auth::{Auth, Identity, SessionCookie, bearer_token, matches_secret};
use super::error::{ApiError, ApiResult};
use super::extract::{ClientIp, ViewParams, requested_region};

const TOKEN_REJECTED: &str =
    "Nomad does not accept that token in this region: it is unknown, revoked or expired, or ACLs are off";

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    /// Anyone may call the route, because it reveals nothing about the cluster.
    #[serde(rename = "nothing")]
    Public,
    /// Anyone may call the route, but a caller who must sign in is only told how to do that.
    #[serde(rename = "anybody")]
    OptionalSignIn,
    Viewer,
    /// A viewer, or a caller with the badge key.
    Badge,
    /// A viewer, or a caller with the metrics key.
    Metrics,
    Operator,
}

/// What [`authorize`] needs to know of a route.
#[derive(Clone, Copy)]
pub struct RouteAccess {
    pub permission: Permission,
    /// What a viewer's token must be able to read.
    pub resource: AclResource,
    /// Whether an operator gets more from the route than a viewer does.
    pub gives_operators_more: bool,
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
        self.cookie.as_ref()?.identity.token().filter(|_| self.audience.auth_status == AuthStatus::SignedIn)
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

/// Identifies the caller, checks their permission for the route, and stores the [`Caller`] for the handler.
pub async fn authorize(
    State((app, RouteAccess { permission, resource, gives_operators_more })): State<(Arc<App>, RouteAccess)>,
    ClientIp(peer): ClientIp,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let headers = request.headers();
    let uri = request.uri();
    // Read the region exactly as the handler does. Otherwise a token could be checked in one region and used in
    // another.
    let region = match Query::<ViewParams>::try_from_uri(uri) {
        Ok(params) if permission == Permission::OptionalSignIn => params.page_url()?.region,
        _ => requested_region(uri),
    };
    // An authenticating proxy may add its own bearer token, so a wrong one is refused only where a right one is needed.
    let needs_bearer = |bearer| match permission {
        Permission::Operator => !app.auth.anonymous_role.may_write(),
        Permission::OptionalSignIn => SecretId::parse(bearer).is_some(),
        _ => app.auth.requires_sign_in(),
    };
    let may_gain = gives_operators_more && !app.auth.anonymous_role.may_write();
    let cookie = app.auth.cookies.decrypt(headers).into_iter().next();
    let bearer = bearer_token(headers).filter(|bearer| cookie.is_none() && (may_gain || needs_bearer(bearer)));

    let caller = if has_route_key(&app.auth, permission, uri, headers) {
        app.caller(Role::ReadOnly, AuthStatus::SignedIn, None, None)
    } else if let Some(bearer) = bearer {
        match app.sign_in(&Credential::Key(bearer.to_owned()), peer, region.as_deref()).await {
            Ok((caller, _)) => caller,
            Err(refusal) if needs_bearer(bearer) => return Err(refusal),
            Err(_) => app.identify(None, region.as_deref()).await,
        }
    } else {
        app.identify(cookie, region.as_deref()).await
    };
    app.check_permission(&caller.audience, permission, uri)?;
    if matches!(permission, Permission::Viewer | Permission::Metrics) {
        caller.audience.may_read(resource).map_err(ApiError::forbidden)?;
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// Whether the request has the badge key for a badge, or the metrics key for the metrics.
fn has_route_key(auth: &Auth, permission: Permission, uri: &Uri, headers: &HeaderMap) -> bool {
    match permission {
        Permission::Badge => {
            // An image cannot send a header, so the key may be in the query. People paste a base64 key without
            // encoding it, and query decoding turns its `+` into a space.
            let in_query = Query::<BadgeKeyParams>::try_from_uri(uri).ok().map(|params| params.key.replace(' ', "+"));
            in_query.as_deref().or(bearer_token(headers)).is_some_and(|key| matches_secret(key, &auth.keys.badge))
        }
        Permission::Metrics => bearer_token(headers).is_some_and(|key| matches_secret(key, &auth.keys.metrics)),
        _ => false,
    }
}

impl App {
    /// Fails unless the credential is valid now. A wrong credential counts towards its sender's rate limit.
    pub(super) async fn sign_in(
        &self,
        credential: &Credential,
        peer: IpAddr,
        region: Option<&str>,
    ) -> ApiResult<(Caller, Identity)> {
        let identity = self.auth.check_credential(credential, peer, self.clock.now())?;
        let cookie = SessionCookie::new(identity.clone(), self.clock.now());
        let caller = self.authenticate(cookie, region).await?;
        let caller =
            self.auth.login_limiter.attempt(peer, credential, self.clock.now(), || caller.ok_or(TOKEN_REJECTED))?;
        Ok((caller, identity))
    }

    /// Checks the caller's sign-in again, and returns their current access.
    pub(super) async fn recheck(&self, caller: &Caller, region: Option<&str>) -> Caller {
        self.identify(caller.cookie.clone(), region).await
    }

    /// The caller that a cookie stands for. Without a valid cookie, they have the role of an anonymous caller.
    async fn identify(&self, cookie: Option<SessionCookie>, region: Option<&str>) -> Caller {
        let Some(cookie) = cookie.filter(|_| self.auth.offers_sign_in()) else {
            return self.caller(self.auth.anonymous_role, AuthStatus::Anonymous, None, None);
        };
        let authenticated = match self.sign_outs.is_revoked(&cookie.sign_out_entry()).await {
            Ok(false) => self.authenticate(cookie.clone(), region).await,
            revoked => revoked.map(|_| None),
        };
        let auth_status = match authenticated {
            Ok(Some(caller)) => return caller,
            Ok(None) => AuthStatus::Invalid,
            Err(_) => AuthStatus::Unchecked,
        };
        self.caller(self.auth.anonymous_role, auth_status, None, Some(cookie))
    }

    /// Returns `None` if the cookie is no longer valid. If the region does not exist, the home region checks the token.
    pub(super) async fn authenticate(
        &self,
        cookie: SessionCookie,
        region: Option<&str>,
    ) -> Result<Option<Caller>, TokenCheckError> {
        let handle = self.regions.get(region);
        let home = self.regions.home();
        let regions_are_unknown = handle.is_none() && home.region.state().region.is_empty();
        Ok(match (&cookie.identity, &handle.as_ref().unwrap_or(home).token_cache) {
            _ if self.clock.now() >= cookie.until => None,
            (Identity::Operator(name), _) => {
                Some(self.caller(Role::Operator, AuthStatus::SignedIn, Some(name.clone()), Some(cookie)))
            }
            (Identity::Token(_), Some(_)) if regions_are_unknown => Err(TokenCheckError::NoAnswer)?,
            (Identity::Token(token), Some(token_cache)) => {
                token_cache.validate(token).await?.map(|access| self.token_caller(&access, cookie))
            }
            (Identity::Token(_), None) => None,
        })
    }

    fn token_caller(&self, access: &TokenAccess, cookie: SessionCookie) -> Caller {
        let role = if access.may_operate { Role::Operator } else { Role::Viewer };
        let mut caller = self.caller(role, AuthStatus::SignedIn, Some(access.name.clone()), Some(cookie));
        // If anyone may view everything, signing in must not restrict the view.
        if self.auth.requires_sign_in() {
            caller.audience.namespaces.clone_from(&access.namespaces);
            caller.audience.reads = access.reads;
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
        let role = if self.auth.is_read_only && role != Role::Unauthenticated { Role::ReadOnly } else { role };
        Caller {
            audience: Audience { auth_status, ..Audience::unrestricted(role, self.redaction.clone()) },
            name,
            cookie,
        }
    }

    fn check_permission(&self, audience: &Audience, permission: Permission, uri: &Uri) -> ApiResult<()> {
        let has_role = match permission {
            Permission::Public | Permission::OptionalSignIn => true,
            // The badge's handler returns an image that asks the caller to sign in.
            Permission::Badge => true,
            Permission::Viewer | Permission::Metrics => audience.role != Role::Unauthenticated,
            Permission::Operator => audience.role.may_write(),
        };
        if !has_role {
            return Err(permission_error(audience.auth_status, permission));
        }
        if permission == Permission::Operator {
            let state = self.region(requested_region(uri).as_deref())?.region.state();
            if !audience.effective_in(&state).role.may_write() {
                return Err(ApiError::forbidden(
                    "making changes requires a token that reads nodes and every namespace, \
                     and Plimsoll cannot confirm that yours does",
                ));
            }
        }
        Ok(())
    }
}

/// The error for a caller whose role is not enough for a route.
fn permission_error(auth_status: AuthStatus, permission: Permission) -> ApiError {
    match auth_status {
        AuthStatus::Unchecked => TokenCheckError::NoAnswer.into(),
        AuthStatus::Invalid => ApiError::unauthorized("your sign-in has expired, or is not valid here; sign in again"),
        AuthStatus::SignedIn => {
            ApiError::forbidden("your token may only read; sign in with one that has deploy/operate.policy.hcl")
        }
        AuthStatus::Anonymous if permission == Permission::Operator => {
            ApiError::unauthorized("only an operator may do that; sign in with a Nomad token or the operator key")
        }
        AuthStatus::Anonymous => ApiError::unauthorized("sign in, or send a Nomad token or a key as a bearer token"),
    }
}

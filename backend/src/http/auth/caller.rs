//! The middleware that identifies a request's caller and checks their permission. Every route that is not public is
//! behind [`authorize`].

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use plimsoll_nomad::{Bearer, Secret};
use plimsoll_present::{Audience, Resource};
use plimsoll_runtime::bearers::Unchecked;
use plimsoll_shared::api::{Admission, Credential, Role};
use serde::{Deserialize, Serialize};

use super::seal::Pass;
use super::{Claim, bearer, is, unauthorized};
use crate::http::App;
use crate::http::error::{ApiError, ApiResult};
use crate::http::live::Address;
use crate::http::question::link;
use crate::http::site::Peer;

const REFUSED: &str =
    "Nomad does not accept that token in this region: it is unknown, revoked or expired, or ACLs are off";

/// Who may call a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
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
    pass: Option<Pass>,
}

impl Caller {
    /// The caller's own Nomad token. If there is none, their writes use the server's token.
    pub fn token(&self) -> Option<&Secret> {
        self.pass.as_ref()?.claim.token().filter(|_| self.audience.admission == Admission::SignedIn)
    }
}

impl FromRequestParts<Arc<App>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<App>) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::internal("a public route tried to extract its caller"))
    }
}

#[derive(Deserialize)]
struct Keyed {
    key: String,
}

pub async fn admit(
    State((app, (need, resource))): State<(Arc<App>, (Need, Resource))>,
    Peer(peer): Peer,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let (access, headers, uri) = (&app.access, request.headers(), request.uri());
    // Read the region exactly as the handler does. Otherwise a token could be checked in one region and used in another.
    let region = match Query::<Address>::try_from_uri(uri) {
        Ok(page) if need == Need::Anybody => page.link()?.region,
        _ => link(uri).region,
    };
    // People paste a base64 key without encoding it, and query decoding turns its `+` into a space.
    let in_query = Query::<Keyed>::try_from_uri(uri).ok().map(|Query(Keyed { key })| key.replace(' ', "+"));
    let has_key = match need {
        // An image cannot send a header.
        Need::Badge => in_query.as_deref().or(bearer(headers)).is_some_and(|it| is(it, &access.keys.badge)),
        Need::Metrics => bearer(headers).is_some_and(|it| is(it, &access.keys.metrics)),
        _ => false,
    };
    // An authenticating proxy may add its own bearer token. Ignore it where it would block a page.
    let shown = bearer(headers).filter(|shown| match need {
        Need::Operator => !access.anyone.may_write(),
        Need::Anybody => Secret::parse(shown).is_some(),
        _ => access.is_closed(),
    });
    let caller = match (access.seal.open(headers).into_iter().next(), shown) {
        _ if has_key => app.caller(Role::ReadOnly, Admission::SignedIn, None, None),
        (None, Some(shown)) => app.sign_in(&Credential::Key(shown.to_owned()), peer, region.as_deref()).await?.0,
        (pass, _) => app.identify(pass, region.as_deref()).await,
    };
    app.permit(&caller.audience, need, uri)?;
    if matches!(need, Need::Viewer | Need::Metrics) {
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
    ) -> ApiResult<(Caller, Claim)> {
        let claim = self.access.claim(credential, peer, self.clock.now())?;
        let pass = Pass::new(claim.clone(), self.clock.now());
        let caller = self.vouch(pass, region).await?;
        let caller = self.access.guesses.weigh((peer, credential), self.clock.now(), || caller.ok_or(REFUSED))?;
        Ok((caller, claim))
    }

    /// Checks the caller's sign-in again, and returns their current access.
    pub(in crate::http) async fn recheck(&self, caller: &Caller, region: Option<&str>) -> Caller {
        self.identify(caller.pass.clone(), region).await
    }

    async fn identify(&self, pass: Option<Pass>, region: Option<&str>) -> Caller {
        let Some(pass) = pass.filter(|_| self.access.has_sign_in()) else {
            return self.caller(self.access.anyone, Admission::Anonymous, None, None);
        };
        let vouched = match self.sign_outs.is_revoked(&pass.entry()).await {
            Ok(false) => self.vouch(pass.clone(), region).await,
            revoked => revoked.map(|_| None),
        };
        let admission = match vouched {
            Ok(Some(caller)) => return caller,
            Ok(None) => Admission::Lapsed,
            Err(_) => Admission::Unchecked,
        };
        self.caller(self.access.anyone, admission, None, Some(pass))
    }

    /// Returns `None` if the cookie is no longer valid. If the region does not exist, the home region checks the token.
    async fn vouch(&self, pass: Pass, region: Option<&str>) -> Result<Option<Caller>, Unchecked> {
        let (served, home) = (self.regions.get(region), self.regions.home());
        let may_yet_exist = served.is_none() && home.region.situation().region.is_empty();
        Ok(match (&pass.claim, &served.as_ref().unwrap_or(home).bearers) {
            _ if self.clock.now() >= pass.until => None,
            (Claim::Operator(name), _) => {
                Some(self.caller(Role::Operator, Admission::SignedIn, Some(name.clone()), Some(pass)))
            }
            (Claim::Token(_), Some(_)) if may_yet_exist => Err(Unchecked::NoAnswer)?,
            (Claim::Token(token), Some(bearers)) => bearers.judge(token).await?.map(|it| self.bearing(&it, pass)),
            (Claim::Token(_), None) => None,
        })
    }

    fn bearing(&self, bearer: &Bearer, pass: Pass) -> Caller {
        let role = if bearer.may_operate { Role::Operator } else { Role::Viewer };
        let mut caller = self.caller(role, Admission::SignedIn, Some(bearer.name.clone()), Some(pass));
        // If anyone may view everything, signing in must not restrict the view.
        if self.access.is_closed() {
            caller.audience.namespaces.clone_from(&bearer.namespaces);
            caller.audience.reads = bearer.reads;
        }
        caller
    }

    fn caller(&self, role: Role, admission: Admission, name: Option<String>, pass: Option<Pass>) -> Caller {
        let role = if self.access.is_read_only && role != Role::Stranger { Role::ReadOnly } else { role };
        Caller { audience: Audience { admission, ..Audience::everything(role, self.redaction.clone()) }, name, pass }
    }

    fn permit(&self, audience: &Audience, need: Need, uri: &Uri) -> ApiResult<()> {
        let is_short = match need {
            Need::Nothing | Need::Anybody => false,
            // The badge's handler returns an image that asks the caller to sign in.
            Need::Badge => false,
            Need::Viewer | Need::Metrics => audience.role == Role::Stranger,
            Need::Operator => !audience.role.may_write(),
        };
        let forbidden = |why| Err(ApiError::new(StatusCode::FORBIDDEN, why));
        match (is_short, audience.admission, need) {
            (true, Admission::Unchecked, _) => Err(Unchecked::NoAnswer.into()),
            (true, Admission::Lapsed, _) => {
                Err(unauthorized("your sign-in has expired, or is not valid here; sign in again"))
            }
            (true, Admission::SignedIn, _) => {
                forbidden("your token may only read; sign in with one that has deploy/operate.policy.hcl")
            }
            (true, _, Need::Operator) => {
                Err(unauthorized("only an operator may do that; sign in with a Nomad token or the operator key"))
            }
            (true, ..) => Err(unauthorized("sign in, or send a Nomad token or a key as a bearer token")),
            (false, _, Need::Operator) => {
                let situation = self.region(link(uri).region.as_deref())?.region.situation();
                match audience.within(&situation).role.may_write() {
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

//! Single sign-on: sends the browser to the provider, and signs it in when it comes back.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use plimsoll_nomad::{Client, Error, OidcAttempt, OidcError};
use plimsoll_runtime::random::random_hex;
use plimsoll_shared::api::{OIDC_CALLBACK_PATH, OidcOutcome, OidcRedirect, OidcRequest};
use plimsoll_shared::text::printable;
use plimsoll_shared::url::PageUrl;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::app::App;
use crate::http::auth::{Identity, PendingSignIn, SessionCookie};
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{ClientIp, PageQuery, requested_region};
use crate::http::strict_json::StrictJson;

/// With the rest of a pending sign-in, this fits into the 4 KiB of a cookie.
const MAX_RETURN_LENGTH: usize = 2_000;
const MAX_LOGGED_LENGTH: usize = 400;

pub async fn begin(
    State(app): State<Arc<App>>,
    ClientIp(peer): ClientIp,
    uri: Uri,
    headers: HeaderMap,
    StrictJson(OidcRequest { method, return_to }): StrictJson<OidcRequest>,
) -> ApiResult<impl IntoResponse> {
    let redirect_uri = format!("{}{}{OIDC_CALLBACK_PATH}", app.config.browser_origin(&headers), app.config.base_path);
    let pending = PendingSignIn {
        attempt: OidcAttempt { method, redirect_uri, nonce: String::new() },
        region: requested_region(&uri).filter(|name| app.regions.get(Some(name)).is_some()),
        return_to: own_page(&return_to),
        began_at: app.clock.now(),
        replaces: app.auth.cookies.decrypt(&headers).first().map(SessionCookie::sign_out_entry),
        is_retry: false,
    };
    let (url, cookie) = app.ask_for_provider(pending, peer).await?;
    Ok(([(header::SET_COOKIE, cookie)], Json(OidcRedirect { url })))
}

/// What the provider adds to the callback's URL.
#[derive(Default, Deserialize, JsonSchema)]
pub struct CallbackParams {
    state: Option<String>,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

/// Always redirects, so that the code leaves the address bar and the page itself can show an error.
pub async fn callback(
    State(app): State<Arc<App>>,
    ClientIp(peer): ClientIp,
    headers: HeaderMap,
    PageQuery(params): PageQuery<CallbackParams>,
) -> ApiResult<impl IntoResponse> {
    let base_path = &app.config.base_path;
    let state = params.state.as_deref().unwrap_or_default();
    let pending = app.auth.cookies.decrypt_pending(&headers, state, app.clock.now());
    let mut cookies = vec![app.auth.cookies.clear_pending_header(state, base_path)];
    let to_page = |outcome: OidcOutcome| {
        let page = pending.as_ref().map_or("/", |pending| &pending.return_to);
        format!("{base_path}{page}{}{outcome}", OidcOutcome::FRAGMENT)
    };
    let location = match &pending {
        None => to_page(OidcOutcome::Unknown),
        Some(pending) => match app.complete(pending, &params, peer).await {
            Ok(identity) => {
                let is_secure = pending.attempt.redirect_uri.starts_with("https:");
                let session = app.auth.cookies.set_cookie_header(identity, app.clock.now(), base_path, is_secure);
                cookies.push(session.map_err(ApiError::internal)?);
                to_page(OidcOutcome::SignedIn)
            }
            // A password and a second factor easily take that long. The provider now knows the person, and answers at
            // once.
            Err(OidcOutcome::Expired) if !pending.is_retry => {
                let retry = PendingSignIn { is_retry: true, began_at: app.clock.now(), ..pending.clone() };
                let (url, cookie) = app.ask_for_provider(retry, peer).await.ok().unzip();
                cookies.extend(cookie);
                url.unwrap_or_else(|| to_page(OidcOutcome::Expired))
            }
            Err(outcome) => to_page(outcome),
        },
    };
    let cookies = AppendHeaders(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie)));
    Ok((cookies, Redirect::to(&location)))
}

impl App {
    /// Gives the sign-in a new nonce. Returns the provider's URL, and the header that stores the sign-in in the
    /// browser.
    async fn ask_for_provider(&self, mut pending: PendingSignIn, peer: IpAddr) -> ApiResult<(String, String)> {
        let client =
            self.oidc_client(&pending).ok_or_else(|| ApiError::not_found("this server has no Nomad to sign in to"))?;
        if !self.auth.oidc_beginnings.admits(peer, self.clock.now()) {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many sign-ins; try again in a minute"));
        }
        pending.attempt.nonce = random_hex::<16>().map_err(ApiError::internal)?;
        let auth_url =
            client.oidc_auth_url(&pending.attempt).await.map_err(|error| explain(&error, &pending.attempt))?;
        let cookie = self.auth.cookies.set_pending_header(&pending, &auth_url.state, &self.config.base_path);
        Ok((auth_url.url, cookie.map_err(ApiError::internal)?))
    }

    async fn complete(
        &self,
        pending: &PendingSignIn,
        params: &CallbackParams,
        peer: IpAddr,
    ) -> Result<Identity, OidcOutcome> {
        let method = &pending.attempt.method;
        match self.sign_outs.is_revoked(&pending.revocation_entry()).await {
            Ok(false) if self.auth.oidc_completions.admits(peer, self.clock.now()) => {}
            Ok(false) => return Err(OidcOutcome::TooMany),
            Ok(true) => return Err(OidcOutcome::Unknown),
            Err(_) => return Err(OidcOutcome::NomadUnreachable),
        }
        let refuse = |outcome, cause: &str| {
            let cause: String = printable(cause).chars().take(MAX_LOGGED_LENGTH).collect();
            tracing::info!(target: "audit", %peer, method, cause, "single sign-on refused");
            outcome
        };
        let CallbackParams { state: Some(state), code: Some(code), iss, error: None, .. } = params else {
            let [error, description] =
                [&params.error, &params.error_description].map(|text| text.as_deref().unwrap_or_default());
            let outcome = if error == "access_denied" { OidcOutcome::Denied } else { OidcOutcome::ProviderError };
            return Err(refuse(outcome, &format!("the provider sent no code: {error} {description}")));
        };
        let client = self.oidc_client(pending).ok_or(OidcOutcome::NomadUnreachable)?;
        let token = client.oidc_complete(&pending.attempt, state, code, iss.as_deref()).await;
        let identity = Identity::Token(token.map_err(|error| refuse(outcome_of(&error), &error.to_string()))?);

        let session = SessionCookie::new(identity.clone(), self.clock.now());
        let caller = self.authenticate(session, pending.region.as_deref()).await;
        // A global token takes a moment to reach another region. The page checks it again, so it is not refused here.
        let name = caller.ok().flatten().and_then(|caller| caller.name);
        tracing::info!(target: "audit", %peer, by = name, method, "signed in");
        pending
            .replaces
            .iter()
            .cloned()
            .chain([pending.revocation_entry()])
            .for_each(|entry| self.sign_outs.revoke(entry));
        Ok(identity)
    }

    fn oidc_client(&self, pending: &PendingSignIn) -> Option<Client> {
        self.regions.get(pending.region.as_deref())?.client_for(None)
    }
}

/// The caller is not signed in, so the message must not have Nomad's address or the provider's.
fn explain(error: &OidcError, OidcAttempt { method, redirect_uri, .. }: &OidcAttempt) -> ApiError {
    match error {
        OidcError::UnknownMethod => ApiError::not_found("Nomad has no such auth method; reload the page"),
        OidcError::RedirectNotAllowed => ApiError::conflict(format!(
            "the auth method {method} does not allow the address {redirect_uri}; ask a Nomad administrator to add that \
             to its AllowedRedirectURIs"
        )),
        _ => {
            tracing::warn!("cannot begin a single sign-on: {}", printable(&error.to_string()));
            let message = "Nomad or the identity provider does not answer; try again, or sign in another way. Plimsoll's log has the cause";
            ApiError::new(StatusCode::BAD_GATEWAY, message)
        }
    }
}

fn outcome_of(error: &OidcError) -> OidcOutcome {
    match error {
        OidcError::NoBinding => OidcOutcome::NoBinding,
        OidcError::Expired => OidcOutcome::Expired,
        OidcError::Nomad(Error::Unreachable { .. } | Error::NoAnswer { .. }) => OidcOutcome::NomadUnreachable,
        OidcError::UnknownMethod | OidcError::RedirectNotAllowed | OidcError::Nomad(_) => OidcOutcome::NomadError,
    }
}

/// The path and query of one of our pages, as we write it ourselves. Anything else becomes the overview.
fn own_page(requested: &str) -> String {
    let url = PageUrl::parse(requested);
    let page = url.to_string();
    // A browser resolves a name such as `..`, and would leave the base path.
    let has_dots = page.split(['/', '?']).any(|segment| matches!(segment, "." | ".."));
    match page.split_once('?') {
        _ if url.route.tab().is_none() || has_dots => PageUrl::default().to_string(),
        _ if page.len() <= MAX_RETURN_LENGTH => page,
        Some((path, _)) if path.len() <= MAX_RETURN_LENGTH / 2 => {
            PageUrl { region: url.region.filter(|name| name.len() <= MAX_RETURN_LENGTH / 8), ..PageUrl::parse(path) }
                .to_string()
        }
        _ => PageUrl::default().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_ours_is_returned_to_with_all_its_parameters() {
        for page in [
            "/",
            "/coverage/ops/logs%2Fship?region=eu&scope=all",
            "/placement?group=class&filter=class%3Dweb%20a%26b&at=2027-01-01T03%3A00%3A00Z",
        ] {
            assert_eq!(own_page(page), page);
        }
        let too_long = format!("/rebalance?{}region=eu", "exclude=a-long-name&".repeat(200));
        assert_eq!(own_page(&too_long), "/rebalance?region=eu");
    }

    #[test]
    fn any_other_address_leads_to_the_overview() {
        for address in [
            "https://evil.example/",
            "//evil.example",
            "/\\evil.example",
            "//coverage?regoin=eu",
            "javascript:alert(1)",
            "/jobs/../..",
            "/jobs/%2e%2e/%2E%2E",
            "/api/v1/snapshot",
            "/\r\nSet-Cookie: a=b",
            "",
        ] {
            assert_eq!(own_page(address), "/", "{address}");
        }
        assert_eq!(own_page("//nodes//a\r\n#b"), "/nodes/a%0D%0A%23b");
    }
}

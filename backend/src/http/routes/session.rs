//! The handlers of `/api/v1/session`: sign in, sign out, and describe the current session.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use plimsoll_shared::api::{AuthStatus, Credential, ReadPermissions, Role, Session};
use plimsoll_shared::text;

use crate::http::app::App;
use crate::http::auth::SessionCookie;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::extract::{ClientIp, requested_region};

pub async fn current(
    State(app): State<Arc<App>>,
    Caller { audience, name, .. }: Caller,
    uri: Uri,
) -> ApiResult<Json<Session>> {
    let handle = match app.region(requested_region(&uri).as_deref()) {
        Err(unknown) if unknown.status == StatusCode::NOT_FOUND && audience.auth_status == AuthStatus::SignedIn => {
            return Err(unknown);
        }
        // A caller who is not signed in must not learn which regions exist.
        found => found.unwrap_or_else(|_| app.regions.home().clone()),
    };
    let audience = audience.effective_in(&handle.region.state());
    let may_have_acls = match &handle.token_cache {
        Some(token_cache) => app.auth.requires_sign_in() || token_cache.has_acls().await != Some(false),
        None => false,
    };
    let auth_methods = match handle.token_cache.filter(|_| app.auth.offers_sign_in() && may_have_acls) {
        Some(token_cache) => token_cache.oidc_methods().await,
        None => Vec::new(),
    };
    let namespaces = audience.namespaces.or((audience.role == Role::Unauthenticated).then(Default::default));
    Ok(Json(Session {
        role: audience.role,
        auth_status: audience.auth_status,
        name,
        namespaces: namespaces.map(Vec::from_iter),
        reads: if audience.role == Role::Unauthenticated { ReadPermissions::default() } else { audience.reads },
        accepts_key: app.auth.offers_sign_in() && app.auth.has_operator_key(),
        accepts_token: app.auth.offers_sign_in() && may_have_acls,
        auth_methods,
    }))
}

pub async fn sign_in(
    State(app): State<Arc<App>>,
    ClientIp(peer): ClientIp,
    uri: Uri,
    headers: HeaderMap,
    body: Result<Json<Credential>, JsonRejection>,
) -> ApiResult<impl IntoResponse> {
    // The parser's own message could quote the secret.
    let form = r#"send JSON of the form {"token": "…"} or {"key": "…"}"#;
    let Json(credential) = body.map_err(|rejection| ApiError::new(rejection.status(), form))?;
    let (caller, identity) = app.sign_in(&credential, peer, requested_region(&uri).as_deref()).await?;
    tracing::info!(target: "audit", %peer, by = caller.name, "signed in");
    // Revoke the old cookie now: the browser is about to replace it, and could then never sign it out.
    app.revoke_cookies(&headers);
    let cookie = app.auth.cookies.set_cookie_header(
        identity,
        app.clock.now(),
        &app.config.base_path,
        app.config.is_secure(&headers),
    );
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie.map_err(ApiError::internal)?)]))
}

/// Signs out. The browser's cookie is cleared even if the sign-out cannot be saved for other replicas.
pub async fn sign_out(State(app): State<Arc<App>>, ClientIp(peer): ClientIp, headers: HeaderMap) -> impl IntoResponse {
    let mut saved = Ok(());
    if let Some(cookie) = app.revoke_cookies(&headers).first() {
        saved = app.sign_outs.save(cookie.identity.token()).await;
        tracing::info!(target: "audit", %peer, saved = saved.is_ok(), "signed out");
    }
    let response = saved.map(|()| StatusCode::NO_CONTENT).map_err(|cause| {
        let risk = "you are signed out here, but a copy of your cookie would still work on another replica, or after a restart";
        let cause = text::capitalised_sentence(&cause.to_string());
        ApiError::new(StatusCode::BAD_GATEWAY, format!("{risk}. {cause} Plimsoll keeps trying to save the sign-out."))
    });
    let cookie = app.auth.cookies.clear_cookie_header(&app.config.base_path, app.config.is_secure(&headers));
    ([(header::SET_COOKIE, cookie)], response)
}

impl App {
    /// Revokes the request's session cookies, and returns the ones that had not expired.
    fn revoke_cookies(&self, headers: &HeaderMap) -> Vec<SessionCookie> {
        let mut cookies = self.auth.cookies.decrypt(headers);
        cookies.retain(|cookie| self.clock.now() < cookie.until);
        cookies.iter().for_each(|cookie| self.sign_outs.revoke(cookie.sign_out_entry()));
        cookies
    }
}

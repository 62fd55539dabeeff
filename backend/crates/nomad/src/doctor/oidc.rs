//! The checks of single sign-on in `plimsoll doctor`.

use super::{CheckOutcome, DoctorCheck};
use crate::{Client, OidcAttempt, OidcError};

impl Client {
    /// Asks each OIDC method for a sign-in that returns to `redirect_uri`. Nomad forgets it after a few minutes.
    /// `is_required` means that one of them must work. `nonce` must be random.
    pub async fn check_oidc(&self, redirect_uri: &str, is_required: bool, nonce: &str) -> Vec<DoctorCheck> {
        let check = |outcome, text| DoctorCheck { topic: "sso", outcome, text };
        let Ok(methods) = self.oidc_methods().await else { return Vec::new() };
        if methods.is_empty() {
            return vec![check(
                CheckOutcome::Off,
                "Nomad has no OIDC auth method, so there is no single sign-on.".into(),
            )];
        }
        let mut checks = Vec::new();
        let mut failures = Vec::new();
        for method in methods {
            let attempt = OidcAttempt {
                method: method.clone(),
                redirect_uri: redirect_uri.to_owned(),
                nonce: format!("{nonce}-{method}"),
            };
            match self.oidc_auth_url(&attempt).await {
                Ok(_) => {
                    checks.push(check(CheckOutcome::Ok, format!("The auth method {method} allows {redirect_uri}.")));
                    if self.names_tokens_after_people(&method).await == Some(false) {
                        let text = format!(
                            "The auth method {method} gives every token the same name, so journals cannot say who \
                             acted. Put a claim into its -token-name-format, such as ${{value.email}}."
                        );
                        checks.push(check(CheckOutcome::Warning, text));
                    }
                }
                Err(OidcError::RedirectNotAllowed) => {
                    let hint = if is_required { "" } else { " If browsers use another address, pass --public-url." };
                    failures.push(format!(
                        "The auth method {method} does not allow {redirect_uri}. Add that to its AllowedRedirectURIs, \
                         and to the client at your provider.{hint}"
                    ));
                }
                Err(error) => failures.push(format!("The auth method {method} cannot begin a sign-in: {error}.")),
            }
        }
        let outcome = match (is_required, checks.is_empty()) {
            (true, true) => CheckOutcome::Failed,
            (true, false) => CheckOutcome::Warning,
            (false, _) => CheckOutcome::Off,
        };
        checks.extend(failures.into_iter().map(|text| check(outcome, text)));
        checks
    }
}

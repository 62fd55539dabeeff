//! Finds out what a token may do and when it expires. Nomad has no endpoint for a token's effective permissions, so
//! they are computed from its policies.

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_cluster::acl::{AclRules, Token, TokenRights};
use plimsoll_shared::text::url_encode;

use crate::client::OrRefused;
use crate::reads::{MAX_CONCURRENT_REQUESTS, READ_JOB};
use crate::wire::{PolicyStub, WirePolicy, WireRules, WireToken};
use crate::{Client, Error, Result};

#[derive(Clone, PartialEq)]
pub(crate) enum Policies {
    AclsOff,
    Unreadable,
    /// The token's policies. For a management token, Nomad lists all policies in the cluster.
    Listed(Vec<PolicyStub>),
}

impl Client {
    pub async fn token(&self) -> Result<Token> {
        let policies = self.policies().await?;
        if matches!(policies, Policies::AclsOff) {
            return Ok(Token {
                owner: self.token_owner(),
                rights: TokenRights::All,
                acls_are_off: true,
                expires: Some(None),
            });
        }
        // This read fails for a workload identity, which is not an ACL token.
        let own_token = self.get("acl/token/self", READ_JOB).read::<WireToken>().await.none_if_refused()?;
        let rights = if own_token.as_ref().is_some_and(WireToken::is_management) {
            TokenRights::All
        } else {
            self.rights(policies).await
        };
        Ok(Token {
            owner: self.token_owner(),
            rights,
            acls_are_off: false,
            expires: own_token.map(|own_token| own_token.expires()),
        })
    }

    /// Returns whether ACLs are enabled. Fails if Nomad's answer shows neither that they are on nor that they are off.
    pub async fn has_acls(&self) -> Result<bool> {
        match self.get("acl/policies", READ_JOB).with_param("per_page", "1").send().await {
            Err(Error::Status { status: 400, .. }) => Ok(false),
            Ok(_) | Err(Error::Denied(..) | Error::NotFound) => Ok(true),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn rights(&self, policies: Policies) -> TokenRights {
        let Some(policies) = self.policy_rules(policies).await else { return TokenRights::Unknown };
        let mut merged = AclRules::default();
        for rules in &policies {
            rules.add_to(&mut merged);
        }
        TokenRights::Granted(merged)
    }

    pub(crate) async fn policies(&self) -> Result<Policies> {
        match self.get("acl/policies", READ_JOB).read::<Option<Vec<PolicyStub>>>().await {
            Err(Error::Status { status: 400, .. }) => Ok(Policies::AclsOff),
            Err(Error::Denied(..) | Error::NotFound | Error::Status { .. }) => Ok(Policies::Unreadable),
            other => Ok(Policies::Listed(other?.unwrap_or_default())),
        }
    }

    /// Returns the rules of all policies, or `None` if any policy cannot be read.
    pub(crate) async fn policy_rules(&self, policies: Policies) -> Option<Vec<WireRules>> {
        let Policies::Listed(policies) = policies else { return None };
        let paths: Vec<_> = policies.iter().map(|policy| format!("acl/policy/{}", url_encode(&policy.name))).collect();
        let reads = stream::iter(paths).map(|path| async move { self.get(&path, READ_JOB).read::<WirePolicy>().await });
        let policies: Vec<_> = reads.buffer_unordered(MAX_CONCURRENT_REQUESTS).try_collect().await.ok()?;
        policies.into_iter().map(|policy| policy.rules).collect()
    }
}

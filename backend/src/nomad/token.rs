//! What NOMAD_TOKEN may do, and until when. No route tells effective rights, so its policies are read.

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_shared::link::encode;
use plimsoll_shared::preflight::{Grants, Rights, Token};

use super::client::OrWithheld;
use super::reads::{CONCURRENCY, Named, READ_JOB};
use super::wire::{WirePolicy, WireRules, WireToken};
use super::{Client, Error, Result};

pub(super) enum Policies {
    AclsOff,
    Withheld,
    /// A management token gets those of every token.
    Listed(Vec<Named>),
}

impl Client {
    pub async fn token(&self) -> Result<Token> {
        let policies = self.policies().await?;
        if matches!(policies, Policies::AclsOff) {
            return Ok(Token { rights: Rights::All, expires: Some(None) });
        }
        // A workload identity is no such token.
        let own = self.get("acl/token/self", READ_JOB).read::<WireToken>().await.or_withheld()?;
        let rights = match &own {
            Some(own) if own.is_management() => Rights::All,
            _ => self.rules(policies).await.map_or(Rights::Unknown, |rules| {
                let mut grants = Grants::default();
                rules.iter().for_each(|rules| rules.add_to(&mut grants));
                Rights::Granted(grants)
            }),
        };
        Ok(Token { rights, expires: own.map(|own| own.expires()) })
    }

    pub(super) async fn policies(&self) -> Result<Policies> {
        match self.get("acl/policies", READ_JOB).read::<Option<Vec<Named>>>().await {
            Err(Error::Status { status: 400, .. }) => Ok(Policies::AclsOff),
            Err(Error::Denied(_) | Error::NotFound | Error::Status { .. }) => Ok(Policies::Withheld),
            other => Ok(Policies::Listed(other?.unwrap_or_default())),
        }
    }

    /// `None` unless every policy can be read.
    pub(super) async fn rules(&self, policies: Policies) -> Option<Vec<WireRules>> {
        let Policies::Listed(policies) = policies else { return None };
        let paths: Vec<_> = policies.iter().map(|policy| format!("acl/policy/{}", encode(&policy.name))).collect();
        let reads = stream::iter(paths).map(|path| async move { self.get(&path, READ_JOB).read::<WirePolicy>().await });
        let policies: Vec<_> = reads.buffer_unordered(CONCURRENCY).try_collect().await.ok()?;
        policies.into_iter().map(|policy| policy.rules).collect()
    }
}

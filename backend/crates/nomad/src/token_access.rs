//! Asks Nomad whether a signed-in user's token is valid, and what it may read and do.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_cluster::acl::{Token, TokenRights};
use plimsoll_shared::api::ReadPermissions;
use plimsoll_shared::time::Timestamp;

use crate::reads::READ_JOB;
use crate::token::Policies;
use crate::wire::WireToken;
use crate::{Client, Error, Result, Variables};

/// Kept low, because several tokens may be checked at once and an agent limits the number of connections.
const MAX_CONCURRENT_PROBES: usize = 4;

/// The name, expiry and permissions of a token that Nomad accepts.
#[derive(Clone, Default)]
pub struct TokenAccess {
    pub name: String,
    pub expires: Option<Timestamp>,
    pub may_operate: bool,
    pub reads: ReadPermissions,
    /// The namespaces in which the token has read-job. `None` means all namespaces, for a management token.
    pub namespaces: Option<BTreeSet<String>>,
    /// What the permissions were derived from. They are not probed again until this changes.
    pub inputs: AccessInputs,
}

#[derive(Clone, Default, PartialEq)]
pub struct AccessInputs {
    policies: Option<Policies>,
    checked_namespaces: BTreeSet<String>,
}

impl TokenAccess {
    pub fn was_checked_for(&self, namespaces: &BTreeSet<String>) -> bool {
        self.namespaces.is_none() || namespaces.is_subset(&self.inputs.checked_namespaces)
    }
}

impl Client {
    /// Checks this client's token, and returns `None` if Nomad rejects it. Access is tested in `namespaces` and in the
    /// namespaces that the token can list.
    pub async fn token_access(
        &self,
        mut namespaces: BTreeSet<String>,
        state_namespace: &str,
        last: Option<&TokenAccess>,
    ) -> Result<Option<TokenAccess>> {
        let own_token = match self.get("acl/token/self", READ_JOB).read::<WireToken>().await {
            Ok(own_token) if own_token.is_real() => own_token,
            Ok(_)
            | Err(Error::Denied(..) | Error::Unauthenticated | Error::NotFound | Error::Status { status: 400, .. }) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let name = own_token.label();
        let expires = own_token.expires();
        if own_token.is_management() {
            return Ok(Some(TokenAccess {
                name,
                expires,
                may_operate: true,
                reads: ReadPermissions::ALL,
                ..TokenAccess::default()
            }));
        }
        let (policies, (listed, _)) = tokio::try_join!(self.policies(), self.namespaces(None))?;
        namespaces.extend(listed.into_keys());
        let inputs = AccessInputs { policies: Some(policies.clone()), checked_namespaces: namespaces.clone() };
        match (&policies, last) {
            (Policies::AclsOff, _) => return Ok(None),
            (Policies::Listed(_), Some(last)) if last.inputs == inputs => {
                return Ok(Some(TokenAccess { name, expires, ..last.clone() }));
            }
            _ => {}
        }
        let probes = stream::iter(namespaces).map(|namespace| async move {
            Ok(self.may_list("allocations", Some(&namespace)).await?.then_some(namespace))
        });
        let readable: Vec<_> = probes.buffer_unordered(MAX_CONCURRENT_PROBES).try_collect().await?;
        let rights = self.rights(policies).await;
        // If a policy could not be read, forget the list of policies, so that the next check probes again.
        let inputs =
            AccessInputs { policies: inputs.policies.filter(|_| !matches!(rights, TokenRights::Unknown)), ..inputs };
        Ok(Some(TokenAccess {
            name,
            expires,
            may_operate: Token { rights, ..Token::default() }.may_operate(),
            reads: self.probe_read_access(state_namespace).await?,
            namespaces: Some(readable.into_iter().flatten().collect()),
            inputs,
        }))
    }

    /// Tries each kind of read with the token itself, so that Nomad's ACLs decide.
    async fn probe_read_access(&self, state_namespace: &str) -> Result<ReadPermissions> {
        let journals = Variables::new(self.clone(), state_namespace);
        let (nodes, scheduler, pools, runs) = tokio::try_join!(
            self.may_list("nodes", None),
            self.scheduler_config(),
            self.may_read_pools(),
            journals.may_read_journals()
        )?;
        Ok(ReadPermissions { nodes, scheduler: scheduler.is_some(), pools, runs })
    }
}

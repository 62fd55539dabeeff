//! Asks Nomad whether a signed-in user's token is valid, and what it may read and do.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_cluster::acl::{Rights, Token};
use plimsoll_shared::api::Reads;
use plimsoll_shared::time::Timestamp;
use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};

use crate::credentials::token_header;
use crate::reads::READ_JOB;
use crate::token::Policies;
use crate::wire::WireToken;
use crate::{Client, Error, Result, Variables};

/// Kept low, because several tokens may be checked at once and an agent limits the number of connections.
const PROBES: usize = 4;

/// The secret ID of an ACL token. It implements neither `Debug` nor `Display`, so that it cannot be logged.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    /// Accepts only a UUID. Anything else, such as a mistyped operator key, is never sent to Nomad.
    pub fn parse(typed: &str) -> Option<Self> {
        let groups = typed.trim().split('-');
        let is_hex = groups.clone().all(|group| group.bytes().all(|digit| digit.is_ascii_hexdigit()));
        (is_hex && groups.map(str::len).eq([8, 4, 4, 4, 12])).then(|| Self(typed.trim().to_owned()))
    }

    pub(crate) fn header(&self) -> HeaderValue {
        token_header(&self.0).unwrap_or(HeaderValue::from_static("malformed"))
    }
}

/// The name, expiry and permissions of a token that Nomad accepts.
#[derive(Clone, Default)]
pub struct Bearer {
    pub name: String,
    pub expires: Option<Timestamp>,
    pub may_operate: bool,
    pub reads: Reads,
    /// The namespaces in which the token has read-job. `None` means all namespaces, for a management token.
    pub namespaces: Option<BTreeSet<String>>,
    /// What the permissions were derived from. They are not probed again until this changes.
    pub basis: Basis,
}

#[derive(Clone, Default, PartialEq)]
pub struct Basis {
    policies: Option<Policies>,
    asked: BTreeSet<String>,
}

impl Bearer {
    pub fn was_asked_about(&self, namespaces: &BTreeSet<String>) -> bool {
        self.namespaces.is_none() || namespaces.is_subset(&self.basis.asked)
    }
}

impl Client {
    /// Checks this client's token, and returns `None` if Nomad rejects it. Access is tested in `namespaces` and in the
    /// namespaces that the token can list.
    pub async fn bearer(
        &self,
        mut namespaces: BTreeSet<String>,
        state_namespace: &str,
        last: Option<&Bearer>,
    ) -> Result<Option<Bearer>> {
        let own = match self.get("acl/token/self", READ_JOB).read::<WireToken>().await {
            Ok(own) if own.is_real() => own,
            Ok(_)
            | Err(Error::Denied(..) | Error::Unauthenticated | Error::NotFound | Error::Status { status: 400, .. }) => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let (name, expires) = (own.label(), own.expires());
        if own.is_management() {
            return Ok(Some(Bearer { name, expires, may_operate: true, reads: Reads::ALL, ..Bearer::default() }));
        }
        let (policies, (listed, _)) = tokio::try_join!(self.policies(), self.namespaces(None))?;
        namespaces.extend(listed.into_keys());
        let basis = Basis { policies: Some(policies.clone()), asked: namespaces.clone() };
        match (&policies, last) {
            (Policies::AclsOff, _) => return Ok(None),
            (Policies::Listed(_), Some(last)) if last.basis == basis => {
                return Ok(Some(Bearer { name, expires, ..last.clone() }));
            }
            _ => {}
        }
        let probes = stream::iter(namespaces).map(|namespace| async move {
            Ok(self.may_list("allocations", Some(&namespace)).await?.then_some(namespace))
        });
        let readable: Vec<_> = probes.buffer_unordered(PROBES).try_collect().await?;
        let rights = self.rights(policies).await;
        // If a policy could not be read, forget the list of policies, so that the next check probes again.
        let basis = Basis { policies: basis.policies.filter(|_| !matches!(rights, Rights::Unknown)), ..basis };
        Ok(Some(Bearer {
            name,
            expires,
            may_operate: Token { rights, ..Token::default() }.may_operate(),
            reads: self.reads(state_namespace).await?,
            namespaces: Some(readable.into_iter().flatten().collect()),
            basis,
        }))
    }

    /// Tries each kind of read with the token itself, so that Nomad's ACLs decide.
    async fn reads(&self, state_namespace: &str) -> Result<Reads> {
        let journals = Variables::new(self.clone(), state_namespace);
        let (nodes, scheduler, pools, runs) = tokio::try_join!(
            self.may_list("nodes", None),
            self.scheduler(),
            self.may_read_pools(),
            journals.may_read_journals()
        )?;
        Ok(Reads { nodes, scheduler: scheduler.is_some(), pools, runs })
    }
}

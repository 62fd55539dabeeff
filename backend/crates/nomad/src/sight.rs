//! Finds out whether the token can see the complete cluster. Nomad filters lists silently, so a node whose
//! allocations are hidden would look empty.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_cluster::model::{Release, Sight};

use crate::client::{Call, OrAbsent};
use crate::reads::{CONCURRENCY, READ_JOB};
use crate::token::Policies;
use crate::wire::WireRules;
use crate::{Client, Error, Namespaces, Result};

/// A namespace or node pool name that no ACL rule mentions. Only a rule for `*` grants access to it.
const UNUSED_NAME: &str = "zz-plimsoll-probe";

impl Client {
    /// Returns what the token can see. Visibility counts as partial unless it is proven to be complete.
    pub async fn sight(&self, namespaces: &Namespaces, versions: &BTreeSet<String>) -> Result<Sight> {
        let policies = self.policies().await?;
        if matches!(policies, Policies::AclsOff) {
            return Ok(Sight::Whole);
        }
        let whole = if !self.may_read_all(namespaces.keys().cloned()).await? {
            false
        } else if is_strict(versions) && self.stream(&["Job"]).await?.is_some() {
            true
        } else if is_strict(versions) && self.stream(&["Node"]).await?.is_some() {
            // The event stream works for nodes, so Nomad refused the job topic because a permission is missing.
            false
        } else {
            // Nomad does not list a namespace that a rule hides, so try every namespace that the rules mention.
            let Some(rules) = self.rules(policies).await else { return Ok(Sight::Partial) };
            let named = rules.iter().flat_map(WireRules::namespaces).chain([UNUSED_NAME]);
            let named: BTreeSet<_> = named.filter(|name| *name != "*").map(str::to_owned).collect();
            self.may_read_all(named.into_iter()).await?
        };
        Ok(if whole { Sight::Whole } else { Sight::Partial })
    }

    async fn may_read_all(&self, namespaces: impl Iterator<Item = String>) -> Result<bool> {
        let probes = stream::iter(namespaces.collect::<Vec<_>>()).map(|namespace| async move {
            Ok(self.may_list("jobs", Some(&namespace)).await? && self.may_list("allocations", Some(&namespace)).await?)
        });
        probes.buffer_unordered(CONCURRENCY).try_all(std::future::ready).await
    }

    /// Tests a permission by listing: `jobs` needs list-jobs, `allocations` read-job, and `nodes` node read.
    pub(crate) async fn may_list(&self, table: &str, namespace: Option<&str>) -> Result<bool> {
        let call = self.get(table, READ_JOB).with("per_page", "1");
        match namespace.into_iter().fold(call, |call, name| call.with("namespace", name)).send().await {
            Err(Error::Denied(..)) => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Tests whether the token may read all node pools, by asking for one that only a rule for `*` can cover.
    pub(crate) async fn may_read_pools(&self) -> Result<bool> {
        self.get(&format!("node/pool/{UNUSED_NAME}"), "node_pool read").allowed().await
    }
}

impl Call<'_> {
    /// Tests whether Nomad allows the request. The object need not exist, because Nomad checks permissions first.
    pub(crate) async fn allowed(self) -> Result<bool> {
        match self.send().await.or_absent() {
            Err(Error::Denied(..)) => Ok(false),
            other => other.map(|_| true),
        }
    }
}

fn is_strict(versions: &BTreeSet<String>) -> bool {
    !versions.is_empty()
        && versions.iter().all(|version| Release::parse(version).is_some_and(Release::checks_every_namespace))
}

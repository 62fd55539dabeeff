//! Finds out whether the token can see the complete cluster. Nomad filters lists silently, so a node whose
//! allocations are hidden would look empty.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_cluster::model::{NomadRelease, Visibility};

use crate::client::{OrNotFound, Request};
use crate::reads::{MAX_CONCURRENT_REQUESTS, READ_JOB};
use crate::token::Policies;
use crate::wire::WireRules;
use crate::{Client, Error, Namespaces, Result};

/// A namespace or node pool name that no ACL rule mentions. Only a rule for `*` grants access to it.
const UNUSED_NAME: &str = "zz-plimsoll-probe";

impl Client {
    /// Returns what the token can see. Visibility counts as partial unless it is proven to be complete.
    pub async fn visibility(&self, namespaces: &Namespaces, versions: &BTreeSet<String>) -> Result<Visibility> {
        let policies = self.policies().await?;
        if matches!(policies, Policies::AclsOff) {
            return Ok(Visibility::Complete);
        }
        let is_complete = if !self.may_read_jobs_in_all(namespaces.keys().cloned()).await? {
            false
        } else if stream_checks_every_namespace(versions) && self.subscribe_to(&["Job"]).await?.is_some() {
            true
        } else if stream_checks_every_namespace(versions) && self.subscribe_to(&["Node"]).await?.is_some() {
            // The event stream works for nodes, so Nomad refused the job topic because a permission is missing.
            false
        } else {
            // Nomad does not list a namespace that a rule hides, so try every namespace that the rules mention.
            let Some(rules) = self.policy_rules(policies).await else { return Ok(Visibility::Partial) };
            let named = rules.iter().flat_map(WireRules::namespaces).chain([UNUSED_NAME]);
            let named: BTreeSet<_> = named.filter(|name| *name != "*").map(str::to_owned).collect();
            self.may_read_jobs_in_all(named.into_iter()).await?
        };
        Ok(if is_complete { Visibility::Complete } else { Visibility::Partial })
    }

    async fn may_read_jobs_in_all(&self, namespaces: impl Iterator<Item = String>) -> Result<bool> {
        let probes = stream::iter(namespaces.collect::<Vec<_>>()).map(|namespace| async move {
            Ok(self.may_list("jobs", Some(&namespace)).await? && self.may_list("allocations", Some(&namespace)).await?)
        });
        probes.buffer_unordered(MAX_CONCURRENT_REQUESTS).try_all(std::future::ready).await
    }

    /// Tests a permission by listing: `jobs` needs list-jobs, `allocations` read-job, and `nodes` node read.
    pub(crate) async fn may_list(&self, table: &str, namespace: Option<&str>) -> Result<bool> {
        let mut request = self.get(table, READ_JOB).with_param("per_page", "1");
        if let Some(namespace) = namespace {
            request = request.with_param("namespace", namespace);
        }
        match request.send().await {
            Err(Error::Denied(..)) => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Tests whether the token may read all node pools, by asking for one that only a rule for `*` can cover.
    pub(crate) async fn may_read_pools(&self) -> Result<bool> {
        self.get(&format!("node/pool/{UNUSED_NAME}"), "node_pool read").probe_permission().await
    }
}

impl Request<'_> {
    /// Tests whether Nomad allows the request. The object need not exist, because Nomad checks permissions first.
    pub(crate) async fn probe_permission(self) -> Result<bool> {
        match self.send().await.none_if_not_found() {
            Err(Error::Denied(..)) => Ok(false),
            other => other.map(|_| true),
        }
    }
}

/// Returns true if all servers refuse an event stream for `*` unless the token may read every namespace.
fn stream_checks_every_namespace(versions: &BTreeSet<String>) -> bool {
    !versions.is_empty()
        && versions.iter().all(|version| NomadRelease::parse(version).is_some_and(NomadRelease::checks_every_namespace))
}

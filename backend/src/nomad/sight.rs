//! Does the token see the whole cluster? Nomad filters lists without a word, and a node whose
//! allocations are hidden looks empty.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_shared::link::encode;
use plimsoll_shared::model::{Release, Sight};
use serde::Deserialize;

use super::reads::{CONCURRENCY, LIST_JOBS, Named, READ_JOB};
use super::{Client, Error, Namespaces, Result};

/// No rule names it, so only a rule for `*` gives a right in it.
const UNUSED_NAMESPACE: &str = "zz-plimsoll-probe";

#[derive(Deserialize)]
struct Policy {
    #[serde(rename = "RulesJSON")]
    rules: Option<Rules>,
}

#[derive(Deserialize)]
struct Rules {
    #[serde(rename = "Namespaces")]
    namespaces: Option<Vec<Named>>,
}

impl Client {
    /// Where it cannot be shown to be whole, it is partial.
    pub async fn sight(&self, namespaces: &Namespaces, versions: &BTreeSet<String>) -> Result<Sight> {
        let policies = match self.get("acl/policies", READ_JOB).read::<Option<Vec<Named>>>().await {
            // ACLs are off.
            Err(Error::Status { status: 400, .. }) => return Ok(Sight::Whole),
            Err(Error::Denied(_) | Error::NotFound | Error::Status { .. }) => None,
            other => Some(other?.unwrap_or_default()),
        };
        let whole = if !self.may_read_all(namespaces.keys().cloned()).await? {
            false
        } else if is_strict(versions) && self.stream(&["Job"]).await?.is_some() {
            true
        } else if is_strict(versions) && self.stream(&["Node"]).await?.is_some() {
            // The stream works, so it was for lack of a right that it refused jobs.
            false
        } else {
            // A namespace that a rule hides is not even listed. Try each name that a rule has.
            let Some(mut named) = self.named_in(policies).await else { return Ok(Sight::Partial) };
            named.insert(UNUSED_NAMESPACE.to_owned());
            self.may_read_all(named.into_iter().filter(|name| name != "*")).await?
        };
        Ok(if whole { Sight::Whole } else { Sight::Partial })
    }

    /// `None` unless every policy can be read.
    async fn named_in(&self, policies: Option<Vec<Named>>) -> Option<BTreeSet<String>> {
        let paths: Vec<_> = policies?.iter().map(|policy| format!("acl/policy/{}", encode(&policy.name))).collect();
        let reads = stream::iter(paths).map(|path| async move { self.get(&path, READ_JOB).read::<Policy>().await });
        let policies: Vec<_> = reads.buffer_unordered(CONCURRENCY).try_collect().await.ok()?;
        let rules: Vec<_> = policies.into_iter().map(|policy| policy.rules).collect::<Option<_>>()?;
        Some(rules.into_iter().filter_map(|rules| rules.namespaces).flatten().map(|block| block.name).collect())
    }

    async fn may_read_all(&self, namespaces: impl Iterator<Item = String>) -> Result<bool> {
        let probes = stream::iter(namespaces.collect::<Vec<_>>()).map(|namespace| async move {
            for (path, right) in [("jobs", LIST_JOBS), ("allocations", READ_JOB)] {
                match self.get(path, right).with("namespace", &namespace).with("per_page", "1").send().await {
                    Err(Error::Denied(_)) => return Ok(false),
                    other => drop(other?),
                }
            }
            Ok(true)
        });
        probes.buffer_unordered(CONCURRENCY).try_all(std::future::ready).await
    }
}

fn is_strict(versions: &BTreeSet<String>) -> bool {
    !versions.is_empty()
        && versions.iter().all(|version| Release::parse(version).is_some_and(Release::checks_every_namespace))
}

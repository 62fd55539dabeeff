//! Makes the requests for `plimsoll doctor`. All of them are reads.

use futures::future::join_all;
use plimsoll_cluster::model::Visibility;
use plimsoll_shared::time::Timestamp;

use super::{AccessChecks, Diagnosis, Reachability};
use crate::client::OrRefused;
use crate::reads::READ_JOB;
use crate::wire::WireToken;
use crate::{Client, Error, Namespaces, Result, ServerInfo, Variables};

impl Client {
    pub async fn diagnose(&self, state_namespace: &str, now: Timestamp) -> Diagnosis {
        let (agents, regions): (Vec<_>, Vec<_>) =
            join_all(self.per_address().map(Self::check_agent)).await.into_iter().unzip();
        let access = if agents.iter().any(|agent| agent.error.is_none()) {
            Some(self.check_access(state_namespace).await.map_err(|error| error.to_string()))
        } else {
            None
        };
        let regions = regions.into_iter().flatten().collect();
        Diagnosis { agents, regions, access, state_namespace: state_namespace.to_owned(), now }
    }

    /// Checks one agent by asking for the leader, which needs no permission and works only if the region has one.
    /// Also returns the agent's region, if the token may read it.
    async fn check_agent(self) -> (Reachability, Option<String>) {
        let error = match self.get("status/leader", READ_JOB).read::<String>().await {
            Ok(leader) => leader.is_empty().then(|| "it has no leader".to_owned()),
            Err(Error::NotFound | Error::Unreadable(_)) => Some(Error::NotNomad(self.address().to_owned()).to_string()),
            Err(error) => Some(error.to_string()),
        };
        let region = if error.is_none() { self.server_info().await.ok().map(|servers| servers.region) } else { None };
        (Reachability { name: self.address().to_owned(), error }, region)
    }

    async fn check_region(&self, region: &str) -> Reachability {
        let error = match self.in_region(region).may_list("nodes", None).await {
            Ok(true) => None,
            Ok(false) => Some("NOMAD_TOKEN is not valid there, so it cannot be shown; use a global token".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        Reachability { name: region.to_owned(), error }
    }

    async fn check_access(&self, state_namespace: &str) -> Result<AccessChecks> {
        let has_acls = self.has_acls().await?;
        let own_token = self.get("acl/token/self", READ_JOB).read::<WireToken>().await;
        let servers = match self.server_info().await {
            Err(Error::Denied(..)) => None,
            other => Some(other?),
        };
        let ServerInfo { region, versions, regions, .. } = servers.clone().unwrap_or_default();
        let namespaces =
            self.namespaces(None).await.none_if_refused()?.map_or_else(Namespaces::new, |(listed, _)| listed);
        let (token, settings, visibility) =
            tokio::try_join!(self.token(), self.scheduler_settings(), self.visibility(&namespaces, &versions))?;
        let variables = Variables::new(self.clone(), state_namespace);
        let others = regions.iter().filter(|other| **other != region);
        Ok(AccessChecks {
            has_acls,
            // Nomad treats a token that is not a UUID as a workload identity. A valid identity gets a 404 here.
            is_token_rejected: match &own_token {
                Err(Error::Status { text, .. }) => text.contains("signed token"),
                other => matches!(other, Err(Error::Denied(..))),
            },
            has_token: self.has_token(),
            token_name: own_token.ok().filter(WireToken::is_real).map(|own_token| own_token.label()),
            token,
            can_read_nodes: servers.is_some(),
            can_read_jobs: visibility == Visibility::Complete,
            can_stream: self.subscribe().await?.is_some(),
            can_read_scheduler: settings.scheduler.is_some(),
            can_read_pools: settings.pools.is_some(),
            can_read_journals: variables.may_read_journals().await?,
            other_regions: join_all(others.map(|name| self.check_region(name))).await,
            region,
            versions,
        })
    }
}

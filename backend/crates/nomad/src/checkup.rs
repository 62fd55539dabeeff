//! Makes the requests for `plimsoll doctor`. All of them are reads.

use futures::future::join_all;
use plimsoll_cluster::model::Sight;
use plimsoll_shared::time::Timestamp;

use crate::client::OrWithheld;
use crate::doctor::{Checkup, Contact, Examination};
use crate::reads::READ_JOB;
use crate::wire::WireToken;
use crate::{Client, Error, Namespaces, Result, Servers, Variables};

impl Client {
    pub async fn checkup(&self, state_namespace: &str, now: Timestamp) -> Checkup {
        let (agents, regions): (Vec<_>, Vec<_>) =
            join_all(self.per_address().map(Self::contact)).await.into_iter().unzip();
        let examination = match agents.iter().any(|agent| agent.trouble.is_none()) {
            true => Some(self.examine(state_namespace).await.map_err(|error| error.to_string())),
            false => None,
        };
        let regions = regions.into_iter().flatten().collect();
        Checkup { agents, regions, examination, state_namespace: state_namespace.to_owned(), now }
    }

    /// Checks one agent by asking for the leader, which needs no permission and works only if the region has one.
    /// Also returns the agent's region, if the token may read it.
    async fn contact(self) -> (Contact, Option<String>) {
        let trouble = match self.get("status/leader", READ_JOB).read::<String>().await {
            Ok(leader) => leader.is_empty().then(|| "it has no leader".to_owned()),
            Err(Error::NotFound | Error::Unreadable(_)) => Some(Error::NotNomad(self.address().to_owned()).to_string()),
            Err(error) => Some(error.to_string()),
        };
        let region = if trouble.is_none() { self.servers().await.ok().map(|servers| servers.region) } else { None };
        (Contact { name: self.address().to_owned(), trouble }, region)
    }

    async fn visit(&self, region: &str) -> Contact {
        let trouble = match self.in_region(region).may_list("nodes", None).await {
            Ok(true) => None,
            Ok(false) => Some("NOMAD_TOKEN is not valid there, so it cannot be shown; use a global token".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        Contact { name: region.to_owned(), trouble }
    }

    async fn examine(&self, state_namespace: &str) -> Result<Examination> {
        let has_acls = self.has_acls().await?;
        let own = self.get("acl/token/self", READ_JOB).read::<WireToken>().await;
        let servers = match self.servers().await {
            Err(Error::Denied(..)) => None,
            other => Some(other?),
        };
        let Servers { region, versions, regions } = servers.clone().unwrap_or_default();
        let namespaces = self.namespaces(None).await.or_withheld()?.map_or_else(Namespaces::new, |(listed, _)| listed);
        let (token, placing, sight) =
            tokio::try_join!(self.token(), self.placing(), self.sight(&namespaces, &versions))?;
        let journal = Variables::new(self.clone(), state_namespace);
        let others = regions.iter().filter(|other| **other != region);
        Ok(Examination {
            has_acls,
            // Nomad treats a token that is not a UUID as a workload identity. A valid identity gets a 404 here.
            is_refused: match &own {
                Err(Error::Status { text, .. }) => text.contains("signed token"),
                other => matches!(other, Err(Error::Denied(..))),
            },
            has_token: self.has_token(),
            token_name: own.ok().filter(WireToken::is_real).map(|own| own.label()),
            token,
            reads_nodes: servers.is_some(),
            reads_jobs: sight == Sight::Whole,
            streams: self.subscribe().await?.is_some(),
            reads_scheduler: placing.scheduler.is_some(),
            reads_pools: placing.pools.is_some(),
            reads_journal: journal.may_read_journals().await?,
            others: join_all(others.map(|name| self.visit(name))).await,
            region,
            versions,
        })
    }
}

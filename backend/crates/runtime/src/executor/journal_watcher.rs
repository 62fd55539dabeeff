//! Watches the journals in Nomad, so that every replica shows every run and maintenance, including those driven by
//! other processes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_nomad::{Error, Result, Variables};
use plimsoll_shared::ids::RunId;
use tokio::time::sleep;

use super::variables::list_keys;
use super::{JournalCache, MaintenanceCache, VariableStore};
use crate::region::Region;

/// A write to any Variable in the cluster ends the blocking query, and some clusters write Variables constantly.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The delays before trying again after the token was denied, and after any other error.
const DENIED_RETRY_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub async fn watch_journals(variables: Variables, region: Arc<Region>) {
    let mut watcher = JournalWatcher::default();
    let mut index = None;
    loop {
        let result = watcher.refresh(&variables, &region, index).await;
        index = result.as_ref().ok().copied();
        region.set_journal_error(match &result {
            Ok(_) => watcher.unreadable.first().map(|run| format!("the journal of the run {run} cannot be read")),
            // A Nomad version without Variables cannot have had any run.
            Err(Error::NotFound) => None,
            Err(error) => Some(format!("the run journals cannot be read: {error}")),
        });
        let delay = match result {
            Ok(_) => MIN_POLL_INTERVAL,
            Err(Error::Denied(..)) => DENIED_RETRY_INTERVAL,
            Err(_) => RETRY_INTERVAL,
        };
        sleep(delay).await;
    }
}

#[derive(Default)]
struct JournalWatcher {
    cache: JournalCache,
    maintenances: MaintenanceCache,
    /// The runs whose journals cannot be read, and may have left a fence.
    unreadable: BTreeSet<RunId>,
}

impl JournalWatcher {
    async fn refresh(&mut self, variables: &Variables, region: &Region, after: Option<u64>) -> Result<u64> {
        let (listed, index) = list_keys(variables, after).await?;
        if listed.is_empty() && after.is_none() {
            variables.may_read().await?;
        }
        let changes = self.cache.refresh(variables, &listed).await?;
        changes.runs.iter().for_each(|run| region.put_run(run));
        changes.deleted.iter().for_each(|id| region.remove_run(id));
        self.unreadable.retain(|id| !changes.deleted.contains(id) && changes.runs.iter().all(|run| run.id != *id));
        for (run, error) in changes.unreadable {
            tracing::warn!(%run, "cannot read the run's journal: {error}");
            if !error.ended_unfenced {
                self.unreadable.insert(run);
            }
        }
        self.maintenances.refresh(variables, &listed, region).await?;
        Ok(index)
    }
}

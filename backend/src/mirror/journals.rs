//! Follows the journals, so that every replica shows every run, whoever drives it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::nomad::{Error, Result, Variables};
use crate::rebalance::Library;
use crate::region::Region;

/// Any Variable in the cluster ends the wait, and some clusters write them without pause.
const BREATH: Duration = Duration::from_millis(20);

pub async fn watch_journals(variables: Variables, region: Arc<Region>) {
    let (mut library, mut index) = (Library::default(), None);
    loop {
        let result = catch_up(&variables, &region, &mut library, index).await;
        index = result.as_ref().ok().copied();
        let pause = match result {
            Ok(_) => BREATH,
            Err(Error::Denied(..)) => Duration::from_secs(60),
            Err(_) => Duration::from_secs(2),
        };
        sleep(pause).await;
    }
}

async fn catch_up(variables: &Variables, region: &Region, library: &mut Library, after: Option<u64>) -> Result<u64> {
    let (listed, index) = variables.catalogue(after).await?;
    let changes = library.catch_up(variables, &listed).await?;
    changes.runs.iter().for_each(|run| region.put_run(run));
    changes.unreadable.iter().for_each(|(run, why)| tracing::warn!(%run, "its journal cannot be read: {why}"));
    changes.gone.iter().for_each(|id| region.remove_run(id));
    Ok(index)
}

//! Follows the journals, so that every replica shows every run, whoever drives it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_shared::names::RunId;
use plimsoll_shared::run::Run;
use tokio::time::sleep;

use crate::nomad::{Error, Result, Variables};
use crate::region::Region;

/// Any Variable in the cluster ends the wait, and some clusters write them without pause.
const BREATH: Duration = Duration::from_millis(20);

pub async fn watch_journals(variables: Variables, region: Arc<Region>) {
    let (mut seen, mut index) = (BTreeMap::new(), None);
    loop {
        let result = catch_up(&variables, &region, &mut seen, index).await;
        index = result.as_ref().ok().copied();
        let pause = match result {
            Ok(_) => BREATH,
            Err(Error::Denied(_)) => Duration::from_secs(60),
            Err(_) => Duration::from_secs(2),
        };
        sleep(pause).await;
    }
}

async fn catch_up(
    variables: &Variables,
    region: &Region,
    seen: &mut BTreeMap<RunId, u64>,
    after: Option<u64>,
) -> Result<u64> {
    let (listed, index) = variables.journals(after).await?;
    for (id, _) in listed.iter().rev().filter(|(id, index)| seen.get(id) != Some(index)) {
        match variables.read(id).await?.map(|entry| Run::from_journal(&entry.text, entry.stamp)) {
            Some(Ok(run)) => region.put_run(&run),
            Some(Err(error)) => tracing::warn!(run = %id, "passing over a journal: {error}"),
            None => {}
        }
    }
    seen.keys().filter(|id| !listed.contains_key(id)).for_each(|pruned| region.remove_run(pruned));
    *seen = listed;
    Ok(index)
}

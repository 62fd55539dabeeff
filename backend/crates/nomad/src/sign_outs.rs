//! Reads, writes and watches the Nomad Variable that stores revoked sign-ins.

use std::time::Duration;

use plimsoll_cluster::acl::SIGN_OUTS_PATH;
use tokio::time::sleep;

use crate::{Client, Result, SecretId, Variables};

const REQUIRED_POLICY: &str = "deploy/sign-out.policy.hcl, for the Variable plimsoll/sign-outs in --state-namespace";
const ITEM: &str = "sign_outs";
/// A write to any Variable ends the blocking query, and some clusters write Variables constantly.
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// A token that may read the Variable but not list it never finds it in a list, so it polls at this interval.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct SignOutVariable {
    pub client: Client,
    pub namespace: String,
}

impl SignOutVariable {
    fn variables(&self, token: Option<&SecretId>) -> Variables {
        let client = token.map_or_else(|| self.client.clone(), |token| self.client.on_behalf_of(token));
        Variables::requiring(client, &self.namespace, REQUIRED_POLICY)
    }

    /// Returns the stored text and its index, or `None` if the Variable does not exist.
    pub async fn read(&self, token: Option<&SecretId>) -> Result<Option<(String, u64)>> {
        let found = self.variables(token).get(SIGN_OUTS_PATH).await?;
        Ok(found.map(|mut variable| (variable.items.remove(ITEM).unwrap_or_default(), variable.modified.index)))
    }

    /// Writes with check-and-set against `index`, and returns the new index.
    pub async fn write(&self, text: &str, index: u64, token: Option<&SecretId>) -> Result<u64> {
        Ok(self.variables(token).put(SIGN_OUTS_PATH, &[(ITEM, text)], Some(index)).await?.modified.index)
    }

    /// Waits until the Variable's index differs from `index`. This watches a list of Variables, because reading a
    /// Variable that does not exist returns no index to block on.
    pub async fn wait_for_change(&self, index: u64) -> Result<()> {
        let variables = self.variables(None);
        let mut after = None;
        loop {
            let (listed, list_index) = variables.list(SIGN_OUTS_PATH, after).await?;
            match listed.iter().find(|variable| variable.path == SIGN_OUTS_PATH) {
                Some(variable) if variable.modified.index != index => return Ok(()),
                None if index != 0 => {
                    sleep(POLL_INTERVAL).await;
                    return Ok(());
                }
                _ => after = Some(list_index),
            }
            sleep(MIN_WATCH_INTERVAL).await;
        }
    }
}

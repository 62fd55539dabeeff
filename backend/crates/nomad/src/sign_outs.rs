//! Reads, writes and watches the Nomad Variable that stores revoked sign-ins.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_cluster::acl::SIGN_OUTS_PATH;
use serde_json::json;
use tokio::time::sleep;

use crate::client::OrNotFound;
use crate::wire::wire;
use crate::{Client, Result, SecretId};

const REQUIRED_POLICY: &str = "deploy/sign-out.policy.hcl, for the Variable plimsoll/sign-outs in --state-namespace";
const ITEM: &str = "sign_outs";
const WATCH_TIMEOUT: Duration = Duration::from_secs(60);
/// A write to any Variable ends the blocking query, and some clusters write Variables constantly.
const MIN_WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// A token that may read the Variable but not list it never finds it in a list, so it polls at this interval.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct SignOutVariable {
    pub client: Client,
    pub namespace: String,
}

wire! {
    struct Variable {
        path: String,
        items: Option<BTreeMap<String, String>>,
        modify_index: u64,
    }
}

impl SignOutVariable {
    fn client(&self, token: Option<&SecretId>) -> Client {
        token.map_or_else(|| self.client.clone(), |token| self.client.on_behalf_of(token))
    }

    /// Returns the stored text and its index, or `None` if the Variable does not exist.
    pub async fn read(&self, token: Option<&SecretId>) -> Result<Option<(String, u64)>> {
        let client = self.client(token);
        let request = client.get(&format!("var/{SIGN_OUTS_PATH}"), REQUIRED_POLICY);
        let found = request.with_param("namespace", &self.namespace).read::<Variable>().await.none_if_not_found()?;
        Ok(found.map(|variable| {
            let text = variable.items.and_then(|mut items| items.remove(ITEM));
            (text.unwrap_or_default(), variable.modify_index)
        }))
    }

    /// Writes with check-and-set against `index`, and returns the new index.
    pub async fn write(&self, text: &str, index: u64, token: Option<&SecretId>) -> Result<u64> {
        let client = self.client(token);
        let request = client.put(&format!("var/{SIGN_OUTS_PATH}"), REQUIRED_POLICY, &json!({"Items": {ITEM: text}}));
        let request = request.with_param("namespace", &self.namespace).with_param("cas", &index.to_string());
        Ok(request.read::<Variable>().await?.modify_index)
    }

    /// Waits until the Variable's index differs from `index`. This watches a list of Variables, because reading a
    /// Variable that does not exist returns no index to block on.
    pub async fn wait_for_change(&self, index: u64) -> Result<()> {
        let mut after = None;
        loop {
            let request = self
                .client
                .get("vars", REQUIRED_POLICY)
                .with_param("namespace", &self.namespace)
                .with_param("prefix", SIGN_OUTS_PATH);
            let (listed, list_index) =
                request.wait_for_index(after, WATCH_TIMEOUT).read_indexed::<Option<Vec<Variable>>>().await?;
            match listed.iter().flatten().find(|variable| variable.path == SIGN_OUTS_PATH) {
                Some(variable) if variable.modify_index != index => return Ok(()),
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

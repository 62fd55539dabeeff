//! Reads, writes and watches the Nomad Variable that stores revoked sign-ins.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_cluster::acl::SIGN_OUTS;
use serde_json::json;
use tokio::time::sleep;

use crate::client::OrAbsent;
use crate::wire::wire;
use crate::{Client, Result, Secret};

const RIGHT: &str = "deploy/sign-out.policy.hcl, for the Variable plimsoll/sign-outs in --state-namespace";
const ITEM: &str = "sign_outs";
const WATCH: Duration = Duration::from_secs(60);
/// A write to any Variable ends the blocking query, and some clusters write Variables constantly.
const PAUSE: Duration = Duration::from_millis(20);
/// A token that may read the Variable but not list it never finds it in a list, so it polls at this interval.
const POLL: Duration = Duration::from_secs(1);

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
    fn client(&self, token: Option<&Secret>) -> Client {
        token.map_or_else(|| self.client.clone(), |token| self.client.on_behalf_of(token))
    }

    pub async fn read(&self, token: Option<&Secret>) -> Result<Option<(String, u64)>> {
        let client = self.client(token);
        let call = client.get(&format!("var/{SIGN_OUTS}"), RIGHT).with("namespace", &self.namespace);
        let found = call.read::<Variable>().await.or_absent()?;
        Ok(found.map(|var| (var.items.and_then(|mut items| items.remove(ITEM)).unwrap_or_default(), var.modify_index)))
    }

    pub async fn write(&self, text: &str, index: u64, token: Option<&Secret>) -> Result<u64> {
        let client = self.client(token);
        let call = client.put(&format!("var/{SIGN_OUTS}"), RIGHT, &json!({"Items": {ITEM: text}}));
        Ok(call
            .with("namespace", &self.namespace)
            .with("cas", &index.to_string())
            .read::<Variable>()
            .await?
            .modify_index)
    }

    /// Watches a list of Variables, because reading a Variable that does not exist returns no index to block on.
    pub async fn changed(&self, index: u64) -> Result<()> {
        let mut after = None;
        loop {
            let call = self.client.get("vars", RIGHT).with("namespace", &self.namespace).with("prefix", SIGN_OUTS);
            let (listed, at) = call.after(after, WATCH).read_indexed::<Option<Vec<Variable>>>().await?;
            match listed.iter().flatten().find(|var| var.path == SIGN_OUTS) {
                Some(var) if var.modify_index != index => return Ok(()),
                None if index != 0 => {
                    sleep(POLL).await;
                    return Ok(());
                }
                _ => after = Some(at),
            }
            sleep(PAUSE).await;
        }
    }
}

//! The Variables in which processes agree on what a webhook has been told, and on which of them tells it.

use std::time::Duration;

use plimsoll_cluster::acl::NOTIFICATIONS_PATH;

use crate::{Client, Result, Variables};

const REQUIRED_POLICY: &str =
    "deploy/notify.policy.hcl, for the Variables plimsoll/notifications/* in --state-namespace";
const ITEM: &str = "notified";

pub struct NotificationVariables {
    variables: Variables,
    path: String,
}

impl NotificationVariables {
    /// `webhook` is a hash of its URL.
    pub fn new(client: Client, namespace: &str, webhook: &str) -> Self {
        let variables = Variables::requiring(client, namespace, REQUIRED_POLICY);
        Self { variables, path: format!("{NOTIFICATIONS_PATH}/{webhook}") }
    }

    pub async fn read(&self) -> Result<Option<String>> {
        Ok(self.variables.get(&self.path).await?.and_then(|mut variable| variable.items.remove(ITEM)))
    }

    pub async fn write(&self, text: &str) -> Result<()> {
        self.variables.put(&self.path, &[(ITEM, text)], None).await.map(drop)
    }

    /// Fails with a conflict if another process has the lock.
    pub async fn acquire_lock(&self, id: &str, ttl: Duration) -> Result<()> {
        self.variables.acquire_lock(&self.lock_path(), &[("purpose", "who notifies")], id, ttl).await.map(drop)
    }

    pub async fn renew_lock(&self, id: &str) -> Result<()> {
        self.variables.renew_lock(&self.lock_path(), id).await
    }

    pub async fn release_lock(&self, id: &str) -> Result<()> {
        self.variables.release_lock(&self.lock_path(), id).await
    }

    fn lock_path(&self) -> String {
        format!("{}/lock", self.path)
    }
}

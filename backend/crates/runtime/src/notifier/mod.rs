//! Sends a region's notifications to its webhooks.
//!
//! Each webhook has a task of its own, which only reads the region's state. So a webhook that hangs delays nothing but
//! its own messages. The [`election`] makes one process the [`sender`], which makes each [`delivery`] to the
//! [`endpoint`], and records it in Nomad and in a [`record_file`].

mod delivery;
mod election;
mod endpoint;
mod record_file;
mod sender;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use plimsoll_engine::notifications::Batch;
use plimsoll_engine::state::{BackgroundTask, RegionState};
use plimsoll_nomad::{Client, NotificationVariables};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::election::SharedStore;
pub use self::endpoint::{DeliveryError, Endpoint, HttpEndpoint};
use self::record_file::RecordFile;
use self::sender::Sender;
use crate::random::random_hex;
use crate::region::Region;

/// Slack accepts one message a second.
const STEP_INTERVAL: Duration = Duration::from_secs(1);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);

/// Turns a batch into a request's body, or into `None` if the webhook wants none of it.
pub type Compose = Arc<dyn Fn(&RegionState, &Batch) -> Option<String> + Send + Sync>;

#[derive(Clone)]
pub struct Webhook {
    /// Its position among the webhooks, from 1. Logs, pages and metrics have this instead of its URL.
    pub number: usize,
    pub endpoint: Arc<dyn Endpoint>,
    pub compose: Compose,
}

#[derive(Clone, Default)]
pub struct NotifySettings {
    pub webhooks: Vec<Webhook>,
    pub data_dir: Option<PathBuf>,
}

/// What a process watches.
#[derive(Clone)]
pub enum Scope {
    HomeRegion,
    FederatedRegion {
        name: String,
        home: Arc<Region>,
    },
    /// The runs and maintenances of a command, which mirrors no cluster.
    OwnRuns,
}

/// The tasks that notify each webhook about one region.
#[derive(Clone)]
pub struct Notifier {
    region: Arc<Region>,
    senders: Vec<(usize, Arc<Mutex<Sender>>)>,
    waits_for_others: bool,
    finishing: CancellationToken,
}

impl Notifier {
    pub fn start(
        settings: &NotifySettings,
        region: &Arc<Region>,
        scope: &Scope,
        client: &Client,
        namespace: &str,
    ) -> Self {
        Self::with_stores(settings, region, scope, |id| {
            Arc::new(NotificationVariables::new(client.clone(), namespace, id))
        })
    }

    fn with_stores(
        settings: &NotifySettings,
        region: &Arc<Region>,
        scope: &Scope,
        store: impl Fn(&str) -> Arc<dyn SharedStore>,
    ) -> Self {
        let finishing = CancellationToken::new();
        let region_name = if let Scope::FederatedRegion { name, .. } = scope { Some(name.as_str()) } else { None };
        let start = |webhook: &Webhook| {
            let id = webhook.endpoint.id();
            let lock_id = random_hex::<16>().unwrap_or_else(|_| format!("{}-{}", std::process::id(), region.now().0));
            let file = settings.data_dir.as_ref().map(|directory| RecordFile::new(directory, &id, region_name));
            let sender = Sender::new(webhook.clone(), region.clone(), scope.clone(), store(&id), lock_id, file);
            let sender = Arc::new(Mutex::new(sender));
            let (stepped, finishing) = (sender.clone(), finishing.clone());
            region.supervise(BackgroundTask::Notifications, move |_| keep_stepping(stepped.clone(), finishing.clone()));
            (webhook.number, sender)
        };
        let senders = settings.webhooks.iter().map(start).collect();
        Self { region: region.clone(), senders, waits_for_others: matches!(scope, Scope::OwnRuns), finishing }
    }

    /// Sends what is due, such as the end of a run, for at most `limit`. Then lets another process take over.
    pub async fn finish(&self, limit: Duration) {
        self.finishing.cancel();
        let finish = async |webhook: usize, sender: &Mutex<Sender>| {
            if timeout(limit, self.send_what_is_due(sender)).await.is_err() {
                tracing::warn!(webhook, "a notification may not have been delivered");
            }
            _ = timeout(RESIGN_TIMEOUT, async { sender.lock().await.resign().await }).await;
        };
        join_all(self.senders.iter().map(|(webhook, sender)| finish(*webhook, sender))).await;
    }

    async fn send_what_is_due(&self, sender: &Mutex<Sender>) {
        let mut sender = sender.lock().await;
        // A command waits until the lock's holder has sent the message, because that process may have died.
        let has_work =
            |sender: &Sender| sender.has_work(&self.region.state()) && (self.waits_for_others || !sender.is_standby());
        while has_work(&sender) {
            sender.step().await;
            if has_work(&sender) {
                sleep(STEP_INTERVAL).await;
            }
        }
    }
}

async fn keep_stepping(sender: Arc<Mutex<Sender>>, finishing: CancellationToken) {
    while !finishing.is_cancelled() {
        sender.lock().await.step().await;
        sleep(STEP_INTERVAL).await;
    }
    // The supervisor would restart a task that ends.
    std::future::pending::<()>().await;
}

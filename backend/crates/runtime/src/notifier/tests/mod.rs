//! Tests of the notifier, from a region's states to the requests that a webhook gets. Time is tokio's paused time.
//! The end-to-end tests use a real Nomad's lock, and real HTTP.

mod delivery;
mod format;
mod problems;
mod replicas;
mod runs;

use std::collections::VecDeque;
use std::sync::Mutex as StdMutex;

use async_trait::async_trait;
use itertools::Itertools;
use plimsoll_cluster::acl::TokenOwner;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_nomad::{Error, Result, ServerInfo};
use plimsoll_present::notifications::{Composer, NotificationFilter};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::{JobKey, NodeId};
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::Instant;

use super::*;
use crate::clock::Clock;

const NONE: [&str; 0] = [];
/// Nomad lets a lock expire after twice its TTL, and then waits for its delay.
const LOCK_EXPIRY: Duration = Duration::from_secs(25);

/// A webhook that keeps what it gets.
#[derive(Default)]
struct Receiver {
    accepted: StdMutex<Vec<Value>>,
    attempts: StdMutex<Vec<Instant>>,
    /// The answers to the next attempts. After them, it accepts.
    errors: StdMutex<VecDeque<DeliveryError>>,
}

#[async_trait]
impl Endpoint for Receiver {
    fn id(&self) -> String {
        "hook".to_owned()
    }

    async fn post(&self, json: &str) -> Result<(), DeliveryError> {
        self.attempts.lock().unwrap().push(Instant::now());
        self.errors.lock().unwrap().pop_front().map_or(Ok(()), Err)?;
        self.accepted.lock().unwrap().push(serde_json::from_str(json).unwrap());
        Ok(())
    }
}

#[derive(Default)]
struct Variables {
    lock: Option<(String, Instant)>,
    record: Option<String>,
    writes: usize,
    /// The answer to every request, if they fail.
    error: Option<Error>,
}

/// One process's access to the Variables.
struct Store(Arc<StdMutex<Variables>>);

impl Store {
    fn with<T>(&self, request: impl FnOnce(&mut Variables) -> Result<T>) -> Result<T> {
        let variables = &mut *self.0.lock().unwrap();
        variables.lock.take_if(|(_, renewed)| renewed.elapsed() >= LOCK_EXPIRY);
        variables.error.clone().map_or_else(|| request(variables), Err)
    }
}

#[async_trait]
impl SharedStore for Store {
    async fn acquire(&self, id: &str) -> Result<()> {
        self.with(|variables| {
            let (holder, _) = variables.lock.get_or_insert((id.to_owned(), Instant::now()));
            if holder == id { Ok(()) } else { Err(Error::Conflict) }
        })
    }

    async fn renew(&self, id: &str) -> Result<()> {
        self.with(|variables| {
            variables.lock.as_mut().filter(|(holder, _)| holder == id).ok_or(Error::Conflict)?.1 = Instant::now();
            Ok(())
        })
    }

    async fn release(&self, id: &str) -> Result<()> {
        self.with(|variables| variables.lock.take_if(|(holder, _)| holder == id).map(drop).ok_or(Error::Conflict))
    }

    async fn read(&self) -> Result<Option<String>> {
        self.with(|variables| Ok(variables.record.clone()))
    }

    async fn write(&self, text: &str) -> Result<()> {
        assert!(text.len() < 60_000, "a Variable has at most 64 KiB");
        self.with(|variables| {
            variables.writes += 1;
            variables.record = Some(text.to_owned());
            Ok(())
        })
    }
}

struct Process {
    region: Arc<Region>,
    notifier: Notifier,
    data_dir: Arc<TempDir>,
}

/// A cluster, a webhook, and the processes between them.
struct World {
    cluster: Cluster,
    clock: Clock,
    variables: Arc<StdMutex<Variables>>,
    receiver: Arc<Receiver>,
    filter: NotificationFilter,
    servers: Vec<Process>,
}

impl World {
    /// Nodes named `n1` and so on. Each runs the system job `agent`, and a service of its own such as `shop/app1`.
    fn new(nodes: usize) -> Self {
        let names = (1..=nodes).map(|number| format!("n{number}")).collect_vec();
        let mut cluster = cluster(names.iter().map(|name| node(name)));
        deploy(&mut cluster, system("agent", 256), &names);
        for (number, name) in (1..).zip(&names) {
            deploy(&mut cluster, service(&format!("shop/app{number}"), 1, 512), &[name]);
        }
        Self::of(cluster)
    }

    fn of(cluster: Cluster) -> Self {
        Self {
            cluster,
            clock: Clock::Since(Instant::now()),
            variables: Arc::default(),
            receiver: Arc::default(),
            filter: NotificationFilter::default(),
            servers: Vec::new(),
        }
    }

    async fn with_servers(mut self, count: usize) -> Self {
        for _ in 0..count {
            self.start_server(Arc::new(TempDir::new().unwrap())).await;
        }
        self
    }

    fn start_notifier(&self, region: &Arc<Region>, scope: &Scope, data_dir: Option<PathBuf>) -> Notifier {
        let composer = Composer {
            filter: self.filter.clone(),
            base_url: Some("https://ops.example/plimsoll".to_owned()),
            redaction: Redaction::default(),
        };
        let compose: Compose =
            Arc::new(move |state, batch| serde_json::to_string(&composer.compose(state, batch)?).ok());
        let settings = NotifySettings {
            webhooks: vec![Webhook { number: 1, endpoint: self.receiver.clone(), compose }],
            data_dir,
        };
        Notifier::with_stores(&settings, region, scope, |_| Arc::new(Store(self.variables.clone())))
    }

    async fn start_server(&mut self, data_dir: Arc<TempDir>) {
        let region = Region::new(self.clock, None);
        let global = "global".to_owned();
        region.set_region_names(&ServerInfo {
            region: global.clone(),
            regions: [global].into(),
            ..ServerInfo::default()
        });
        let notifier = self.start_notifier(&region, &Scope::HomeRegion, Some(data_dir.path().to_owned()));
        self.servers.push(Process { region, notifier, data_dir });
        self.change(|_| {});
        sleep(Duration::from_millis(1_500)).await;
    }

    /// Ends the oldest server without warning, and returns its data directory.
    fn kill_server(&mut self) -> Arc<TempDir> {
        let Process { notifier, data_dir, .. } = self.servers.remove(0);
        notifier.finishing.cancel();
        data_dir
    }

    fn change(&mut self, edit: impl FnOnce(&mut Cluster)) {
        edit(&mut self.cluster);
        let outage =
            self.variables.lock().unwrap().error.clone().filter(|error| matches!(error, Error::Unreachable { .. }));
        for Process { region, .. } in &self.servers {
            match &outage {
                Some(error) => {
                    region.set_sync_status(SyncStatus::Unreachable { since: None, cause: error.to_string() });
                }
                None => region.set_cluster(self.cluster.clone(), SyncStatus::Streaming),
            }
        }
    }

    fn fail_variables(&mut self, error: Option<Error>) {
        self.variables.lock().unwrap().error = error;
        self.change(|_| {});
    }

    fn stop_nomad(&mut self) {
        self.fail_variables(Some(Error::Unreachable { address: "nomad:4646".into(), cause: "refused".into() }));
    }

    /// Waits, and returns the messages that have arrived since the last call.
    async fn messages_after(&self, seconds: u64) -> Vec<Value> {
        sleep(Duration::from_secs(seconds)).await;
        std::mem::take(&mut self.receiver.accepted.lock().unwrap())
    }

    async fn kinds_after(&self, seconds: u64) -> Vec<String> {
        self.messages_after(seconds)
            .await
            .iter()
            .map(|message| message["event"]["kind"].as_str().unwrap().to_owned())
            .collect()
    }

    async fn texts_after(&self, seconds: u64) -> String {
        self.messages_after(seconds).await.iter().map(|message| message["text"].as_str().unwrap()).join("\n\n")
    }

    fn edit_node(&mut self, number: usize, edit: impl FnOnce(&mut Node)) {
        let mut node = Node::clone(&self.cluster.nodes[&NodeId::from(&format!("n{number}"))]);
        edit(&mut node);
        self.change(|cluster| cluster.put_node(node));
    }

    /// Makes the node lose its driver and its allocation of `agent`, or get both back.
    fn set_gap(&mut self, number: usize, is_open: bool) {
        self.cluster.edit_alloc(&(&format!("agent-{}", number - 1)).into(), |alloc| {
            alloc.desired_run = !is_open;
            alloc.status = if is_open { AllocStatus::Complete } else { AllocStatus::Running };
        });
        self.edit_node(number, |node| node.drivers.values_mut().for_each(|driver| driver.healthy = !is_open));
    }

    fn edit_app(&mut self, number: usize, edit: impl FnOnce(&mut Alloc)) {
        self.change(|cluster| cluster.edit_alloc(&(&format!("app{number}-0")).into(), edit));
    }
}

fn denied() -> Error {
    Error::Denied("deploy/notify.policy.hcl", TokenOwner::Process)
}

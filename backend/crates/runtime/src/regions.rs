//! The regions that a server shows. Starts each region's mirror, executor and other background tasks.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_cluster::usage::readings::Probes;
use plimsoll_engine::plan::MoveLimits;
use plimsoll_engine::state::BackgroundTask;
use plimsoll_nomad::{Client, SecretId, SignOutVariable, Variables};
use plimsoll_shared::domain::SyncStatus;

use crate::clock::Clock;
use crate::demo::{DemoPast, DemoReadings, run_batch_jobs};
use crate::executor::{Executor, NomadCluster, SimulatedCluster, recovery_loop, watch_journals};
use crate::history::{HistorySettings, Location, Recorder};
use crate::mirror::Mirror;
use crate::notifier::{Notifier, NotifySettings, Scope};
use crate::region::Region;
use crate::sampler::Sampler;
use crate::sign_outs;
use crate::token_cache::{NomadTokenValidator, TokenCache};

const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(1);
const LAST_NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(4);

/// What the HTTP server needs of one region.
#[derive(Clone)]
pub struct RegionHandle {
    pub region: Arc<Region>,
    /// `None` if the server is read-only or shows a snapshot.
    pub executor: Option<Arc<Executor>>,
    /// This and the remaining fields are `None` for a snapshot or the demo.
    pub token_cache: Option<Arc<TokenCache>>,
    sampler: Option<Arc<Sampler>>,
    cluster_api: Option<Arc<NomadCluster>>,
    notifier: Option<Notifier>,
}

impl RegionHandle {
    /// Has these probes polled for a while, if there is a Nomad to poll.
    pub fn request_probes(&self, probes: &Probes) {
        self.sampler.iter().for_each(|sampler| sampler.request(probes));
    }

    /// A client with this token, or else with the server's. `None` without a real Nomad.
    pub fn client_for(&self, token: Option<&SecretId>) -> Option<Client> {
        let client = self.cluster_api.as_ref()?.client();
        Some(token.map_or_else(|| client.clone(), |token| client.on_behalf_of(token)))
    }

    /// Returns the executor. If `token` is set, the executor writes with that token instead of the server's.
    pub fn executor_for(&self, token: Option<&SecretId>) -> Option<Arc<Executor>> {
        let executor = self.executor.as_ref()?;
        let Some(token) = token else { return Some(executor.clone()) };
        Some(executor.on_behalf_of(Arc::new(self.cluster_api.as_ref()?.on_behalf_of(token))))
    }
}

#[derive(Clone)]
pub struct RegionSettings {
    pub clock: Clock,
    pub limits: MoveLimits,
    pub read_only: bool,
    pub resync_interval: Duration,
    pub state_namespace: String,
    pub nomad_ui: Option<String>,
    /// `None` if nothing is recorded.
    pub history: Option<HistorySettings>,
    pub notify: NotifySettings,
}

impl RegionSettings {
    fn new_region(&self) -> Arc<Region> {
        Region::new(self.clock, self.nomad_ui.clone())
    }

    /// Starts to record the region's history. `prepare` gets the recorder first.
    fn record_history(&self, region: &Arc<Region>, prepare: impl FnOnce(&mut Recorder)) {
        let Some(settings) = self.history.clone() else { return };
        let limits = self.limits.clone();
        let new_recorder = move |region| Recorder::new(region, settings.clone(), limits.clone());
        let mut first = new_recorder(region.clone());
        prepare(&mut first);
        let first = Mutex::new(Some(first));
        region.supervise(BackgroundTask::History, move |region| {
            let first = first.lock().unwrap_or_else(PoisonError::into_inner).take();
            first.unwrap_or_else(|| new_recorder(region)).run()
        });
    }
}

pub struct Regions {
    /// The region of the agent that Plimsoll connects to. Its name is unknown until the agent has answered.
    home: RegionHandle,
    /// The other regions. Each is started when it is first requested.
    federated: Mutex<BTreeMap<String, RegionHandle>>,
    nomad: Option<(Client, RegionSettings)>,
    /// Sign-outs are stored in the home region, because one cookie covers all regions. `None` without a real Nomad.
    pub sign_outs: Option<Arc<dyn sign_outs::SignOutStore>>,
}

impl Regions {
    pub fn from_nomad(client: Client, settings: RegionSettings) -> Self {
        let home = start_region(client.clone(), &settings, &Scope::HomeRegion);
        let sign_outs =
            Arc::new(SignOutVariable { client: client.clone(), namespace: settings.state_namespace.clone() });
        Self { home, federated: Mutex::default(), nomad: Some((client, settings)), sign_outs: Some(sign_outs) }
    }

    pub fn from_snapshot(snapshot: Snapshot, settings: &RegionSettings) -> Self {
        let region = settings.new_region();
        let status = SyncStatus::Snapshot { taken_at: snapshot.taken_at };
        region.set_cluster(snapshot.into_cluster(), status);
        Self::without_nomad(region, None)
    }

    /// The demo: a simulated cluster, with a day of history that leads up to it.
    pub fn from_demo(recorded: &Cluster, settings: &RegionSettings) -> Self {
        let past = DemoPast::new(recorded, settings.clock.now());
        Self::simulated(past.present(), settings, |recorder| past.record(recorder))
    }

    /// A simulated cluster, whose history is kept in memory. `record_past` gets its recorder first.
    pub fn simulated(cluster: Cluster, settings: &RegionSettings, record_past: impl FnOnce(&mut Recorder)) -> Self {
        let region = settings.new_region();
        let nomad = SimulatedCluster::new(cluster.clone(), 1, settings.clock);
        region.set_cluster(cluster, SyncStatus::Demo);
        let history = settings.history.clone().map(|history| HistorySettings { location: Location::Memory, ..history });
        RegionSettings { history, ..settings.clone() }.record_history(&region, record_past);
        let simulated = nomad.clone();
        region.supervise(BackgroundTask::Mirror, move |region| {
            let simulated = simulated.clone();
            async move {
                tokio::join!(simulated.clone().publish_to(region), run_batch_jobs(simulated));
            }
        });
        let readings = DemoReadings::start(&region);
        region.supervise(BackgroundTask::Sampler, move |region| readings.clone().publish_to(region));
        let executor = Executor::new(nomad, region.clone(), settings.clock, settings.limits.clone());
        Self::without_nomad(region, Some(executor).filter(|_| !settings.read_only))
    }

    fn without_nomad(region: Arc<Region>, executor: Option<Arc<Executor>>) -> Self {
        let home =
            RegionHandle { region, executor, sampler: None, token_cache: None, cluster_api: None, notifier: None };
        Self { home, federated: Mutex::default(), nomad: None, sign_outs: None }
    }

    #[cfg(feature = "fixtures")]
    pub fn with_token_validator(mut self, validator: impl crate::token_cache::TokenValidator) -> Self {
        self.home.token_cache = Some(TokenCache::new(validator, self.home.region.clone()));
        self
    }

    #[cfg(feature = "fixtures")]
    pub fn with_sign_outs(self, store: Arc<dyn sign_outs::SignOutStore>) -> Self {
        Self { sign_outs: Some(store), ..self }
    }

    pub fn home(&self) -> &RegionHandle {
        &self.home
    }

    /// Returns the named region, or the home region without a name. Returns `None` if the agent does not know the name
    /// or has not answered yet.
    pub fn get(&self, name: Option<&str>) -> Option<RegionHandle> {
        let Some(name) = name else { return Some(self.home.clone()) };
        let home = self.home.region.state();
        if home.region == name {
            return Some(self.home.clone());
        }
        let (client, settings) = self.nomad.as_ref().filter(|_| home.regions.iter().any(|known| known == name))?;
        let mut federated = self.federated.lock().unwrap_or_else(PoisonError::into_inner);
        let start = || {
            let scope = Scope::FederatedRegion { name: name.to_owned(), home: self.home.region.clone() };
            start_region(client.in_region(name), settings, &scope)
        };
        Some(federated.entry(name.to_owned()).or_insert_with(start).clone())
    }

    /// If there is a webhook, starts each region as soon as it is known, because its problems cannot wait for a viewer.
    pub async fn start_regions_for_webhooks(&self) -> Infallible {
        let mut changes = self.home.region.watch();
        let has_webhooks = self.nomad.as_ref().is_some_and(|(_, settings)| !settings.notify.webhooks.is_empty());
        let mut started = Vec::new();
        while has_webhooks
            && let Ok(names) =
                changes.wait_for(|state| state.regions != started).await.map(|state| state.regions.clone())
        {
            names.iter().for_each(|name| drop(self.get(Some(name))));
            started = names;
        }
        std::future::pending().await
    }

    /// Stops every run, and waits until all fences are lifted, the webhooks know, and the histories are saved.
    pub async fn shut_down(&self) {
        let federated = self.federated.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let executors = federated.values().chain([&self.home]).filter_map(|handle| handle.executor.as_ref());
        futures::future::join_all(executors.map(|executor| executor.shut_down())).await;
        let notifiers = federated.values().chain([&self.home]).filter_map(|handle| handle.notifier.as_ref());
        futures::future::join_all(notifiers.map(|notifier| notifier.finish(LAST_NOTIFICATION_TIMEOUT))).await;
        let regions = federated.values().chain([&self.home]).map(|handle| &handle.region);
        let saved = futures::future::join_all(regions.map(|region| region.wait_until_recorded(region.now())));
        _ = tokio::time::timeout(LAST_SAVE_TIMEOUT, saved).await;
    }
}

fn start_region(client: Client, settings: &RegionSettings, scope: &Scope) -> RegionHandle {
    let region = settings.new_region();
    let cluster_api = Arc::new(NomadCluster::new(client.clone(), &settings.state_namespace));
    let executor = (!settings.read_only)
        .then(|| Executor::new(cluster_api.clone(), region.clone(), settings.clock, settings.limits.clone()));
    let validator = NomadTokenValidator { client: client.clone(), state_namespace: settings.state_namespace.clone() };
    let token_cache = TokenCache::new(validator, region.clone());
    let sampler = Arc::<Sampler>::default();
    let variables = Variables::new(client.clone(), &settings.state_namespace);
    region.supervise(BackgroundTask::Journals, move |region| watch_journals(variables.clone(), region));
    region.supervise(BackgroundTask::Sampler, {
        let sampler = sampler.clone();
        let client = client.clone();
        move |region| {
            let client = client.clone();
            sampler.clone().run(region, move |probe| client.clone().probe(probe))
        }
    });
    settings.record_history(&region, |_| {});
    let notifier = Notifier::start(&settings.notify, &region, scope, &client, &settings.state_namespace);
    let source = Arc::new(client);
    let resync_interval = settings.resync_interval;
    let last_listing = cluster_api.last_listing().clone();
    region.supervise(BackgroundTask::Mirror, move |region| {
        Mirror::new(source.clone(), region, resync_interval, last_listing.clone()).run()
    });
    region.supervise(BackgroundTask::Recovery, {
        let executor = executor.clone();
        move |region| recovery_loop(region, executor.clone())
    });
    RegionHandle {
        region,
        executor,
        sampler: Some(sampler),
        token_cache: Some(token_cache),
        cluster_api: Some(cluster_api),
        notifier: Some(notifier),
    }
}

//! The regions that a server shows. Starts each region's mirror, executor and other background tasks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::Limits;
use plimsoll_engine::state::Task;
use plimsoll_nomad::{Client, Secret, SignOutVariable, Variables};
use plimsoll_shared::domain::Feed;

use crate::bearers::{Bearers, NomadAuthority};
use crate::chronicle::chronicle;
use crate::clock::Clock;
use crate::executor::{NomadControl, Rebalancer, Simulated, patrol, watch_journals};
use crate::mirror::Mirror;
use crate::region::Region;
use crate::sampler::Sampler;
use crate::sign_outs;

#[derive(Clone)]
pub struct Served {
    pub region: Arc<Region>,
    /// `None` if the server is read-only or shows a snapshot.
    pub rebalancer: Option<Arc<Rebalancer>>,
    /// The sampler is not started for a snapshot or the demo, whose views request no probes.
    pub sampler: Arc<Sampler>,
    /// This and `cluster_api` are `None` for a snapshot or the demo.
    pub bearers: Option<Arc<Bearers>>,
    control: Option<Arc<NomadControl>>,
}

impl Served {
    /// Returns the executor. If `token` is set, the executor writes with that token instead of the server's.
    pub fn rebalancer_for(&self, token: Option<&Secret>) -> Option<Arc<Rebalancer>> {
        let rebalancer = self.rebalancer.as_ref()?;
        let Some(token) = token else { return Some(rebalancer.clone()) };
        Some(rebalancer.on_behalf_of(Arc::new(self.control.as_ref()?.on_behalf_of(token))))
    }
}

#[derive(Clone)]
pub struct Settings {
    pub clock: Clock,
    pub limits: Limits,
    pub read_only: bool,
    pub resync: Duration,
    pub state_namespace: String,
    pub nomad_ui: Option<String>,
}

impl Settings {
    fn region(&self) -> Arc<Region> {
        Region::new(self.clock, self.nomad_ui.clone())
    }
}

pub struct Regions {
    /// The region of the agent that Plimsoll connects to. Its name is unknown until the agent has answered.
    home: Served,
    /// The other regions. Each is started when it is first requested.
    federated: Mutex<BTreeMap<String, Served>>,
    nomad: Option<(Client, Settings)>,
    /// Sign-outs are stored in the home region, because one cookie covers all regions. `None` for a snapshot or the demo.
    pub sign_outs: Option<Arc<dyn sign_outs::Store>>,
}

impl Regions {
    pub fn of_nomad(client: Client, settings: Settings) -> Self {
        let home = mirrored(client.clone(), &settings);
        let sign_outs =
            Arc::new(SignOutVariable { client: client.clone(), namespace: settings.state_namespace.clone() });
        Self { home, federated: Mutex::default(), nomad: Some((client, settings)), sign_outs: Some(sign_outs) }
    }

    pub fn of_snapshot(snapshot: Snapshot, settings: &Settings) -> Self {
        let (region, feed) = (settings.region(), Feed::Snapshot { taken_at: snapshot.taken_at });
        region.set_cluster(snapshot.into_cluster(), feed);
        Self::only(region, None)
    }

    pub fn of_demo(cluster: Cluster, settings: &Settings) -> Self {
        let (region, nomad) = (settings.region(), Simulated::new(cluster.clone(), 1, settings.clock));
        region.set_cluster(cluster, Feed::Demo);
        let simulated = nomad.clone();
        region.supervise(Task::Mirror, move |region| simulated.clone().feed(region));
        region.supervise(Task::Timeline, chronicle);
        let rebalancer = Rebalancer::new(nomad, region.clone(), settings.clock, settings.limits.clone());
        Self::only(region, Some(rebalancer).filter(|_| !settings.read_only))
    }

    fn only(region: Arc<Region>, rebalancer: Option<Arc<Rebalancer>>) -> Self {
        let home = Served { region, rebalancer, sampler: Arc::default(), bearers: None, control: None };
        Self { home, federated: Mutex::default(), nomad: None, sign_outs: None }
    }

    #[cfg(feature = "fixtures")]
    pub fn with_authority(mut self, authority: impl crate::bearers::Authority) -> Self {
        self.home.bearers = Some(Bearers::new(authority, self.home.region.clone()));
        self
    }

    #[cfg(feature = "fixtures")]
    pub fn with_sign_outs(self, store: Arc<dyn sign_outs::Store>) -> Self {
        Self { sign_outs: Some(store), ..self }
    }

    pub fn home(&self) -> &Served {
        &self.home
    }

    /// Returns the named region, or the home region without a name. Returns `None` if the agent does not know the name
    /// or has not answered yet.
    pub fn get(&self, name: Option<&str>) -> Option<Served> {
        let Some(name) = name else { return Some(self.home.clone()) };
        let home = self.home.region.situation();
        if home.region == name {
            return Some(self.home.clone());
        }
        let (client, settings) = self.nomad.as_ref().filter(|_| home.regions.iter().any(|known| known == name))?;
        let mut federated = self.federated.lock().unwrap_or_else(PoisonError::into_inner);
        Some(federated.entry(name.to_owned()).or_insert_with(|| mirrored(client.in_region(name), settings)).clone())
    }

    /// Stops every run, and waits until all fences are lifted.
    pub async fn shut_down(&self) {
        let federated = self.federated.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let rebalancers = federated.values().chain([&self.home]).filter_map(|served| served.rebalancer.as_ref());
        futures::future::join_all(rebalancers.map(|rebalancer| rebalancer.shut_down())).await;
    }
}

fn mirrored(client: Client, settings: &Settings) -> Served {
    let region = settings.region();
    let control = Arc::new(NomadControl::new(client.clone(), &settings.state_namespace));
    let rebalancer = (!settings.read_only)
        .then(|| Rebalancer::new(control.clone(), region.clone(), settings.clock, settings.limits.clone()));
    let authority = NomadAuthority { client: client.clone(), state_namespace: settings.state_namespace.clone() };
    let bearers = Bearers::new(authority, region.clone());
    let (sampler, variables) = (Arc::<Sampler>::default(), Variables::new(client.clone(), &settings.state_namespace));
    region.supervise(Task::Journals, move |region| watch_journals(variables.clone(), region));
    region.supervise(Task::Sampler, {
        let (sampler, client) = (sampler.clone(), client.clone());
        move |region| {
            let client = client.clone();
            sampler.clone().run(region, move |probe| client.clone().probe(probe))
        }
    });
    let resync = settings.resync;
    region.supervise(Task::Mirror, move |region| Mirror::new(client.clone(), region, resync).run());
    region.supervise(Task::Timeline, chronicle);
    region.supervise(Task::Recovery, {
        let rebalancer = rebalancer.clone();
        move |region| patrol(region, rebalancer.clone())
    });
    Served { region, rebalancer, sampler, bearers: Some(bearers), control: Some(control) }
}

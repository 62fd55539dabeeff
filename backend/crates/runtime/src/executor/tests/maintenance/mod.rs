//! Tests of drains and rolling maintenances against the simulator. This file has their harness.

mod crashes;
mod drains;
mod other_operators;
mod records;
mod restarts;
mod rolling;

use std::collections::BTreeMap;

use futures::FutureExt;
use plimsoll_cluster::fixtures::system;
use plimsoll_cluster::model::{HostVolume, JobKind, Node, VolumeRequest};
use plimsoll_engine::maintenance::{Maintenance, Pause, in_maintenance_order};
use plimsoll_present::maintenance_report;
use plimsoll_shared::domain::{
    Consent, MaintenanceCommand, MaintenanceKind, MaintenanceOptions, MaintenanceRequest, NamedNode,
};
use plimsoll_shared::ids::NodeId;
use tokio::time::timeout;

use super::*;

const NODE_WRITES: [&str; 6] = ["fence", "drain", "force", "cancel_drain", "make_eligible", "lift"];
const DAY: Duration = Duration::from_secs(24 * 3_600);
const RESUME: MaintenanceCommand = MaintenanceCommand::Resume { accept: Vec::new(), allow: Vec::new() };

/// Each node runs the system job `agent` and one allocation of `web`. `single` runs on the first.
fn small_cluster(nodes: impl IntoIterator<Item = Node>) -> Cluster {
    let mut cluster = fixtures::cluster(nodes);
    let names = cluster.nodes.values().map(|node| node.name.clone()).collect_vec();
    deploy(&mut cluster, system("agent", 100), &names);
    deploy(&mut cluster, service("web", names.len(), 400), &names);
    deploy(&mut cluster, service("single", 1, 400), &names[..1]);
    cluster
}

fn three_nodes() -> Cluster {
    small_cluster(["a", "b", "c"].map(node))
}

/// Adds the service `db`, on a host volume that only this node has.
fn add_database(cluster: &mut Cluster, name: &str) {
    let host_volumes = [("data".to_owned(), HostVolume::default())].into();
    cluster.put_node(Node { host_volumes, ..node(name) });
    let mut job = service("db", 1, 400);
    job.groups[0].volumes = vec![VolumeRequest { source: "data".to_owned(), ..VolumeRequest::default() }];
    deploy(cluster, job, &[name]);
}

fn start_first(kind: MaintenanceKind) -> MaintenanceOptions {
    MaintenanceOptions {
        kind,
        method: Method::StartFirst,
        accept: [Consent::Overlap].into(),
        ..MaintenanceOptions::default()
    }
}

fn rolling() -> MaintenanceOptions {
    start_first(MaintenanceKind::Rolling)
}

fn with_downtime(options: MaintenanceOptions) -> MaintenanceOptions {
    MaintenanceOptions { accept: [Consent::Overlap, Consent::Downtime].into(), ..options }
}

fn done(node: &str) -> MaintenanceCommand {
    MaintenanceCommand::Done { node: node.to_owned() }
}

fn skip(node: &str) -> MaintenanceCommand {
    MaintenanceCommand::Skip { node: node.to_owned() }
}

fn resume_despite(job: &str) -> MaintenanceCommand {
    MaintenanceCommand::Resume { accept: Vec::new(), allow: vec![job.to_owned()] }
}

async fn finish(task: MaintenanceTask) -> Maintenance {
    timeout(DAY, task).await.unwrap().unwrap().unwrap()
}

impl Harness {
    fn for_maintenance(cluster: Cluster) -> Self {
        Self::with_options(cluster, &options_for_goals(&[Goal::Coverage]))
    }

    /// With no names, the request is for every node.
    fn request(&self, names: &[&str], options: MaintenanceOptions) -> MaintenanceRequest {
        let cluster = self.with_nomad(|nomad| nomad.cluster().clone());
        let nodes =
            cluster.nodes.values().map(|node| &**node).filter(|node| names.is_empty() || names.contains(&&*node.name));
        let nodes = in_maintenance_order(nodes)
            .into_iter()
            .map(|node| NamedNode { id: node.id.clone(), name: node.name.clone() });
        MaintenanceRequest { region: "global".to_owned(), nodes: nodes.collect(), options }
    }

    async fn begin(&self, names: &[&str], options: MaintenanceOptions, takeover: Takeover) -> (RunId, MaintenanceTask) {
        self.executor.start_maintenance(self.request(names, options), "ana".to_owned(), takeover).await.unwrap()
    }

    /// A hand-over command that reboots the node. It fails if the node still runs anything.
    fn rebooting(&self) -> Takeover {
        let nomad = self.nomad.clone();
        Takeover::CommandLine(Some(Arc::new(move |node| reboot(nomad.clone(), node.id).boxed())))
    }

    /// Sends a command from another process, which takes over if it has to.
    async fn tell(&self, id: &RunId, command: MaintenanceCommand) -> Option<MaintenanceTask> {
        self.replica().command_maintenance(id.clone(), command, "ben".to_owned(), self.rebooting()).await.unwrap().1
    }

    async fn wait_for_record(&self, id: &RunId, condition: impl Fn(&Maintenance) -> bool) -> Maintenance {
        let (reader, began) = (self.replica(), Instant::now());
        loop {
            let maintenance = reader.read_maintenance(id).await.unwrap();
            if condition(&maintenance) {
                return maintenance;
            }
            assert!(began.elapsed() < Duration::from_secs(3_600), "{}", self.answer(&maintenance));
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn wait_for_hand_over(&self, id: &RunId, name: &str) -> Maintenance {
        self.wait_for_record(id, |maintenance| maintenance.handed_over().any(|node| node.name == name)).await
    }

    fn answer(&self, maintenance: &Maintenance) -> String {
        maintenance_report(maintenance, None, self.clock.now()).answer.to_string()
    }

    /// The names of the nodes that have a healthy allocation of the job.
    fn hosts(&self, job: &str) -> Vec<String> {
        self.with_nomad(|nomad| {
            let key = JobKey::new("default", job);
            let healthy = nomad.cluster().allocs_of(&key).filter(|alloc| alloc.is_healthy());
            healthy.map(|alloc| alloc.node.to_string()).sorted().collect()
        })
    }

    /// Records, at each call from now on, how far each service has been below its count.
    fn watch_shortfalls(&self) -> impl Fn() -> Vec<(String, usize)> + use<> {
        let worst = Arc::new(Mutex::new(BTreeMap::<String, usize>::new()));
        let recorded = worst.clone();
        self.intercept(move |_, _, nomad| {
            for job in nomad.cluster().jobs.values().filter(|job| job.kind == JobKind::Service) {
                let running =
                    nomad.cluster().allocs_of(&job.key).filter(|alloc| alloc.is_live() && alloc.is_main_task_running());
                let short = job.groups[0].count.saturating_sub(running.count());
                recorded
                    .lock()
                    .unwrap()
                    .entry(job.key.to_string())
                    .and_modify(|worst| *worst = short.max(*worst))
                    .or_insert(short);
            }
            None
        });
        move || worst.lock().unwrap().clone().into_iter().filter(|(_, short)| *short > 0).collect()
    }
}

async fn reboot(nomad: Arc<SimulatedCluster>, id: NodeId) -> Result<(), String> {
    if nomad.state().world.nomad.cluster().allocs_on(&id).any(|alloc| alloc.holds_resources()) {
        return Err("found allocations on the node".to_owned());
    }
    nomad.state().world.nomad.set_up(&id, false);
    sleep(Duration::from_secs(5)).await;
    nomad.state().world.nomad.set_up(&id, true);
    Ok(())
}

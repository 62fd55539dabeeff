//! Where a command reads the cluster state from: Nomad, a snapshot file or the demo.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use futures::{StreamExt, stream};
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_cluster::usage::readings::{Probe, Probes, Readings};
use plimsoll_engine::plan::{MoveLimits, PlanOptions};
use plimsoll_engine::state::RegionState;
use plimsoll_nomad::{Client, Connection, MAX_CONCURRENT_REQUESTS, SharedPath};
use plimsoll_present::{Audience, Presenter};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{ClusterApi, Executor, NomadCluster, read_maintenances};
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::JobKey;

use super::output;
use super::possible_fences::{self, PossibleFences};
use super::process::env_var;
use crate::files;

pub const NO_DATA: &str = "there is no data about the cluster";
const DEMO_SNAPSHOT: &[u8] = include_bytes!("../../demo/cluster.json.gz");

#[derive(Args)]
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// Use a built-in sample cluster; needs no Nomad
    #[arg(long, conflicts_with = "snapshot")]
    pub demo: bool,
    /// Read a file made by `plimsoll snapshot`, or - for standard input; needs no Nomad
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// Mask node meta values whose keys match this regular expression, ignoring case
    #[arg(long, value_name = "REGEX", default_value = Redaction::DEFAULT_PATTERN, value_parser = Redaction::new)]
    pub redact: Redaction,
    #[command(flatten)]
    pub shared_paths: SharedPathArgs,
    #[command(flatten)]
    pub state: StateArgs,
}

#[derive(Args)]
pub struct SharedPathArgs {
    /// Host paths under this one are the same on every node, as on an NFS mount, so a move leaves no data behind in
    /// them; may be repeated
    #[arg(long = "shared-path", id = "shared_path", value_name = "PREFIX", value_delimiter = ',')]
    prefixes: Vec<SharedPath>,
}

impl SharedPathArgs {
    pub fn client(&self, connection: Connection) -> Client {
        Client::new(connection).with_shared_paths(self.prefixes.iter().cloned().collect())
    }
}

// The flag that says where in Nomad runs are recorded. A doc comment here could end up in the help text.
#[derive(Args)]
pub struct StateArgs {
    /// The namespace whose Variables hold the lock and the journals of runs
    #[arg(long = "state-namespace", id = "state_namespace", value_name = "NS")]
    #[arg(default_value = JobKey::DEFAULT_NAMESPACE)]
    pub namespace: String,
}

impl StateArgs {
    pub fn cluster_api(&self) -> Result<NomadCluster> {
        Ok(NomadCluster::new(Client::new(Connection::from_env()?), &self.namespace))
    }

    /// An executor without Consul, so that a bad Consul variable cannot block run commands or recovery.
    pub fn executor(&self, region: Arc<Region>) -> Result<Arc<Executor>> {
        Ok(self.executor_with_client(Client::new(Connection::from_env()?), region))
    }

    pub fn executor_with_client(&self, client: Client, region: Arc<Region>) -> Arc<Executor> {
        // Allow the largest fence here, because each plan carries its own limit.
        let limits = MoveLimits { own_job: own_job(), max_fence: MoveLimits::MAX_FENCE_LIMIT.into() };
        Executor::new(Arc::new(NomadCluster::new(client, &self.namespace)), region, Clock::System, limits)
    }
}

pub enum ClusterReader {
    Snapshot(Box<RegionState>),
    Live(Box<NomadCluster>),
}

impl SourceArgs {
    /// Loads the demo or the snapshot file. Returns `None` if the source is a live Nomad.
    pub fn load_snapshot(&self) -> Result<Option<Snapshot>> {
        if (self.demo || self.snapshot.is_some()) && !self.shared_paths.prefixes.is_empty() {
            output::warning(
                "a snapshot has no paths, so --shared-path has no effect; pass it to `plimsoll snapshot` instead",
            );
        }
        if self.demo {
            files::parse(DEMO_SNAPSHOT).map(Some)
        } else {
            self.snapshot.as_deref().map(files::read).transpose()
        }
    }

    pub fn open(&self) -> Result<ClusterReader> {
        let Some(snapshot) = self.load_snapshot()? else {
            let client = self.shared_paths.client(Connection::from_env()?);
            return Ok(ClusterReader::Live(NomadCluster::new(client, &self.state.namespace).into()));
        };
        if self.demo {
            output::stderr_line("This is the demo's cluster.");
        }
        let sync_status = SyncStatus::Snapshot { taken_at: snapshot.taken_at };
        let now = snapshot.taken_at;
        Ok(ClusterReader::Snapshot(Box::new(RegionState {
            analysis: Some(Analysis::new(snapshot.into_cluster())),
            sync_status,
            now,
            ..RegionState::default()
        })))
    }

    pub fn with_presenter<T>(&self, state: &RegionState, compute: impl FnOnce(&Presenter) -> Result<T>) -> Result<T> {
        let audience = self.audience();
        let options = PlanOptions::default();
        compute(&Presenter::new(state, &audience, &options).context(NO_DATA)?)
    }

    pub fn audience(&self) -> Audience {
        Audience::unrestricted(Role::Viewer, self.redact.clone())
    }
}

impl ClusterReader {
    /// Reads the cluster once. The returned state always has an analysis.
    pub async fn read(&self) -> Result<RegionState> {
        let (state, fences) = self.read_with_possible_fences().await?;
        fences.iter().for_each(PossibleFences::warn);
        Ok(state)
    }

    /// Reads the cluster once, and also returns the nodes that might be fenced.
    ///
    /// Coverage checks need them: a fenced node that is mistaken for an ineligible one would hide a gap.
    pub async fn read_with_possible_fences(&self) -> Result<(RegionState, Option<PossibleFences>)> {
        let nomad = match self {
            Self::Snapshot(state) => return Ok((RegionState::clone(state), None)),
            Self::Live(nomad) => nomad,
        };
        let mut cluster = nomad.read_cluster().await?;
        let (journals, fences) = possible_fences::read_journals(nomad.store(), &mut cluster).await;
        let runs = journals.runs().map(|run| (run.id.clone(), Arc::new(run.clone()))).collect();
        // A token that cannot read these still sees the mark on each drained node.
        let maintenances = read_maintenances(nomad.store()).await.unwrap_or_default();
        let maintenances =
            maintenances.into_iter().map(|maintenance| (maintenance.id.clone(), Arc::new(maintenance))).collect();
        let now = Clock::System.now();
        let mut state =
            RegionState { runs, maintenances, sync_status: SyncStatus::Streaming, now, ..RegionState::default() };
        state.mark_maintenances(&mut cluster);
        state.analysis = Some(Analysis::new(cluster));
        Ok((RegionState { leftover_pins: state.unattended_pins(), ..state }, fences))
    }

    /// Requests each usage measurement once.
    pub async fn read_usage(&self, probes: Probes) -> Readings {
        let Self::Live(nomad) = self else { return Readings::new() };
        let measure = async |probe: Probe| (probe.clone(), nomad.client().clone().probe(probe).await.sample);
        stream::iter(probes).map(measure).buffer_unordered(MAX_CONCURRENT_REQUESTS).collect().await
    }
}

/// The Nomad job that runs this process, if there is one.
pub fn own_job() -> Option<JobKey> {
    env_var("NOMAD_ALLOC_ID")?;
    Some(JobKey::new(&env_var("NOMAD_NAMESPACE")?, &env_var("NOMAD_JOB_ID")?))
}

/// The name that a run's journal records for whoever started this command.
pub fn operator_name() -> String {
    if let Some(job) = own_job() {
        return format!("the Nomad job {job}");
    }
    let user = env_var("USER").unwrap_or_else(|| "an operator".to_owned());
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").map(|host| format!(" on {}", host.trim()));
    format!("{user} at a terminal{}", host.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use plimsoll_present::fixtures;

    use super::*;

    #[test]
    fn the_demo_has_about_sixty_nodes_and_a_gap_that_moves_can_close() {
        let cluster = files::parse::<Snapshot>(DEMO_SNAPSHOT).unwrap().into_cluster();
        assert!((55..=65).contains(&cluster.nodes.len()));
        let plan = fixtures::plan(&cluster, &PlanOptions::default()).unwrap();
        assert!(!plan.moves.is_empty() && plan.after.covered > plan.before.covered);
    }
}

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
use plimsoll_engine::plan::{Limits, Options};
use plimsoll_engine::state::Situation;
use plimsoll_nomad::{CONCURRENCY, Client, Connection};
use plimsoll_present::{Audience, Presenter};
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::executor::{Control, NomadControl, Rebalancer};
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::Feed;
use plimsoll_shared::ids::JobKey;

use super::fences::{self, PossibleFences};
use super::{output, variable};
use crate::files;

const DEMO: &[u8] = include_bytes!("../../demo/cluster.json.gz");

#[derive(Args)]
#[command(next_help_heading = "Source")]
pub struct Source {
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
    pub state: State,
}

#[derive(Args)]
pub struct State {
    /// The namespace whose Variables hold the lock and the journals of runs
    #[arg(long = "state-namespace", id = "state_namespace", value_name = "NS")]
    #[arg(default_value = JobKey::DEFAULT_NAMESPACE)]
    pub namespace: String,
}

impl State {
    pub fn control(&self) -> Result<NomadControl> {
        Ok(NomadControl::new(Client::new(Connection::from_env()?), &self.namespace))
    }

    /// An executor without Consul, so that a bad Consul variable cannot block run commands or recovery.
    pub fn rebalancer(&self, region: Arc<Region>) -> Result<Arc<Rebalancer>> {
        Ok(self.rebalancer_with(Client::new(Connection::from_env()?), region))
    }

    pub fn rebalancer_with(&self, client: Client, region: Arc<Region>) -> Arc<Rebalancer> {
        // Allow the largest fence here, because each plan carries its own limit.
        let limits = Limits { own_job: own_job(), max_fence: Limits::LARGEST_FENCE.into() };
        Rebalancer::new(Arc::new(NomadControl::new(client, &self.namespace)), region, Clock::System, limits)
    }
}

pub enum Reader {
    Recorded(Box<Situation>),
    Live(Box<NomadControl>),
}

impl Source {
    /// Loads the demo or the snapshot file. Returns `None` if the source is a live Nomad.
    pub fn recording(&self) -> Result<Option<Snapshot>> {
        if self.demo { files::parse(DEMO).map(Some) } else { self.snapshot.as_deref().map(files::read).transpose() }
    }

    pub fn open(&self) -> Result<Reader> {
        let Some(snapshot) = self.recording()? else { return Ok(Reader::Live(self.state.control()?.into())) };
        if self.demo {
            output::aside("This is the demo's cluster.");
        }
        let (feed, now) = (Feed::Snapshot { taken_at: snapshot.taken_at }, snapshot.taken_at);
        Ok(Reader::Recorded(Box::new(Situation {
            analysis: Some(Analysis::new(snapshot.into_cluster())),
            feed,
            now,
            ..Situation::default()
        })))
    }

    pub fn present<T>(&self, situation: &Situation, ask: impl FnOnce(&Presenter) -> Result<T>) -> Result<T> {
        let (audience, options) = (self.audience(), Options::default());
        ask(&Presenter::new(situation, &audience, &options).context("there is no data about the cluster")?)
    }

    pub fn audience(&self) -> Audience {
        Audience::everything(Role::Viewer, self.redact.clone())
    }
}

impl Reader {
    /// Reads the cluster once. The returned state always has an analysis.
    pub async fn read(&self) -> Result<Situation> {
        let (situation, possible) = self.read_with_possible_fences().await?;
        possible.iter().for_each(PossibleFences::warn);
        Ok(situation)
    }

    /// Reads the cluster once, and also returns the nodes that might be fenced.
    ///
    /// Coverage checks need them: a fenced node that is mistaken for an ineligible one would hide a gap.
    pub async fn read_with_possible_fences(&self) -> Result<(Situation, Option<PossibleFences>)> {
        let control = match self {
            Self::Recorded(situation) => return Ok((Situation::clone(situation), None)),
            Self::Live(control) => control,
        };
        let mut cluster = control.picture().await?;
        let (journals, possible) = fences::read(control.store(), &mut cluster).await;
        let runs = journals.runs().map(|run| (run.id.clone(), Arc::new(run.clone()))).collect();
        let analysis = Some(Analysis::new(cluster));
        let now = Clock::System.now();
        Ok((Situation { analysis, runs, feed: Feed::Streaming, now, ..Situation::default() }, possible))
    }

    /// Requests each usage measurement once.
    pub async fn measure(&self, probes: Probes) -> Readings {
        let Self::Live(control) = self else { return Readings::new() };
        let ask = async |probe: Probe| (probe.clone(), control.client().clone().probe(probe).await.sample);
        stream::iter(probes).map(ask).buffer_unordered(CONCURRENCY).collect().await
    }
}

/// The Nomad job that runs this process, if there is one.
pub fn own_job() -> Option<JobKey> {
    variable("NOMAD_ALLOC_ID")?;
    Some(JobKey::new(&variable("NOMAD_NAMESPACE")?, &variable("NOMAD_JOB_ID")?))
}

/// The name that a run's journal records for whoever started this command.
pub fn operator() -> String {
    if let Some(job) = own_job() {
        return format!("the Nomad job {job}");
    }
    let user = variable("USER").unwrap_or_else(|| "an operator".to_owned());
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").map(|host| format!(" on {}", host.trim()));
    format!("{user} at a terminal{}", host.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use plimsoll_present::fixtures;

    use super::*;

    #[test]
    fn the_demo_has_some_sixty_nodes_and_a_gap_that_moves_can_close() {
        let cluster = files::parse::<Snapshot>(DEMO).unwrap().into_cluster();
        assert!((55..=65).contains(&cluster.nodes.len()));
        let plan = fixtures::plan(&cluster, &Options::default()).unwrap();
        assert!(!plan.moves.is_empty() && plan.after.covered > plan.before.covered);
    }
}

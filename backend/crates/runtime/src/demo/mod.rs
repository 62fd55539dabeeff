//! What the demo does by itself: usage that drifts, one allocation that spins, and a batch job that comes and goes.

mod incident;
mod past;

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Group, Job, JobKind, Task};
use plimsoll_cluster::simulator::readings::{scores, usage};
use plimsoll_cluster::usage::readings::{Probe, Readings};
use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::time::Timestamp;
use tokio::time::sleep;

pub use self::past::DemoPast;
use crate::executor::SimulatedCluster;
use crate::region::Region;

/// The name of the allocation that saturates its host until it is moved.
const SPINNING_ALLOC: &str = "media.media[0]";
const READING_INTERVAL: Duration = Duration::from_secs(5);
/// The demo starts with this many past readings, so that the saturated host is a finding at once.
const PAST_READINGS: i64 = 14;

/// The batch job is a copy of this service, in a pool whose load no finding depends on.
const BATCH_TEMPLATE: &str = "waf";
const BATCH_NAME: &str = "purge-cache";
const BATCH_INTERVAL: Duration = Duration::from_secs(40);
const BATCH_DURATION: Duration = Duration::from_secs(65);

/// Makes up the demo's readings.
#[derive(Clone)]
pub struct DemoReadings {
    spinning: Option<AllocId>,
}

impl DemoReadings {
    /// Gives the region its first readings, with their history.
    pub fn start(region: &Region) -> Self {
        let state = region.state();
        let analysis = state.analysis.unwrap_or_default();
        let spinning = analysis.cluster().allocs().find(|alloc| alloc.name == SPINNING_ALLOC && alloc.is_running());
        let demo = Self { spinning: spinning.map(|alloc| alloc.id.clone()) };
        let times =
            (-PAST_READINGS..=0).map(|step| Timestamp(state.now.0 + step * READING_INTERVAL.as_millis() as i64));
        region.set_readings(times.fold(Readings::new(), |previous, at| demo.read(&analysis, &previous, at)));
        demo
    }

    pub async fn publish_to(self, region: Arc<Region>) {
        loop {
            sleep(READING_INTERVAL).await;
            let state = region.state();
            region.set_readings(self.read(&state.analysis.unwrap_or_default(), &state.readings, state.now));
        }
    }

    fn read(&self, analysis: &Analysis, previous: &Readings, now: Timestamp) -> Readings {
        let cluster = analysis.cluster();
        let used = cluster.nodes.values().flat_map(|node| usage(analysis, node, self.spinning.as_ref(), now));
        let used = used.map(|(probe, sample)| match probe {
            Probe::Host(_) => (probe.clone(), sample.with_history(previous.get(&probe), now)),
            _ => (probe, sample),
        });
        // Scores are recorded once, when the allocation is placed.
        let scored = cluster.allocs().map(|alloc| {
            let probe = Probe::Scores(alloc.id.clone());
            let sample = previous.get(&probe).cloned().unwrap_or_else(|| scores(analysis, alloc));
            (probe, sample)
        });
        used.chain(scored).collect()
    }
}

/// Keeps running a short batch job. It waits while a run is in progress, so that the run does as it was previewed.
pub async fn run_batch_jobs(nomad: Arc<SimulatedCluster>) {
    let Some(job) = batch_job(nomad.state().world.nomad.cluster()) else { return };
    loop {
        sleep(BATCH_INTERVAL).await;
        let world = &mut nomad.state().world;
        if world.lock.is_some() {
            continue;
        }
        world.nomad.edit(|cluster| {
            cluster.put_job(job.clone());
            // Like Nomad's garbage collection, this keeps a demo that runs for days from growing.
            let finished = cluster.allocs_of(&job.key).filter(|alloc| !alloc.holds_resources());
            for id in finished.map(|alloc| alloc.id.clone()).collect_vec() {
                cluster.remove_alloc(&id);
            }
        });
        world.nomad.run_batch(&job.key, BATCH_NAME, BATCH_DURATION);
    }
}

fn batch_job(cluster: &Cluster) -> Option<Job> {
    let template = cluster.jobs.get(&JobKey::new(JobKey::DEFAULT_NAMESPACE, BATCH_TEMPLATE))?;
    let group = template.groups.first()?;
    let task = Task { name: BATCH_NAME.to_owned(), cpu: 200, memory: 512, ..group.tasks.first()?.clone() };
    let group = Group { name: BATCH_NAME.to_owned(), count: 1, tasks: vec![task], update: None, ..group.clone() };
    let key = JobKey::new(JobKey::DEFAULT_NAMESPACE, BATCH_NAME);
    Some(Job { key, kind: JobKind::Batch, groups: vec![group], ..Job::clone(template) })
}

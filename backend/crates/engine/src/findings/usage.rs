//! Finds usage readings that are impossible. Each reading costs a request, so a large cluster is polled in batches.

use std::iter::once;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Dimension, Node};
use plimsoll_cluster::usage::UsageMeter;
use plimsoll_cluster::usage::readings::{Probe, Readings};
use plimsoll_shared::domain::Reading;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

/// How many hosts and allocations are polled at the same time.
const MAX_PROBES_PER_BATCH: usize = 48;
/// How long a batch is polled before the next one starts.
const BATCH_INTERVAL: Duration = Duration::from_secs(30);

pub struct SuspectReading<'a> {
    pub node: &'a Node,
    /// The allocation that reported the reading. `None` if the host reported it.
    pub alloc: Option<&'a Alloc>,
    pub why: String,
}

/// Checks every stored reading, whichever page requested it.
pub fn suspect_readings<'a>(
    analysis: &'a Analysis,
    readings: &Readings,
    is_visible: &dyn Fn(&JobKey) -> bool,
) -> Vec<SuspectReading<'a>> {
    let cluster = analysis.cluster();
    let suspects = readings.iter().filter_map(|(probe, sample)| {
        let (node, alloc) = match probe {
            Probe::Host(id) => (id, None),
            Probe::Alloc(id) => cluster
                .alloc(id)
                .filter(|alloc| is_running(alloc) && is_visible(&alloc.key))
                .map(|alloc| (&alloc.node, Some(&**alloc)))?,
            Probe::Scores(_) => return None,
        };
        let host = readings.get(&Probe::Host(node.clone()));
        let node = cluster.nodes.get(node)?;
        // A host's total memory is known only from the host's own reading.
        let dimensions = [Dimension::Cpu].into_iter().chain(host.map(|_| Dimension::Memory));
        let mut checked = dimensions.map(|dimension| UsageMeter::new(node, dimension, host).read(Some(sample)));
        let why = checked.find(Reading::is_suspect)?.why()?.to_owned();
        Some(SuspectReading { node, alloc, why })
    });
    suspects.sorted_by_key(|suspect| (&suspect.node.name, suspect.alloc.map(|alloc| &alloc.name))).collect()
}

/// The probes of the current batch, plus those of the suspect readings, which stay polled.
pub fn probes_due(analysis: &Analysis, suspects: &[SuspectReading], now: Timestamp) -> Vec<Probe> {
    let cluster = analysis.cluster();
    // Count per node, to avoid visiting the allocations outside the current batch.
    let up = cluster.nodes.values().filter(|node| cluster.scheduling_status(node).is_up());
    let up = up.map(|node| (&**node, analysis.load(&node.id).allocs())).collect_vec();
    let batches = up.iter().map(|(_, allocs)| 1 + allocs.len()).sum::<usize>().div_ceil(MAX_PROBES_PER_BATCH);
    let batch = (now.since(Timestamp(0)).as_secs() / BATCH_INTERVAL.as_secs()) as usize % batches.max(1);
    let all =
        up.into_iter().flat_map(|(node, allocs)| once(None).chain(allocs.map(Some)).map(move |alloc| (node, alloc)));
    let due = all
        .skip(batch * MAX_PROBES_PER_BATCH)
        .take(MAX_PROBES_PER_BATCH)
        .map(|(node, alloc)| (node, alloc.map(|alloc| &**alloc).filter(|alloc| is_running(alloc))));
    let suspected = suspects.iter().take(MAX_PROBES_PER_BATCH).map(|suspect| (suspect.node, suspect.alloc));
    let probes = due.chain(suspected).flat_map(|(node, alloc)| {
        [Probe::Host(node.id.clone())].into_iter().chain(alloc.map(|alloc| Probe::Alloc(alloc.id.clone())))
    });
    probes.unique().collect()
}

fn is_running(alloc: &Alloc) -> bool {
    alloc.status == AllocStatus::Running
}

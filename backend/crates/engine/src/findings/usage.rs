//! Finds usage readings that are impossible. Each reading costs a request, so a large cluster is polled in batches.

use std::iter::once;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Dimension, Node};
use plimsoll_cluster::usage::Meter;
use plimsoll_cluster::usage::readings::{Probe, Readings};
use plimsoll_shared::domain::Reading;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

/// How many hosts and allocations are polled at the same time.
const AT_ONCE: usize = 48;
/// How long a batch is polled before the next one starts.
const TURN: Duration = Duration::from_secs(30);

pub struct Suspect<'a> {
    pub node: &'a Node,
    /// The allocation that reported the reading. `None` if the host reported it.
    pub alloc: Option<&'a Alloc>,
    pub why: String,
}

/// Checks every stored reading, whichever page requested it.
pub fn suspects<'a>(analysis: &'a Analysis, readings: &Readings, sees: &dyn Fn(&JobKey) -> bool) -> Vec<Suspect<'a>> {
    let cluster = analysis.cluster();
    let suspects = readings.iter().filter_map(|(probe, sample)| {
        let (node, alloc) = match probe {
            Probe::Host(id) => (id, None),
            Probe::Alloc(id) => {
                cluster.alloc(id).filter(|it| runs(it) && sees(&it.key)).map(|it| (&it.node, Some(&**it)))?
            }
            Probe::Scores(_) => return None,
        };
        let (host, node) = (readings.get(&Probe::Host(node.clone())), cluster.nodes.get(node)?);
        // A host's total memory is known only from the host's own reading.
        let dimensions = [Dimension::Cpu].into_iter().chain(host.map(|_| Dimension::Memory));
        let mut judged = dimensions.map(|dimension| Meter::new(node, dimension, host).read(Some(sample)));
        let why = judged.find(Reading::is_suspect)?.why()?.to_owned();
        Some(Suspect { node, alloc, why })
    });
    suspects.sorted_by_key(|suspect| (&suspect.node.name, suspect.alloc.map(|alloc| &alloc.name))).collect()
}

/// The probes of the current batch, plus those of the suspect readings, which stay polled.
pub fn rota(analysis: &Analysis, suspects: &[Suspect], now: Timestamp) -> Vec<Probe> {
    let cluster = analysis.cluster();
    // Count per node, to avoid visiting the allocations outside the current batch.
    let up = cluster.nodes.values().filter(|node| cluster.standing(node).is_up());
    let up = up.map(|node| (&**node, analysis.load(&node.id).allocs())).collect_vec();
    let turns = up.iter().map(|(_, allocs)| 1 + allocs.len()).sum::<usize>().div_ceil(AT_ONCE);
    let turn = (now.since(Timestamp(0)).as_secs() / TURN.as_secs()) as usize % turns.max(1);
    let all = up.into_iter().flat_map(|(node, allocs)| once(None).chain(allocs.map(Some)).map(move |it| (node, it)));
    let due = all.skip(turn * AT_ONCE).take(AT_ONCE).map(|(node, it)| (node, it.map(|it| &**it).filter(|it| runs(it))));
    let watched = suspects.iter().take(AT_ONCE).map(|suspect| (suspect.node, suspect.alloc));
    let probes = due.chain(watched).flat_map(|(node, alloc)| {
        [Probe::Host(node.id.clone())].into_iter().chain(alloc.map(|alloc| Probe::Alloc(alloc.id.clone())))
    });
    probes.unique().collect()
}

fn runs(alloc: &Alloc) -> bool {
    alloc.status == AllocStatus::Running
}

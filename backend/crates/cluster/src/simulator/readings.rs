//! Plausible readings for a simulated cluster: usage that drifts with time, and the scores of each placement.

use std::f64::consts::TAU;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::domain::Score;
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::time::Timestamp;

use crate::analysis::Analysis;
use crate::fit::{PlacementRequest, targeting_reasons};
use crate::model::{Alloc, AllocStatus, Node};
use crate::scoring::Scorer;
use crate::usage::readings::{AllocMetrics, MeasuredUsage, NodeScore, Probe, Sample};

/// What a host uses besides its allocations, in MHz and MB.
const SYSTEM_CPU: i64 = 180;
const SYSTEM_MEMORY: i64 = 380;
/// The share of its host's CPU that a spinning allocation drives the host to.
const SATURATED_SHARE: f64 = 0.97;
/// Nomad records the scores of this many nodes.
const MAX_RECORDED_SCORES: usize = 5;

/// The usage of a node and of its running allocations. The allocation `spinning` takes nearly all CPU that is left.
pub fn usage(analysis: &Analysis, node: &Node, spinning: Option<&AllocId>, now: Timestamp) -> Vec<(Probe, Sample)> {
    let running = analysis.load(&node.id).allocs().filter(|alloc| alloc.status == AllocStatus::Running);
    let mut allocs = running.map(|alloc| (&alloc.id, usual_usage(alloc, now))).collect_vec();
    let mut cpu = SYSTEM_CPU + allocs.iter().map(|(_, (cpu, _))| cpu).sum::<i64>();
    let memory = SYSTEM_MEMORY + allocs.iter().map(|(_, (_, memory))| memory).sum::<i64>();
    if let Some((_, (own_cpu, _))) = allocs.iter_mut().find(|(id, _)| Some(*id) == spinning) {
        let extra = ((node.total.cpu as f64 * SATURATED_SHARE) as i64 - cpu).max(0);
        *own_cpu += extra;
        cpu += extra;
    }
    let sample = |(cpu, memory), total| Sample::used(MeasuredUsage { cpu: Some(cpu), memory: Some(memory) }, total);
    let host = (Probe::Host(node.id.clone()), sample((cpu, memory), Some(node.total.memory)));
    allocs.into_iter().map(|(id, used)| (Probe::Alloc(id.clone()), sample(used, None))).chain([host]).collect()
}

/// An allocation's MHz and MB. Its job sets the level, and each allocation rises and falls around that.
fn usual_usage(alloc: &Alloc, now: Timestamp) -> (i64, i64) {
    let mut of_job = seeded_by(&alloc.key);
    let mut of_alloc = seeded_by(&alloc.id);
    let mut amount = |allocated: i64, levels: Range<f64>, swing: f64| {
        let level = levels.start + (levels.end - levels.start) * of_job.f64();
        let period_millis = f64::from(of_alloc.u32(90_000..300_000));
        let wave = (TAU * (now.0 as f64 / period_millis + of_alloc.f64())).sin();
        (allocated as f64 * level * (1.0 + swing * wave)) as i64
    };
    (amount(alloc.size.cpu, 0.2..0.85, 0.35), amount(alloc.size.memory, 0.45..0.8, 0.06))
}

/// The scores that Nomad could have recorded: the allocation's node, and a few nodes that would score no higher.
pub fn scores(analysis: &Analysis, alloc: &Alloc) -> Sample {
    Sample::Scores(Arc::new(metrics(analysis, alloc).unwrap_or_default()))
}

fn metrics(analysis: &Analysis, alloc: &Alloc) -> Option<AllocMetrics> {
    let cluster = analysis.cluster();
    let job = cluster.jobs.get(&alloc.key).filter(|job| !job.kind.is_per_node())?;
    let request = PlacementRequest::new(cluster, job, job.group(&alloc.group)?);
    let scorer = Scorer::new(cluster, &request, std::iter::empty(), None);
    let score = |node: &Node| {
        let load = analysis.load(&node.id).without(|other| other.id == alloc.id);
        let allocated = load.allocated() + alloc.size;
        let siblings = load.allocs().filter(|other| other.belongs_to(&alloc.key, &alloc.group)).count();
        let parts = Scorer::PART_NAMES.into_iter().zip(scorer.parts(node, node.allocatable(), allocated, siblings));
        NodeScore {
            node: node.id.clone(),
            score: Score(Some(scorer.score(node, node.allocatable(), allocated, siblings))),
            parts: parts.filter_map(|(name, part)| Some((name.to_owned(), Score(Some(part?))))).collect(),
        }
    };
    let chosen = score(cluster.nodes.get(&alloc.node)?);
    let others = cluster.nodes.values().filter(|node| node.id != alloc.node && targeting_reasons(job, node).is_empty());
    let mut others = others.collect_vec();
    seeded_by(&alloc.id).shuffle(&mut others);
    let fitting = others.into_iter().filter(|node| request.fit(node, analysis.load(&node.id)).is_empty());
    let lower = fitting.map(|node| score(node)).filter(|other| other.score.0 <= chosen.score.0);
    let mut nodes = lower.take(MAX_RECORDED_SCORES - 1).collect_vec();
    nodes.sort_by(|a, b| b.score.0.unwrap_or_default().total_cmp(&a.score.0.unwrap_or_default()));
    nodes.insert(0, chosen);
    Some(AllocMetrics { evaluated: nodes.len(), nodes, ..AllocMetrics::default() })
}

fn seeded_by(value: &impl Hash) -> fastrand::Rng {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish())
}

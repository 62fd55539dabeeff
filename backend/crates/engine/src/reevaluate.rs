//! Predicts what re-evaluating system jobs would do. An evaluation fills gaps, but it also resolves every other
//! difference between a job and its allocations, so it can stop allocations.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::Verdict;
use plimsoll_cluster::fit::{Ask, Load, Reason};
use plimsoll_cluster::model::{Job, Node, Unsound};
use plimsoll_cluster::side_effects::{fate, without_own, would_preempt};
use plimsoll_shared::domain::{Effect, EffectKind, Evaluation, JobEvaluation, State};
use plimsoll_shared::ids::JobKey;

/// Predicts the effects of evaluating `jobs` at the same time. Each job is checked both alone and together with the
/// allocations that the others would start.
pub fn forecast(analysis: &Analysis, jobs: &[&Job]) -> Evaluation {
    let cluster = analysis.cluster();
    let asks = jobs.iter().flat_map(|job| job.wanted_groups().map(|group| Ask::new(cluster, job, group))).collect_vec();
    let mut effects: Vec<(&JobKey, Effect)> = Vec::new();
    for node in cluster.nodes.values().sorted_by_key(|node| &node.name) {
        let load = analysis.load(&node.id);
        let effect = |kind| Effect { kind, node: node.name.clone(), node_id: node.id.clone() };
        for job in jobs {
            let copies = load.allocs().filter(|copy| copy.key == job.key && copy.wanted);
            effects
                .extend(copies.filter_map(|copy| fate(analysis, job, copy, node)).map(|kind| (&job.key, effect(kind))));
        }
        let wanted = asks.iter().filter(|ask| is_wanted(analysis, ask, node)).collect_vec();
        for (place, ask) in wanted.iter().enumerate() {
            let rivals =
                wanted.iter().enumerate().filter(|(other, rival)| *other != place && may_fit(rival, node, load));
            let crowded = rivals.fold(load.clone(), |load, (_, rival)| load.with(rival.placed(node, &load)));
            let preempts = [load, &crowded].into_iter().any(|load| would_preempt(analysis, ask, node, load));
            let is_update = load.allocs().any(|copy| copy.wanted && copy.is_copy_of(&ask.job.key, &ask.group.name));
            let starts = (!is_update && may_fit(ask, node, load)).then_some(EffectKind::Starts);
            effects
                .extend(preempts.then_some(EffectKind::Preempts).or(starts).map(|kind| (&ask.job.key, effect(kind))));
        }
    }
    let jobs = jobs.iter().map(|job| {
        let own = effects.iter().filter(|(key, _)| **key == job.key).map(|(_, effect)| effect.clone());
        JobEvaluation { key: job.key.clone(), version: job.version, effects: own.unique().collect() }
    });
    Evaluation { region: cluster.facts.region.clone(), jobs: jobs.collect() }
}

/// Whether an evaluation could close this gap.
pub fn could_close(analysis: &Analysis, job: &Job, node: &Node, verdict: &Verdict) -> bool {
    let by_force = || {
        let mut groups = verdict.unplaced_groups().filter_map(|name| job.group(name));
        groups.any(|group| {
            would_preempt(analysis, &Ask::new(analysis.cluster(), job, group), node, analysis.load(&node.id))
        })
    };
    verdict.fits_now() || (verdict.wants_room() && by_force())
}

/// Why a previewed re-evaluation is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("the request names no job; send the response of GET /api/v1/evaluation")]
    Empty,
    #[error("the preview is for the region {0}; preview it again in this region")]
    OtherRegion(String),
    #[error(transparent)]
    Unsound(#[from] Unsound),
    #[error("{0} has changed or stopped since the preview; preview it again")]
    Changed(JobKey),
    #[error("evaluating {job} now {} {}, which the preview did not show; preview it again", effect.kind.phrase(), effect.node)]
    Harm { job: JobKey, effect: Effect },
}

/// Checks that evaluating now would stop or preempt allocations only where the approved preview said it would.
pub fn check(approved: &Evaluation, analysis: &Analysis) -> Result<(), Objection> {
    let cluster = analysis.cluster();
    if approved.jobs.is_empty() {
        return Err(Objection::Empty);
    }
    if approved.region != cluster.facts.region {
        return Err(Objection::OtherRegion(approved.region.clone()));
    }
    cluster.soundness()?;
    let previews = approved.jobs.iter().unique_by(|seen| &seen.key).collect_vec();
    let jobs = previews.iter().map(|seen| {
        let same = analysis.system_jobs().find(|(job, _)| job.key == seen.key && job.version == seen.version);
        same.map(|(job, _)| job).ok_or_else(|| Objection::Changed(seen.key.clone()))
    });
    let forecast = forecast(analysis, &jobs.collect::<Result<Vec<_>, _>>()?);
    for (JobEvaluation { key, effects, .. }, seen) in forecast.jobs.into_iter().zip(previews) {
        if let Some(effect) = effects.into_iter().find(|effect| effect.kind.harms() && !seen.effects.contains(effect)) {
            return Err(Objection::Harm { job: key, effect });
        }
    }
    Ok(())
}

/// Whether Nomad would try to place the group on this node, because it is missing there or has a newer version.
fn is_wanted(analysis: &Analysis, ask: &Ask, node: &Node) -> bool {
    let verdict = analysis.coverage(&ask.job.key).and_then(|coverage| coverage.nodes(State::Missing).get(&node.id));
    let mut copies =
        analysis.load(&node.id).allocs().filter(|copy| copy.wanted && copy.is_copy_of(&ask.job.key, &ask.group.name));
    verdict.is_some_and(|verdict| verdict.unplaced_groups().contains(ask.group.name.as_str()))
        || copies.any(|copy| fate(analysis, ask.job, copy, node) == Some(EffectKind::Updates))
}

fn may_fit(ask: &Ask, node: &Node, load: &Load) -> bool {
    ask.fit(node, &without_own(ask, load)).iter().all(Reason::is_unknown)
}

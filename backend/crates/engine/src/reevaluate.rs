//! Predicts what re-evaluating system jobs would do. An evaluation fills gaps, but it also resolves every other
//! difference between a job and its allocations, so it can stop allocations.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::CoverageVerdict;
use plimsoll_cluster::fit::{Load, PlacementRequest, Reason};
use plimsoll_cluster::model::{Job, Node, NotPlannable};
use plimsoll_cluster::side_effects::{effect_on_alloc, load_without_own_allocs, would_preempt};
use plimsoll_shared::domain::{CoverageState, Effect, EffectKind, JobReevaluation, ReevaluationPreview};
use plimsoll_shared::ids::JobKey;

/// Predicts the effects of evaluating `jobs` at the same time. Each job is checked both alone and together with the
/// allocations that the others would start.
pub fn preview_reevaluation(analysis: &Analysis, jobs: &[&Job]) -> ReevaluationPreview {
    let cluster = analysis.cluster();
    let requests = jobs
        .iter()
        .flat_map(|job| job.active_groups().map(|group| PlacementRequest::new(cluster, job, group)))
        .collect_vec();
    let mut effects: Vec<(&JobKey, Effect)> = Vec::new();
    for node in cluster.nodes.values().sorted_by_key(|node| &node.name) {
        let load = analysis.load(&node.id);
        let effect = |kind| Effect { kind, node: node.name.clone(), node_id: node.id.clone() };
        for job in jobs {
            let allocs = load.allocs().filter(|alloc| alloc.key == job.key && alloc.desired_run);
            effects.extend(
                allocs
                    .filter_map(|alloc| effect_on_alloc(analysis, job, alloc, node))
                    .map(|kind| (&job.key, effect(kind))),
            );
        }
        let to_place = requests.iter().filter(|request| needs_placement(analysis, request, node)).collect_vec();
        for (index, request) in to_place.iter().enumerate() {
            let others = to_place
                .iter()
                .enumerate()
                .filter(|(other, other_request)| *other != index && may_fit(other_request, node, load));
            let load_with_others =
                others.fold(load.clone(), |load, (_, other_request)| load.with(other_request.new_alloc(node, &load)));
            let preempts =
                [load, &load_with_others].into_iter().any(|load| would_preempt(analysis, request, node, load));
            let is_update =
                load.allocs().any(|alloc| alloc.desired_run && alloc.belongs_to(&request.job.key, &request.group.name));
            let starts = (!is_update && may_fit(request, node, load)).then_some(EffectKind::Starts);
            let kind = if preempts { Some(EffectKind::Preempts) } else { starts };
            effects.extend(kind.map(|kind| (&request.job.key, effect(kind))));
        }
    }
    let jobs = jobs.iter().map(|job| {
        let own = effects.iter().filter(|(key, _)| **key == job.key).map(|(_, effect)| effect.clone());
        JobReevaluation { key: job.key.clone(), version: job.version, effects: own.unique().collect() }
    });
    ReevaluationPreview { region: cluster.region_info.region.clone(), jobs: jobs.collect() }
}

/// Whether an evaluation could close this gap.
pub fn could_close(analysis: &Analysis, job: &Job, node: &Node, verdict: &CoverageVerdict) -> bool {
    let fits_by_preempting = || {
        let mut groups = verdict.unplaced_groups().filter_map(|name| job.group(name));
        groups.any(|group| {
            would_preempt(
                analysis,
                &PlacementRequest::new(analysis.cluster(), job, group),
                node,
                analysis.load(&node.id),
            )
        })
    };
    verdict.fits_now() || (verdict.needs_capacity() && fits_by_preempting())
}

/// Why a previewed re-evaluation is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReevaluationError {
    #[error("the request names no job; send the response of GET /api/v1/evaluation")]
    Empty,
    #[error("the preview is for the region {0}; preview it again in this region")]
    OtherRegion(String),
    #[error(transparent)]
    Unplannable(#[from] NotPlannable),
    #[error("{0} has changed or stopped since the preview; preview it again")]
    Changed(JobKey),
    #[error("evaluating {job} now {} {}, which the preview did not show; preview it again", effect.kind.phrase(), effect.node)]
    Harm { job: JobKey, effect: Effect },
}

/// Checks that evaluating now would stop or preempt allocations only where the approved preview said it would.
pub fn check(approved: &ReevaluationPreview, analysis: &Analysis) -> Result<(), ReevaluationError> {
    let cluster = analysis.cluster();
    if approved.jobs.is_empty() {
        return Err(ReevaluationError::Empty);
    }
    if approved.region != cluster.region_info.region {
        return Err(ReevaluationError::OtherRegion(approved.region.clone()));
    }
    cluster.check_plannable()?;
    let previews = approved.jobs.iter().unique_by(|previewed| &previewed.key).collect_vec();
    let jobs = previews.iter().map(|previewed| {
        let same = analysis.system_jobs().find(|(job, _)| job.key == previewed.key && job.version == previewed.version);
        same.map(|(job, _)| job).ok_or_else(|| ReevaluationError::Changed(previewed.key.clone()))
    });
    let current = preview_reevaluation(analysis, &jobs.collect::<Result<Vec<_>, _>>()?);
    for (JobReevaluation { key, effects, .. }, previewed) in current.jobs.into_iter().zip(previews) {
        if let Some(effect) =
            effects.into_iter().find(|effect| effect.kind.is_disruptive() && !previewed.effects.contains(effect))
        {
            return Err(ReevaluationError::Harm { job: key, effect });
        }
    }
    Ok(())
}

/// Whether Nomad would try to place the group on this node, because it is missing there or has a newer version.
fn needs_placement(analysis: &Analysis, request: &PlacementRequest, node: &Node) -> bool {
    let verdict =
        analysis.coverage(&request.job.key).and_then(|coverage| coverage.nodes(CoverageState::Missing).get(&node.id));
    let mut allocs = analysis
        .load(&node.id)
        .allocs()
        .filter(|alloc| alloc.desired_run && alloc.belongs_to(&request.job.key, &request.group.name));
    verdict.is_some_and(|verdict| verdict.unplaced_groups().contains(request.group.name.as_str()))
        || allocs.any(|alloc| effect_on_alloc(analysis, request.job, alloc, node) == Some(EffectKind::Updates))
}

fn may_fit(request: &PlacementRequest, node: &Node, load: &Load) -> bool {
    request.fit(node, &load_without_own_allocs(request, load)).iter().all(Reason::is_unknown)
}

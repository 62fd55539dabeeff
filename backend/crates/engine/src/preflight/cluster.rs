//! Pre-flight checks of the cluster: drains, deployments, periodic launches, blocked moves and the Nomad version.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_cluster::acl::Token;
use plimsoll_cluster::model::{Cluster, Node, NomadRelease};
use plimsoll_cluster::periodic::{CronSchedule, MAX_MARGIN_BEFORE_LAUNCH, periodic_jobs};
use plimsoll_shared::domain::{Method, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::text;

use super::{MAX_NAMES, check};
use crate::plan::{Approved, BlockerCause, MoveBlocker, OnBlocked};

fn blockers(approved: &Approved) -> impl Iterator<Item = &MoveBlocker> + Clone {
    approved.moves().filter_map(|(_, check_result)| check_result?.as_ref().err())
}

/// A drain blocks the run if the node is in the plan, or runs allocations of a job that the plan moves.
pub fn drains(approved: &Approved, cluster: &Cluster) -> PreflightCheck {
    let moves = &approved.plan().moves;
    let nodes: HashSet<_> = moves.iter().flat_map(|planned| [&planned.from_id, &planned.to_id]).collect();
    let jobs: HashSet<_> = moves.iter().map(|planned| &planned.key).collect();
    let pools: HashSet<_> = nodes.iter().filter_map(|id| cluster.nodes.get(*id)).map(|node| &node.pool).collect();
    let is_in_the_way = |node: &Node| {
        nodes.contains(&node.id)
            || cluster.allocs_on(&node.id).any(|alloc| alloc.holds_resources() && jobs.contains(&alloc.key))
    };
    let draining = cluster.nodes.values().filter(|node| node.draining).sorted_by_key(|node| &node.name);
    let (blocking, others): (Vec<_>, Vec<_>) = draining.map(|node| &**node).partition(|node| is_in_the_way(node));
    let nearby = others.into_iter().filter(|node| pools.contains(&node.pool)).collect_vec();
    let describe = |nodes: &[&Node]| {
        let names = text::list(nodes.iter().map(|node| &node.name), MAX_NAMES);
        format!("{names} {} draining", text::singular_or_plural(nodes.len(), "is", "are"))
    };
    let (status, text) = if !blocking.is_empty() {
        (
            Status::Bad,
            format!("{}, which affects this plan. Wait for the drain to finish, then plan again.", describe(&blocking)),
        )
    } else if !nearby.is_empty() {
        (
            Status::Warning,
            format!("{}. The drained allocations may use capacity that this plan needs.", describe(&nearby)),
        )
    } else {
        (Status::Good, "No drain affects this plan.".to_owned())
    };
    check(PreflightTopic::Drains, status, text)
}

pub fn deployments(approved: &Approved) -> PreflightCheck {
    let of_cause = |cause| blockers(approved).find(|blocker| blocker.cause == cause);
    match (of_cause(BlockerCause::SideEffect), of_cause(BlockerCause::Deployment)) {
        (Some(MoveBlocker { reason, .. }), _) => {
            check(PreflightTopic::Deployments, Status::Bad, text::sentence(&reason.to_string()))
        }
        (_, Some(MoveBlocker { reason, .. })) => {
            check(PreflightTopic::Deployments, Status::Bad, format!("{reason}. Plan again after the deployment."))
        }
        _ if !approved.plan().uses(Method::StopFirst) => {
            check(PreflightTopic::Deployments, Status::Good, "No deployment affects this plan.")
        }
        _ => check(
            PreflightTopic::Deployments,
            Status::Good,
            "No deployment affects this plan, and fencing will restart nothing.",
        ),
    }
}

/// Checks the schedules of periodic sysbatch jobs. Returns no check if there are no such jobs.
pub fn launches(cluster: &Cluster) -> Vec<PreflightCheck> {
    let (known, unknown): (Vec<_>, Vec<_>) =
        periodic_jobs(cluster).partition(|(_, periodic)| CronSchedule::parse(periodic).is_some());
    let [known, unknown] = [known, unknown].map(|jobs| text::list(jobs.iter().map(|(job, _)| &job.key), MAX_NAMES));
    let known = (!known.is_empty()).then(|| {
        let text = format!(
            "A move waits if a launch of {known} is due within {}.",
            text::format_duration(MAX_MARGIN_BEFORE_LAUNCH)
        );
        check(PreflightTopic::Launches, Status::Good, text)
    });
    let unknown = (!unknown.is_empty()).then(|| {
        let text = format!("The schedule of {unknown} cannot be read. A launch during a fence skips the fenced nodes.");
        check(PreflightTopic::Launches, Status::Unknown, text)
    });
    known.into_iter().chain(unknown).collect()
}

pub fn moves(approved: &Approved) -> Vec<PreflightCheck> {
    let found = blockers(approved)
        .filter(|blocker| !matches!(blocker.cause, BlockerCause::Deployment | BlockerCause::SideEffect));
    let by_effect = found.into_group_map_by(|blocker| match (blocker.cause, blocker.action) {
        (BlockerCause::Stale, _) => (Status::Warning, "out of date, and will be skipped"),
        (_, OnBlocked::Skip) => (Status::Warning, "likely to be skipped"),
        (_, OnBlocked::Wait) => (Status::Warning, "blocked for now, and will wait"),
        (_, OnBlocked::Pause) => (Status::Bad, "not safe now (fix the cause, or plan again)"),
    });
    let checks = by_effect.into_iter().sorted_by_key(|(effect, _)| *effect).map(|((status, effect), found)| {
        let moves = text::count(found.len(), "move");
        let are = text::singular_or_plural(found.len(), "is", "are");
        let reasons = text::list(found.iter().map(|blocker| blocker.reason.to_string()).unique(), MAX_NAMES);
        check(PreflightTopic::Moves, status, format!("{moves} {are} {effect}: {reasons}."))
    });
    checks.pad_using(1, |_| check(PreflightTopic::Moves, Status::Good, "No move is out of date.")).collect()
}

/// Checks the servers' versions for known Nomad bugs and limits that affect a run.
pub fn nomad_versions(approved: &Approved, cluster: &Cluster, token: &Token) -> Vec<PreflightCheck> {
    let servers = &cluster.region_info.servers;
    let gaps = &approved.plan().gaps;
    let versions = text::list(servers, MAX_NAMES);
    let any_server =
        |has: fn(NomadRelease) -> bool| servers.iter().filter_map(|version| NomadRelease::parse(version)).any(has);
    let may_evaluate = gaps.iter().all(|gap| token.may_evaluate(&gap.key.namespace));
    let has_system_jobs = cluster.jobs.values().any(|job| job.has_coverage());
    let remarks = [
        (
            any_server(|release| !release.has_variable_locks()),
            Status::Bad,
            "Runs require Variable locks. Upgrade to Nomad 1.7 or later.",
        ),
        (
            servers.len() > 1,
            Status::Warning,
            "The servers run different versions, so placements are harder to predict.",
        ),
        (
            any_server(NomadRelease::skips_node_evaluations) && !gaps.is_empty() && !may_evaluate,
            Status::Warning,
            "This version may not notice freed capacity, and the token is missing evaluate-job to trigger an \
             evaluation.",
        ),
        (
            any_server(NomadRelease::skips_node_evaluations) && !gaps.is_empty() && may_evaluate,
            Status::Neutral,
            "This version may not notice freed capacity. If so, the run evaluates the system job on all nodes.",
        ),
        (
            any_server(NomadRelease::stops_outdated_allocs)
                && has_system_jobs
                && approved.plan().uses(Method::StopFirst),
            Status::Neutral,
            "Do not update a system job during the run. Nomad would stop its old version on fenced nodes.",
        ),
    ];
    let nomad = if servers.is_empty() { "this Nomad".to_owned() } else { format!("Nomad {versions}") };
    let found = remarks.into_iter().filter(|(applies, ..)| *applies);
    let found = found.map(|(_, status, text)| {
        check(PreflightTopic::Release, status, format!("{}: {text}", text::capitalised(&nomad)))
    });
    found
        .pad_using(1, |_| {
            check(PreflightTopic::Release, Status::Good, format!("No known bug in {nomad} affects this run."))
        })
        .collect()
}

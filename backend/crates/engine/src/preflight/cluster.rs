//! Pre-flight checks of the cluster: drains, deployments, periodic launches, blocked moves and the Nomad version.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_cluster::acl::Token;
use plimsoll_cluster::launches::{BEFORE, Schedule, periodic_jobs};
use plimsoll_cluster::model::{Cluster, Node, Release};
use plimsoll_shared::domain::{Check, Tone, Topic};
use plimsoll_shared::text;

use super::check;
use crate::plan::{Approved, Cause, Course, Hitch};

const NAMED: usize = 3;

fn hitches(approved: &Approved) -> impl Iterator<Item = &Hitch> + Clone {
    approved.moves().filter_map(|(_, verdict)| verdict?.as_ref().err())
}

/// A drain blocks the run if the node is in the plan, or runs allocations of a job that the plan moves.
pub fn drains(approved: &Approved, cluster: &Cluster) -> Check {
    let moves = &approved.plan().moves;
    let nodes: HashSet<_> = moves.iter().flat_map(|planned| [&planned.from_id, &planned.to_id]).collect();
    let jobs: HashSet<_> = moves.iter().map(|planned| &planned.key).collect();
    let pools: HashSet<_> = nodes.iter().filter_map(|id| cluster.nodes.get(*id)).map(|node| &node.pool).collect();
    let is_in_the_way = |node: &Node| {
        nodes.contains(&node.id) || cluster.allocs_on(&node.id).any(|it| it.holds_room() && jobs.contains(&it.key))
    };
    let draining = cluster.nodes.values().filter(|node| node.draining).sorted_by_key(|node| &node.name);
    let (blocking, others): (Vec<_>, Vec<_>) = draining.map(|node| &**node).partition(|node| is_in_the_way(node));
    let nearby = others.into_iter().filter(|node| pools.contains(&node.pool)).collect_vec();
    let named = |nodes: &[&Node]| {
        let names = text::list(nodes.iter().map(|node| &node.name), NAMED);
        format!("{names} {} draining", text::agree(nodes.len(), "is", "are"))
    };
    let (tone, text) = if !blocking.is_empty() {
        (
            Tone::Bad,
            format!("{}, which affects this plan. Wait for the drain to finish, then plan again.", named(&blocking)),
        )
    } else if !nearby.is_empty() {
        (Tone::Warning, format!("{}. The drained allocations may use capacity that this plan needs.", named(&nearby)))
    } else {
        (Tone::Good, "No drain affects this plan.".to_owned())
    };
    check(Topic::Drains, tone, text)
}

pub fn deployments(approved: &Approved) -> Check {
    let of_cause = |cause| hitches(approved).find(|hitch| hitch.cause == cause);
    match (of_cause(Cause::SideEffect), of_cause(Cause::Deployment)) {
        (Some(Hitch { why, .. }), _) => check(Topic::Deployments, Tone::Bad, text::sentence(why)),
        (_, Some(Hitch { why, .. })) => {
            check(Topic::Deployments, Tone::Bad, format!("{why}. Plan again after the deployment."))
        }
        _ => {
            check(Topic::Deployments, Tone::Good, "No deployment affects this plan, and fencing will restart nothing.")
        }
    }
}

/// Checks the schedules of periodic sysbatch jobs. Returns no check if there are no such jobs.
pub fn launches(cluster: &Cluster) -> Vec<Check> {
    let (known, unknown): (Vec<_>, Vec<_>) = periodic_jobs(cluster).partition(|(_, it)| Schedule::read(it).is_some());
    let [known, unknown] = [known, unknown].map(|jobs| text::list(jobs.iter().map(|(job, _)| &job.key), NAMED));
    let known = (!known.is_empty()).then(|| {
        let text = format!("A move waits if a launch of {known} is due within {}.", text::span(BEFORE));
        check(Topic::Launches, Tone::Good, text)
    });
    let unknown = (!unknown.is_empty()).then(|| {
        let text = format!("The schedule of {unknown} cannot be read. A launch during a fence skips the fenced nodes.");
        check(Topic::Launches, Tone::Unknown, text)
    });
    known.into_iter().chain(unknown).collect()
}

pub fn moves(approved: &Approved) -> Vec<Check> {
    let hitches = hitches(approved).filter(|hitch| !matches!(hitch.cause, Cause::Deployment | Cause::SideEffect));
    let fates = hitches.into_group_map_by(|hitch| match (hitch.cause, hitch.course) {
        (Cause::Stale, _) => (Tone::Warning, "out of date, and will be skipped"),
        (_, Course::Skip) => (Tone::Warning, "likely to be skipped"),
        (_, Course::Wait) => (Tone::Warning, "blocked for now, and will wait"),
        (_, Course::Pause) => (Tone::Bad, "not safe now (fix the cause, or plan again)"),
    });
    let checks = fates.into_iter().sorted_by_key(|(fate, _)| *fate).map(|((tone, fate), hitches)| {
        let (moves, are) = (text::count(hitches.len(), "move"), text::agree(hitches.len(), "is", "are"));
        let reasons = text::list(hitches.iter().map(|hitch| &hitch.why).unique(), NAMED);
        check(Topic::Moves, tone, format!("{moves} {are} {fate}: {reasons}."))
    });
    checks.pad_using(1, |_| check(Topic::Moves, Tone::Good, "No move is out of date.")).collect()
}

/// Checks the servers' versions for known Nomad bugs and limits that affect a run.
pub fn releases(approved: &Approved, cluster: &Cluster, token: &Token) -> Vec<Check> {
    let (servers, gaps) = (&cluster.facts.servers, &approved.plan().gaps);
    let versions = text::list(servers, NAMED);
    let any = |has: fn(Release) -> bool| servers.iter().filter_map(|version| Release::parse(version)).any(has);
    let may_evaluate = gaps.iter().all(|gap| token.may_evaluate(&gap.key.namespace));
    let has_system_jobs = cluster.jobs.values().any(|job| job.has_coverage());
    let remarks = [
        (
            any(|release| !release.locks_variables()),
            Tone::Bad,
            "Runs require Variable locks. Upgrade to Nomad 1.7 or later.",
        ),
        (servers.len() > 1, Tone::Warning, "The servers run different versions, so placements are harder to predict."),
        (
            any(Release::skips_node_evaluations) && !gaps.is_empty() && !may_evaluate,
            Tone::Warning,
            "This version may not notice freed capacity, and the token is missing evaluate-job to trigger an evaluation.",
        ),
        (
            any(Release::skips_node_evaluations) && !gaps.is_empty() && may_evaluate,
            Tone::Neutral,
            "This version may not notice freed capacity. If so, the run evaluates the system job on all nodes.",
        ),
        (
            any(Release::stops_outdated_copies) && has_system_jobs,
            Tone::Neutral,
            "Do not update a system job during the run. Nomad would stop its old version on fenced nodes.",
        ),
    ];
    let nomad = if servers.is_empty() { "this Nomad".to_owned() } else { format!("Nomad {versions}") };
    let found = remarks.into_iter().filter(|(applies, ..)| *applies);
    let found =
        found.map(|(_, tone, text)| check(Topic::Release, tone, format!("{}: {text}", text::capitalised(&nomad))));
    found
        .pad_using(1, |_| check(Topic::Release, Tone::Good, format!("No known bug in {nomad} affects this run.")))
        .collect()
}

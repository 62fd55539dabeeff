//! What in the cluster may be in a run's way.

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

/// A drain is in the way if it empties a node of the plan, or moves copies of one of its jobs.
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
        (Tone::Bad, format!("{}, which touches this plan. Wait for that to end, and plan again.", named(&blocking)))
    } else if !nearby.is_empty() {
        (Tone::Warning, format!("{}. That work may take room that the plan counts on.", named(&nearby)))
    } else {
        (Tone::Good, "No drain is in the way.".to_owned())
    };
    check(Topic::Drains, tone, text)
}

pub fn deployments(approved: &Approved) -> Check {
    let of_cause = |cause| hitches(approved).find(|hitch| hitch.cause == cause);
    match (of_cause(Cause::SideEffect), of_cause(Cause::Deployment)) {
        (Some(Hitch { why, .. }), _) => check(Topic::Deployments, Tone::Bad, text::sentence(why)),
        (_, Some(Hitch { why, .. })) => {
            check(Topic::Deployments, Tone::Bad, format!("{why}. Plan again once that is over."))
        }
        _ => {
            check(Topic::Deployments, Tone::Good, "No deployment is in the way, and lifting a fence restarts nothing.")
        }
    }
}

/// None without a periodic sysbatch job.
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
        (Cause::Stale, _) => (Tone::Warning, "stale, and will be skipped"),
        (_, Course::Skip) => (Tone::Warning, "likely to be skipped"),
        (_, Course::Wait) => (Tone::Warning, "held up for now, and will wait"),
        (_, Course::Pause) => (Tone::Bad, "not safe now; mend that, or plan again"),
    });
    let checks = fates.into_iter().sorted_by_key(|(fate, _)| *fate).map(|((tone, fate), hitches)| {
        let (moves, are) = (text::count(hitches.len(), "move"), text::agree(hitches.len(), "is", "are"));
        let reasons = text::list(hitches.iter().map(|hitch| &hitch.why).unique(), NAMED);
        check(Topic::Moves, tone, format!("{moves} {are} {fate}: {reasons}."))
    });
    checks.pad_using(1, |_| check(Topic::Moves, Tone::Good, "No move has gone stale.")).collect()
}

/// The faults of Nomad's that are known to bear on a run.
pub fn releases(approved: &Approved, cluster: &Cluster, token: &Token) -> Vec<Check> {
    let (servers, gaps) = (&cluster.facts.servers, &approved.plan().gaps);
    let versions = text::list(servers, NAMED);
    let any = |has: fn(Release) -> bool| servers.iter().filter_map(|version| Release::parse(version)).any(has);
    let may_evaluate = gaps.iter().all(|gap| token.may_evaluate(&gap.key.namespace));
    let has_system_jobs = cluster.jobs.values().any(|job| job.has_coverage());
    let remarks = [
        (any(|release| !release.locks_variables()), Tone::Bad, "Runs need the locks of Nomad 1.7 or later."),
        (servers.len() > 1, Tone::Warning, "The servers differ in version, so landings are less sure."),
        (
            any(Release::skips_node_evaluations) && !gaps.is_empty() && !may_evaluate,
            Tone::Warning,
            "It may not notice freed room by itself, and the token lacks evaluate-job to tell it.",
        ),
        (
            any(Release::skips_node_evaluations) && !gaps.is_empty() && may_evaluate,
            Tone::Neutral,
            "It may not notice freed room by itself. The run then evaluates the whole system job.",
        ),
        (
            any(Release::stops_outdated_copies) && has_system_jobs,
            Tone::Neutral,
            "It stops a system job's old version on a fenced node, so update none during the run.",
        ),
    ];
    let nomad = if servers.is_empty() { "this Nomad".to_owned() } else { format!("Nomad {versions}") };
    let found = remarks.into_iter().filter(|(applies, ..)| *applies);
    let found =
        found.map(|(_, tone, text)| check(Topic::Release, tone, format!("{}: {text}", text::capitalised(&nomad))));
    found
        .pad_using(1, |_| check(Topic::Release, Tone::Good, format!("No known fault of {nomad} bears on it.")))
        .collect()
}

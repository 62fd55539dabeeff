//! The events of findings, one for each job, node or pool that a finding is about.

use std::collections::{BTreeMap, BTreeSet};

use imbl::OrdMap;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::{Found, SETTLE_TIME};
use crate::findings::{RawFinding, expensive_findings, quick_findings};
use crate::history::event::{Detail, FindingTopic};
use crate::history::moment::FindingKey;
use crate::plan::MoveLimits;
use crate::state::RegionState;

pub(super) fn find(
    state: &RegionState,
    analysis: &Analysis,
    limits: &MoveLimits,
    reported: &mut OrdMap<FindingKey, Timestamp>,
    absent: &mut BTreeMap<FindingKey, Timestamp>,
    found: &mut Found,
) {
    let cluster = analysis.cluster();
    // With an unreadable object most checks do not run, which must not look as if their findings had cleared.
    if !cluster.region_info.unreadable.is_empty() {
        return;
    }
    let all = [quick_findings(state, analysis, &|_| true), expensive_findings(state, analysis, &|_| true, limits)];
    let current: BTreeSet<_> = all.iter().flatten().flat_map(|finding| keys(finding, cluster)).collect();
    absent.retain(|key, _| reported.contains_key(key) && !current.contains(key));
    for key in reported.clone().keys().filter(|key| !current.contains(key)) {
        if found.is_exact && state.now.since(*absent.entry(key.clone()).or_insert(state.now)) < SETTLE_TIME {
            continue;
        }
        let has_only_changed = match key.topic {
            FindingTopic::BelowCount => current.contains(&FindingKey { topic: FindingTopic::Down, ..key.clone() }),
            _ => false,
        };
        if !has_only_changed {
            found.push(key.job.as_ref(), key.node.as_deref(), Detail::FindingCleared(key.topic.clone()));
        }
        reported.remove(key);
    }
    for key in current {
        if !reported.contains_key(&key) {
            found.push(key.job.as_ref(), key.node.as_deref(), Detail::FindingAppeared(key.topic.clone()));
            reported.insert(key, state.now);
        }
    }
}

fn keys(finding: &RawFinding, cluster: &Cluster) -> Vec<FindingKey> {
    use FindingTopic as Topic;
    let of_region = |topic| FindingKey { topic, job: None, node: None };
    let of_job = |topic, job: &JobKey| {
        let root = cluster.jobs.get(job).map_or_else(|| job.clone(), |job| job.root_key());
        FindingKey { job: Some(root), ..of_region(topic) }
    };
    match finding {
        RawFinding::DegradedServices(all) => {
            let topic = |working| if working == 0 { Topic::Down } else { Topic::BelowCount };
            all.iter().map(|service| of_job(topic(service.working), &service.job.key)).collect()
        }
        RawFinding::LeftoverPins(all) => all.iter().map(|job| of_job(Topic::LeftoverPin, job)).collect(),
        RawFinding::FailedSysbatch(set) => {
            set.gaps.iter().map(|gap| of_job(Topic::SysbatchFailed, &gap.job.key)).collect()
        }
        RawFinding::NoMatchingNode(all) => all.iter().map(|job| of_job(Topic::NoMatchingNode, &job.key)).collect(),
        RawFinding::Preemption(all) => all.iter().map(|each| of_job(Topic::CannotPreempt, &each.job.key)).collect(),
        RawFinding::Stacking(all, _) => all.iter().map(|stack| of_job(Topic::Stacked, &stack.newest.key)).collect(),
        RawFinding::InOneDatacenter(all) => {
            all.iter().map(|group| of_job(Topic::InOneDatacenter, &group.job)).collect()
        }
        RawFinding::GroupsNotSpread(all) => all.iter().map(|each| of_job(Topic::GroupsNotSpread, &each.job)).collect(),
        RawFinding::Drifted(all) => all.iter().map(|each| of_job(Topic::Drifted, &each.alloc.key)).collect(),
        RawFinding::OffAffinity(all) => all.iter().map(|each| of_job(Topic::OffAffinity, &each.alloc.key)).collect(),
        RawFinding::OffSpread(all) => all.iter().map(|group| of_job(Topic::OffSpread, &group.job)).collect(),
        RawFinding::Blocked(all) => all.iter().map(|each| of_job(Topic::Blocked, &each.job.key)).collect(),
        RawFinding::IdleNodes(all) => all
            .iter()
            .map(|(node, _)| FindingKey { node: Some(node.name.clone()), ..of_region(Topic::IdleNode) })
            .collect(),
        RawFinding::Imbalance(nodes, _) => vec![of_region(Topic::Imbalance(nodes.pool.clone()))],
        RawFinding::Headroom(short) => {
            let pool = cluster.nodes.get(&short.node).map(|node| node.pool.clone());
            pool.map(|pool| of_region(Topic::NoHeadroom(pool))).into_iter().collect()
        }
        RawFinding::PoolOverrides(all) => {
            all.iter().map(|(pool, _)| of_region(Topic::PoolOverride((*pool).into()))).collect()
        }
        RawFinding::UnsupportedSettings(_) => vec![of_region(Topic::UnsupportedSettings)],
        // These have events of their own.
        RawFinding::Gaps(_) | RawFinding::Maintenance(..) | RawFinding::SchedulerPaused => Vec::new(),
        // Usage is measured only while a page shows it, so these would come and go with the viewers.
        RawFinding::SuspectReadings(_) | RawFinding::HotNodes(_) => Vec::new(),
    }
}

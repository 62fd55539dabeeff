//! The rules that decide whether a move can be made with `start-first`.
//!
//! A pin is a new version of the whole job. Nomad checks every allocation against it and judges each one's health
//! again, so most rules are about the job, and not only about the group that moves.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::{Alloc, Cluster, Group, GroupFeature, Job, MoveMeta, NomadRelease, Steering};
use plimsoll_shared::domain::{Consent, Method};

use super::risks::must_detach_first;
use super::{AllocIx, AllocRole, GroupIx, NodeIx, SearchState};
use crate::plan::obstacle::{Obstacle, StartFirstObstacle};

/// What keeps every group of a job from being moved with `start-first`. `plainly_fits` is a quick check that spares
/// most allocations the full placement check.
pub fn job_obstacle(
    analysis: &Analysis,
    job: &Job,
    plainly_fits: impl Fn(&Alloc) -> bool,
) -> Option<StartFirstObstacle> {
    let cluster = analysis.cluster();
    let any_group = |test: &dyn Fn(&Group) -> bool| job.active_groups().any(test);
    let live = || cluster.allocs_of(&job.key).filter(|alloc| alloc.is_live());
    Some(if any_group(&|group| group.update.is_none()) {
        StartFirstObstacle::NoDeployments
    } else if any_group(&|group| group.update.is_some_and(|update| update.manual_health)) {
        StartFirstObstacle::ManualHealth
    } else if any_group(&|group| group.has(GroupFeature::Multiregion)) {
        StartFirstObstacle::Multiregion
    } else if !job.stable {
        // If the pin failed, Nomad would revert to the newest stable version, which is older code.
        StartFirstObstacle::NotStable
    } else if live().any(|alloc| alloc.healthy.is_none()) {
        StartFirstObstacle::GroupStarting
    } else if any_group(&|group| cluster.healthy_count(&job.key, &group.name) != group.count)
        || live().any(|alloc| !alloc.is_healthy())
    {
        StartFirstObstacle::GroupDegraded
    } else if any_group(&|group| group.has(GroupFeature::InterpolatedChecks))
        && live().any(|alloc| !keeps_interpolating(cluster, alloc))
    {
        StartFirstObstacle::InterpolatedChecks
    } else if live().any(|alloc| !is_updated_in_place(analysis, job, alloc, plainly_fits(alloc))) {
        StartFirstObstacle::WouldRestart
    } else {
        return None;
    })
}

/// What keeps one group from being moved with `start-first`, if its job qualifies.
pub fn group_obstacle(cluster: &Cluster, job: &Job, group: &Group, meta: &MoveMeta) -> Option<StartFirstObstacle> {
    let owner_accepts_overlap = meta.start_first_only || meta.accepts.contains(&Consent::Overlap);
    let live = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live());
    Some(if group.volumes.iter().any(|volume| volume.per_alloc || must_detach_first(volume)) {
        StartFirstObstacle::ExclusiveVolume
    } else if group.has(GroupFeature::ForbidsOverlap) && !owner_accepts_overlap {
        StartFirstObstacle::ForbidsOverlap
    } else if !live.map(|alloc| alloc.index()).sorted_unstable().eq((0..group.count).map(Some)) {
        // A canary replaces the allocation with its name, so each name must be in use exactly once.
        StartFirstObstacle::IrregularIndexes
    } else {
        return None;
    })
}

fn keeps_interpolating(cluster: &Cluster, alloc: &Alloc) -> bool {
    let version = cluster.nodes.get(&alloc.node).and_then(|node| node.version());
    version.and_then(NomadRelease::parse).is_some_and(NomadRelease::interpolates_updated_checks)
}

/// Nomad updates an allocation in place only if it could still place it on its node. A rule that cannot be checked here
/// is left to the rehearsal with `job plan`.
fn is_updated_in_place(analysis: &Analysis, job: &Job, alloc: &Alloc, plainly_fits: bool) -> bool {
    let cluster = analysis.cluster();
    let (Some(node), Some(group)) = (cluster.nodes.get(&alloc.node), job.group(&alloc.group)) else { return false };
    let fits = || {
        let others = analysis.load(&node.id).without(|other| other.id == alloc.id);
        PlacementRequest::replacing(cluster, job, group, Some(&alloc.id))
            .fit(node, &others)
            .iter()
            .all(Reason::is_unknown)
    };
    alloc.job_version == Some(job.version) && cluster.scheduling_status(node).keeps_allocs() && (plainly_fits || fits())
}

impl SearchState<'_> {
    /// Whether the allocation is moved with `start-first`, at least to some nodes.
    pub fn may_start_first(&self, alloc: AllocIx) -> bool {
        self[alloc].methods.start_first.is_ok()
    }

    /// Why `start-first` cannot move the allocation, if that method was chosen and `obstacle` does not already say so.
    pub fn start_first_obstacle_beside(&self, alloc: AllocIx, obstacle: &Obstacle) -> Option<StartFirstObstacle> {
        let why = self[alloc].methods.start_first.err()?;
        (why != StartFirstObstacle::NotChosen && *obstacle != Obstacle::CannotStartFirst(why)).then_some(why)
    }

    /// The method for a move, with the moves so far applied. Fails if neither method can make it.
    pub fn method_for(&self, alloc: AllocIx, to: NodeIx) -> Result<Method, StartFirstObstacle> {
        match self.check_start_first(alloc, to) {
            Ok(()) => Ok(Method::StartFirst),
            Err(_) if self[alloc].methods.stop_first => Ok(Method::StopFirst),
            Err(obstacle) => Err(obstacle),
        }
    }

    pub fn check_start_first(&self, alloc: AllocIx, to: NodeIx) -> Result<(), StartFirstObstacle> {
        self[alloc].methods.start_first?;
        let group = self[alloc].group;
        let source = self[alloc].source;
        let has_arrived = |other: AllocIx| self[other].group == group && self[other].source != source;
        let is_always_steerable = self.release.updates_affinities_in_place();
        let others = || self.placed_allocs(group).filter(|(other, node)| *other != alloc && *node != source);
        if self[group].allocs().len() > 1 && self[source].allocs().any(has_arrived) {
            Err(StartFirstObstacle::NotLowestIndex)
        } else if self.breaks_distinct_during_overlap(alloc, to) {
            Err(StartFirstObstacle::DistinctProperty)
        } else if !is_always_steerable && self.steering(others().map(|(_, node)| node), &[to]).is_none() {
            Err(StartFirstObstacle::CannotSteer)
        } else {
            Ok(())
        }
    }

    /// The group's allocations, each with the node that it is on now.
    pub fn placed_allocs(&self, group: GroupIx) -> impl Iterator<Item = (AllocIx, NodeIx)> {
        let allocs = self[group].allocs().filter(|alloc| self[*alloc].role == AllocRole::ServiceOrBatch);
        allocs.filter_map(|alloc| Some((alloc, self[alloc].location?)))
    }

    /// How a pin can make Nomad put one canary on each destination for certain, if it can. `staying` has the node of
    /// each allocation that is not on a source.
    pub fn steering(&self, staying: impl Iterator<Item = NodeIx>, destinations: &[NodeIx]) -> Option<Steering> {
        let counts = staying.counts();
        let are_new_nodes =
            destinations.iter().all_unique() && destinations.iter().all(|node| !counts.contains_key(node));
        let count_on_each = if counts.is_empty() { Ok(&1) } else { counts.values().all_equal_value() };
        match count_on_each {
            _ if counts.keys().chain(destinations).all_equal() => Some(Steering::OnlyNode),
            // With a limit above one, two canaries could go to the same node.
            Ok(&count) if are_new_nodes && (count == 1 || destinations.len() == 1) => Some(Steering::Limit(count)),
            _ => (destinations.len() == 1 && self.release.updates_affinities_in_place()).then_some(Steering::Affinity),
        }
    }

    /// Whether a `distinct_property` limit is only kept once the old allocation has stopped.
    fn breaks_distinct_during_overlap(&self, alloc: AllocIx, to: NodeIx) -> bool {
        let group = self.group_of(alloc);
        let mut properties = group.distinct_limits.iter().filter_map(|rule| Some((rule, rule.property.as_ref()?)));
        properties.any(|(rule, (partition, limit))| {
            let value = partition.value(to);
            let counted = group.job_groups().filter(|other| rule.job_level || group.is_same_group(*other));
            let others = counted.flat_map(|other| self.placed_allocs(other)).filter(|(other, _)| *other != alloc);
            partition.value(self[alloc].source) == value
                && others.filter(|(_, node)| partition.value(*node) == value).count() + 1 >= *limit
        })
    }
}

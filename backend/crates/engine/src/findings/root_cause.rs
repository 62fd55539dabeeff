//! Works out what caused an imbalance or stacking, from node events and the history of allocations.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, Dimension, JobKind, Node};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use super::{Absence, AbsenceKind, SavedRecords};
use crate::plan::{ImbalancedNodes, Outlier, StackedGroup};
use crate::state::RegionState;

#[derive(Clone, Debug, PartialEq)]
pub enum ImbalanceCause {
    /// An underloaded node was absent. The number counts the allocations it lost that there is still a record of.
    NodeWasAbsent(Absence, usize),
    /// An overloaded node received most of its allocations while this many comparable nodes were absent.
    OthersWereAbsent(AbsenceKind, usize),
    /// Allocations have left an underloaded node, or have arrived on an overloaded one.
    Moved {
        how: MoveCause,
        jobs: Vec<JobKey>,
        allocs: usize,
        /// When the last of the allocations was replaced.
        at: Option<Timestamp>,
    },
    /// The placement rules of some jobs keep allocations on the node, or off it. The [`Outlier`] names those jobs.
    Constraints,
    Unknown,
}

/// Why an allocation left its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MoveCause {
    /// `nomad alloc stop`, or `nomad job restart -reschedule`.
    Manual,
    Run,
    /// The job was stopped or scaled down.
    JobStopped,
    NodeAbsent(AbsenceKind),
}

pub struct CauseFinder<'a> {
    /// The cluster, with the allocations that only the history still has.
    cluster: Cluster,
    collected: HashSet<&'a AllocId>,
    records: SavedRecords<'a>,
}

impl<'a> CauseFinder<'a> {
    pub fn new(state: &'a RegionState, cluster: &Cluster) -> Self {
        let mut with_collected = cluster.clone();
        let mut collected = HashSet::new();
        for alloc in state.evidence.allocs().filter(|alloc| cluster.alloc(&alloc.id).is_none()) {
            with_collected.put_alloc(alloc.clone());
            collected.insert(&alloc.id);
        }
        Self {
            cluster: with_collected,
            collected,
            records: SavedRecords::new(&state.evidence, &state.runs.values().map(|run| &**run).collect_vec()),
        }
    }

    /// Returns outliers with their causes, and never an empty list. Known causes come first, then the furthest nodes.
    pub fn imbalance_causes(&self, imbalanced: &ImbalancedNodes) -> Vec<(Outlier, ImbalanceCause)> {
        let allocs = imbalanced.service_allocs.iter().map(|alloc| &**alloc);
        let median = imbalanced.underloaded.first().and_then(|emptiest| median_by_age(allocs, emptiest.dimension));
        let explain = |outlier: &Outlier, past_event: Option<ImbalanceCause>| {
            let otherwise =
                if outlier.restricted_jobs.is_empty() { ImbalanceCause::Unknown } else { ImbalanceCause::Constraints };
            // If constraints also explain the load, blame past events only if allocations are known to have left.
            let has_evidence = |past_event: &ImbalanceCause| {
                matches!(past_event, ImbalanceCause::NodeWasAbsent(_, 1..) | ImbalanceCause::Moved { .. })
            };
            let past_event = past_event.filter(|past_event| {
                outlier.is_fixable() && (outlier.restricted_jobs.is_empty() || has_evidence(past_event))
            });
            (outlier.clone(), past_event.unwrap_or(otherwise))
        };
        let underloaded = imbalanced.underloaded.iter().map(|outlier| {
            explain(outlier, median.and_then(|median| self.underloaded_cause(outlier, imbalanced, median)))
        });
        let mut causes = underloaded.collect_vec();
        let is_known =
            |causes: &[(Outlier, ImbalanceCause)]| causes.iter().any(|(_, cause)| *cause != ImbalanceCause::Unknown);
        // What the underloaded nodes lost is now on the overloaded ones, so explaining both would repeat the cause.
        let constrained =
            imbalanced.overloaded.iter().filter(|outlier| !outlier.restricted_jobs.is_empty()).collect_vec();
        if !constrained.is_empty() {
            causes.retain(|(_, cause)| !matches!(cause, ImbalanceCause::Constraints | ImbalanceCause::Unknown));
            causes.extend(constrained.into_iter().map(|outlier| explain(outlier, None)));
        } else if !is_known(&causes) {
            let absences = imbalanced.nodes.iter().filter_map(|id| self.absences(id)).collect_vec();
            let overloaded = imbalanced
                .overloaded
                .iter()
                .map(|outlier| explain(outlier, self.overloaded_cause(outlier, &absences)))
                .collect_vec();
            if causes.is_empty() || is_known(&overloaded) {
                causes = overloaded;
            }
        }
        causes.sort_by_key(|(_, cause)| *cause == ImbalanceCause::Unknown);
        causes
    }

    /// Why the group was stacked: every node that could run it now was absent when its newest allocation was placed.
    pub fn stacking_cause(&self, stack: &StackedGroup) -> Option<AbsenceKind> {
        let kinds = stack.destinations.iter().map(|id| absence_during_placement(&self.absences(id)?, &stack.newest));
        kinds.collect::<Option<Vec<_>>>()?.into_iter().min()
    }

    /// Why a node is underloaded. An absence does not count if most allocations were placed after it ended.
    fn underloaded_cause(
        &self,
        outlier: &Outlier,
        imbalanced: &ImbalancedNodes,
        median: &Alloc,
    ) -> Option<ImbalanceCause> {
        let node = &outlier.node;
        let absences = self.absences(&outlier.node)?;
        let ended = || self.service_allocs(node).filter(|alloc| !alloc.is_live());
        let losses = |absence: &Absence| ended().filter(|old| self.was_displaced_by(absence, old)).count();
        let explains = |absence: &&Absence| {
            let has_survivor =
                || self.service_allocs(node).any(|alloc| alloc.is_live() && absence.start.is_after_placement_of(alloc));
            match absence.kind {
                AbsenceKind::Ineligible => absence.contains_placement_of(median),
                _ => absence.end.is_after_placement_of(median) && (losses(absence) > 0 || !has_survivor()),
            }
        };
        // Once the lost allocations are garbage-collected, only their replacements are left as evidence.
        let displaced_enough = |absence: &&Absence| {
            let displaced = imbalanced.service_allocs.iter().filter(|alloc| absence.may_have_displaced(alloc));
            matches!(absence.kind, AbsenceKind::New | AbsenceKind::Ineligible)
                || self.explains_imbalance(outlier, total_allocated(displaced.map(|alloc| &**alloc), outlier.dimension))
        };
        let latest_first = || absences.iter().rev().filter(explains);
        let absence =
            latest_first().find(|absence| losses(absence) > 0).or_else(|| latest_first().find(displaced_enough));
        let ended_since = ended().filter(|old| absence.is_none_or(|absence| !absence.end.is_after_placement_of(old)));
        let departures = ended_since.filter_map(|old| Some((self.move_cause(old, &absences)?, old)));
        let voluntary = departures.filter(|(how, _)| !matches!(how, MoveCause::NodeAbsent(_)));
        self.dominant_move_cause(outlier, voluntary)
            .or(absence.map(|absence| ImbalanceCause::NodeWasAbsent(*absence, losses(absence))))
    }

    /// Why a node is overloaded. `comparable_nodes` holds the absences of each comparable node.
    fn overloaded_cause(&self, outlier: &Outlier, comparable_nodes: &[Vec<Absence>]) -> Option<ImbalanceCause> {
        let median = median_by_age(self.service_allocs(&outlier.node), outlier.dimension)?;
        let absent =
            comparable_nodes.iter().filter_map(|absences| absence_during_placement(absences, median)).collect_vec();
        let most_common = absent.iter().counts().into_iter().max_by_key(|(kind, nodes)| (*nodes, **kind));
        let others_absent = most_common
            .filter(|_| 2 * absent.len() >= comparable_nodes.len())
            .map(|(kind, _)| ImbalanceCause::OthersWereAbsent(*kind, absent.len()));
        others_absent.or_else(|| {
            let live = self.service_allocs(&outlier.node).filter(|alloc| alloc.is_live());
            let replaced = live.filter_map(|alloc| self.cluster.predecessor(&alloc.id));
            self.dominant_move_cause(
                outlier,
                replaced.filter_map(|old| Some((self.move_cause(old, &self.absences(&old.node)?)?, &**old))),
            )
        })
    }

    /// Whether this amount of a resource is at least half of the node's distance from the average.
    fn explains_imbalance(&self, Outlier { node, dimension, share, mean, .. }: &Outlier, amount: i64) -> bool {
        let capacity = self.cluster.nodes.get(node).map(|node| node.capacity(*dimension));
        capacity.is_some_and(|capacity| 2.0 * amount as f64 >= (mean - share).abs() * capacity as f64)
    }

    /// The cause behind the largest share of these allocations, if that share explains the node's imbalance.
    fn dominant_move_cause<'m>(
        &self,
        outlier: &Outlier,
        departures: impl Iterator<Item = (MoveCause, &'m Alloc)>,
    ) -> Option<ImbalanceCause> {
        let departures = departures
            .into_group_map()
            .into_iter()
            .map(|(how, allocs)| (total_allocated(allocs.iter().copied(), outlier.dimension), how, allocs));
        let (amount, how, allocs) = departures.max_by_key(|(amount, how, _)| (*amount, *how))?;
        self.explains_imbalance(outlier, amount).then(|| ImbalanceCause::Moved {
            how,
            jobs: allocs.iter().map(|alloc| alloc.key.clone()).sorted().dedup().collect(),
            allocs: allocs.len(),
            at: allocs.iter().filter_map(|old| self.cluster.successor(old)?.created_at).max(),
        })
    }

    /// Why an allocation left its node, given that node's `absences`. `None` if its replacement is on the same node,
    /// or if it was replaced by an update or after a failure.
    fn move_cause(&self, old: &Alloc, absences: &[Absence]) -> Option<MoveCause> {
        let Some(next) = self.cluster.successor(old) else {
            let mut groups = self.cluster.jobs.get(&old.key).into_iter().flat_map(|job| job.active_groups());
            let count = groups.find(|group| group.name == old.group).map_or(0, |group| group.count);
            return (old.next.is_none() && old.index()? >= count).then_some(MoveCause::JobStopped);
        };
        // A drain and a manual stop mark an allocation in the same way. Only the node's events distinguish them.
        let was_not_drained =
            |node: &Node| node.is_schedulable() && self.records.has_all_events_since(node, next.create_index);
        match absences.iter().find(|absence| self.was_displaced_by(absence, old)) {
            _ if next.node == old.node => None,
            _ if self.records.has_moved(old) => Some(MoveCause::Run),
            Some(absence) => Some(MoveCause::NodeAbsent(absence.kind)),
            None => (old.migrating && was_not_drained(self.cluster.nodes.get(&old.node)?)).then_some(MoveCause::Manual),
        }
    }

    /// Whether the allocation was on the node when the absence began, and was replaced during the absence.
    fn was_displaced_by(&self, absence: &Absence, old: &Alloc) -> bool {
        absence.kind != AbsenceKind::Ineligible
            && absence.start.is_after_placement_of(old)
            && self.cluster.successor(old).is_some_and(|next| absence.may_have_displaced(next))
    }

    fn absences(&self, node: &NodeId) -> Option<Vec<Absence>> {
        self.cluster.nodes.get(node).map(|node| self.records.absences(&self.cluster, node))
    }

    fn service_allocs(&self, node: &NodeId) -> impl Iterator<Item = &Alloc> + use<'_, 'a> {
        let is_service = |alloc: &&Alloc| {
            self.collected.contains(&alloc.id)
                || self.cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::Service)
        };
        self.cluster.allocs_on(node).map(|alloc| &**alloc).filter(is_service)
    }
}

/// The kind of absence that a node was in when the allocation was placed, if any.
fn absence_during_placement(absences: &[Absence], alloc: &Alloc) -> Option<AbsenceKind> {
    absences.iter().find(|absence| absence.contains_placement_of(alloc)).map(|absence| absence.kind)
}

/// The median live allocation by age, weighted by size: half of the allocated resource is at least this old.
fn median_by_age<'a>(allocs: impl Iterator<Item = &'a Alloc>, dimension: Dimension) -> Option<&'a Alloc> {
    let live =
        allocs.filter(|alloc| alloc.is_live()).map(|alloc| (alloc.create_index, alloc.allocated(dimension), alloc));
    let by_age = live.sorted_unstable_by_key(|(index, ..)| *index).collect_vec();
    let mut remaining = by_age.iter().map(|(_, amount, _)| *amount).fold(0, i64::saturating_add) / 2;
    by_age.into_iter().find_map(|(_, amount, alloc)| {
        remaining = remaining.saturating_sub(amount);
        (remaining <= 0).then_some(alloc)
    })
}

fn total_allocated<'a>(allocs: impl Iterator<Item = &'a Alloc>, dimension: Dimension) -> i64 {
    allocs.map(|alloc| alloc.allocated(dimension)).fold(0, i64::saturating_add)
}

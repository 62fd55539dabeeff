//! How a fault came about, from node events, the lineage of allocations, and their order in time.

use std::time::Duration;

use itertools::Itertools;

use super::{Absence, AbsenceKind, Records};
use crate::model::{Alloc, Cluster, JobKind, Node};
use crate::names::JobKey;
use crate::plan::{Outlier, Stack, Uneven};
use crate::time::Timestamp;

/// A drain that is called off has marked some allocations already, and their replacements follow.
const AFTERMATH: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// With how many allocations it lost meanwhile, of those that Nomad still has.
    Away(Absence, usize),
    Left {
        how: Departure,
        jobs: Vec<JobKey>,
        allocs: usize,
        /// When the last was replaced.
        at: Option<Timestamp>,
    },
    /// By the jobs in [`Outlier::tied`].
    Constraints,
    Unknown,
}

/// How work has left a node that was in service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Departure {
    /// `nomad alloc stop`, or `nomad job restart -reschedule`.
    ByHand,
    ByARun,
    /// Its job was stopped or scaled down.
    Stopped,
}

/// The furthest node first. Never empty: a cause that is not known is one too.
pub fn of_imbalance(cluster: &Cluster, records: &Records, uneven: &Uneven) -> Vec<(Outlier, Origin)> {
    let explain = |outlier: &Outlier| {
        let node = cluster.nodes.get(&outlier.node).filter(|_| outlier.curable);
        let past = node.and_then(|node| Past { cluster, records, node }.origin(outlier, uneven));
        let otherwise = if outlier.tied.is_empty() { Origin::Unknown } else { Origin::Constraints };
        (outlier.clone(), past.unwrap_or(otherwise))
    };
    let (bound, free): (Vec<_>, Vec<_>) = uneven.hot.iter().partition(|outlier| !outlier.tied.is_empty());
    // What is bound to a hot node is missing from the cold ones, which is the same cause over again.
    let is_news =
        |(_, origin): &(Outlier, Origin)| bound.is_empty() || !matches!(origin, Origin::Constraints | Origin::Unknown);
    let cold = uneven.cold.iter().map(explain).filter(is_news);
    let cool = uneven.cool.iter().filter(|_| !free.is_empty()).map(explain).filter(|(_, it)| *it != Origin::Unknown);
    let bound = bound.iter().map(|outlier| (Outlier::clone(outlier), Origin::Constraints));
    let mut origins = cold.chain(cool).chain(bound).collect_vec();
    origins
        .extend(free.first().filter(|_| origins.is_empty()).map(|outlier| (Outlier::clone(outlier), Origin::Unknown)));
    origins.sort_by_key(|(_, origin)| *origin == Origin::Unknown);
    origins
}

/// Why no other node took a copy: when the last was placed, all that could now were away.
pub fn of_stack(cluster: &Cluster, records: &Records, stack: &Stack) -> Option<AbsenceKind> {
    let spans = |absence: &Absence| !absence.left.follows(&stack.newest) && absence.back.follows(&stack.newest);
    let kinds =
        stack.takers.iter().map(|id| Some(records.absences(cluster.nodes.get(id)?).into_iter().find(spans)?.kind));
    kinds.collect::<Option<Vec<_>>>()?.into_iter().min()
}

/// Of a node that holds too little.
struct Past<'a> {
    cluster: &'a Cluster,
    records: &'a Records<'a>,
    node: &'a Node,
}

impl Past<'_> {
    fn origin(&self, outlier: &Outlier, uneven: &Uneven) -> Option<Origin> {
        // Once most of the work has been placed anew, an absence before that explains nothing.
        let explains = |absence: &Absence| {
            let was_open_to_it = absence.kind == AbsenceKind::Ineligible && absence.left.follows(&uneven.median);
            absence.back.follows(&uneven.median)
                && !was_open_to_it
                && (self.losses(absence) > 0 || !self.has_outlasted(absence))
        };
        let absences = self.records.absences(self.node);
        let absence = absences.iter().rfind(|absence| explains(absence));
        self.departure(outlier, &absences, absence).or(absence.map(|it| Origin::Away(*it, self.losses(it))))
    }

    /// The way in which work has left since, if that makes up half of what the node lacks.
    fn departure(&self, outlier: &Outlier, absences: &[Absence], since: Option<&Absence>) -> Option<Origin> {
        let is_recent = |old: &&Alloc| since.is_none_or(|absence| !absence.back.follows(old));
        let gone = self.gone().filter(is_recent).filter(|old| !absences.iter().any(|absence| self.took(absence, old)));
        let ways = gone.filter_map(|old| Some((self.way_out(old)?, old))).into_group_map();
        let weight = |allocs: &[&Alloc]| allocs.iter().map(|alloc| alloc.holds(outlier.dimension) as f64).sum::<f64>();
        let (how, allocs) =
            ways.into_iter().max_by(|a, b| weight(&a.1).total_cmp(&weight(&b.1)).then(b.0.cmp(&a.0)))?;
        let lacks = (outlier.mean - outlier.share) * self.node.capacity(outlier.dimension) as f64;
        (2.0 * weight(&allocs) >= lacks).then(|| Origin::Left {
            how,
            jobs: allocs.iter().map(|alloc| alloc.key.clone()).sorted().dedup().collect(),
            allocs: allocs.len(),
            at: allocs.iter().filter_map(|old| self.successor(old)?.created_at).max(),
        })
    }

    fn way_out(&self, old: &Alloc) -> Option<Departure> {
        let Some(next) = self.successor(old) else {
            let job = self.cluster.jobs.get(&old.key)?;
            let count = job.wanted_groups().find(|group| group.name == old.group).map_or(0, |group| group.count);
            return (old.next.is_none() && old.index()? >= count).then_some(Departure::Stopped);
        };
        let how = if self.records.has_moved(old) { Departure::ByARun } else { Departure::ByHand };
        (old.migrating && next.node != old.node).then_some(how)
    }

    fn losses(&self, absence: &Absence) -> usize {
        self.gone().filter(|old| self.took(absence, old)).count()
    }

    /// The allocation was there when the absence began, and was replaced during it.
    fn took(&self, absence: &Absence, old: &Alloc) -> bool {
        let is_in_time = |next: &Alloc| {
            let lingers = absence.kind == AbsenceKind::Drained
                && next.created_at.is_some_and(|at| at < absence.back.at + AFTERMATH);
            absence.back.follows(next) || lingers
        };
        absence.kind != AbsenceKind::Ineligible
            && absence.left.follows(old)
            && self.successor(old).is_some_and(|next| !absence.left.follows(next) && is_in_time(next))
    }

    /// Some service has run there all through it.
    fn has_outlasted(&self, absence: &Absence) -> bool {
        absence.kind != AbsenceKind::Ineligible
            && self.services().any(|alloc| alloc.is_live() && absence.left.follows(alloc))
    }

    fn gone(&self) -> impl Iterator<Item = &Alloc> {
        self.services().filter(|alloc| !alloc.is_live())
    }

    fn services(&self) -> impl Iterator<Item = &Alloc> {
        let is_service =
            |alloc: &&Alloc| self.cluster.jobs.get(&alloc.key).is_some_and(|it| it.kind == JobKind::Service);
        self.cluster.allocs_on(&self.node.id).map(|alloc| &**alloc).filter(is_service)
    }

    fn successor(&self, old: &Alloc) -> Option<&Alloc> {
        self.cluster.alloc(old.next.as_ref()?).map(|next| &**next)
    }
}

//! Compares two moments: which nodes and jobs have changed, and by how much.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, JobKind, Resources};
use plimsoll_shared::api::pages::ComparePage;
use plimsoll_shared::api::{Allocated, ChangeReport, Headline, JobChange, JobFigures, NodeChange, NodeFigures};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text::{NaturalOrder, count, format_duration, number};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::CompareQuery;

use crate::past::{HistoryError, history_of, parse_past_time, state_at};
use crate::{Audience, Presenter};

/// Without `from`, the comparison goes back this far, or to the start of the recorded time.
const DEFAULT_AGE: Duration = Duration::from_hours(1);
const MAX_ROWS: usize = 200;

/// What is compared of one moment. It is small, so that two rebuilt clusters are never held at once.
struct Figures {
    nodes: BTreeMap<NodeId, (String, NodeFigures)>,
    /// Each job's figures, and for a service, how many of its allocations each node has.
    jobs: BTreeMap<JobKey, (JobFigures, BTreeMap<NodeId, usize>)>,
    is_complete: bool,
}

impl Presenter<'_> {
    pub fn changes(&self, query: &CompareQuery) -> Result<ChangeReport, HistoryError> {
        self.changes_in(self.compared_period(query)?, query)
    }

    fn changes_in(&self, Period { from, to }: Period, query: &CompareQuery) -> Result<ChangeReport, HistoryError> {
        let audience = self.audience.for_history();
        let figures_at = |at| -> Result<_, HistoryError> {
            let state = state_at(self.state, at)?;
            Ok(Figures::of(&state.analysis.unwrap_or_default(), at, &audience))
        };
        let before = figures_at(from)?;
        let after = if query.to.is_some() { figures_at(to)? } else { Figures::of(self.analysis, to, &audience) };
        let nodes = node_changes(&before, &after);
        let jobs = job_changes(&before, &after);
        let complete = before.is_complete && after.is_complete;
        let answer = headline(&nodes, &jobs, to.since(from), complete);
        Ok(ChangeReport { from, to, complete, answer, nodes, jobs })
    }

    pub(crate) fn compare_page(&self, query: &CompareQuery) -> ComparePage {
        let now = self.as_of();
        let compared = self.compared_period(query);
        let period = compared.clone().unwrap_or(Period { from: now - DEFAULT_AGE, to: now });
        match compared.and_then(|period| self.changes_in(period, query)) {
            Ok(mut report) => {
                let [changed_nodes, changed_jobs] = [report.nodes.len(), report.jobs.len()];
                report.nodes.truncate(MAX_ROWS);
                report.jobs.truncate(MAX_ROWS);
                ComparePage { answer: report.answer.clone(), period, report: Some(report), changed_nodes, changed_jobs }
            }
            Err(error) => {
                ComparePage { answer: error.headline(), period, report: None, changed_nodes: 0, changed_jobs: 0 }
            }
        }
    }

    fn compared_period(&self, CompareQuery { from, to }: &CompareQuery) -> Result<Period, HistoryError> {
        let time = |name, typed: &Option<String>| -> Result<Option<Timestamp>, _> {
            typed.as_deref().map(|typed| parse_past_time(name, typed, self.state.now)).transpose()
        };
        let to = time("to", to)?.unwrap_or(self.as_of());
        let from = match time("from", from)? {
            Some(from) => from,
            None => {
                let wanted = Period { from: to - DEFAULT_AGE, to };
                let recorded = history_of(self.state)?.periods()?.into_iter().find_map(|period| period.overlap(wanted));
                recorded.unwrap_or(wanted).from
            }
        };
        if from > to {
            return Err(HistoryError::InvalidParameter("from is later than to; swap them".to_owned()));
        }
        Ok(Period { from, to })
    }
}

impl Figures {
    fn of(analysis: &Analysis, at: Timestamp, audience: &Audience) -> Self {
        let cluster = analysis.cluster();
        let nodes = cluster.nodes.values().map(|node| {
            let gaps =
                analysis.gaps_on(&node.id).filter(|(job, gap)| audience.sees(&job.key) && !gap.is_starting(at)).count();
            let allocated = sum(cluster.allocs_on(&node.id));
            (
                node.id.clone(),
                (node.name.clone(), NodeFigures { status: cluster.scheduling_status(node), gaps, allocated }),
            )
        });
        let jobs = cluster.jobs.values().filter(|job| audience.sees(&job.key)).filter_map(|job| {
            let allocated = sum(cluster.allocs_of(&job.key));
            let hosts = cluster
                .allocs_of(&job.key)
                .filter(|alloc| alloc.holds_resources() && job.kind == JobKind::Service)
                .counts_by(|alloc| alloc.node.clone());
            let figures = (JobFigures { version: job.version, allocated }, hosts.into_iter().collect());
            (!job.stopped || allocated.allocations > 0).then(|| (job.key.clone(), figures))
        });
        Self { nodes: nodes.collect(), jobs: jobs.collect(), is_complete: cluster.is_complete() }
    }
}

fn sum<'a>(allocs: impl Iterator<Item = &'a Arc<Alloc>>) -> Allocated {
    let held = allocs.filter(|alloc| alloc.holds_resources());
    let (allocations, size) =
        held.fold((0, Resources::default()), |(count, size), alloc| (count + 1, size + alloc.size));
    Allocated { allocations, cpu: size.cpu, memory: size.memory }
}

fn memory_change(before: Option<Allocated>, after: Option<Allocated>) -> i64 {
    after.unwrap_or_default().memory.saturating_sub(before.unwrap_or_default().memory)
}

fn node_changes(before: &Figures, after: &Figures) -> Vec<NodeChange> {
    let changes = before.nodes.keys().merge(after.nodes.keys()).dedup().filter_map(|id| {
        let [old, new] = [before, after].map(|moment| moment.nodes.get(id));
        let name = new.or(old)?.0.clone();
        let [before, after] = [old, new].map(|node| node.map(|(_, figures)| *figures));
        (before != after).then(|| NodeChange { id: id.clone(), name, before, after })
    });
    let rank = |NodeChange { before, after, .. }: &NodeChange| {
        let [old, new] = [before, after].map(|figures| figures.map(|figures| (figures.status, figures.gaps)));
        let memory = memory_change(before.map(|it| it.allocated), after.map(|it| it.allocated));
        Reverse((old != new, memory.unsigned_abs()))
    };
    changes
        .sorted_by(|one, other| (rank(one), NaturalOrder(&one.name)).cmp(&(rank(other), NaturalOrder(&other.name))))
        .collect()
}

fn job_changes(before: &Figures, after: &Figures) -> Vec<JobChange> {
    let changes = before.jobs.keys().merge(after.jobs.keys()).dedup().filter_map(|key| {
        let [old, new] = [before, after].map(|moment| moment.jobs.get(key));
        let moved = old.zip(new).map_or(0, |((_, old), (_, new))| surplus(old, new).min(surplus(new, old)));
        let [before, after] = [old, new].map(|job| job.map(|(figures, _)| *figures));
        (before != after || moved > 0).then(|| JobChange { key: key.clone(), before, after, moved })
    });
    let rank = |JobChange { before, after, moved, .. }: &JobChange| {
        Reverse((memory_change(before.map(|it| it.allocated), after.map(|it| it.allocated)).unsigned_abs(), *moved))
    };
    changes.sorted_by_key(rank).collect()
}

/// How many allocations `one` has on nodes beyond those that `other` has there.
fn surplus(one: &BTreeMap<NodeId, usize>, other: &BTreeMap<NodeId, usize>) -> usize {
    one.iter().map(|(node, allocs)| allocs.saturating_sub(other.get(node).copied().unwrap_or(0))).sum()
}

fn headline(nodes: &[NodeChange], jobs: &[JobChange], duration: Duration, is_complete: bool) -> Headline {
    let duration = format_duration(duration);
    let changes =
        nodes.iter().map(|node| memory_change(node.before.map(|it| it.allocated), node.after.map(|it| it.allocated)));
    let memory = match changes.fold(0, i64::saturating_add) {
        0 => "The total of allocated memory is the same.".to_owned(),
        change => format!(
            "In total, {} MB {} memory is allocated.",
            number(change.saturating_abs()),
            if change > 0 { "more" } else { "less" }
        ),
    };
    let (headline, detail) = match (nodes.len(), jobs.len()) {
        (0, 0) => (
            format!("No node or job differs after {duration}"),
            "Something may have changed and changed back.".to_owned(),
        ),
        (nodes, jobs) => (format!("{} and {} changed in {duration}", count(nodes, "node"), count(jobs, "job")), memory),
    };
    match is_complete {
        true => Headline::new(Status::Neutral, headline, detail),
        false => {
            Headline::new(Status::Unknown, headline, "Nomad could be read only in part, so there may be more changes.")
        }
    }
}

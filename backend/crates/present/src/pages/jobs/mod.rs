//! The list of all jobs, `/jobs`: filtered, sorted, and summed up by namespace.

mod movable;
mod row;
mod table;

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_cluster::usage::UsageMeter;
use plimsoll_shared::api::pages::{JobRow, JobTotals, JobsPage, NamespaceRow};
use plimsoll_shared::api::{AllocUsage, Headline};
use plimsoll_shared::chart::Resource;
use plimsoll_shared::domain::{Reading, Status};
use plimsoll_shared::text::{self, NaturalOrder, count, number};
use plimsoll_shared::url::{JobColumn, JobOrder, JobsQuery};

use self::row::ListedJob;
pub(crate) use self::row::{is_current, launched_by};
pub use self::table::jobs_table;
use crate::{OutputSize, Presenter};

const DEFAULT_LIMIT: usize = 100;
/// Each measured allocation costs a request to Nomad, again and again.
const MAX_MEASURED_ALLOCS: usize = 1_000;

/// A job's row, and for each of its measured allocations, what that uses.
struct Entry<'a> {
    job: ListedJob<'a>,
    row: JobRow,
    usage: Option<Vec<AllocUsage>>,
}

impl Presenter<'_> {
    pub fn jobs_page(&self, query: &JobsQuery, size: OutputSize) -> JobsPage {
        let all = self.listed_jobs();
        let namespace_names = all.iter().map(|job| job.key.namespace.to_string()).dedup().collect();
        let namespace = query.namespace.as_deref().filter(|name| *name != "*");
        let filter = query.filter.iter().flat_map(|text| text.chars()).take(JobsQuery::MAX_FILTER_LENGTH);
        let filter = String::from_iter(filter).to_lowercase();
        let in_namespace = all.into_iter().filter(|job| namespace.is_none_or(|name| *job.key.namespace == *name));
        let entries = in_namespace.map(|job| Entry { row: self.job_row(&job), job, usage: None });
        let mut entries = entries.filter(|entry| matches_filter(&entry.row, &filter)).collect_vec();

        let order = query.order();
        let mut notes = Vec::from_iter(order.as_ref().err().map(|why| text::capitalised_sentence(why)));
        let order = order.unwrap_or_default();
        entries.sort_by(|a, b| compare(&a.row, &b.row, order));
        notes.extend(self.measure(&mut entries, order));
        entries.sort_by(|a, b| compare(&a.row, &b.row, order));

        let limit = match size {
            OutputSize::Complete => usize::MAX,
            OutputSize::Drawable => query
                .limit
                .as_ref()
                .and_then(|limit| limit.parse().ok())
                .unwrap_or(DEFAULT_LIMIT)
                .min(JobsQuery::MAX_LIMIT),
        };
        JobsPage {
            answer: self.jobs_headline(&entries, namespace.is_some() || !filter.trim().is_empty()),
            namespaces: namespace_rows(&entries),
            matches: entries.len(),
            jobs: entries.into_iter().take(limit).map(|entry| entry.row).collect(),
            namespace_names,
            notes,
            activity: None,
        }
    }

    /// Adds the use of as many jobs as the limit allows. Returns a note if some have none.
    fn measure(&self, entries: &mut [Entry], order: Option<JobOrder>) -> Option<String> {
        // The order by use is not known before measuring, so the jobs that were allocated the most go first.
        let (priority, which): (fn(&JobTotals) -> i64, _) = match order.map(|order| order.column) {
            Some(JobColumn::UsedMemory) => (|totals| totals.memory, "largest"),
            Some(JobColumn::UsedCpu) => (|totals| totals.cpu, "largest"),
            _ => (|_| 0, "first"),
        };
        let mut left = MAX_MEASURED_ALLOCS;
        for entry in entries.iter_mut().sorted_by_key(|entry| Reverse(priority(&entry.row.totals))) {
            let allocs = entry.job.allocs.iter().copied().filter(|alloc: &&Alloc| alloc.holds_resources());
            let Some(rest) = left.checked_sub(allocs.clone().count()) else { continue };
            left = rest;
            let usage = allocs.filter_map(|alloc| self.alloc_usage(alloc)).collect_vec();
            entry.row.totals.used = sum_usage(&usage);
            entry.usage = Some(usage);
        }
        let limit = number(MAX_MEASURED_ALLOCS as i64);
        if entries.iter().any(|entry| entry.usage.is_none()) {
            return Some(format!(
                "Use is measured for the {which} jobs, up to {limit} allocations. Filter to see others."
            ));
        }
        let readings = entries.iter().flat_map(|entry| entry.usage.iter().flatten()).map(|usage| &usage.memory);
        let problems = readings.filter_map(|reading| reading.why()).collect_vec();
        let (why, _) = problems.iter().counts().into_iter().max_by_key(|(why, count)| (*count, *why))?;
        Some(format!("No usable measurement for {}. {why}", text::alloc_count(problems.len())))
    }

    fn jobs_headline(&self, entries: &[Entry], is_filtered: bool) -> Headline {
        let running = entries.iter().map(|entry| entry.row.totals.running).sum();
        let headline = format!("{} with {}", count(entries.len(), "job"), count(running, "running allocation"));
        let troubled = entries.iter().filter(|entry| !entry.row.problems.is_empty()).map(|entry| &entry.row.key);
        let (status, headline, detail) = match text::list(troubled.sorted(), 3) {
            _ if entries.is_empty() && is_filtered => {
                (Status::Neutral, "No job matches".to_owned(), "Change the filter or the namespace.".to_owned())
            }
            _ if entries.is_empty() => (
                Status::Neutral,
                if self.audience.sees_all() { "There are no jobs" } else { "No jobs are visible to your token" }.into(),
                "Jobs appear here once they are registered.".to_owned(),
            ),
            jobs if jobs.is_empty() => {
                (Status::Neutral, headline, "Open a job to see which nodes it runs on.".to_owned())
            }
            jobs => (Status::Warning, headline, format!("Some allocations of {jobs} are not running normally.")),
        };
        Headline::new(self.downgrade_if_incomplete(status), headline, detail)
    }
}

/// Whether each word of the filter is in the row's text. A word with `-` in front must not be.
fn matches_filter(row: &JobRow, filter: &str) -> bool {
    let movable = row.movable.as_ref().map_or("", |movable| &movable.reason);
    let name = row.name.as_deref().unwrap_or_default();
    let text = [&row.id, name, &row.kind, &row.problems, movable];
    let contains = |word: &str| text.iter().any(|text| text.to_lowercase().contains(word));
    filter.split_whitespace().all(|word| match word.strip_prefix('-') {
        Some(excluded) => excluded.is_empty() || !contains(excluded),
        None => contains(word),
    })
}

/// Without an order, jobs with a problem come first. An unknown value is last in either direction.
fn compare(a: &JobRow, b: &JobRow, order: Option<JobOrder>) -> Ordering {
    let by_name = || {
        let [a, b] = [a, b].map(|row| (NaturalOrder(&row.key.namespace), NaturalOrder(&row.key.job)));
        a.cmp(&b)
    };
    let Some(JobOrder { column, is_descending }) = order else {
        return a.problems.is_empty().cmp(&b.problems.is_empty()).then_with(by_name);
    };
    let used = |row: &JobRow, resource: Resource| resource.used_by(row.totals.used.as_ref()?).amount();
    let figure = |row: &JobRow| match column {
        JobColumn::Name | JobColumn::Type => Some(0),
        JobColumn::Running => Some(row.totals.running as i64),
        JobColumn::Nodes => Some(row.nodes as i64),
        JobColumn::Zones => row.zones.map(|zones| zones as i64),
        JobColumn::Memory => Some(row.totals.memory),
        JobColumn::UsedMemory => used(row, Resource::Memory),
        JobColumn::Cpu => Some(row.totals.cpu),
        JobColumn::UsedCpu => used(row, Resource::Cpu),
        JobColumn::Movable => row.movable.as_ref().map(|movable| movable.verdict as i64),
    };
    let ascending = match column {
        JobColumn::Name => by_name(),
        JobColumn::Type => a.kind.cmp(&b.kind),
        _ => figure(a).cmp(&figure(b)),
    };
    let known_first = figure(a).is_none().cmp(&figure(b).is_none());
    known_first.then(if is_descending { ascending.reverse() } else { ascending }).then_with(by_name)
}

fn namespace_rows(entries: &[Entry]) -> Vec<NamespaceRow> {
    let by_namespace = entries.iter().into_group_map_by(|entry| &*entry.row.key.namespace);
    let row = |(name, entries): (&str, Vec<&Entry>)| {
        let totals = || entries.iter().map(|entry| &entry.row.totals);
        let usage = entries.iter().map(|entry| entry.usage.clone()).collect::<Option<Vec<_>>>();
        let totals = JobTotals {
            running: totals().map(|totals| totals.running).sum(),
            memory: totals().map(|totals| totals.memory).fold(0, i64::saturating_add),
            cpu: totals().map(|totals| totals.cpu).fold(0, i64::saturating_add),
            used: usage.and_then(|usage| sum_usage(&usage.concat())),
        };
        NamespaceRow { id: name.to_owned(), jobs: entries.len(), totals }
    };
    by_namespace.into_iter().sorted_by_key(|(name, _)| NaturalOrder(name)).map(row).collect()
}

/// `None` if nothing runs.
fn sum_usage(usage: &[AllocUsage]) -> Option<AllocUsage> {
    // On a busy cluster, some allocation always awaits its first reading. The sum is then a lower bound.
    let missing = Reading::Absent { why: String::new() };
    let sum = |dimension, resource: Resource| {
        let readings = usage.iter().map(|used| resource.used_by(used));
        let has_any = readings.clone().any(|reading| reading.trusted_amount().is_some());
        let readings = readings.map(|reading| if has_any && *reading == Reading::Awaited { &missing } else { reading });
        UsageMeter::without_node(dimension).sum(readings)
    };
    (!usage.is_empty()).then(|| AllocUsage {
        cpu: sum(Dimension::Cpu, Resource::Cpu),
        memory: sum(Dimension::Memory, Resource::Memory),
    })
}

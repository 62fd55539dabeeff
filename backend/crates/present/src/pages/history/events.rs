//! The list of events, as the API and `/history` give it, and which events an audience may see.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_engine::history::event::{Detail, Event, FindingTopic};
use plimsoll_engine::history::reader::{EventFilter, EventId};
use plimsoll_shared::api::pages::{EventRow, HistoryPage};
use plimsoll_shared::api::{self, EventList, GapLink, Headline, PageLink};
use plimsoll_shared::domain::{EventKind, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, count};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::{EventsQuery, PageRoute};
use strum::VariantArray;

use crate::past::{HistoryError, history_of, parse_time};
use crate::wording::events::{EventWording, tone};
use crate::{Audience, Presenter};

const DEFAULT_LIMIT: usize = 1_000;
const MAX_LIMIT: usize = 10_000;
const MAX_ROWS: usize = 100;
/// This many similar events in a row, each within a minute of the first, share one row.
const MIN_SIMILAR: usize = 4;
const SIMILAR_WINDOW: Duration = Duration::from_secs(60);

struct Listed {
    events: Vec<(EventId, Event)>,
    /// The value of `before` that lists the older events, if there are any.
    before: Option<EventId>,
}

pub(super) fn all_events() -> EventFilter {
    EventFilter {
        period: Period::ALL_TIME,
        kinds: EventKind::VARIANTS.iter().copied().collect(),
        namespace: None,
        jobs: Vec::new(),
        node: None,
        before: None,
        limit: DEFAULT_LIMIT,
    }
}

pub(super) fn events_of(job: &JobKey) -> EventFilter {
    EventFilter { namespace: Some(job.namespace.to_string()), jobs: vec![job.job.to_string()], ..all_events() }
}

impl Presenter<'_> {
    /// Lists no event after `until`.
    pub fn events(&self, query: &EventsQuery, until: Option<Timestamp>) -> Result<EventList, HistoryError> {
        let Listed { events, before } = self.query_events(query, until)?;
        let audience = self.audience.for_history();
        let events = events.iter().map(|(id, event)| self.describe_history_event(&audience, *id, event)).collect();
        Ok(EventList { events, before: before.map(|id| id.to_string()) })
    }

    pub(crate) fn history_page(&self, query: &EventsQuery) -> Result<HistoryPage, HistoryError> {
        let Listed { events, mut before } =
            self.query_events(query, Some(self.state.now).filter(|_| self.is_past()))?;
        // A list of one kind of event is where a row of similar events leads.
        let merges = !matches!(&query.kind[..], [kind] if kind.contains('_'));
        let mut rows = self.event_rows(&events, merges.then_some(query)).take(MAX_ROWS + 1).collect_vec();
        if let Some((first_left_out, _)) = rows.get(MAX_ROWS) {
            before = Some(first_left_out + 1);
            rows.truncate(MAX_ROWS);
        }
        let is_filtered = EventsQuery { before: None, limit: None, ..query.clone() } != EventsQuery::default();
        let (headline, detail) = match (rows.is_empty(), is_filtered) {
            (true, true) => {
                ("No event matches", "A job or a node needs its full name. Remove a filter, or choose other times.")
            }
            (true, false) => {
                ("Nothing has happened yet", "Gaps, drains, deployments and runs appear here as they happen.")
            }
            (false, _) => {
                ("What has changed", "The newest event is first. Choose a time to see the cluster as it was.")
            }
        };
        Ok(HistoryPage {
            answer: Headline::new(Status::Neutral, headline, detail),
            rows: rows.into_iter().map(|(_, row)| row).collect(),
            before: before.map(|id| id.to_string()),
        })
    }

    fn query_events(&self, query: &EventsQuery, until: Option<Timestamp>) -> Result<Listed, HistoryError> {
        let mut filter = parse_filter(query)?;
        filter.period.to = until.map_or(filter.period.to, |until| until.min(filter.period.to));
        filter.node = filter.node.map(|typed| self.node_name_in_events(&typed));
        let limit = filter.limit;
        let is_of_job = |event: &Event| match (&query.job, &event.job) {
            (Some(typed), Some(key)) => key.matches_name(&key.job, typed.trim()),
            _ => true,
        };
        let mut events = self.visible_events_where(EventFilter { limit: limit + 1, ..filter }, is_of_job)?;
        let has_more = events.drain(limit.min(events.len())..).next().is_some();
        let before = events.last().filter(|_| has_more).map(|(id, _)| *id);
        Ok(Listed { events, before })
    }

    /// An event has its node's name. A node that has left can only be asked for by that.
    pub(super) fn node_name_in_events(&self, typed: &str) -> String {
        self.cluster().nodes_named(typed).first().map_or(typed, |node| &node.name).to_owned()
    }

    pub(super) fn visible_events(&self, filter: EventFilter) -> Result<Vec<(EventId, Event)>, HistoryError> {
        self.visible_events_where(filter, |_| true)
    }

    /// The only way to the history's events, so that every list hides the same.
    pub(super) fn visible_events_where(
        &self,
        filter: EventFilter,
        is_wanted: impl Fn(&Event) -> bool,
    ) -> Result<Vec<(EventId, Event)>, HistoryError> {
        let audience = self.audience.for_history();
        Ok(history_of(self.state)?.events(&filter, &|event| may_see(&audience, event) && is_wanted(event))?)
    }

    /// Each row with the ID of its newest event. With `query`, similar events share a row that links to them.
    pub(super) fn event_rows<'e>(
        &'e self,
        mut events: &'e [(EventId, Event)],
        query: Option<&'e EventsQuery>,
    ) -> impl Iterator<Item = (EventId, EventRow)> {
        let audience = self.audience.for_history();
        std::iter::from_fn(move || {
            let (id, first) = events.first()?;
            let similar = events.iter().take_while(|(_, other)| is_similar(first, other)).count();
            let query = query.filter(|_| similar >= MIN_SIMILAR);
            let (merged, rest) = events.split_at(if query.is_some() { similar } else { 1 });
            events = rest;
            let event = self.describe_history_event(&audience, *id, first);
            let similar = query.map(|query| self.link_to_similar(query, merged));
            Some((*id, EventRow { id: event.id.clone(), event, similar }))
        })
    }

    fn link_to_similar(&self, query: &EventsQuery, events: &[(EventId, Event)]) -> PageLink {
        let time = |event: Option<&(_, Event)>| event.map(|(_, event)| event.at.rfc3339_millis());
        let kind = events.iter().take(1).map(|(_, event)| event.detail.kind().into_str().to_owned()).collect();
        let query =
            EventsQuery { from: time(events.last()), to: time(events.first()), kind, before: None, ..query.clone() };
        self.page_link(&count(events.len() - 1, "similar event"), PageRoute::History(query))
    }

    fn describe_history_event(&self, audience: &Audience, id: EventId, event: &Event) -> api::Event {
        let sentence = EventWording { audience, today: event.at }.sentence(event);
        api::Event {
            id: id.to_string(),
            at: event.at,
            exact: event.is_exact,
            kind: event.detail.kind(),
            tone: tone(&event.detail),
            namespace: event.job.as_ref().map(|key| key.namespace.to_string()),
            job: event.job.as_ref().map(|key| key.job.to_string()),
            node: event.node.clone(),
            message: sentence.text,
            spans: sentence.spans,
            link: self.event_link(event),
        }
    }

    pub(super) fn event_link(&self, event: &Event) -> Option<PageLink> {
        let (label, route, is_kept) = match &event.detail {
            Detail::RunStarted { id, .. }
            | Detail::RunPaused { id, .. }
            | Detail::RunResumed { id }
            | Detail::RunEnded { id, .. } => {
                ("See the run", PageRoute::Run(id.clone()), self.state.runs.contains_key(id))
            }
            Detail::MaintenanceStarted { id, .. }
            | Detail::MaintenancePaused { id, .. }
            | Detail::MaintenanceResumed { id }
            | Detail::MaintenanceEnded { id, .. } => {
                ("See the maintenance", PageRoute::Maintenance(id.clone()), self.state.maintenances.contains_key(id))
            }
            _ => ("See the gap", gap_link(event)?.into(), true),
        };
        // Nomad keeps only the latest journals. The history has the others as they were.
        Some(if is_kept { self.page_link(label, route) } else { self.page_link_at(label, route, event.at) })
    }
}

pub(super) fn gap_link(event: &Event) -> Option<GapLink> {
    Some(GapLink { key: event.job.clone()?, node: event.node.clone()?, opened_at: event.gap_opened_at()? })
}

/// An event needs what the page that shows the same in the present needs.
fn may_see(audience: &Audience, event: &Event) -> bool {
    let reads = audience.reads;
    let may_read = match &event.detail {
        Detail::RunStarted { .. } | Detail::RunPaused { .. } | Detail::RunResumed { .. } | Detail::RunEnded { .. } => {
            reads.runs
        }
        Detail::SchedulerChanged { .. } => reads.scheduler,
        Detail::FindingAppeared(topic) | Detail::FindingCleared(topic) => match topic {
            FindingTopic::CannotPreempt | FindingTopic::UnsupportedSettings | FindingTopic::Imbalance(_) => {
                reads.scheduler
            }
            FindingTopic::PoolOverride(_) => reads.scheduler && reads.pools,
            _ => true,
        },
        _ => true,
    };
    reads.nodes && may_read && event.job.as_ref().is_none_or(|job| audience.sees(job))
}

/// Whether two events say the same of different nodes, or have the same finding.
fn is_similar(newer: &Event, older: &Event) -> bool {
    let has_same_subject = match newer.detail {
        Detail::FindingAppeared(_) | Detail::FindingCleared(_) => newer.detail == older.detail,
        _ => newer.job == older.job && newer.node.is_some(),
    };
    newer.detail.kind() == older.detail.kind() && has_same_subject && newer.at.since(older.at) <= SIMILAR_WINDOW
}

fn parse_filter(query: &EventsQuery) -> Result<EventFilter, HistoryError> {
    let EventsQuery { from, to, kind, namespace, job, node, before, limit } = query;
    let invalid = HistoryError::InvalidParameter;
    let time = |name, typed: &Option<String>| typed.as_deref().map(|typed| parse_time(name, typed)).transpose();
    let all = all_events();
    let period =
        Period { from: time("from", from)?.unwrap_or(all.period.from), to: time("to", to)?.unwrap_or(all.period.to) };
    if period.from > period.to {
        return Err(invalid("from is later than to; swap them".to_owned()));
    }
    let limit = limit.as_ref().map_or(Some(DEFAULT_LIMIT), |limit| limit.trim().parse().ok());
    let before = before.as_ref().map(|before| before.trim().parse());
    // A job's ID may contain a slash, so the text may or may not start with a namespace.
    let job = job.as_deref().map(str::trim);
    let jobs = job.into_iter().chain(job.and_then(|job| Some(job.split_once('/')?.1)));
    Ok(EventFilter {
        period,
        kinds: Some(parse_kinds(kind)?).filter(|kinds| !kinds.is_empty()).unwrap_or(all.kinds),
        namespace: namespace.as_deref().map(str::trim).filter(|namespace| *namespace != "*").map(str::to_owned),
        jobs: jobs.map(str::to_owned).collect(),
        node: node.as_ref().map(|node| node.trim().to_owned()),
        before: before.transpose().map_err(|_| invalid("before is not the ID of an event; remove it".to_owned()))?,
        limit: limit
            .filter(|limit| (1..=MAX_LIMIT).contains(limit))
            .ok_or_else(|| invalid(format!("limit must be a number from 1 to {MAX_LIMIT}")))?,
    })
}

fn parse_kinds(lists: &[String]) -> Result<BTreeSet<EventKind>, HistoryError> {
    let mut kinds = BTreeSet::new();
    for typed in lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|typed| !typed.is_empty()) {
        let name = typed.to_lowercase().replace('-', "_");
        let all = EventKind::VARIANTS.iter().copied();
        let named = all.clone().filter(|kind| name == kind.into_str() || name == kind.topic()).collect_vec();
        if named.is_empty() {
            let topics = text::list(all.map(EventKind::topic).dedup(), usize::MAX);
            let shown = text::printable(typed);
            return Err(HistoryError::InvalidParameter(format!(
                "kind has “{shown}”, which is neither a kind of event, such as gap_opened, nor one of {topics}"
            )));
        }
        kinds.extend(named);
    }
    Ok(kinds)
}

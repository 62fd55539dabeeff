//! The history on a job's or a node's page: its latest events, and a strip of its gaps.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_engine::history::reader::EventFilter;
use plimsoll_shared::api::pages::{GapSpan, SubjectHistory};
use plimsoll_shared::domain::EventKind;
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::{EventsQuery, PageRoute};

use super::events::{all_events, events_of, gap_link};
use crate::Presenter;
use crate::past::{history_of, unknown_periods};

const MAX_EVENTS: usize = 100;
const MAX_ROWS: usize = 20;
const MAX_GAP_EVENTS: usize = 400;
/// The strip spans at least this long, if the history does.
const MIN_STRIP_LENGTH: Duration = Duration::from_hours(24);

impl Presenter<'_> {
    /// `None` for a page of neither a job nor a node, and if there is no history to read.
    pub(crate) fn subject_history(&self, route: &PageRoute) -> Option<SubjectHistory> {
        let now = self.state.now;
        let until = if self.is_past() { now } else { Timestamp(i64::MAX) };
        let (filter, query) = match route {
            _ if !self.audience.reads.nodes => return None,
            PageRoute::Job(key) | PageRoute::JobCoverage(key) => {
                (events_of(key), EventsQuery { job: Some(key.path()), ..EventsQuery::default() })
            }
            PageRoute::Node(input) => {
                let node = Some(self.node_name_in_events(input));
                (EventFilter { node: node.clone(), ..all_events() }, EventsQuery { node, ..EventsQuery::default() })
            }
            _ => return None,
        };
        let filter = EventFilter { period: Period { to: until, ..Period::ALL_TIME }, limit: MAX_EVENTS, ..filter };
        let periods = history_of(self.state).ok()?.periods().ok()?;
        let events = self.visible_events(filter.clone()).ok()?;
        let (gaps, complete_since) = self.gap_spans(filter)?;
        let oldest_gap = gaps.iter().map(|span| span.gap.opened_at).min().unwrap_or(now);
        let from = complete_since.unwrap_or(oldest_gap.min(now - MIN_STRIP_LENGTH));
        // Whole minutes keep the view from changing each time that it is computed.
        let period =
            Period { from: Timestamp(from.0 - from.0.rem_euclid(60_000)).max(periods.first()?.from), to: until };
        Some(SubjectHistory {
            rows: self.event_rows(&events, Some(&query)).take(MAX_ROWS).map(|(_, row)| row).collect(),
            all_events: self.page_link("All events", PageRoute::History(query.clone())),
            from: period.from,
            unknown: unknown_periods(&periods, period, self.state),
            gaps,
        })
    }

    /// The latest gaps, oldest first. If there are too many, also the time since which they are all listed.
    fn gap_spans(&self, filter: EventFilter) -> Option<(Vec<GapSpan>, Option<Timestamp>)> {
        let kinds = [EventKind::GapOpened, EventKind::GapClosed].into();
        let events = self.visible_events(EventFilter { kinds, limit: MAX_GAP_EVENTS, ..filter }).ok()?;
        let spans = events.iter().filter_map(|(_, event)| {
            let closed_at = event.gap_ended_at();
            Some(GapSpan { gap: gap_link(event)?, closed_at })
        });
        // A gap's closing is newer than its opening, so it comes first.
        let spans = spans.unique_by(|GapSpan { gap, .. }| (gap.key.clone(), gap.node.clone(), gap.opened_at.0));
        let complete_since = events.last().filter(|_| events.len() == MAX_GAP_EVENTS).map(|(_, oldest)| oldest.at);
        Some((spans.sorted_by_key(|span| span.gap.opened_at).collect(), complete_since))
    }
}

//! The story of one gap: when it opened and why, what happened around it, and who closed it.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_engine::events::ARRIVAL_WINDOW;
use plimsoll_engine::history::event::{Detail, Event, GapCauses, GapEnding};
use plimsoll_engine::history::reader::EventFilter;
use plimsoll_shared::api::pages::{GapPage, GapSpan, GapStep};
use plimsoll_shared::api::{GapLink, Headline, PageLink, Sentence};
use plimsoll_shared::domain::{EventKind, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, format_duration};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::{CompareQuery, EventsQuery, PageRoute};

use super::events::{all_events, events_of};
use crate::Presenter;
use crate::past::{HistoryError, history_of, parse_time, unknown_periods};
use crate::wording::events::{EventWording, tone};

/// Two replicas see a gap open at slightly different times, and a link from one must work on the other.
const MAX_TIME_DIFFERENCE: Duration = Duration::from_secs(30);
/// How long after Nomad has made a change Plimsoll may learn of it.
const MAX_EVENT_DELAY: Duration = Duration::from_secs(1);
/// How many other events of the node and of the jobs involved are shown around the opening, and before the closing.
const MAX_RELATED_EVENTS: usize = 8;

/// The events of one gap, oldest first. There is at least one.
struct Story {
    gap: GapLink,
    events: Vec<Event>,
}

impl Story {
    fn causes(&self) -> impl Iterator<Item = &GapCauses> {
        self.events.iter().filter_map(|event| match &event.detail {
            Detail::GapOpened { causes, .. } | Detail::GapChanged { causes, .. } => Some(causes),
            _ => None,
        })
    }

    fn since(&self) -> Timestamp {
        let since = self.events.iter().find_map(|event| match event.detail {
            Detail::GapOpened { since, .. } | Detail::GapClosed { since, .. } => Some(since),
            _ => None,
        });
        since.unwrap_or(self.gap.opened_at)
    }

    fn ended_at(&self) -> Option<Timestamp> {
        self.events.last()?.gap_ended_at()
    }

    fn ending(&self) -> Option<(&Event, &GapEnding)> {
        let last = self.events.last()?;
        if let Detail::GapClosed { ending, .. } = &last.detail { Some((last, ending)) } else { None }
    }
}

impl Presenter<'_> {
    pub(crate) fn gap_page(&self, job: &JobKey, node: &str, opened: Option<&str>) -> Result<GapPage, Headline> {
        let page = || -> Result<_, HistoryError> {
            let opened = opened.map(|typed| parse_time("opened", typed)).transpose()?;
            self.find_story(job, node, opened)?.map(|story| self.tell(&story)).transpose()
        };
        page().map_err(|error| error.headline())?.ok_or_else(|| {
            let detail = "It may be older than the history, or its job may not be visible to this token.";
            Headline::new(Status::Unknown, format!("There is no record of this gap of {job} on {node}"), detail)
        })
    }

    /// Finds the gap that opened nearest to a time, or else the one that was open then. Without a time, the latest.
    fn find_story(&self, job: &JobKey, node: &str, time: Option<Timestamp>) -> Result<Option<Story>, HistoryError> {
        let filter = EventFilter {
            kinds: [EventKind::GapOpened, EventKind::GapChanged, EventKind::GapClosed].into(),
            node: Some(node.to_owned()),
            ..events_of(job)
        };
        let period =
            Period { to: time.map_or(Period::ALL_TIME.to, |time| time + MAX_TIME_DIFFERENCE), ..Period::ALL_TIME };
        let openings = self.visible_events(EventFilter { period, limit: 10, ..filter.clone() })?;
        let openings = openings.iter().filter_map(|(_, event)| event.gap_opened_at()).collect_vec();
        let distance = |opened_at: &Timestamp| time.map(|time| time.since(*opened_at).max(opened_at.since(time)));
        // If the opening is older than the history, the closing still has its time.
        let Some(opened_at) = openings.into_iter().min_by_key(distance).or(time) else { return Ok(None) };

        let period = Period { from: opened_at, ..Period::ALL_TIME };
        let events = self
            .visible_events_where(EventFilter { period, ..filter }, |event| event.gap_opened_at() == Some(opened_at))?;
        let events = events.into_iter().rev().map(|(_, event)| event).collect_vec();
        let story = Story { gap: GapLink { key: job.clone(), node: node.to_owned(), opened_at }, events };
        let had_closed =
            story.ending().zip(time).is_some_and(|((closed, _), time)| time.since(closed.at) > MAX_TIME_DIFFERENCE);
        Ok(Some(story).filter(|story| !story.events.is_empty() && !had_closed))
    }

    fn tell(&self, story: &Story) -> Result<GapPage, HistoryError> {
        let audience = self.audience.for_history();
        let wording = EventWording { audience: &audience, today: story.gap.opened_at };
        let closed_at = story.ended_at();
        let period = Period { from: story.since(), to: closed_at.unwrap_or(self.state.now) };
        let related = self.related_events(story)?;
        let related_step = |event| GapStep { link: self.event_link(event), ..step(event, wording.sentence(event)) };
        let steps = related.iter().map(related_step).chain(own_steps(story, &related, &wording));
        let steps = steps.sorted_by_key(|step| step.at).collect();
        let unknown = unknown_periods(&history_of(self.state)?.periods()?, period, self.state);
        Ok(GapPage {
            answer: headline(story, &wording, self.is_still_missing(&story.gap)),
            span: GapSpan { gap: story.gap.clone(), closed_at },
            steps,
            notes: notes(story, &wording, &unknown),
            links: self.story_links(story, closed_at),
        })
    }

    fn is_still_missing(&self, GapLink { key, node, .. }: &GapLink) -> bool {
        let nodes = self.cluster().nodes_named(node);
        nodes.iter().any(|node| self.analysis.gaps_on(&node.id).any(|(job, _)| job.key == *key))
    }

    /// What happened to the node, to the job, to the jobs that came and went, and to the runs before and at its end.
    fn related_events(&self, story: &Story) -> Result<Vec<Event>, HistoryError> {
        let fix =
            story.ending().and_then(|(_, ending)| if let GapEnding::Started(fix) = ending { Some(fix) } else { None });
        let arrived = story.causes().flat_map(|causes| &causes.arrivals).map(|arrival| &arrival.job);
        let left = fix.iter().flat_map(|fix| &fix.departures).map(|departure| &departure.job);
        let jobs = arrived.chain(left).chain([&story.gap.key]).collect_vec();
        let run = fix.and_then(|fix| fix.run.as_ref()).map(|(id, _)| id);
        let is_related = |event: &Event| match (event.detail.kind().topic(), &event.detail) {
            ("node", _) => event.node.as_ref() == Some(&story.gap.node),
            ("job", _) => event.job.as_ref().is_some_and(|job| jobs.contains(&job)),
            (_, Detail::RunStarted { id, .. }) => Some(id) == run || event.at <= story.gap.opened_at,
            (topic, _) => topic == "scheduler",
        };
        let before = |from: Timestamp, to| Period { from: from - ARRIVAL_WINDOW, to };
        let windows = [before(story.since(), story.gap.opened_at)].into_iter();
        let mut related = Vec::new();
        for period in windows.chain(story.events.iter().skip(1).map(|event| before(event.at, event.at))) {
            related.extend(
                self.visible_events_where(
                    EventFilter { period, limit: MAX_RELATED_EVENTS, ..all_events() },
                    is_related,
                )?,
            );
        }
        let in_order = related.into_iter().sorted_by_key(|(id, _)| *id).dedup_by(|(one, _), (other, _)| one == other);
        Ok(in_order.map(|(_, event)| event).collect())
    }

    fn story_links(&self, story: &Story, closed_at: Option<Timestamp>) -> Vec<PageLink> {
        let GapLink { key, node, opened_at } = story.gap.clone();
        let compare = |label, from: Timestamp, to: Timestamp| {
            let query = CompareQuery { from: Some(from.rfc3339_millis()), to: Some(to.rfc3339_millis()) };
            self.page_link(label, PageRoute::Compare(query))
        };
        let first_change = story.causes().take(1).flat_map(|causes| &causes.arrivals).map(|arrival| arrival.at).min();
        let before = first_change.map_or(story.since(), |at| at.min(story.since())) - Duration::from_secs(5);
        let was_seen_opening = story.events.first().is_some_and(|first| first.is_exact && first.at == opened_at);
        let every_gap = EventsQuery {
            kind: vec!["gap".to_owned()],
            job: Some(key.path()),
            node: Some(node.clone()),
            ..EventsQuery::default()
        };
        let links = [
            closed_at.is_none().then(|| self.page_link("What to do now", PageRoute::JobCoverage(key.clone()))),
            Some(self.page_link_at("The node when the gap opened", PageRoute::Node(node), opened_at)),
            Some(self.page_link_at("Every reason at that time", PageRoute::JobCoverage(key), opened_at)),
            was_seen_opening.then(|| compare("What changed just before", before, opened_at)),
            closed_at.map(|closed_at| compare("What changed until it closed", opened_at, closed_at)),
            Some(self.page_link("Its other gaps on this node", PageRoute::History(every_gap))),
        ];
        links.into_iter().flatten().collect()
    }
}

fn step(event: &Event, sentence: Sentence) -> GapStep {
    GapStep { at: event.at, exact: event.is_exact, tone: tone(&event.detail), sentence, link: None }
}

fn own_steps(story: &Story, related: &[Event], wording: &EventWording) -> Vec<GapStep> {
    let plain = |at, sentence| GapStep { at, exact: true, tone: Status::Neutral, sentence, link: None };
    let mut steps = Vec::new();
    for event in &story.events {
        match &event.detail {
            Detail::GapOpened { causes, .. } | Detail::GapChanged { causes, .. } => {
                for arrival in &causes.arrivals {
                    // Nomad's clock dates an arrival. It still came after its job was deployed, and before the gap.
                    let deployed = related.iter().find(|other| {
                        let is_of_job = other.job.as_ref() == Some(&arrival.job) && other.is_exact;
                        is_of_job && other.at > arrival.at && other.at.since(arrival.at) < MAX_EVENT_DELAY
                    });
                    let at = deployed.map_or(arrival.at, |deployed| deployed.at).min(event.at);
                    let sentence = wording.arrival(arrival, causes).and(".");
                    steps.push(GapStep { tone: Status::Warning, ..plain(at, sentence) });
                }
                steps.push(step(event, wording.gap_reasons(event, causes)));
            }
            Detail::GapClosed { ending, ended_at, .. } => {
                if let GapEnding::Started(fix) = ending {
                    let causes = story.causes().last();
                    steps.extend(fix.departures.iter().map(|left| GapStep {
                        exact: left.is_exact,
                        ..plain(left.at, wording.departure(left, causes))
                    }));
                }
                // A story has the ending at its own time, which can be before the event.
                let ended = Event { at: *ended_at, ..event.clone() };
                steps.push(step(&ended, wording.sentence(&ended)));
            }
            _ => {}
        }
    }
    steps.into_iter().unique_by(|step| (step.at.0, step.sentence.text.clone())).collect()
}

fn headline(story: &Story, wording: &EventWording, is_still_missing: bool) -> Headline {
    let GapLink { key, node, .. } = &story.gap;
    let labels = story.causes().map(|causes| wording.reason_labels(causes)).join(", and later ");
    let why = if labels.is_empty() { String::new() } else { text::sentence(&format!("Cause: {labels}")) };
    match story.ending().zip(story.ended_at()) {
        Some(((_, ending), ended_at)) => {
            let is_exact = story.events.iter().all(|event| event.is_exact);
            let duration = format_duration(ended_at.since(story.since()));
            let headline =
                format!("{key} was missing from {node} for {}{duration}", if is_exact { "" } else { "about " });
            Headline::new(
                Status::Neutral,
                headline,
                format!("{why} How it ended: {}", wording.why_ended(ending).text).trim(),
            )
        }
        None if is_still_missing => Headline::new(Status::Bad, format!("{key} is missing from {node}"), why),
        None => {
            let detail = format!("{why} It counts as closed once that has lasted for a minute.");
            Headline::new(Status::Busy, format!("The gap of {key} on {node} seems to have ended"), detail.trim())
        }
    }
}

/// What the story leaves open.
fn notes(story: &Story, wording: &EventWording, unknown: &[Period]) -> Vec<String> {
    let opening = story.events.first().filter(|first| first.at == story.gap.opened_at);
    let is_short = |causes: &GapCauses| causes.reasons.iter().any(|reason| reason.shortage.is_some());
    let has_no_arrival = story.causes().any(is_short) && story.causes().all(|causes| causes.arrivals.is_empty());
    let is_fixer_unknown = story.ending().is_some_and(|(_, ending)| match ending {
        GapEnding::Started(fix) => wording.fixed_by(fix) == [None, None],
        _ => false,
    });
    let unknown_time = unknown.iter().map(|period| period.length()).reduce(|sum, length| sum + length);
    let notes = [
        opening.is_none().then(|| "The gap opened before the history starts.".to_owned()),
        opening
            .filter(|opening| !opening.is_exact)
            .map(|_| "Plimsoll did not see the gap open, so it may be older.".to_owned()),
        (story.gap.opened_at.since(story.since()) > MAX_TIME_DIFFERENCE).then(|| {
            let earlier = format_duration(story.gap.opened_at.since(story.since()));
            format!("The job had been missing for {earlier} before this counted as a gap.")
        }),
        has_no_arrival.then(|| {
            format!("Nothing that ran on the node had been placed in the {} before.", format_duration(ARRIVAL_WINDOW))
        }),
        unknown_time.map(|time| format!("Nothing was recorded for {} of this time.", format_duration(time))),
        is_fixer_unknown.then(|| {
            "Nomad does not record who changes a job or a node. Only what is done through Plimsoll has a name."
                .to_owned()
        }),
    ];
    notes.into_iter().flatten().collect()
}

//! The activity feed: recent placements, stops and drains, as sentences.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, NodeEvent, Passage};
use plimsoll_engine::history::activity::{Entry, Subject};
use plimsoll_shared::api::{Activity, Destination, Happening, Span};
use plimsoll_shared::domain::{HappeningKind, Tone};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text;

use super::cells::status;
use crate::Presenter;

/// How many events a page shows.
const SHOWN: usize = 60;
/// This many consecutive events that differ only in their node are merged into one line, called a burst.
const BURST: usize = 4;

impl<'a> Presenter<'a> {
    /// The events of `job`, or of all jobs, on the nodes that `concerns` accepts by ID and name.
    /// A replacement also counts for the node of the allocation that it replaces.
    pub(crate) fn activity(&self, job: Option<&JobKey>, concerns: impl Fn(&NodeId, &str) -> bool) -> Activity {
        let is_wanted = |entry: &&Entry| {
            let is_here = concerns(&entry.node, &entry.node_name);
            let Subject::Alloc(alloc) = &entry.subject else {
                return is_here && job.is_none() && self.audience.reads.nodes;
            };
            let came_from_here = || {
                let previous = self.predecessor(alloc).filter(|_| entry.kind == HappeningKind::Placed);
                previous.is_some_and(|it| concerns(&it.node, self.cluster().node_name(&it.node)))
            };
            self.audience.sees(&alloc.key) && job.is_none_or(|job| *job == alloc.key) && (is_here || came_from_here())
        };
        let log = &self.situation.activity;
        let runs = log.entries().filter(is_wanted).chunk_by(|entry| self.likeness(entry).ok_or(entry.number));
        let happenings = runs.into_iter().flat_map(|(_, run)| match run.collect_vec() {
            run if run.len() >= BURST => vec![self.burst(&run)],
            run => run.into_iter().map(|entry| self.happening(entry)).collect(),
        });
        Activity { happenings: happenings.take(SHOWN).collect(), watched_since: log.since }
    }

    /// Entries with equal keys may be merged. `None` for an entry that needs its own line, such as either half of a move.
    fn likeness<'e>(&self, entry: &'e Entry) -> Option<(HappeningKind, Option<&'e JobKey>)> {
        match &entry.subject {
            Subject::Drain(_) => None,
            Subject::Node => Some((entry.kind, None)),
            Subject::Alloc(alloc) => {
                let has_relative = match entry.kind {
                    HappeningKind::Placed => self.predecessor(alloc).is_some(),
                    _ => self.cluster().alloc(&alloc.id).is_some_and(|now| now.next.is_some()),
                };
                (!has_relative && alloc.preempted_by.is_none()).then_some((entry.kind, Some(&alloc.key)))
            }
        }
    }

    /// Merges entries with the same [`Self::burst_key`], given newest first, into one event.
    fn burst(&self, run: &[&Entry]) -> Happening {
        let (newest, nodes) = (run[0], run.iter().map(|entry| &entry.node_name).sorted().dedup());
        let nodes = text::list(nodes, 3);
        let allocs = run.iter().filter_map(|entry| match &entry.subject {
            Subject::Alloc(alloc) if entry.kind == HappeningKind::Placed => self.cluster().alloc(&alloc.id),
            _ => None,
        });
        let states = allocs.map(|alloc| (self.tone_of(alloc), status(alloc))).sorted().dedup_with_count().collect_vec();
        let tally = states.iter().map(|(count, (_, state))| format!("{} {state}", text::number(*count as i64)));
        let floor = if run.iter().any(|entry| self.situation.activity.is_cut_at(entry)) { "At least " } else { "" };
        let sentence = match &newest.subject {
            Subject::Alloc(alloc) => vec![
                format!("{floor}{} of ", text::copies(run.len())).as_str().into(),
                Span::job(&alloc.key),
                format!(" on {nodes}").as_str().into(),
            ],
            _ => vec![nodes.as_str().into()],
        };
        let outcome = states.first().map(|(_, (worst, _))| (*worst, tally.format(", ").to_string()));
        Happening { sentence, outcome, ..self.happening(newest) }
    }

    fn happening(&self, entry: &Entry) -> Happening {
        let node = Span::node(&entry.node_name);
        let (sentence, outcome) = match &entry.subject {
            Subject::Alloc(alloc) => self.of_alloc(entry.kind, alloc, node),
            Subject::Drain(event) => (vec![node, Span::from(drain_step(event).as_str())], None),
            Subject::Node if entry.kind == HappeningKind::Joined => (vec![node, " joined the cluster".into()], None),
            Subject::Node => (vec![node, " was removed from the cluster".into()], None),
        };
        Happening {
            id: entry.number.to_string(),
            at: entry.at,
            exact: entry.exact,
            kind: entry.kind,
            sentence,
            outcome,
        }
    }

    fn of_alloc(&self, kind: HappeningKind, then: &Alloc, node: Span) -> (Vec<Span>, Option<(Tone, String)>) {
        let cluster = self.cluster();
        let now = cluster.alloc(&then.id).map(|alloc| &**alloc);
        let mut sentence = vec![self.alloc_span(then), " on ".into(), node];
        if kind == HappeningKind::Placed {
            if let Some(previous) = self.predecessor(then) {
                sentence
                    .extend([", replacing the allocation on ".into(), Span::node(cluster.node_name(&previous.node))]);
            }
            return (sentence, now.map(|alloc| (self.tone_of(alloc), status(alloc).to_owned())));
        }
        let evictor = now.unwrap_or(then).preempted_by.as_ref().and_then(|id| cluster.alloc(id));
        sentence.extend(
            evictor.into_iter().flat_map(|evictor| [", to free capacity for ".into(), self.alloc_span(evictor)]),
        );
        let outcome = match now.and_then(|alloc| cluster.alloc(alloc.next.as_ref()?)) {
            Some(next) => Some((self.tone_of(next), format!("{} on {}", status(next), cluster.node_name(&next.node)))),
            None if now.is_some() && cluster.is_blocked(&then.key) => Some((Tone::Bad, "job is blocked".to_owned())),
            None => None,
        };
        (sentence, outcome)
    }

    pub(crate) fn alloc_span(&self, alloc: &Alloc) -> Span {
        match self.audience.sees(&alloc.key) {
            true => Span::link(alloc.label(), Destination::Alloc(alloc.id.clone())),
            false => self.audience.name_of(&alloc.key).as_str().into(),
        }
    }

    pub(crate) fn predecessor(&self, alloc: &Alloc) -> Option<&'a Alloc> {
        self.cluster().predecessor(&alloc.id).map(|previous| &**previous)
    }

    pub(crate) fn tone_of(&self, alloc: &Alloc) -> Tone {
        self.temper(match alloc.status {
            AllocStatus::Failed | AllocStatus::Lost => Tone::Bad,
            _ if !alloc.is_live() => Tone::Neutral,
            AllocStatus::Running if alloc.healthy == Some(false) => Tone::Bad,
            AllocStatus::Running => Tone::Good,
            AllocStatus::Pending => Tone::Busy,
            _ => Tone::Unknown,
        })
    }
}

fn drain_step(event: &NodeEvent) -> String {
    match event.passage() {
        Some(Passage::DrainBegun) => " started draining".to_owned(),
        Some(Passage::DrainChanged) => " had its drain updated".to_owned(),
        Some(Passage::DrainCalledOff) => " had its drain cancelled".to_owned(),
        Some(Passage::DrainDone) => " finished draining".to_owned(),
        _ => format!(": {}", event.message),
    }
}

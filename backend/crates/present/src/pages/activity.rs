//! The activity feed: recent placements, stops and drains, as sentences.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, NodeEvent, NodeTransition};
use plimsoll_engine::history::activity::{ActivityEntry, ActivitySubject};
use plimsoll_shared::api::{Activity, ActivityEvent, LinkTarget, TextSpan};
use plimsoll_shared::domain::{ActivityEventKind, Status};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text;

use super::cells::status_label;
use crate::Presenter;

/// How many events a page shows.
const MAX_EVENTS_SHOWN: usize = 60;
/// This many consecutive events that differ only in their node are merged into one line, called a burst.
const MIN_BURST_SIZE: usize = 4;

impl<'a> Presenter<'a> {
    /// The events of `job`, or of all jobs, on the nodes that `includes_node` accepts by ID and name.
    /// A replacement also counts for the node of the allocation that it replaces.
    pub(crate) fn activity(&self, job: Option<&JobKey>, includes_node: impl Fn(&NodeId, &str) -> bool) -> Activity {
        let is_wanted = |entry: &&ActivityEntry| {
            let is_here = includes_node(&entry.node, &entry.node_name);
            let ActivitySubject::Alloc(alloc) = &entry.subject else {
                return is_here && job.is_none() && self.audience.reads.nodes;
            };
            let came_from_here = || {
                let previous = self.predecessor(alloc).filter(|_| entry.kind == ActivityEventKind::Placed);
                previous.is_some_and(|previous| includes_node(&previous.node, self.cluster().node_name(&previous.node)))
            };
            self.audience.sees(&alloc.key) && job.is_none_or(|job| *job == alloc.key) && (is_here || came_from_here())
        };
        let log = &self.state.activity;
        let bursts = log.entries().filter(is_wanted).chunk_by(|entry| self.burst_key(entry).ok_or(entry.sequence));
        let events = bursts.into_iter().flat_map(|(_, burst)| match burst.collect_vec() {
            burst if burst.len() >= MIN_BURST_SIZE => vec![self.burst_event(&burst)],
            burst => burst.into_iter().map(|entry| self.activity_event(entry)).collect(),
        });
        Activity { events: events.take(MAX_EVENTS_SHOWN).collect(), watched_since: log.since }
    }

    /// Entries with equal keys may be merged. `None` for an entry that needs its own line, such as part of a move.
    fn burst_key<'e>(&self, entry: &'e ActivityEntry) -> Option<(ActivityEventKind, Option<&'e JobKey>)> {
        match &entry.subject {
            ActivitySubject::Drain(_) => None,
            ActivitySubject::Node => Some((entry.kind, None)),
            ActivitySubject::Alloc(alloc) => {
                let is_part_of_move = match entry.kind {
                    ActivityEventKind::Placed => self.predecessor(alloc).is_some(),
                    _ => self.cluster().alloc(&alloc.id).is_some_and(|current| current.next.is_some()),
                };
                (!is_part_of_move && alloc.preempted_by.is_none()).then_some((entry.kind, Some(&alloc.key)))
            }
        }
    }

    /// Merges entries with the same [`Self::burst_key`], given newest first, into one event.
    fn burst_event(&self, burst: &[&ActivityEntry]) -> ActivityEvent {
        let newest = burst[0];
        let nodes = burst.iter().map(|entry| &entry.node_name).sorted().dedup();
        let nodes = text::list(nodes, 3);
        let allocs = burst.iter().filter_map(|entry| match &entry.subject {
            ActivitySubject::Alloc(alloc) if entry.kind == ActivityEventKind::Placed => self.cluster().alloc(&alloc.id),
            _ => None,
        });
        let states = allocs
            .map(|alloc| (self.alloc_status(alloc), status_label(alloc)))
            .sorted()
            .dedup_with_count()
            .collect_vec();
        let counts = states.iter().map(|(count, (_, state))| format!("{} {state}", text::number(*count as i64)));
        let prefix =
            if burst.iter().any(|entry| self.state.activity.is_truncated_at(entry)) { "At least " } else { "" };
        let sentence = match &newest.subject {
            ActivitySubject::Alloc(alloc) => vec![
                format!("{prefix}{} of ", text::alloc_count(burst.len())).as_str().into(),
                TextSpan::job(&alloc.key),
                format!(" on {nodes}").as_str().into(),
            ],
            _ => vec![nodes.as_str().into()],
        };
        let outcome = states.first().map(|(_, (worst, _))| (*worst, counts.format(", ").to_string()));
        ActivityEvent { sentence, outcome, ..self.activity_event(newest) }
    }

    fn activity_event(&self, entry: &ActivityEntry) -> ActivityEvent {
        let node = TextSpan::node(&entry.node_name);
        let (sentence, outcome) = match &entry.subject {
            ActivitySubject::Alloc(alloc) => self.describe_alloc_event(entry.kind, alloc, node),
            ActivitySubject::Drain(event) => (vec![node, TextSpan::from(describe_drain_event(event).as_str())], None),
            ActivitySubject::Node if entry.kind == ActivityEventKind::Joined => {
                (vec![node, " joined the cluster".into()], None)
            }
            ActivitySubject::Node => (vec![node, " was removed from the cluster".into()], None),
        };
        ActivityEvent {
            id: entry.sequence.to_string(),
            at: entry.at,
            exact: entry.has_exact_time,
            kind: entry.kind,
            sentence,
            outcome,
        }
    }

    fn describe_alloc_event(
        &self,
        kind: ActivityEventKind,
        logged: &Alloc,
        node: TextSpan,
    ) -> (Vec<TextSpan>, Option<(Status, String)>) {
        let cluster = self.cluster();
        let current = cluster.alloc(&logged.id).map(|alloc| &**alloc);
        let mut sentence = vec![self.alloc_span(logged), " on ".into(), node];
        if kind == ActivityEventKind::Placed {
            if let Some(previous) = self.predecessor(logged) {
                sentence.extend([
                    ", replacing the allocation on ".into(),
                    TextSpan::node(cluster.node_name(&previous.node)),
                ]);
            }
            return (sentence, current.map(|alloc| (self.alloc_status(alloc), status_label(alloc).to_owned())));
        }
        let preemptor = current.unwrap_or(logged).preempted_by.as_ref().and_then(|id| cluster.alloc(id));
        sentence.extend(
            preemptor.into_iter().flat_map(|preemptor| [", to free capacity for ".into(), self.alloc_span(preemptor)]),
        );
        let outcome = match current.and_then(|alloc| cluster.alloc(alloc.next.as_ref()?)) {
            Some(next) => {
                Some((self.alloc_status(next), format!("{} on {}", status_label(next), cluster.node_name(&next.node))))
            }
            None if current.is_some() && cluster.is_blocked(&logged.key) => {
                Some((Status::Bad, "job is blocked".to_owned()))
            }
            None => None,
        };
        (sentence, outcome)
    }

    pub(crate) fn alloc_span(&self, alloc: &Alloc) -> TextSpan {
        match self.audience.sees(&alloc.key) {
            true => TextSpan::link(alloc.label(), LinkTarget::Alloc(alloc.id.clone())),
            false => self.audience.visible_name(&alloc.key).as_str().into(),
        }
    }

    pub(crate) fn predecessor(&self, alloc: &Alloc) -> Option<&'a Alloc> {
        self.cluster().predecessor(&alloc.id).map(|previous| &**previous)
    }

    pub(crate) fn alloc_status(&self, alloc: &Alloc) -> Status {
        self.downgrade_if_incomplete(match alloc.status {
            AllocStatus::Failed | AllocStatus::Lost => Status::Bad,
            _ if !alloc.is_live() => Status::Neutral,
            AllocStatus::Running if alloc.healthy == Some(false) || alloc.is_restarting() => Status::Bad,
            AllocStatus::Running => Status::Good,
            AllocStatus::Pending => Status::Busy,
            _ => Status::Unknown,
        })
    }
}

fn describe_drain_event(event: &NodeEvent) -> String {
    match event.transition() {
        Some(NodeTransition::DrainStarted) => " started draining".to_owned(),
        Some(NodeTransition::DrainChanged) => " had its drain updated".to_owned(),
        Some(NodeTransition::DrainCancelled) => " had its drain cancelled".to_owned(),
        Some(NodeTransition::DrainCompleted) => " finished draining".to_owned(),
        _ => format!(": {}", event.message),
    }
}

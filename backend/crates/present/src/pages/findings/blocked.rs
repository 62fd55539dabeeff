//! The finding about blocked jobs, which Nomad cannot place on any node.

use itertools::Itertools;
use plimsoll_cluster::model::{Node, Passage};
use plimsoll_engine::findings::{Blocked, Fragments, Lack, Moves, Waiting};
use plimsoll_shared::api::{Cure, Finding, FindingCause, FindingKind, Sentence, Severity, Span};
use plimsoll_shared::domain::{Goal, Scope, Standing};
use plimsoll_shared::text::{self, agree, count, number};
use plimsoll_shared::url::Place;

use super::{NAMED, some};
use crate::pages::fit::prospect;
use crate::{Detail, Presenter};

impl Presenter<'_> {
    pub(super) fn blocked(&self, jobs: &[Blocked]) -> Option<Finding> {
        let (first, others) = jobs.split_first()?;
        let title = match (others.len(), first.waiting) {
            (0, Waiting::Placement) => format!("{} is blocked", first.job.key),
            (0, Waiting::Update) => format!("The update of {} is blocked", first.job.key),
            (0, Waiting::Canary) => format!("The canary of {} is blocked", first.job.key),
            (others, _) => format!("{} and {} are blocked", first.job.key, count(others, "more job")),
        };
        let severity = if first.is_outage() { Severity::Critical } else { Severity::Warning };
        let fragmentation = matches!(first.lack, Some(Lack::OnePiece(_))).then_some(FindingCause::Fragmentation);
        Some(Finding {
            cause: self.reopenable(first).next().map(why_closed).or(fragmentation),
            jobs: jobs.iter().map(|each| each.job.key.clone()).collect(),
            nodes: jobs.iter().flat_map(|each| &each.unavailable).map(|node| node.name.clone()).collect(),
            evidence: some(others, "job", |each| self.waiting(each)),
            consequence: self.meanwhile(jobs),
            remedy: self.ways_in(jobs, first),
            ..Finding::new(FindingKind::Blocked, "", severity, title, self.waiting(first))
        })
    }

    fn meanwhile(&self, jobs: &[Blocked]) -> String {
        let is_down =
            |each: &&Blocked| each.is_outage() && !self.cluster().allocs_of(&each.job.key).any(|it| it.is_live());
        let down = jobs.iter().filter(is_down).map(|each| &each.job.key).collect_vec();
        match jobs.iter().filter(|each| each.waiting == Waiting::Placement).map(|each| each.copies).sum() {
            0 => {
                "The old version keeps running, and the deployment fails when its progress deadline passes.".to_owned()
            }
            _ if !down.is_empty() => format!("{} {} down.", text::list(&down, 8), agree(down.len(), "is", "are")),
            waiting => format!("{} {} not running.", count(waiting, "allocation"), agree(waiting, "is", "are")),
        }
    }

    /// The nodes that could run the job if an operator made them eligible.
    fn reopenable<'b>(&self, blocked: &Blocked<'b>) -> impl Iterator<Item = &'b Node> {
        let is_up = |node: &&Node| self.cluster().standing(node).is_up();
        blocked.unavailable.iter().copied().filter(is_up).take(NAMED)
    }

    /// The remedy for all blocked jobs. Jobs that need the same action share one sentence.
    fn ways_in(&self, jobs: &[Blocked], first: &Blocked) -> Cure {
        let examined = jobs.iter().enumerate().filter(|(place, each)| *place == 0 || each.lack.is_some());
        let ways = examined.map(|(_, each)| (self.way_in(each), &each.job.key)).collect_vec();
        let sentence = |text: &String| {
            let keys = ways.iter().filter(|(other, _)| other == text).map(|(_, key)| key).collect_vec();
            if keys.len() == jobs.len() { text.clone() } else { format!("For {}: {text}", text::list(keys, NAMED)) }
        };
        let previews = jobs.iter().filter(|each| each.moves.is_some()).flat_map(|each| {
            self.rebalance(
                &format!("Preview the moves for {}", each.job.key),
                &[Goal::Unblock],
                Scope::job(&each.job.key),
            )
        });
        let closest = self.shortcut("See the closest nodes", Place::Job(first.job.key.clone()));
        let closed = jobs.iter().flat_map(|each| self.reopenable(each)).unique_by(|node| &node.id);
        Cure {
            text: ways.iter().map(|(text, _)| text).unique().map(sentence).join(" "),
            links: previews.chain([closest]).collect(),
            commands: closed.take(NAMED).map(|node| self.command_to_reopen(node)).collect(),
        }
    }

    fn way_in(&self, blocked @ Blocked { lack, moves, waiting, .. }: &Blocked) -> String {
        let closed = self.reopenable(blocked).map(|node| &node.name).collect_vec();
        let reopen = (!closed.is_empty()).then(|| {
            format!(
                "Make {} eligible again when {} maintenance is over.",
                text::list(&closed, NAMED),
                agree(closed.len(), "its", "their")
            )
        });
        let down = blocked.unavailable.iter().filter(|node| !self.cluster().standing(node).is_up());
        let down = text::list(down.map(|node| &node.name), NAMED);
        let bring_back = (!down.is_empty()).then(|| format!("Bring {down} back up."));
        let by_moves = moves.map(|moves| match moves {
            Moves::Free(moves) => format!("Moving {} would free enough capacity.", count(moves, "allocation")),
            Moves::WithConsent => "Moves would free enough capacity, but they need your consent.".to_owned(),
        });
        let otherwise = match (lack, waiting) {
            _ if reopen.is_some() || bring_back.is_some() || by_moves.is_some() => None,
            (Some(Lack::OwnAllocations), Waiting::Canary) => Some(
                "A canary runs next to the old allocations. Set canary = 0 in the update block, or add a node. If a \
                 static port is the problem, use a dynamic one.",
            ),
            (Some(Lack::OwnAllocations), _) => Some(
                "The job's own allocations keep it off every suitable node. Add a node, lower the count, or remove the \
                 static port or the constraint.",
            ),
            (Some(Lack::Node), _) => Some(
                "Freeing capacity would not help. Add a suitable node, or change the job's constraints or resources.",
            ),
            _ => Some("Add a suitable node, free capacity on one, or reduce the job's resources."),
        };
        [reopen, bring_back, by_moves, otherwise.map(str::to_owned)].into_iter().flatten().join(" ")
    }

    fn waiting(&self, blocked @ Blocked { job, group, .. }: &Blocked) -> Sentence {
        let why = match &blocked.lack {
            Some(Lack::OnePiece(Fragments { dimension, needs, free, largest, nodes }))
                if blocked.unavailable.is_empty() =>
            {
                format!(
                    "There is enough {} in total, but not on any single node. An allocation needs {} {unit}. The {} \
                     have {} {unit} free in total, but none has more than {} {unit}.",
                    dimension.name(),
                    number(*needs),
                    count(*nodes, "suitable node"),
                    number(*free),
                    number(*largest),
                    unit = dimension.unit()
                )
            }
            _ => prospect(&self.group_fit(job, group, Detail::Decisive), "another allocation"),
        };
        let what = match blocked.waiting {
            Waiting::Placement => format!("place {}", count(blocked.copies, "allocation")),
            Waiting::Update => format!("update {}", count(blocked.copies, "allocation")),
            Waiting::Canary => "place a canary next to its old allocations".to_owned(),
        };
        let closed = self.reopenable(blocked).next().filter(|node| why_closed(node) == FindingCause::Drain);
        let drained = closed.filter(|node| self.cluster().standing(node) == Standing::Ineligible);
        let drained = drained.map(|node| format!(" A drain has left {} ineligible.", node.name)).unwrap_or_default();
        Sentence::from(Span::job(&job.key)).and(format!(" is waiting to {what}.{drained} {why}"))
    }
}

fn why_closed(node: &Node) -> FindingCause {
    let steps = node.events.iter().filter_map(|event| event.passage());
    match steps.rev().find(|step| !matches!(step, Passage::WentDown | Passage::CameUp)) {
        Some(Passage::DrainBegun | Passage::DrainChanged | Passage::DrainDone) => FindingCause::Drain,
        _ if node.draining => FindingCause::Drain,
        _ => FindingCause::Ineligible,
    }
}

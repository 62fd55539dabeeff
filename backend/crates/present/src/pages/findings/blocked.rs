//! The finding about blocked jobs, which Nomad cannot place on any node.

use itertools::Itertools;
use plimsoll_cluster::model::{Node, NodeTransition};
use plimsoll_engine::findings::{BlockedAction, BlockedCause, BlockedJobDiagnosis, Fragmentation, UnblockingMoves};
use plimsoll_shared::api::{Finding, FindingCause, FindingKind, FindingRemedy, Sentence, Severity, TextSpan};
use plimsoll_shared::domain::{Goal, SchedulingStatus, Scope};
use plimsoll_shared::text::{self, count, number, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::{MAX_NAMES_IN_SENTENCE, describe_cases};
use crate::pages::fit::describe_fit;
use crate::{Presenter, ReasonDetail};

impl Presenter<'_> {
    pub(super) fn blocked_finding(&self, jobs: &[BlockedJobDiagnosis]) -> Option<Finding> {
        let (first, others) = jobs.split_first()?;
        let title = match (others.len(), first.waiting_for) {
            (0, BlockedAction::Placement) => format!("{} is blocked", first.job.key),
            (0, BlockedAction::Update) => format!("The update of {} is blocked", first.job.key),
            (0, BlockedAction::Canary) => format!("The canary of {} is blocked", first.job.key),
            (others, _) => format!("{} and {} are blocked", first.job.key, count(others, "more job")),
        };
        let severity = if first.is_outage() { Severity::Critical } else { Severity::Warning };
        let fragmentation =
            matches!(first.cause, Some(BlockedCause::Fragmented(_))).then_some(FindingCause::Fragmentation);
        Some(Finding {
            cause: self.ineligible_nodes_that_fit(first).next().map(why_ineligible).or(fragmentation),
            jobs: jobs.iter().map(|diagnosis| diagnosis.job.key.clone()).collect(),
            nodes: jobs
                .iter()
                .flat_map(|diagnosis| &diagnosis.unavailable_nodes)
                .map(|node| node.name.clone())
                .collect(),
            evidence: describe_cases(others, "job", |diagnosis| self.describe_blocked_job(diagnosis)),
            consequence: self.blocked_consequence(jobs),
            remedy: self.blocked_remedy(jobs, first),
            ..Finding::new(FindingKind::Blocked, "", severity, title, self.describe_blocked_job(first))
        })
    }

    fn blocked_consequence(&self, jobs: &[BlockedJobDiagnosis]) -> String {
        let is_down = |diagnosis: &&BlockedJobDiagnosis| {
            diagnosis.is_outage() && !self.cluster().allocs_of(&diagnosis.job.key).any(|alloc| alloc.is_live())
        };
        let down = jobs.iter().filter(is_down).map(|diagnosis| &diagnosis.job.key).collect_vec();
        let unplaced = jobs.iter().filter(|diagnosis| diagnosis.waiting_for == BlockedAction::Placement);
        match unplaced.map(|diagnosis| diagnosis.waiting_allocs).sum() {
            0 => {
                "The old version keeps running, and the deployment fails when its progress deadline passes.".to_owned()
            }
            _ if !down.is_empty() => {
                format!("{} {} down.", text::list(&down, 8), singular_or_plural(down.len(), "is", "are"))
            }
            waiting => {
                format!("{} {} not running.", count(waiting, "allocation"), singular_or_plural(waiting, "is", "are"))
            }
        }
    }

    /// The nodes that could run the job if an operator made them eligible.
    fn ineligible_nodes_that_fit<'b>(&self, blocked: &BlockedJobDiagnosis<'b>) -> impl Iterator<Item = &'b Node> {
        let is_up = |node: &&Node| self.cluster().scheduling_status(node).is_up();
        blocked.unavailable_nodes.iter().copied().filter(is_up).take(MAX_NAMES_IN_SENTENCE)
    }

    /// The remedy for all blocked jobs. Jobs that need the same action share one sentence.
    fn blocked_remedy(&self, jobs: &[BlockedJobDiagnosis], first: &BlockedJobDiagnosis) -> FindingRemedy {
        let examined = jobs.iter().enumerate().filter(|(rank, diagnosis)| *rank == 0 || diagnosis.cause.is_some());
        let advice =
            examined.map(|(_, diagnosis)| (self.unblocking_advice(diagnosis), &diagnosis.job.key)).collect_vec();
        let sentence = |text: &String| {
            let keys = advice.iter().filter(|(other, _)| other == text).map(|(_, key)| key).collect_vec();
            if keys.len() == jobs.len() {
                text.clone()
            } else {
                format!("For {}: {text}", text::list(keys, MAX_NAMES_IN_SENTENCE))
            }
        };
        let previews = jobs.iter().filter(|diagnosis| diagnosis.moves.is_some()).flat_map(|diagnosis| {
            self.rebalance_links(
                &format!("Preview the moves for {}", diagnosis.job.key),
                &[Goal::Unblock],
                Scope::job(&diagnosis.job.key),
            )
        });
        let closest = self.page_link("See the closest nodes", PageRoute::Job(first.job.key.clone()));
        let ineligible =
            jobs.iter().flat_map(|diagnosis| self.ineligible_nodes_that_fit(diagnosis)).unique_by(|node| &node.id);
        FindingRemedy {
            text: advice.iter().map(|(text, _)| text).unique().map(sentence).join(" "),
            links: previews.chain([closest]).collect(),
            commands: ineligible.take(MAX_NAMES_IN_SENTENCE).map(|node| self.command_to_make_available(node)).collect(),
        }
    }

    fn unblocking_advice(
        &self,
        blocked @ BlockedJobDiagnosis { cause, moves, waiting_for, .. }: &BlockedJobDiagnosis,
    ) -> String {
        let ineligible = self.ineligible_nodes_that_fit(blocked).map(|node| &node.name).collect_vec();
        let make_eligible = (!ineligible.is_empty()).then(|| {
            format!(
                "Make {} eligible again when {} maintenance is over.",
                text::list(&ineligible, MAX_NAMES_IN_SENTENCE),
                singular_or_plural(ineligible.len(), "its", "their")
            )
        });
        let down = blocked.unavailable_nodes.iter().filter(|node| !self.cluster().scheduling_status(node).is_up());
        let down = text::list(down.map(|node| &node.name), MAX_NAMES_IN_SENTENCE);
        let bring_back = (!down.is_empty()).then(|| format!("Bring {down} back up."));
        let by_moves = moves.map(|moves| match moves {
            UnblockingMoves::WithoutConsent(moves) => {
                format!("Moving {} would free enough capacity.", count(moves, "allocation"))
            }
            UnblockingMoves::WithConsent => "Moves would free enough capacity, but they need your consent.".to_owned(),
        });
        let otherwise = match (cause, waiting_for) {
            _ if make_eligible.is_some() || bring_back.is_some() || by_moves.is_some() => None,
            (Some(BlockedCause::OwnAllocations), BlockedAction::Canary) => Some(
                "A canary runs next to the old allocations. Set canary = 0 in the update block, or add a node. If a \
                 static port is the problem, use a dynamic one.",
            ),
            (Some(BlockedCause::OwnAllocations), _) => Some(
                "The job's own allocations keep it off every suitable node. Add a node, lower the count, or remove the \
                 static port or the constraint.",
            ),
            (Some(BlockedCause::NoSuitableNode), _) => Some(
                "Freeing capacity would not help. Add a suitable node, or change the job's constraints or resources.",
            ),
            _ => Some("Add a suitable node, free capacity on one, or reduce the job's resources."),
        };
        [make_eligible, bring_back, by_moves, otherwise.map(str::to_owned)].into_iter().flatten().join(" ")
    }

    fn describe_blocked_job(&self, blocked: &BlockedJobDiagnosis) -> Sentence {
        Sentence::from(TextSpan::job(&blocked.job.key)).and(format!(" {}", self.describe_wait(blocked)))
    }

    /// What follows the job's name: "is waiting to…", and the reasons.
    pub(super) fn describe_wait(
        &self,
        blocked @ BlockedJobDiagnosis { job, group, .. }: &BlockedJobDiagnosis,
    ) -> String {
        let why = match &blocked.cause {
            Some(BlockedCause::Fragmented(Fragmentation { dimension, needs, total_free, largest_free, nodes }))
                if blocked.unavailable_nodes.is_empty() =>
            {
                format!(
                    "There is enough {} in total, but not on any single node. An allocation needs {} {unit}. The {} \
                     have {} {unit} free in total, but none has more than {} {unit}.",
                    dimension.name(),
                    number(*needs),
                    count(*nodes, "suitable node"),
                    number(*total_free),
                    number(*largest_free),
                    unit = dimension.unit()
                )
            }
            _ => describe_fit(&self.group_fit(job, group, ReasonDetail::Decisive), "another allocation"),
        };
        let what = match blocked.waiting_for {
            BlockedAction::Placement => format!("place {}", count(blocked.waiting_allocs, "allocation")),
            BlockedAction::Update => format!("update {}", count(blocked.waiting_allocs, "allocation")),
            BlockedAction::Canary => "place a canary next to its old allocations".to_owned(),
        };
        let ineligible =
            self.ineligible_nodes_that_fit(blocked).next().filter(|node| why_ineligible(node) == FindingCause::Drain);
        let drained = ineligible.filter(|node| self.cluster().scheduling_status(node) == SchedulingStatus::Ineligible);
        let drained = drained.map(|node| format!(" A drain has left {} ineligible.", node.name)).unwrap_or_default();
        format!("is waiting to {what}.{drained} {why}")
    }
}

fn why_ineligible(node: &Node) -> FindingCause {
    let transitions = node.events.iter().filter_map(|event| event.transition());
    match transitions.rev().find(|transition| !matches!(transition, NodeTransition::WentDown | NodeTransition::CameUp))
    {
        Some(NodeTransition::DrainStarted | NodeTransition::DrainChanged | NodeTransition::DrainCompleted) => {
            FindingCause::Drain
        }
        _ if node.draining => FindingCause::Drain,
        _ => FindingCause::Ineligible,
    }
}

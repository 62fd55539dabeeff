//! The findings about system jobs: gaps, jobs that match no node, and gaps that preemption could close.

use itertools::Itertools;
use plimsoll_cluster::fit::MIN_PRIORITY_DELTA;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_engine::findings::{CoverageGap, GapSet, PreemptionOpportunity};
use plimsoll_shared::api::{
    Finding, FindingKind, FindingRemedy, NodeCoverage, Prevention, Sentence, Severity, TextSpan, merge_advice,
};
use plimsoll_shared::domain::{CoverageState, Goal, ReasonKind, Scope, Setting};
use plimsoll_shared::text::{self, count, hcl_string, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::{MAX_NAMES_IN_SENTENCE, describe_cases, node_spans, scope_for_jobs};
use crate::Presenter;

/// Nomad's default for `job_max_priority`.
const DEFAULT_MAX_PRIORITY: i64 = 100;

impl Presenter<'_> {
    pub(super) fn gap_finding(&self, set: &GapSet) -> Option<Finding> {
        let kind = set.kind;
        let &CoverageGap { job, node, verdict } = set.gaps.first()?;
        let mut plans_left = 1;
        let first = self.node_coverage(job, node, verdict, Some(&mut plans_left));
        let by_job = set.by_job();
        let nodes = set.node_names();
        let who = match by_job.len() {
            1 => format!("{} is", job.key),
            jobs => format!("{} are", count(jobs, "system job")),
        };
        let node_list = match &nodes[..] {
            [only] => only.clone(),
            _ => count(nodes.len(), "node"),
        };
        let decisive = first.reasons.iter().find(|reason| Some(reason.kind) == kind);
        let cause = decisive.map_or("not enough capacity", |reason| &reason.label);

        let reasons = first.reasons.iter().map(|reason| &reason.message).unique().join(" ");
        let message = Sentence::from(TextSpan::job(&job.key))
            .and(format!(" runs on {} nodes. {reasons}", self.coverage_fraction(job)));
        let evidence = describe_cases(not_yet_described(&by_job), "job", |gaps| {
            let job = gaps[0].job;
            let nodes = node_spans(gaps.iter().map(|gap| gap.node.name.as_str()));
            let lead = Sentence::from(TextSpan::job(&job.key));
            lead.and(format!(" ({}) is missing from ", self.coverage_fraction(job)))
                .and_all(nodes)
                .and(" for the same reason.")
        });
        let (severity, consequence) = match (first.doubtful, kind) {
            (true, _) => (Severity::Info, "Plimsoll cannot tell whether the job is meant to run there."),
            (_, Some(ReasonKind::Failed | ReasonKind::Pending)) => {
                (Severity::Critical, "Other allocations run on those nodes without this system job.")
            }
            _ => (
                Severity::Critical,
                "Other allocations run there without this system job, and Nomad still reports it as healthy.",
            ),
        };
        // The subject is part of the finding's ID in the API. "room" stands for any shortage of capacity.
        let subject = if kind.is_some() { format!("{}/{cause}", job.key.path()) } else { "room".to_owned() };
        let title = format!("{who} missing from {node_list}: {cause}");
        Some(Finding {
            jobs: by_job.iter().map(|gaps| gaps[0].job.key.clone()).collect(),
            nodes,
            evidence,
            consequence: consequence.to_owned(),
            remedy: self.gap_remedy(set, job, &first),
            gap: Some(first),
            ..Finding::new(FindingKind::CoverageGap, &subject, severity, title, message)
        })
    }

    pub(super) fn coverage_fraction(&self, job: &Job) -> String {
        let coverage = self.analysis.coverage(&job.key);
        coverage
            .map(|coverage| format!("{}/{}", coverage.count(CoverageState::Covered), coverage.expected()))
            .unwrap_or_default()
    }

    pub(super) fn gap_remedy(&self, GapSet { gaps, .. }: &GapSet, job: &Job, first: &NodeCoverage) -> FindingRemedy {
        let Some(remedy) = &first.remedy else {
            let (texts, commands): (Vec<_>, _) =
                merge_advice(&first.reasons).into_iter().map(|advice| (advice.text, advice.command)).unzip();
            let links = vec![self.page_link("See every reason", PageRoute::JobCoverage(job.key.clone()))];
            return FindingRemedy { text: texts.join(" "), links, commands };
        };
        if gaps.len() > 1 {
            let links = self.rebalance_links(
                "Review the moves",
                &[Goal::Coverage],
                scope_for_jobs(gaps.iter().map(|gap| &gap.job.key)),
            );
            return FindingRemedy {
                text: format!("For {} on {}: {}", job.key, first.name, remedy.message),
                links,
                commands: Vec::new(),
            };
        }
        let links =
            vec![self.page_link(remedy.link_label(), PageRoute::Rebalance(Scope::gap(&job.key, &first.name).into()))];
        FindingRemedy { text: remedy.message.clone(), links, commands: Vec::new() }
    }

    pub(super) fn no_matching_node_finding(&self, jobs: &[&Job]) -> Option<Finding> {
        let first = &jobs.first()?.key;
        let keys = || jobs.iter().map(|job| &job.key);
        let title = format!(
            "{} {} nowhere",
            text::list(keys(), MAX_NAMES_IN_SENTENCE),
            singular_or_plural(jobs.len(), "runs", "run")
        );
        let message = Sentence::from("Every node is excluded by the datacenters, pool or constraints of ");
        Some(Finding {
            jobs: keys().cloned().collect(),
            consequence: "Nomad reports no failure for a system job that matches no node.".to_owned(),
            remedy: FindingRemedy {
                text: "Correct the job's datacenters, pool or constraints, or stop it if it is no longer needed."
                    .to_owned(),
                links: vec![self.page_link("See what excludes each node", PageRoute::JobCoverage(first.clone()))],
                commands: Vec::new(),
            },
            ..Finding::new(
                FindingKind::CoverageGap,
                "nowhere",
                Severity::Warning,
                title,
                message.and_all(self.job_spans(keys())).and("."),
            )
        })
    }

    pub(super) fn preemption_finding(&self, opportunities: &[PreemptionOpportunity]) -> Option<Finding> {
        let is_off = self.cluster().region_info.forbids_preemption(JobKind::System);
        // Advise the same priority for all the jobs, so that none of them preempts another.
        let priority = opportunities.iter().map(|opportunity| opportunity.priority).max()?;
        let too_low = opportunities
            .iter()
            .filter(|opportunity| opportunity.priority > opportunity.job.priority)
            .map(|opportunity| opportunity.job);
        let too_low = too_low.collect_vec();
        // The system jobs that the advised priority would be high enough to preempt.
        let at_risk = opportunities
            .iter()
            .flat_map(|opportunity| opportunity.other_system_jobs.iter().chain([&opportunity.job]))
            .copied();
        let at_risk = at_risk.filter(|job| job.priority <= priority.saturating_sub(MIN_PRIORITY_DELTA));
        let at_risk = at_risk.filter(|job| too_low.iter().all(|raised| raised.key != job.key));
        let at_risk = at_risk.unique_by(|job| &job.key).collect_vec();
        let describe = |PreemptionOpportunity { job, nodes, priority, .. }: &PreemptionOpportunity| {
            let lead = match *priority > job.priority {
                true => {
                    format!(" has priority {}, and needs {priority} to preempt enough allocations on ", job.priority)
                }
                false => " has a high enough priority to preempt allocations on ".to_owned(),
            };
            Sentence::from(TextSpan::job(&job.key))
                .and(lead)
                .and_all(node_spans(nodes.iter().map(|node| node.name.as_str())))
                .and(".")
        };
        let (first, others) = opportunities.split_first()?;
        let title = match (others.len(), is_off) {
            (0, true) => format!("{} cannot preempt other jobs", first.job.key),
            (0, false) => format!("{} has too low a priority to preempt", first.job.key),
            (_, true) => format!("{} cannot preempt other jobs", count(opportunities.len(), "system job")),
            (_, false) => format!("{} have too low a priority to preempt", count(opportunities.len(), "system job")),
        };
        let off = Sentence::from(if is_off { "Preemption is off for system jobs. " } else { "" });
        let text = match (is_off, too_low.is_empty()) {
            (true, true) => "Turn preemption on, then evaluate the job.",
            (true, false) => "Turn preemption on, then raise the job's priority.",
            (false, _) => "Raise the job's priority.",
        };
        let warning = (!at_risk.is_empty()).then(|| {
            let names = text::list(
                at_risk.iter().map(|job| self.audience.visible_name(&job.key)).unique(),
                MAX_NAMES_IN_SENTENCE,
            );
            format!(" It may preempt other system jobs too, so first give {names} priority {priority}.")
        });
        let raised = too_low.iter().chain(&at_risk).filter(|job| self.audience.sees(&job.key));
        let enable_route = PageRoute::Scheduler([(Setting::PreemptSystem, Setting::on_off(true).to_owned())].into());
        let preview = self.rebalance_links(
            "Preview the moves instead",
            &[Goal::Coverage],
            scope_for_jobs(opportunities.iter().map(|opportunity| &opportunity.job.key)),
        );
        Some(Finding {
            jobs: opportunities.iter().map(|opportunity| opportunity.job.key.clone()).collect(),
            nodes: opportunities
                .iter()
                .flat_map(|opportunity| &opportunity.nodes)
                .map(|node| node.name.clone())
                .collect(),
            evidence: describe_cases(others, "job", describe),
            consequence:
                "Without preemption, whichever job is placed first keeps the capacity. The gap can open again on any \
                 node that fills up."
                    .to_owned(),
            remedy: FindingRemedy {
                text: format!(
                    "{text} Nomad then preempts other allocations, all at once, and places them elsewhere if they \
                     fit.{}",
                    warning.unwrap_or_default()
                ),
                links: is_off
                    .then(|| self.page_link("Review the setting", enable_route))
                    .into_iter()
                    .chain(preview)
                    .collect(),
                commands: Vec::new(),
            },
            prevention: raise_priority_advice(&raised.copied().collect_vec(), priority).into_iter().collect(),
            ..Finding::new(FindingKind::Preemption, "", Severity::Warning, title, off.and_all(describe(first).spans))
        })
    }
}

/// The jobs that still need a sentence, given that a finding's message describes the first gap of the first job.
pub(super) fn not_yet_described<'s, 'a>(by_job: &'s [&'s [CoverageGap<'a>]]) -> &'s [&'s [CoverageGap<'a>]] {
    match by_job {
        [[_only_gap], others @ ..] => others,
        all => all,
    }
}

fn raise_priority_advice(jobs: &[&Job], priority: i64) -> Option<Prevention> {
    let limit =
        if priority > DEFAULT_MAX_PRIORITY { " That requires a higher job_max_priority on the servers." } else { "" };
    let lines = |job: &&Job| format!("job {} {{\n  priority = {priority}\n}}", hcl_string(&job.key.job));
    (!jobs.is_empty()).then(|| Prevention {
        text: format!(
            "With preemption on, a job can preempt jobs whose priority is at least {MIN_PRIORITY_DELTA} lower.{limit}"
        ),
        hcl: Some(jobs.iter().map(lines).join("\n\n")),
        command: None,
    })
}

//! The findings about system jobs: gaps, jobs that match no node, and gaps that preemption could close.

use itertools::Itertools;
use plimsoll_cluster::fit::MIN_PRIORITY_DELTA;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_engine::findings::{GapSet, PreemptionOpportunity};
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
    pub(super) fn gap_finding(&self, set @ GapSet { kind, gaps }: &GapSet) -> Option<Finding> {
        let &(job, node, verdict) = gaps.first()?;
        let first = self.node_coverage(job, node, verdict, Some(&mut 1));
        let of_jobs = gaps.chunk_by(|a, b| a.0.key == b.0.key).collect_vec();
        let nodes = gaps.iter().map(|(_, node, _)| node.name.clone()).sorted().dedup().collect_vec();
        let who = match of_jobs.len() {
            1 => format!("{} is", job.key),
            jobs => format!("{} are", count(jobs, "system job")),
        };
        let place = nodes.iter().exactly_one().cloned().unwrap_or_else(|_| count(nodes.len(), "node"));
        let decisive = first.reasons.iter().find(|reason| Some(reason.kind) == *kind);
        let cause = decisive.map_or("not enough capacity", |reason| &reason.label);

        let told = first.reasons.iter().map(|reason| &reason.message).unique().join(" ");
        let message = Sentence::from(TextSpan::job(&job.key))
            .and(format!(" runs on {} nodes. {told}", self.coverage_fraction(job)));
        let untold = &of_jobs[usize::from(of_jobs[0].len() == 1)..];
        let evidence = describe_cases(untold, "job", |gaps| {
            let job = gaps[0].0;
            let nodes = node_spans(gaps.iter().map(|(_, node, _)| node.name.as_str()));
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
        let subject = if kind.is_some() { format!("{}/{cause}", job.key.path()) } else { "room".to_owned() };
        let title = format!("{who} missing from {place}: {cause}");
        Some(Finding {
            jobs: of_jobs.iter().map(|gaps| gaps[0].0.key.clone()).collect(),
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
        coverage.map(|it| format!("{}/{}", it.count(CoverageState::Covered), it.expected())).unwrap_or_default()
    }

    pub(super) fn gap_remedy(&self, GapSet { gaps, .. }: &GapSet, job: &Job, first: &NodeCoverage) -> FindingRemedy {
        let Some(remedy) = &first.remedy else {
            let (texts, commands): (Vec<_>, _) =
                merge_advice(&first.reasons).into_iter().map(|it| (it.text, it.command)).unzip();
            let links = vec![self.shortcut("See every reason", PageRoute::JobCoverage(job.key.clone()))];
            return FindingRemedy { text: texts.join(" "), links, commands };
        };
        if gaps.len() > 1 {
            let links = self.rebalance_links(
                "Review the moves",
                &[Goal::Coverage],
                scope_for_jobs(gaps.iter().map(|gap| &gap.0.key)),
            );
            return FindingRemedy {
                text: format!("For {} on {}: {}", job.key, first.name, remedy.message),
                links,
                commands: Vec::new(),
            };
        }
        let links =
            vec![self.shortcut(remedy.link_label(), PageRoute::Rebalance(Scope::gap(&job.key, &first.name).into()))];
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
                links: vec![self.shortcut("See what excludes each node", PageRoute::JobCoverage(first.clone()))],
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

    pub(super) fn preemption_finding(&self, claims: &[PreemptionOpportunity]) -> Option<Finding> {
        let is_off = self.cluster().region_info.forbids_preemption(JobKind::System);
        // Advise the same priority for all the jobs, so that none of them preempts another.
        let priority = claims.iter().map(|claim| claim.priority).max()?;
        let too_close = claims.iter().filter(|claim| claim.priority > claim.job.priority).map(|claim| claim.job);
        let too_close = too_close.collect_vec();
        let exposed = claims.iter().flat_map(|claim| claim.other_system_jobs.iter().chain([&claim.job])).copied();
        let exposed = exposed.filter(|job| job.priority <= priority.saturating_sub(MIN_PRIORITY_DELTA));
        let exposed = exposed.filter(|job| too_close.iter().all(|raised| raised.key != job.key));
        let exposed = exposed.unique_by(|job| &job.key).collect_vec();
        let tell = |PreemptionOpportunity { job, nodes, priority, .. }: &PreemptionOpportunity| {
            let lead = match *priority > job.priority {
                true => {
                    format!(" has priority {}, and needs {priority} to preempt enough allocations on ", job.priority)
                }
                false => " has a high enough priority to preempt allocations on ".to_owned(),
            };
            Sentence::from(TextSpan::job(&job.key))
                .and(lead)
                .and_all(node_spans(nodes.iter().map(|it| it.name.as_str())))
                .and(".")
        };
        let (first, others) = claims.split_first()?;
        let title = match (others.len(), is_off) {
            (0, true) => format!("{} cannot preempt other jobs", first.job.key),
            (0, false) => format!("{} has too low a priority to preempt", first.job.key),
            (_, true) => format!("{} cannot preempt other jobs", count(claims.len(), "system job")),
            (_, false) => format!("{} have too low a priority to preempt", count(claims.len(), "system job")),
        };
        let off = Sentence::from(if is_off { "Preemption is off for system jobs. " } else { "" });
        let text = match (is_off, too_close.is_empty()) {
            (true, true) => "Turn preemption on, then evaluate the job.",
            (true, false) => "Turn preemption on, then raise the job's priority.",
            (false, _) => "Raise the job's priority.",
        };
        let shelter = (!exposed.is_empty()).then(|| {
            let names = text::list(
                exposed.iter().map(|job| self.audience.visible_name(&job.key)).unique(),
                MAX_NAMES_IN_SENTENCE,
            );
            format!(" It may preempt other system jobs too, so first give {names} priority {priority}.")
        });
        let raised = too_close.iter().chain(&exposed).filter(|job| self.audience.sees(&job.key));
        let switch = PageRoute::Scheduler([(Setting::PreemptSystem, Setting::on_off(true).to_owned())].into());
        let preview = self.rebalance_links(
            "Preview the moves instead",
            &[Goal::Coverage],
            scope_for_jobs(claims.iter().map(|it| &it.job.key)),
        );
        Some(Finding {
            jobs: claims.iter().map(|claim| claim.job.key.clone()).collect(),
            nodes: claims.iter().flat_map(|claim| &claim.nodes).map(|node| node.name.clone()).collect(),
            evidence: describe_cases(others, "job", tell),
            consequence:
                "Without preemption, whichever job is placed first keeps the capacity. The gap can open again on any \
                 node that fills up."
                    .to_owned(),
            remedy: FindingRemedy {
                text: format!(
                    "{text} Nomad then preempts other allocations, all at once, and places them elsewhere if they fit.{}",
                    shelter.unwrap_or_default()
                ),
                links: is_off.then(|| self.shortcut("Review the setting", switch)).into_iter().chain(preview).collect(),
                commands: Vec::new(),
            },
            prevention: raise_priority_advice(&raised.copied().collect_vec(), priority).into_iter().collect(),
            ..Finding::new(FindingKind::Preemption, "", Severity::Warning, title, off.and_all(tell(first).spans))
        })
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

//! The findings about services that are below their count, and about sysbatch jobs that have failed.

use itertools::Itertools;
use plimsoll_cluster::model::{GroupFeature, Job};
use plimsoll_engine::findings::{AllocFailure, CoverageGap, DegradedService, GapSet, degraded_services};
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Headline, Sentence, Severity, TextSpan};
use plimsoll_shared::text::{self, count, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::gaps::not_yet_described;
use super::{MAX_NAMES_IN_SENTENCE, describe_cases, node_spans};
use crate::Presenter;
use crate::wording::reasons::describe_task_events;

/// What to do about one degraded service.
struct RecoveryAdvice {
    text: &'static str,
    /// The `nomad` subcommand to run on the job, if there is one.
    job_subcommand: Option<&'static str>,
}

impl Presenter<'_> {
    pub(super) fn degraded_services_finding(&self, services: &[DegradedService]) -> Option<Finding> {
        let (first, others) = services.split_first()?;
        let lead = self.describe_working_count(first).text;
        let title =
            match others.iter().map(|service| &service.job.key).unique().filter(|key| **key != first.job.key).count() {
                0 => lead,
                more => format!(
                    "{lead}, and {} {} failing",
                    count(more, "more service"),
                    singular_or_plural(more, "is", "are")
                ),
            };
        let down = services
            .iter()
            .filter(|service| service.working == 0)
            .map(|service| &service.job.key)
            .unique()
            .collect_vec();
        let consequence = match down.len() {
            0 => "The remaining allocations carry all the load, and a drain of their nodes can hang.".to_owned(),
            jobs => format!("{} {} down.", text::list(down, 8), singular_or_plural(jobs, "is", "are")),
        };
        let allocs = services.iter().flat_map(|service| &service.failures).filter_map(|failure| failure.alloc());
        Some(Finding {
            jobs: services.iter().map(|service| service.job.key.clone()).collect(),
            nodes: allocs.map(|alloc| self.cluster().node_name(&alloc.node).to_owned()).collect(),
            evidence: describe_cases(others, "group", |service| self.describe_degraded_service(service)),
            consequence,
            remedy: self.recovery_remedy(services),
            ..Finding::new(
                FindingKind::Failing,
                "services",
                severity(first),
                title,
                self.describe_degraded_service(first),
            )
        })
    }

    /// The headline for a service that is below its count, with the cause as its detail. `None` for any other job.
    pub(crate) fn degraded_service_headline(&self, job: &Job) -> Option<Headline> {
        let degraded = degraded_services(self.cluster(), self.state.now, &|key| *key == job.key);
        let worst = degraded.first()?;
        Some(Headline::new(
            severity(worst).status(),
            self.describe_working_count(worst).text,
            self.describe_failures(worst).text.trim(),
        ))
    }

    pub(super) fn describe_degraded_service(&self, service: &DegradedService) -> Sentence {
        self.describe_working_count(service).and(".").and_all(self.describe_failures(service).spans)
    }

    fn describe_working_count(&self, DegradedService { job, group, working, .. }: &DegradedService) -> Sentence {
        let runs = format!(" runs {working} of {}", count(group.count, "allocation"));
        Sentence::default().and_all(self.group_spans(&job.key, &group.name)).and(runs)
    }

    /// Describes the most serious kind of failure. The text starts with a space.
    fn describe_failures(
        &self,
        DegradedService { job, failures, has_failed_update, .. }: &DegradedService,
    ) -> Sentence {
        let lead = Sentence::from(match has_failed_update {
            true => format!(" The deployment of version {} has failed. ", job.version),
            false => " ".to_owned(),
        });
        let Some(&failure) = failures.first() else { return lead };
        let same_kind =
            failures.iter().filter(|other| std::mem::discriminant(*other) == std::mem::discriminant(&failure));
        let names = super::join_spans(
            same_kind.clone().filter_map(|failure| failure.alloc()).map(|alloc| self.alloc_span(alloc)),
        );
        let verb = |one, many| singular_or_plural(same_kind.clone().count(), one, many);
        let state = match failure {
            AllocFailure::NotPlaced(missing) => {
                format!(
                    "{} {} missing, and Nomad is not trying to place any",
                    count(missing, "allocation"),
                    singular_or_plural(missing, "is", "are")
                )
            }
            AllocFailure::Failed(_) => format!(" failed, and Nomad will not reschedule {}", verb("it", "them")),
            AllocFailure::Rescheduling(_) => {
                format!(" failed, and Nomad is waiting to reschedule {}", verb("it", "them"))
            }
            AllocFailure::Unhealthy(_) => " did not become healthy".to_owned(),
            AllocFailure::Restarting(_) => format!(" {} waiting to restart", verb("is", "are")),
            AllocFailure::Disconnected(_) => format!(" {} on a disconnected node", verb("is", "are")),
        };
        let last_events = failure.alloc().map(|alloc| describe_task_events(&alloc.task_failure)).unwrap_or_default();
        lead.and_all(names).and(format!("{state}{last_events}."))
    }

    /// The remedy for all degraded services. Services that need the same action share one sentence.
    fn recovery_remedy(&self, services: &[DegradedService]) -> FindingRemedy {
        let advice = services.iter().map(|service| (service, self.recovery_advice(service))).collect_vec();
        let sentence = |text: &str| {
            let keys = advice.iter().filter(|(_, advice)| advice.text == text).map(|(service, _)| &service.job.key);
            format!("For {}: {text}", text::list(keys.unique(), MAX_NAMES_IN_SENTENCE))
        };
        let commands = advice.iter().take(MAX_NAMES_IN_SENTENCE).flat_map(|(service, advice)| {
            let key = &service.job.key;
            let alloc = service.failures.iter().find_map(|failure| failure.alloc());
            let alloc_command = alloc.map(|alloc| self.namespaced_command(key, "alloc status", alloc.id.as_str()));
            let job_command = advice.job_subcommand.map(|verb| self.namespaced_command(key, verb, &key.job));
            alloc_command.into_iter().chain(job_command)
        });
        let jobs = services.iter().map(|service| &service.job.key).unique().take(MAX_NAMES_IN_SENTENCE);
        FindingRemedy {
            text: advice.iter().map(|(_, advice)| advice.text).unique().map(sentence).join(" "),
            links: jobs.map(|key| self.page_link(&format!("See {key}"), PageRoute::Job(key.clone()))).collect(),
            commands: commands.unique().collect(),
        }
    }

    fn recovery_advice(&self, service: &DegradedService) -> RecoveryAdvice {
        let DegradedService { job, group, failures, has_failed_update, .. } = service;
        let (text, job_subcommand) = match failures.first() {
            _ if *has_failed_update && job.version == 0 => {
                ("Nomad places no more allocations for a failed deployment. Fix the job and run it again.", None)
            }
            _ if *has_failed_update => (
                "Nomad places no more allocations for a failed deployment. Revert to a version that works, or fix the \
                 job and run it again.",
                Some("job history"),
            ),
            Some(AllocFailure::Failed(_)) if group.has(GroupFeature::NeverReschedules) => (
                "Its reschedule block allows no attempts, and stopping the job does not reset that. Fix the cause, \
                 then run the job with a change that restarts its tasks, such as a new meta value.",
                None,
            ),
            Some(AllocFailure::Failed(_)) => (
                "Find out why it failed and fix that. Then force Nomad to reschedule.",
                Some("job eval -force-reschedule"),
            ),
            Some(AllocFailure::NotPlaced(_)) if self.cluster().unfinished_deployment(job).is_some() => (
                "Nomad places no more allocations until the job's deployment is promoted or resumed.",
                Some("job deployments"),
            ),
            Some(AllocFailure::NotPlaced(_)) => ("Evaluate the job.", Some("job eval")),
            Some(AllocFailure::Disconnected(_)) => ("Reconnect the node's Nomad client to the servers.", None),
            _ => ("Read the task's events and logs to find the cause.", None),
        };
        RecoveryAdvice { text, job_subcommand }
    }

    pub(super) fn failed_sysbatch_finding(&self, set: &GapSet) -> Option<Finding> {
        let &CoverageGap { job, node, verdict } = set.gaps.first()?;
        let first = self.node_coverage(job, node, verdict, None);
        let by_job = set.by_job();
        let nodes = set.node_names();
        let jobs = by_job.iter().map(|gaps| gaps[0].job.root_key()).collect_vec();
        let title = format!(
            "{} did not complete on {}",
            text::list(&jobs, MAX_NAMES_IN_SENTENCE),
            text::list(&nodes, MAX_NAMES_IN_SENTENCE)
        );
        let reasons = first.reasons.iter().map(|reason| &reason.message).unique().join(" ");
        let message = Sentence::from("The sysbatch job ")
            .and(TextSpan::job(&job.key))
            .and(format!(" has completed on {} nodes. {reasons}", self.coverage_fraction(job)));
        let evidence = describe_cases(not_yet_described(&by_job), "job", |gaps| {
            let nodes = node_spans(gaps.iter().map(|gap| gap.node.name.as_str()));
            Sentence::from(TextSpan::job(&gaps[0].job.key)).and(" did not complete on ").and_all(nodes).and(".")
        });
        Some(Finding {
            jobs: by_job.iter().map(|gaps| gaps[0].job.key.clone()).collect(),
            nodes,
            evidence,
            consequence:
                "The job has not finished on those nodes. Nomad does not reschedule a failed sysbatch allocation."
                    .to_owned(),
            remedy: self.gap_remedy(set, job, &first),
            ..Finding::new(FindingKind::Failing, "sysbatch", Severity::Warning, title, message)
        })
    }
}

fn severity(service: &DegradedService) -> Severity {
    if service.is_critical() { Severity::Critical } else { Severity::Warning }
}

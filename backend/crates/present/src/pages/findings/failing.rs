//! The findings about services that are below their count, and about sysbatch jobs that have failed.

use itertools::Itertools;
use plimsoll_cluster::model::{Job, Trait};
use plimsoll_engine::findings::{Failure, GapSet, ShortService, short_services};
use plimsoll_shared::api::{Answer, Cure, Finding, FindingKind, Sentence, Severity, Span};
use plimsoll_shared::text::{self, agree, count};
use plimsoll_shared::url::Place;

use super::{NAMED, node_spans, some};
use crate::Presenter;
use crate::wording::reasons::events;

impl Presenter<'_> {
    pub(super) fn short_services(&self, services: &[ShortService]) -> Option<Finding> {
        let (first, others) = services.split_first()?;
        let lead = self.tally_of(first).text;
        let title = match others.iter().map(|it| &it.job.key).unique().filter(|key| **key != first.job.key).count() {
            0 => lead,
            more => format!(
                "{lead}, and {} {} count",
                count(more, "more service"),
                agree(more, "is below its", "are below their")
            ),
        };
        let down = services.iter().filter(|it| it.working == 0).map(|it| &it.job.key).unique().collect_vec();
        let consequence = match down.len() {
            0 => "The remaining allocations carry all the load, and a drain of their nodes can hang.".to_owned(),
            jobs => format!("{} {} down.", text::list(down, 8), agree(jobs, "is", "are")),
        };
        let allocs = services.iter().flat_map(|it| &it.failures).filter_map(|failure| failure.alloc());
        Some(Finding {
            jobs: services.iter().map(|it| it.job.key.clone()).collect(),
            nodes: allocs.map(|alloc| self.cluster().node_name(&alloc.node).to_owned()).collect(),
            evidence: some(others, "group", |it| self.shortfall(it)),
            consequence,
            remedy: self.ways_to_recover(services),
            ..Finding::new(FindingKind::Failing, "services", severity(first), title, self.shortfall(first))
        })
    }

    /// The headline for a service that is below its count, with the cause as its detail. `None` for any other job.
    pub(crate) fn why_short(&self, job: &Job) -> Option<Answer> {
        let short = short_services(self.cluster(), self.situation.now, &|key| *key == job.key);
        let worst = short.first()?;
        Some(Answer::new(severity(worst).tone(), self.tally_of(worst).text, self.cause_of(worst).text.trim()))
    }

    fn shortfall(&self, service: &ShortService) -> Sentence {
        self.tally_of(service).and(".").and_all(self.cause_of(service).spans)
    }

    fn tally_of(&self, ShortService { job, group, working, .. }: &ShortService) -> Sentence {
        let runs = format!(" runs {working} of {}", count(group.count, "allocation"));
        Sentence::default().and_all(self.group_spans(&job.key, &group.name)).and(runs)
    }

    /// Describes the most serious kind of failure. The text starts with a space.
    fn cause_of(&self, ShortService { job, failures, has_failed_update, .. }: &ShortService) -> Sentence {
        let lead = Sentence::from(match has_failed_update {
            true => format!(" The deployment of version {} has failed. ", job.version),
            false => " ".to_owned(),
        });
        let Some(&failure) = failures.first() else { return lead };
        let alike = failures.iter().filter(|other| std::mem::discriminant(*other) == std::mem::discriminant(&failure));
        let names = super::listed(alike.clone().filter_map(|it| it.alloc()).map(|alloc| self.alloc_span(alloc)));
        let verb = |one, many| agree(alike.clone().count(), one, many);
        let state = match failure {
            Failure::NotPlaced(missing) => {
                format!(
                    "{} {} missing, and Nomad is not trying to place any",
                    count(missing, "allocation"),
                    agree(missing, "is", "are")
                )
            }
            Failure::Failed(_) => format!(" failed, and Nomad will not reschedule {}", verb("it", "them")),
            Failure::Rescheduling(_) => format!(" failed, and Nomad is waiting to reschedule {}", verb("it", "them")),
            Failure::Unhealthy(_) => " did not become healthy".to_owned(),
            Failure::Restarting(_) => format!(" {} waiting to restart", verb("is", "are")),
            Failure::Disconnected(_) => format!(" {} on a disconnected node", verb("is", "are")),
        };
        let last_events = failure.alloc().map(|alloc| events(&alloc.trouble)).unwrap_or_default();
        lead.and_all(names).and(format!("{state}{last_events}."))
    }

    /// The remedy for all degraded services. Services that need the same action share one sentence.
    fn ways_to_recover(&self, services: &[ShortService]) -> Cure {
        let ways = services.iter().map(|service| (self.way_to_recover(service), service)).collect_vec();
        let sentence = |text: &str| {
            let keys = ways.iter().filter(|((other, _), _)| *other == text).map(|(_, service)| &service.job.key);
            format!("For {}: {text}", text::list(keys.unique(), NAMED))
        };
        let commands = ways.iter().take(NAMED).flat_map(|((_, on_job), ShortService { job, failures, .. })| {
            let alloc = failures.iter().find_map(|failure| failure.alloc());
            let status = alloc.map(|alloc| self.command(&job.key, "alloc status", alloc.id.as_str()));
            status.into_iter().chain(on_job.map(|verb| self.command(&job.key, verb, &job.key.job)))
        });
        let jobs = services.iter().map(|it| &it.job.key).unique().take(NAMED);
        Cure {
            text: ways.iter().map(|((text, _), _)| *text).unique().map(sentence).join(" "),
            links: jobs.map(|key| self.shortcut(&format!("See {key}"), Place::Job(key.clone()))).collect(),
            commands: commands.unique().collect(),
        }
    }

    /// What to do about one service, and the `nomad` subcommand to run on its job, if there is one.
    fn way_to_recover(&self, service: &ShortService) -> (&'static str, Option<&'static str>) {
        let ShortService { job, group, failures, has_failed_update, .. } = service;
        match failures.first() {
            _ if *has_failed_update && job.version == 0 => {
                ("Nomad places no more allocations for a failed deployment. Fix the job and run it again.", None)
            }
            _ if *has_failed_update => (
                "Nomad places no more allocations for a failed deployment. Revert to a version that works, or fix the \
                 job and run it again.",
                Some("job history"),
            ),
            Some(Failure::Failed(_)) if group.has(Trait::NeverReschedules) => (
                "Its reschedule block allows no attempts, and stopping the job does not reset that. Fix the cause, then \
                 run the job with a change that restarts its tasks, such as a new meta value.",
                None,
            ),
            Some(Failure::Failed(_)) => (
                "Find out why it failed and fix that. Then force Nomad to reschedule.",
                Some("job eval -force-reschedule"),
            ),
            Some(Failure::NotPlaced(_)) if self.cluster().unfinished_deployment(job).is_some() => (
                "Nomad places no more allocations until the job's deployment is promoted or resumed.",
                Some("job deployments"),
            ),
            Some(Failure::NotPlaced(_)) => ("Evaluate the job.", Some("job eval")),
            Some(Failure::Disconnected(_)) => ("Reconnect the node's Nomad client to the servers.", None),
            _ => ("Read the task's events and logs to find the cause.", None),
        }
    }

    pub(super) fn failed_sysbatch(&self, set @ GapSet { gaps, .. }: &GapSet) -> Option<Finding> {
        let &(job, node, verdict) = gaps.first()?;
        let first = self.node_coverage(job, node, verdict, None);
        let of_jobs = gaps.chunk_by(|a, b| a.0.key == b.0.key).collect_vec();
        let nodes = gaps.iter().map(|(_, node, _)| node.name.clone()).sorted().dedup().collect_vec();
        let jobs = of_jobs.iter().map(|gaps| gaps[0].0.family()).collect_vec();
        let title = format!("{} did not complete on {}", text::list(&jobs, NAMED), text::list(&nodes, NAMED));
        let told = first.reasons.iter().map(|reason| &reason.message).unique().join(" ");
        let message = Sentence::from("The sysbatch job ")
            .and(Span::job(&job.key))
            .and(format!(" has completed on {} nodes. {told}", self.fraction(job)));
        let evidence = some(&of_jobs[usize::from(of_jobs[0].len() == 1)..], "job", |gaps| {
            let nodes = node_spans(gaps.iter().map(|(_, node, _)| node.name.as_str()));
            Sentence::from(Span::job(&gaps[0].0.key)).and(" did not complete on ").and_all(nodes).and(".")
        });
        Some(Finding {
            jobs: of_jobs.iter().map(|gaps| gaps[0].0.key.clone()).collect(),
            nodes,
            evidence,
            consequence:
                "The job has not finished on those nodes. Nomad does not reschedule a failed sysbatch allocation."
                    .to_owned(),
            remedy: self.cure_for_gaps(set, job, &first),
            ..Finding::new(FindingKind::Failing, "sysbatch", Severity::Warning, title, message)
        })
    }
}

fn severity(service: &ShortService) -> Severity {
    if service.is_critical() { Severity::Critical } else { Severity::Warning }
}

//! The findings about system jobs: gaps, jobs that match no node, and gaps that preemption could close.

use itertools::Itertools;
use plimsoll_cluster::fit::PRIORITY_GAP;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_engine::findings::{Claim, GapSet};
use plimsoll_shared::api::{Cure, Finding, FindingKind, NodeCoverage, Prevention, Sentence, Severity, Span, advice};
use plimsoll_shared::domain::{Goal, ReasonKind, Scope, Setting, State};
use plimsoll_shared::text::{self, agree, count, hcl_string};
use plimsoll_shared::url::Place;

use super::{NAMED, node_spans, scope_of, some};
use crate::Presenter;

/// Nomad's default for `job_max_priority`.
const HIGHEST_PRIORITY: i64 = 100;

impl Presenter<'_> {
    pub(super) fn gaps(&self, set @ GapSet { kind, gaps }: &GapSet) -> Option<Finding> {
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
        let message = Sentence::from(Span::job(&job.key)).and(format!(" runs on {} nodes. {told}", self.fraction(job)));
        let untold = &of_jobs[usize::from(of_jobs[0].len() == 1)..];
        let evidence = some(untold, "job", |gaps| {
            let (job, nodes) = (gaps[0].0, node_spans(gaps.iter().map(|(_, node, _)| node.name.as_str())));
            let lead = Sentence::from(Span::job(&job.key));
            lead.and(format!(" ({}) is missing from ", self.fraction(job))).and_all(nodes).and(" for the same reason.")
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
            remedy: self.cure_for_gaps(set, job, &first),
            gap: Some(first),
            ..Finding::new(FindingKind::CoverageGap, &subject, severity, title, message)
        })
    }

    pub(super) fn fraction(&self, job: &Job) -> String {
        let coverage = self.analysis.coverage(&job.key);
        coverage.map(|it| format!("{}/{}", it.count(State::Covered), it.expected())).unwrap_or_default()
    }

    pub(super) fn cure_for_gaps(&self, GapSet { gaps, .. }: &GapSet, job: &Job, first: &NodeCoverage) -> Cure {
        let Some(remedy) = &first.remedy else {
            let (texts, commands): (Vec<_>, _) =
                advice(&first.reasons).into_iter().map(|it| (it.text, it.command)).unzip();
            let links = vec![self.shortcut("See every reason", Place::JobCoverage(job.key.clone()))];
            return Cure { text: texts.join(" "), links, commands };
        };
        if gaps.len() > 1 {
            let links =
                self.rebalance("Review the moves", &[Goal::Coverage], scope_of(gaps.iter().map(|gap| &gap.0.key)));
            return Cure {
                text: format!("For {} on {}: {}", job.key, first.name, remedy.message),
                links,
                commands: Vec::new(),
            };
        }
        let links =
            vec![self.shortcut(remedy.invitation(), Place::Rebalance(Scope::gap(&job.key, &first.name).into()))];
        Cure { text: remedy.message.clone(), links, commands: Vec::new() }
    }

    pub(super) fn nowhere(&self, jobs: &[&Job]) -> Option<Finding> {
        let (first, keys) = (&jobs.first()?.key, || jobs.iter().map(|job| &job.key));
        let title = format!("{} {} nowhere", text::list(keys(), NAMED), agree(jobs.len(), "runs", "run"));
        let message = Sentence::from("Every node is excluded by the datacenters, pool or constraints of ");
        Some(Finding {
            jobs: keys().cloned().collect(),
            consequence: "Nomad reports no failure for a system job that matches no node.".to_owned(),
            remedy: Cure {
                text: "Correct the job's datacenters, pool or constraints, or stop it if it is no longer needed."
                    .to_owned(),
                links: vec![self.shortcut("See what excludes each node", Place::JobCoverage(first.clone()))],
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

    pub(super) fn claims(&self, claims: &[Claim]) -> Option<Finding> {
        let is_off = self.cluster().facts.forbids_preemption(JobKind::System);
        // Advise the same priority for all the jobs, so that none of them preempts another.
        let priority = claims.iter().map(|claim| claim.priority).max()?;
        let too_close = claims.iter().filter(|claim| claim.priority > claim.job.priority).map(|claim| claim.job);
        let too_close = too_close.collect_vec();
        let exposed = claims.iter().flat_map(|claim| claim.neighbours.iter().chain([&claim.job])).copied();
        let exposed = exposed.filter(|job| job.priority <= priority.saturating_sub(PRIORITY_GAP));
        let exposed = exposed.filter(|job| too_close.iter().all(|raised| raised.key != job.key));
        let exposed = exposed.unique_by(|job| &job.key).collect_vec();
        let tell = |Claim { job, nodes, priority, .. }: &Claim| {
            let lead = match *priority > job.priority {
                true => {
                    format!(" has priority {}, and needs {priority} to preempt enough allocations on ", job.priority)
                }
                false => " has a high enough priority to preempt allocations on ".to_owned(),
            };
            Sentence::from(Span::job(&job.key))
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
            let names = text::list(exposed.iter().map(|job| self.audience.name_of(&job.key)).unique(), NAMED);
            format!(" It may preempt other system jobs too, so first give {names} priority {priority}.")
        });
        let raised = too_close.iter().chain(&exposed).filter(|job| self.audience.sees(&job.key));
        let switch = Place::Scheduler([(Setting::PreemptSystem, Setting::switch(true).to_owned())].into());
        let preview = self.rebalance(
            "Preview the moves instead",
            &[Goal::Coverage],
            scope_of(claims.iter().map(|it| &it.job.key)),
        );
        Some(Finding {
            jobs: claims.iter().map(|claim| claim.job.key.clone()).collect(),
            nodes: claims.iter().flat_map(|claim| &claim.nodes).map(|node| node.name.clone()).collect(),
            evidence: some(others, "job", tell),
            consequence:
                "Without preemption, whichever job is placed first keeps the capacity. The gap can open again on any \
                 node that fills up."
                    .to_owned(),
            remedy: Cure {
                text: format!(
                    "{text} Nomad then preempts other allocations, all at once, and places them elsewhere if they fit.{}",
                    shelter.unwrap_or_default()
                ),
                links: is_off.then(|| self.shortcut("Review the setting", switch)).into_iter().chain(preview).collect(),
                commands: Vec::new(),
            },
            prevention: raise(&raised.copied().collect_vec(), priority).into_iter().collect(),
            ..Finding::new(FindingKind::Preemption, "", Severity::Warning, title, off.and_all(tell(first).spans))
        })
    }
}

fn raise(jobs: &[&Job], priority: i64) -> Option<Prevention> {
    let limit =
        if priority > HIGHEST_PRIORITY { " That requires a higher job_max_priority on the servers." } else { "" };
    let lines = |job: &&Job| format!("job {} {{\n  priority = {priority}\n}}", hcl_string(&job.key.job));
    (!jobs.is_empty()).then(|| Prevention {
        text: format!(
            "With preemption on, a job can preempt jobs whose priority is at least {PRIORITY_GAP} lower.{limit}"
        ),
        hcl: Some(jobs.iter().map(lines).join("\n\n")),
        command: None,
    })
}

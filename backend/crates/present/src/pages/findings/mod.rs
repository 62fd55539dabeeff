//! Builds the findings report: every finding as sentences, sorted by severity, under one headline.

mod blocked;
mod concentration;
mod config;
mod drift;
mod failing;
mod gaps;
mod imbalance;
mod jobs;
mod nodes;

use itertools::Itertools;
use plimsoll_engine::findings;
use plimsoll_engine::plan::EVEN_LOAD;
use plimsoll_shared::api::{
    Answer, Finding, FindingKind, FindingsReport, JobCoverage, Sentence, Severity, Shortcut, Span,
};
use plimsoll_shared::domain::{Goal, Scope, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, agree, count, number};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{Link, Place, Request};

use crate::{Listing, Presenter};

/// How many cases of one finding get a sentence of their own.
const TOLD: usize = 4;
/// How many names a sentence lists before it says "and 5 more".
const NAMED: usize = 3;
/// How many jobs and nodes one finding lists in its JSON.
const LISTED: usize = 100;

impl Presenter<'_> {
    pub fn findings(&self) -> FindingsReport {
        self.diagnosis(&self.system_jobs(Listing::None))
    }

    /// Requests the usage readings of the current batch.
    pub fn sample_usage(&self) {
        let suspects = findings::suspects(self.analysis, &self.situation.readings, &|job| self.audience.sees(job));
        findings::rota(self.analysis, &suspects, self.situation.now).into_iter().for_each(|it| drop(self.sample(it)));
    }

    pub(crate) fn diagnosis(&self, system_jobs: &[JobCoverage]) -> FindingsReport {
        self.sample_usage();
        let (sees, limits) = (|job: &JobKey| self.audience.sees(job), &self.planning.limits);
        let told = |found: Vec<findings::Finding>| found.iter().filter_map(|finding| self.tell(finding)).collect_vec();
        let mut findings = told(findings::glance(self.situation, self.analysis, &sees));
        findings.extend(self.recalled_findings(|| told(findings::weigh(self.situation, self.analysis, &sees, limits))));
        findings.sort_by_key(|finding| (finding.severity, finding.kind));
        for finding in &mut findings {
            finding.jobs = finding.jobs.iter().unique().take(LISTED).cloned().collect();
            finding.nodes = finding.nodes.iter().unique().take(LISTED).cloned().collect();
        }
        let unchecked = self.unchecked();
        FindingsReport {
            region: self.cluster().facts.region.clone(),
            complete: self.is_complete(),
            answer: self.verdict(&findings, system_jobs, unchecked.is_empty()),
            findings,
            unchecked,
        }
    }

    fn tell(&self, finding: &findings::Finding) -> Option<Finding> {
        use findings::Finding::*;
        match finding {
            ShortServices(services) => self.short_services(services),
            FailedSysbatch(set) => self.failed_sysbatch(set),
            Gaps(set) => self.gaps(set),
            Nowhere(jobs) => self.nowhere(jobs),
            Preemption(claims) => self.claims(claims),
            Stacking(stacks, why) => self.stacking(stacks, *why),
            Imbalance(uneven, origins) => self.imbalance(uneven, origins),
            InOneDatacenter(groups) => self.in_one_datacenter(groups),
            OnOneValue(jobs) => self.on_one_value(jobs),
            Drifted(allocs) => self.drifted(allocs),
            OffAffinity(allocs) => self.off_affinity(allocs),
            OffSpread(missed) => self.off_spread(missed),
            Blocked(jobs) => self.blocked(jobs),
            Headroom(fragile) => self.headroom(fragile),
            Idle(nodes) => self.idle(nodes),
            Paused => Some(self.paused()),
            Overrides(pools) => self.overrides(pools),
            TooOld(settings) => self.too_old(settings),
            Suspects(suspects) => self.suspects(suspects),
        }
    }

    fn unchecked(&self) -> Vec<String> {
        let facts = &self.cluster().facts;
        let partial = "Some allocations may be missing from the data, so stacking, imbalance, drift, preemption, \
                       headroom and idle nodes were not checked.";
        let (scheduler, pools) = (self.audience.scheduler_token(), self.audience.pools_token());
        let notes = [
            (!self.cluster().is_whole()).then(|| partial.to_owned()),
            facts
                .scheduler
                .is_none()
                .then(|| format!("{scheduler} is missing operator read, so imbalance was not checked.")),
            facts
                .may_hide_overrides()
                .then(|| format!("{pools} is missing node_pool read, so the pools' own algorithms were not checked.")),
        ];
        notes.into_iter().flatten().collect()
    }

    /// The report's headline. It also shows coverage problems that raise no finding, such as a node that is down.
    fn verdict(&self, findings: &[Finding], system_jobs: &[JobCoverage], all_checked: bool) -> Answer {
        let coverage = self.coverage_answer(system_jobs);
        let is_covered = system_jobs.first().is_none_or(|worst| worst.tone == Tone::Good);
        let (lead, others) = match findings.split_first() {
            Some((worst, others)) if worst.kind == FindingKind::CoverageGap => {
                (coverage, others.iter().filter(|other| other.kind != worst.kind).collect())
            }
            Some((worst, others)) if worst.severity < Severity::Info || is_covered || !self.is_complete() => {
                let is_all = others.is_empty() && self.is_complete() && all_checked && is_covered;
                let detail = if is_all { "Nothing else is wrong." } else { "" };
                (Answer::new(self.temper(worst.severity.tone()), &worst.title, detail), others.iter().collect())
            }
            _ if !is_covered && self.is_complete() => (coverage, findings.iter().collect_vec()),
            _ => return self.clean_bill(system_jobs.len(), all_checked),
        };
        let tally =
            others.iter().map(|finding| finding.severity).dedup_with_count().map(
                |(findings, severity)| match severity {
                    Severity::Critical => count(findings, "critical finding"),
                    Severity::Warning => count(findings, "warning"),
                    Severity::Info => count(findings, "note"),
                },
            );
        let rest = if others.is_empty() { String::new() } else { format!(" Also below: {}.", text::list(tally, 3)) };
        Answer { detail: (lead.detail + &rest).trim().to_owned(), ..lead }
    }

    fn clean_bill(&self, system_jobs: usize, all_checked: bool) -> Answer {
        let cluster = self.cluster();
        let open = cluster.nodes.values().filter(|node| cluster.standing(node).is_open()).count();
        let nodes = match cluster.nodes.len() {
            all if all == open => count(all, "node"),
            all => format!("{} of {}", number(open as i64), count(all, "node")),
        };
        let coverage = match system_jobs {
            0 => "There are no system jobs.",
            _ => "Every system job is where it should be.",
        };
        let doubt = match self.situation.feed.is_current() {
            true => "Some checks could not run, so there may be problems that are not shown.",
            false => "The data is out of date, so this may have changed.",
        };
        match open {
            _ if !self.is_complete() || !all_checked => {
                Answer::new(Tone::Unknown, "No problem found in the available data", doubt)
            }
            0 => Answer::new(Tone::Neutral, "No node is ready and eligible", "Findings appear here once a node is."),
            _ => Answer::new(
                Tone::Good,
                "The placement is healthy",
                format!("{nodes} {} ready and eligible. {coverage}", agree(open, "is", "are")),
            ),
        }
    }

    pub(crate) fn shortcut(&self, label: &str, place: Place) -> Shortcut {
        let link = Link { region: Some(self.cluster().facts.region.clone()), ..place.into() };
        Shortcut { label: label.to_owned(), href: link.to_string() }
    }

    fn rebalance(&self, label: &str, goals: &[Goal], scope: Scope) -> Vec<Shortcut> {
        vec![self.shortcut(label, Place::Rebalance(Request::aiming(goals, scope)))]
    }

    /// A time in UTC. It includes the date, unless that is the date of the data.
    fn moment(&self, at: Timestamp) -> Span {
        let [then, now] = [at, self.as_of()].map(Timestamp::rfc3339);
        let shown = if then[..10] == now[..10] { &then[11..16] } else { &then[..16] };
        Span { at: Some(at), ..format!("{} UTC", shown.replace('T', " ")).into() }
    }

    fn job_span(&self, key: &JobKey) -> Span {
        if self.audience.sees(key) { Span::job(key) } else { self.audience.name_of(key).into() }
    }

    fn job_spans<'k>(&self, jobs: impl IntoIterator<Item = &'k JobKey>) -> Vec<Span> {
        listed(jobs.into_iter().map(|key| self.job_span(key)).unique_by(|span| span.text.clone()))
    }
}

/// Joins links into a list such as "a, b and c".
fn listed(spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
    text::joined(spans.into_iter().collect(), 0, NAMED)
}

fn node_spans<'n>(names: impl IntoIterator<Item = &'n str>) -> Vec<Span> {
    listed(names.into_iter().unique().map(Span::node))
}

/// A sentence for each of the first few cases, and one more that counts the rest.
fn some<T>(cases: &[T], noun: &str, tell: impl FnMut(&T) -> Sentence) -> Vec<Sentence> {
    let untold = cases.len().saturating_sub(TOLD);
    let rest = (untold > 0).then(|| format!("The same applies to {}.", count(untold, &format!("more {noun}"))).into());
    cases.iter().take(TOLD).map(tell).chain(rest).collect()
}

/// The scope of the job if there is exactly one, and otherwise the entire cluster.
fn scope_of<'k>(jobs: impl Iterator<Item = &'k JobKey>) -> Scope {
    jobs.unique().exactly_one().map_or_else(|_| Scope::default(), Scope::job)
}

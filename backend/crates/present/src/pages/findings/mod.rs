//! Builds the findings report: every finding as sentences, sorted by severity, under one headline.

mod blocked;
mod concentration;
mod drift;
mod failing;
mod gaps;
mod hot_nodes;
mod imbalance;
pub(super) mod maintenance;
mod nodes;
mod pins;
mod scheduler_config;
mod stacking;

use itertools::Itertools;
use plimsoll_engine::findings;
use plimsoll_engine::plan::BALANCE_GOALS;
use plimsoll_shared::api::{
    Finding, FindingKind, FindingsReport, Headline, JobCoverage, PageLink, Sentence, Severity, TextSpan,
};
use plimsoll_shared::domain::{Goal, Scope, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, count, number, singular_or_plural};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl, PlanQuery};

use crate::{NodeListing, Presenter};

/// How many cases of one finding get a sentence of their own.
const MAX_CASES_DESCRIBED: usize = 4;
/// How many names a sentence lists before it says "and 5 more".
const MAX_NAMES_IN_SENTENCE: usize = 3;
/// How many jobs and nodes one finding lists in its JSON.
const MAX_NAMES_IN_JSON: usize = 100;

impl Presenter<'_> {
    pub fn findings(&self) -> FindingsReport {
        let mut report = self.findings_report(&self.system_jobs(NodeListing::None));
        // The overview keeps all nodes, because it marks them on the map.
        report.findings.iter_mut().for_each(|finding| finding.nodes.truncate(MAX_NAMES_IN_JSON));
        report
    }

    /// Requests the usage readings that are due. The cluster is sampled in batches, to find impossible readings
    /// and saturated hosts.
    pub fn sample_usage(&self) {
        let suspects = findings::suspect_readings(self.analysis, &self.state.readings, &|job| self.audience.sees(job));
        let saturated = findings::saturated_hosts(self.analysis, &self.state.readings);
        let hosts = findings::host_probes_due(self.analysis, &saturated, self.state.now);
        for probe in findings::probes_due(self.analysis, &suspects, self.state.now).into_iter().chain(hosts) {
            self.sample(probe);
        }
    }

    pub(crate) fn findings_report(&self, system_jobs: &[JobCoverage]) -> FindingsReport {
        self.sample_usage();
        let is_visible = |job: &JobKey| self.audience.sees(job);
        let limits = &self.plan_options.limits;
        let describe_all = |found: Vec<findings::RawFinding>| {
            found.iter().filter_map(|finding| self.describe_finding(finding)).collect_vec()
        };
        let mut findings = describe_all(findings::quick_findings(self.state, self.analysis, &is_visible));
        findings.extend(self.cached_findings(|| {
            describe_all(findings::expensive_findings(self.state, self.analysis, &is_visible, limits))
        }));
        findings.sort_by_key(|finding| (finding.severity, finding.kind));
        for finding in &mut findings {
            finding.jobs = finding.jobs.iter().unique().take(MAX_NAMES_IN_JSON).cloned().collect();
            finding.nodes = finding.nodes.iter().unique().cloned().collect();
            if self.is_past() {
                finding.remedy.commands.clear();
                finding.remedy.links.retain(|link| PageUrl::parse(&link.href).has_past());
                finding.prevention.iter_mut().for_each(|prevention| prevention.command = None);
            }
        }
        let unchecked = self.skipped_checks();
        FindingsReport {
            region: self.cluster().region_info.region.clone(),
            complete: self.is_complete(),
            answer: self.findings_headline(&findings, system_jobs, unchecked.is_empty()),
            findings,
            unchecked,
        }
    }

    fn describe_finding(&self, finding: &findings::RawFinding) -> Option<Finding> {
        use findings::RawFinding::*;
        match finding {
            DegradedServices(services) => self.degraded_services_finding(services),
            FailedSysbatch(set) => self.failed_sysbatch_finding(set),
            LeftoverPins(jobs) => Some(self.leftover_pins_finding(jobs)),
            Gaps(set) => self.gap_finding(set),
            NoMatchingNode(jobs) => self.no_matching_node_finding(jobs),
            Preemption(opportunities) => self.preemption_finding(opportunities),
            Stacking(stacks, why) => self.stacking_finding(stacks, *why),
            Imbalance(imbalanced, causes) => self.imbalance_finding(imbalanced, causes),
            InOneDatacenter(groups) => self.single_datacenter_finding(groups),
            GroupsNotSpread(jobs) => self.groups_not_spread_finding(jobs),
            Drifted(allocs) => self.constraint_drift_finding(allocs),
            OffAffinity(allocs) => self.affinity_drift_finding(allocs),
            OffSpread(groups) => self.spread_drift_finding(groups),
            Blocked(jobs) => self.blocked_finding(jobs),
            Headroom(no_headroom) => self.headroom_finding(no_headroom),
            IdleNodes(nodes) => self.idle_nodes_finding(nodes),
            Maintenance(nodes, unfinished) => self.maintenance_finding(nodes, unfinished),
            SchedulerPaused => Some(self.scheduler_paused_finding()),
            PoolOverrides(pools) => self.pool_override_finding(pools),
            UnsupportedSettings(settings) => self.unsupported_settings_finding(settings),
            SuspectReadings(suspects) => self.suspect_usage_finding(suspects),
            HotNodes(hosts) => self.hot_nodes_finding(hosts),
        }
    }

    /// The sentence of a service's critical finding, whether it is failing or blocked.
    pub(crate) fn describe_outage(&self, job: &JobKey, is_down: bool) -> Option<String> {
        let is_job = |key: &JobKey| key == job;
        let failing = findings::degraded_services(self.cluster(), self.state.now, &is_job);
        if let Some(service) = failing.iter().find(|service| service.is_critical()) {
            return Some(self.describe_degraded_service(service).text);
        }
        let wait = self.describe_wait(findings::blocked_jobs(self.cluster(), &is_job).first()?);
        let state = if is_down { " is down, and" } else { "" };
        Some(Sentence::from(TextSpan::job(job)).and(format!("{state} {wait}")).text)
    }

    fn skipped_checks(&self) -> Vec<String> {
        let region_info = &self.cluster().region_info;
        let partial = "Some allocations may be missing from the data, so stacking, imbalance, drift, preemption, \
                       headroom and idle nodes were not checked.";
        let scheduler = self.audience.token_name_for_scheduler();
        let pools = self.audience.token_name_for_pools();
        let notes = [
            (!self.cluster().is_complete()).then(|| partial.to_owned()),
            region_info
                .scheduler
                .is_none()
                .then(|| format!("{scheduler} is missing operator read, so imbalance was not checked.")),
            region_info
                .may_have_unread_overrides()
                .then(|| format!("{pools} is missing node_pool read, so the pools' own algorithms were not checked.")),
        ];
        notes.into_iter().flatten().collect()
    }

    /// The report's headline. It also shows coverage problems that raise no finding, such as a node that is down.
    fn findings_headline(&self, findings: &[Finding], system_jobs: &[JobCoverage], all_checked: bool) -> Headline {
        let coverage = self.coverage_headline(system_jobs);
        let is_covered = system_jobs.first().is_none_or(|worst| worst.tone == Status::Good);
        // A node in maintenance explains more than any other note, and than a system job that is starting on it.
        let maintenance = findings.iter().find(|finding| finding.kind == FindingKind::Maintenance);
        let has_only_notes = findings.iter().all(|finding| finding.severity == Severity::Info)
            && system_jobs.iter().all(|job| job.tone >= Status::Busy);
        let (lead, others) = match findings.split_first() {
            _ if let Some(note) = maintenance.filter(|_| has_only_notes && self.is_complete()) => (
                Headline::new(note.severity.status(), &note.title, &note.message),
                findings.iter().filter(|other| other.kind != note.kind).collect(),
            ),
            Some((worst, others)) if worst.kind == FindingKind::CoverageGap => {
                (coverage, others.iter().filter(|other| other.kind != worst.kind).collect())
            }
            Some((worst, others)) if worst.severity < Severity::Info || is_covered || !self.is_complete() => {
                let is_only_problem = others.is_empty() && self.is_complete() && all_checked && is_covered;
                let detail = if is_only_problem { "Nothing else is wrong." } else { "" };
                (
                    Headline::new(self.downgrade_if_incomplete(worst.severity.status()), &worst.title, detail),
                    others.iter().collect(),
                )
            }
            _ if !is_covered && self.is_complete() => (coverage, findings.iter().collect_vec()),
            _ => return self.no_findings_headline(system_jobs.len(), all_checked),
        };
        let counts =
            others.iter().map(|finding| finding.severity).dedup_with_count().map(
                |(findings, severity)| match severity {
                    Severity::Critical => count(findings, "critical finding"),
                    Severity::Warning => count(findings, "warning"),
                    Severity::Info => count(findings, "note"),
                },
            );
        let rest = if others.is_empty() { String::new() } else { format!(" Also found: {}.", text::list(counts, 3)) };
        Headline { detail: (lead.detail + &rest).trim().to_owned(), ..lead }
    }

    fn no_findings_headline(&self, system_jobs: usize, all_checked: bool) -> Headline {
        let cluster = self.cluster();
        let schedulable =
            cluster.nodes.values().filter(|node| cluster.scheduling_status(node).is_schedulable()).count();
        let nodes = match cluster.nodes.len() {
            all if all == schedulable => count(all, "node"),
            all => format!("{} of {}", number(schedulable as i64), count(all, "node")),
        };
        let coverage = match system_jobs {
            0 => "There are no system jobs.",
            _ => "Every system job is where it should be.",
        };
        let caveat = match self.state.sync_status.is_current() {
            true => "Some checks could not run, so there may be problems that are not shown.",
            false => "The data is out of date, so this may have changed.",
        };
        match schedulable {
            _ if !self.is_complete() || !all_checked => {
                Headline::new(Status::Unknown, "No problem found in the available data", caveat)
            }
            0 => {
                Headline::new(Status::Neutral, "No node is ready and eligible", "Findings appear here once a node is.")
            }
            _ => Headline::new(
                Status::Good,
                "The placement is healthy",
                format!("{nodes} {} ready and eligible. {coverage}", singular_or_plural(schedulable, "is", "are")),
            ),
        }
    }

    pub(crate) fn page_link(&self, label: &str, route: PageRoute) -> PageLink {
        let link = PageUrl { region: Some(self.cluster().region_info.region.clone()), ..route.into() };
        PageLink { label: label.to_owned(), href: link.to_string() }
    }

    /// A link to a page as it was at a time.
    pub(crate) fn page_link_at(&self, label: &str, route: PageRoute, at: Timestamp) -> PageLink {
        let link = self.page_link(label, route);
        PageLink { href: PageUrl::parse(&link.href).with_time(Some(at)).to_string(), ..link }
    }

    fn rebalance_links(&self, label: &str, goals: &[Goal], scope: Scope) -> Vec<PageLink> {
        vec![self.page_link(label, PageRoute::Rebalance(PlanQuery::for_goals(goals, scope)))]
    }

    fn time_span(&self, at: Timestamp) -> TextSpan {
        crate::wording::time_span(at, self.as_of())
    }

    fn job_span(&self, key: &JobKey) -> TextSpan {
        if self.audience.sees(key) { TextSpan::job(key) } else { self.audience.visible_name(key).into() }
    }

    fn job_spans<'k>(&self, jobs: impl IntoIterator<Item = &'k JobKey>) -> Vec<TextSpan> {
        join_spans(jobs.into_iter().map(|key| self.job_span(key)).unique_by(|span| span.text.clone()))
    }
}

/// Joins links into a list such as "a, b and c".
fn join_spans(spans: impl IntoIterator<Item = TextSpan>) -> Vec<TextSpan> {
    text::list_parts(spans.into_iter().collect(), 0, MAX_NAMES_IN_SENTENCE)
}

fn node_spans<'n>(names: impl IntoIterator<Item = &'n str>) -> Vec<TextSpan> {
    join_spans(names.into_iter().unique().map(TextSpan::node))
}

/// A sentence for each of the first few cases, and one more that counts the rest.
fn describe_cases<T>(cases: &[T], noun: &str, describe: impl FnMut(&T) -> Sentence) -> Vec<Sentence> {
    let remaining = cases.len().saturating_sub(MAX_CASES_DESCRIBED);
    let rest =
        (remaining > 0).then(|| format!("The same applies to {}.", count(remaining, &format!("more {noun}"))).into());
    cases.iter().take(MAX_CASES_DESCRIBED).map(describe).chain(rest).collect()
}

/// The scope of the job if there is exactly one, and otherwise the entire cluster.
fn scope_for_jobs<'k>(jobs: impl Iterator<Item = &'k JobKey>) -> Scope {
    jobs.unique().exactly_one().map_or_else(|_| Scope::default(), Scope::job)
}

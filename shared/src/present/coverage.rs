//! Coverage, for pages and for `plimsoll check`.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Presenter;
use crate::coverage::{Coverage, Verdict};
use crate::fit::Reason;
use crate::model::{JobKind, Node};
use crate::names::JobKey;
use crate::view::{Answer, CoverageList, CoverageReport, JobCoverage, NodeCoverage, State, Tone};
use crate::words::{self, agree};

/// How many gaps of one page get a plan tried. The others get a link to try one.
pub(super) const PLANS_PER_PAGE: usize = 6;

/// Which nodes of a job are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    None,
    FirstGap,
    All,
    AllWithRemedies,
}

impl Presenter<'_> {
    pub fn coverage_report(&self, listing: Listing) -> CoverageReport {
        let region = self.cluster().facts.region.clone();
        CoverageReport { region, complete: self.is_complete(), jobs: self.coverage_list(listing).jobs }
    }

    /// Worst first.
    pub(super) fn coverage_list(&self, listing: Listing) -> CoverageList {
        let visible = self.analysis.system_jobs().filter(|(job, _)| self.audience.sees(&job.key));
        let mut jobs = visible.map(|(job, coverage)| (self.tally(&job.key, coverage), coverage)).collect_vec();
        jobs.sort_by_key(|(job, _)| (job.tone, Reverse(job.missing())));
        let mut plans = PLANS_PER_PAGE;
        let jobs = jobs.into_iter().map(|(job, coverage)| self.list(job, coverage, listing, &mut plans)).collect_vec();
        CoverageList { answer: self.coverage_answer(&jobs), jobs }
    }

    /// Fails with the reason why the job has no coverage.
    pub fn job_coverage(&self, key: &JobKey, listing: Listing) -> Result<JobCoverage, Answer> {
        if let Some(coverage) = self.analysis.coverage(key).filter(|_| self.audience.sees(key)) {
            return Ok(self.list(self.tally(key, coverage), coverage, listing, &mut { PLANS_PER_PAGE }));
        }
        let (headline, detail) = match self.cluster().jobs.get(key).filter(|_| self.audience.sees(key)) {
            Some(job) if job.kind == JobKind::System => {
                (format!("{key} is stopped"), "It is not meant to run on any node.".to_owned())
            }
            Some(job) => (format!("{key} is a {} job", job.kind.word()), "Only system jobs have coverage.".to_owned()),
            None => (
                format!("There is no job {} in the namespace {}", key.job, key.namespace),
                "It may have been purged, or be out of the token's sight.".to_owned(),
            ),
        };
        Err(Answer::new(Tone::Unknown, headline, detail))
    }

    /// A job's coverage as if the cluster had only the nodes of one name.
    pub fn coverage_of_node(&self, key: &JobKey, name: &str) -> Option<JobCoverage> {
        let all = self.analysis.coverage(key).filter(|_| self.audience.sees(key))?;
        let mut coverage = Coverage::default();
        for node in self.cluster().nodes.values().filter(|node| node.name == name) {
            coverage.set(&node.id, all.verdict(&node.id).cloned());
        }
        let mut job = self.list(self.tally(key, &coverage), &coverage, Listing::All, &mut 0);
        match (job.covered, job.expected + job.unavailable) {
            (_, 0) => (job.tone, job.summary) = (self.temper(Tone::Neutral), format!("Not meant for {name}.")),
            (covered, wanted) if covered == wanted => job.summary = format!("Runs on {name}."),
            _ => {}
        }
        Some(job)
    }

    fn tally(&self, key: &JobKey, coverage: &Coverage) -> JobCoverage {
        let [covered, excluded, unavailable] =
            [State::Covered, State::Excluded, State::Unavailable].map(|s| coverage.count(s));
        let (missing, expected) = (coverage.nodes(State::Missing), coverage.expected());
        let standings =
            coverage.nodes(State::Unavailable).values().flat_map(Verdict::reasons).filter_map(|r| match r {
                Reason::Unavailable(standing) => Some(*standing),
                _ => None,
            });
        let out =
            standings.sorted().dedup_with_count().map(|(n, standing)| format!(", {n} {}", standing.word())).join("");
        let names =
            |state| words::list(coverage.nodes(state).keys().map(|id| self.cluster().node_name(id)).sorted(), 3);
        let (tone, summary) = if !missing.is_empty() {
            match missing.values().all(Verdict::is_doubtful) {
                true => (
                    Tone::Unknown,
                    format!("Not on {}, and Plimsoll cannot tell if it should be.", names(State::Missing)),
                ),
                false => (Tone::Bad, format!("Missing from {}.", names(State::Missing))),
            }
        } else if unavailable > 0 {
            (Tone::Warning, format!("Not on {}, where Nomad places nothing now.", names(State::Unavailable)))
        } else if expected == 0 {
            (Tone::Warning, "It runs nowhere: its datacenters, pool or constraints rule out every node.".to_owned())
        } else {
            (Tone::Good, "Runs on every node that it should.".to_owned())
        };
        JobCoverage {
            id: format!("{}/{}", key.namespace, key.job),
            key: key.clone(),
            covered,
            expected,
            excluded,
            unavailable,
            complete: self.is_complete(),
            tone: self.temper(tone),
            headline: format!("{covered}/{expected}{out}"),
            summary,
            nodes: None,
        }
    }

    fn list(&self, job: JobCoverage, coverage: &Coverage, listing: Listing, plans: &mut usize) -> JobCoverage {
        let most = match listing {
            Listing::None => return job,
            Listing::FirstGap => 1,
            Listing::All | Listing::AllWithRemedies => usize::MAX,
        };
        let considered = coverage.all().take(if listing == Listing::FirstGap { job.missing() } else { usize::MAX });
        let nodes = considered.filter_map(|(id, verdict)| Some((self.cluster().nodes.get(id)?, verdict)));
        let ordered = nodes.sorted_by_key(|(node, verdict)| (verdict.state, &node.name)).take(most);
        let rows = ordered.map(|(node, verdict)| {
            self.node_coverage(&job.key, node, verdict, (listing != Listing::All).then_some(&mut *plans))
        });
        JobCoverage { nodes: Some(rows.collect()), ..job }
    }

    /// `plans` is how many more plans may be tried for remedies. Unset: give no remedy.
    pub(super) fn node_coverage(
        &self,
        job: &JobKey,
        node: &Node,
        verdict: &Verdict,
        plans: Option<&mut usize>,
    ) -> NodeCoverage {
        NodeCoverage {
            name: node.name.clone(),
            id: node.id.clone(),
            state: verdict.state,
            doubtful: verdict.is_doubtful(),
            reasons: verdict.causes.iter().map(|cause| self.explain(cause, node)).collect(),
            fenced: self.cluster().is_fenced(node),
            remedy: plans.filter(|_| verdict.is_starved()).and_then(|plans| self.remedy(job, node, plans)),
        }
    }

    fn coverage_answer(&self, jobs: &[JobCoverage]) -> Answer {
        let with_gaps = jobs.iter().filter(|job| job.missing() > 0).collect_vec();
        let tone = self.temper(jobs.first().map_or(Tone::Neutral, |worst| worst.tone));
        let all = words::count(jobs.len(), "system job");
        let doubt = match self.situation.feed.is_current() {
            true => "The picture is incomplete, so this may not be the whole truth.",
            false => "The picture is out of date, so this may have changed.",
        };
        match (&with_gaps[..], jobs.first()) {
            ([only], _) => {
                let rest = match jobs.len() - 1 {
                    0 => String::new(),
                    _ => " No other system job has a gap.".to_owned(),
                };
                let rest = if self.is_complete() { rest } else { format!(" {doubt}") };
                Answer::new(tone, format!("{} {}", only.key, only.headline), only.summary.clone() + &rest)
            }
            ([_, ..], _) => {
                let each =
                    words::list(with_gaps.iter().map(|job| format!("{} {}/{}", job.key, job.covered, job.expected)), 4);
                Answer::new(tone, format!("{} of {all} have gaps", with_gaps.len()), format!("{each}."))
            }
            ([], _) if !self.is_complete() => Answer::new(tone, "No gap is in sight", doubt),
            ([], None) => {
                Answer::new(tone, "There are no system jobs", "Their coverage appears here once one is registered.")
            }
            ([], Some(worst)) if worst.tone != Tone::Good => Answer::new(
                tone,
                format!("{} {}", worst.key, worst.headline),
                format!("{} No job has a gap.", worst.summary),
            ),
            ([], Some(_)) => {
                let detail = format!(
                    "{all} {} on every node that {} should.",
                    agree(jobs.len(), "runs", "run"),
                    agree(jobs.len(), "it", "they")
                );
                Answer::new(tone, "Every system job is where it should be", detail)
            }
        }
    }
}

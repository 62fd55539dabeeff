//! Summarises one job's coverage as counts, a status and a few sentences.

use itertools::Itertools;
use plimsoll_cluster::coverage::{Coverage, GRACE, Verdict};
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Job, JobKind};
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::Spot;
use plimsoll_shared::domain::{ReasonKind, State, Tone};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, number};

use crate::Presenter;

impl Presenter<'_> {
    /// The state to show for one job on one node at the current time.
    pub(crate) fn spot(&self, job: &Job, node: &NodeId, verdict: &Verdict) -> Spot {
        match verdict.state {
            State::Missing if verdict.is_doubtful() => Spot::Unknown,
            State::Missing
                if self.situation.history.recall(&job.key, node, verdict).is_starting(self.situation.now) =>
            {
                Spot::Starting
            }
            State::Missing => Spot::Missing,
            State::Unavailable => Spot::Unavailable,
            State::Excluded => Spot::Excluded,
            State::Covered if !verdict.risks.is_empty() => Spot::AtRisk,
            State::Covered if verdict.outdated.is_some() => Spot::Outdated,
            State::Covered => Spot::Covered,
        }
    }

    /// For each kind of reason, the number of nodes from which the job is missing for that reason.
    pub fn missing_by_reason(&self, job: &Job, coverage: &Coverage) -> Vec<(ReasonKind, usize)> {
        let kinds = coverage.nodes(State::Missing).iter().flat_map(|(node, verdict)| {
            self.situation.history.recall(&job.key, node, verdict).reasons().map(Reason::kind).unique().collect_vec()
        });
        kinds.counts().into_iter().sorted().collect()
    }

    pub(crate) fn tally(&self, job: &Job, coverage: &Coverage) -> JobCoverage {
        let (missing, covering) = (coverage.nodes(State::Missing), coverage.nodes(State::Covered));
        let gaps = |spot| {
            missing
                .iter()
                .filter(|(node, verdict)| self.spot(job, node, verdict) == spot)
                .map(|(node, _)| node)
                .collect_vec()
        };
        let covered_with =
            |test: fn(&Verdict) -> bool| covering.iter().filter(|(_, v)| test(v)).map(|(node, _)| node).collect_vec();
        let nodes = Troubled {
            lacking: gaps(Spot::Missing),
            doubtful: gaps(Spot::Unknown),
            starting: gaps(Spot::Starting),
            unavailable: coverage.nodes(State::Unavailable).keys().collect(),
            outdated: covered_with(|verdict| verdict.outdated.is_some()),
            at_risk: covered_with(|verdict| !verdict.risks.is_empty()),
        };
        let (tone, summary) = self.sum_up(job, coverage, &nodes);
        let is_evaluable =
            |(id, verdict)| self.cluster().nodes.get(id).is_some_and(|node| self.is_evaluable(job, node, verdict));
        JobCoverage {
            id: job.key.path(),
            key: job.key.clone(),
            sysbatch: job.kind == JobKind::Sysbatch,
            covered: covering.len(),
            expected: coverage.expected(),
            excluded: coverage.count(State::Excluded),
            unavailable: nodes.unavailable.len(),
            starting: nodes.starting.len(),
            doubtful: nodes.doubtful.len(),
            outdated: nodes.outdated.len(),
            at_risk: nodes.at_risk.len(),
            evaluable: missing.iter().filter(|(id, _)| nodes.starting.binary_search(id).is_err()).any(is_evaluable),
            complete: self.is_complete(),
            tone: self.temper(tone),
            headline: headline(coverage, &nodes),
            summary,
            ui: self.job_ui(&job.key),
            nodes: None,
        }
    }

    /// Returns a sentence for every kind of problem, and the status of the worst one.
    fn sum_up(&self, job: &Job, coverage: &Coverage, nodes: &Troubled) -> (Tone, String) {
        let say = |ids: &[&NodeId], tone, sentence: &dyn Fn(String) -> String| {
            let names = text::list(ids.iter().map(|id| self.cluster().node_name(id)).sorted(), 3);
            (!ids.is_empty()).then(|| (tone, sentence(names)))
        };
        let all_gaps =
            |test: fn(&Reason) -> bool| coverage.nodes(State::Missing).values().flat_map(Verdict::reasons).all(test);
        let (lack, whole, gravity) = match job.kind {
            JobKind::System => ("Missing from", "Runs on every node where it should.", Tone::Bad),
            _ if all_gaps(|reason| reason.kind() == ReasonKind::Pending) => {
                ("Still running on", "Completed on every node.", Tone::Busy)
            }
            _ if all_gaps(|reason| matches!(reason.kind(), ReasonKind::Pending | ReasonKind::NotPlaced)) => {
                ("Not completed on", "Completed on every node.", Tone::Warning)
            }
            _ => ("Not completed on", "Completed on every node.", Tone::Bad),
        };
        let rolling = self.cluster().is_deploying(&job.key);
        let (age, rollout) = if rolling { (Tone::Busy, " A deployment is in progress.") } else { (Tone::Warning, "") };
        let said = [
            say(&nodes.lacking, gravity, &|names| format!("{lack} {names}.")),
            say(&nodes.doubtful, Tone::Unknown, &|names| {
                format!("Not on {names}, and Plimsoll cannot tell if it should be.")
            }),
            say(&nodes.starting, Tone::Busy, &|names| {
                format!("Starting on {names}; that may take {}.", text::span(GRACE))
            }),
            say(&nodes.unavailable, Tone::Warning, &|names| {
                format!("Not on {names}, where Nomad cannot place allocations now.")
            })
            .filter(|_| nodes.lacking.is_empty()),
            say(&nodes.outdated, age, &|names| format!("Older than version {} on {names}.{rollout}", job.version)),
            say(&nodes.at_risk, Tone::Warning, &|names| {
                format!("If it stopped on {names}, Nomad could not place it there again.")
            }),
        ];
        let (tones, sentences): (Vec<_>, Vec<_>) = said.into_iter().flatten().unzip();
        match tones.into_iter().min() {
            Some(tone) => (tone, sentences.join(" ")),
            None if coverage.expected() == 0 => {
                (Tone::Warning, "It runs nowhere: its datacenters, pool or constraints exclude every node.".to_owned())
            }
            None => (Tone::Good, whole.to_owned()),
        }
    }
}

/// The nodes on which a job has each kind of problem. Every list is sorted by node ID.
struct Troubled<'a> {
    lacking: Vec<&'a NodeId>,
    doubtful: Vec<&'a NodeId>,
    starting: Vec<&'a NodeId>,
    unavailable: Vec<&'a NodeId>,
    outdated: Vec<&'a NodeId>,
    at_risk: Vec<&'a NodeId>,
}

fn headline(coverage: &Coverage, nodes: &Troubled) -> String {
    let standings =
        coverage.nodes(State::Unavailable).values().flat_map(Verdict::reasons).filter_map(|reason| match reason {
            Reason::Unavailable(standing) => Some(*standing),
            _ => None,
        });
    let out = standings.sorted().dedup_with_count().map(|(count, standing)| (count, standing.word()));
    let rest = [(&nodes.starting, Spot::Starting), (&nodes.outdated, Spot::Outdated), (&nodes.at_risk, Spot::AtRisk)];
    let remarks = out.chain(rest.map(|(nodes, spot)| (nodes.len(), spot.word()))).filter(|(count, _)| *count > 0);
    let remarks = remarks.map(|(count, word)| format!(", {} {word}", number(count as i64))).join("");
    format!("{}/{}{remarks}", coverage.count(State::Covered), coverage.expected())
}

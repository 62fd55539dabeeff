//! The finding about uneven load, with its cause and how to prevent it.

use itertools::Itertools;
use plimsoll_cluster::model::WriteIndex;
use plimsoll_engine::findings::{Absence, AbsenceKind, ImbalanceCause, MoveCause};
use plimsoll_engine::plan::{Fixability, ImbalancedNodes, Outlier};
use plimsoll_shared::api::{
    Finding, FindingCause, FindingKind, FindingRemedy, Prevention, Sentence, Severity, TextSpan,
};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::text::{count, percent, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::{BALANCE_GOALS, MAX_CASES_DESCRIBED, node_spans};
use crate::{Presenter, shell_quote};

const SPREAD_OVER_NODES: &str = "spread {\n  attribute = \"${node.unique.id}\"\n}";

impl Presenter<'_> {
    pub(super) fn imbalance_finding(
        &self,
        imbalanced: &ImbalancedNodes,
        outlier_causes: &[(Outlier, ImbalanceCause)],
    ) -> Option<Finding> {
        let sets = outlier_causes.iter().into_group_map_by(|(_, root_cause)| finding_cause(root_cause));
        let causes = outlier_causes.iter().map(|(_, root_cause)| finding_cause(root_cause)).unique().collect_vec();
        let mut described =
            causes.iter().take(MAX_CASES_DESCRIBED).map(|cause| self.describe_imbalance_cause(&sets[cause]));
        let message = described.next()?;
        let main_cause = *causes.first()?;
        let outliers = || imbalanced.underloaded.iter().chain(&imbalanced.overloaded);
        let more = format!(
            "{} almost as far from the average.",
            count(imbalanced.unexamined, "more node") + singular_or_plural(imbalanced.unexamined, " is", " are")
        );
        let sides = [&imbalanced.underloaded, &imbalanced.overloaded]
            .into_iter()
            .filter_map(|side| self.describe_outliers(side, imbalanced.nodes.len()));
        let evidence = sides.chain(described).chain((imbalanced.unexamined > 0).then(|| more.into())).collect();

        let fixability = outliers().map(|outlier| outlier.fixability).max()?;
        let jobs = outlier_causes.iter().flat_map(|(outlier, root_cause)| match root_cause {
            ImbalanceCause::Moved { jobs, .. } => jobs,
            _ => &outlier.restricted_jobs,
        });
        let jobs = jobs.filter(|job| self.audience.sees(job)).cloned().collect_vec();
        let by_moves = |text: &str| FindingRemedy {
            text: text.to_owned(),
            links: self.rebalance_links("Preview the rebalance", &BALANCE_GOALS, Scope::pool(&imbalanced.pool)),
            commands: Vec::new(),
        };
        let remedy = match fixability {
            Fixability::WithoutConsent => by_moves("Move allocations from the fuller nodes to the emptier ones."),
            Fixability::WithConsent => by_moves(
                "Every move that would help needs your consent, for example to restart a single-allocation service. \
                 Give consent in the preview, or with --allow.",
            ),
            Fixability::NotByMoves => FindingRemedy {
                text: "No move would help much. If the imbalance is not intended, relax the jobs' constraints or move \
                       their data yourself."
                    .to_owned(),
                links: jobs
                    .first()
                    .map(|job| self.page_link("See the job", PageRoute::Job(job.clone())))
                    .into_iter()
                    .collect(),
                commands: Vec::new(),
            },
        };
        let severity = if fixability > Fixability::NotByMoves { Severity::Warning } else { Severity::Info };
        let title = format!("Load is uneven in the node pool “{}”", imbalanced.pool);
        Some(Finding {
            cause: Some(main_cause),
            pool: Some(imbalanced.pool.clone()),
            jobs,
            nodes: outliers().map(|outlier| self.outlier_name(outlier).to_owned()).collect(),
            evidence,
            consequence:
                "The fuller nodes run out of capacity first, even for system jobs, and losing one of them affects \
                 more allocations."
                    .to_owned(),
            remedy,
            prevention: self.imbalance_prevention(main_cause, &imbalanced.pool, fixability).into_iter().collect(),
            ..Finding::new(
                FindingKind::Imbalance,
                &format!("{}/{}", imbalanced.pool, imbalanced.nodes.first()?),
                severity,
                title,
                message,
            )
        })
    }

    fn outlier_name<'o>(&'o self, outlier: &'o Outlier) -> &'o str {
        self.cluster().node_name(&outlier.node)
    }

    fn describe_outliers(&self, outliers: &[Outlier], node_count: usize) -> Option<Sentence> {
        let (first @ Outlier { dimension, share, mean, .. }, others) = outliers.split_first()?;
        let figures = format!(
            " has {} of its {} allocated. The average is {} across {}.",
            percent(*share),
            dimension.name(),
            percent(*mean),
            count(node_count, "comparable node")
        );
        let sentence = Sentence::from(TextSpan::node(self.outlier_name(first))).and(figures);
        Some(match others.len() {
            0 => sentence,
            other_count => {
                sentence.and(" ").and_all(node_spans(others.iter().map(|other| self.outlier_name(other)))).and(format!(
                    " {} also far {} average.",
                    singular_or_plural(other_count, "is", "are"),
                    if share < mean { "below" } else { "above" }
                ))
            }
        })
    }

    /// Describes outliers that share one cause. The first gets a full sentence, and the others are only named.
    fn describe_imbalance_cause(&self, outliers: &[&(Outlier, ImbalanceCause)]) -> Sentence {
        let Some(((outlier, root_cause), others)) = outliers.split_first() else { return Sentence::default() };
        let node = Sentence::from(TextSpan::node(self.outlier_name(outlier)));
        let described = match root_cause {
            ImbalanceCause::NodeWasAbsent(absence, lost) => self.describe_absence(node, absence, *lost),
            ImbalanceCause::OthersWereAbsent(kind, node_count) => {
                let away = match kind {
                    AbsenceKind::New => "had not joined yet",
                    AbsenceKind::Drained => singular_or_plural(*node_count, "was drained", "were drained"),
                    AbsenceKind::Down => singular_or_plural(*node_count, "was down", "were down"),
                    AbsenceKind::Ineligible => singular_or_plural(*node_count, "was ineligible", "were ineligible"),
                };
                let other_nodes = count(*node_count, "other node");
                node.and(format!(
                    " received most of its allocations while {other_nodes} {away}. Nomad does not move them afterwards."
                ))
            }
            ImbalanceCause::Moved { how, jobs, allocs, at } => {
                let (verb, suffix) = match (how, outlier.share > outlier.mean) {
                    // Only the journals distinguish a run from a manual stop, and this token cannot read them.
                    (MoveCause::Manual, false) if !self.audience.reads.runs => {
                        ("moved, manually or by a rebalance, from", "")
                    }
                    (MoveCause::Manual, true) if !self.audience.reads.runs => {
                        ("moved, manually or by a rebalance, to", "")
                    }
                    (MoveCause::Manual, false) => {
                        ("restarted manually on", ". Nomad placed the replacements on other nodes")
                    }
                    (MoveCause::Manual, true) => ("restarted manually on other nodes and replaced on", ""),
                    (MoveCause::Run, false) => ("moved by a rebalance from", ""),
                    (MoveCause::Run, true) => ("moved by a rebalance to", ""),
                    (MoveCause::JobStopped, _) => {
                        ("stopped and not replaced on", ". Nomad moves nothing into the freed capacity")
                    }
                    (MoveCause::NodeAbsent(AbsenceKind::Down), _) => {
                        ("lost with a node that went down, and replaced on", "")
                    }
                    (MoveCause::NodeAbsent(_), _) => ("moved by a drain to", ""),
                };
                let lead =
                    Sentence::from(format!("{} of ", count(*allocs, "allocation"))).and_all(self.job_spans(jobs));
                let described =
                    lead.and(format!(" {} {verb} ", singular_or_plural(*allocs, "was", "were"))).and_all(node.spans);
                let last = if *allocs == 1 { " at " } else { ", the last at " };
                described.and_all(at.iter().flat_map(|at| [last.into(), self.time_span(*at)])).and(format!("{suffix}."))
            }
            ImbalanceCause::Constraints => {
                let effect = if outlier.share > outlier.mean {
                    " account for most of the load on "
                } else {
                    " keep most allocations off "
                };
                Sentence::from("The constraints, affinities, volumes or datacenters of ")
                    .and_all(self.job_spans(&outlier.restricted_jobs))
                    .and(effect)
                    .and_all(node.spans)
                    .and(".")
            }
            ImbalanceCause::Unknown => node.and(format!(
                " is far {} comparable nodes, and the cause is unknown. No drain, reboot or restart that explains it \
                 is on record. From before Plimsoll's history, Nomad keeps only a node's last ten events, and soon \
                 garbage-collects stopped allocations.",
                if outlier.share > outlier.mean { "fuller than" } else { "emptier than" }
            )),
        };
        match others {
            [] => described,
            _ => described
                .and(" The same applies to ")
                .and_all(node_spans(others.iter().map(|(other, _)| self.outlier_name(other))))
                .and("."),
        }
    }

    fn describe_absence(
        &self,
        node: Sentence,
        Absence { kind, start, end, has_exact_end }: &Absence,
        lost: usize,
    ) -> Sentence {
        let at = |prefix: &str, write: &WriteIndex| [prefix.into(), self.time_span(write.at)];
        let dated = |prefix: &str| at(prefix, end).into_iter().filter(|_| *has_exact_end);
        let (allocs, pronoun) = match lost {
            0 => ("its allocations".to_owned(), "them"),
            lost => (count(lost, "allocation"), singular_or_plural(lost, "it", "them")),
        };
        match kind {
            AbsenceKind::Drained => node
                .and_all(at(" was drained at ", start))
                .and_all(dated(" and came back at "))
                .and(format!(". Nomad moved {allocs} away, and does not move {pronoun} back.")),
            AbsenceKind::Down => node
                .and_all(at(" went down at ", start))
                .and_all(dated(", probably for a reboot, and came back at "))
                .and(format!(". Nomad replaced {allocs} on other nodes, and does not move {pronoun} back.")),
            AbsenceKind::Ineligible => node
                .and_all(at(" was ineligible from ", start))
                .and_all(dated(" until "))
                .and(", while most allocations were placed. Nomad does not move allocations to it afterwards."),
            AbsenceKind::New => node.and(" is new: it joined").and_all(dated(" at ")).and(format!(
                "{} after most allocations were placed. Nomad does not move running allocations to a new node.",
                if *has_exact_end { "," } else { "" }
            )),
        }
    }

    fn imbalance_prevention(&self, cause: FindingCause, pool: &str, fixability: Fixability) -> Option<Prevention> {
        let region = match self.state.regions.len() {
            ..=1 => String::new(),
            _ => format!("NOMAD_REGION={} ", shell_quote(&self.cluster().region_info.region)),
        };
        let plan =
            format!("plimsoll plan --pool={} --goal {} --json", shell_quote(pool), BALANCE_GOALS.iter().format(","));
        let when = match cause {
            FindingCause::Drain | FindingCause::Reboot | FindingCause::Ineligible => "each round of maintenance",
            FindingCause::NewNode => "adding nodes",
            FindingCause::Restart => {
                let text = "Add this block to the groups that you restart. Nomad then compares up to 100 nodes \
                            instead of a few.";
                return Some(Prevention {
                    text: text.to_owned(),
                    hcl: Some(SPREAD_OVER_NODES.to_owned()),
                    command: None,
                });
            }
            _ => return None,
        };
        Some(Prevention {
            text: format!("No job setting moves running allocations to an empty node. Run a rebalance after {when}."),
            hcl: None,
            command: (fixability == Fixability::WithoutConsent)
                .then(|| format!("{region}{plan} > plan.json && {region}plimsoll apply plan.json")),
        })
    }
}

fn finding_cause(root_cause: &ImbalanceCause) -> FindingCause {
    match root_cause {
        ImbalanceCause::NodeWasAbsent(Absence { kind, .. }, _)
        | ImbalanceCause::OthersWereAbsent(kind, _)
        | ImbalanceCause::Moved { how: MoveCause::NodeAbsent(kind), .. } => cause_of_absence(*kind),
        ImbalanceCause::Moved { how: MoveCause::Manual, .. } => FindingCause::Restart,
        ImbalanceCause::Moved { how: MoveCause::Run, .. } => FindingCause::Rebalance,
        ImbalanceCause::Moved { how: MoveCause::JobStopped, .. } => FindingCause::JobStopped,
        ImbalanceCause::Constraints => FindingCause::Constraints,
        ImbalanceCause::Unknown => FindingCause::Unknown,
    }
}

pub(super) fn cause_of_absence(kind: AbsenceKind) -> FindingCause {
    match kind {
        AbsenceKind::Drained => FindingCause::Drain,
        AbsenceKind::Down => FindingCause::Reboot,
        AbsenceKind::Ineligible => FindingCause::Ineligible,
        AbsenceKind::New => FindingCause::NewNode,
    }
}

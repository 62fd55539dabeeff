//! The finding about uneven load, with its cause and how to prevent it.

use itertools::Itertools;
use plimsoll_cluster::model::Stamp;
use plimsoll_engine::findings::{Absence, AbsenceKind, Departure, Origin};
use plimsoll_engine::plan::{Outlier, Relief, Uneven};
use plimsoll_shared::api::{Cure, Finding, FindingCause, FindingKind, Prevention, Sentence, Severity, Span};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::text::{agree, count, percent};
use plimsoll_shared::url::Place;

use super::{EVEN_LOAD, TOLD, node_spans};
use crate::{Presenter, quoted};

const SPREAD_OVER_NODES: &str = "spread {\n  attribute = \"${node.unique.id}\"\n}";

impl Presenter<'_> {
    pub(super) fn imbalance(&self, uneven: &Uneven, origins: &[(Outlier, Origin)]) -> Option<Finding> {
        let sets = origins.iter().into_group_map_by(|(_, origin)| cause(origin));
        let causes = origins.iter().map(|(_, origin)| cause(origin)).unique().collect_vec();
        let mut told = causes.iter().take(TOLD).map(|cause| self.origin(&sets[cause]));
        let (message, main) = (told.next()?, *causes.first()?);
        let outliers = || uneven.cold.iter().chain(&uneven.hot);
        let more = format!(
            "{} almost as far from the average.",
            count(uneven.unexamined, "more node") + agree(uneven.unexamined, " is", " are")
        );
        let sides = [&uneven.cold, &uneven.hot].into_iter().filter_map(|side| self.side(side, uneven.peers.len()));
        let evidence = sides.chain(told).chain((uneven.unexamined > 0).then(|| more.into())).collect();

        let relief = outliers().map(|outlier| outlier.relief).max()?;
        let jobs = origins.iter().flat_map(|(outlier, origin)| match origin {
            Origin::Moved { jobs, .. } => jobs,
            _ => &outlier.tied,
        });
        let jobs = jobs.filter(|job| self.audience.sees(job)).cloned().collect_vec();
        let by_moves = |text: &str| Cure {
            text: text.to_owned(),
            links: self.rebalance("Preview the rebalance", &EVEN_LOAD, Scope::pool(&uneven.pool)),
            commands: Vec::new(),
        };
        let remedy = match relief {
            Relief::Free => by_moves("Move allocations from the fuller nodes to the emptier ones."),
            Relief::WithConsent => by_moves(
                "Every move that would help needs your consent, for example to restart a single-allocation service. \
                 Give consent in the preview, or with --allow.",
            ),
            Relief::None => Cure {
                text: "No move would help much. If the imbalance is not intended, relax the jobs' constraints or move \
                       their data yourself."
                    .to_owned(),
                links: jobs
                    .first()
                    .map(|job| self.shortcut("See the job", Place::Job(job.clone())))
                    .into_iter()
                    .collect(),
                commands: Vec::new(),
            },
        };
        let severity = if relief > Relief::None { Severity::Warning } else { Severity::Info };
        let title = format!("Load is uneven in the pool {}", uneven.pool);
        Some(Finding {
            cause: Some(main),
            pool: Some(uneven.pool.clone()),
            jobs,
            nodes: outliers().map(|outlier| self.name(outlier).to_owned()).collect(),
            evidence,
            consequence:
                "The fuller nodes run out of capacity first, even for system jobs, and losing one of them affects \
                 more allocations."
                    .to_owned(),
            remedy,
            prevention: self.against(main, &uneven.pool, relief).into_iter().collect(),
            ..Finding::new(
                FindingKind::Imbalance,
                &format!("{}/{}", uneven.pool, uneven.peers.first()?),
                severity,
                title,
                message,
            )
        })
    }

    fn name<'o>(&'o self, outlier: &'o Outlier) -> &'o str {
        self.cluster().node_name(&outlier.node)
    }

    fn side(&self, outliers: &[Outlier], peers: usize) -> Option<Sentence> {
        let (first @ Outlier { dimension, share, mean, .. }, others) = outliers.split_first()?;
        let figures = format!(
            " has {} of its {} allocated. The average is {} across {}.",
            percent(*share),
            dimension.name(),
            percent(*mean),
            count(peers, "comparable node")
        );
        let sentence = Sentence::from(Span::node(self.name(first))).and(figures);
        Some(match others.len() {
            0 => sentence,
            some => sentence.and(" ").and_all(node_spans(others.iter().map(|other| self.name(other)))).and(format!(
                " {} also far {} average.",
                agree(some, "is", "are"),
                if share < mean { "below" } else { "above" }
            )),
        })
    }

    /// Describes outliers that share one cause. The first gets a full sentence, and the others are only named.
    fn origin(&self, alike: &[&(Outlier, Origin)]) -> Sentence {
        let Some(((outlier, origin), others)) = alike.split_first() else { return Sentence::default() };
        let node = Sentence::from(Span::node(self.name(outlier)));
        let told = match origin {
            Origin::Away(absence, lost) => self.absence(node, absence, *lost),
            Origin::Alone(kind, peers) => {
                let away = match kind {
                    AbsenceKind::New => "had not joined yet",
                    AbsenceKind::Drained => agree(*peers, "was drained", "were drained"),
                    AbsenceKind::Down => agree(*peers, "was down", "were down"),
                    AbsenceKind::Ineligible => agree(*peers, "was ineligible", "were ineligible"),
                };
                let peers = count(*peers, "other node");
                node.and(format!(
                    " received most of its allocations while {peers} {away}. Nomad does not move them afterwards."
                ))
            }
            Origin::Moved { how, jobs, allocs, at } => {
                let (verb, sequel) = match (how, outlier.share > outlier.mean) {
                    // Only the journals distinguish a run from a manual stop, and this token cannot read them.
                    (Departure::ByHand, false) if !self.audience.reads.runs => {
                        ("moved, manually or by a rebalance, from", "")
                    }
                    (Departure::ByHand, true) if !self.audience.reads.runs => {
                        ("moved, manually or by a rebalance, to", "")
                    }
                    (Departure::ByHand, false) => {
                        ("restarted manually on", ". Nomad placed the replacements on other nodes")
                    }
                    (Departure::ByHand, true) => ("restarted manually on other nodes and replaced on", ""),
                    (Departure::ByARun, false) => ("moved by a rebalance from", ""),
                    (Departure::ByARun, true) => ("moved by a rebalance to", ""),
                    (Departure::Stopped, _) => {
                        ("stopped and not replaced on", ". Nomad moves nothing into the freed capacity")
                    }
                    (Departure::Forced(AbsenceKind::Down), _) => {
                        ("lost with a node that went down, and replaced on", "")
                    }
                    (Departure::Forced(_), _) => ("moved by a drain to", ""),
                };
                let lead =
                    Sentence::from(format!("{} of ", count(*allocs, "allocation"))).and_all(self.job_spans(jobs));
                let told = lead.and(format!(" {} {verb} ", agree(*allocs, "was", "were"))).and_all(node.spans);
                let last = if *allocs == 1 { " at " } else { ", the last at " };
                told.and_all(at.iter().flat_map(|at| [last.into(), self.moment(*at)])).and(format!("{sequel}."))
            }
            Origin::Constraints => {
                let keep = if outlier.share > outlier.mean {
                    " account for most of the load on "
                } else {
                    " keep most allocations off "
                };
                Sentence::from("The constraints, affinities, volumes or datacenters of ")
                    .and_all(self.job_spans(&outlier.tied))
                    .and(keep)
                    .and_all(node.spans)
                    .and(".")
            }
            Origin::Unknown => node.and(format!(
                " is far {} comparable nodes, and the cause is unknown. The remaining history shows no drain, reboot \
                 or restart that explains it. Nomad keeps only a node's last ten events, and soon garbage-collects \
                 stopped allocations.",
                if outlier.share > outlier.mean { "fuller than" } else { "emptier than" }
            )),
        };
        match others {
            [] => told,
            _ => told
                .and(" The same applies to ")
                .and_all(node_spans(others.iter().map(|(other, _)| self.name(other))))
                .and("."),
        }
    }

    fn absence(&self, node: Sentence, Absence { kind, left, back, is_dated }: &Absence, lost: usize) -> Sentence {
        let at = |words: &str, stamp: &Stamp| [words.into(), self.moment(stamp.at)];
        let dated = |words: &str| at(words, back).into_iter().filter(|_| *is_dated);
        let (work, it) = match lost {
            0 => ("its allocations".to_owned(), "them"),
            lost => (count(lost, "allocation"), agree(lost, "it", "them")),
        };
        match kind {
            AbsenceKind::Drained => node
                .and_all(at(" was drained at ", left))
                .and_all(dated(" and came back at "))
                .and(format!(". Nomad moved {work} away, and does not move {it} back.")),
            AbsenceKind::Down => node
                .and_all(at(" went down at ", left))
                .and_all(dated(", probably for a reboot, and came back at "))
                .and(format!(". Nomad replaced {work} on other nodes, and does not move {it} back.")),
            AbsenceKind::Ineligible => node
                .and_all(at(" was ineligible from ", left))
                .and_all(dated(" until "))
                .and(", while most allocations were placed. Nomad does not move allocations to it afterwards."),
            AbsenceKind::New => node.and(" is new: it joined").and_all(dated(" at ")).and(format!(
                "{} after most allocations were placed. Nomad does not move running allocations to a new node.",
                if *is_dated { "," } else { "" }
            )),
        }
    }

    fn against(&self, cause: FindingCause, pool: &str, relief: Relief) -> Option<Prevention> {
        let region = match self.situation.regions.len() {
            ..=1 => String::new(),
            _ => format!("NOMAD_REGION={} ", quoted(&self.cluster().facts.region)),
        };
        let plan = format!("plimsoll plan --pool={} --goal {} --json", quoted(pool), EVEN_LOAD.iter().format(","));
        let when = match cause {
            FindingCause::Drain | FindingCause::Reboot | FindingCause::Ineligible => "each round of maintenance",
            FindingCause::NewNode => "adding nodes",
            FindingCause::Restart => {
                let text = "Add this block to the groups that you restart. Nomad then compares up to 100 nodes instead of a few.";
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
            command: (relief == Relief::Free)
                .then(|| format!("{region}{plan} > plan.json && {region}plimsoll apply plan.json")),
        })
    }
}

fn cause(origin: &Origin) -> FindingCause {
    match origin {
        Origin::Away(Absence { kind, .. }, _)
        | Origin::Alone(kind, _)
        | Origin::Moved { how: Departure::Forced(kind), .. } => cause_of_absence(*kind),
        Origin::Moved { how: Departure::ByHand, .. } => FindingCause::Restart,
        Origin::Moved { how: Departure::ByARun, .. } => FindingCause::Rebalance,
        Origin::Moved { how: Departure::Stopped, .. } => FindingCause::JobStopped,
        Origin::Constraints => FindingCause::Constraints,
        Origin::Unknown => FindingCause::Unknown,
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

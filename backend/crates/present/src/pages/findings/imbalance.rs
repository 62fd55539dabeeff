//! Uneven load, and how it came about.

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
            "{} nearly as far out.",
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
            Relief::Free => by_moves("Move work from the fuller nodes to the emptier ones."),
            Relief::WithConsent => by_moves(
                "Each move that would help needs your consent, as a group's only copy does. Give it in the preview, or \
                 with --allow.",
            ),
            Relief::None => Cure {
                text: "No move would help much. If this is not intended, loosen those rules or move the data yourself."
                    .to_owned(),
                links: jobs
                    .first()
                    .map(|job| self.shortcut("See the job's rules", Place::Job(job.clone())))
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
                "The fuller nodes run out of room first, also for system jobs, and cost more when one is lost."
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
            " has {} of its {} allocated, against a mean of {} over {}.",
            percent(*share),
            dimension.name(),
            percent(*mean),
            count(peers, "node")
        );
        let sentence = Sentence::from(Span::node(self.name(first))).and(figures);
        Some(match others.len() {
            0 => sentence,
            some => sentence.and(" ").and_all(node_spans(others.iter().map(|other| self.name(other)))).and(format!(
                " {} far {} it too.",
                agree(some, "is", "are"),
                if share < mean { "below" } else { "above" }
            )),
        })
    }

    /// `alike` have one cause. The first is told in full.
    fn origin(&self, alike: &[&(Outlier, Origin)]) -> Sentence {
        let Some(((outlier, origin), others)) = alike.split_first() else { return Sentence::default() };
        let node = Sentence::from(Span::node(self.name(outlier)));
        let told = match origin {
            Origin::Away(absence, lost) => self.absence(node, absence, *lost),
            Origin::Alone(kind, peers) => {
                let away = match kind {
                    AbsenceKind::New => "had yet to join",
                    AbsenceKind::Drained => agree(*peers, "was drained", "were drained"),
                    AbsenceKind::Down => agree(*peers, "was down", "were down"),
                    AbsenceKind::Ineligible => agree(*peers, "was ineligible", "were ineligible"),
                };
                let peers = count(*peers, "other node");
                node.and(format!(" took most of its work while {peers} {away}, and Nomad does not move it on."))
            }
            Origin::Moved { how, jobs, allocs, at } => {
                let (verb, sequel) = match (how, outlier.share > outlier.mean) {
                    // Only the journals tell a run from a person.
                    (Departure::ByHand, false) if !self.audience.reads.runs => {
                        ("moved by hand or by a rebalance from", "")
                    }
                    (Departure::ByHand, true) if !self.audience.reads.runs => {
                        ("moved by hand or by a rebalance to", "")
                    }
                    (Departure::ByHand, false) => ("restarted by hand on", ", and Nomad's sampling chose other nodes"),
                    (Departure::ByHand, true) => ("restarted by hand elsewhere, and Nomad's sampling chose", ""),
                    (Departure::ByARun, false) => ("moved by a rebalance from", ""),
                    (Departure::ByARun, true) => ("moved by a rebalance to", ""),
                    (Departure::Stopped, _) => ("stopped for good on", ", and Nomad moves nothing into the room"),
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
                    " keep most of its work on "
                } else {
                    " keep most of the work off "
                };
                Sentence::from("The constraints, affinities, volumes or datacenters of ")
                    .and_all(self.job_spans(&outlier.tied))
                    .and(keep)
                    .and_all(node.spans)
                    .and(".")
            }
            Origin::Unknown => node.and(format!(
                " is far {} its peers, and the cause is unknown. Nomad keeps only a node's last ten events and soon \
                 collects stopped allocations, and what is left shows no drain, reboot or restart that explains it.",
                if outlier.share > outlier.mean { "fuller than" } else { "emptier than" }
            )),
        };
        match others {
            [] => told,
            _ => told.and(" Likewise ").and_all(node_spans(others.iter().map(|(other, _)| self.name(other)))).and("."),
        }
    }

    fn absence(&self, node: Sentence, Absence { kind, left, back, is_dated }: &Absence, lost: usize) -> Sentence {
        let at = |words: &str, stamp: &Stamp| [words.into(), self.moment(stamp.at)];
        let dated = |words: &str| at(words, back).into_iter().filter(|_| *is_dated);
        let (work, it) = match lost {
            0 => ("its work".to_owned(), "it"),
            lost => (count(lost, "allocation"), agree(lost, "it", "them")),
        };
        match kind {
            AbsenceKind::Drained => node
                .and_all(at(" was drained at ", left))
                .and_all(dated(" and came back at "))
                .and(format!("; {work} moved away, and Nomad does not move {it} back.")),
            AbsenceKind::Down => node
                .and_all(at(" went down at ", left))
                .and_all(dated(", as in a reboot, and came back at "))
                .and(format!("; Nomad replaced {work} on other nodes, and does not move {it} back.")),
            AbsenceKind::Ineligible => node
                .and_all(at(" was ineligible from ", left))
                .and_all(dated(" until "))
                .and(", while most of the work was placed, and Nomad does not move work to it now."),
            AbsenceKind::New => node.and(" is new: it joined").and_all(dated(" at ")).and(format!(
                "{} after most of the work was placed, and Nomad moves no work to a new node.",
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
            FindingCause::NewNode => "each addition of nodes",
            FindingCause::Restart => {
                let text =
                    "In the group of each job that you restart, this makes Nomad compare up to 100 nodes, not a few.";
                return Some(Prevention {
                    text: text.to_owned(),
                    hcl: Some(SPREAD_OVER_NODES.to_owned()),
                    command: None,
                });
            }
            _ => return None,
        };
        Some(Prevention {
            text: format!("No line in a job file moves work to a node that comes last. End {when} with a rebalance."),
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

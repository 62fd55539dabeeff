//! Nodes that cannot be spared, that stand idle, or that report what cannot be true.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Node, Resources};
use plimsoll_engine::findings::Suspect;
use plimsoll_engine::plan::Fragile;
use plimsoll_shared::api::{Cure, Finding, FindingKind, Sentence, Severity, Span};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::text::{self, agree, count, number};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::Place;

use super::{EVEN_LOAD, NAMED, some};
use crate::Presenter;

/// A node that has been closed for less than this is probably being worked on.
const MAINTENANCE: Duration = Duration::from_secs(3_600);

impl Presenter<'_> {
    pub(super) fn headroom(&self, Fragile { node, stranded, needed }: &Fragile) -> Option<Finding> {
        let Node { name, pool, .. } = &**self.cluster().nodes.get(node)?;
        let jobs = stranded.iter().map(|alloc| &alloc.key);
        let message = Sentence::from("If ")
            .and(Span::node(name))
            .and(format!(", its largest node, were lost, {} of ", count(stranded.len(), "allocation")));
        let message = message.and_all(self.job_spans(jobs.clone())).and(" would find no room elsewhere.");
        let what_if = self.shortcut("See the what-if", Place::Drain(vec![name.clone()]));
        Some(Finding {
            pool: Some(pool.clone()),
            jobs: jobs.filter(|job| self.audience.sees(job)).cloned().collect(),
            nodes: vec![name.clone()],
            consequence:
                "They would stay down until there is room again, and a drain of the node would strand them too."
                    .to_owned(),
            remedy: Cure {
                text: format!(
                    "Add a node with room for {} MHz and {} MB, or free that much.",
                    number(needed.cpu),
                    number(needed.memory)
                ),
                links: vec![what_if],
                commands: Vec::new(),
            },
            ..Finding::new(
                FindingKind::Headroom,
                pool,
                Severity::Warning,
                format!("The pool {pool} would not survive losing {name}"),
                message,
            )
        })
    }

    pub(super) fn idle(&self, nodes: &[(&Node, Option<Timestamp>)]) -> Option<Finding> {
        let (longest @ (first, since), others) = nodes.split_first()?;
        let tell = |(node, since): &(&Node, Option<Timestamp>)| {
            let since = since.iter().flat_map(|at| [" since ".into(), self.moment(*at)]);
            Sentence::from(Span::node(&node.name))
                .and(" has been ineligible")
                .and_all(since)
                .and(", and runs no service or batch work.")
        };
        let names = nodes.iter().map(|(node, _)| node.name.clone()).collect_vec();
        let title = format!("{} {} ineligible and idle", text::list(&names, NAMED), agree(nodes.len(), "is", "are"));
        let is_recent = since.is_some_and(|at| self.as_of().since(at) < MAINTENANCE);
        let Resources { cpu, memory, .. } = nodes.iter().map(|(node, _)| node.allocatable()).sum();
        let spreads = self.cluster().facts.algorithm_in(&first.pool) == Some(Algorithm::Spread);
        let preview = self.rebalance("Then preview a rebalance", &EVEN_LOAD, Scope::pool(&first.pool));
        Some(Finding {
            nodes: names,
            evidence: some(others, "node", tell),
            consequence: format!("{} MHz and {} MB stand unused. A drain leaves a node so until somebody opens it.", number(cpu), number(memory)),
            remedy: Cure {
                text: "Once its maintenance is over, make it eligible; or remove it. Only new work goes there, unless you rebalance.".to_owned(),
                links: if spreads { preview } else { Vec::new() },
                commands: nodes.iter().take(NAMED).map(|(node, _)| self.command_to_reopen(node)).collect(),
            },
            ..Finding::new(FindingKind::IdleNode, "", if is_recent { Severity::Info } else { Severity::Warning }, title, tell(longest))
        })
    }

    pub(super) fn suspects(&self, suspects: &[Suspect]) -> Option<Finding> {
        let (first, others) = suspects.split_first()?;
        let tell = |Suspect { node, alloc, why }: &Suspect| {
            let lead = alloc.iter().flat_map(|alloc| [self.alloc_span(alloc), " on ".into()]);
            Sentence::default()
                .and_all(lead)
                .and(Span::node(&node.name))
                .and(format!(" reports a figure that cannot be true: {why}"))
        };
        let nodes = suspects.iter().map(|suspect| suspect.node.name.clone()).dedup().collect_vec();
        let title =
            format!("{} {} impossible usage", text::list(&nodes, NAMED), agree(nodes.len(), "reports", "report"));
        Some(Finding {
            jobs: suspects.iter().filter_map(|suspect| Some(suspect.alloc?.key.clone())).collect(),
            nodes,
            evidence: some(others, "reading", tell),
            consequence: "Placement goes by what is reserved, and is not affected. An autoscaler or an alert that reads the figure is misled.".to_owned(),
            remedy: Cure {
                text: "Go by the host's own figure, and upgrade the client or its driver. One known cause is a driver that counts offline CPUs.".to_owned(),
                links: vec![self.shortcut("See the node's use", Place::Node(first.node.name.clone()))],
                commands: Vec::new(),
            },
            ..Finding::new(FindingKind::SuspectUsage, "", Severity::Info, title, tell(first))
        })
    }
}

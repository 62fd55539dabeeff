//! The findings about nodes: a pool without headroom, idle nodes, and impossible usage readings.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Algorithm, Node, Resources};
use plimsoll_engine::findings::SuspectReading;
use plimsoll_engine::plan::NoHeadroom;
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Sentence, Severity, TextSpan};
use plimsoll_shared::domain::Scope;
use plimsoll_shared::text::{self, count, number, singular_or_plural};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{DrainQuery, PageRoute};

use super::{BALANCE_GOALS, MAX_NAMES_IN_SENTENCE, describe_cases};
use crate::Presenter;

/// A node that has been ineligible for less than this is probably still in maintenance.
const MAINTENANCE_GRACE_PERIOD: Duration = Duration::from_secs(3_600);

impl Presenter<'_> {
    pub(super) fn headroom_finding(&self, NoHeadroom { node, unplaceable, needed }: &NoHeadroom) -> Option<Finding> {
        let Node { name, pool, .. } = &**self.cluster().nodes.get(node)?;
        let jobs = unplaceable.iter().map(|alloc| &alloc.key);
        let message = Sentence::from("If the pool's largest node, ")
            .and(TextSpan::node(name))
            .and(format!(", were lost, {} of ", count(unplaceable.len(), "allocation")));
        let message = message.and_all(self.job_spans(jobs.clone())).and(" would not fit on any other node.");
        let what_if = self.page_link("See the what-if", PageRoute::Drain(DrainQuery::of(vec![name.clone()])));
        Some(Finding {
            pool: Some(pool.clone()),
            jobs: jobs.filter(|job| self.audience.sees(job)).cloned().collect(),
            nodes: vec![name.clone()],
            consequence: "Those allocations would stay down until capacity is freed. Draining the node would have the \
                          same effect."
                .to_owned(),
            remedy: FindingRemedy {
                text: format!(
                    "Add a node with {} MHz and {} MB free, or free that much on the other nodes.",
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
                format!("The pool {pool} has too little capacity to lose {name}"),
                message,
            )
        })
    }

    pub(super) fn idle_nodes_finding(&self, nodes: &[(&Node, Option<Timestamp>)]) -> Option<Finding> {
        let (longest @ (first, since), others) = nodes.split_first()?;
        let describe = |(node, since): &(&Node, Option<Timestamp>)| {
            let since = since.iter().flat_map(|at| [" since ".into(), self.time_span(*at)]);
            Sentence::from(TextSpan::node(&node.name))
                .and(" has been ineligible")
                .and_all(since)
                .and(", and runs no service or batch allocations.")
        };
        let names = nodes.iter().map(|(node, _)| node.name.clone()).collect_vec();
        let title = format!(
            "{} {} ineligible and idle",
            text::list(&names, MAX_NAMES_IN_SENTENCE),
            singular_or_plural(nodes.len(), "is", "are")
        );
        let is_recent = since.is_some_and(|at| self.as_of().since(at) < MAINTENANCE_GRACE_PERIOD);
        let Resources { cpu, memory, .. } = nodes.iter().map(|(node, _)| node.allocatable()).sum();
        let spreads = self.cluster().region_info.algorithm_in(&first.pool) == Some(Algorithm::Spread);
        let preview = self.rebalance_links("Then preview a rebalance", &BALANCE_GOALS, Scope::pool(&first.pool));
        Some(Finding {
            nodes: names,
            evidence: describe_cases(others, "node", describe),
            consequence: format!(
                "{} MHz and {} MB are unused. After a drain, a node stays ineligible until someone makes it eligible.",
                number(cpu),
                number(memory)
            ),
            remedy: FindingRemedy {
                text: "When its maintenance is over, make the node eligible or remove it. It receives only new \
                       allocations, unless you rebalance."
                    .to_owned(),
                links: if spreads { preview } else { Vec::new() },
                commands: nodes
                    .iter()
                    .take(MAX_NAMES_IN_SENTENCE)
                    .map(|(node, _)| self.command_to_make_available(node))
                    .collect(),
            },
            ..Finding::new(
                FindingKind::IdleNode,
                "",
                if is_recent { Severity::Info } else { Severity::Warning },
                title,
                describe(longest),
            )
        })
    }

    pub(super) fn suspect_usage_finding(&self, suspects: &[SuspectReading]) -> Option<Finding> {
        let (first, others) = suspects.split_first()?;
        let describe = |SuspectReading { node, alloc, why }: &SuspectReading| {
            let lead = alloc.iter().flat_map(|alloc| [self.alloc_span(alloc), " on ".into()]);
            Sentence::default()
                .and_all(lead)
                .and(TextSpan::node(&node.name))
                .and(format!(" reports an impossible value: {why}"))
        };
        let nodes = suspects.iter().map(|suspect| suspect.node.name.clone()).dedup().collect_vec();
        let title = format!(
            "{} {} impossible usage",
            text::list(&nodes, MAX_NAMES_IN_SENTENCE),
            singular_or_plural(nodes.len(), "reports", "report")
        );
        Some(Finding {
            jobs: suspects.iter().filter_map(|suspect| Some(suspect.alloc?.key.clone())).collect(),
            nodes,
            evidence: describe_cases(others, "reading", describe),
            consequence:
                "Placement is not affected, because it is based on allocated resources. An autoscaler or an alert \
                          that reads this value gets it wrong."
                    .to_owned(),
            remedy: FindingRemedy {
                text:
                    "Rely on the host's own reading, and upgrade the client or its driver. One known cause is a driver \
                       that counts offline CPUs."
                        .to_owned(),
                links: vec![self.page_link("See the node's usage", PageRoute::Node(first.node.name.clone()))],
                commands: Vec::new(),
            },
            ..Finding::new(FindingKind::SuspectUsage, "", Severity::Info, title, describe(first))
        })
    }
}

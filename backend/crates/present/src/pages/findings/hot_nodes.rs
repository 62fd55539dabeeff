//! The finding about hosts that stay saturated.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Dimension};
use plimsoll_engine::findings::SaturatedHost;
use plimsoll_engine::plan::group_mobility;
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, PageLink, Sentence, Severity, TextSpan};
use plimsoll_shared::text::{self, number, singular_or_plural};
use plimsoll_shared::url::{MoveQuery, PageRoute};

use super::{MAX_CASES_DESCRIBED, MAX_NAMES_IN_SENTENCE, describe_cases};
use crate::Presenter;

/// Moving an allocation that uses less than this share of its host would not help.
const MIN_SHARE_WORTH_MOVING: f64 = 0.05;

impl Presenter<'_> {
    pub(super) fn hot_nodes_finding(&self, hosts: &[SaturatedHost]) -> Option<Finding> {
        let (first, others) = hosts.split_first()?;
        let nodes = hosts.iter().map(|host| host.node.name.clone()).collect_vec();
        let resources = hosts.iter().map(|host| host.dimension.name()).unique().join(" or ");
        let title = format!(
            "{} {} running out of {resources}",
            text::list(&nodes, MAX_NAMES_IN_SENTENCE),
            singular_or_plural(nodes.len(), "is", "are")
        );
        let moves = hosts.iter().take(MAX_CASES_DESCRIBED).filter_map(|host| self.move_link(host)).collect_vec();
        let text = match moves.is_empty() {
            true => "Find out on the host what uses it. Plimsoll sees no large consumer that it could move.",
            false => {
                "Move a large consumer. If it uses more than it was allocated, raise its resources in the job file."
            }
        };
        let node_page = self.page_link("See the node's usage", PageRoute::Node(first.node.name.clone()));
        let consumers = hosts.iter().flat_map(|host| host.consumers.iter().take(MAX_NAMES_IN_SENTENCE));
        let consequence = match hosts.iter().any(|host| host.dimension == Dimension::Memory) {
            true => "The kernel may kill tasks. Nomad does not look at use, and may place more there.",
            false => "Every task there may be slow. Nomad does not look at use, and may place more there.",
        };
        Some(Finding {
            nodes,
            jobs: consumers.map(|(alloc, _)| &alloc.key).filter(|job| self.audience.sees(job)).cloned().collect(),
            evidence: describe_cases(others, "node", |host| self.describe_hot_node(host)),
            consequence: consequence.to_owned(),
            remedy: FindingRemedy {
                text: text.to_owned(),
                links: [moves, vec![node_page]].concat(),
                commands: Vec::new(),
            },
            ..Finding::new(FindingKind::HotNode, "", Severity::Warning, title, self.describe_hot_node(first))
        })
    }

    fn describe_hot_node(
        &self,
        SaturatedHost { node, dimension, used, capacity, consumers, .. }: &SaturatedHost,
    ) -> Sentence {
        let unit = dimension.unit();
        let lead = Sentence::from(TextSpan::node(&node.name)).and(format!(
            " uses {} of its {}, and has been saturated for over a minute. ",
            text::percent(*used as f64 / *capacity as f64),
            dimension.name()
        ));
        if consumers.is_empty() {
            return lead.and("No allocation on it has a reading.");
        }
        let top = consumers.iter().take(MAX_NAMES_IN_SENTENCE).enumerate().flat_map(|(index, (alloc, used))| {
            let amounts =
                format!(" ({} {unit} used, {} allocated)", number(*used), number(alloc.allocated(*dimension)));
            [if index == 0 { "Top consumers: " } else { ", " }.into(), self.alloc_span(alloc), amounts.into()]
        });
        let by_allocs = consumers.iter().map(|(_, used)| *used).fold(0, i64::saturating_add);
        let rest = if by_allocs < used / 2 { " Most of the use is not by a measured allocation." } else { "" };
        lead.and_all(top).and(".").and(rest)
    }

    /// A link to the move of the largest consumer that a plan may move.
    fn move_link(&self, host: &SaturatedHost) -> Option<PageLink> {
        let cluster = self.cluster();
        let may_move = |alloc: &Alloc| {
            let job = self.job(&alloc.key).ok()?;
            group_mobility(cluster, job, job.group(&alloc.group)?, self.plan_options).ok()
        };
        let mut large =
            host.consumers.iter().take_while(|(_, used)| *used as f64 >= host.capacity as f64 * MIN_SHARE_WORTH_MOVING);
        let (alloc, _) = large.find(|(alloc, _)| alloc.is_running() && may_move(alloc).is_some())?;
        Some(
            self.page_link(
                &format!("Move {}…", alloc.label()),
                PageRoute::Move(alloc.id.clone(), MoveQuery::default()),
            ),
        )
    }
}

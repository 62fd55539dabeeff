//! The what-if for more nodes: what they would unblock, and how full their pool would be.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Node;
use plimsoll_engine::capacity::{AddedNodes, MAX_ADDED_NODES, add_nodes};
use plimsoll_engine::plan::pools_that_cannot_lose_a_node;
use plimsoll_shared::api::{DrainReport, Headline};
use plimsoll_shared::domain::{Gauge, Status};
use plimsoll_shared::text::{self, count};
use plimsoll_shared::url::DrainQuery;

use crate::Presenter;

impl<'a> Presenter<'a> {
    /// The node that the new ones are like, and the cluster with them. `None` if the query adds none.
    pub(super) fn added_nodes(&self, query: &DrainQuery) -> Result<Option<(&'a Node, AddedNodes)>, Headline> {
        let mistake = |headline: String, detail: &str| Headline::new(Status::Unknown, headline, detail);
        let Some(name) = &query.like else {
            let missing =
                || mistake("Which node would the new ones be like?".to_owned(), "Name one of the cluster's nodes.");
            return query.add.as_ref().map_or(Ok(None), |_| Err(missing()));
        };
        let typed = query.add.as_deref().unwrap_or("1");
        let amount =
            typed.trim().parse().ok().filter(|amount| (1..=MAX_ADDED_NODES).contains(amount)).ok_or_else(|| {
                mistake(
                    format!("“{typed}” is not a number of nodes"),
                    &format!("Give a whole number from 1 to {MAX_ADDED_NODES}."),
                )
            })?;
        let like = self.cluster().nodes_in_use_named(name.trim()).into_iter().next();
        let like =
            like.ok_or_else(|| mistake(format!("There is no node named {name}"), "Give a node's name or its ID."))?;
        Ok(Some((like, add_nodes(self.analysis, like, amount))))
    }

    pub(super) fn added_nodes_report(
        &self,
        like: &Node,
        AddedNodes { after, nodes, blocked }: &AddedNodes,
    ) -> DrainReport {
        let placed: usize = blocked.iter().map(|(_, placed, _)| placed).sum();
        let left: usize = blocked.iter().map(|(.., left)| left).sum();
        let more = format!("{} like {}", count(nodes.len(), "more node"), like.name);
        let [before_load, after_load] = [self.analysis, after].map(|analysis| self.pool_load(analysis, &like.pool));
        let (status, headline) = match (placed, left) {
            (0, 0) => (Status::Good, format!("With {more}, the pool {} would be {after_load} allocated", like.pool)),
            (_, 0) => (Status::Good, format!("With {more}, no allocation would be blocked")),
            _ => (Status::Warning, format!("With {more}, {} would still be blocked", count(left, "allocation"))),
        };
        let jobs = |has: fn(usize, usize) -> bool| {
            let jobs = blocked.iter().filter(|(_, placed, left)| has(*placed, *left));
            text::list(jobs.map(|(job, ..)| self.audience.visible_name(job)).unique(), 4)
        };
        let tight_pools = |analysis| pools_that_cannot_lose_a_node(analysis, &self.plan_options.cancellation);
        let headroom = match [self.analysis, after].map(|analysis| tight_pools(analysis).contains(&like.pool)) {
            [true, false] => Some("The pool could then lose its largest node, which it cannot now.".to_owned()),
            [_, true] => Some("The pool could not lose its largest node even then.".to_owned()),
            [false, false] => None,
        };
        let missing = nodes.iter().flat_map(|node| after.gaps_on(node)).filter(|(job, _)| self.audience.sees(&job.key));
        let missing = text::list(missing.map(|(job, _)| &job.key).unique(), 4);
        let change = match before_load == after_load {
            true => format!("stay at {after_load}"),
            false => format!("go from {before_load} to {after_load}"),
        };
        let detail = [
            Some(format!("Counting CPU or memory, whichever is fuller, the pool would {change}.")),
            (placed > 0).then(|| {
                format!("Nomad would place {} of {}.", count(placed, "allocation"), jobs(|placed, _| placed > 0))
            }),
            (left > 0).then(|| format!("Still blocked: {}.", jobs(|_, left| left > 0))),
            headroom,
        ];
        DrainReport {
            answer: Headline::new(
                self.downgrade_if_incomplete(status),
                headline,
                detail.into_iter().flatten().join(" "),
            ),
            region: self.cluster().region_info.region.clone(),
            nodes: Vec::new(),
            added: nodes.iter().map(|id| after.cluster().node_name(id).to_owned()).collect(),
            fits: self.is_complete().then_some(left == 0),
            tight: false,
            hangs: false,
            allocations: Vec::new(),
            downtime: Vec::new(),
            warnings: Vec::from_iter(
                (!missing.is_empty()).then(|| format!("The new nodes would be missing {missing}.")),
            ),
        }
    }

    /// The allocated share of the pool's CPU or memory, whichever is higher.
    fn pool_load(&self, analysis: &Analysis, pool: &str) -> String {
        let nodes = analysis.cluster().nodes.values().filter(|node| node.pool == pool);
        let cells =
            nodes.map(|node| self.cell(analysis, node)).filter(|cell| cell.status.is_schedulable()).collect_vec();
        let gauges: [Gauge; 2] = [cells.iter().map(|cell| cell.cpu).sum(), cells.iter().map(|cell| cell.memory).sum()];
        text::percent(gauges.into_iter().filter_map(Gauge::share).fold(0.0, f64::max))
    }
}

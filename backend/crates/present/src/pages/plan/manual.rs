//! The report and the page for moving one allocation: where it can go, why not elsewhere, and the plan.

use std::cmp::Reverse;

use itertools::{Either, Itertools};
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Alloc, Node};
use plimsoll_engine::plan::{
    Destination, DestinationFit, ManualMove, ManualMoveError, NodeRefusal, Obstacle, PlanOptions, plan_move,
};
use plimsoll_shared::api::pages::MovePage;
use plimsoll_shared::api::{
    AllocatedShares, Headline, MoveDestination, MoveReport, RefusedNode, RefusedNodes, join_labels,
};
use plimsoll_shared::domain::{Consent, Method, Move, Plan, PlanOffer, Status};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::text::{self, count};
use plimsoll_shared::url::{MoveQuery, PlanQuery};

use super::costs::describe_costs;
use super::no_plan_headline;
use super::offer::offer_for;
use super::unmet::describe_obstacle;
use crate::Presenter;

const MAX_DESTINATIONS: usize = 100;
const MAX_NODES_PER_REASON: usize = 20;

impl<'a> Presenter<'a> {
    /// Plans the move of the allocation that `input` names. Fails only if a name is unknown, or no plan may be offered.
    pub fn move_report(&self, input: &str, to: Option<&str>, options: &PlanOptions) -> Result<MoveReport, Headline> {
        Ok(self.report_and_result(input, to, options)?.0)
    }

    pub fn options_for_move(&self, query: &MoveQuery) -> Result<PlanOptions, Headline> {
        // Without this, a single allocation could fall back to stop-first. The plan still lists overlap as a risk.
        let accept = Some(Consent::Overlap.to_string());
        self.options_for_query(&PlanQuery { method: query.method.clone(), accept, ..PlanQuery::default() })
    }

    pub(crate) fn move_page(&self, id: &AllocId, query: &MoveQuery) -> Result<MovePage, Headline> {
        let (report, after) =
            self.report_and_result(id.as_str(), query.to.as_deref(), &self.options_for_move(query)?)?;
        Ok(MovePage {
            report,
            cells: self.cells(),
            changed: after.map(|after| self.changed_cells(&after)).unwrap_or_default(),
        })
    }

    fn report_and_result(
        &self,
        input: &str,
        to: Option<&str>,
        options: &PlanOptions,
    ) -> Result<(MoveReport, Option<Analysis>), Headline> {
        self.check_can_plan()?;
        let alloc = self.alloc_to_move(input.trim())?;
        let to = to.map(|name| self.only_node_named(name.trim())).transpose()?.map(|node| &node.id);
        let ManualMove { destinations, proposal } =
            plan_move(self.analysis, &alloc.id, to, options).map_err(no_plan_headline)?;
        let (answer, plan, after) = match proposal.map(|proposal| self.audience.filter_proposal(proposal)) {
            Ok(proposal) => {
                let plan =
                    Plan { warnings: self.plan_warnings(&proposal), ..self.plan_with_explained_moves(&proposal) };
                (move_headline(&plan.moves), Some(plan), Some(proposal.after))
            }
            Err(error) => (self.refusal_headline(alloc, error, &destinations), None, None),
        };
        let chosen = plan.iter().flat_map(|plan| &plan.moves).map(|planned| &planned.to_id).next();
        let nodes =
            destinations.iter().filter_map(|Destination { node, fit }| Some((&**self.cluster().nodes.get(node)?, fit)));
        let (fitting, refused): (Vec<_>, Vec<_>) = nodes.partition_map(|(node, fit)| match fit {
            Ok(fit) => Either::Left((node, fit)),
            Err(refusal) => Either::Right((node, refusal)),
        });
        let listed =
            fitting.iter().enumerate().filter(|(rank, (node, _))| *rank < MAX_DESTINATIONS || chosen == Some(&node.id));
        let report = MoveReport {
            answer,
            alloc: alloc.id.clone(),
            label: alloc.label(),
            key: alloc.key.clone(),
            from: self.cluster().node_name(&alloc.node).to_owned(),
            from_id: alloc.node.clone(),
            method: options.method,
            offer: self.start_first_offer(alloc, to, options),
            destinations: listed.map(|(_, (node, fit))| destination(node, fit, options.method)).collect(),
            fitting: fitting.len(),
            refused: self.refused_nodes(alloc, &refused),
            plan,
        };
        Ok((report, after))
    }

    /// Finds an allocation by its ID, by its name, or by a job that has no other.
    fn alloc_to_move(&self, input: &str) -> Result<&'a Alloc, Headline> {
        let live = self.cluster().allocs().filter(|alloc| alloc.is_live() && self.audience.sees(&alloc.key));
        match live
            .filter(|alloc| alloc.matches_alloc_or_job(input))
            .sorted_by_key(|alloc| (&alloc.key, &alloc.group, alloc.index()))
            .collect_vec()[..]
        {
            [only] => Ok(only),
            [] => self.find_alloc(&input.into()).map_err(|error| Headline {
                detail: format!("Give an allocation's ID, or a name such as shop/web.main[0]. {}", error.detail),
                ..error
            }),
            ref several => {
                let names = several.iter().map(|alloc| {
                    format!("{} ({} on {})", alloc.label(), alloc.id.short(), self.cluster().node_name(&alloc.node))
                });
                Err(Headline::new(
                    Status::Unknown,
                    format!("“{input}” names {}", count(several.len(), "allocation")),
                    format!("Pick one: {}.", text::list(names, 8)),
                ))
            }
        }
    }

    fn only_node_named(&self, name: &str) -> Result<&'a Node, Headline> {
        let named = self.cluster().nodes_named(name);
        // A client that was set up again leaves a down node with the same name.
        let usable = named.iter().copied().filter(|node| node.is_schedulable()).collect_vec();
        match (&named[..], &usable[..]) {
            ([only], _) | (_, [only]) => Ok(only),
            ([], _) => Err(Headline::new(
                Status::Unknown,
                format!("There is no node named {name}"),
                "Give a node's name or its ID.",
            )),
            _ => {
                let ids = text::list(named.iter().map(|node| node.id.short()), 8);
                Err(Headline::new(
                    Status::Unknown,
                    format!("Several nodes are named {name}"),
                    format!("Give the ID of one: {ids}."),
                ))
            }
        }
    }

    fn start_first_offer(&self, alloc: &Alloc, to: Option<&NodeId>, options: &PlanOptions) -> Option<PlanOffer> {
        let options = (options.method == Method::StopFirst).then(|| PlanOptions {
            method: Method::StartFirst,
            accept: [Consent::Overlap].into(),
            ..options.clone()
        })?;
        let plan = plan_move(self.analysis, &alloc.id, to, &options).ok()?.proposal.ok()?.to_plan(self.analysis);
        let planned = plan.moves.first().filter(|planned| planned.method == Method::StartFirst)?;
        let summary = format!("Start the replacement first: {}", planned.describe_availability()?);
        Some(offer_for(&plan, summary, planned.consent.iter().copied().filter(|risk| risk.is_plan_wide()).collect()))
    }

    fn refusal_headline(&self, alloc: &Alloc, error: ManualMoveError, destinations: &[Destination]) -> Headline {
        let label = alloc.label();
        let cannot_move = |detail: String| Headline::new(Status::Warning, format!("{label} cannot be moved"), detail);
        let cannot_steer = |why: String| {
            let headline = format!("A stop-first move cannot get {label} to that node");
            Headline::new(Status::Warning, headline, format!("Nomad might choose {why}."))
        };
        match error {
            ManualMoveError::Obstacle(Obstacle::OtherNodeHasStickyDisk(node), None) => {
                cannot_steer(format!("{node} instead, which is never fenced because a job has a sticky disk there"))
            }
            ManualMoveError::Obstacle(Obstacle::FenceTooLarge(limit), None) => cannot_steer(format!(
                "another node, unless more than {} were fenced (--max-fence)",
                count(limit, "node")
            )),
            ManualMoveError::Obstacle(obstacle, start_first) => {
                cannot_move(format!("It {}.", describe_obstacle(&self.audience.filter_obstacle(obstacle), start_first)))
            }
            ManualMoveError::WouldPreempt(risk) if self.audience.sees_all() => {
                cannot_move(text::capitalised_sentence(&risk.to_string()))
            }
            ManualMoveError::WouldPreempt(_) => cannot_move(format!("It {}.", Obstacle::Hidden)),
            ManualMoveError::AlreadyThere => Headline::new(
                Status::Warning,
                format!("{label} is already on {}", self.cluster().node_name(&alloc.node)),
                "Pick another node.",
            ),
            ManualMoveError::Refused(id) => {
                let refusal = destinations
                    .iter()
                    .find(|destination| destination.node == id)
                    .and_then(|destination| destination.fit.as_ref().err());
                let why = self
                    .cluster()
                    .nodes
                    .get(&id)
                    .zip(refusal)
                    .map(|(node, refusal)| self.describe_refusal(alloc, node, refusal).1);
                Headline::new(
                    Status::Warning,
                    format!("{label} cannot go to {}", self.cluster().node_name(&id)),
                    why.unwrap_or_default(),
                )
            }
        }
    }

    fn refused_nodes(&self, alloc: &Alloc, refused: &[(&Node, &NodeRefusal)]) -> Vec<RefusedNodes> {
        let described = refused.iter().map(|(node, refusal)| {
            let (label, why) = self.describe_refusal(alloc, node, refusal);
            (label, RefusedNode { id: node.id.clone(), name: node.name.clone(), why })
        });
        let groups = described.into_group_map().into_iter().map(|(label, nodes)| RefusedNodes {
            label,
            count: nodes.len(),
            nodes: nodes.into_iter().take(MAX_NODES_PER_REASON).collect(),
        });
        groups.sorted_by_key(|group| (Reverse(group.count), group.label.clone())).collect()
    }

    /// A label that names no node, and sentences that do.
    fn describe_refusal(&self, alloc: &Alloc, node: &Node, refusal: &NodeRefusal) -> (String, String) {
        let name = &node.name;
        match refusal {
            NodeRefusal::Unschedulable(status) => {
                (status.into_str().to_owned(), format!("{name} is {}.", status.into_str()))
            }
            NodeRefusal::OptedOut => {
                ("opted out".to_owned(), format!("{name} is opted out with the meta key plimsoll.move."))
            }
            NodeRefusal::AwaitedByAnotherJob => (
                "capacity awaited by another job".to_owned(),
                format!("Another job is about to use the free capacity of {name}."),
            ),
            NodeRefusal::CannotStartFirst(why) => (
                "cannot start first".to_owned(),
                format!("The replacement cannot start first on {name}, because {why}."),
            ),
            NodeRefusal::DoesNotFit(reasons) => {
                // Free capacity does not matter on a node that the job rules out.
                let is_excluded = reasons.iter().any(Reason::is_exclusion);
                let explain = |job| {
                    let causes = reasons
                        .iter()
                        .filter(|reason| reason.is_exclusion() || !is_excluded)
                        .map(|reason| CoverageCause { group: Some(alloc.group.clone()), reason: reason.clone() });
                    causes.map(|cause| self.explain_cause(job, &cause, node, false)).collect_vec()
                };
                let explanations = self.cluster().jobs.get(&alloc.key).map(|job| explain(job)).unwrap_or_default();
                (join_labels(&explanations), explanations.iter().map(|explanation| &explanation.message).join(" "))
            }
        }
    }
}

fn move_headline(moves: &[Move]) -> Headline {
    let Some(planned) = moves.first() else { return no_plan_headline("the allocation cannot be moved") };
    let order = match planned.method {
        Method::StartFirst => "The replacement is healthy before the old allocation stops",
        Method::StopFirst => "The allocation stops before its replacement starts",
    };
    let availability =
        planned.describe_availability().map(|availability| format!(", so {availability}")).unwrap_or_default();
    let costs = describe_costs(moves);
    let status = if costs.is_empty() { Status::Neutral } else { Status::Warning };
    let to = if planned.exact { format!(" to {}", planned.to) } else { format!(", most likely to {}", planned.to) };
    let odds = (!planned.exact).then(|| format!("Nomad picks the node: {}.", planned.describe_destination()));
    let detail = [format!("{order}{availability}.")]
        .into_iter()
        .chain(odds)
        .chain(planned.fallback.clone())
        .chain(costs)
        .join(" ");
    Headline::new(status, format!("{} can move from {}{to}", planned.label(), planned.from), detail)
}

fn destination(node: &Node, fit: &DestinationFit, chosen: Method) -> MoveDestination {
    let shares = |[cpu, memory]: [f64; 2]| AllocatedShares { cpu, memory };
    let drawbacks = [
        fit.has_gap.then(|| "a system job is waiting for capacity".to_owned()),
        (fit.siblings > 0).then(|| format!("already runs {} of the group", fit.siblings)),
        fit.violates_preferences.then(|| "goes against the job's affinity or memory_max".to_owned()),
        (fit.method != chosen).then(|| "cannot start first".to_owned()),
    ];
    MoveDestination {
        id: node.id.clone(),
        name: node.name.clone(),
        datacenter: node.datacenter.clone(),
        method: fit.method,
        before: shares(fit.before),
        after: shares(fit.after),
        drawbacks: drawbacks.into_iter().flatten().collect(),
    }
}

//! The preview of a drain or a rolling maintenance: what happens to each allocation, and what is in the way.

use std::collections::HashMap;

use itertools::Itertools;
use plimsoll_cluster::model::NodeStatus;
use plimsoll_engine::maintenance::{NodesPreview, Preview, check_request, holds_back, in_maintenance_order, preview};
use plimsoll_engine::plan::DrainedAlloc;
use plimsoll_shared::api::{DrainedAllocRow, Headline, MaintenancePreview};
use plimsoll_shared::domain::{
    Consent, DrainEffect, MaintenanceKind, MaintenanceOptions, MaintenanceRequest, Method, NamedNode, Status,
};
use plimsoll_shared::text::{self, count, number};
use plimsoll_shared::url::MaintenanceQuery;

use super::consents::{consents, waits_for_overlap};
use super::options;
use crate::Presenter;
use crate::wording::maintenance::describe_reason;

/// The rest of the allocations are only counted.
const MAX_ROWS: usize = 400;

impl Presenter<'_> {
    pub fn maintenance_preview_for(&self, query: &MaintenanceQuery) -> Result<MaintenancePreview, Headline> {
        let request = self.maintenance_request(&query.node, query.filter.as_deref(), options::from_query(query)?)?;
        self.maintenance_preview(request)
    }

    /// A filter leaves out the nodes that are down, which Nomad lists for a day after they have been replaced.
    pub fn maintenance_request(
        &self,
        names: &[String],
        filter: Option<&str>,
        options: MaintenanceOptions,
    ) -> Result<MaintenanceRequest, Headline> {
        let find = |name: &str| match self.cluster().nodes_in_use_named(name) {
            nodes if nodes.len() > 1 => {
                let detail =
                    format!("Give the ID of one: {}.", text::list(nodes.iter().map(|node| node.id.short()), 4));
                Err(Headline::new(Status::Unknown, format!("Several nodes are named {name}"), detail))
            }
            nodes => Ok(nodes),
        };
        let named = self.select_nodes(names, None, find)?;
        let filtered = self.select_nodes(&[], filter, find)?.into_iter().filter(|node| node.status != NodeStatus::Down);
        let nodes = in_maintenance_order(named.into_iter().chain(filtered));
        if nodes.is_empty() {
            let detail = match options.kind {
                MaintenanceKind::Drain => {
                    "They are emptied together, and stay ineligible. Nothing changes before you confirm."
                }
                MaintenanceKind::Rolling => "Each is drained, handed over to you and returned to service, in turn.",
            };
            let verb = if options.kind == MaintenanceKind::Drain { "drain" } else { "maintain" };
            return Err(Headline::new(Status::Neutral, format!("Which nodes do you want to {verb}?"), detail));
        }
        let nodes = nodes.into_iter().map(|node| NamedNode { id: node.id.clone(), name: node.name.clone() }).collect();
        Ok(MaintenanceRequest { region: self.cluster().region_info.region.clone(), nodes, options })
    }

    pub fn maintenance_preview(&self, request: MaintenanceRequest) -> Result<MaintenancePreview, Headline> {
        let no_preview =
            |why: &str| Headline::new(Status::Unknown, "No preview is offered", text::capitalised_sentence(why));
        if !self.audience.sees_all() {
            return Err(no_preview(
                "a drain stops jobs of every namespace, so it requires a token that can read them all",
            ));
        }
        self.check_can_plan()?;
        check_request(&request, self.cluster())
            .map_err(|why| no_preview(&format!("the request is not valid: {why}")))?;
        let preview = preview(self.analysis, &request, &self.plan_options.limits, &self.plan_options.cancellation);
        let rows = preview.rounds.iter().flat_map(|round| self.drained_rows(round, &request.options));
        let rows = rows.sorted_by_key(|row| (!row.holds_back, row.effect)).collect_vec();
        let effects = DrainEffect::ALL.map(|effect| (effect, rows.iter().filter(|row| row.effect == effect).count()));
        let effects = effects.into_iter().filter(|(_, allocs)| *allocs > 0).collect_vec();
        let blockers = preview.rounds.iter().flat_map(|round| &round.blockers);
        let blockers = blockers.map(|why| text::sentence(&describe_reason(why))).collect_vec();
        Ok(MaintenancePreview {
            answer: headline(&request, &preview, &effects, blockers.first()),
            ready: preview.can_start(&request),
            blockers,
            effects,
            allocations: rows.into_iter().take(MAX_ROWS).collect(),
            consents: consents(&preview, &request.options),
            notes: notes(&request, &preview),
            request,
        })
    }

    fn drained_rows(&self, round: &NodesPreview, options: &MaintenanceOptions) -> Vec<DrainedAllocRow> {
        let has_problem = round.plan.allocs.iter().any(|drained| drained.problem.is_some());
        let ids = round.nodes.iter().map(|node| node.id.clone()).collect();
        let what_if = if has_problem { self.displaced_rows(&ids, &round.plan.rest) } else { Vec::new() };
        let details: HashMap<_, _> = what_if.iter().map(|row| (&row.id, row.remarks().join(" "))).collect();
        let row = |drained: &DrainedAlloc| DrainedAllocRow {
            id: drained.alloc.id.clone(),
            name: drained.alloc.name.clone(),
            key: drained.alloc.key.clone(),
            from: self.cluster().node_name(&drained.alloc.node).to_owned(),
            effect: drained.effect,
            // In a rolling maintenance, the destination depends on which nodes are done by then.
            to: drained
                .to
                .as_ref()
                .filter(|_| options.kind == MaintenanceKind::Drain)
                .map(|id| self.cluster().node_name(id).to_owned()),
            exact: drained.is_steered && options.kind == MaintenanceKind::Drain,
            consent: drained.risks.clone(),
            holds_back: holds_back(drained, options),
            remark: remark(drained, details.get(&drained.alloc.id).filter(|detail| !detail.is_empty())),
        };
        let stays_up = |drained: &DrainedAlloc| !drained.risks.contains(&Consent::Downtime);
        let allocs = round.plan.allocs.iter();
        allocs.sorted_by_key(|it| (stays_up(it), &it.alloc.key, &it.alloc.group, it.alloc.index())).map(row).collect()
    }
}

/// `what_if` is the what-if's own explanation, which has the placement check's reasons.
fn remark(drained: &DrainedAlloc, what_if: Option<&String>) -> String {
    let fallback = drained.fallback.as_ref().map(|why| format!("It stops first, because {why}."));
    let sentence = match (drained.problem, drained.effect) {
        (Some(problem), _) => Some(what_if.cloned().unwrap_or_else(|| format!("It {problem}."))),
        (None, DrainEffect::Lost) if drained.is_batch => {
            Some("The drain waits for it to finish, until the deadline.".to_owned())
        }
        (None, DrainEffect::WaitsForNode) => Some("No other node can run it.".to_owned()),
        (None, _) if !drained.is_working => Some("It is not working now.".to_owned()),
        (None, DrainEffect::Dip) if drained.risks.contains(&Consent::Downtime) => {
            Some(fallback.into_iter().chain(["Its service is down meanwhile.".to_owned()]).join(" "))
        }
        (None, _) => fallback,
    };
    sentence.unwrap_or_default()
}

fn headline(
    request: &MaintenanceRequest,
    preview: &Preview,
    effects: &[(DrainEffect, usize)],
    first_blocker: Option<&String>,
) -> Headline {
    let names = match request.nodes.len() {
        ..=3 => text::list(request.nodes.iter().map(|node| &node.name), 3),
        nodes => count(nodes, "node"),
    };
    let is_rolling = request.options.kind == MaintenanceKind::Rolling;
    let subject = if is_rolling { format!("The maintenance of {names}") } else { format!("Draining {names}") };
    let totals = effects
        .iter()
        .map(|(effect, allocs)| format!("{}: {}.", text::capitalised(effect.label()), number(*allocs as i64)));
    let totals = totals.rev().join(" ");
    let held_back = preview.held_back(request).count();
    if held_back == 0 {
        let has_downtime = preview.allocs().any(|drained| drained.risks.iter().any(|risk| risk.is_grave()));
        return match effects {
            [] => Headline::new(Status::Good, format!("{subject} would stop only system jobs"), ""),
            _ if has_downtime => {
                Headline::new(Status::Warning, format!("{subject} can start, with the risks you accepted"), totals)
            }
            _ => Headline::new(Status::Good, format!("{subject} would take no service down"), totals),
        };
    }
    let some = text::list(preview.held_back(request).flat_map(|round| &round.nodes).map(|node| &node.name), 4);
    let needs_only_consent =
        first_blocker.is_none() && preview.allocs().all(|drained| drained.open_problem().is_none());
    let headline = match (preview.can_start(request), needs_only_consent) {
        (true, true) => format!("{some} cannot be drained without your consent"),
        (true, false) => format!("{some} cannot be drained now"),
        (false, true) => format!("{subject} needs your consent"),
        (false, false) => format!("{subject} cannot start now"),
    };
    let worst = preview.allocs().find(|drained| drained.open_problem().is_some());
    let detail = match (first_blocker, worst) {
        (Some(blocker), _) => format!("Reason: {blocker}"),
        (None, Some(drained)) => format!("{} {}.", drained.alloc.label(), drained.problem.iter().format("")),
        (None, None) => totals,
    };
    Headline::new(
        if needs_only_consent || preview.can_start(request) { Status::Warning } else { Status::Bad },
        headline,
        detail,
    )
}

fn notes(request: &MaintenanceRequest, preview: &Preview) -> Vec<String> {
    let options = &request.options;
    let is_rolling = options.kind == MaintenanceKind::Rolling;
    let has_dips = preview.allocs().any(|drained| drained.effect == DrainEffect::Dip && drained.is_working);
    let unchecked = if is_rolling { request.nodes.len() - preview.rounds.len() } else { 0 };
    let notes = [
        (options.method == Method::StopFirst && has_dips).then(|| {
            "With the method start-first, each replacement starts before the stop, wherever that is possible."
                .to_owned()
        }),
        preview.allocs().any(|drained| drained.effect == DrainEffect::NoDowntime).then(|| {
            "Each start-first move adds two versions to its job. By default, Nomad keeps only the latest six."
                .to_owned()
        }),
        preview
            .allocs()
            .any(waits_for_overlap)
            .then(|| "Accept overlap too, and single allocations move with no downtime.".to_owned()),
        (preview.can_start(request) && preview.held_back(request).next().is_some()).then(|| {
            "A node that cannot be drained is left for last. If it still cannot be, the maintenance pauses.".to_owned()
        }),
        (unchecked > 0)
            .then(|| format!("The last {} are checked only when their turn comes.", count(unchecked, "node"))),
    ];
    notes.into_iter().flatten().collect()
}

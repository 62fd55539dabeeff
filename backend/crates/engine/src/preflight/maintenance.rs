//! The checks before a maintenance's first write. Each of its runs has a pre-flight of its own.

use plimsoll_cluster::acl::Token;
use plimsoll_cluster::model::Cluster;
use plimsoll_shared::domain::{
    DrainEffect, MaintenanceKind, MaintenanceRequest, MaintenanceStage, Method, Preflight, PreflightCheck,
    PreflightTopic, Status,
};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::check;
use super::token::{self, Writes};
use crate::maintenance::{Maintenance, Preview};
use crate::plan::DrainedAlloc;

pub struct MaintenanceInput<'a> {
    pub request: &'a MaintenanceRequest,
    pub preview: &'a Preview,
    pub cluster: &'a Cluster,
    pub unfinished: &'a [Maintenance],
    pub token: &'a Token,
    pub state_namespace: &'a str,
    pub now: Timestamp,
}

pub fn maintenance_preflight(input: &MaintenanceInput) -> Preflight {
    let MaintenanceInput { request, preview, cluster, token, state_namespace, .. } = *input;
    let is_rolling = request.options.kind == MaintenanceKind::Rolling;
    let method_of = |drained: &DrainedAlloc| match drained.effect {
        DrainEffect::NoDowntime => Some(Method::StartFirst),
        // Only a rolling maintenance stops allocations itself.
        DrainEffect::Dip => is_rolling.then_some(Method::StopFirst),
        DrainEffect::Lost | DrainEffect::WaitsForNode => None,
    };
    let moves = preview.allocs().filter_map(|drained| Some((&drained.alloc.key, method_of(drained)?))).collect();
    let checks = vec![
        token::rights(token, &Writes { moves, drains: true }, cluster, state_namespace),
        expiry(input),
        other_maintenances(input),
        nodes(input),
    ];
    Preflight {
        ready: checks.iter().all(|check| check.tone != Status::Bad),
        checks,
        stops: preview.allocs().map(|drained| drained.alloc.id.clone()).collect(),
        fences: Vec::new(),
        versions: Vec::new(),
        touches: Vec::new(),
    }
}

fn expiry(MaintenanceInput { token, now, .. }: &MaintenanceInput) -> PreflightCheck {
    let (status, text) = match token.expires {
        None => (Status::Unknown, "Nomad does not say when the token expires.".to_owned()),
        Some(None) => (Status::Good, "The token does not expire.".to_owned()),
        Some(Some(at)) => {
            let left = text::format_duration(at.since(*now));
            (Status::Warning, format!("The token expires in {left}. After that, resume with a newer one."))
        }
    };
    check(PreflightTopic::Expiry, status, text)
}

/// A drain may take a node that a rolling maintenance has not begun, which then waits for it.
fn other_maintenances(MaintenanceInput { request, unfinished, .. }: &MaintenanceInput) -> PreflightCheck {
    let is_in_the_way = |other: &&Maintenance| {
        let is_taken = |stage| stage == MaintenanceStage::InProgress || !other.is_rolling();
        (other.is_rolling() && request.options.kind == MaintenanceKind::Rolling)
            || other.stages().any(|(node, stage)| is_taken(stage) && request.nodes.contains(node))
    };
    match unfinished.iter().find(is_in_the_way) {
        Some(other @ Maintenance { id, owner, .. }) => {
            let noun = other.options().kind.noun();
            let text = format!("The {noun} {id}, started by {owner}, is not over. Resume it or stop it first.");
            check(PreflightTopic::Lock, Status::Bad, text)
        }
        None => check(PreflightTopic::Lock, Status::Good, "No other maintenance is in the way."),
    }
}

fn nodes(MaintenanceInput { request, preview, .. }: &MaintenanceInput) -> PreflightCheck {
    let held_back = text::list(preview.held_back(request).flat_map(|round| &round.nodes).map(|node| &node.name), 4);
    let (status, text) = match preview.can_start(request) {
        false => (Status::Bad, format!("{held_back} cannot be drained with this consent. The preview says why.")),
        true if held_back.is_empty() => (Status::Good, "Every node can be drained with this consent.".to_owned()),
        true => {
            (Status::Warning, format!("{held_back} cannot be drained now. The others go first, and then it pauses."))
        }
    };
    check(PreflightTopic::Drains, status, text)
}

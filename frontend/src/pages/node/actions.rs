//! What an operator can do with a node: drain it, return it to service, or refill it.

use leptos::prelude::*;
use plimsoll_shared::api::{NodeDetail, PageLink};
use plimsoll_shared::domain::{MaintenanceKind, SchedulingStatus};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::url::{DrainQuery, MaintenanceQuery, PageRoute};

use crate::components::{page_link, return_button};
use crate::live::Live;
use crate::router::Router;

/// Only what the buttons depend on, so that a new measurement does not close a dialog.
#[derive(Clone, PartialEq)]
pub struct NodeActions {
    id: NodeId,
    name: String,
    status: SchedulingStatus,
    has_allocs: bool,
    refill: Option<PageLink>,
}

impl NodeActions {
    pub fn of(NodeDetail { cell, refill, .. }: &NodeDetail) -> Self {
        let has_allocs = cell.allocs > 0;
        Self { id: cell.id.clone(), name: cell.name.clone(), status: cell.status, has_allocs, refill: refill.clone() }
    }

    pub fn buttons(self) -> impl IntoView {
        let Self { id, name, status, has_allocs, refill } = self;
        let router = Router::current();
        let link = |label, route| view! { <a class="button small" href=router.href(route)>{label}</a> };
        let is_closed = matches!(status, SchedulingStatus::Ineligible | SchedulingStatus::Draining);
        let can_drain = status.is_up() && status != SchedulingStatus::Draining && (has_allocs || !is_closed);
        let drain = || {
            [
                link("What if it is drained?", PageRoute::Drain(DrainQuery::of(vec![name.clone()]))),
                link(
                    "Drain…",
                    PageRoute::MaintenancePlan(MaintenanceQuery::of(MaintenanceKind::Drain, vec![name.clone()])),
                ),
            ]
        };
        (!Live::current().is_past()).then(|| {
            (
                refill.map(|refill| page_link(refill, "button small primary")),
                is_closed.then(|| return_button(id, name.clone())),
                can_drain.then(drain),
            )
        })
    }
}

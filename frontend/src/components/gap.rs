//! A gap, which is one node that is missing a system job: the reasons, how long it has lasted, and the remedy.

use leptos::prelude::*;
use plimsoll_shared::api::NodeCoverage;
use plimsoll_shared::domain::{MissingSince, Scope};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::PageRoute;

use super::{ReevaluateDialog, advice, clock_time, reasons};
use crate::live::Live;
use crate::router::Router;

/// The short form of a gap: its reasons and a button that fixes it, or advice if there is no such button.
pub fn gap_summary(job: &JobKey, node: NodeCoverage) -> impl IntoView + use<> {
    let manual_steps = (node.remedy.is_none() && !node.evaluable && !node.starting).then(|| advice(&node.reasons));
    view! {
        <div class="gap">
            {reasons(node.reasons.clone(), &node.name, &job.to_string())} {manual_steps} {actions(job, &node)}
        </div>
    }
}

/// The long form of a gap, which also has its age, any note on preemption, and the advice.
pub fn gap_details(job: &JobKey, node: NodeCoverage) -> impl IntoView + use<> {
    let notes = view! {
        {node.since.filter(|_| !node.starting).map(missing_since)}
        {node.preemption.clone().map(|note| view! { <p class="muted">{note.message}</p> })}
    };
    view! {
        <div class="gap">
            {reasons(node.reasons.clone(), &node.name, &job.to_string())} {actions(job, &node)} {notes}
            {advice(&node.reasons)}
        </div>
    }
}

fn missing_since(since: MissingSince) -> impl IntoView {
    let live = Live::current();
    let text = move || format!("Missing {}, since {}.", since.describe(live.page_time()), clock_time(since.at));
    view! { <p class="muted">{text}</p> }
}

fn actions(job: &JobKey, node: &NodeCoverage) -> impl IntoView + use<> {
    let review = Router::current().href(PageRoute::Rebalance(Scope::gap(job, &node.name).into()));
    let moves = node.remedy.clone().map(|remedy| {
        let class = if remedy.moves > Some(0) { "button primary" } else { "button" };
        let label = remedy.link_label();
        let message = remedy.message;
        view! {
            <div class="remedy">
                <p>{message}</p>
                <a class=class href=review>
                    {label}
                </a>
            </div>
        }
    });
    let evaluation = (node.evaluable && !node.starting).then(|| {
        let (class, text) = match node.preemption {
            Some(_) => ("button", "An evaluation could place it here, by preempting other allocations."),
            None => ("button primary", "An evaluation would place it here."),
        };
        view! {
            <div class="remedy">
                <p>{text}</p>
                {ReevaluateDialog::current().button(Some(job.clone()), class)}
            </div>
        }
    });
    let fenced = "A rebalance has fenced this node (made it briefly ineligible). It still counts as eligible here.";
    (node.fenced.then(|| view! { <p class="muted">{fenced}</p> }), moves, evaluation)
}

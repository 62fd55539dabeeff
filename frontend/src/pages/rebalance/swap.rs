//! The controls that replace a move with one of its alternatives, and that undo such a swap.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::domain::{Alternative, Move};
use plimsoll_shared::ids::AllocId;

use super::tags::{method_tag, risk_tags};
use super::{plan_query, replan, url_for};
use crate::router::{Router, with_base_path};

/// The move whose alternatives are listed. It is kept outside the rows, because a live update rebuilds them.
#[derive(Clone, Copy)]
pub struct OpenSwap(RwSignal<Option<AllocId>>);

impl OpenSwap {
    pub fn new() -> Self {
        Self(RwSignal::new(None))
    }

    fn is_open(self, alloc: &AllocId) -> bool {
        self.0.read().as_ref() == Some(alloc)
    }

    pub fn button(self, planned: &Move) -> Option<impl IntoView + use<>> {
        let alloc = StoredValue::new(planned.alloc.clone());
        let is_open = move || self.is_open(&alloc.read_value());
        let toggle = move |_| self.0.set((!is_open()).then(|| alloc.get_value()));
        (!planned.alternatives.is_empty()).then(|| {
            view! {
                <button class="link" aria-expanded=move || is_open().to_string() on:click=toggle>
                    "Swap…"
                </button>
            }
        })
    }

    pub fn alternatives(self, planned: &Move) -> impl IntoView + use<> {
        let Move { alloc, alternatives, method: planned_method, .. } = planned.clone();
        let link = move |Alternative { swap, label, to, method, consent }| {
            let method = (method != planned_method).then(|| method_tag(method));
            replan((format!("Move {label} to {to}"), method, risk_tags(&consent)), "button small", "swap", swap)
        };
        move || {
            (self.is_open(&alloc) && !alternatives.is_empty()).then(|| {
                view! {
                    <div class="offers alternatives" role="group" aria-label="Alternatives">
                        <p class="muted">"Pick a move to make instead. Each helps at least as much."</p>
                        {alternatives.iter().cloned().map(link).collect_view()}
                    </div>
                }
            })
        }
    }
}

/// A link that undoes the swap that put this move into the plan, if there is one.
pub fn undo_link(planned: &Move) -> Option<impl IntoView + use<>> {
    let router = Router::current();
    let mut query = plan_query(router);
    let made_this_move = |swap: &String| {
        parts(swap).is_some_and(|(_, alloc, to)| {
            planned.alloc.as_str().starts_with(alloc) && (planned.to == to || planned.to_id.as_str() == to)
        })
    };
    let position = query.swap.iter().rposition(made_this_move)?;
    query.swap.remove(position);
    Some(view! { <a href=with_base_path(url_for(router, query))>"Undo swap"</a> })
}

/// A value of the `swap` parameter, with short IDs.
pub fn describe(swap: &str) -> String {
    let short = |id: &str| AllocId::from(id).short().to_owned();
    match parts(swap) {
        Some((replaced, alloc, to)) if replaced == alloc => format!("{} to {to}", short(alloc)),
        Some((replaced, alloc, to)) => format!("{} for {} to {to}", short(replaced), short(alloc)),
        None => swap.to_owned(),
    }
}

/// The allocation that the planner chose, the one to move instead, and its destination.
fn parts(swap: &str) -> Option<(&str, &str, &str)> {
    swap.splitn(3, ':').collect_tuple()
}

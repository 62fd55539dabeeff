//! The choice of how allocations are moved, and of the risks that a whole plan accepts.

use std::collections::BTreeSet;

use leptos::prelude::*;
use plimsoll_shared::domain::{Consent, Method};
use plimsoll_shared::text;
use plimsoll_shared::url::PlanQuery;

use super::url_for;
use crate::router::Router;

/// The risks that the query accepts for the whole plan.
pub fn accepted_risks(query: &PlanQuery) -> BTreeSet<Consent> {
    let words = query.accept.iter().flat_map(|typed| typed.split(','));
    words.filter_map(|word| Consent::parse_plan_wide(word).ok()).collect()
}

/// The value of the `method` parameter. The default method needs none.
pub fn method_parameter(method: Method) -> Option<String> {
    (method != Method::default()).then(|| method.to_string())
}

pub fn with_risks(query: &PlanQuery, risks: impl IntoIterator<Item = Consent>) -> PlanQuery {
    query.with("accept", &risks.into_iter().map(|risk| risk.to_string()).collect::<Vec<_>>())
}

pub fn controls(query: PlanQuery) -> impl IntoView {
    let router = Router::current();
    let method = query.method.as_deref().map_or(Some(Method::default()), |typed| typed.parse().ok());
    let accepted = accepted_risks(&query);
    let query = StoredValue::new(query);
    let choose = move |method| {
        router.navigate(url_for(router, PlanQuery { method: method_parameter(method), ..query.get_value() }));
    };
    let risk_choice = |risk: Consent| {
        let toggled = with_risks(&query.read_value(), &accepted ^ &[risk].into());
        let toggle = move |_| router.navigate(url_for(router, toggled.clone()));
        view! {
            <label>
                <input type="checkbox" prop:checked=accepted.contains(&risk) on:change=toggle />
                <b>{text::capitalised(risk.label())}</b>
                <span>{describe_risk(risk)}</span>
            </label>
        }
    };
    view! {
        <div class="method-and-risks">
            {method_choice(method, choose)}
            <fieldset>
                <legend>"Accept for the whole plan"</legend>
                <div class="goals">{Consent::PLAN_WIDE.map(risk_choice)}</div>
            </fieldset>
        </div>
    }
}

/// `current` is `None` if the URL names no valid method.
pub fn method_choice(current: Option<Method>, choose: impl Fn(Method) + Copy + 'static) -> impl IntoView {
    let choice = move |method: Method| {
        view! {
            <label>
                <input
                    type="radio"
                    name="method"
                    prop:checked=current == Some(method)
                    on:change=move |_| choose(method)
                />
                <b>{text::capitalised(method.word())}</b>
                <span>{method.description()}</span>
            </label>
        }
    };
    view! {
        <fieldset>
            <legend>"Method"</legend>
            <div class="goals methods">{Method::ALL.map(choice)}</div>
        </fieldset>
    }
}

fn describe_risk(risk: Consent) -> &'static str {
    match risk {
        Consent::Downtime => "The only allocation of a group stops first",
        Consent::Overlap => "The only allocation of a group runs twice for a moment",
        Consent::StaticPort => "A static port moves to another node's address",
        Consent::Volume => "The new node's volume must have the same data",
        Consent::LocalMounts | Consent::CsiVolume | Consent::Device | Consent::StickyNeighbour => risk.label(),
    }
}

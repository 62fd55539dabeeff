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

pub fn controls(query: Memo<PlanQuery>) -> impl IntoView {
    let router = Router::current();
    let method = Signal::derive(move || parse_method(query.read().method.as_deref()));
    let accepted = Memo::new(move |_| accepted_risks(&query.read()));
    let choose = move |method| {
        router.navigate(url_for(router, PlanQuery { method: method_parameter(method), ..query.get() }));
    };
    let risk_choice = |risk: Consent| {
        let toggle =
            move |_| router.navigate(url_for(router, with_risks(&query.get(), &accepted.get() ^ &[risk].into())));
        view! {
            <label title=describe_risk(risk)>
                <input type="checkbox" prop:checked=move || accepted.read().contains(&risk) on:change=toggle />
                <b>{text::capitalised(risk.label())}</b>
            </label>
        }
    };
    view! {
        {method_choice(method, choose)}
        <fieldset>
            <legend>"Accept for the whole plan"</legend>
            <div class="goals">{Consent::PLAN_WIDE.map(risk_choice)}</div>
        </fieldset>
    }
}

/// The method that a URL's parameter names, or `None` if it is not valid.
pub fn parse_method(parameter: Option<&str>) -> Option<Method> {
    parameter.map_or(Some(Method::default()), |typed| typed.parse().ok())
}

pub fn method_choice(current: Signal<Option<Method>>, choose: impl Fn(Method) + Copy + 'static) -> impl IntoView {
    let choice = move |method: Method| {
        view! {
            <label title=method.description()>
                <input
                    type="radio"
                    name="method"
                    prop:checked=move || current.get() == Some(method)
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

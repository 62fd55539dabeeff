//! The page that moves one allocation, `/allocations/{id}/move`: where it can go, and the preview of that move.

use std::collections::BTreeSet;

use leptos::prelude::*;
use plimsoll_shared::api::pages::MovePage;
use plimsoll_shared::api::{MoveDestination, RefusedNode, RefusedNodes};
use plimsoll_shared::domain::Method;
use plimsoll_shared::text;
use plimsoll_shared::url::{MoveQuery, PageRoute, PageUrl};

use super::confirm::Confirmation;
use super::method::{method_choice, method_parameter, parse_method};
use super::offer::offer_card;
use super::preview;
use crate::components::{Card, PageHeader, WizardStep, css_percent, node_link, truncated_list, wizard_steps};
use crate::pages::memo_of;
use crate::router::{Router, with_base_path};

const MAX_DESTINATIONS: usize = 8;
/// A group of up to this many refused nodes starts expanded.
const MAX_EXPLAINED_AT_FIRST: usize = 3;

type Data = Memo<Box<MovePage>>;

pub fn page(data: Data) -> impl IntoView {
    let router = Router::current();
    let plan = memo_of(data, |data| data.report.plan.clone());
    let has_plan = Memo::new(move |_| plan.read().is_some());
    let has_nodes = memo_of(data, |data| data.report.fitting > 0 || !data.report.refused.is_empty());
    let method = Signal::derive(move || parse_method(move_query(router).method.as_deref()));
    // If the default method cannot move the allocation anywhere, the offer says whether the other one can.
    let has_choices = Memo::new(move |_| has_nodes.get() || method.get() != Some(Method::default()));
    let with_method = move |method| route_with(router, data, |query| query.method = method_parameter(method));
    let choose = move |method| router.navigate(PageUrl { route: with_method(method), ..router.url() });
    // Naming an allocation is not consent, so the dialog asks for each of its risks.
    let confirmation = Confirmation::new(BTreeSet::new);
    let back = move || {
        let href = router.href(PageRoute::Alloc(data.read_untracked().report.alloc.clone()));
        view! { <a href=href>"Open the allocation"</a> }
    };
    view! {
        {move || wizard_steps(confirmation.wizard_step().unwrap_or(WizardStep::Preview), WizardStep::Preview)}
        <PageHeader answer=memo_of(data, |data| data.report.answer.clone()) />
        {offer_card(memo_of(data, |data| data.report.offer.clone()), move |offer| with_method(offer.method))}
        <Show when=move || has_choices.get() fallback=move || view! { <p>{back()}</p> }>
            <Card title="Move" tools=back>
                {method_choice(method, choose)}
            </Card>
        </Show>
        <Show when=move || has_plan.get()>
            {preview(plan, memo_of(data, |data| data.cells.clone()), memo_of(data, |data| data.changed.clone()))}
        </Show>
        <Show when=move || has_nodes.get()>
            <div class="columns">{destinations(data)} {refused(data)}</div>
        </Show>
        <Show when=move || has_plan.get()>{confirmation.apply_bar(plan)}</Show>
        {confirmation.dialog(plan)}
    }
}

fn move_query(router: Router) -> MoveQuery {
    if let PageRoute::Move(_, query) = router.url().route { query } else { MoveQuery::default() }
}

/// This page with changed parameters.
fn route_with(router: Router, data: Data, change: impl FnOnce(&mut MoveQuery)) -> PageRoute {
    let mut query = move_query(router);
    change(&mut query);
    PageRoute::Move(data.read_untracked().report.alloc.clone(), query)
}

fn destinations(data: Data) -> impl IntoView {
    let chosen = memo_of(data, |data| Some(data.report.plan.as_ref()?.moves.first()?.to_id.clone()));
    let nodes = memo_of(data, |data| data.report.destinations.clone());
    let listed = Memo::new(move |_| {
        let mut nodes = nodes.get();
        // The "Show all" button must not hide the chosen node.
        let rank = nodes.iter().position(|node| chosen.read().as_ref() == Some(&node.id));
        if let Some(tail) = rank.and_then(|rank| nodes.get_mut(MAX_DESTINATIONS - 1..=rank)) {
            tail.rotate_right(usize::from(!tail.is_empty()));
        }
        nodes.into_iter().map(|node| (chosen.read().as_ref() == Some(&node.id), node)).collect::<Vec<_>>()
    });
    let note = memo_of(data, |data| match (data.report.fitting, data.report.destinations.len()) {
        (0 | 1, _) => String::new(),
        (all, listed) if listed < all => format!("The best {listed} of {}.", text::count(all, "node")),
        _ => "The best is first.".to_owned(),
    });
    let table = move |shown: Vec<(bool, MoveDestination)>| {
        if shown.is_empty() {
            return view! { <p class="empty">"No other node fits."</p> }.into_any();
        }
        let rows = shown.into_iter().map(|(is_chosen, node)| destination(data, node, is_chosen));
        view! {
            <table class="destinations">
                <thead>
                    <tr>
                        <th>"Node"</th>
                        <th>"Memory"</th>
                        <th>"CPU"</th>
                        <td />
                    </tr>
                </thead>
                <tbody>{rows.collect_view()}</tbody>
            </table>
        }
        .into_any()
    };
    view! {
        <Card title="Nodes that fit" tools=move || view! { <p class="muted">{note}</p> }>
            {truncated_list(listed, MAX_DESTINATIONS, table)}
        </Card>
    }
}

fn destination(data: Data, node: MoveDestination, is_chosen: bool) -> impl IntoView {
    let router = Router::current();
    let MoveDestination { id, name, datacenter, before, after, drawbacks, .. } = node;
    let action = if is_chosen {
        let is_exact = data.read().report.plan.iter().flat_map(|plan| &plan.moves).all(|planned| planned.exact);
        view! { <b>{if is_exact { "Chosen" } else { "Most likely" }}</b> }.into_any()
    } else {
        let is_name_unique = data.read_untracked().cells.iter().filter(|cell| cell.name == name).count() == 1;
        let route = route_with(router, data, |query| {
            query.to = Some(if is_name_unique { name.clone() } else { id.to_string() });
        });
        let href = move || with_base_path(PageUrl { route: route.clone(), ..router.url() });
        view! {
            <a class="button small" href=href aria-label=format!("Choose {name}")>
                "Choose"
            </a>
        }
        .into_any()
    };
    let drawbacks =
        drawbacks.into_iter().map(|drawback| (" ", view! { <span class="tag risk mild">{drawback}</span> }));
    view! {
        <tr class:chosen=is_chosen>
            <th scope="row">
                {node_link(name)} " " <span class="muted optional">{datacenter}</span> {drawbacks.collect_view()}
            </th>
            {load(before.memory, after.memory)}
            {load(before.cpu, after.cpu)}
            <td>{action}</td>
        </tr>
    }
}

/// The share of a resource that is allocated before and after the move.
fn load(before: f64, after: f64) -> impl IntoView {
    let width = |share: f64| css_percent((share * 1e4) as i64, 10_000);
    view! {
        <td class="load">
            {text::percent(before)} <span class="arrow" aria-label="becomes">
                " → "
            </span> <b>{text::percent(after)}</b>
            <span class="meter">
                <span style:width=width(before) />
                <span class="added" style:width=width(after - before) />
            </span>
        </td>
    }
}

fn refused(data: Data) -> impl IntoView {
    let groups = memo_of(data, |data| data.report.refused.clone());
    // The groups are keyed by their labels, so that a live update does not close one.
    let labels = Memo::new(move |_| groups.read().iter().map(|group| group.label.clone()).collect::<Vec<_>>());
    let group = move |label: String| {
        let group = Memo::new(move |_| groups.read().iter().find(|group| group.label == label).cloned());
        let title = move || group.get().map(|group| format!("{}: {}", text::count(group.count, "node"), group.label));
        let is_short = group.read_untracked().as_ref().is_some_and(|group| group.count <= MAX_EXPLAINED_AT_FIRST);
        view! {
            <details open=is_short>
                <summary>{title}</summary>
                {move || group.get().map(reasons)}
            </details>
        }
    };
    view! {
        <Show when=move || !labels.read().is_empty()>
            <Card title="Nodes that do not fit">
                <div class="refused">
                    <For each=move || labels.get() key=String::clone children=group />
                </div>
            </Card>
        </Show>
    }
}

fn reasons(RefusedNodes { count, nodes, .. }: RefusedNodes) -> impl IntoView {
    let rest = count.checked_sub(nodes.len()).filter(|rest| *rest > 0);
    let lines =
        nodes.into_iter().map(|RefusedNode { why, .. }| why).chain(rest.map(|rest| format!("And {rest} more.")));
    view! { <ul class="sub-items">{lines.map(|line| view! { <li>{line}</li> }).collect_view()}</ul> }
}

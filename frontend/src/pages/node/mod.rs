//! The node page, `/nodes/{name}`: missing system jobs, capacity, measured use, allocations, drivers and events.

mod actions;
mod allocations;
mod load;

use leptos::prelude::*;
use plimsoll_shared::api::{DriverRow, NodeDetail, NodeGap, NodePage, ResourceBreakdown};
use plimsoll_shared::chart::HeatmapMode;
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, number};
use plimsoll_shared::url::PageRoute;

pub use self::actions::NodeActions;
pub use self::allocations::alloc_table;
pub use self::load::load_bars;
use self::load::reading_remarks;
use super::memo_of;
use crate::components::{
    Card, PageHeader, activity, definition_list, gap_summary, list_card, log, meter, node_chips, nomad_link,
    percent_label, status_icon, status_message,
};
use crate::router::{Router, with_base_path};

pub fn page(data: Memo<NodePage>) -> impl IntoView {
    let similar = memo_of(data, |data| data.similar.clone());
    let has_duplicate_names = memo_of(data, |data| data.nodes.len() > 1);
    let section = move |first: NodeDetail| {
        let detail = Memo::new(move |last: Option<&NodeDetail>| {
            let now = data.read().nodes.iter().find(|node| node.cell.id == first.cell.id).cloned();
            now.unwrap_or_else(|| last.unwrap_or(&first).clone())
        });
        let heading = memo_of(detail, |detail| {
            format!("{} {}, {}", detail.cell.name, detail.cell.id.short(), detail.cell.status.into_str())
        });
        (
            move || {
                has_duplicate_names.get().then(|| {
                    view! {
                        <div class="heading">
                            <h2>{heading}</h2>
                        </div>
                    }
                })
            },
            node(detail),
        )
    };
    let recent_activity = memo_of(data, |data| data.activity.clone());
    let similar_links = move || move || node_chips(similar.get());
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {list_card(similar, "Nodes with a similar name", "Or press / to search.", similar_links)}
        <For each=move || data.get().nodes key=|node| node.cell.id.clone() children=section />
        <Show when=move || {
            !data.read().nodes.is_empty() || !data.read().activity.events.is_empty()
        }>{activity(recent_activity)}</Show>
    }
}

/// Measurements arrive every few seconds, so each card subscribes only to the data that it shows.
fn node(detail: Memo<NodeDetail>) -> impl IntoView {
    let gaps = memo_of(detail, |detail| detail.gaps.clone());
    let budgets = memo_of(detail, |detail| (detail.budgets.clone(), detail.cell.uncertain));
    let cli_difference = memo_of(detail, |detail| detail.cli_difference.clone());
    let drivers = memo_of(detail, |detail| detail.drivers.clone());
    let is_up = memo_of(detail, |detail| detail.cell.status.is_up());
    let events = memo_of(detail, |detail| detail.events.clone());
    let meta = memo_of(detail, |detail| detail.meta.clone());
    let ui = memo_of(detail, |detail| detail.ui.clone());
    let about = memo_of(detail, |NodeDetail { cell, address, version, .. }| {
        let pairs = [
            ("Status", cell.status.into_str().to_owned()),
            ("Datacenter", cell.datacenter.clone()),
            ("Pool", cell.pool.clone()),
            ("Class", cell.class.clone()),
            ("Address", address.clone()),
            ("Nomad", version.clone()),
            ("ID", cell.id.to_string()),
        ];
        pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect::<Vec<_>>()
    });
    let router = Router::current();
    let map_url = move || {
        with_base_path(router.url_of(PageRoute::Placement).with_heatmap(|query| {
            query.mode = Some(HeatmapMode::Allocations);
            query.filter = detail.read_untracked().cell.id.short().to_owned();
        }))
    };
    let show_on_map = move || view! { <a class="button small" href=map_url>"Show on map"</a> };
    let actions = memo_of(detail, NodeActions::of);
    let driver = move |DriverRow { name, healthy, message }| {
        let (status, message) = match (is_up.get(), healthy) {
            (false, _) => (Status::Unknown, format!("Last reported: {message}")),
            (true, true) => (Status::Good, message),
            (true, false) => (Status::Bad, message),
        };
        view! {
            <li>
                {status_icon(status)}
                <b>{name}</b> <span class="muted">{message}</span>
            </li>
        }
    };
    let pair = |(key, value): (String, String)| {
        view! {
            <li>
                <span class="muted">{key} " = "</span>
                {value}
            </li>
        }
    };
    view! {
        <div class="controls node-actions">{move || actions.get().buttons()}</div>
        <div class="gaps">{move || gaps.get().into_iter().map(gap_card).collect_view()}</div>
        <div class="columns">
            <div class="stack">
                <Card title="Allocated and used">
                    {move || load_bars(&detail.read())} {move || reading_remarks(&detail.read())}
                    {move || cli_difference.get().map(|text| status_message(Status::Neutral, text))}
                </Card>
                <Card title="Allocations" tools=show_on_map>
                    {move || alloc_table(&detail.read())}
                </Card>
                <Card title="Capacity">{move || capacity_table(budgets.get())}</Card>
            </div>
            <div class="stack">
                <Card title="About" tools=move || move || nomad_link(ui.get(), "button small")>
                    {move || definition_list(about.get())}
                </Card>
                <Card title="Drivers">
                    <ul class="drivers">{move || drivers.get().into_iter().map(driver).collect_view()}</ul>
                </Card>
                <Card title="Recent events">{move || log(events.get())}</Card>
                <Show when=move || !meta.read().is_empty()>
                    <Card title="Meta">
                        <ul class="meta">{move || meta.get().into_iter().map(pair).collect_view()}</ul>
                    </Card>
                </Show>
            </div>
        </div>
    }
}

fn gap_card(NodeGap { job, coverage }: NodeGap) -> impl IntoView {
    view! {
        <section class="card" aria-label=format!("Gap of {job}")>
            <header>
                <h2>
                    {status_icon(Status::Bad)}
                    <span>
                        <a href=Router::current().href(PageRoute::JobCoverage(job.clone()))>{job.to_string()}</a>
                        " is missing"
                    </span>
                </h2>
            </header>
            {gap_summary(&job, coverage)}
        </section>
    }
}

fn capacity_table((budgets, uncertain): (Vec<ResourceBreakdown>, bool)) -> impl IntoView {
    let row = |ResourceBreakdown { name, unit, total, reserved, gauge }| {
        view! {
            <tr>
                <th scope="row">{text::capitalised(&name)} " " <span class="muted">{unit}</span></th>
                {[total, reserved, gauge.used, gauge.free()]
                    .map(|amount| view! { <td class="number">{number(amount)}</td> })}
                <td class="gauge optional">{meter(gauge)} <span>{percent_label(gauge, uncertain)}</span></td>
            </tr>
        }
    };
    view! {
        <table class="budgets">
            <thead>
                <tr>
                    <td />
                    {["Total", "Reserved", "Allocated", "Free"].map(|name| view! { <th class="number">{name}</th> })}
                    <td class="optional" />
                </tr>
            </thead>
            <tbody>{budgets.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
}

//! The page of a drain or a rolling maintenance that has begun, `/maintenance/{id}`.

mod confirm;
mod controls;
mod options;
pub mod plan;

use leptos::prelude::*;
use plimsoll_shared::api::pages::MaintenancePage;
use plimsoll_shared::api::{MaintenanceNode, MaintenanceReport};
use plimsoll_shared::domain::{MaintenanceKind, MaintenanceStage};
use plimsoll_shared::order::moved_to_front;
use plimsoll_shared::url::{MaintenanceQuery, PageRoute, PageUrl};

use self::controls::Controls;
use super::memo_of;
use crate::components::{
    Card, Heatmap, HeatmapControls, Highlights, PageHeader, clock_time, folded_log, legend, node_link, return_button,
    small_scene,
};
use crate::router::Router;

pub fn page(data: Memo<Box<MaintenancePage>>) -> impl IntoView {
    let router = Router::current();
    let report = memo_of(data, |data| data.report.clone());
    // `/maintenance` shows the one that is under way. Its result must stay on the screen when it ends.
    Effect::new(move || {
        let url = untrack(|| router.url());
        if url.route == PageRoute::MaintenancePlan(MaintenanceQuery::default()) && report.read().ended_at.is_none() {
            router.replace(PageUrl { route: PageRoute::Maintenance(report.read().id.clone()), ..url });
        }
    });
    let current = memo_of(report, |report| {
        report.nodes.iter().filter(|node| needs_attention(node)).map(|node| node.id.clone()).collect::<Vec<_>>()
    });
    let scene = small_scene(memo_of(data, |data| data.cells.clone()), move || Highlights::rings(current.get()));
    let controls = Controls::new(report);
    let lines = memo_of(report, |report| report.log.clone());
    let nodes = memo_of(report, |report| moved_to_front(report.nodes.iter().cloned(), needs_attention));
    let another = router.href(PageRoute::MaintenancePlan(MaintenanceQuery::of(MaintenanceKind::Drain, Vec::new())));
    let run_link = move || {
        move || {
            report.read().run.clone().map(|id| view! { <a href=router.href(PageRoute::Run(id))>"Open its moves"</a> })
        }
    };
    view! {
        <PageHeader answer=memo_of(report, |report| report.answer.clone()) />
        <div class="map-first what-if maintenance">
            <Card title="Placement now" tools=HeatmapControls>
                <Heatmap scene=scene />
                {legend(scene, Some("out of service"))}
            </Card>
            <div class="stack">
                <Card title="Nodes" tools=run_link>
                    {move || progress(&report.read())}
                    <ul class="maintenance-nodes" tabindex="0" aria-label="The state of each node">
                        <For each=move || nodes.get() key=row_key children=move |node| row(node, controls) />
                    </ul>
                    {controls.error()}
                </Card>
                {controls.choices()}
                <Show when=move || !lines.read().is_empty()>
                    {folded_log(lines)}
                </Show>
                <p><a href=another>"Drain other nodes, or see past maintenances"</a></p>
            </div>
        </div>
    }
}

fn needs_attention(node: &MaintenanceNode) -> bool {
    node.stage == MaintenanceStage::InProgress || node.left_ineligible
}

/// The activity covers everything else in a row that can change.
fn row_key(node: &MaintenanceNode) -> String {
    format!("{} {}", node.id, node.activity)
}

fn row(node: MaintenanceNode, controls: Controls) -> impl IntoView {
    let is_current = needs_attention(&node);
    view! {
        <li class:current=is_current>
            {node_link(node.name.clone())}
            <span>{node.activity.clone()}</span>
            {node.handed_over.then(|| controls.done_button(&node))}
            {node.left_ineligible.then(|| return_button(node.id, node.name))}
        </li>
    }
}

fn progress(
    MaintenanceReport { owner, reason, method, started_at, ended_at, nodes, .. }: &MaintenanceReport,
) -> impl IntoView + use<> {
    let finished = nodes.iter().filter(|node| node.stage > MaintenanceStage::Waiting).count();
    let bar = || view! { <progress aria-label="Finished nodes" max=nodes.len() value=finished /> };
    view! {
        {(!reason.is_empty()).then(|| view! { <p>"Reason: " {reason.clone()}</p> })}
        <p class="muted">{format!("Started at {} by {owner}, with {method}.", clock_time(*started_at))}</p>
        {(ended_at.is_none() && nodes.len() > 1).then(bar)}
    }
}

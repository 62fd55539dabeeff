//! The page that previews a drain or a rolling maintenance, `/maintenance`.

use leptos::prelude::*;
use plimsoll_shared::api::pages::MaintenancePlanPage;
use plimsoll_shared::api::{DrainedAllocRow, LinkTarget, MaintenancePreview, MaintenanceReport};
use plimsoll_shared::domain::{DrainEffect, Status};
use plimsoll_shared::text::{self, number};
use plimsoll_shared::url::PageRoute;

use super::confirm::Confirmation;
use super::options::Options;
use crate::components::{
    Card, FoldedCard, MapSize, PageHeader, Selection, clock_time, link_to, list_card, node_link, node_picker,
    selection_map, status_icon, status_message, truncated_list,
};
use crate::pages::memo_of;
use crate::router::Router;

const MAX_ROWS: usize = 20;

pub fn page(data: Memo<Box<MaintenancePlanPage>>) -> impl IntoView {
    let preview = memo_of(data, |data| data.preview.clone());
    let cells = memo_of(data, |data| data.cells.clone());
    let history = memo_of(data, |data| data.history.clone());
    let selection = Selection::new(memo_of(preview, |preview| {
        preview.as_ref().map(|preview| preview.request.nodes.iter().map(|node| node.name.clone()).collect())
    }));
    let options = Options::new(preview);
    let confirmation = Confirmation::new(preview);
    let messages = memo_of(preview, |preview| {
        let blockers = preview.iter().flat_map(|preview| &preview.blockers).map(|text| (Status::Bad, text.clone()));
        let notes = preview.iter().flat_map(|preview| &preview.notes).map(|text| (Status::Neutral, text.clone()));
        blockers.chain(notes).collect::<Vec<_>>()
    });
    let message_list =
        |all: Vec<(Status, String)>| all.into_iter().map(|(status, text)| status_message(status, text)).collect_view();
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <div class="map-first what-if maintenance">
            {selection_map("Placement", cells, selection, MapSize::AboveBar)}
            <div class="stack">
                <Card title="Nodes" tools=move || options.kind_switch()>
                    {node_picker(cells, selection)}
                    {options.method()}
                    {options.consents()}
                    {truncated_list(messages, 4, message_list)}
                </Card>
                {DrainEffect::ALL.map(|effect| effect_card(preview, effect))}
                {options.more()}
                {list_card(history, "Drains and maintenances", "", move || history_list(history))}
            </div>
        </div>
        {confirmation.start_bar()}
        {confirmation.dialog()}
    }
}

fn effect_card(preview: Memo<Option<MaintenancePreview>>, effect: DrainEffect) -> impl IntoView {
    let total = Memo::new(move |_| {
        let preview = preview.read();
        preview
            .iter()
            .flat_map(|preview| &preview.effects)
            .find(|(other, _)| *other == effect)
            .map_or(0, |(_, total)| *total)
    });
    let rows = Memo::new(move |_| {
        let preview = preview.read();
        preview
            .iter()
            .flat_map(|preview| &preview.allocations)
            .filter(|row| row.effect == effect)
            .cloned()
            .collect::<Vec<_>>()
    });
    let (title, needs_reading) = match effect {
        DrainEffect::Lost => ("Lost", true),
        DrainEffect::WaitsForNode => ("Wait for their node", true),
        DrainEffect::Dip => ("Stop before their replacement starts", true),
        DrainEffect::NoDowntime => ("Move with no downtime", false),
    };
    let unlisted = move || {
        let rest = total.get().checked_sub(rows.read().len()).filter(|rest| *rest > 0)?;
        Some(view! { <p class="muted">{format!("And {} more.", number(rest as i64))}</p> })
    };
    view! {
        <Show when=move || { total.get() > 0 }>
            <FoldedCard
                title=title
                note=Signal::derive(move || text::count(total.get(), "allocation"))
                open=needs_reading
            >
                {truncated_list(rows, MAX_ROWS, alloc_list)}
                {unlisted}
            </FoldedCard>
        </Show>
    }
}

fn alloc_list(rows: Vec<DrainedAllocRow>) -> impl IntoView {
    view! { <ul class="drained">{rows.into_iter().map(alloc_row).collect_view()}</ul> }
}

fn alloc_row(row: DrainedAllocRow) -> impl IntoView {
    let to = row.to.map(|to| (if row.exact { " to " } else { ", for example to " }, node_link(to)));
    view! {
        <li>
            <b>{link_to(LinkTarget::Alloc(row.id), row.key.qualify(&row.name))}</b>
            " on " {node_link(row.from)} {to}
            {row.holds_back.then(|| (" ", view! { <span class="tag risk">"needs your decision"</span> }))}
            {(!row.remark.is_empty()).then(|| view! { <p class="muted">{row.remark}</p> })}
        </li>
    }
}

fn history_list(history: Memo<Vec<MaintenanceReport>>) -> impl IntoView {
    let router = Router::current();
    let row = move |MaintenanceReport { id, answer, owner, started_at, .. }| {
        view! {
            <li>
                {status_icon(answer.tone)}
                <div>
                    <a href=router.href(PageRoute::Maintenance(id))>{answer.headline}</a>
                    <span class="muted">{format!("{} · {owner}", clock_time(started_at))}</span>
                </div>
            </li>
        }
    };
    view! { <ul class="runs">{move || history.get().into_iter().map(row).collect_view()}</ul> }
}

//! The pages for a token with limited access: the allocations that it can read, and "forbidden".

use leptos::prelude::*;
use plimsoll_shared::api::pages::{AllocList, PlacedAlloc};
use plimsoll_shared::api::{AllocBlock, Headline, LinkTarget};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::number;
use plimsoll_shared::url::PageRoute;

use super::memo_of;
use crate::components::{Card, PageHeader, activity, headline, link_to, node_link, status_icon, truncated_list};
use crate::router::Router;

const MAX_ROWS: usize = 50;

pub fn allocations(data: Memo<AllocList>) -> impl IntoView {
    let rows = memo_of(data, |data| data.allocations.clone());
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Show when=move || !rows.read().is_empty()>
            <div class="pair lists">
                <Card title="Allocations">{truncated_list(rows, MAX_ROWS, allocation_table)}</Card>
                {activity(memo_of(data, |data| data.activity.clone()))}
            </div>
        </Show>
    }
}

pub fn forbidden(answer: Memo<Headline>) -> impl IntoView {
    let router = Router::current();
    view! {
        <section class="card access-card">
            {headline(answer.into())} <Show when=move || router.url().route != PageRoute::Overview>
                <div class="actions">
                    <a class="button" href=router.href(PageRoute::Overview)>
                        "Go to the overview"
                    </a>
                </div>
            </Show>
        </section>
    }
}

fn warning(text: String) -> impl IntoView {
    view! { <span class="outcome">{status_icon(Status::Warning)} {text}</span> }
}

fn allocation_table(allocations: Vec<PlacedAlloc>) -> impl IntoView {
    let row = |PlacedAlloc { block: AllocBlock { id, name, status, cpu, memory, .. }, node }| {
        let status = (status != "running").then(|| warning(status));
        view! {
            <tr>
                <th scope="row">{link_to(LinkTarget::Alloc(id), name)} " " {status}</th>
                <td>{node_link(node)}</td>
                <td class="number">{number(memory)}</td>
                <td class="number">{number(cpu)}</td>
            </tr>
        }
    };
    view! {
        <div class="scroll-x" tabindex="0" role="group" aria-label="Each allocation, with its node and size">
            <table>
                <thead>
                    <tr>
                        <th>"Allocation"</th>
                        <th>"Node"</th>
                        <th class="number">"MB"</th>
                        <th class="number">"MHz"</th>
                    </tr>
                </thead>
                <tbody>{allocations.into_iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
}

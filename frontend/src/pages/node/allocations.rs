//! The table of a node's allocations, with what each was allocated and what it uses.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocRow, LinkTarget, NodeDetail};
use plimsoll_shared::chart::Resource;

use crate::components::usage::used_of_allocated;
use crate::components::{link_to, move_link};

pub fn alloc_table(NodeDetail { allocations, .. }: &NodeDetail) -> AnyView {
    if allocations.is_empty() {
        return view! { <p class="empty">"No allocations on this node."</p> }.into_any();
    }
    let is_measured =
        allocations.iter().flat_map(|row| &row.used).any(|used| used.cpu.amount().or(used.memory.amount()).is_some());
    let row = |AllocRow { block, kind, used }: &AllocRow| {
        let name = match block.job {
            Some(_) => link_to(LinkTarget::Alloc(block.id.clone()), block.name.clone()).into_any(),
            None => block.name.clone().into_any(),
        };
        let status = (block.status != "running")
            .then(|| (" ", view! { <span class="tag risk mild">{block.status.clone()}</span> }));
        let amounts = |resource: Resource| {
            let used = used.as_ref().filter(|_| is_measured).map(|used| resource.used_by(used));
            used_of_allocated(used, resource.allocated_to(block))
        };
        view! {
            <tr>
                <th scope="row">{name} {status}</th>
                <td class="muted detail">{kind.clone()}</td>
                {[Resource::Memory, Resource::Cpu].map(amounts)}
                <td class="number">{move_link(block, "")}</td>
            </tr>
        }
    };
    let figures = if is_measured { " used / allocated" } else { " allocated" };
    let heading = |resource: Resource| {
        view! {
            <th class="number">
                {resource.unit()} <span class="detail">{figures}</span>
            </th>
        }
    };
    view! {
        <table class="node-allocs" aria-label="The resources of each allocation">
            <thead>
                <tr>
                    <th>
                        <span class:detail=is_measured>"Allocation"</span>
                        {is_measured.then(|| view! { <span class="brief">"Used / allocated"</span> })}
                    </th>
                    <th class="detail">"Type"</th>
                    {[Resource::Memory, Resource::Cpu].map(heading)}
                    <td />
                </tr>
            </thead>
            <tbody>{allocations.iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}

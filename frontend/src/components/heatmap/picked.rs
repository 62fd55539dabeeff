//! The bar with the Move action for the allocation that was last picked on a map. The tooltip cannot hold the
//! action, because it disappears when the pointer or the focus leaves the map.

use leptos::prelude::*;
use plimsoll_shared::chart::{HitTarget, Scene};

use crate::components::move_link;

pub fn picked_bar(picked: RwSignal<Option<HitTarget>>, scene: Memo<Scene>) -> impl IntoView {
    let alloc = Memo::new(move |_| {
        let HitTarget::Alloc(node, id) = picked.get()? else { return None };
        let scene = scene.read();
        let cell = scene.cell(&node)?;
        Some((cell.block(&id)?.clone(), cell.name.clone()))
    });
    move || {
        let (block, node) = alloc.get()?;
        let link = move_link(&block, "button small primary")?;
        Some(view! {
            <div class="picked" role="group" aria-label="Selected allocation">
                <p>
                    <b>{block.name}</b>
                    " on "
                    {node}
                </p>
                {link}
            </div>
        })
    }
}

//! Links to other pages of the same region.

use leptos::prelude::*;
use plimsoll_shared::api::{Destination, Shortcut};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::{Link, Place};

use crate::router::{Router, address};

pub fn node_link(name: String) -> impl IntoView {
    link_to(Destination::Node(name.clone()), name)
}

/// A link to a node, a job or an allocation. A job that this token cannot read has no page, so it gets no `href`.
pub fn link_to(destination: Destination, text: String) -> impl IntoView {
    let has_page = !matches!(&destination, Destination::Job(key) if key.is_unseen());
    view! { <a href=has_page.then(|| Router::current().href(destination.into()))>{text}</a> }
}

/// A link that the server suggested. It keeps the region parameter of the current URL.
pub fn shortcut(Shortcut { label, href }: Shortcut, class: &'static str) -> impl IntoView {
    view! {
        <a class=class href=Router::current().href(Link::parse(&href).place)>
            {label}
        </a>
    }
}

/// A link to the heatmap, with `job` highlighted.
pub fn map_link(job: &JobKey) -> impl IntoView + use<> {
    let map = untrack(|| Router::current().link()).to(Place::Placement).with(|lens| lens.job = Some(job.path()));
    view! {
        <a class="button small" href=address(map)>
            "Show on map"
        </a>
    }
}

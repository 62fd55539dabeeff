//! Links to other pages of the same region.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocBlock, LinkTarget, PageLink};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::text;
use plimsoll_shared::url::{MoveQuery, PageRoute, PageUrl};

use crate::live::Live;
use crate::router::{Router, with_base_path};

pub fn node_link(name: String) -> impl IntoView {
    link_to(LinkTarget::Node(name.clone()), name)
}

/// A link to a node, a job or an allocation. A job that this token cannot read has no page, so it gets no `href`.
pub fn link_to(destination: LinkTarget, text: String) -> impl IntoView {
    let has_page = !matches!(&destination, LinkTarget::Job(key) if key.is_hidden());
    let domain = node_domain().filter(|_| matches!(destination, LinkTarget::Node(_)));
    let host = domain.and_then(|domain| text.strip_suffix(&domain));
    view! {
        <a href=has_page.then(|| Router::current().href(destination.into())) title=host.map(|_| text.clone())>
            {breakable(host.unwrap_or(&text))}
        </a>
    }
}

/// The domain that the names of all nodes end in.
fn node_domain() -> Option<String> {
    Live::current().chrome.read_untracked().as_ref()?.node_domain.clone()
}

/// Shortens the names of nodes in a sentence. Only a page with a map knows which words are such names.
pub fn without_node_domain(sentence: &str) -> String {
    let view = Live::current().view.read_untracked();
    match node_domain().zip(view.as_ref().map(ViewRevision::cells)) {
        Some((domain, cells)) => {
            text::without_domain(sentence, &domain, |name| cells.iter().any(|cell| cell.name == name))
        }
        None => sentence.to_owned(),
    }
}

/// A name that a narrow screen may break after a slash or a dot, and not in the middle of a word.
pub fn breakable(name: &str) -> impl IntoView + use<> {
    let parts = name.split_inclusive(['/', '.']).enumerate();
    parts.map(|(index, part)| ((index > 0).then(|| view! { <wbr /> }), part.to_owned())).collect_view()
}

/// A link that the server suggested. It keeps the region of the current URL, and its moment unless it has its own.
pub fn page_link(PageLink { label, href }: PageLink, class: &'static str) -> impl IntoView {
    let PageUrl { route, at, .. } = PageUrl::parse(&href);
    let url = Router::current().url_of(route);
    view! {
        <a class=class href=with_base_path(PageUrl { at: at.or(url.at.clone()), ..url })>
            {label}
        </a>
    }
}

/// A link to the preview of an allocation's move, if it can have one. An embedded or past page offers no actions.
pub fn move_link(block: &AllocBlock, class: &'static str) -> Option<impl IntoView + use<>> {
    let router = Router::current();
    (block.movable && !untrack(|| router.url()).embed && !Live::current().is_past()).then(|| {
        let href = router.href(PageRoute::Move(block.id.clone(), MoveQuery::default()));
        view! {
            <a class=class href=href aria-label=format!("Move {}", block.name)>
                "Move…"
            </a>
        }
    })
}

/// A link to the heatmap, with `job` highlighted.
pub fn map_link(job: &JobKey) -> impl IntoView + use<> {
    let map = Router::current().url_of(PageRoute::Placement).with_heatmap(|query| query.job = Some(job.path()));
    view! {
        <a class="button small" href=with_base_path(map)>
            "Show on map"
        </a>
    }
}

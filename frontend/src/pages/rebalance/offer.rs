//! The one decision that would let a plan do better: its effect, its costs, and the link that takes it.

use leptos::prelude::*;
use plimsoll_shared::domain::PlanOffer;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::router::{Router, with_base_path};

/// `route_for` gives the page that previews the offered plan.
pub fn offer_card(
    offer: Memo<Option<PlanOffer>>,
    route_for: impl Fn(&PlanOffer) -> PageRoute + Send + Sync + 'static,
) -> impl IntoView {
    let router = Router::current();
    move || {
        let offer = offer.get()?;
        let href = with_base_path(PageUrl { route: route_for(&offer), ..router.url() });
        Some(view! {
            <section class="card plan-offer" aria-label="Offer">
                <div>
                    <h2>{offer.summary}</h2>
                    <ul>{offer.costs.into_iter().map(|cost| view! { <li>{cost}</li> }).collect_view()}</ul>
                </div>
                <a class="button primary" href=href>
                    "Preview this plan"
                </a>
            </section>
        })
    }
}

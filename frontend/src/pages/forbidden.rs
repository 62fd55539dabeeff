//! The page for a token that may not read what the URL asks for.

use leptos::prelude::*;
use plimsoll_shared::api::Headline;
use plimsoll_shared::url::PageRoute;

use crate::components::headline;
use crate::router::Router;

pub fn page(answer: Memo<Headline>) -> impl IntoView {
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

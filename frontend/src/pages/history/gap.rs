//! The story of one gap, `/history/gaps/{namespace}/{job}/{node}`.

use leptos::prelude::*;
use plimsoll_shared::api::markdown::gap_story;
use plimsoll_shared::api::pages::{GapPage, GapStep};
use plimsoll_shared::domain::Status;
use plimsoll_shared::url::PageRoute;

use crate::components::{Card, EventLine, PageHeader, copy_button, event_list, page_link, status_message};
use crate::live::Live;
use crate::pages::memo_of;
use crate::router::{Router, absolute_url};

pub fn page(data: Memo<Box<GapPage>>) -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let markdown = move || {
        let region = live.chrome.get().map(|chrome| chrome.region).unwrap_or_default();
        // The address bar may ask for the latest gap, which will be another one later.
        let url = absolute_url(router.url_of(data.read().span.gap.clone().into()));
        gap_story(&data.read(), &region, &url)
    };
    let steps = move || {
        let line = |GapStep { at, exact, tone, sentence, link }| EventLine {
            at,
            exact,
            tone,
            spans: sentence.spans,
            links: link.into_iter().collect(),
        };
        let GapPage { steps, span, .. } = *data.get();
        event_list(steps.into_iter().map(line).collect(), PageRoute::Node(span.gap.node))
    };
    let notes = move || data.get().notes.into_iter().map(|note| status_message(Status::Unknown, note)).collect_view();
    let links = move || data.get().links.into_iter().map(|link| page_link(link, "button small")).collect_view();
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Card title="What happened" tools=move || copy_button("Copy as Markdown", markdown)>
            {steps}
            {notes}
            <div class="controls">{links}</div>
        </Card>
    }
}

//! Lists that show their first rows, and the rest on request.

use leptos::prelude::*;
use plimsoll_shared::api::pages::LongList;
use plimsoll_shared::text::number;
use plimsoll_shared::url::PageUrl;

use crate::live::Live;
use crate::router::Router;

/// Renders the first `limit` rows, and a "Show all" button if there are more.
pub fn truncated_list<T, V>(
    rows: impl Into<Signal<Vec<T>>>,
    limit: usize,
    render: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
) -> AnyView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    long_list(None, rows, limit, render)
}

/// A [`truncated_list`] of which the server may have sent only a part. The button then asks it for the rest.
pub fn long_list<T, V>(
    list: impl Into<Option<LongList>>,
    rows: impl Into<Signal<Vec<T>>>,
    limit: usize,
    render: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
) -> AnyView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let rows = rows.into();
    let (limit, button) = show_all_button(list.into(), Memo::new(move |_| rows.read().len()), limit);
    (move || render(rows.read().iter().take(limit.get()).cloned().collect()), button).into_any()
}

/// Returns how many rows to show, and the button that raises that number.
pub fn show_all_button(list: Option<LongList>, received: Memo<usize>, limit: usize) -> (Memo<usize>, AnyView) {
    let live = Live::current();
    let router = Router::current();
    let follows_url = list.is_some();
    let omitted = Memo::new(move |_| list.as_ref().map_or(0, |list| live.omitted_from(|other| other == list)));
    let is_expanded = RwSignal::new(false);
    let limit = Memo::new(move |_| match is_expanded.get() || (follows_url && router.url().all_rows) {
        true => usize::MAX,
        false => limit,
    });
    let show_all = move |_| {
        if omitted.get() > 0 {
            router.replace(PageUrl { all_rows: true, ..router.url() });
        }
        is_expanded.set(true);
    };
    let button = view! {
        <Show when=move || { received.get() > limit.get() || omitted.get() > 0 }>
            <button class="button small more" on:click=show_all>
                {move || format!("Show all {}", number((received.get() + omitted.get()) as i64))}
            </button>
        </Show>
    };
    (limit, button.into_any())
}

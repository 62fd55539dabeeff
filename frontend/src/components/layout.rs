//! Layout components: the page header, cards and definition lists.

use leptos::prelude::*;
use plimsoll_shared::api::Headline;

use super::clipboard::{copy_link, pin_link};
use super::{breakable, status_icon, without_node_domain};

#[component]
pub fn PageHeader(#[prop(into)] answer: Signal<Headline>) -> impl IntoView {
    view! { <div class="page-top">{headline(answer)} <div class="link-buttons">{pin_link()} {copy_link()}</div></div> }
}

/// The page's headline, which also becomes the title of the browser tab.
pub fn headline(answer: Signal<Headline>) -> impl IntoView {
    let answer = Memo::new(move |_| {
        let Headline { tone, headline, detail } = answer.get();
        Headline::new(tone, without_node_domain(&headline), without_node_domain(&detail))
    });
    Effect::new(move || document().set_title(&format!("{} · Plimsoll", answer.read().headline)));
    view! {
        <div class="lead">
            {move || status_icon(answer.read().tone)} <div>
                <h1>{move || breakable(&answer.read().headline)}</h1>
                <p>{move || answer.read().detail.clone()}</p>
            </div>
        </div>
    }
}

/// A titled panel, with `tools` at the end of its heading.
#[component]
pub fn Card(#[prop(into)] title: String, #[prop(optional, into)] tools: ViewFn, children: Children) -> impl IntoView {
    view! {
        <section class="card" aria-label=title.clone()>
            <header>
                <h2>{title.clone()}</h2>
                {tools.run()}
            </header>
            {children()}
        </section>
    }
}

/// A card that shows only its title and `note` until it is opened.
#[component]
pub fn FoldedCard(
    title: &'static str,
    #[prop(optional, into)] note: Signal<String>,
    /// Each change of this opens or folds the card. The user can still do the opposite.
    #[prop(optional, into)]
    open: Signal<bool>,
    children: Children,
) -> impl IntoView {
    let open = Memo::new(move |_| open.get());
    view! {
        <section class="card folded" aria-label=title>
            <details prop:open=open>
                <summary>
                    <h2>{title}</h2>
                    <span class="muted">{note}</span>
                </summary>
                <div class="stack">{children()}</div>
            </details>
        </section>
    }
}

/// A card with a title and a subtitle. It is hidden while `items` is empty.
pub fn list_card<T: Send + Sync + 'static, V: IntoView + 'static>(
    items: Memo<Vec<T>>,
    title: &'static str,
    subtitle: &'static str,
    rows: impl Fn() -> V + Copy + Send + Sync + 'static,
) -> impl IntoView {
    view! {
        <Show when=move || !items.read().is_empty()>
            <Card title=title tools=move || view! { <p class="muted">{subtitle}</p> }>
                {rows()}
            </Card>
        </Show>
    }
}

/// A `<dl>` of names and values.
pub fn definition_list(pairs: impl IntoIterator<Item = (impl IntoView + 'static, impl IntoView + 'static)>) -> AnyView {
    let pairs = pairs.into_iter().map(|(name, value)| {
        view! {
            <dt>{name}</dt>
            <dd>{value}</dd>
        }
        .into_any()
    });
    view! { <dl class="facts">{pairs.collect_view()}</dl> }.into_any()
}

use leptos::html;
use leptos::prelude::*;

/// A modal dialog. The browser keeps the focus inside it, and closes it on Escape.
#[component]
pub fn Dialog(
    open: RwSignal<bool>,
    title: &'static str,
    #[prop(optional)] class: &'static str,
    children: Children,
) -> impl IntoView {
    let element = NodeRef::<html::Dialog>::new();
    Effect::new(move || match (element.get(), open.get()) {
        (Some(dialog), true) if !dialog.open() => drop(dialog.show_modal()),
        (Some(dialog), false) => dialog.close(),
        _ => {}
    });
    view! {
        <dialog node_ref=element class=class aria-label=title on:close=move |_| open.set(false)>
            <h2>{title}</h2>
            {children()}
        </dialog>
    }
}

/// Why a request was refused or cannot be made, if that is so.
pub fn complaint(error: Signal<Option<String>>) -> impl IntoView {
    move || {
        error.get().map(|error| {
            view! {
                <p class="complaint" role="alert">
                    {error}
                </p>
            }
        })
    }
}

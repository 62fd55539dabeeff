//! The modal dialog, and the error and progress messages that go with a request.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::domain::Status;

use super::status_icon;

/// A modal dialog. The browser keeps the focus inside it, and closes it on Escape.
#[component]
pub fn Dialog(
    open: RwSignal<bool>,
    title: &'static str,
    #[prop(optional)] class: &'static str,
    /// Content that stays visible while the body scrolls: the buttons, and any progress or error message.
    #[prop(optional, into)]
    footer: Option<ViewFnOnce>,
    children: Children,
) -> impl IntoView {
    let element = NodeRef::<html::Dialog>::new();
    let body = NodeRef::<html::Div>::new();
    Effect::new(move || match (element.get(), open.get()) {
        (Some(dialog), true) if !dialog.open() => {
            _ = dialog.show_modal();
            body.get_untracked().inspect(|body| body.set_scroll_top(0));
        }
        (Some(dialog), false) => dialog.close(),
        _ => {}
    });
    let content = match footer {
        Some(footer) => view! {
            <div node_ref=body class="dialog-body" tabindex="0">
                {children()}
            </div>
            <footer>{footer.run()}</footer>
        }
        .into_any(),
        None => children(),
    };
    view! {
        <dialog node_ref=element class=class aria-label=title on:close=move |_| open.set(false)>
            <h2>{title}</h2>
            {content}
        </dialog>
    }
}

/// Shows an error message while there is one.
pub fn error_message(error: Signal<Option<String>>) -> impl IntoView {
    move || {
        error.get().map(|error| {
            view! {
                <p class="error-message" role="alert">
                    {error}
                </p>
            }
        })
    }
}

/// The message for a request in flight. Put it before the buttons: it appears without moving them.
pub fn progress_message(text: &'static str) -> impl IntoView {
    view! {
        <p class="progress" role="status">
            {status_icon(Status::Busy)}
            <span>{text}</span>
        </p>
    }
}

/// The cross in the corner of a dialog or a panel. A touch screen has no Escape key.
pub fn close_button(label: &'static str, close: impl Fn() + 'static) -> impl IntoView {
    view! {
        <button class="icon-button close" aria-label=label on:click=move |_| close()>
            <svg viewBox="0 0 16 16" aria-hidden="true" class="outline">
                <path d="m3.5 3.5 9 9m0-9-9 9" />
            </svg>
        </button>
    }
}

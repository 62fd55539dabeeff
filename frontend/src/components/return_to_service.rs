//! The button that makes a drained node eligible again, and its dialog.

use leptos::prelude::*;
use plimsoll_shared::api::Role;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::url_encode;
use plimsoll_shared::url::PageRoute;

use super::{Dialog, error_message, progress_message};
use crate::api::{self, LatestRequest};
use crate::live::Live;
use crate::router::Router;
use crate::session::SignIn;

/// Afterwards it opens the node's page, which shows the system jobs starting and offers the refill.
pub fn return_button(id: NodeId, name: String) -> AnyView {
    let (live, router, sign_in) = (Live::current(), Router::current(), SignIn::current());
    let (open, sending, error) = (RwSignal::new(false), RwSignal::new(false), RwSignal::new(None));
    let requests = LatestRequest::new();
    let question = format!(
        "{name} becomes eligible, and any drain of it is cancelled. Nomad starts its system jobs, and may place other \
         allocations on it. If somebody else took it out of service, ask them first."
    );
    let label = format!("Return {name} to service");
    let send = move |_| {
        let (url, name) = (router.api_url(&format!("nodes/{}/return", url_encode(id.as_str()))), name.clone());
        sending.set(true);
        requests.send(async move { api::post(&url, &()).await }, move |response| {
            sending.set(false);
            open.set(response.is_err());
            response.map_or_else(|why| error.set(Some(why)), |_| router.go_to(PageRoute::Node(name)));
        });
    };
    let ask = move |_| {
        error.set(None);
        if live.role().is_some_and(Role::may_write) { open.set(true) } else { sign_in.open_dialog() }
    };
    view! {
        <button class="button small" aria-label=label hidden=move || !live.may_act() on:click=ask>
            "Return to service…"
        </button>
        <Dialog open=open title="Return to service">
            <p>{question}</p>
            {error_message(error.into())}
            <div class="actions">
                {move || sending.get().then(|| progress_message("Making it eligible…"))}
                <button class="button" autofocus disabled=sending on:click=move |_| open.set(false)>
                    "Cancel"
                </button>
                <button class="button primary" disabled=move || sending.get() || live.is_stale() on:click=send>
                    "Make it eligible"
                </button>
            </div>
        </Dialog>
    }
    .into_any()
}

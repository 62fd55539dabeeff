//! The view for a caller who is not signed in. It contains nothing about the cluster.

use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::pages::{Chrome, Page, View};
use plimsoll_shared::api::{AuthStatus, Headline, ReadPermissions};
use plimsoll_shared::domain::{Status, SyncStatus};

use crate::Audience;

pub const SIGNED_OUT_TITLE: &str = "You have been signed out";
pub const SIGNED_OUT_DETAIL: &str =
    "Your session has ended, or your token has expired, was revoked or is not valid in this region.";

pub fn view(state: &RegionState, audience: &Audience) -> View {
    let page = match audience.auth_status {
        AuthStatus::Invalid => Page::SignIn(Headline::new(Status::Warning, SIGNED_OUT_TITLE, SIGNED_OUT_DETAIL)),
        AuthStatus::Unchecked => Page::Blank(Headline::new(
            Status::Unknown,
            "Nomad cannot be reached to check your token",
            "This page loads automatically when the region responds. To see it now, sign out and use the operator key.",
        )),
        AuthStatus::Anonymous | AuthStatus::SignedIn => Page::SignIn(Headline::new(
            Status::Neutral,
            "Sign in to see this page",
            "You will see what Nomad lets you read.",
        )),
    };
    // A user who has signed in before may have a token for another region, so they still get the region menu.
    let has_signed_in = audience.auth_status != AuthStatus::Anonymous;
    let chrome = Chrome {
        region: if has_signed_in { state.region.clone() } else { String::new() },
        regions: if has_signed_in { state.regions.clone() } else { Vec::new() },
        sync_status: if audience.auth_status == AuthStatus::Unchecked {
            state.sync_status.clone()
        } else {
            SyncStatus::Connecting
        },
        role: audience.role,
        auth_status: audience.auth_status,
        reads: ReadPermissions::default(),
        has_history: false,
        notices: Vec::new(),
        running: None,
        paused: false,
        stalled: false,
        node_domain: None,
        nomad_ui: None,
    };
    View { chrome, page, timeline: None, history: None, selected_node: None, omitted_rows: Vec::new() }
}

//! The view for a caller who is not signed in. It contains nothing about the cluster.

use plimsoll_engine::state::Situation;
use plimsoll_shared::api::pages::{Frame, Page, View};
use plimsoll_shared::api::{Admission, Answer, Reads};
use plimsoll_shared::domain::{Feed, Tone};

use crate::Audience;

pub const LAPSE: (&str, &str) = (
    "You have been signed out",
    "Your session has ended, or your token has expired, was revoked or is not valid in this region.",
);

pub fn view(situation: &Situation, audience: &Audience) -> View {
    let page = match audience.admission {
        Admission::Lapsed => Page::SignIn(Answer::new(Tone::Warning, LAPSE.0, LAPSE.1)),
        Admission::Unchecked => Page::Blank(Answer::new(
            Tone::Unknown,
            "Nomad cannot be reached to check your token",
            "This page loads automatically when the region responds. To see it now, sign out and use the operator key.",
        )),
        Admission::Anonymous | Admission::SignedIn => Page::SignIn(Answer::new(
            Tone::Neutral,
            "Sign in to see this page",
            "You will see what your Nomad token may read.",
        )),
    };
    // A user who has signed in before may have a token for another region, so they still get the region menu.
    let is_known = audience.admission != Admission::Anonymous;
    let frame = Frame {
        region: if is_known { situation.region.clone() } else { String::new() },
        regions: if is_known { situation.regions.clone() } else { Vec::new() },
        feed: if audience.admission == Admission::Unchecked { situation.feed.clone() } else { Feed::Connecting },
        role: audience.role,
        admission: audience.admission,
        reads: Reads::default(),
        notices: Vec::new(),
        running: None,
        paused: false,
        stalled: false,
        nomad_ui: None,
    };
    View { frame, page }
}

//! The sign-in page. It is shown at the URL of the requested page, which appears after the user signs in.

use leptos::prelude::*;
use plimsoll_shared::api::Headline;

use crate::components::{headline, sign_in_form};
use crate::router::Router;
use crate::session::SignIn;

pub fn page(answer: Memo<Headline>) -> impl IntoView {
    let sign_in = SignIn::current();
    let is_embedded = Router::current().url().embed;
    // An embedded page has no form: users should never type a token while the address bar shows another site.
    let form = (!is_embedded).then(|| {
        sign_in.refresh();
        let storage_note = "A sign-in lasts up to 12 hours, in an encrypted cookie that scripts cannot read.";
        (sign_in_form(sign_in, None::<()>), view! { <p class="muted">{storage_note}</p> })
    });
    view! { <section class="card access-card">{headline(answer.into())} {form}</section> }
}

//! The jobs that a plan gives temporary versions, and the old versions that this pushes out.

use leptos::prelude::*;
use plimsoll_shared::domain::TemporaryVersions;
use plimsoll_shared::order::moved_to_front;

use crate::components::truncated_list;

const MAX_JOBS: usize = 12;

pub fn temporary_versions(jobs: Vec<TemporaryVersions>) -> Option<impl IntoView> {
    // Jobs that lose a version come first, so that the "Show all" button does not hide them.
    let jobs = moved_to_front(jobs, |job| !job.pushed_out.is_empty());
    let history = if jobs.first()?.pushed_out.is_empty() {
        "No old version is pushed out, if Nomad keeps its default of six."
    } else {
        "Nomad keeps six versions by default, so old ones are pushed out unless they are tagged."
    };
    let list = |shown: Vec<TemporaryVersions>| view! { <dl>{shown.into_iter().map(job).collect_view()}</dl> };
    Some(view! {
        <section class="versions" aria-label="Temporary job versions">
            <h3>"Temporary job versions"</h3>
            <p class="muted">"Each job ends the same as it began. " {history}</p>
            {truncated_list(jobs, MAX_JOBS, list)}
        </section>
    })
}

fn job(TemporaryVersions { key, added, pushed_out, .. }: TemporaryVersions) -> impl IntoView {
    let lost = match pushed_out[..] {
        [] => None,
        [only] => Some(format!("pushes out version {only}")),
        [first, .., last] => Some(format!("pushes out versions {first} to {last}")),
    };
    let lost = lost.map(|lost| (" ", view! { <span class="tag risk mild">{lost}</span> }));
    view! {
        <div>
            <dt>{key.to_string()}</dt>
            <dd>{format!("+{added} versions")} {lost}</dd>
        </div>
    }
}

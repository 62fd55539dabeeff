//! The what-if page for a job file, `/what-if/job`. The file is never part of the URL, because it may hold secrets.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::{Headline, JobFileReport, JobFileRequest};
use plimsoll_shared::domain::Status;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{File, FileReader, HtmlInputElement};

use super::drain::what_if_switch;
use super::fit::fit_cards;
use crate::api::{self, LatestRequest};
use crate::components::{Card, PageHeader, error_message, progress_message, status_message};
use crate::router::Router;

/// The server's limit is lower. This one keeps a file chosen by mistake from freezing the page.
const MAX_FILE_BYTES: f64 = 4e6;

pub fn page(question: Memo<Headline>) -> impl IntoView {
    let router = Router::current();
    let (source, variables) = (RwSignal::new(String::new()), RwSignal::new(String::new()));
    let (report, error, sending) = (RwSignal::new(None::<JobFileReport>), RwSignal::new(None), RwSignal::new(false));
    let requests = LatestRequest::new();
    // An answer belongs to the text that was sent.
    Effect::new(move || {
        source.track();
        variables.track();
        requests.discard();
        sending.set(false);
        report.set(None);
        error.set(None);
    });
    let on_submit = move |event: SubmitEvent| {
        event.prevent_default();
        let variables = variables.read().lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect();
        let (url, request) = (router.api_url("what-if/job"), JobFileRequest { source: source.get(), variables });
        sending.set(true);
        requests.send(async move { api::post_json(&url, &request).await }, move |response| {
            sending.set(false);
            error.set(response.as_ref().err().cloned());
            report.set(response.ok());
            window().scroll_to_with_x_and_y(0.0, 0.0);
        });
    };
    let on_file = move |event| match event_target::<HtmlInputElement>(&event).files().and_then(|files| files.get(0)) {
        Some(file) if file.size() > MAX_FILE_BYTES => error.set(Some("That file is too large to be a job.".to_owned())),
        Some(file) => _ = read_into(&file, source),
        None => {}
    };
    let answer = Signal::derive(move || report.get().map_or_else(|| question.get(), |report| report.fit.answer));
    view! {
        <PageHeader answer=answer />
        <div class="columns job-file">
            <Card title="Job file" tools=what_if_switch>
                <form class="stack" on:submit=on_submit>
                    <label class="field">
                        "HCL or JSON"
                        <textarea rows="14" required spellcheck="false" wrap="off" bind:value=source />
                    </label>
                    <input type="file" aria-label="Open a job file" on:change=on_file />
                    <label class="field">
                        "Variables, one on each line"
                        <textarea rows="2" spellcheck="false" placeholder="count=12" bind:value=variables />
                    </label>
                    {error_message(error.into())}
                    <div class="actions">
                        {move || sending.get().then(|| progress_message("Checking…"))}
                        <button class="button primary">"Check the job"</button>
                    </div>
                </form>
            </Card>
            <div class="stack">{move || report.get().map(results)}</div>
        </div>
    }
}

/// A `FileReader` honours a byte-order mark, which `Blob::text` does not.
fn read_into(file: &File, text: RwSignal<String>) -> Option<()> {
    let reader = FileReader::new().ok()?;
    let loaded = reader.clone();
    let on_load = Closure::once_into_js(move || {
        _ = text.try_set(loaded.result().ok().and_then(|result| result.as_string()).unwrap_or_default());
    });
    reader.set_onload(Some(on_load.unchecked_ref()));
    reader.read_as_text(file).ok()
}

fn results(JobFileReport { fit, warnings, .. }: JobFileReport) -> impl IntoView {
    let names: Vec<_> = fit.groups.iter().map(|group| group.group.clone()).collect();
    let fit = Memo::new(move |_| fit.clone());
    let group = move |name: String| {
        view! {
            <div class="heading"><h2>"Group " {name.clone()}</h2></div>
            {fit_cards(fit, name.clone(), name)}
        }
    };
    (
        warnings.into_iter().map(|text| status_message(Status::Warning, text)).collect_view(),
        names.into_iter().map(group).collect_view(),
    )
}

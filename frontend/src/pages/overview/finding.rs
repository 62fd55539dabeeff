//! The list of findings. Each shows the problem on the left, and the remedy on the right.

use leptos::prelude::*;
use plimsoll_shared::api::{Finding, FindingRemedy, Prevention};

use crate::components::{Evaluator, command, copy_button, mark, reasons, sentence, shortcut, some_of, tone_class};

/// This many findings start expanded. The others show only their titles.
const OPEN: usize = 3;

/// The list is keyed by ID, so a finding stays expanded or collapsed when other findings change.
pub fn list(findings: Memo<Vec<Finding>>) -> impl IntoView {
    let ids = move || findings.read().iter().map(|finding| finding.id.clone()).collect::<Vec<_>>();
    let item = move |id: String| {
        let (place, first) = findings.get_untracked().into_iter().enumerate().find(|(_, finding)| finding.id == id)?;
        let finding = Memo::new(move |last| {
            findings.read().iter().find(|finding| finding.id == id).or(last).unwrap_or(&first).clone()
        });
        Some(card(finding, place < OPEN))
    };
    view! {
        <Show when=move || !findings.read().is_empty()>
            <ol class="findings" aria-label="Findings">
                <For each=ids key=Clone::clone children=item />
            </ol>
        </Show>
    }
}

fn card(finding: Memo<Finding>, open: bool) -> impl IntoView {
    let tone = Memo::new(move |_| finding.read().severity.status());
    view! {
        <li class=move || tone_class(tone.get()) data-kind=move || finding.read().kind.into_str()>
            <details open=open>
                <summary>
                    {move || mark(tone.get())} <h2>{move || finding.read().title.clone()}</h2>
                    <span class="tag">{move || finding.read().severity.into_str()}</span>
                </summary>
                {move || body(finding.get())}
            </details>
        </li>
    }
}

fn body(Finding { spans, jobs, evidence, consequence, remedy, prevention, gap, .. }: Finding) -> impl IntoView {
    let gap = gap.zip(jobs.into_iter().next());
    let evaluation = gap.as_ref().filter(|(gap, _)| gap.evaluable).map(|(_, job)| job.clone());
    let lead = match gap {
        Some((gap, job)) => reasons(gap.reasons, &gap.name, &job.to_string()).into_any(),
        None => view! { <p>{sentence(spans)}</p> }.into_any(),
    };
    let evidence = evidence.into_iter().map(|each| view! { <p>{sentence(each.spans)}</p> });
    let FindingRemedy { text, links, commands } = remedy;
    let links = links.into_iter().enumerate().map(|(place, link)| {
        let is_main = place == 0 && link.href.starts_with("/rebalance") && commands.is_empty();
        shortcut(link, if is_main { "button primary" } else { "button" })
    });
    let links = links.collect_view();
    view! {
        <div class="finding">
            <div>
                {lead} {evidence.collect_view()} <h3>"Consequence"</h3> <p>{consequence}</p>
            </div>
            <div>
                <h3>"Remedy"</h3>
                <p>{text}</p>
                {commands.into_iter().map(command).collect_view()}
                <div class="controls">{links} {evaluation.map(|job| Evaluator::current().button(Some(job), "button"))}</div>
                {(!prevention.is_empty()).then(|| view! { <h3>"Prevention"</h3> })}
                {some_of(prevention, 1, |shown| shown.into_iter().map(prevent).collect_view())}
            </div>
        </div>
    }
}

fn prevent(Prevention { text, hcl, command: line }: Prevention) -> impl IntoView {
    let lines = hcl.map(|hcl| {
        view! {
            <div class="command lines">
                <pre>{hcl.clone()}</pre>
                {copy_button("Copy", move || hcl.clone())}
            </div>
        }
    });
    (view! { <p>{text}</p> }, lines, line.map(command))
}

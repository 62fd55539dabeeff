//! The list of findings. Each shows the problem on the left, and the remedy on the right.

use leptos::prelude::*;
use plimsoll_shared::api::{Finding, FindingRemedy, Prevention};

use crate::components::{
    ReevaluateDialog, command_line, copy_button, page_link, reasons, sentence, status_class, status_icon,
    truncated_list,
};

/// This many findings start expanded. The others show only their titles.
const MAX_EXPANDED: usize = 3;

/// The list is keyed by ID, so a finding stays expanded or collapsed when other findings change.
pub fn list(findings: Memo<Vec<Finding>>) -> impl IntoView {
    let ids = move || findings.read().iter().map(|finding| finding.id.clone()).collect::<Vec<_>>();
    let item = move |id: String| {
        let (index, first) = findings.get_untracked().into_iter().enumerate().find(|(_, finding)| finding.id == id)?;
        let finding = Memo::new(move |last| {
            findings.read().iter().find(|finding| finding.id == id).or(last).unwrap_or(&first).clone()
        });
        Some(card(finding, index < MAX_EXPANDED))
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
    let status = Memo::new(move |_| finding.read().severity.status());
    view! {
        <li class=move || status_class(status.get()) data-kind=move || finding.read().kind.into_str()>
            <details open=open>
                <summary>
                    {move || status_icon(status.get())} <h2>{move || finding.read().title.clone()}</h2>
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
    let summary = match gap {
        Some((gap, job)) => reasons(gap.reasons, &gap.name, &job.to_string()).into_any(),
        None => view! { <p>{sentence(spans)}</p> }.into_any(),
    };
    let evidence = evidence.into_iter().map(|item| view! { <p>{sentence(item.spans)}</p> });
    let FindingRemedy { text, links, commands } = remedy;
    let links = links.into_iter().enumerate().map(|(index, link)| {
        let is_main = index == 0 && link.href.starts_with("/rebalance") && commands.is_empty();
        page_link(link, if is_main { "button primary" } else { "button" })
    });
    let links = links.collect_view();
    view! {
        <div class="finding">
            <div>
                {summary} {evidence.collect_view()} <h3>"Consequence"</h3> <p>{consequence}</p>
            </div>
            <div>
                <h3>"Remedy"</h3>
                <p>{text}</p>
                {commands.into_iter().map(command_line).collect_view()}
                <div class="controls">
                    {links}
                    {evaluation.map(|job| ReevaluateDialog::current().button(Some(job), "button"))}
                </div>
                {(!prevention.is_empty()).then(|| view! { <h3>"Prevention"</h3> })}
                {truncated_list(prevention, 1, |shown| shown.into_iter().map(prevention_item).collect_view())}
            </div>
        </div>
    }
}

fn prevention_item(Prevention { text, hcl, command: line }: Prevention) -> impl IntoView {
    let lines = hcl.map(|hcl| {
        view! {
            <div class="command lines">
                <pre>{hcl.clone()}</pre>
                {copy_button("Copy", move || hcl.clone())}
            </div>
        }
    });
    (view! { <p>{text}</p> }, lines, line.map(command_line))
}

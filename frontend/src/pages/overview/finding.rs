//! The list of findings, a line each. Opening one shows its evidence and its remedy, and marks its nodes on the map.

use leptos::ev::MouseEvent;
use leptos::prelude::*;
use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::api::{Finding, FindingRemedy, Prevention};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::components::{
    Card, ReevaluateDialog, command_line, copy_button, page_link, reasons, sentence, status_class, status_icon,
    status_message, truncated_list, without_node_domain,
};
use crate::pages::memo_of;
use crate::router::Router;

/// Lists the first `limit` findings. The list is keyed by ID, so a finding keeps its focus when others change.
pub fn card(data: Memo<Box<OverviewPage>>, limit: usize) -> impl IntoView {
    let findings = memo_of(data, |data| data.diagnosis.findings.clone());
    let unchecked = memo_of(data, |data| data.diagnosis.unchecked.clone());
    let ids = move || findings.read().iter().take(limit).map(|finding| finding.id.clone()).collect::<Vec<_>>();
    let item = move |id: String| {
        let first = findings.get_untracked().into_iter().find(|finding| finding.id == id)?;
        Some(line(Memo::new(move |last| {
            findings.read().iter().find(|finding| finding.id == id).or(last).unwrap_or(&first).clone()
        })))
    };
    let remark = move || {
        let text = match findings.read().len() {
            0 => "Nothing was found.".to_owned(),
            all => format!("And {} more.", text::number(all.checked_sub(limit).filter(|rest| *rest > 0)? as i64)),
        };
        Some(view! { <p class="muted">{text}</p> })
    };
    view! {
        <Card title="Findings">
            <ol class="findings">
                <For each=ids key=Clone::clone children=item />
            </ol>
            {remark}
            {move || unchecked.get().into_iter().map(|note| status_message(Status::Unknown, note)).collect_view()}
        </Card>
    }
}

fn line(finding: Memo<Finding>) -> impl IntoView {
    let router = Router::current();
    let status = memo_of(finding, |finding| finding.severity.status());
    let title = memo_of(finding, |finding| without_node_domain(&finding.title));
    let is_open = Memo::new(move |_| router.url().finding.as_ref() == Some(&finding.read().id));
    let toggle = move |click: MouseEvent| {
        click.prevent_default();
        router.replace(PageUrl { finding: (!is_open.get()).then(|| finding.read().id.clone()), ..router.url() });
    };
    view! {
        <li class=move || status_class(status.get()) data-kind=move || finding.read().kind.into_str()>
            <details open=is_open>
                <summary title=title on:click=toggle>
                    {move || status_icon(status.get())}
                    <h3>{title}</h3>
                </summary>
                {move || is_open.get().then(|| body(finding.get()))}
            </details>
        </li>
    }
}

fn body(Finding { spans, jobs, evidence, remedy, prevention, gap, .. }: Finding) -> impl IntoView {
    let gap = gap.zip(jobs.into_iter().next());
    let evaluation = gap.as_ref().filter(|(gap, _)| gap.evaluable).map(|(_, job)| job.clone());
    let summary = match gap {
        Some((gap, job)) => reasons(gap.reasons, &gap.name, &job.to_string()).into_any(),
        None => view! { <p>{sentence(spans)}</p> }.into_any(),
    };
    let evidence = evidence.into_iter().map(|item| view! { <p>{sentence(item.spans)}</p> });
    let FindingRemedy { text, links, commands } = remedy;
    let links = links.into_iter().enumerate().map(|(index, link)| {
        let is_plan = matches!(PageUrl::parse(&link.href).route, PageRoute::Rebalance(_) | PageRoute::Move(..));
        let is_main = index == 0 && is_plan && commands.is_empty();
        page_link(link, if is_main { "button small primary" } else { "button small" })
    });
    let links = links.collect_view();
    view! {
        <div class="finding">
            {summary} {evidence.collect_view()} <h4>"Remedy"</h4> <p>{text}</p>
            {commands.into_iter().map(command_line).collect_view()}
            <div class="controls">
                {links} {evaluation.map(|job| ReevaluateDialog::current().button(Some(job), "button small"))}
            </div> {(!prevention.is_empty()).then(|| view! { <h4>"Prevention"</h4> })}
            {truncated_list(prevention, 1, |shown| shown.into_iter().map(prevention_item).collect_view())}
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

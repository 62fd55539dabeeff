//! The job page, `/jobs/{namespace}/{job}`: where the job's allocations are, and where one more would fit.

use leptos::prelude::*;
use plimsoll_shared::api::pages::JobPage;
use plimsoll_shared::api::{AllocBlock, JobNode, LinkTarget, SpreadReport, SpreadShare};
use plimsoll_shared::domain::{Goal, Scope};
use plimsoll_shared::text::number;
use plimsoll_shared::url::{PageRoute, PlanQuery};

use super::{fit, part};
use crate::components::{
    Card, HeatmapControls, Lead, Marks, activity, heatmap, legend, link_to, map_link, node_link, nomad_link,
    percent_of, plain_scene, remark, some_of,
};
use crate::router::Router;

const HOSTS: usize = 12;

pub fn page(data: Memo<Box<JobPage>>) -> impl IntoView {
    let key = part(data, |data| data.key.clone());
    let ui = part(data, |data| data.fit.ui.clone());
    let hosts = part(data, |data| data.hosts.clone());
    let spreads = part(data, |data| data.spreads.clone());
    let scene = plain_scene(part(data, |data| data.cells.clone()), move || Marks {
        picked: Some(key.get()),
        ..Marks::default()
    });
    let router = Router::current();
    let uneven = part(data, |data| data.uneven);
    let review = move || {
        let request = PlanQuery { goal: Some(Goal::Stacking.to_string()), ..Scope::job(&key.read()).into() };
        uneven.get().then(|| view! { <a class="button primary" href=router.href(PageRoute::Rebalance(request))>"Review moves to spread the allocations"</a> })
    };
    let tools = move || {
        view! {
            <div class="controls">
                {move || map_link(&key.read())} {move || ui.get().map(|path| nomad_link(path, "button small"))}
            </div>
        }
    };
    view! {
            <Lead answer=part(data, |data| data.answer.clone()) />
            <div class="columns">
                <Card title="Where it runs" tools=HeatmapControls>
                    {heatmap(scene, 420)}
                    {legend(scene, None)}
                </Card>
                <div class="stack">
                    {move || spreads.get().into_iter().map(spread).collect_view()} <Card title="Allocations" tools=tools>
                        {some_of(hosts, HOSTS, copies)}
    {review}
                    </Card>
                </div>
            </div>
            {fit::one_more(part(data, |data| data.fit.clone()))}
            {activity(part(data, |data| data.activity.clone()))}
        }
}

fn copies(hosts: Vec<JobNode>) -> impl IntoView {
    let copy = |AllocBlock { id, name, job, status, .. }: AllocBlock| {
        let job = job.map(|job| format!("{job}.")).unwrap_or_default();
        let state = if status == "running" { String::new() } else { format!(" ({status})") };
        link_to(LinkTarget::Alloc(id), format!("{}{state}", name.strip_prefix(&job).unwrap_or(&name)))
    };
    let row = |JobNode { name, allocs: copies, .. }| {
        view! {
            <li>
                <span>{node_link(name)} " " <b>{format!("× {}", copies.len())}</b></span>
                <div class="chips">{copies.into_iter().map(copy).collect_view()}</div>
            </li>
        }
    };
    let nothing = hosts.is_empty().then(|| view! { <p class="empty">"No allocations are running."</p> });
    (view! { <ul class="hosts">{hosts.into_iter().map(row).collect_view()}</ul> }, nothing)
}

fn spread(SpreadReport { group, attribute, tone, verdict, shares }: SpreadReport) -> impl IntoView {
    let longest = shares.iter().map(|share| share.has.max(share.most)).max().unwrap_or(0);
    let row = move |SpreadShare { value, percent, has, least, most }| {
        let fair = if least == most { number(least) } else { format!("{}–{}", number(least), number(most)) };
        view! {
            <tr>
                <th scope="row">
                    {value} " " <span class="muted">{percent.map(|percent| format!("{percent}%"))}</span>
                </th>
                <td class="share" aria-hidden="true">
                    <span class="meter" class:off=!(least..=most).contains(&has)>
                        <span style:width=percent_of(has, longest) />
                    </span>
                </td>
                <td class="number">{number(has)}</td>
                <td class="number muted">{fair}</td>
            </tr>
        }
    };
    let table = (!shares.is_empty()).then(|| {
        view! {
            <table>
                <thead>
                    <tr>
                        <td />
                        <td aria-hidden="true" />
                        <th class="number">"Actual"</th>
                        <th class="number">"Target"</th>
                    </tr>
                </thead>
                <tbody>{shares.into_iter().map(row).collect_view()}</tbody>
            </table>
        }
    });
    view! { <Card title=format!("Spread of {group} over {attribute}")>{remark(tone, verdict)} {table}</Card> }
}

//! The job page, `/jobs/{namespace}/{job}`: where the job's allocations are, and where one more would fit.

use leptos::prelude::*;
use plimsoll_shared::api::pages::{JobPage, LongList};
use plimsoll_shared::api::{AllocBlock, JobNode, LinkTarget, SpreadReport, SpreadShare};
use plimsoll_shared::domain::{Goal, Scope};
use plimsoll_shared::text::number;
use plimsoll_shared::url::{PageRoute, PlanQuery};

use super::{fit, memo_of};
use crate::components::{
    Card, Heatmap, HeatmapControls, Highlights, PageHeader, activity, css_percent, legend, link_to, long_list,
    map_link, node_link, nomad_link, small_scene, status_message, truncated_list,
};
use crate::router::Router;

const MAX_NODES: usize = 12;
const MAX_ALLOCS_PER_NODE: usize = 12;

pub fn page(data: Memo<Box<JobPage>>) -> impl IntoView {
    let key = memo_of(data, |data| data.key.clone());
    let ui = memo_of(data, |data| data.fit.ui.clone());
    let hosts = memo_of(data, |data| data.hosts.clone());
    let spreads = memo_of(data, |data| data.spreads.clone());
    let scene = small_scene(memo_of(data, |data| data.cells.clone()), move || Highlights {
        job: Some(key.get()),
        ..Highlights::default()
    });
    let router = Router::current();
    let uneven = memo_of(data, |data| data.uneven);
    let review = move || {
        let query = PlanQuery { goal: Some(Goal::Stacking.to_string()), ..Scope::job(&key.read()).into() };
        uneven.get().then(|| {
            view! {
                <a class="button primary" href=router.href(PageRoute::Rebalance(query))>
                    "Review moves to spread the allocations"
                </a>
            }
        })
    };
    let tools = move || {
        view! {
            <div class="controls">
                {move || map_link(&key.read())} {move || ui.get().map(|path| nomad_link(path, "button small"))}
            </div>
        }
    };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <div class="map-first">
            <Card title="Where it runs" tools=HeatmapControls>
                <Heatmap scene=scene />
                {legend(scene, None)}
            </Card>
            <div class="stack">
                {move || spreads.get().into_iter().map(spread).collect_view()}
                <Card title="Allocations" tools=tools>
                    {long_list(LongList::Hosts, hosts, MAX_NODES, allocs_by_node)}
                    {review}
                </Card>
            </div>
        </div>
        {fit::one_more(memo_of(data, |data| data.fit.clone()))}
        {activity(memo_of(data, |data| data.activity.clone()))}
    }
}

fn allocs_by_node(hosts: Vec<JobNode>) -> impl IntoView {
    let alloc_link = |AllocBlock { id, name, job, status, .. }: AllocBlock| {
        let job = job.map(|job| format!("{job}.")).unwrap_or_default();
        let state = if status == "running" { String::new() } else { format!(" ({status})") };
        link_to(LinkTarget::Alloc(id), format!("{}{state}", name.strip_prefix(&job).unwrap_or(&name)))
    };
    let alloc_links = move |allocs: Vec<AllocBlock>| allocs.into_iter().map(alloc_link).collect_view();
    let row = |JobNode { name, allocs, .. }| {
        let count = format!("× {}", allocs.len());
        view! {
            <li>
                <span>{node_link(name)} " " <b>{count}</b></span>
                <div class="chips">{truncated_list(allocs, MAX_ALLOCS_PER_NODE, alloc_links)}</div>
            </li>
        }
    };
    let empty_note = hosts.is_empty().then(|| view! { <p class="empty">"No allocations are running."</p> });
    (view! { <ul class="hosts">{hosts.into_iter().map(row).collect_view()}</ul> }, empty_note)
}

fn spread(SpreadReport { group, attribute, tone: status, verdict, shares }: SpreadReport) -> impl IntoView {
    let longest = shares.iter().map(|share| share.has.max(share.most)).max().unwrap_or(0);
    let row = move |SpreadShare { value, percent, has, least, most }| {
        let target = if least == most { number(least) } else { format!("{}–{}", number(least), number(most)) };
        view! {
            <tr>
                <th scope="row">
                    {value} " " <span class="muted">{percent.map(|percent| format!("{percent}%"))}</span>
                </th>
                <td class="share" aria-hidden="true">
                    <span class="meter" class:off=!(least..=most).contains(&has)>
                        <span style:width=css_percent(has, longest) />
                    </span>
                </td>
                <td class="number">{number(has)}</td>
                <td class="number muted">{target}</td>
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
    view! { <Card title=format!("Spread of {group} over {attribute}")>{status_message(status, verdict)} {table}</Card> }
}

//! The scheduler page, `/scheduler`: Nomad's scheduler settings, node pools and servers.

mod change;

use leptos::prelude::*;
use plimsoll_shared::api::{PoolReport, SchedulerPage, SchedulerRemark, SettingReport};
use plimsoll_shared::domain::Setting;
use plimsoll_shared::text::{self, capitalised, number};
use plimsoll_shared::url::PageRoute;

use super::part;
use crate::components::{Card, Lead, listing, remark, shortcut};
use crate::router::Router;

pub fn page(data: Memo<Box<SchedulerPage>>) -> impl IntoView {
    let settings = part(data, |data| data.settings.clone());
    let pools = part(data, |data| data.pools.clone());
    let servers = part(data, |data| data.servers.clone());
    let remarks = part(data, |data| data.remarks.clone());
    let rebalance = part(data, |data| data.rebalance.clone());
    let rows =
        move || view! { <ul class="settings">{move || settings.get().into_iter().map(setting).collect_view()}</ul> };
    let offer = move || move || rebalance.get().map(|link| shortcut(link, "button small"));
    let versions = move || view! { <p class="muted">{move || format!("Nomad {}", text::list(servers.get(), 5))}</p> };
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        {change::panel(part(data, |data| data.proposal.clone()), rebalance)}
        {listing(settings, "Settings", "Choose a value to preview the change. Nothing is applied yet.", rows)}
        <div class="columns">
            <Card title="Node pools" tools=offer>
                {move || pool_table(pools.get())}
            </Card>
            <Card title="Servers" tools=versions>
                {move || said(remarks.get())}
            </Card>
        </div>
    }
}

fn said(remarks: Vec<SchedulerRemark>) -> impl IntoView {
    remarks.into_iter().map(|SchedulerRemark { tone, text }| remark(tone, text)).collect_view()
}

fn setting(SettingReport { setting, value, meaning }: SettingReport) -> impl IntoView {
    let router = Router::current();
    let wanted = match untrack(|| router.link()).route {
        PageRoute::Scheduler(wanted) => wanted,
        _ => Default::default(),
    };
    let chosen =
        wanted.get(&setting).filter(|typed| setting.choices().contains(&typed.as_str())).unwrap_or(&value).clone();
    let choice = |choice: &'static str| {
        let mut wanted = wanted.clone();
        wanted.insert(setting, choice.to_owned());
        wanted.retain(|other, _| *other != setting || choice != value);
        view! {
            <a href=router.href(PageRoute::Scheduler(wanted)) aria-current=(choice == chosen).then_some("true")>
                {choice}
            </a>
        }
    };
    let name = capitalised(setting.label().trim_start_matches("the "));
    let control = match Setting::CHANGEABLE.contains(&setting) {
        true => view! {
            <div class="segments" class:pending=chosen != value role="group" aria-label=name.clone()>
                {setting.choices().map(choice)}
            </div>
        }
        .into_any(),
        false => view! { <span class="fixed">{value.clone()}</span> }.into_any(),
    };
    view! {
        <li>
            <b>{name}</b>
            {control}
            <p class="muted">{(chosen != value).then(|| format!("It is {value} now. "))} {meaning}</p>
        </li>
    }
}

fn pool_table(pools: Vec<PoolReport>) -> impl IntoView {
    let row = |PoolReport { name, nodes, algorithm, memory_oversubscription, overrides, meaning }| {
        let own =
            |setting| overrides.contains(&setting).then(|| (" ", view! { <span class="tag">"pool override"</span> }));
        view! {
            <tr>
                <th scope="row">
                    <b>{name}</b>
                    <p class="muted">{meaning}</p>
                </th>
                <td class="number optional">{number(nodes as i64)}</td>
                <td>{algorithm} {own(Setting::Algorithm)}</td>
                <td>{memory_oversubscription} {own(Setting::MemoryOversubscription)}</td>
            </tr>
        }
    };
    if pools.is_empty() {
        return view! { <p class="empty">"No node has joined yet."</p> }.into_any();
    }
    view! {
        <table class="pools">
            <thead>
                <tr>
                    <th>"Pool"</th>
                    <th class="number optional">"Nodes"</th>
                    <th>"Algorithm"</th>
                    <th>"Oversubscribed"</th>
                </tr>
            </thead>
            <tbody>{pools.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}

//! The scheduler page, `/scheduler`: Nomad's scheduler settings, node pools and servers.

mod change;

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{PoolReport, SchedulerPage, SchedulerRemark, SettingReport};
use plimsoll_shared::domain::Setting;
use plimsoll_shared::text::{self, capitalised, number};
use plimsoll_shared::url::PageRoute;

use super::memo_of;
use crate::components::{Card, PageHeader, list_card, page_link, status_message};
use crate::live::Live;
use crate::router::Router;

pub fn page(data: Memo<Box<SchedulerPage>>) -> impl IntoView {
    let settings = memo_of(data, |data| data.settings.clone());
    let pools = memo_of(data, |data| data.pools.clone());
    let servers = memo_of(data, |data| data.servers.clone());
    let remarks = memo_of(data, |data| data.remarks.clone());
    let rebalance = memo_of(data, |data| data.rebalance.clone());
    let rows =
        move || view! { <ul class="settings">{move || settings.get().into_iter().map(setting).collect_view()}</ul> };
    let rebalance_link = move || move || rebalance.get().map(|link| page_link(link, "button small"));
    let versions = move || view! { <p class="muted">{move || format!("Nomad {}", text::list(servers.get(), 5))}</p> };
    let is_past = untrack(|| Live::current().is_past());
    let hint = if is_past { "" } else { "Choose a value to preview the change. Nothing is applied yet." };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {change::panel(memo_of(data, |data| data.proposal.clone()), rebalance)}
        {list_card(settings, "Settings", hint, rows)}
        <div class="columns">
            <Card title="Node pools" tools=rebalance_link>
                {move || pool_table(pools.get())}
            </Card>
            <Card title="Servers" tools=versions>
                {move || remark_list(remarks.get())}
            </Card>
        </div>
    }
}

fn remark_list(remarks: Vec<SchedulerRemark>) -> impl IntoView {
    remarks.into_iter().map(|SchedulerRemark { tone: status, text }| status_message(status, text)).collect_view()
}

fn setting(SettingReport { setting, value, meaning }: SettingReport) -> impl IntoView {
    let router = Router::current();
    let requested =
        if let PageRoute::Scheduler(requested) = untrack(|| router.url()).route { requested } else { BTreeMap::new() };
    let chosen =
        requested.get(&setting).filter(|value| setting.choices().contains(&value.as_str())).unwrap_or(&value).clone();
    let choice = |choice: &'static str| {
        let mut requested = requested.clone();
        requested.insert(setting, choice.to_owned());
        requested.retain(|other, _| *other != setting || choice != value);
        view! {
            <a href=router.href(PageRoute::Scheduler(requested)) aria-current=(choice == chosen).then_some("true")>
                {choice}
            </a>
        }
    };
    let name = capitalised(setting.label().trim_start_matches("the "));
    let control = match Setting::CHANGEABLE.contains(&setting) && !Live::current().is_past() {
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
        let override_tag =
            |setting| overrides.contains(&setting).then(|| (" ", view! { <span class="tag">"pool override"</span> }));
        view! {
            <tr>
                <th scope="row">
                    <b>{name}</b>
                    <p class="muted">{meaning}</p>
                </th>
                <td class="number optional">{number(nodes as i64)}</td>
                <td>{algorithm} {override_tag(Setting::Algorithm)}</td>
                <td>{memory_oversubscription} {override_tag(Setting::MemoryOversubscription)}</td>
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

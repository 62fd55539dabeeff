//! Tests of the scheduler page, and of how a node pool's algorithm affects plans.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{service, system};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures;
use plimsoll_shared::api::SchedulerPage;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::domain::Goal;

use crate::page_at;
use crate::scenario::Scenario;

fn scheduler_page_text(scenario: &Scenario, query: &str) -> String {
    let Page::Scheduler(page) = page_at(&scenario.state(), &format!("/scheduler?{query}")) else { panic!() };
    let SchedulerPage { answer, settings, pools, remarks, proposal, .. } = *page;
    let lines = match proposal {
        Some(proposal) => proposal.remarks.into_iter().map(|remark| remark.text).chain(proposal.command).collect_vec(),
        None if !query.is_empty() => Vec::new(),
        None => {
            let settings =
                settings.iter().map(|row| format!("{} {}: {}", row.setting.into_str(), row.value, row.meaning));
            let pools = pools
                .iter()
                .map(|pool| format!("{} {} {:?}: {}", pool.name, pool.algorithm, pool.overrides, pool.meaning));
            settings.chain(pools).chain(remarks.into_iter().map(|remark| remark.text)).collect()
        }
    };
    [format!("?{query}: {answer}")].into_iter().chain(lines).join("\n  ")
}

fn override_pool_with_binpack(scenario: &mut Scenario, pool: &str) {
    let overrides = PoolSettings { algorithm: Some(Algorithm::Binpack), oversubscribes_memory: Some(true) };
    scenario.edit_region(|region| region.pools = Some([(pool.to_owned(), overrides)].into()));
}

#[test]
fn each_setting_is_explained_and_a_link_shows_its_diff() {
    let mut scenario = Scenario::balanced();
    scenario
        .run_job(Job { priority: 60, ..system("agent", 100) }, &["a"])
        .run_job(Job { priority: 70, ..service("db", 1, 100) }, &["b"]);
    scenario
        .join(&["e"])
        .edit_node("e", |node| node.pool = "gpu".into())
        .edit_scheduler(|scheduler| scheduler.oversubscribes_memory = Some(false));
    override_pool_with_binpack(scenario.edit_region(|region| region.servers = ["1.11.3+ent".into()].into()), "gpu");
    let queries =
        ["", "algorithm=binpack&preempt-service=true&preempt_system=on", "algorithm=spread", "algorithm=even"];
    let mut pages = queries.map(|query| scheduler_page_text(&scenario, query)).to_vec();

    scenario.edit_region(|region| {
        region.servers = ["0.11.1".into()].into();
        region.pools = None;
    });
    scenario.edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack);
    pages.extend(["", "algorithm=spread"].map(|query| scheduler_page_text(&scenario, query)));
    scenario.edit_region(|region| {
        region.servers = ["1.9.7+ent".into(), "1.11.3+ent".into()].into();
        region.scheduler = None;
    });
    pages.push(scheduler_page_text(&scenario, ""));
    insta::assert_snapshot!(pages.join("\n"));
}

#[test]
fn a_plan_uses_the_algorithm_of_its_pool() {
    let mut scenario = Scenario::balanced();
    scenario.run_job(service("trio", 2, 100), &["a"; 2]).run_job(service("ballast", 1, 1000), &["b"]);
    let planned = |scenario: &Scenario| {
        let plan = fixtures::plan(&scenario.cluster, &PlanOptions::default()).unwrap();
        let likeliest = plan.moves.iter().find(|planned_move| &*planned_move.key.job == "trio").unwrap().to.clone();
        (plan.objective.goals.contains(&Goal::Balance), likeliest)
    };
    assert_eq!(planned(&scenario), (true, "c".to_owned()));
    override_pool_with_binpack(&mut scenario, "default");
    assert_eq!(planned(&scenario), (false, "b".to_owned()));
}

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

fn scheduler_page_text(story: &Scenario, query: &str) -> String {
    let Page::Scheduler(page) = page_at(&story.state(), &format!("/scheduler?{query}")) else { panic!() };
    let SchedulerPage { answer, settings, pools, remarks, proposal, .. } = *page;
    let lines = match proposal {
        Some(proposal) => proposal.remarks.into_iter().map(|remark| remark.text).chain(proposal.command).collect_vec(),
        None if !query.is_empty() => Vec::new(),
        None => {
            let settings = settings.iter().map(|it| format!("{} {}: {}", it.setting.into_str(), it.value, it.meaning));
            let pools =
                pools.iter().map(|it| format!("{} {} {:?}: {}", it.name, it.algorithm, it.overrides, it.meaning));
            settings.chain(pools).chain(remarks.into_iter().map(|remark| remark.text)).collect()
        }
    };
    [format!("?{query}: {answer}")].into_iter().chain(lines).join("\n  ")
}

fn override_pool_with_binpack(story: &mut Scenario, pool: &str) {
    let own = PoolSettings { algorithm: Some(Algorithm::Binpack), oversubscribes_memory: Some(true) };
    story.edit_region(|facts| facts.pools = Some([(pool.to_owned(), own)].into()));
}

#[test]
fn each_setting_is_explained_and_a_link_shows_its_diff() {
    let mut story = Scenario::balanced();
    story
        .run_job(Job { priority: 60, ..system("agent", 100) }, &["a"])
        .run_job(Job { priority: 70, ..service("db", 1, 100) }, &["b"]);
    story
        .join(&["e"])
        .edit_node("e", |node| node.pool = "gpu".into())
        .edit_scheduler(|it| it.oversubscribes_memory = Some(false));
    override_pool_with_binpack(story.edit_region(|facts| facts.servers = ["1.11.3+ent".into()].into()), "gpu");
    let queries =
        ["", "algorithm=binpack&preempt-service=true&preempt_system=on", "algorithm=spread", "algorithm=even"];
    let mut pages = queries.map(|query| scheduler_page_text(&story, query)).to_vec();

    story.edit_region(|facts| (facts.servers, facts.pools) = (["0.11.1".into()].into(), None));
    story.edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack);
    pages.extend(["", "algorithm=spread"].map(|query| scheduler_page_text(&story, query)));
    story.edit_region(|facts| {
        (facts.servers, facts.scheduler) = (["1.9.7+ent".into(), "1.11.3+ent".into()].into(), None)
    });
    pages.push(scheduler_page_text(&story, ""));
    insta::assert_snapshot!(pages.join("\n"));
}

#[test]
fn a_plan_uses_the_algorithm_of_its_pool() {
    let mut story = Scenario::balanced();
    story.run_job(service("trio", 2, 100), &["a"; 2]).run_job(service("ballast", 1, 1000), &["b"]);
    let planned = |story: &Scenario| {
        let plan = fixtures::plan(&story.cluster, &PlanOptions::default()).unwrap();
        let likeliest = plan.moves.iter().find(|it| &*it.key.job == "trio").unwrap().to.clone();
        (plan.objective.goals.contains(&Goal::Balance), likeliest)
    };
    assert_eq!(planned(&story), (true, "c".to_owned()));
    override_pool_with_binpack(&mut story, "default");
    assert_eq!(planned(&story), (false, "b".to_owned()));
}

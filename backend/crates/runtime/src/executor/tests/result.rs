//! Tests of the page of a finished run.

use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::state::RegionState;
use plimsoll_present::{Audience, Presenter, fixtures, options_from_query};
use plimsoll_shared::api::{Role, RunPage};
use plimsoll_shared::url::{PageRoute, PageUrl, PlanQuery};

use super::*;

/// Builds the run's page from the current cluster, and asserts that the list of runs agrees with it.
fn page(harness: &Harness, run: &Run) -> RunPage {
    let runs = [(run.id.clone(), Arc::new(run.clone()))].into_iter().collect();
    let state = RegionState { runs, ..fixtures::region_state(harness.with_nomad(|nomad| nomad.cluster().clone())) };
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    let options = PlanOptions::default();
    let presenter = Presenter::new(&state, &audience, &options).unwrap();
    let page = presenter.run_page(&run.id).unwrap();
    assert_eq!(presenter.runs()[0].tally, page.report.summary.tally);
    page
}

#[tokio::test(start_paused = true)]
async fn a_stopped_run_shows_its_last_replacement_as_healthy_only_once_it_is() {
    for is_healthy in [true, false] {
        let harness = Harness::one_gap();
        harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = !is_healthy);
        let (id, task) = harness.start(Pace::default()).await;
        sleep(Duration::from_secs(1)).await;
        harness.send_command(&id, RunCommand::Stop).await;
        let run = task.await.unwrap();
        assert_eq!(page(&harness, &run).report.moves[0].stage, Stage::Starting);

        sleep(Duration::from_secs(60)).await;
        let report = page(&harness, &run).report;
        let detail = &report.summary.answer.detail;
        assert_eq!(report.moves[0].stage == Stage::Healthy, is_healthy);
        assert_eq!(detail.contains("no healthy replacement was seen"), !is_healthy, "{detail}");
        assert_eq!(detail.ends_with("the replacement of shop/cache.cache[0] has become healthy."), is_healthy);
    }
}

#[tokio::test(start_paused = true)]
async fn planning_again_keeps_every_plan_option() {
    for query in ["goal=coverage", "goal=coverage&tolerance=5&max_moves=3&max_fence=20&exact=true&exclude=autoscaler"] {
        let harness = Harness::with_options(
            eleven_of_twelve(),
            &options_from_query(&PlanOptions::default(), &PlanQuery::parse(query)).unwrap(),
        );
        harness.try_run().await.unwrap();
        let again = PlanQuery::from(&page(&harness, &harness.journals().await[0]));
        assert_eq!(PageUrl::from(PageRoute::Rebalance(again)).to_string(), format!("/rebalance?{query}"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_says_where_data_has_stayed_behind() {
    let mut cluster = fixtures::cluster(["a", "b"].map(node));
    let mut job = service("db", 2, 100);
    job.groups[0].features.insert(plimsoll_cluster::model::GroupFeature::HostPath);
    deploy(&mut cluster, job, &["a", "a"]);
    let options = PlanOptions { allow: vec!["db.db[0]".to_owned()], ..options_for_goals(&[Goal::Stacking]) };
    let run = Harness::with_options(cluster, &options).try_run().await.unwrap();
    assert!(summary_text(&run).ends_with("Data has stayed behind: that of db.db[0] on a."), "{}", summary_text(&run));
}

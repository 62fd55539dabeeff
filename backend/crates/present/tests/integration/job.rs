//! Tests the job page: where a job's allocations run, and whether they meet its spread.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{AllocStatus, Cluster, Deployment, Node, Spread};
use plimsoll_present::fixtures::{options_for_goals, plan, region_state};
use plimsoll_shared::api::pages::{JobPage, Page};
use plimsoll_shared::domain::{Goal, Status};
use plimsoll_shared::ids::JobKey;
use proptest::prelude::*;

use crate::job_builders::edit_job;

/// Nodes `a1`, `a2`, `b1` and `c1` are in the rack named by their first letter. Node `x` has no rack.
fn spread_over_racks(key: &str, targets: &[(&str, i64)], nodes: &[&str]) -> Cluster {
    let in_rack = |name: &str| Node { meta: [(key.to_owned(), name[..1].to_owned())].into(), ..node(name) };
    let mut cluster = cluster(["a1", "a2", "b1", "c1"].map(in_rack).into_iter().chain([node("x")]));
    let mut job = service("web", nodes.len(), 100);
    let targets = targets.iter().map(|(value, percent)| (value.to_string(), *percent)).collect();
    job.groups[0].spreads = vec![Spread { attribute: format!("${{meta.{key}}}"), weight: 50, targets }];
    deploy(&mut cluster, job, nodes);
    cluster
}

fn page(cluster: Cluster) -> Box<JobPage> {
    let Page::Job(page) = crate::page_at(&region_state(cluster), "/jobs/default/web") else { panic!() };
    page
}

fn render(cluster: Cluster) -> String {
    let page = page(cluster);
    let spread = &page.spreads[0];
    let shares = spread
        .shares
        .iter()
        .map(|share| format!("{} has {} of {}..{}", share.value, share.has, share.least, share.most));
    format!("{:?}: {}\n  {} {}", page.answer.tone, page.answer, spread.verdict, shares.format(", "))
}

#[test]
fn the_job_page_says_what_its_deployment_is_waiting_for() {
    let answer = |status, healthy, edit: fn(&mut Deployment)| {
        let mut cluster = spread_over_racks("rack", &[], &["a1", "b1"]);
        let key = JobKey::new("default", "web");
        edit_job(&mut cluster, key.clone(), |job| job.version = 1);
        cluster
            .edit_alloc(&"web-1".into(), |new| (new.job_version, new.status, new.healthy) = (Some(1), status, healthy));
        let mut deployment = Deployment { key, job_version: Some(1), ..Deployment::default() };
        edit(&mut deployment);
        cluster.put_deployment(deployment);
        let answer = page(cluster).answer;
        assert_eq!(answer.tone, Status::Busy);
        format!("{}. {}", answer.headline, answer.detail.split_once(". ").unwrap().0)
    };
    assert_eq!(
        [
            answer(AllocStatus::Pending, None, |_| {}),
            answer(AllocStatus::Running, None, |deployment| deployment.paused = true),
            answer(AllocStatus::Running, Some(true), |deployment| deployment.unpromoted = ["web".to_owned()].into()),
        ],
        [
            "web has 2 allocations on 2 nodes, and 1 is pending. \
             The deployment of version 1 is running, with 0 of 1 new allocation healthy",
            "web has 2 allocations on 2 nodes. \
             The deployment of version 1 is paused, with 0 of 1 new allocation healthy",
            "web has 2 allocations on 2 nodes. \
             The deployment of version 1 is waiting for promotion, with 1 of 1 new allocation healthy",
        ]
    );
}

#[test]
fn the_job_page_compares_its_allocations_with_its_spread() {
    let cases = [
        spread_over_racks("rack", &[], &["a1", "a2", "b1", "c1"]),
        spread_over_racks("rack", &[], &["a1", "a1", "a1", "x"]),
        spread_over_racks("rack", &[("a", 50), ("gone", 25)], &["a1", "a2", "b1", "c1"]),
        spread_over_racks("secret_rack", &[("a", 100)], &["a1"]),
    ];
    insta::assert_snapshot!(cases.map(render).join("\n"));
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(48))]

    #[test]
    fn the_page_and_the_planner_agree_on_whether_a_spread_is_met(
        nodes in prop::collection::vec(prop::sample::select(vec!["a1", "a2", "b1", "c1", "x"]), 2..9),
        targets in prop::sample::subsequence(vec![("a", 50), ("b", 30), ("gone", 10)], 0..=3),
    ) {
        let cluster = spread_over_racks("rack", &targets, &nodes);
        let off = plan(&cluster, &options_for_goals(&[Goal::Stacking])).unwrap().before.off_spread;
        let report = &page(cluster).spreads[0];
        prop_assert_eq!(report.tone == Status::Good, off == 0);
        prop_assert!(off == 0 || report.verdict.starts_with(&off.to_string()), "{} against {}", report.verdict, off);
    }
}

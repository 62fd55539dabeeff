//! Tests the findings about jobs that fail for reasons other than capacity.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{service, system};
use plimsoll_cluster::model::*;
use plimsoll_present::{NodeListing, ReasonDetail};
use plimsoll_shared::api::FindingKind;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;

use super::{findings_of_kind, findings_report, render_finding, state_after};
use crate::job_builders::crashed_task;
use crate::job_builders::edit_job;
use crate::scenario::{Scenario, ScenarioSteps};
use crate::{page_at, with_presenter};

fn shop_key() -> JobKey {
    JobKey::new("default", "shop")
}

/// Runs two allocations of `shop`, and applies `edit` to the first `edited` of them.
fn with_shop(scenario: &mut Scenario, edited: usize, edit: fn(&mut Alloc)) -> &mut Scenario {
    scenario.run_job(service("shop", 2, 100), &["a", "b"]);
    for index in 0..edited {
        scenario.cluster.edit_alloc(&(&format!("shop-{index}")).into(), edit);
    }
    scenario
}

fn with_deployment(scenario: &mut Scenario, status: DeploymentStatus) -> &mut Scenario {
    scenario.cluster.put_deployment(Deployment {
        key: shop_key(),
        status,
        job_version: Some(0),
        ..Deployment::default()
    });
    scenario
}

#[test]
fn a_service_below_its_count_is_reported_with_its_cause() {
    let cases: &[ScenarioSteps] = &[
        |s| with_shop(s, 2, |alloc| alloc.status = AllocStatus::Failed),
        |s| with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed),
        |s| {
            with_shop(s, 1, |alloc| {
                alloc.status = AllocStatus::Failed;
                alloc.has_follow_up = true;
            })
        },
        |s| {
            with_shop(s, 2, |alloc| {
                alloc.status = AllocStatus::Pending;
                alloc.task_failure = Some(crashed_task());
            })
        },
        |s| with_shop(s, 2, |alloc| alloc.task_failure = Some(crashed_task())),
        |s| {
            with_shop(s, 1, |alloc| {
                alloc.status = AllocStatus::Pending;
                alloc.healthy = Some(false);
            })
        },
        |s| with_shop(s, 1, |alloc| alloc.status = AllocStatus::Unknown),
        |s| with_deployment(with_shop(s, 1, |alloc| alloc.healthy = Some(false)), DeploymentStatus::Failed),
        |s| {
            s.run_job(Job { version: 1, ..service("shop", 2, 100) }, &["a"]);
            let status = DeploymentStatus::Failed;
            s.cluster.put_deployment(Deployment {
                key: shop_key(),
                status,
                job_version: Some(1),
                ..Deployment::default()
            });
            s
        },
        |s| s.run_job(service("shop", 2, 100), &[]),
        |s| {
            let starting = |alloc: &mut Alloc| {
                alloc.status = AllocStatus::Pending;
                alloc.healthy = None;
            };
            with_deployment(with_shop(s, 2, starting), DeploymentStatus::Failed)
        },
        |s| {
            with_shop(s, 1, |alloc| (alloc.status, alloc.has_follow_up) = (AllocStatus::Failed, true));
            s.cluster.remove_alloc(&"shop-1".into());
            s
        },
    ];
    let rendered = cases.iter().map(|steps| {
        findings_of_kind(&state_after(*steps), FindingKind::Failing).iter().map(render_finding).join("\n")
    });
    insta::assert_snapshot!(rendered.format("\n").to_string());
    let fit =
        with_presenter(&state_after(cases[0]), |presenter| presenter.job_fit(&shop_key(), ReasonDetail::Decisive))
            .unwrap();
    assert!(fit.answer.detail.contains("Nomad will not reschedule them"), "{}", fit.answer);
    let Page::Job(page) = page_at(&state_after(cases[4]), "/jobs/default/shop") else { panic!() };
    assert_eq!((page.answer.tone, page.answer.headline.as_str()), (Status::Bad, "shop runs 0 of 2 allocations"));
}

#[test]
fn a_service_that_is_starting_or_stopped_raises_no_finding() {
    let cases: &[(&str, ScenarioSteps)] = &[
        ("starting", |s| {
            with_shop(s, 2, |alloc| {
                alloc.status = AllocStatus::Pending;
                alloc.healthy = None;
            })
        }),
        ("slow to pass its checks once", |s| with_shop(s, 1, |alloc| alloc.healthy = Some(false))),
        ("just submitted", |s| {
            let now = s.run_job(service("shop", 2, 100), &[]).now();
            edit_job(&mut s.cluster, shop_key(), |job| job.submitted_at = Some(now));
            s
        }),
        ("about to be evaluated", |s| {
            s.cluster.evaluations.put(PendingEvaluation { id: "e".into(), key: shop_key(), blocked: false });
            with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed)
        }),
        ("scaled down after a failure", |s| {
            with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed);
            edit_job(&mut s.cluster, shop_key(), |job| job.groups[0].count = 1);
            s
        }),
        ("stopped", |s| s.run_job(Job { stopped: true, ..service("shop", 2, 100) }, &[])),
    ];
    for (name, steps) in cases {
        assert_eq!(findings_report(&state_after(*steps)).answer.tone, Status::Good, "{name}");
    }
}

#[test]
fn a_sysbatch_job_that_failed_or_timed_out_shows_on_the_overview_and_on_coverage() {
    let endings: [fn(&mut Alloc); 2] = [|alloc| alloc.status = AllocStatus::Failed, |alloc| alloc.timed_out = true];
    let mut scenario = Scenario::balanced();
    scenario.run_job(Job { kind: JobKind::Sysbatch, ..system("backup", 10) }, &["a", "b", "c"]);
    for id in ["backup-0", "backup-1", "backup-2"] {
        scenario.cluster.edit_alloc(&id.into(), |alloc| alloc.status = AllocStatus::Complete);
    }
    assert_eq!(findings_report(&scenario.state()).findings, [], "d has no record of the job, which is not a failure");
    let rendered = endings.map(|end| {
        let mut state = scenario.state();
        state.analysis =
            state.analysis.map(|analysis| analysis.edit(|cluster| cluster.edit_alloc(&"backup-0".into(), end)));
        let Page::Coverage(coverage) = page_at(&state, "/coverage") else { panic!() };
        assert_eq!(coverage.answer.tone, Status::Bad);
        format!("{}\n{}", coverage.answer, findings_report(&state).findings.iter().map(render_finding).join("\n"))
    });
    insta::assert_snapshot!(rendered.join("\n"));
}

#[test]
fn a_manually_stopped_system_allocation_is_not_reported_as_starting() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    scenario.run_job(Job { submitted_at: Some(scenario.now()), ..system("agent", 10) }, &["a"]);
    let stop = |alloc: &mut Alloc| {
        alloc.desired_run = false;
        alloc.migrating = true;
        alloc.status = AllocStatus::Complete;
    };
    scenario.cluster.edit_alloc(&"agent-0".into(), stop);
    let job = with_presenter(&scenario.state(), |presenter| presenter.coverage_report(NodeListing::All)).jobs.remove(0);
    let message = "a had its allocation stopped, and Nomad does not replace it until the job is evaluated.";
    assert_eq!((job.starting, job.listed_nodes()[0].reasons[0].message.as_str()), (0, message));
}

#[test]
fn a_finished_batch_job_is_not_reported_as_purged() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    scenario.run_job(Job { kind: JobKind::Batch, ..service("shop", 1, 10) }, &["a"]);
    scenario.cluster.edit_alloc(&"shop-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    scenario.cluster.jobs.remove(&shop_key());
    let Page::Blank(answer) = page_at(&scenario.state(), "/jobs/default/shop") else { panic!() };
    assert_eq!(answer.headline, "shop has finished");
}

#[test]
fn a_constraint_that_compares_numbers_as_text_is_pointed_out() {
    let reason = |left: &str, right: &str| {
        let mut scenario = Scenario::with_nodes(&["a"]);
        let values = [("memory.totalbytes", "17179869184"), ("driver.docker.version", "10.1.0"), ("os.name", "debian")];
        scenario.edit_node("a", |node| node.attributes = values.map(|(key, value)| (key.into(), value.into())).into());
        scenario.run_job(Job { constraints: vec![Constraint::new(left, ">=", right)], ..service("shop", 1, 10) }, &[]);
        let fit = with_presenter(&scenario.state(), |presenter| presenter.job_fit(&shop_key(), ReasonDetail::Decisive))
            .unwrap();
        let reason = &fit.groups[0].nodes[0].reasons[0];
        format!("{} {}", reason.message, reason.advice.text)
    };
    let rules = [
        ("${attr.memory.totalbytes}", "500MB"),
        ("${attr.memory.totalbytes}", "99999999999"),
        ("${attr.driver.docker.version}", "9.0"),
        ("${attr.os.name}", "ubuntu"),
    ];
    insta::assert_snapshot!(rules.map(|(left, right)| reason(left, right)).join("\n"));
}

#[test]
fn a_higher_count_that_waits_for_promotion_is_not_a_failure() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    with_shop(&mut scenario, 0, |_| {});
    edit_job(&mut scenario.cluster, shop_key(), |job| {
        job.version = 1;
        job.groups[0].count = 4;
    });
    let unpromoted = ["shop".to_owned()].into();
    scenario.cluster.put_deployment(Deployment {
        key: shop_key(),
        job_version: Some(1),
        unpromoted,
        ..Deployment::default()
    });
    assert_eq!(findings_of_kind(&scenario.state(), FindingKind::Failing), []);
    scenario.cluster.edit_alloc(&"shop-0".into(), |alloc| alloc.status = AllocStatus::Failed);
    assert_eq!(findings_of_kind(&scenario.state(), FindingKind::Failing)[0].title, "shop runs 1 of 2 allocations");
}

#[test]
fn each_failing_service_has_its_own_remedy() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    with_shop(&mut scenario, 2, |alloc| alloc.status = AllocStatus::Failed).run_job(service("mail", 1, 100), &[]);
    let remedy = findings_of_kind(&scenario.state(), FindingKind::Failing).remove(0).remedy;
    assert!(remedy.text.contains("For shop: Find out why") && remedy.text.contains("For mail: Evaluate"), "{remedy:?}");
    assert_eq!(remedy.commands.len(), 3);
}

//! Tests the findings about jobs that fail for reasons other than capacity.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{service, system};
use plimsoll_cluster::model::Constraint;
use plimsoll_cluster::model::*;
use plimsoll_present::{NodeListing, ReasonDetail};
use plimsoll_shared::api::FindingKind;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;

use crate::findings::{findings_of_kind, findings_report, render_finding, state_after};
use crate::plan::edit_job;
use crate::scenario::{START, Scenario, ScenarioSteps};
use crate::{page_at, with_presenter};

fn shop() -> JobKey {
    JobKey::new("default", "shop")
}

fn crash() -> Option<Box<TaskFailure>> {
    let event = |kind: &str, message: &str| TaskEvent { at: START, kind: kind.into(), message: message.into() };
    let last = event("Restarting", "in 15s");
    let fault = Some(event("Terminated", "Exit Code: 1"));
    Some(Box::new(TaskFailure { task: "app".into(), has_run: true, last, fault }))
}

/// Runs two allocations of `shop`, and applies `edit` to the first `edited` of them.
fn with_shop(story: &mut Scenario, edited: usize, edit: fn(&mut Alloc)) -> &mut Scenario {
    story.run_job(service("shop", 2, 100), &["a", "b"]);
    (0..edited).for_each(|index| story.cluster.edit_alloc(&(&format!("shop-{index}")).into(), edit));
    story
}

fn with_deployment(story: &mut Scenario, status: DeploymentStatus) -> &mut Scenario {
    story.cluster.put_deployment(Deployment { key: shop(), status, job_version: Some(0), ..Deployment::default() });
    story
}

#[test]
fn a_service_below_its_count_is_reported_with_its_cause() {
    let plots: &[ScenarioSteps] = &[
        |s| with_shop(s, 2, |alloc| alloc.status = AllocStatus::Failed),
        |s| with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed),
        |s| with_shop(s, 1, |alloc| (alloc.status, alloc.has_follow_up) = (AllocStatus::Failed, true)),
        |s| with_shop(s, 2, |alloc| (alloc.status, alloc.task_failure) = (AllocStatus::Pending, crash())),
        |s| with_shop(s, 2, |alloc| alloc.task_failure = crash()),
        |s| with_shop(s, 1, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Pending, Some(false))),
        |s| with_shop(s, 1, |alloc| alloc.status = AllocStatus::Unknown),
        |s| with_deployment(with_shop(s, 1, |alloc| alloc.healthy = Some(false)), DeploymentStatus::Failed),
        |s| {
            s.run_job(Job { version: 1, ..service("shop", 2, 100) }, &["a"]);
            let status = DeploymentStatus::Failed;
            s.cluster.put_deployment(Deployment { key: shop(), status, job_version: Some(1), ..Deployment::default() });
            s
        },
        |s| s.run_job(service("shop", 2, 100), &[]),
        |s| {
            let starting = |alloc: &mut Alloc| (alloc.status, alloc.healthy) = (AllocStatus::Pending, None);
            with_deployment(with_shop(s, 2, starting), DeploymentStatus::Failed)
        },
    ];
    let told = plots
        .iter()
        .map(|plot| findings_of_kind(&state_after(*plot), FindingKind::Failing).iter().map(render_finding).join("\n"));
    insta::assert_snapshot!(told.format("\n").to_string());
    let fit = with_presenter(&state_after(plots[0]), |it| it.job_fit(&shop(), ReasonDetail::Decisive)).unwrap();
    assert!(fit.answer.detail.contains("Nomad will not reschedule them"), "{}", fit.answer);
    let Page::Job(page) = page_at(&state_after(plots[4]), "/jobs/default/shop") else { panic!() };
    assert_eq!((page.answer.tone, page.answer.headline.as_str()), (Status::Bad, "shop runs 0 of 2 allocations"));
}

#[test]
fn a_service_that_is_starting_or_stopped_raises_no_finding() {
    let plots: &[(&str, ScenarioSteps)] = &[
        ("starting", |s| with_shop(s, 2, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Pending, None))),
        ("slow to pass its checks once", |s| with_shop(s, 1, |alloc| alloc.healthy = Some(false))),
        ("just submitted", |s| {
            let now = s.run_job(service("shop", 2, 100), &[]).now();
            edit_job(&mut s.cluster, shop(), |job| job.submitted_at = Some(now));
            s
        }),
        ("about to be evaluated", |s| {
            s.cluster.evaluations.insert("e".into(), PendingEvaluation { id: "e".into(), key: shop(), blocked: false });
            with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed)
        }),
        ("scaled down after a failure", |s| {
            with_shop(s, 1, |alloc| alloc.status = AllocStatus::Failed);
            edit_job(&mut s.cluster, shop(), |job| job.groups[0].count = 1);
            s
        }),
        ("stopped", |s| s.run_job(Job { stopped: true, ..service("shop", 2, 100) }, &[])),
    ];
    for (name, plot) in plots {
        assert_eq!(findings_report(&state_after(*plot)).answer.tone, Status::Good, "{name}");
    }
}

#[test]
fn a_sysbatch_job_that_failed_or_timed_out_shows_on_the_overview_and_on_coverage() {
    let endings: [fn(&mut Alloc); 2] = [|alloc| alloc.status = AllocStatus::Failed, |alloc| alloc.timed_out = true];
    let mut story = Scenario::balanced();
    story.run_job(Job { kind: JobKind::Sysbatch, ..system("backup", 10) }, &["a", "b", "c"]);
    (0..3).for_each(|it| {
        story.cluster.edit_alloc(&(&format!("backup-{it}")).into(), |it| it.status = AllocStatus::Complete);
    });
    assert_eq!(findings_report(&story.state()).findings, [], "d has no record of the job, which is not a failure");
    let told = endings.map(|end| {
        let mut situation = story.state();
        situation.analysis =
            situation.analysis.map(|it| it.edit(|cluster| cluster.edit_alloc(&"backup-0".into(), end)));
        let Page::Coverage(coverage) = page_at(&situation, "/coverage") else { panic!() };
        assert_eq!(coverage.answer.tone, Status::Bad);
        format!("{}\n{}", coverage.answer, findings_report(&situation).findings.iter().map(render_finding).join("\n"))
    });
    insta::assert_snapshot!(told.join("\n"));
}

#[test]
fn a_manually_stopped_system_allocation_is_not_reported_as_starting() {
    let mut story = Scenario::with_nodes(&["a"]);
    story.run_job(Job { submitted_at: Some(story.now()), ..system("agent", 10) }, &["a"]);
    let stop =
        |alloc: &mut Alloc| (alloc.desired_run, alloc.migrating, alloc.status) = (false, true, AllocStatus::Complete);
    story.cluster.edit_alloc(&"agent-0".into(), stop);
    let job = with_presenter(&story.state(), |it| it.coverage_report(NodeListing::All)).jobs.remove(0);
    let message = "a had its allocation stopped, and Nomad does not replace it until the job is evaluated.";
    assert_eq!((job.starting, job.listed_nodes()[0].reasons[0].message.as_str()), (0, message));
}

#[test]
fn a_finished_batch_job_is_not_reported_as_purged() {
    let mut story = Scenario::with_nodes(&["a"]);
    story.run_job(Job { kind: JobKind::Batch, ..service("shop", 1, 10) }, &["a"]);
    story.cluster.edit_alloc(&"shop-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    story.cluster.jobs.remove(&shop());
    let Page::Blank(answer) = page_at(&story.state(), "/jobs/default/shop") else { panic!() };
    assert_eq!(answer.headline, "shop has finished");
}

#[test]
fn a_constraint_that_compares_numbers_as_text_is_pointed_out() {
    let reason = |left: &str, right: &str| {
        let mut story = Scenario::with_nodes(&["a"]);
        let values = [("memory.totalbytes", "17179869184"), ("driver.docker.version", "10.1.0"), ("os.name", "debian")];
        story.edit_node("a", |node| node.attributes = values.map(|(key, value)| (key.into(), value.into())).into());
        story.run_job(Job { constraints: vec![Constraint::new(left, ">=", right)], ..service("shop", 1, 10) }, &[]);
        let fit = with_presenter(&story.state(), |it| it.job_fit(&shop(), ReasonDetail::Decisive)).unwrap();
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
    let mut story = Scenario::with_nodes(&["a", "b"]);
    with_shop(&mut story, 0, |_| {});
    edit_job(&mut story.cluster, shop(), |job| (job.version, job.groups[0].count) = (1, 4));
    let unpromoted = ["shop".to_owned()].into();
    story.cluster.put_deployment(Deployment { key: shop(), job_version: Some(1), unpromoted, ..Deployment::default() });
    assert_eq!(findings_of_kind(&story.state(), FindingKind::Failing), []);
    story.cluster.edit_alloc(&"shop-0".into(), |alloc| alloc.status = AllocStatus::Failed);
    assert_eq!(findings_of_kind(&story.state(), FindingKind::Failing)[0].title, "shop runs 1 of 2 allocations");
}

#[test]
fn each_failing_service_has_its_own_remedy() {
    let mut story = Scenario::with_nodes(&["a", "b"]);
    with_shop(&mut story, 2, |alloc| alloc.status = AllocStatus::Failed).run_job(service("mail", 1, 100), &[]);
    let remedy = findings_of_kind(&story.state(), FindingKind::Failing).remove(0).remedy;
    assert!(remedy.text.contains("For shop: Find out why") && remedy.text.contains("For mail: Evaluate"), "{remedy:?}");
    assert_eq!(remedy.commands.len(), 3);
}

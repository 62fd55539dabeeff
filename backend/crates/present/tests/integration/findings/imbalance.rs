//! Tests the finding about uneven load: when it is raised, its cause and its remedy.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{service, system};
use plimsoll_cluster::model::{AllocStatus, Constraint, Group, GroupFeature, Job, Node, VolumeKind, VolumeRequest};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::plan;
use plimsoll_shared::api::{FindingCause, FindingKind, Severity};
use plimsoll_shared::ids::JobKey;

use super::{OTHER_NODES, findings_of_kind, render_finding, state_after};
use crate::job_builders::{edit_job, pinned_to, with_group};
use crate::scenario::{START, Scenario, ScenarioSteps};

/// Adds the node `e`, runs a job only there, and stops that job.
fn stop_a_job(scenario: &mut Scenario) -> &mut Scenario {
    scenario.join(&["e"]).run_job(service("old", 4, 410), &["e"; 4]);
    edit_job(&mut scenario.cluster, JobKey::new("default", "old"), |job| job.stopped = true);
    for index in 0..4 {
        let id = (&format!("old-{index}")).into();
        scenario.cluster.edit_alloc(&id, |alloc| {
            alloc.desired_run = false;
            alloc.status = AllocStatus::Complete;
        });
    }
    scenario
}

#[test]
fn an_imbalance_is_reported_with_the_cause_that_the_data_shows() {
    let cases: &[(&str, ScenarioSteps)] = &[
        ("a drain", |s| s.drain("d", OTHER_NODES).mark_eligible("d")),
        ("a drain around a reboot", |s| s.drain("d", OTHER_NODES).reboot("d", &[]).mark_eligible("d")),
        ("a drain, garbage-collected", |s| s.drain("d", OTHER_NODES).mark_eligible("d").collect_garbage()),
        ("a drain, with its events dropped", |s| s.drain("d", OTHER_NODES).mark_eligible("d").push_out_events("d")),
        ("a drain, ended without an event", |s| s.drain("d", OTHER_NODES).mark_eligible_without_event("d")),
        ("a drain around a reboot, ended without an event, and then a fence", |s| {
            s.drain("d", OTHER_NODES)
                .reboot("d", &[])
                .mark_eligible_without_event("d")
                .mark_ineligible("d")
                .mark_eligible("d")
        }),
        ("a drain without an end event, dated by a system job", |s| {
            let agent = Job { submitted_at: Some(START), ..system("agent", 10) };
            s.drain("d", OTHER_NODES).mark_eligible_without_event("d").run_job(agent, &["a", "b", "c", "d"])
        }),
        ("a drain without an end event, not dated by a newer system job", |s| {
            let agent = Job { submitted_at: Some(s.drain("d", OTHER_NODES).now()), ..system("agent", 10) };
            s.mark_eligible_without_event("d").run_job(agent, &["a", "b", "c", "d"])
        }),
        ("a reboot, and then a drain that moved nothing", |s| {
            s.reboot("d", OTHER_NODES).drain("d", &[]).mark_eligible("d")
        }),
        ("a drain, garbage-collected, and a reboot that moved nothing", |s| {
            s.drain("d", OTHER_NODES).mark_eligible("d").collect_garbage().reboot("d", &[])
        }),
        ("a new node, rebooted while empty", |s| s.join(&["e"]).reboot("e", &[])),
        ("job updates, and a reboot that moved nothing", |s| {
            s.replace_allocs("d", OTHER_NODES, false).reboot("d", &[])
        }),
        ("a reboot", |s| s.reboot("d", OTHER_NODES)),
        ("a reboot, with its events dropped", |s| s.reboot("d", OTHER_NODES).push_out_events("d")),
        ("new nodes", |s| s.join(&["e", "f"])),
        ("a new node, with its events dropped", |s| s.join(&["e"]).push_out_events("e")),
        ("a new node and a drain", |s| s.drain("d", OTHER_NODES).mark_eligible("d").join(&["e"])),
        ("manual restarts", |s| s.replace_allocs("d", OTHER_NODES, true)),
        ("manual restarts, after a drain was undone", |s| {
            s.drain("d", &["a"]).mark_eligible("d").replace_allocs("a", &["a", "d"], true).replace_allocs(
                "d",
                OTHER_NODES,
                true,
            )
        }),
        ("manual restarts, garbage-collected", |s| s.replace_allocs("d", OTHER_NODES, true).collect_garbage()),
        ("manual restarts or a drain, with the events dropped", |s| {
            s.replace_allocs("d", OTHER_NODES, true).push_out_events("d")
        }),
        ("job updates", |s| s.replace_allocs("d", OTHER_NODES, false)),
        ("a drain, and then every allocation is replaced", |s| {
            s.drain("d", OTHER_NODES)
                .mark_eligible("d")
                .replace_allocs("a", &["a"], false)
                .replace_allocs("b", &["b"], false)
                .replace_allocs("c", &["c"], false)
        }),
        ("a job was stopped", stop_a_job),
        ("a constraint", |s| s.run_job(pinned_to(service("db", 6, 350), "a"), &["a"; 6])),
        ("a node that most jobs exclude", |s| {
            for job in ["api", "mail", "queue"] {
                let rule = Constraint::new("${node.unique.name}", "!=", "e");
                edit_job(&mut s.cluster, JobKey::new("default", job), |job| job.constraints.push(rule));
            }
            s.join(&["e"])
        }),
    ];
    let ineligible: ScenarioSteps =
        |s| s.mark_ineligible("d").run_job(service("web", 9, 600), &[OTHER_NODES; 3].concat()).mark_eligible("d");
    let first_node: ScenarioSteps =
        |s| s.run_job(service("web", 6, 400), &["a"; 6]).join(&["b", "c", "d", "e", "f", "g", "h"]);
    let others = [
        ("ineligible during a deployment", ineligible(&mut Scenario::with_nodes(&["a", "b", "c", "d"])).state()),
        ("one node was there first", first_node(&mut Scenario::with_nodes(&["a"])).state()),
    ];
    let rendered = cases.iter().map(|(name, steps)| (*name, state_after(*steps))).chain(others).map(|(name, state)| {
        let [finding] = &findings_of_kind(&state, FindingKind::Imbalance)[..] else { panic!("{name}") };
        let evidence = finding.evidence.iter().map(|sentence| &sentence.text);
        let lines = [&finding.message].into_iter().chain(evidence).join("\n  ");
        format!("{name}: {:?}, {:?}\n  {lines}", finding.cause.unwrap(), finding.severity)
    });
    insta::assert_snapshot!(rendered.format("\n").to_string());
}

#[test]
fn an_imbalance_that_needs_consent_says_so_and_offers_no_useless_command() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    for index in 0..10 {
        scenario.run_job(service(&format!("only-{index}"), 1, 400), &[["a", "b"][index % 2]]);
    }
    let [finding] = &findings_of_kind(&scenario.join(&["c"]).state(), FindingKind::Imbalance)[..] else { panic!() };
    assert!(finding.remedy.text.contains("--allow"), "{}", render_finding(finding));
    assert_eq!(finding.prevention[0].command, None);
}

#[test]
fn large_allocations_that_cannot_move_do_not_hide_an_imbalance() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let on_volume = |group: &mut Group| {
        group.volumes.push(VolumeRequest { kind: VolumeKind::Host, source: "data".into(), ..VolumeRequest::default() });
    };
    let mut scenario = Scenario::with_nodes(&names);
    for name in names {
        scenario.edit_node(name, |node| {
            node.total.memory = 32_768;
            node.total.cpu = 32_000;
        });
    }
    for (index, name) in names[..3].iter().enumerate() {
        scenario.run_job(with_group(service(&format!("db-{index}"), 1, 16_384), on_volume), &[name]);
    }
    scenario.run_job(
        service("web", 24, 1_024),
        &[&names[..], &names, &names[3..], &names[3..], &names[3..], &names[3..]].concat(),
    );
    scenario.run_job(service("api", 30, 1_024), &[&names[3..]; 10].concat());
    assert_eq!(findings_of_kind(&scenario.state(), FindingKind::Imbalance), []);
    scenario.join(&["g", "h"]);
    for name in ["g", "h"] {
        scenario.edit_node(name, |node| {
            node.total.memory = 32_768;
            node.total.cpu = 32_000;
        });
    }
    let [finding] = &findings_of_kind(&scenario.state(), FindingKind::Imbalance)[..] else { panic!() };
    assert_eq!((finding.severity, &finding.nodes[..]), (Severity::Warning, &["g".to_owned(), "h".to_owned()][..]));
}

#[test]
fn new_nodes_are_the_cause_even_if_most_of_the_load_is_pinned() {
    let names = ["a", "b", "c", "d"];
    let mut scenario = Scenario::with_nodes(&names);
    let large = |node: &mut Node| {
        node.total.memory = 32_768;
        node.total.cpu = 32_000;
    };
    for name in names {
        scenario.edit_node(name, large).run_job(pinned_to(service(&format!("db-{name}"), 1, 16_000), name), &[name]);
    }
    scenario
        .run_job(service("web", 24, 1_024), &[names; 6].concat())
        .join(&["e", "f"])
        .edit_node("e", large)
        .edit_node("f", large);
    assert_eq!(findings_of_kind(&scenario.state(), FindingKind::Imbalance)[0].cause, Some(FindingCause::NewNode));
}

#[test]
fn the_imbalance_threshold_grows_with_the_number_of_nodes() {
    let is_reported = |nodes: usize, extra: usize| {
        let names = (0..nodes).map(|number| format!("n{number}")).collect_vec();
        let names = names.iter().map(String::as_str).collect_vec();
        let hosts = [names.repeat(8), vec![names[0]; extra]].concat();
        let mut scenario = Scenario::with_nodes(&names);
        scenario.run_job(with_group(service("web", hosts.len(), 256), |group| group.tasks[0].cpu = 250), &hosts);
        !findings_of_kind(&scenario.state(), FindingKind::Imbalance).is_empty()
    };
    assert_eq!([is_reported(20, 4), is_reported(400, 4), is_reported(400, 6)], [true, false, true]);
}

#[test]
fn an_empty_node_among_busy_ones_is_an_imbalance_even_with_large_allocations() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    scenario
        .run_job(service("large", 2, 1500), &["a", "b"])
        .run_job(service("small", 12, 10), &[["a", "b"]; 6].concat());
    assert_eq!(findings_of_kind(&scenario.join(&["c"]).state(), FindingKind::Imbalance)[0].nodes, ["c"]);
}

#[test]
fn an_empty_node_is_only_info_if_most_load_cannot_move() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    scenario.run_job(
        with_group(service("db", 2, 3000), |group| group.features = [GroupFeature::StickyDisk].into()),
        &["a", "b"],
    );
    scenario.run_job(with_group(service("small", 12, 10), |group| group.tasks[0].cpu = 10), &[["a", "b"]; 6].concat());
    let [finding] = &findings_of_kind(&scenario.join(&["c"]).state(), FindingKind::Imbalance)[..] else { panic!() };
    assert_eq!((finding.severity, &finding.jobs[..]), (Severity::Info, &[JobKey::new("default", "db")][..]));
}

#[test]
fn moves_with_negligible_gain_are_neither_suggested_nor_planned() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    for index in 0..10 {
        scenario.run_job(service(&format!("only-{index}"), 1, 600), &[["a", "b"][index % 2]]);
    }
    scenario.run_job(with_group(service("tiny", 2, 60), |group| group.tasks[0].cpu = 20), &["a", "b"]).join(&["c"]);
    let [finding] = &findings_of_kind(&scenario.state(), FindingKind::Imbalance)[..] else { panic!() };
    assert!(finding.remedy.text.contains("consent"), "{}", render_finding(finding));
    let plan = plan(&scenario.cluster, &PlanOptions::default()).unwrap();
    assert!(plan.moves.is_empty() && !plan.unmet[0].offer.is_empty(), "{plan:?}");
}

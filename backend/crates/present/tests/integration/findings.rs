//! Tests that each problem raises its finding with the right cause, and that a healthy cluster raises none.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec, eleven_of_twelve, service, system};
use plimsoll_cluster::model::Constraint;
use plimsoll_cluster::model::*;
use plimsoll_cluster::usage::readings::{MeasuredUsage, Probe, Sample};
use plimsoll_engine::plan::{PlanOptions, propose};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::{plan, region_state};
use plimsoll_present::{Audience, Presenter, options_from_query};
use plimsoll_shared::api::{Finding, FindingCause, FindingKind, FindingsReport, Severity};
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::plan::edit_job;
use crate::scenario::{START, Scenario, ScenarioSteps};
use crate::{viewer, with_presenter};

const OTHER_NODES: &[&str] = &["a", "b", "c"];

pub fn findings_report(state: &RegionState) -> FindingsReport {
    with_presenter(state, |presenter| presenter.findings())
}

pub fn state_after(steps: ScenarioSteps) -> RegionState {
    steps(&mut Scenario::balanced()).state()
}

pub fn findings_of_kind(state: &RegionState, kind: FindingKind) -> Vec<Finding> {
    findings_report(state).findings.into_iter().filter(|finding| finding.kind == kind).collect()
}

pub fn render_finding(finding: &Finding) -> String {
    let Finding { id, severity, title, message, evidence, consequence, remedy, prevention, .. } = finding;
    let evidence = evidence.iter().map(|sentence| sentence.text.clone());
    let links = remedy.links.iter().map(|link| format!("[{}]({})", link.label, link.href));
    let prevention =
        prevention.iter().flat_map(|advice| [Some(advice.text.clone()), advice.hcl.clone(), advice.command.clone()]);
    let lead = [format!("{id}, {severity:?}: {title}"), message.clone()].into_iter().chain(evidence);
    lead.chain([consequence.clone(), remedy.text.clone()])
        .chain(links)
        .chain(remedy.commands.clone())
        .chain(prevention.flatten())
        .join("\n  ")
}

pub fn pinned_to(job: Job, node: &str) -> Job {
    Job { constraints: vec![Constraint::new("${node.unique.name}", "=", node)], ..job }
}

pub fn with_group(mut job: Job, edit: impl FnOnce(&mut Group)) -> Job {
    edit(&mut job.groups[0]);
    job
}

pub fn with_distinct_hosts(job: Job) -> Job {
    with_group(job, |group| group.constraints.push(Constraint::new("", "distinct_hosts", "true")))
}

pub fn spread_over(attribute: &str, job: Job) -> Job {
    with_group(job, |group| group.spreads.push(Spread { attribute: attribute.into(), weight: 50, targets: [].into() }))
}

pub fn add_blocked_job(scenario: &mut Scenario, job: Job) -> &mut Scenario {
    let id = job.key.to_string();
    scenario.cluster.evaluations.insert(id.clone(), PendingEvaluation { id, key: job.key.clone(), blocked: true });
    scenario.run_job(job, &[])
}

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
fn each_kind_has_its_evidence_its_consequence_and_its_remedy() {
    let cases: &[ScenarioSteps] = &[
        |s| s.drain("d", OTHER_NODES).mark_eligible("d"),
        |s| s.replace_allocs("d", OTHER_NODES, true),
        |s| {
            s.run_job(service("shop/cache", 3, 100), &["a"; 3])
                .run_job(service("many", 12, 10), &[&["b"; 8][..], &["c"; 4]].concat())
        },
        |s| {
            s.run_job(
                with_group(service("db", 2, 100), |group| group.features = [GroupFeature::StickyDisk].into()),
                &["a"; 2],
            )
        },
        |s| s.run_job(pinned_to(service("gpu", 2, 100), "c"), &["a", "c"]),
        |s| {
            s.edit_node("d", |node| node.datacenter = "dc2".into())
                .run_job(spread_over("${node.datacenter}", service("edge", 2, 100)), &["a", "b"])
        },
        |s| {
            add_blocked_job(
                add_blocked_job(s, service("big", 1, 3000)),
                Job { kind: JobKind::Batch, ..service("huge", 2, 9000) },
            )
        },
        |s| s.run_job(service("ballast", 4, 1600), &["a", "b", "c", "d"]),
        |s| s.join(&["e"]).mark_ineligible("e"),
        |s| s.run_job(pinned_to(system("lost", 1), "nowhere"), &[]),
        |s| s.edit_scheduler(|scheduler| scheduler.paused = true),
        |s| s.edit_region(|region_info| region_info.servers = ["0.11.1".into(), "1.11.3".into()].into()),
        |s| {
            let own = PoolSettings { algorithm: Some(Algorithm::Binpack), oversubscribes_memory: None };
            s.join(&["e"]).edit_region(|region_info| region_info.pools = Some([("default".into(), own)].into()))
        },
    ];
    let reports = cases
        .iter()
        .map(|steps| state_after(*steps))
        .chain([region_state(eleven_of_twelve())])
        .map(|state| findings_report(&state));
    let rendered = reports.map(|report| {
        [format!("# {}", report.answer)].into_iter().chain(report.findings.iter().map(render_finding)).join("\n")
    });
    insta::assert_snapshot!(rendered.format("\n\n").to_string());
}

#[test]
fn intended_temporary_or_minor_unevenness_raises_no_finding() {
    let cases: &[(&str, ScenarioSteps)] = &[
        ("even", |s| s),
        ("one allocation off", |s| s.run_job(service("extra", 2, 600), &["a", "b"])),
        ("two of four allocations together", |s| s.run_job(service("pair", 4, 100), &["a", "a", "b", "c"])),
        ("more allocations than nodes", |s| {
            s.run_job(service("many", 9, 10), &["a", "a", "a", "b", "b", "c", "c", "d", "d"])
        }),
        ("stacked on the only feasible node", |s| s.run_job(pinned_to(service("db", 3, 100), "a"), &["a"; 3])),
        ("stacked because of an affinity", |s| {
            let near = Affinity { rule: Constraint::new("${node.unique.name}", "=", "a"), weight: 100 };
            s.run_job(with_group(service("db", 3, 100), |group| group.affinities.push(near)), &["a"; 3])
        }),
        ("one on every node, by distinct_hosts", |s| {
            s.run_job(with_distinct_hosts(service("each", 4, 100)), &["a", "b", "c", "d"])
        }),
        ("a batch job", |s| s.run_job(Job { kind: JobKind::Batch, ..service("report", 8, 280) }, &["a"; 8])),
        ("binpack", |s| s.join(&["e", "f"]).edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack)),
        ("three of four together under binpack", |s| {
            s.run_job(service("quad", 4, 100), &["a", "a", "a", "b"])
                .edit_scheduler(|scheduler| scheduler.algorithm = Algorithm::Binpack)
        }),
        ("an empty node in another pool", |s| s.join(&["e"]).edit_node("e", |node| node.pool = "spare".into())),
        ("an empty node in a datacenter that no job names", |s| {
            for job in ["api", "mail", "queue", "web"] {
                edit_job(&mut s.cluster, JobKey::new("default", job), |job| job.datacenters = vec!["dc1".into()]);
            }
            s.join(&["e"]).edit_node("e", |node| node.datacenter = "dc2".into())
        }),
        ("an ineligible node that still runs services", |s| s.mark_ineligible("d")),
        ("a system job at the default priority", |s| s.run_job(system("agent", 100), &["a", "b", "c", "d"])),
        ("preemption off, and no gap", |s| s.edit_scheduler(|scheduler| scheduler.system_jobs_preempt = false)),
        ("a violated constraint during a deployment", |s| {
            let key = JobKey::new("default", "gpu");
            s.cluster.put_deployment(Deployment {
                key,
                create_index: 1,
                status: DeploymentStatus::Active,
                ..Deployment::default()
            });
            s.run_job(pinned_to(service("gpu", 2, 100), "c"), &["a", "c"])
        }),
    ];
    for (name, steps) in cases {
        let FindingsReport { answer, findings, .. } = findings_report(&state_after(*steps));
        assert_eq!(
            (findings.iter().map(render_finding).join("\n"), answer.tone),
            (String::new(), Status::Good),
            "{name}"
        );
    }
}

/// The clusters are filled the way Nomad samples nodes. A headroom finding is allowed if the what-if confirms it.
#[test]
fn undisturbed_clusters_raise_no_finding() {
    for (algorithm, seed) in [Algorithm::Spread, Algorithm::Binpack].into_iter().cartesian_product(0..150) {
        let spec = ClusterSpec { history: ClusterHistory::Undisturbed(algorithm), ..ClusterSpec::unbalanced(seed) };
        let state = region_state(spec.build());
        let is_confirmed = |finding: &Finding| {
            finding.kind == FindingKind::Headroom
                && with_presenter(&state, |presenter| presenter.drain_report(&finding.nodes)).unwrap().fits
                    == Some(false)
        };
        let unexpected = findings_report(&state)
            .findings
            .iter()
            .filter(|finding| !is_confirmed(finding))
            .map(render_finding)
            .join("\n");
        assert_eq!(unexpected, "", "{spec:?}");
    }
}

#[test]
fn the_plan_that_a_finding_links_to_clears_it() {
    let mut cleared = 0;
    let options = PlanOptions { max_moves: 1_000, ..PlanOptions::default() };
    for spec in (0..40).map(ClusterSpec::unbalanced) {
        let before = region_state(spec.build());
        let fixable =
            findings_report(&before).findings.into_iter().filter(|finding| finding.severity == Severity::Warning);
        for finding in fixable.filter(|finding| finding.kind != FindingKind::Headroom) {
            let Some(link) = finding.remedy.links.first() else { continue };
            let PageRoute::Rebalance(request) = PageUrl::parse(&link.href).route else { panic!("{finding:?}") };
            let after = propose(before.analysis.as_ref().unwrap(), &options_from_query(&options, &request).unwrap())
                .unwrap()
                .after;
            let left = findings_of_kind(&region_state(after.cluster().clone()), finding.kind);
            let left = left
                .iter()
                .filter(|finding| finding.remedy.links.iter().any(|link| link.href.starts_with("/rebalance")));
            assert_eq!(left.map(render_finding).join("\n"), "", "{spec:?}");
            cleared += 1;
        }
    }
    assert!(cleared >= 25, "{cleared}");
}

#[test]
fn gaps_with_one_cause_are_one_finding() {
    let mut scenario = Scenario::balanced();
    scenario
        .run_job(system("agent", 100), &["a"])
        .run_job(system("logs", 100), &["a"])
        .run_job(service("ballast", 2, 2400), &["b", "c"]);
    scenario.edit_node("d", |node| node.drivers.get_mut("docker").unwrap().healthy = false);
    let titles = |scenario: &Scenario| {
        findings_of_kind(&scenario.state(), FindingKind::CoverageGap)
            .into_iter()
            .map(|finding| finding.title)
            .collect_vec()
    };
    assert_eq!(
        titles(&scenario),
        [
            "2 system jobs are missing from 2 nodes: not enough capacity",
            "2 system jobs are missing from d: docker unhealthy"
        ]
    );
    // On a node that has just joined, the system jobs are still starting, which is not a finding.
    assert_eq!(titles(scenario.join(&["e"])).len(), 2);
}

#[test]
fn the_advised_priority_is_the_lowest_that_frees_enough_capacity() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    scenario
        .run_job(Job { priority: 20, ..service("small", 1, 96) }, &["a"])
        .run_job(Job { priority: 70, ..service("middle", 1, 1000) }, &["a"]);
    scenario.run_job(Job { priority: 95, ..service("large", 1, 3000) }, &["a"]);
    let advised = |scenario: &mut Scenario, memory| {
        let findings =
            findings_of_kind(&scenario.run_job(system("agent", memory), &[]).state(), FindingKind::Preemption);
        findings.first().map(|finding| {
            finding
                .prevention
                .iter()
                .filter_map(|advice| advice.hcl.clone())
                .join("")
                .replace(|c: char| !c.is_ascii_digit(), "")
        })
    };
    assert_eq!(
        [90, 500, 2000, 5000].map(|memory| advised(&mut scenario, memory)),
        [None, Some("80".into()), Some("105".into()), None]
    );
    scenario.edit_scheduler(|scheduler| scheduler.system_jobs_preempt = false);
    assert_eq!(advised(&mut scenario, 90), Some(String::new()));
}

#[test]
fn the_advised_priority_preempts_no_other_system_job() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    scenario.run_job(Job { priority: 70, ..service("web", 1, 2000) }, &["a"]).run_job(system("logs", 2000), &["a"]);
    let advised = |scenario: &mut Scenario, memory| {
        let findings =
            findings_of_kind(&scenario.run_job(system("agent", memory), &[]).state(), FindingKind::Preemption);
        findings.first().map(|finding| (finding.prevention[0].hcl.clone().unwrap(), finding.remedy.text.clone()))
    };
    let (lines, remedy) = advised(&mut scenario, 500).unwrap();
    assert_eq!(lines, "job \"agent\" {\n  priority = 80\n}\n\njob \"logs\" {\n  priority = 80\n}");
    assert!(remedy.ends_with("so first give logs priority 80."), "{remedy}");
    assert_eq!(advised(&mut scenario, 3000), None);
}

#[test]
fn a_blocked_job_is_offered_only_what_would_help() {
    let cases: &[ScenarioSteps] = &[
        |s| {
            add_blocked_job(
                s.join(&["e", "f"]).run_job(service("ballast", 2, 1200), &["e", "f"]),
                service("big", 1, 3000),
            )
        },
        |s| add_blocked_job(s.run_job(service("ballast", 4, 2000), &["a", "b", "c", "d"]), service("big", 1, 1000)),
        |s| add_blocked_job(s.run_job(service("ballast", 4, 2100), &["a", "b", "c", "d"]), service("big", 1, 1000)),
        |s| {
            add_blocked_job(
                s.drain("d", OTHER_NODES).run_job(with_distinct_hosts(service("each", 4, 100)), OTHER_NODES),
                with_distinct_hosts(service("each", 4, 100)),
            )
        },
        |s| add_blocked_job(s, pinned_to(service("lost", 1, 10), "nowhere")),
        |s| add_blocked_job(s, service("huge", 1, 9000)),
        |s| {
            s.run_job(with_distinct_hosts(service("each", 4, 100)), &["a", "b", "c", "d"]);
            add_blocked_job(s, Job { version: 1, ..with_distinct_hosts(service("each", 4, 2600)) })
        },
    ];
    let rendered = cases.iter().flat_map(|steps| findings_of_kind(&state_after(*steps), FindingKind::Blocked));
    insta::assert_snapshot!(rendered.map(|finding| render_finding(&finding)).join("\n"));
}

#[test]
fn the_remedy_for_a_job_blocked_by_a_down_node_is_to_bring_the_node_back() {
    let mut scenario = Scenario::balanced();
    scenario.join(&["e", "f"]);
    for name in ["e", "f"] {
        scenario.edit_node(name, |node| node.status = NodeStatus::Down);
    }
    add_blocked_job(&mut scenario, pinned_to(service("db", 1, 100), "e"));
    let [finding] = &findings_of_kind(&scenario.state(), FindingKind::Blocked)[..] else { panic!() };
    assert_eq!(finding.remedy.text, "Bring e back up.");
    assert!(finding.remedy.commands.is_empty(), "{}", render_finding(finding));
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
fn new_nodes_are_the_cause_although_databases_are_most_of_the_load() {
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
    let raises = |nodes: usize, extra: usize| {
        let names = (0..nodes).map(|number| format!("n{number}")).collect_vec();
        let names = names.iter().map(String::as_str).collect_vec();
        let hosts = [names.repeat(8), vec![names[0]; extra]].concat();
        let mut scenario = Scenario::with_nodes(&names);
        scenario.run_job(with_group(service("web", hosts.len(), 256), |group| group.tasks[0].cpu = 250), &hosts);
        !findings_of_kind(&scenario.state(), FindingKind::Imbalance).is_empty()
    };
    assert_eq!([raises(20, 4), raises(400, 4), raises(400, 6)], [true, false, true]);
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

#[test]
fn a_service_that_depends_on_one_datacenter_or_node_is_reported() {
    let in_two = |job: Job| Job { datacenters: vec!["dc1".into(), "dc2".into()], ..with_distinct_hosts(job) };
    let members = |scenario: &mut Scenario, attribute: &str, nodes: [&str; 2]| {
        let mut job = spread_over(attribute, service("ledger", 1, 100));
        scenario.run_job(job.clone(), &nodes[..1]);
        job.groups.push(Group { name: "second".into(), ..job.groups[0].clone() });
        let first = Alloc::clone(scenario.cluster.alloc(&"ledger-0".into()).unwrap());
        scenario.cluster.put_alloc(Alloc {
            id: "second".into(),
            group: "second".into(),
            node: nodes[1].into(),
            ..first
        });
        scenario.cluster.put_job(job);
    };
    let cases: [&dyn Fn(&mut Scenario); 6] = [
        &|s| _ = s.run_job(in_two(service("shop", 2, 100)), &["a", "b"]),
        &|s| _ = s.run_job(in_two(service("shop", 2, 100)), &["a", "d"]),
        &|s| _ = s.run_job(with_distinct_hosts(service("anywhere", 2, 100)), &["a", "b"]),
        &|s| members(s, "${node.unique.id}", ["a", "a"]),
        &|s| members(s, "${node.unique.id}", ["a", "b"]),
        &|s| members(s, "${node.datacenter}", ["a", "b"]),
    ];
    let rendered = cases.map(|steps| {
        let mut scenario = Scenario::balanced();
        steps(scenario.edit_node("d", |node| node.datacenter = "dc2".into()));
        format!("# {}", findings_report(&scenario.state()).findings.iter().map(render_finding).join("\n"))
    });
    insta::assert_snapshot!(rendered.join("\n"));
}

#[test]
fn among_equal_nodes_headroom_also_checks_the_one_with_the_largest_service() {
    let mut scenario = Scenario::with_nodes(&["a", "b", "c", "d"]);
    scenario.run_job(service("large", 1, 2500), &["a"]);
    scenario.run_job(service("small", 15, 400), &[&["b"; 7][..], &["c"; 4], &["d"; 4]].concat());
    let headroom = findings_of_kind(&scenario.state(), FindingKind::Headroom);
    assert_eq!(headroom.iter().map(|finding| &finding.nodes).collect_vec(), [&["a"]]);
}

#[test]
fn headroom_asks_for_the_size_of_the_version_that_would_be_placed() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    scenario.run_job(service("shop", 1, 256), &["a"]);
    let shop = JobKey::new("default", "shop");
    edit_job(&mut scenario.cluster, shop.clone(), |job| {
        job.version = 1;
        job.groups[0].tasks[0].memory = 9000;
    });
    scenario.cluster.put_deployment(Deployment { key: shop, job_version: Some(1), ..Deployment::default() });
    let remedy = findings_of_kind(&scenario.state(), FindingKind::Headroom).remove(0).remedy;
    assert!(remedy.text.contains(" and 9,000 MB"), "{}", remedy.text);
}

#[test]
fn an_idle_node_is_info_for_an_hour_and_then_a_warning() {
    let idle = state_after(|s| s.drain("d", OTHER_NODES));
    let severity = |minutes: i64| {
        let later = RegionState { now: Timestamp(idle.now.0 + minutes * 60_000), ..idle.clone() };
        findings_of_kind(&later, FindingKind::IdleNode)[0].severity
    };
    assert_eq!([59, 60].map(severity), [Severity::Info, Severity::Warning]);
}

#[test]
fn usage_is_sampled_in_bounded_batches_and_a_suspect_reading_stays_polled() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    let suspect = Probe::Alloc("web-0".into());
    scenario.run_job(service("web", 200, 10), &["a"; 200]);
    let reading = |cpu| Sample::Used { used: MeasuredUsage { cpu: Some(cpu), memory: None }, memory_total: None };
    let findings_and_probes = |batch: i64, cpu| {
        let now = Timestamp(batch * 30_000);
        let readings = [(suspect.clone(), reading(cpu))].into_iter().collect();
        with_presenter(&RegionState { now, readings, ..scenario.state() }, |presenter| {
            (presenter.findings().findings, presenter.probes())
        })
    };
    let batches = (0..5).map(|batch| findings_and_probes(batch, 3_900)).collect_vec();
    assert!(batches.iter().all(|(findings, probes)| findings.is_empty() && probes.len() <= 49));
    assert_eq!(batches.iter().flat_map(|(_, probes)| probes).unique().count(), 201);
    for (findings, probes) in (0..5).map(|batch| findings_and_probes(batch, 22_368)) {
        let message = "web.web[0] on a reports an impossible value: 22,368 MHz is more than the host's 4,000 MHz.";
        assert_eq!((findings[0].message.as_str(), probes.contains(&suspect)), (message, true));
    }
}

#[test]
fn incomplete_data_is_never_healthy_and_raises_no_capacity_finding() {
    let stale = RegionState {
        sync_status: SyncStatus::Unreachable { since: None, cause: String::new() },
        ..state_after(|s| s)
    };
    let partial =
        state_after(|s| s.join(&["e"]).edit_region(|region_info| region_info.visibility = Visibility::Partial));
    let no_settings = state_after(|s| s.join(&["e"]).edit_region(|region_info| region_info.scheduler = None));
    let outcomes = [stale, partial, no_settings]
        .map(|state| findings_report(&state))
        .map(|report| (report.answer.tone, report.findings.len(), report.unchecked.len()));
    assert_eq!(outcomes, [(Status::Unknown, 0, 0), (Status::Unknown, 0, 1), (Status::Unknown, 0, 1)]);
    let stacked = state_after(|s| {
        s.run_job(service("db", 4, 10), &["a"; 4]).edit_region(|region_info| region_info.scheduler = None)
    });
    assert_eq!(findings_report(&stacked).answer.to_string(), "db is stacked on a.");
}

#[test]
fn a_job_that_the_token_cannot_read_is_not_named() {
    let mut scenario = Scenario::with_nodes(&["a", "b", "c", "d"]);
    scenario.run_job(service("secret/hush", 16, 410), &[["a", "b", "c", "d"]; 4].concat()).replace_allocs(
        "d",
        OTHER_NODES,
        true,
    );
    scenario.run_job(service("secret/stack", 3, 10), &["a"; 3]);
    add_blocked_job(&mut scenario, service("secret/wait", 1, 9000)).run_job(system("secret/agent", 9000), &[]);
    let report_json = |audience: &Audience| {
        let state = scenario.state();
        let options = PlanOptions::default();
        serde_json::to_string(&Presenter::new(&state, audience, &options).unwrap().findings()).unwrap()
    };
    let limited = report_json(&Audience { namespaces: Some(["default".to_owned()].into()), ..viewer() });
    assert!(report_json(&viewer()).contains("secret") && limited.contains("other work"), "{limited}");
    assert!(!limited.contains("secret"), "{limited}");
}

#[test]
fn names_are_escaped_in_suggested_hcl() {
    let job = with_group(service("web", 3, 10), |group| group.name = "a\"${b}%{c}\\\n".to_owned());
    let findings = findings_of_kind(&Scenario::balanced().run_job(job, &["a"; 3]).state(), FindingKind::Stacking);
    let first = findings[0].prevention[0].hcl.as_ref().unwrap().lines().next();
    assert_eq!(first, Some("group \"a\\\"$${b}%%{c}\\\\\u{fffd}\" {"));
}

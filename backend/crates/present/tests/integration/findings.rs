//! Tests that each problem raises its finding with the right cause, and that a healthy cluster raises none.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{History, Recipe, eleven_of_twelve, service, system};
use plimsoll_cluster::model::Constraint;
use plimsoll_cluster::model::*;
use plimsoll_cluster::usage::readings::{Probe, Sample, Used};
use plimsoll_engine::plan::{Options, propose};
use plimsoll_engine::state::Situation;
use plimsoll_present::fixtures::{plan, situation};
use plimsoll_present::{Audience, Presenter, options_from_query};
use plimsoll_shared::api::{Finding, FindingCause, FindingKind, FindingsReport, Severity};
use plimsoll_shared::domain::{Feed, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{Link, Place};

use crate::plan::edit_job;
use crate::story::{Plot, START, Story};
use crate::{present, viewer};

const OTHERS: &[&str] = &["a", "b", "c"];

pub fn report(situation: &Situation) -> FindingsReport {
    present(situation, |presenter| presenter.findings())
}

pub fn played(plot: Plot) -> Situation {
    plot(&mut Story::even()).situation()
}

pub fn of_kind(situation: &Situation, kind: FindingKind) -> Vec<Finding> {
    report(situation).findings.into_iter().filter(|finding| finding.kind == kind).collect()
}

pub fn in_full(finding: &Finding) -> String {
    let Finding { id, severity, title, message, evidence, consequence, remedy, prevention, .. } = finding;
    let evidence = evidence.iter().map(|sentence| sentence.text.clone());
    let links = remedy.links.iter().map(|link| format!("[{}]({})", link.label, link.href));
    let prevention = prevention.iter().flat_map(|it| [Some(it.text.clone()), it.hcl.clone(), it.command.clone()]);
    let lead = [format!("{id}, {severity:?}: {title}"), message.clone()].into_iter().chain(evidence);
    lead.chain([consequence.clone(), remedy.text.clone()])
        .chain(links)
        .chain(remedy.commands.clone())
        .chain(prevention.flatten())
        .join("\n  ")
}

pub fn pinned(job: Job, node: &str) -> Job {
    Job { constraints: vec![Constraint::new("${node.unique.name}", "=", node)], ..job }
}

pub fn with_group(mut job: Job, edit: impl FnOnce(&mut Group)) -> Job {
    edit(&mut job.groups[0]);
    job
}

pub fn apart(job: Job) -> Job {
    with_group(job, |group| group.constraints.push(Constraint::new("", "distinct_hosts", "true")))
}

pub fn over(attribute: &str, job: Job) -> Job {
    with_group(job, |group| group.spreads.push(Spread { attribute: attribute.into(), weight: 50, targets: [].into() }))
}

pub fn block(story: &mut Story, job: Job) -> &mut Story {
    let id = job.key.to_string();
    story.cluster.evaluations.insert(id.clone(), Evaluation { id, key: job.key.clone(), blocked: true });
    story.run(job, &[])
}

fn stop_a_job(story: &mut Story) -> &mut Story {
    story.join(&["e"]).run(service("old", 4, 410), &["e"; 4]);
    edit_job(&mut story.cluster, JobKey::new("default", "old"), |job| job.stopped = true);
    for index in 0..4 {
        let id = (&format!("old-{index}")).into();
        story.cluster.edit_alloc(&id, |alloc| (alloc.wanted, alloc.status) = (false, AllocStatus::Complete));
    }
    story
}

#[test]
fn an_imbalance_is_told_with_the_cause_that_the_data_shows() {
    let plots: &[(&str, Plot)] = &[
        ("a drain", |s| s.drain("d", OTHERS).open("d")),
        ("a drain around a reboot", |s| s.drain("d", OTHERS).reboot("d", &[]).open("d")),
        ("a drain, garbage-collected", |s| s.drain("d", OTHERS).open("d").collect_garbage()),
        ("a drain, with its events dropped", |s| s.drain("d", OTHERS).open("d").wipe_events("d")),
        ("a drain, ended without an event", |s| s.drain("d", OTHERS).open_silently("d")),
        ("a drain around a reboot, ended without an event, and then a fence", |s| {
            s.drain("d", OTHERS).reboot("d", &[]).open_silently("d").close("d").open("d")
        }),
        ("a drain without an end event, dated by a system job", |s| {
            let agent = Job { submitted_at: Some(START), ..system("agent", 10) };
            s.drain("d", OTHERS).open_silently("d").run(agent, &["a", "b", "c", "d"])
        }),
        ("a drain without an end event, not dated by a newer system job", |s| {
            let agent = Job { submitted_at: Some(s.drain("d", OTHERS).now()), ..system("agent", 10) };
            s.open_silently("d").run(agent, &["a", "b", "c", "d"])
        }),
        ("a reboot, and then a drain that moved nothing", |s| s.reboot("d", OTHERS).drain("d", &[]).open("d")),
        ("a drain, garbage-collected, and a reboot that moved nothing", |s| {
            s.drain("d", OTHERS).open("d").collect_garbage().reboot("d", &[])
        }),
        ("a new node, rebooted while empty", |s| s.join(&["e"]).reboot("e", &[])),
        ("job updates, and a reboot that moved nothing", |s| s.replace("d", OTHERS, false).reboot("d", &[])),
        ("a reboot", |s| s.reboot("d", OTHERS)),
        ("a reboot, with its events dropped", |s| s.reboot("d", OTHERS).wipe_events("d")),
        ("new nodes", |s| s.join(&["e", "f"])),
        ("a new node, with its events dropped", |s| s.join(&["e"]).wipe_events("e")),
        ("a new node and a drain", |s| s.drain("d", OTHERS).open("d").join(&["e"])),
        ("manual restarts", |s| s.replace("d", OTHERS, true)),
        ("manual restarts, after a drain was undone", |s| {
            s.drain("d", &["a"]).open("d").replace("a", &["a", "d"], true).replace("d", OTHERS, true)
        }),
        ("manual restarts, garbage-collected", |s| s.replace("d", OTHERS, true).collect_garbage()),
        ("manual restarts or a drain, with the events dropped", |s| s.replace("d", OTHERS, true).wipe_events("d")),
        ("job updates", |s| s.replace("d", OTHERS, false)),
        ("a drain, and then every allocation is replaced", |s| {
            s.drain("d", OTHERS).open("d").replace("a", &["a"], false).replace("b", &["b"], false).replace(
                "c",
                &["c"],
                false,
            )
        }),
        ("a job was stopped", stop_a_job),
        ("a constraint", |s| s.run(pinned(service("db", 6, 350), "a"), &["a"; 6])),
        ("a node that most jobs exclude", |s| {
            for job in ["api", "mail", "queue"] {
                let rule = Constraint::new("${node.unique.name}", "!=", "e");
                edit_job(&mut s.cluster, JobKey::new("default", job), |job| job.constraints.push(rule));
            }
            s.join(&["e"])
        }),
    ];
    let closed: Plot = |s| s.close("d").run(service("web", 9, 600), &[OTHERS; 3].concat()).open("d");
    let alone: Plot = |s| s.run(service("web", 6, 400), &["a"; 6]).join(&["b", "c", "d", "e", "f", "g", "h"]);
    let others = [
        ("ineligible during a deployment", closed(&mut Story::of(&["a", "b", "c", "d"])).situation()),
        ("one node was there first", alone(&mut Story::of(&["a"])).situation()),
    ];
    let told = plots.iter().map(|(name, plot)| (*name, played(*plot))).chain(others).map(|(name, situation)| {
        let [finding] = &of_kind(&situation, FindingKind::Imbalance)[..] else { panic!("{name}") };
        let evidence = finding.evidence.iter().map(|sentence| &sentence.text);
        let lines = [&finding.message].into_iter().chain(evidence).join("\n  ");
        format!("{name}: {:?}, {:?}\n  {lines}", finding.cause.unwrap(), finding.severity)
    });
    insta::assert_snapshot!(told.format("\n").to_string());
}

#[test]
fn each_kind_has_its_evidence_its_consequence_and_its_remedy() {
    let plots: &[Plot] = &[
        |s| s.drain("d", OTHERS).open("d"),
        |s| s.replace("d", OTHERS, true),
        |s| {
            s.run(service("shop/cache", 3, 100), &["a"; 3])
                .run(service("many", 12, 10), &[&["b"; 8][..], &["c"; 4]].concat())
        },
        |s| s.run(with_group(service("db", 2, 100), |group| group.traits = [Trait::StickyDisk].into()), &["a"; 2]),
        |s| s.run(pinned(service("gpu", 2, 100), "c"), &["a", "c"]),
        |s| {
            s.node("d", |node| node.datacenter = "dc2".into())
                .run(over("${node.datacenter}", service("edge", 2, 100)), &["a", "b"])
        },
        |s| block(block(s, service("big", 1, 3000)), Job { kind: JobKind::Batch, ..service("huge", 2, 9000) }),
        |s| s.run(service("ballast", 4, 1600), &["a", "b", "c", "d"]),
        |s| s.join(&["e"]).close("e"),
        |s| s.run(pinned(system("lost", 1), "nowhere"), &[]),
        |s| s.settings(|scheduler| scheduler.paused = true),
        |s| s.facts(|facts| facts.servers = ["0.11.1".into(), "1.11.3".into()].into()),
        |s| {
            let own = PoolSettings { algorithm: Some(Algorithm::Binpack), oversubscribes_memory: None };
            s.join(&["e"]).facts(|facts| facts.pools = Some([("default".into(), own)].into()))
        },
    ];
    let reports = plots.iter().map(|plot| played(*plot)).chain([situation(eleven_of_twelve())]).map(|it| report(&it));
    let told =
        reports.map(|it| [format!("# {}", it.answer)].into_iter().chain(it.findings.iter().map(in_full)).join("\n"));
    insta::assert_snapshot!(told.format("\n\n").to_string());
}

#[test]
fn what_is_meant_or_passing_or_slight_raises_nothing() {
    let plots: &[(&str, Plot)] = &[
        ("even", |s| s),
        ("one allocation off", |s| s.run(service("extra", 2, 600), &["a", "b"])),
        ("two of four allocations together", |s| s.run(service("pair", 4, 100), &["a", "a", "b", "c"])),
        ("more allocations than nodes", |s| {
            s.run(service("many", 9, 10), &["a", "a", "a", "b", "b", "c", "c", "d", "d"])
        }),
        ("stacked on the only feasible node", |s| s.run(pinned(service("db", 3, 100), "a"), &["a"; 3])),
        ("stacked because of an affinity", |s| {
            let near = Affinity { rule: Constraint::new("${node.unique.name}", "=", "a"), weight: 100 };
            s.run(with_group(service("db", 3, 100), |group| group.affinities.push(near)), &["a"; 3])
        }),
        ("one on every node, by distinct_hosts", |s| s.run(apart(service("each", 4, 100)), &["a", "b", "c", "d"])),
        ("a batch job", |s| s.run(Job { kind: JobKind::Batch, ..service("report", 8, 280) }, &["a"; 8])),
        ("binpack", |s| s.join(&["e", "f"]).settings(|scheduler| scheduler.algorithm = Algorithm::Binpack)),
        ("three of four together under binpack", |s| {
            s.run(service("quad", 4, 100), &["a", "a", "a", "b"]).settings(|it| it.algorithm = Algorithm::Binpack)
        }),
        ("an empty node in another pool", |s| s.join(&["e"]).node("e", |node| node.pool = "spare".into())),
        ("an empty node in a datacenter that no job names", |s| {
            for job in ["api", "mail", "queue", "web"] {
                edit_job(&mut s.cluster, JobKey::new("default", job), |job| job.datacenters = vec!["dc1".into()]);
            }
            s.join(&["e"]).node("e", |node| node.datacenter = "dc2".into())
        }),
        ("an ineligible node that still runs services", |s| s.close("d")),
        ("a system job at the default priority", |s| s.run(system("agent", 100), &["a", "b", "c", "d"])),
        ("preemption off, and no gap", |s| s.settings(|scheduler| scheduler.system_jobs_preempt = false)),
        ("a violated constraint during a deployment", |s| {
            let key = JobKey::new("default", "gpu");
            s.cluster.put_deployment(Deployment {
                key,
                create_index: 1,
                status: DeploymentStatus::Active,
                ..Deployment::default()
            });
            s.run(pinned(service("gpu", 2, 100), "c"), &["a", "c"])
        }),
    ];
    for (name, plot) in plots {
        let FindingsReport { answer, findings, .. } = report(&played(*plot));
        assert_eq!((findings.iter().map(in_full).join("\n"), answer.tone), (String::new(), Tone::Good), "{name}");
    }
}

/// The clusters are filled the way Nomad samples nodes. A headroom finding is allowed if the what-if confirms it.
#[test]
fn clusters_to_which_nothing_has_happened_raise_no_alarm() {
    for (algorithm, seed) in [Algorithm::Spread, Algorithm::Binpack].into_iter().cartesian_product(0..150) {
        let recipe = Recipe { history: History::Undisturbed(algorithm), ..Recipe::unbalanced(seed) };
        let situation = situation(recipe.cluster());
        let is_borne_out = |finding: &Finding| {
            finding.kind == FindingKind::Headroom
                && present(&situation, |it| it.drain(&finding.nodes)).unwrap().fits == Some(false)
        };
        let alarms =
            report(&situation).findings.iter().filter(|finding| !is_borne_out(finding)).map(in_full).join("\n");
        assert_eq!(alarms, "", "{recipe:?}");
    }
}

#[test]
fn the_plan_that_a_finding_links_to_clears_it() {
    let (mut cleared, options) = (0, Options { max_moves: 1_000, ..Options::default() });
    for recipe in (0..40).map(Recipe::unbalanced) {
        let before = situation(recipe.cluster());
        let curable = report(&before).findings.into_iter().filter(|finding| finding.severity == Severity::Warning);
        for finding in curable.filter(|finding| finding.kind != FindingKind::Headroom) {
            let Some(link) = finding.remedy.links.first() else { continue };
            let Place::Rebalance(request) = Link::parse(&link.href).place else { panic!("{finding:?}") };
            let after = propose(before.analysis.as_ref().unwrap(), &options_from_query(&options, &request).unwrap())
                .unwrap()
                .after;
            let left = of_kind(&situation(after.cluster().clone()), finding.kind);
            let left = left.iter().filter(|it| it.remedy.links.iter().any(|link| link.href.starts_with("/rebalance")));
            assert_eq!(left.map(in_full).join("\n"), "", "{recipe:?}");
            cleared += 1;
        }
    }
    assert!(cleared >= 25, "{cleared}");
}

#[test]
fn gaps_with_one_cause_are_one_finding() {
    let mut story = Story::even();
    story
        .run(system("agent", 100), &["a"])
        .run(system("logs", 100), &["a"])
        .run(service("ballast", 2, 2400), &["b", "c"]);
    story.node("d", |node| node.drivers.get_mut("docker").unwrap().healthy = false);
    let titles = |story: &Story| {
        of_kind(&story.situation(), FindingKind::CoverageGap).into_iter().map(|it| it.title).collect_vec()
    };
    assert_eq!(
        titles(&story),
        [
            "2 system jobs are missing from 2 nodes: not enough capacity",
            "2 system jobs are missing from d: docker unhealthy"
        ]
    );
    // On a node that has just joined, the system jobs are still starting, which is not a finding.
    assert_eq!(titles(story.join(&["e"])).len(), 2);
}

#[test]
fn the_priority_that_is_advised_is_the_least_that_makes_room() {
    let mut story = Story::of(&["a"]);
    story
        .run(Job { priority: 20, ..service("small", 1, 96) }, &["a"])
        .run(Job { priority: 70, ..service("middle", 1, 1000) }, &["a"]);
    story.run(Job { priority: 95, ..service("large", 1, 3000) }, &["a"]);
    let advised = |story: &mut Story, memory| {
        let findings = of_kind(&story.run(system("agent", memory), &[]).situation(), FindingKind::Preemption);
        findings.first().map(|finding| {
            finding
                .prevention
                .iter()
                .filter_map(|it| it.hcl.clone())
                .join("")
                .replace(|c: char| !c.is_ascii_digit(), "")
        })
    };
    assert_eq!(
        [90, 500, 2000, 5000].map(|memory| advised(&mut story, memory)),
        [None, Some("80".into()), Some("105".into()), None]
    );
    story.settings(|scheduler| scheduler.system_jobs_preempt = false);
    assert_eq!(advised(&mut story, 90), Some(String::new()));
}

#[test]
fn the_advice_on_priority_costs_no_other_system_job_its_place() {
    let mut story = Story::of(&["a"]);
    story.run(Job { priority: 70, ..service("web", 1, 2000) }, &["a"]).run(system("logs", 2000), &["a"]);
    let advised = |story: &mut Story, memory| {
        let findings = of_kind(&story.run(system("agent", memory), &[]).situation(), FindingKind::Preemption);
        findings.first().map(|finding| (finding.prevention[0].hcl.clone().unwrap(), finding.remedy.text.clone()))
    };
    let (lines, remedy) = advised(&mut story, 500).unwrap();
    assert_eq!(lines, "job \"agent\" {\n  priority = 80\n}\n\njob \"logs\" {\n  priority = 80\n}");
    assert!(remedy.ends_with("so first give logs priority 80."), "{remedy}");
    assert_eq!(advised(&mut story, 3000), None);
}

#[test]
fn a_blocked_job_is_offered_only_what_would_help() {
    let plots: &[Plot] = &[
        |s| block(s.join(&["e", "f"]).run(service("ballast", 2, 1200), &["e", "f"]), service("big", 1, 3000)),
        |s| block(s.run(service("ballast", 4, 2000), &["a", "b", "c", "d"]), service("big", 1, 1000)),
        |s| block(s.run(service("ballast", 4, 2100), &["a", "b", "c", "d"]), service("big", 1, 1000)),
        |s| block(s.drain("d", OTHERS).run(apart(service("each", 4, 100)), OTHERS), apart(service("each", 4, 100))),
        |s| block(s, pinned(service("lost", 1, 10), "nowhere")),
        |s| block(s, service("huge", 1, 9000)),
        |s| {
            s.run(apart(service("each", 4, 100)), &["a", "b", "c", "d"]);
            block(s, Job { version: 1, ..apart(service("each", 4, 2600)) })
        },
    ];
    let told = plots.iter().flat_map(|plot| of_kind(&played(*plot), FindingKind::Blocked));
    insta::assert_snapshot!(told.map(|finding| in_full(&finding)).join("\n"));
}

#[test]
fn a_job_that_waits_for_a_down_node_is_told_to_bring_that_node_back() {
    let mut story = Story::even();
    story.join(&["e", "f"]);
    for name in ["e", "f"] {
        story.node(name, |node| node.status = NodeStatus::Down);
    }
    block(&mut story, pinned(service("db", 1, 100), "e"));
    let [finding] = &of_kind(&story.situation(), FindingKind::Blocked)[..] else { panic!() };
    assert_eq!(finding.remedy.text, "Bring e back up.");
    assert!(finding.remedy.commands.is_empty(), "{}", in_full(finding));
}

#[test]
fn an_imbalance_that_takes_consent_says_so_and_offers_no_command_that_would_do_nothing() {
    let mut story = Story::of(&["a", "b"]);
    for place in 0..10 {
        story.run(service(&format!("only-{place}"), 1, 400), &[["a", "b"][place % 2]]);
    }
    let [finding] = &of_kind(&story.join(&["c"]).situation(), FindingKind::Imbalance)[..] else { panic!() };
    assert!(finding.remedy.text.contains("--allow"), "{}", in_full(finding));
    assert_eq!(finding.prevention[0].command, None);
}

#[test]
fn large_allocations_that_cannot_move_hide_no_imbalance() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let on_volume = |group: &mut Group| {
        group.volumes.push(VolumeRequest { kind: VolumeKind::Host, source: "data".into(), ..VolumeRequest::default() });
    };
    let mut story = Story::of(&names);
    for name in names {
        story.node(name, |node| (node.total.memory, node.total.cpu) = (32_768, 32_000));
    }
    for (place, name) in names[..3].iter().enumerate() {
        story.run(with_group(service(&format!("db-{place}"), 1, 16_384), on_volume), &[name]);
    }
    story.run(
        service("web", 24, 1_024),
        &[&names[..], &names, &names[3..], &names[3..], &names[3..], &names[3..]].concat(),
    );
    story.run(service("api", 30, 1_024), &[&names[3..]; 10].concat());
    assert_eq!(of_kind(&story.situation(), FindingKind::Imbalance), []);
    story.join(&["g", "h"]);
    for name in ["g", "h"] {
        story.node(name, |node| (node.total.memory, node.total.cpu) = (32_768, 32_000));
    }
    let [finding] = &of_kind(&story.situation(), FindingKind::Imbalance)[..] else { panic!() };
    assert_eq!((finding.severity, &finding.nodes[..]), (Severity::Warning, &["g".to_owned(), "h".to_owned()][..]));
}

#[test]
fn new_nodes_are_the_cause_although_databases_are_most_of_the_load() {
    let names = ["a", "b", "c", "d"];
    let (mut story, large) =
        (Story::of(&names), |node: &mut Node| (node.total.memory, node.total.cpu) = (32_768, 32_000));
    for name in names {
        story.node(name, large).run(pinned(service(&format!("db-{name}"), 1, 16_000), name), &[name]);
    }
    story.run(service("web", 24, 1_024), &[names; 6].concat()).join(&["e", "f"]).node("e", large).node("f", large);
    assert_eq!(of_kind(&story.situation(), FindingKind::Imbalance)[0].cause, Some(FindingCause::NewNode));
}

#[test]
fn among_hundreds_of_nodes_one_may_lie_further_out_by_chance() {
    let raises = |nodes: usize, extra: usize| {
        let names = (0..nodes).map(|it| format!("n{it}")).collect_vec();
        let names = names.iter().map(String::as_str).collect_vec();
        let hosts = [names.repeat(8), vec![names[0]; extra]].concat();
        let mut story = Story::of(&names);
        story.run(with_group(service("web", hosts.len(), 256), |group| group.tasks[0].cpu = 250), &hosts);
        !of_kind(&story.situation(), FindingKind::Imbalance).is_empty()
    };
    assert_eq!([raises(20, 4), raises(400, 4), raises(400, 6)], [true, false, true]);
}

#[test]
fn an_empty_node_among_busy_ones_is_an_imbalance_however_large_what_could_move_is() {
    let mut story = Story::of(&["a", "b"]);
    story.run(service("large", 2, 1500), &["a", "b"]).run(service("small", 12, 10), &[["a", "b"]; 6].concat());
    assert_eq!(of_kind(&story.join(&["c"]).situation(), FindingKind::Imbalance)[0].nodes, ["c"]);
}

#[test]
fn an_empty_node_beside_work_that_cannot_move_is_a_note() {
    let mut story = Story::of(&["a", "b"]);
    story.run(with_group(service("db", 2, 3000), |group| group.traits = [Trait::StickyDisk].into()), &["a", "b"]);
    story.run(with_group(service("small", 12, 10), |group| group.tasks[0].cpu = 10), &[["a", "b"]; 6].concat());
    let [finding] = &of_kind(&story.join(&["c"]).situation(), FindingKind::Imbalance)[..] else { panic!() };
    assert_eq!((finding.severity, &finding.jobs[..]), (Severity::Info, &[JobKey::new("default", "db")][..]));
}

#[test]
fn moves_that_would_change_next_to_nothing_are_neither_promised_nor_planned() {
    let mut story = Story::of(&["a", "b"]);
    for place in 0..10 {
        story.run(service(&format!("only-{place}"), 1, 600), &[["a", "b"][place % 2]]);
    }
    story.run(with_group(service("tiny", 2, 60), |group| group.tasks[0].cpu = 20), &["a", "b"]).join(&["c"]);
    let [finding] = &of_kind(&story.situation(), FindingKind::Imbalance)[..] else { panic!() };
    assert!(finding.remedy.text.contains("consent"), "{}", in_full(finding));
    let plan = plan(&story.cluster, &Options::default()).unwrap();
    assert!(plan.moves.is_empty() && !plan.unmet[0].offer.is_empty(), "{plan:?}");
}

#[test]
fn a_service_that_one_datacenter_or_node_would_take_down_is_named() {
    let in_two = |job: Job| Job { datacenters: vec!["dc1".into(), "dc2".into()], ..apart(job) };
    let members = |story: &mut Story, attribute: &str, nodes: [&str; 2]| {
        let mut job = over(attribute, service("ledger", 1, 100));
        story.run(job.clone(), &nodes[..1]);
        job.groups.push(Group { name: "second".into(), ..job.groups[0].clone() });
        let first = Alloc::clone(story.cluster.alloc(&"ledger-0".into()).unwrap());
        story.cluster.put_alloc(Alloc { id: "second".into(), group: "second".into(), node: nodes[1].into(), ..first });
        story.cluster.put_job(job);
    };
    let stories: [&dyn Fn(&mut Story); 6] = [
        &|s| _ = s.run(in_two(service("shop", 2, 100)), &["a", "b"]),
        &|s| _ = s.run(in_two(service("shop", 2, 100)), &["a", "d"]),
        &|s| _ = s.run(apart(service("anywhere", 2, 100)), &["a", "b"]),
        &|s| members(s, "${node.unique.id}", ["a", "a"]),
        &|s| members(s, "${node.unique.id}", ["a", "b"]),
        &|s| members(s, "${node.datacenter}", ["a", "b"]),
    ];
    let told = stories.map(|play| {
        let mut story = Story::even();
        play(story.node("d", |node| node.datacenter = "dc2".into()));
        format!("# {}", report(&story.situation()).findings.iter().map(in_full).join("\n"))
    });
    insta::assert_snapshot!(told.join("\n"));
}

#[test]
fn of_nodes_of_one_size_headroom_also_tries_the_one_with_the_largest_service() {
    let mut story = Story::of(&["a", "b", "c", "d"]);
    story.run(service("large", 1, 2500), &["a"]);
    story.run(service("small", 15, 400), &[&["b"; 7][..], &["c"; 4], &["d"; 4]].concat());
    let fragile = of_kind(&story.situation(), FindingKind::Headroom);
    assert_eq!(fragile.iter().map(|finding| &finding.nodes).collect_vec(), [&["a"]]);
}

#[test]
fn headroom_asks_for_the_size_of_the_version_that_would_be_placed() {
    let mut story = Story::of(&["a", "b"]);
    story.run(service("shop", 1, 256), &["a"]);
    let shop = JobKey::new("default", "shop");
    edit_job(&mut story.cluster, shop.clone(), |job| (job.version, job.groups[0].tasks[0].memory) = (1, 9000));
    story.cluster.put_deployment(Deployment { key: shop, job_version: Some(1), ..Deployment::default() });
    let remedy = of_kind(&story.situation(), FindingKind::Headroom).remove(0).remedy;
    assert!(remedy.text.contains(" and 9,000 MB"), "{}", remedy.text);
}

#[test]
fn an_idle_node_is_a_note_for_an_hour_and_then_a_warning() {
    let idle = played(|s| s.drain("d", OTHERS));
    let severity = |minutes: i64| {
        let later = Situation { now: Timestamp(idle.now.0 + minutes * 60_000), ..idle.clone() };
        of_kind(&later, FindingKind::IdleNode)[0].severity
    };
    assert_eq!([59, 60].map(severity), [Severity::Info, Severity::Warning]);
}

#[test]
fn usage_is_sampled_in_bounded_turns_and_a_suspect_stays_in_sight() {
    let (mut story, suspect) = (Story::of(&["a"]), Probe::Alloc("web-0".into()));
    story.run(service("web", 200, 10), &["a"; 200]);
    let reading = |cpu| Sample::Used { used: Used { cpu: Some(cpu), memory: None }, memory_total: None };
    let asked = |turn: i64, cpu| {
        let (now, readings) = (Timestamp(turn * 30_000), [(suspect.clone(), reading(cpu))].into_iter().collect());
        present(&Situation { now, readings, ..story.situation() }, |it| (it.findings().findings, it.probes()))
    };
    let turns = (0..5).map(|turn| asked(turn, 3_900)).collect_vec();
    assert!(turns.iter().all(|(findings, probes)| findings.is_empty() && probes.len() <= 49));
    assert_eq!(turns.iter().flat_map(|(_, probes)| probes).unique().count(), 201);
    for (findings, probes) in (0..5).map(|turn| asked(turn, 22_368)) {
        let told = "web.web[0] on a reports an impossible value: 22,368 MHz cannot be used on a host of 4,000 MHz.";
        assert_eq!((findings[0].message.as_str(), probes.contains(&suspect)), (told, true));
    }
}

#[test]
fn an_incomplete_picture_is_never_healthy_and_raises_no_alarm_about_room() {
    let stale = Situation { feed: Feed::Away { since: None, cause: String::new() }, ..played(|s| s) };
    let partial = played(|s| s.join(&["e"]).facts(|facts| facts.sight = Sight::Partial));
    let blind = played(|s| s.join(&["e"]).facts(|facts| facts.scheduler = None));
    let outcomes =
        [stale, partial, blind].map(|it| report(&it)).map(|it| (it.answer.tone, it.findings.len(), it.unchecked.len()));
    assert_eq!(outcomes, [(Tone::Unknown, 0, 0), (Tone::Unknown, 0, 1), (Tone::Unknown, 0, 1)]);
    let stacked = played(|s| s.run(service("db", 4, 10), &["a"; 4]).facts(|facts| facts.scheduler = None));
    assert_eq!(report(&stacked).answer.to_string(), "db is stacked on a.");
}

#[test]
fn a_job_that_is_out_of_sight_is_not_named() {
    let mut story = Story::of(&["a", "b", "c", "d"]);
    story.run(service("secret/hush", 16, 410), &[["a", "b", "c", "d"]; 4].concat()).replace("d", OTHERS, true);
    story.run(service("secret/stack", 3, 10), &["a"; 3]);
    block(&mut story, service("secret/wait", 1, 9000)).run(system("secret/agent", 9000), &[]);
    let told = |audience: &Audience| {
        let (situation, options) = (story.situation(), Options::default());
        serde_json::to_string(&Presenter::new(&situation, audience, &options).unwrap().findings()).unwrap()
    };
    let limited = told(&Audience { namespaces: Some(["default".to_owned()].into()), ..viewer() });
    assert!(told(&viewer()).contains("secret") && limited.contains("other work"), "{limited}");
    assert!(!limited.contains("secret"), "{limited}");
}

#[test]
fn a_name_stays_a_string_in_the_lines_for_a_job_file() {
    let job = with_group(service("web", 3, 10), |group| group.name = "a\"${b}%{c}\\\n".to_owned());
    let findings = of_kind(&Story::even().run(job, &["a"; 3]).situation(), FindingKind::Stacking);
    let first = findings[0].prevention[0].hcl.as_ref().unwrap().lines().next();
    assert_eq!(first, Some("group \"a\\\"$${b}%%{c}\\\\\u{fffd}\" {"));
}

//! Tests what all findings share: their text, their links to plans, incomplete data and hidden namespaces.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterSpec, eleven_of_twelve, service, system};
use plimsoll_cluster::model::{Algorithm, GroupFeature, Job, JobKind, PoolSettings, Visibility};
use plimsoll_engine::plan::{PlanOptions, propose};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, Presenter, options_from_query};
use plimsoll_shared::api::{FindingKind, Severity};
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::{OTHER_NODES, add_blocked_job, findings_of_kind, findings_report, render_finding, state_after};
use crate::job_builders::{pinned_to, spread_over, with_group};
use crate::scenario::{Scenario, ScenarioSteps};
use crate::viewer;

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
fn the_plan_that_a_finding_links_to_clears_it() {
    let mut cleared = 0;
    let options = PlanOptions { max_moves: 1_000, ..PlanOptions::default() };
    for spec in (0..40).map(ClusterSpec::unbalanced) {
        let before = region_state(spec.build());
        let fixable =
            findings_report(&before).findings.into_iter().filter(|finding| finding.severity == Severity::Warning);
        for finding in fixable.filter(|finding| finding.kind != FindingKind::Headroom) {
            let Some(link) = finding.remedy.links.first() else { continue };
            let PageRoute::Rebalance(query) = PageUrl::parse(&link.href).route else { panic!("{finding:?}") };
            let after = propose(before.analysis.as_ref().unwrap(), &options_from_query(&options, &query).unwrap())
                .unwrap()
                .after;
            let remaining = findings_of_kind(&region_state(after.cluster().clone()), finding.kind);
            let remaining = remaining
                .iter()
                .filter(|finding| finding.remedy.links.iter().any(|link| link.href.starts_with("/rebalance")));
            assert_eq!(remaining.map(render_finding).join("\n"), "", "{spec:?}");
            cleared += 1;
        }
    }
    assert!(cleared >= 25, "{cleared}");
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

//! Tests the finding about blocked jobs, and the remedies that it offers.

use itertools::Itertools;
use plimsoll_cluster::fixtures::service;
use plimsoll_cluster::model::{Job, NodeStatus};
use plimsoll_shared::api::FindingKind;

use super::{OTHER_NODES, add_blocked_job, findings_of_kind, render_finding, state_after};
use crate::job_builders::{pinned_to, with_distinct_hosts};
use crate::scenario::{Scenario, ScenarioSteps};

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
    let findings = cases.iter().flat_map(|steps| findings_of_kind(&state_after(*steps), FindingKind::Blocked));
    insta::assert_snapshot!(findings.map(|finding| render_finding(&finding)).join("\n"));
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

//! Tests the findings about system jobs: gaps, and the priority that would let a job preempt.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{service, system};
use plimsoll_cluster::model::Job;
use plimsoll_shared::api::FindingKind;

use super::findings_of_kind;
use crate::scenario::Scenario;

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
    let (hcl, remedy) = advised(&mut scenario, 500).unwrap();
    assert_eq!(hcl, "job \"agent\" {\n  priority = 80\n}\n\njob \"logs\" {\n  priority = 80\n}");
    assert!(remedy.ends_with("so first give logs priority 80."), "{remedy}");
    assert_eq!(advised(&mut scenario, 3000), None);
}

//! Tests the findings about services that depend on one node or one datacenter.

use itertools::Itertools;
use plimsoll_cluster::fixtures::service;
use plimsoll_cluster::model::{Alloc, Group, Job};
use plimsoll_shared::api::FindingKind;

use super::{findings_of_kind, findings_report, render_finding};
use crate::job_builders::{spread_over, with_distinct_hosts, with_group};
use crate::scenario::Scenario;

#[test]
fn a_service_that_depends_on_one_datacenter_or_node_is_reported() {
    let in_two_datacenters =
        |job: Job| Job { datacenters: vec!["dc1".into(), "dc2".into()], ..with_distinct_hosts(job) };
    let run_two_groups = |scenario: &mut Scenario, attribute: &str, nodes: [&str; 2]| {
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
        &|s| _ = s.run_job(in_two_datacenters(service("shop", 2, 100)), &["a", "b"]),
        &|s| _ = s.run_job(in_two_datacenters(service("shop", 2, 100)), &["a", "d"]),
        &|s| _ = s.run_job(with_distinct_hosts(service("anywhere", 2, 100)), &["a", "b"]),
        &|s| run_two_groups(s, "${node.unique.id}", ["a", "a"]),
        &|s| run_two_groups(s, "${node.unique.id}", ["a", "b"]),
        &|s| run_two_groups(s, "${node.datacenter}", ["a", "b"]),
    ];
    let rendered = cases.map(|steps| {
        let mut scenario = Scenario::balanced();
        steps(scenario.edit_node("d", |node| node.datacenter = "dc2".into()));
        format!("# {}", findings_report(&scenario.state()).findings.iter().map(render_finding).join("\n"))
    });
    insta::assert_snapshot!(rendered.join("\n"));
}

#[test]
fn names_are_escaped_in_suggested_hcl() {
    let job = with_group(service("web", 3, 10), |group| group.name = "a\"${b}%{c}\\\n".to_owned());
    let findings = findings_of_kind(&Scenario::balanced().run_job(job, &["a"; 3]).state(), FindingKind::Stacking);
    let first = findings[0].prevention[0].hcl.as_ref().unwrap().lines().next();
    assert_eq!(first, Some("group \"a\\\"$${b}%%{c}\\\\\u{fffd}\" {"));
}

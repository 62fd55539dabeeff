//! If these nodes are drained or lost, does their work fit elsewhere?

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::fit::Constraint;
use plimsoll_shared::fixtures::{cluster, deploy, eleven_of_twelve, node, service, situation, system};
use plimsoll_shared::model::*;
use plimsoll_shared::names::JobKey;
use plimsoll_shared::view::DrainReport;

use crate::plan::edit_job;
use crate::present;

fn drain(cluster: &Cluster, nodes: &[&str]) -> DrainReport {
    present(&situation(cluster.clone()), |it| it.drain(&nodes.iter().map(|name| name.to_string()).collect_vec()))
        .unwrap()
}

fn told(DrainReport { answer, fits, tight, allocations, warnings, .. }: DrainReport) -> String {
    let places = allocations.iter().map(|row| format!("{} → {}", row.label(), row.to.as_deref().unwrap_or("nowhere")));
    let lead = format!("{fits:?}, tight {tight}: {}. {}", answer.headline, answer.detail);
    [lead].into_iter().chain(places).chain(warnings).join("\n  ")
}

#[test]
fn each_answer_says_where_or_why_not() {
    let meddlings: &[fn(&mut Cluster)] = &[
        |_| {},
        |c| deploy(c, service("ballast", 2, 2500), &["b", "c"]),
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.constraints.push(Constraint::new("", "distinct_hosts", ""));
            });
        },
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.constraints.push(Constraint::new("a", "sounds_like", "b"));
            });
        },
        |c| edit_job(c, JobKey::new("default", "web"), |job| job.groups[0].traits = [Trait::StickyDisk].into()),
        |c| deploy(c, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]),
        |c| deploy(c, service("lone", 1, 100), &["a"]),
        |c| c.put_node(Node { draining: true, ..node("b") }),
        |c| c.put_node(Node { eligible: false, ..node("b") }),
        |c| c.remove_alloc(&"web-0".into()),
        |c| Arc::make_mut(&mut c.facts).sight = Sight::Partial,
    ];
    let answers = meddlings.iter().map(|meddle| {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", 3, 1300), &["a", "b", "c"]);
        deploy(&mut cluster, system("agent", 100), &["a", "b", "c"]);
        meddle(&mut cluster);
        told(drain(&cluster, &["a"]))
    });
    insta::assert_snapshot!(answers.format("\n").to_string());
}

#[test]
fn work_that_fits_in_only_one_way_is_found_and_called_tight() {
    let mut cluster =
        cluster([Node { total: Resources { memory: 8192, ..node("").total }, ..node("old") }, node("a"), node("b")]);
    deploy(&mut cluster, service("large", 2, 2048), &["old"; 2]);
    deploy(&mut cluster, service("small", 3, 1365), &["old"; 3]);
    let report = drain(&cluster, &["old"]);
    assert_eq!((report.fits, report.tight), (Some(true), true));
    assert_eq!(report.allocations.iter().map(|row| (&row.key.job, &row.to)).unique().count(), 2);
}

#[test]
fn nodes_are_named_one_by_one_or_in_a_list() {
    let cluster = eleven_of_twelve();
    assert_eq!(drain(&cluster, &["node-12, node-01", "node-01"]).nodes, ["node-01", "node-12"]);
    let refusal = present(&situation(cluster), |it| it.drain(&["node-01,node-13".into()])).unwrap_err();
    assert_eq!(refusal.headline, "There is no node named node-13");
}

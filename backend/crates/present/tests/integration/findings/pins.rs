//! Tests of the finding about jobs that are still pinned.

use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::PinMarker;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;

use super::{findings_report, render_finding};

#[test]
fn a_pin_that_no_run_attends_to_leads_the_report() {
    let mut job = service("web", 1, 100);
    let marker = PinMarker { run: "gone".into(), version: 0 };
    job.groups[0].constraints.push(PinMarker::constraint_with(&marker.to_string()));
    let mut pinned = cluster(["a", "b"].map(node));
    deploy(&mut pinned, job, &["a"]);
    let state = region_state(pinned);
    let report = findings_report(&RegionState { leftover_pins: state.unattended_pins(), ..state });
    assert_eq!(report.answer.headline, "web is still pinned");
    insta::assert_snapshot!(render_finding(&report.findings[0]), @r"
    leftover_pin, Critical: web is still pinned
      An interrupted start-first move has left a temporary version of web in place.
      A pinned job is tied to a few nodes, so it cannot grow or leave a failed node.
      Restore it with a token that may submit the job, or run the job's file again.
      plimsoll recover
    ");
}

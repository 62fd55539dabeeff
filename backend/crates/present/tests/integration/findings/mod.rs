//! Tests of the findings, one module for each topic, and the helpers that they share.

mod blocked;
mod failing;
mod gaps;
mod healthy;
mod hot_nodes;
mod imbalance;
mod nodes;
mod pins;
mod report;
mod stacking;

use itertools::Itertools;
use plimsoll_cluster::model::{Job, PendingEvaluation};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::{Finding, FindingKind, FindingsReport};

use crate::scenario::{Scenario, ScenarioSteps};
use crate::with_presenter;

/// The nodes of [`Scenario::balanced`] other than `d`, which is the one that the tests drain or reboot.
const OTHER_NODES: &[&str] = &["a", "b", "c"];

pub fn findings_report(state: &RegionState) -> FindingsReport {
    with_presenter(state, |presenter| presenter.findings())
}

/// The state of a balanced cluster after these steps.
fn state_after(steps: ScenarioSteps) -> RegionState {
    steps(&mut Scenario::balanced()).state()
}

fn findings_of_kind(state: &RegionState, kind: FindingKind) -> Vec<Finding> {
    findings_report(state).findings.into_iter().filter(|finding| finding.kind == kind).collect()
}

/// All the text of a finding, one part on each line.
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

fn add_blocked_job(scenario: &mut Scenario, job: Job) -> &mut Scenario {
    let id = job.key.to_string();
    scenario.cluster.evaluations.put(PendingEvaluation { id, key: job.key.clone(), blocked: true });
    scenario.run_job(job, &[])
}

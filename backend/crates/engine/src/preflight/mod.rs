//! The pre-flight: the checks before a run's first write, and a summary of what the run would change.

mod cluster;
mod health;
mod impact;
mod maintenance;
mod rehearsal;
mod token;

use plimsoll_cluster::acl::Token;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::HealthByGroup;
use plimsoll_shared::domain::{Method, Pace, Preflight, PreflightCheck, PreflightTopic, Status, SyncStatus};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

pub use self::health::groups_to_read;
use self::impact::RunImpact;
pub use self::maintenance::{MaintenanceInput, maintenance_preflight};
pub use self::rehearsal::{Rehearsals, jobs_to_rehearse};
use crate::plan::Approved;
use crate::run::Run;

/// How many nodes or jobs a check names.
const MAX_NAMES: usize = 3;

pub struct PreflightInput<'a> {
    /// The cluster state that was just read, and that the plan was approved against.
    pub analysis: &'a Analysis,
    /// The health of the groups returned by [`groups_to_read`].
    pub health: &'a HealthByGroup,
    pub reads_consul: bool,
    /// The rehearsals of the jobs returned by [`jobs_to_rehearse`].
    pub rehearsals: &'a Rehearsals,
    /// The status of the mirror that the plan was previewed on.
    pub sync_status: &'a SyncStatus,
    pub token: &'a Token,
    /// The namespace of the Variables that hold the lock and the journals.
    pub state_namespace: &'a str,
    /// Another run that is not over, if there is one.
    pub active_run: Option<&'a Run>,
    /// The paused run that this one should replace.
    pub replaces: Option<&'a RunId>,
    pub pace: Pace,
    pub now: Timestamp,
}

pub fn preflight(approved: &Approved, input: &PreflightInput) -> Preflight {
    let PreflightInput { analysis, token, state_namespace, pace, now, .. } = *input;
    let cluster = analysis.cluster();
    let impact = RunImpact::of(approved, analysis, pace);
    let checks = [
        vec![
            token::rights(token, &token::Writes::of(approved.plan()), cluster, state_namespace),
            token::expiry(token, &impact, now),
        ],
        vec![check_cluster_state(input), check_lock(input)],
        vec![cluster::drains(approved, cluster), cluster::deployments(approved)],
        cluster::moves(approved),
        health::checks(approved, input),
        rehearsal::checks(input.rehearsals),
        if approved.plan().uses(Method::StopFirst) { cluster::launches(cluster) } else { Vec::new() },
        cluster::nomad_versions(approved, cluster, token),
    ];
    let checks = checks.concat();
    Preflight {
        ready: checks.iter().all(|check| check.tone != Status::Bad),
        checks,
        touches: impact.describe(),
        stops: impact.stops,
        fences: impact.fences,
        versions: impact.versions,
    }
}

fn check(topic: PreflightTopic, tone: Status, text: impl Into<String>) -> PreflightCheck {
    PreflightCheck { topic, tone, text: text.into() }
}

/// Checks that the preview's data is current. Incomplete data is not checked here: plan approval already rejects it.
fn check_cluster_state(PreflightInput { analysis, sync_status, .. }: &PreflightInput) -> PreflightCheck {
    if let SyncStatus::Unreachable { cause, .. } = sync_status {
        let text = format!("The preview may be out of date: {cause}. Wait until Plimsoll has reconnected to Nomad.");
        return check(PreflightTopic::ClusterState, Status::Bad, text);
    }
    let nodes = text::count(analysis.cluster().nodes.len(), "node");
    check(PreflightTopic::ClusterState, Status::Good, format!("The complete cluster state was read just now: {nodes}."))
}

fn check_lock(PreflightInput { analysis, active_run, replaces, .. }: &PreflightInput) -> PreflightCheck {
    let Some(run @ Run { id, owner, .. }) = active_run else {
        let still_fenced = text::list(analysis.cluster().fenced_nodes().map(|node| &node.name), 5);
        if !still_fenced.is_empty() {
            return check(
                PreflightTopic::Lock,
                Status::Bad,
                format!("An earlier run has left {still_fenced} fenced. Run plimsoll recover."),
            );
        }
        return check(PreflightTopic::Lock, Status::Good, "No other run holds the lock.");
    };
    if run.is_paused() && *replaces == Some(id) {
        return check(
            PreflightTopic::Lock,
            Status::Warning,
            format!("The paused run {id} of {owner} ends when this one starts."),
        );
    }
    let advice = match run.is_paused() {
        true => "It is paused; resume it or stop it",
        false => "Wait for it to end; if its process has died, run plimsoll recover",
    };
    check(PreflightTopic::Lock, Status::Bad, format!("The run {id}, started by {owner}, holds the lock. {advice}."))
}

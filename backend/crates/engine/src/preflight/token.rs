//! Pre-flight checks of the Nomad token: whether it has the rights that a run needs, and lasts long enough.

use itertools::Itertools;
use plimsoll_cluster::acl::{AclRules, JOURNAL_CAPABILITIES, PolicyLevel, Token, TokenRights};
use plimsoll_cluster::model::{Cluster, VolumeKind};
use plimsoll_shared::domain::{Method, Plan, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{RunImpact, check};
use crate::run::MIN_TOKEN_LIFETIME;

/// The missing rights for stop-first moves and for the journal.
fn missing_to_operate(rules: &AclRules, plan: &Plan, state_namespace: &str) -> Vec<String> {
    let stops =
        namespaces(plan, Method::StopFirst).filter(|namespace| !rules.allow_in_namespace(namespace, "alloc-lifecycle"));
    let variables = JOURNAL_CAPABILITIES.iter().filter(|right| !rules.allow_on_journal(state_namespace, right));
    let variables = Some(text::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
    let fences =
        (plan.uses(Method::StopFirst) && !rules.allow_nodes(PolicyLevel::Write)).then(|| "node write".to_owned());
    fences
        .into_iter()
        .chain(stops.map(|namespace| format!("alloc-lifecycle in the namespace {namespace}")))
        .chain(
            variables.map(|rights| format!("{rights} on the Variables plimsoll/* in the namespace {state_namespace}")),
        )
        .collect()
}

/// The missing rights for start-first moves. Registering a job needs the right to mount the volumes
/// of all its groups.
fn missing_to_start_first(rules: &AclRules, plan: &Plan, cluster: &Cluster) -> Vec<String> {
    let submits = namespaces(plan, Method::StartFirst).filter(|namespace| !rules.allow_starting_first(namespace));
    let pinned =
        plan.moves.iter().filter(|planned| planned.method == Method::StartFirst).map(|planned| &planned.key).unique();
    let volumes = pinned.filter_map(|key| cluster.jobs.get(key)).flat_map(|job| {
        let volumes = job.groups.iter().flat_map(|group| &group.volumes);
        volumes.filter(|volume| !rules.allow_mounting(&job.key.namespace, volume)).map(|volume| match volume.kind {
            VolumeKind::Csi => format!("csi-mount-volume in the namespace {}, with plugin read", job.key.namespace),
            _ if volume.read_only => format!("mount-readonly on the host volume {}", volume.source),
            _ => format!("mount-readwrite on the host volume {}", volume.source),
        })
    });
    submits.map(|namespace| format!("submit-job in the namespace {namespace}")).chain(volumes).unique().collect()
}

fn namespaces(plan: &Plan, method: Method) -> impl Iterator<Item = &str> {
    plan.moves.iter().filter(move |planned| planned.method == method).map(|planned| &*planned.key.namespace).unique()
}

pub(super) fn rights(token: &Token, plan: &Plan, cluster: &Cluster, state_namespace: &str) -> PreflightCheck {
    let (to_operate, to_start_first) = match &token.rights {
        TokenRights::All => Default::default(),
        TokenRights::Granted(rules) => {
            (missing_to_operate(rules, plan, state_namespace), missing_to_start_first(rules, plan, cluster))
        }
        TokenRights::Unknown => {
            let text = format!(
                "The policies of {} cannot be read. If a right is missing, the run will halt when it needs it.",
                token.owner
            );
            return check(PreflightTopic::Rights, Status::Unknown, text);
        }
    };
    let policy = match (to_operate.is_empty(), to_start_first.is_empty()) {
        (true, true) => {
            let rights = [
                plan.uses(Method::StopFirst).then_some("fence nodes, stop these allocations"),
                plan.uses(Method::StartFirst).then_some("register these jobs, promote their canaries"),
            ];
            let text =
                format!("The token may {} and write the run's journal.", rights.into_iter().flatten().join(", "));
            return check(PreflightTopic::Rights, Status::Good, text);
        }
        (false, true) if plan.uses(Method::StopFirst) => "the policy in deploy/operate.policy.hcl",
        _ if plan.uses(Method::StopFirst) && !to_operate.is_empty() => {
            "the policies in deploy/operate.policy.hcl and deploy/start-first.policy.hcl"
        }
        _ => "the policy in deploy/start-first.policy.hcl",
    };
    let missing = [to_operate, to_start_first].concat().join("; ");
    let text = format!("{} is missing {missing}. Give it {policy}.", token.owner);
    check(PreflightTopic::Rights, Status::Bad, text::capitalised(&text))
}

pub(super) fn expiry(
    token: &Token,
    RunImpact { typical_duration, max_duration, .. }: &RunImpact,
    now: Timestamp,
) -> PreflightCheck {
    let (status, text) = match token.expires.map(|expires| expires.map(|at| at.since(now))) {
        None => (Status::Unknown, "Nomad does not say when the token expires.".to_owned()),
        Some(None) => (Status::Good, "The token does not expire.".to_owned()),
        Some(Some(left)) => {
            let (status, rest) = match left.saturating_sub(MIN_TOKEN_LIFETIME) {
                usable if usable < *typical_duration => {
                    (Status::Bad, "which is too soon for this run. Use a newer one")
                }
                usable if usable < *max_duration => (Status::Warning, "so a slow run would end early"),
                _ => (Status::Good, "well after the run"),
            };
            (status, format!("The token expires in {}, {rest}.", text::format_duration(left)))
        }
    };
    check(PreflightTopic::Expiry, status, text)
}

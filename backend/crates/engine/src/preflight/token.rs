//! Pre-flight checks of the Nomad token: whether it has the rights that a run needs, and lasts long enough.

use itertools::Itertools;
use plimsoll_cluster::acl::{AclRules, JOURNAL_CAPABILITIES, PolicyLevel, Token, TokenRights};
use plimsoll_cluster::model::{Cluster, VolumeKind};
use plimsoll_shared::domain::{Method, Plan, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{RunImpact, check};
use crate::run::MIN_TOKEN_LIFETIME;

/// The writes that a run or a maintenance makes, apart from its journal.
pub(super) struct Writes<'a> {
    /// The job of each move, with its method.
    pub moves: Vec<(&'a JobKey, Method)>,
    pub drains: bool,
}

impl<'a> Writes<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        Self { moves: plan.moves.iter().map(|planned| (&planned.key, planned.method)).collect(), drains: false }
    }

    fn jobs(&self, wanted: Method) -> impl Iterator<Item = &'a JobKey> {
        self.moves.iter().filter(move |(_, method)| *method == wanted).map(|(job, _)| *job).unique()
    }

    fn namespaces(&self, method: Method) -> impl Iterator<Item = &'a str> {
        self.jobs(method).map(|job| &*job.namespace).unique()
    }

    fn uses(&self, method: Method) -> bool {
        self.jobs(method).next().is_some()
    }

    fn changes_nodes(&self) -> bool {
        self.drains || self.uses(Method::StopFirst)
    }
}

/// The missing rights for stop-first moves, for drains and for the journal.
fn missing_to_operate(rules: &AclRules, writes: &Writes, state_namespace: &str) -> Vec<String> {
    let stops = writes
        .namespaces(Method::StopFirst)
        .filter(|namespace| !rules.allow_in_namespace(namespace, "alloc-lifecycle"));
    let variables = JOURNAL_CAPABILITIES.iter().filter(|right| !rules.allow_on_journal(state_namespace, right));
    let variables = Some(text::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
    let fences = (writes.changes_nodes() && !rules.allow_nodes(PolicyLevel::Write)).then(|| "node write".to_owned());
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
fn missing_to_start_first(rules: &AclRules, writes: &Writes, cluster: &Cluster) -> Vec<String> {
    let submits = writes.namespaces(Method::StartFirst).filter(|namespace| !rules.allow_starting_first(namespace));
    let volumes = writes.jobs(Method::StartFirst).filter_map(|key| cluster.jobs.get(key)).flat_map(|job| {
        let volumes = job.groups.iter().flat_map(|group| &group.volumes);
        volumes.filter(|volume| !rules.allow_mounting(&job.key.namespace, volume)).map(|volume| match volume.kind {
            VolumeKind::Csi => format!("csi-mount-volume in the namespace {}, with plugin read", job.key.namespace),
            _ if volume.read_only => format!("mount-readonly on the host volume {}", volume.source),
            _ => format!("mount-readwrite on the host volume {}", volume.source),
        })
    });
    submits.map(|namespace| format!("submit-job in the namespace {namespace}")).chain(volumes).unique().collect()
}

pub(super) fn rights(token: &Token, writes: &Writes, cluster: &Cluster, state_namespace: &str) -> PreflightCheck {
    let (to_operate, to_start_first) = match &token.rights {
        TokenRights::All => Default::default(),
        TokenRights::Granted(rules) => {
            (missing_to_operate(rules, writes, state_namespace), missing_to_start_first(rules, writes, cluster))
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
                writes.drains.then_some("drain nodes"),
                writes.uses(Method::StopFirst).then_some("fence nodes, stop these allocations"),
                writes.uses(Method::StartFirst).then_some("register these jobs, promote their canaries"),
            ];
            let text =
                format!("The token may {} and write the run's journal.", rights.into_iter().flatten().join(", "));
            return check(PreflightTopic::Rights, Status::Good, text);
        }
        (false, true) if writes.changes_nodes() => "the policy in deploy/operate.policy.hcl",
        _ if writes.changes_nodes() && !to_operate.is_empty() => {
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

//! Pre-flight checks of the Nomad token: whether it has the rights that a run needs, and lasts long enough.

use itertools::Itertools;
use plimsoll_cluster::acl::{AclRules, JOURNAL_CAPABILITIES, PolicyLevel, Token, TokenRights};
use plimsoll_shared::domain::{Plan, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{RunImpact, check};
use crate::run::MIN_TOKEN_LIFETIME;

fn missing_rights(rules: &AclRules, plan: &Plan, state_namespace: &str) -> Vec<String> {
    let namespaces = plan.moves.iter().map(|planned| &*planned.key.namespace).unique();
    let stops = namespaces.filter(|namespace| !rules.allow_in_namespace(namespace, "alloc-lifecycle"));
    let variables = JOURNAL_CAPABILITIES.iter().filter(|right| !rules.allow_on_journal(state_namespace, right));
    let variables = Some(text::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
    let fences = (!rules.allow_nodes(PolicyLevel::Write)).then(|| "node write".to_owned());
    fences
        .into_iter()
        .chain(stops.map(|namespace| format!("alloc-lifecycle in the namespace {namespace}")))
        .chain(
            variables.map(|rights| format!("{rights} on the Variables plimsoll/* in the namespace {state_namespace}")),
        )
        .collect()
}

pub(super) fn rights(token: &Token, plan: &Plan, state_namespace: &str) -> PreflightCheck {
    let missing = match &token.rights {
        TokenRights::All => Vec::new(),
        TokenRights::Granted(rules) => missing_rights(rules, plan, state_namespace),
        TokenRights::Unknown => {
            let text = format!(
                "The policies of {} cannot be read. If a right is missing, the run will halt when it needs it.",
                token.owner
            );
            return check(PreflightTopic::Rights, Status::Unknown, text);
        }
    };
    if missing.is_empty() {
        return check(
            PreflightTopic::Rights,
            Status::Good,
            "The token may fence nodes, stop these allocations and write the run's journal.",
        );
    }
    let missing = missing.join("; ");
    let text = format!("{} is missing {missing}. Give it the policy in deploy/operate.policy.hcl.", token.owner);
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

//! Pre-flight checks of the Nomad token: whether it has the rights that a run needs, and lasts long enough.

use itertools::Itertools;
use plimsoll_cluster::acl::{Grants, JOURNAL_KEEPING, Level, Rights, Token};
use plimsoll_shared::domain::{Check, Plan, Tone, Topic};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{Footprint, check};
use crate::run::TOKEN_MARGIN;

fn lacks(grants: &Grants, plan: &Plan, state: &str) -> Vec<String> {
    let namespaces = plan.moves.iter().map(|planned| &*planned.key.namespace).unique();
    let stops = namespaces.filter(|namespace| !grants.allow_in(namespace, "alloc-lifecycle"));
    let variables = JOURNAL_KEEPING.iter().filter(|right| !grants.allow_on_journal(state, right));
    let variables = Some(text::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
    let fences = (!grants.allow_nodes(Level::Write)).then(|| "node write".to_owned());
    fences
        .into_iter()
        .chain(stops.map(|namespace| format!("alloc-lifecycle in the namespace {namespace}")))
        .chain(variables.map(|rights| format!("{rights} on the Variables plimsoll/* in the namespace {state}")))
        .collect()
}

pub(super) fn rights(token: &Token, plan: &Plan, state_namespace: &str) -> Check {
    let lacks = match &token.rights {
        Rights::All => Vec::new(),
        Rights::Granted(grants) => lacks(grants, plan, state_namespace),
        Rights::Unknown => {
            let text = format!(
                "The policies of {} cannot be read. If a right is missing, the run will halt when it needs it.",
                token.holder
            );
            return check(Topic::Rights, Tone::Unknown, text);
        }
    };
    if lacks.is_empty() {
        return check(
            Topic::Rights,
            Tone::Good,
            "The token may fence nodes, stop these allocations and write the run's journal.",
        );
    }
    let text = format!("{} lacks {}. Give it deploy/operate.policy.hcl.", token.holder, lacks.join("; "));
    check(Topic::Rights, Tone::Bad, text::capitalised(&text))
}

pub(super) fn expiry(token: &Token, Footprint { usual, longest, .. }: &Footprint, now: Timestamp) -> Check {
    let (tone, text) = match token.expires.map(|expires| expires.map(|at| at.since(now))) {
        None => (Tone::Unknown, "Nomad does not say when the token expires.".to_owned()),
        Some(None) => (Tone::Good, "The token does not expire.".to_owned()),
        Some(Some(left)) => {
            let (tone, rest) = match left.saturating_sub(TOKEN_MARGIN) {
                usable if usable < *usual => (Tone::Bad, "which is too soon for this run. Use a newer one"),
                usable if usable < *longest => (Tone::Warning, "so a slow run would end early"),
                _ => (Tone::Good, "well after the run"),
            };
            (tone, format!("The token expires in {}, {rest}.", text::span(left)))
        }
    };
    check(Topic::Expiry, tone, text)
}

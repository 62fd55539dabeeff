//! May the token do all that a run does, and for long enough?

use std::fmt;

use itertools::Itertools;

use super::{Footprint, check};
use crate::rights::{Grants, JOURNAL_KEEPING, Level};
use crate::run::TOKEN_MARGIN;
use crate::time::Timestamp;
use crate::view::{Check, Plan, Tone, Topic};
use crate::words;

#[derive(Clone, Debug, Default)]
pub struct Token {
    pub holder: Holder,
    pub rights: Rights,
    /// The outer one is unset where Nomad does not tell, as for a workload identity.
    pub expires: Option<Option<Timestamp>>,
}

#[derive(Clone, Debug, Default)]
pub enum Rights {
    /// ACLs are off, or it is a management token.
    All,
    Granted(Grants),
    /// Its policies cannot be read.
    #[default]
    Unknown,
}

/// Whose token it is, as a message names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holder {
    #[default]
    Process,
    /// Somebody who has signed in with it.
    Caller,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Process { "NOMAD_TOKEN" } else { "your token" })
    }
}

fn lacks(grants: &Grants, plan: &Plan, state: &str) -> Vec<String> {
    let namespaces = plan.moves.iter().map(|planned| &*planned.key.namespace).unique();
    let stops = namespaces.filter(|namespace| !grants.allow_in(namespace, "alloc-lifecycle"));
    let variables = JOURNAL_KEEPING.iter().filter(|right| !grants.allow_on_journal(state, right));
    let variables = Some(words::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
    let fences = (!grants.allow_nodes(Level::Write)).then(|| "node write".to_owned());
    fences
        .into_iter()
        .chain(stops.map(|namespace| format!("alloc-lifecycle in the namespace {namespace}")))
        .chain(variables.map(|rights| format!("{rights} on the Variables plimsoll/* in the namespace {state}")))
        .collect()
}

impl Token {
    pub(super) fn rights(&self, plan: &Plan, state_namespace: &str) -> Check {
        let lacks = match &self.rights {
            Rights::All => Vec::new(),
            Rights::Granted(grants) => lacks(grants, plan, state_namespace),
            Rights::Unknown => {
                let text = format!(
                    "The policies of {} cannot be read. A write that it lacks the right for halts the run.",
                    self.holder
                );
                return check(Topic::Rights, Tone::Unknown, text);
            }
        };
        if lacks.is_empty() {
            return check(Topic::Rights, Tone::Good, "The token may fence nodes, stop these and keep a journal.");
        }
        let text = format!("{} lacks {}. Give it deploy/operate.policy.hcl.", self.holder, lacks.join("; "));
        check(Topic::Rights, Tone::Bad, words::capitalised(&text))
    }

    /// True unless it is known to allow no write at all.
    pub fn may_operate(&self) -> bool {
        !matches!(&self.rights, Rights::Granted(grants) if !grants.allow_some_write())
    }

    /// True unless it is known not to.
    pub(super) fn may_evaluate(&self, namespace: &str) -> bool {
        let Rights::Granted(grants) = &self.rights else { return true };
        grants.allow_evaluating(namespace)
    }

    /// Whether it may change the scheduler's settings. True unless it is known not to.
    pub fn may_configure(&self) -> bool {
        !matches!(&self.rights, Rights::Granted(grants) if !grants.allow_operator(Level::Write))
    }

    pub(super) fn expiry(&self, Footprint { usual, longest, .. }: &Footprint, now: Timestamp) -> Check {
        let (tone, text) = match self.expires.map(|expires| expires.map(|at| at.since(now))) {
            None => (Tone::Unknown, "Nomad does not say when the token expires.".to_owned()),
            Some(None) => (Tone::Good, "The token does not expire.".to_owned()),
            Some(Some(left)) => {
                let (tone, rest) = match left.saturating_sub(TOKEN_MARGIN) {
                    usable if usable < *usual => (Tone::Bad, "which is too soon for this run. Use a newer one"),
                    usable if usable < *longest => (Tone::Warning, "so a slow run would end early"),
                    _ => (Tone::Good, "well after the run"),
                };
                (tone, format!("The token expires in {}, {rest}.", words::span(left)))
            }
        };
        check(Topic::Expiry, tone, text)
    }
}

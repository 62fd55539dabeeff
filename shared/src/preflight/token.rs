//! May the token do all that a run does, and for long enough?

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Footprint, check};
use crate::run::TOKEN_MARGIN;
use crate::time::Timestamp;
use crate::view::{Check, Plan, Tone, Topic};
use crate::words;

/// One path of each kind that a run writes to.
const PATHS: [&str; 4] = ["plimsoll/lock", "plimsoll/runs/0", "plimsoll/sheets/0/0", "plimsoll/orders/0"];
const DENY: &str = "deny";

#[derive(Clone, Debug, Default)]
pub struct Token {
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

/// The rules of all of a token's policies. Those with one pattern add up.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    namespaces: Rules,
    /// By namespace and path.
    variables: Rules,
    /// Each has the words `read`, `write` and `deny`.
    node: BTreeSet<String>,
    operator: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
struct Rules(BTreeMap<String, BTreeSet<String>>);

impl Grants {
    pub fn add_namespace(&mut self, pattern: &str, capabilities: impl IntoIterator<Item = String>) {
        self.namespaces.0.entry(pattern.to_owned()).or_default().extend(capabilities);
    }

    pub fn add_variables(&mut self, namespace: &str, path: &str, capabilities: impl IntoIterator<Item = String>) {
        self.variables.0.entry(format!("{namespace}\0{path}")).or_default().extend(capabilities);
    }

    pub fn add_node(&mut self, policy: String) {
        self.node.insert(policy);
    }

    pub fn add_operator(&mut self, policy: String) {
        self.operator.insert(policy);
    }

    fn lacks(&self, plan: &Plan, state: &str) -> Vec<String> {
        let namespaces = plan.moves.iter().map(|planned| &*planned.key.namespace).unique();
        let stops = namespaces.filter(|namespace| !self.namespaces.allow(namespace, "alloc-lifecycle"));
        let variables = ["list", "read", "write", "destroy"].into_iter();
        let variables = variables
            .filter(|right| !PATHS.iter().all(|path| self.variables.allow(&format!("{state}\0{path}"), right)));
        let variables = Some(words::list(variables, usize::MAX)).filter(|rights| !rights.is_empty());
        let fences = (!writes(&self.node)).then(|| "node write".to_owned());
        fences
            .into_iter()
            .chain(stops.map(|namespace| format!("alloc-lifecycle in the namespace {namespace}")))
            .chain(variables.map(|rights| format!("{rights} on the Variables plimsoll/* in the namespace {state}")))
            .collect()
    }
}

fn writes(policies: &BTreeSet<String>) -> bool {
    policies.contains("write") && !policies.contains(DENY)
}

impl Rules {
    /// Only one rule counts: that with the very name, or else the pattern that leaves least to its stars.
    fn allow(&self, name: &str, capability: &str) -> bool {
        let matching = self.0.iter().filter(|(pattern, _)| matches(pattern, name));
        let closest = || matching.max_by_key(|(pattern, _)| pattern.replace('*', "").len()).map(|(_, rule)| rule);
        self.0.get(name).or_else(closest).is_some_and(|rule| rule.contains(capability) && !rule.contains(DENY))
    }
}

/// A star stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

impl Token {
    pub(super) fn rights(&self, plan: &Plan, state_namespace: &str) -> Check {
        let lacks = match &self.rights {
            Rights::All => Vec::new(),
            Rights::Granted(grants) => grants.lacks(plan, state_namespace),
            Rights::Unknown => {
                let text =
                    "The policies of NOMAD_TOKEN cannot be read. A write that it lacks the right for halts the run.";
                return check(Topic::Rights, Tone::Unknown, text);
            }
        };
        if lacks.is_empty() {
            return check(Topic::Rights, Tone::Good, "The token may fence nodes, stop these and keep a journal.");
        }
        let text = format!("NOMAD_TOKEN lacks {}. Give it deploy/operate.policy.hcl.", lacks.join("; "));
        check(Topic::Rights, Tone::Bad, text)
    }

    /// True unless it is known not to.
    pub(super) fn may_evaluate(&self, namespace: &str) -> bool {
        let Rights::Granted(grants) = &self.rights else { return true };
        ["evaluate-job", "submit-job"].iter().any(|right| grants.namespaces.allow(namespace, right))
    }

    /// Whether it may change the scheduler's settings. True unless it is known not to.
    pub fn may_configure(&self) -> bool {
        !matches!(&self.rights, Rights::Granted(grants) if !writes(&grants.operator))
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

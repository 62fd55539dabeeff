//! Works out what a token's ACL policies allow, and writes the policy that would add what is missing.

mod token;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use plimsoll_shared::text::hcl_string;

pub use self::token::{Holder, Rights, Token};
use crate::fit::glob;

/// An example of each kind of Variable path that a run writes to.
const PATHS: [&str; 4] = ["plimsoll/lock", "plimsoll/runs/0", "plimsoll/sheets/0/0", "plimsoll/orders/0"];
/// The path of the Variable that lists the revoked sign-ins.
pub const SIGN_OUTS: &str = "plimsoll/sign-outs";
pub const JOURNAL_KEEPING: &[&str] = &["list", "read", "write", "destroy"];
const DENY: &str = "deny";

/// A permission that Plimsoll needs and that an ACL policy can grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// These capabilities in every namespace.
    Jobs(&'static [&'static str]),
    /// These capabilities on the Variables under `plimsoll/`, in the state namespace.
    Journal(&'static [&'static str]),
    /// Read and write access to the Variable at [`SIGN_OUTS_PATH`].
    SignOuts,
    Node(Level),
    Operator(Level),
    Pools,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read,
    Write,
}

impl Level {
    fn word(self) -> &'static str {
        if self == Self::Read { "read" } else { "write" }
    }
}

/// The merged rules of all of a token's policies. Rules with the same pattern are combined.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    namespaces: Rules,
    /// The rules for Variables. Each key is a namespace and a path, joined by a NUL.
    variables: Rules,
    /// The `policy` values of the `node` blocks: any of `read`, `write` and `deny`. `operator` is the same.
    node: BTreeSet<String>,
    operator: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
struct Rules(BTreeMap<String, BTreeSet<String>>);

impl Rules {
    /// Returns the one rule that applies to a name: an exact match, or else the matching glob with the most literal
    /// characters.
    fn closest(&self, name: &str) -> Option<&BTreeSet<String>> {
        let matching = self.0.iter().filter(|(pattern, _)| glob(pattern, name));
        self.0.get(name).or_else(|| Some(matching.max_by_key(|(pattern, _)| pattern.replace('*', "").len())?.1))
    }

    fn allow(&self, name: &str, capability: &str) -> bool {
        self.closest(name).is_some_and(|rule| rule.contains(capability) && !rule.contains(DENY))
    }
}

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

    pub fn allow_in(&self, namespace: &str, capability: &str) -> bool {
        self.namespaces.allow(namespace, capability)
    }

    pub fn allow_on_journal(&self, state: &str, capability: &str) -> bool {
        PATHS.iter().all(|path| self.variables.allow(&format!("{state}\0{path}"), capability))
    }

    pub fn allow_nodes(&self, level: Level) -> bool {
        reaches(&self.node, level)
    }

    pub fn allow_operator(&self, level: Level) -> bool {
        reaches(&self.operator, level)
    }

    /// Whether the rules grant a permission. Returns `None` for node pools, because their rules are not kept.
    pub fn allow(&self, right: Right, state: &str) -> Option<bool> {
        Some(match right {
            Right::Jobs(["evaluate-job"]) => self.patterns().all(|name| self.allow_evaluating(name)),
            Right::Jobs(wanted) => self.patterns().all(|name| wanted.iter().all(|it| self.allow_in(name, it))),
            Right::Journal(wanted) => wanted.iter().all(|it| self.allow_on_journal(state, it)),
            Right::SignOuts => {
                ["read", "write"].iter().all(|it| self.variables.allow(&format!("{state}\0{SIGN_OUTS}"), it))
            }
            Right::Node(level) => self.allow_nodes(level),
            Right::Operator(level) => self.allow_operator(level),
            Right::Pools => return None,
        })
    }

    pub fn allow_evaluating(&self, namespace: &str) -> bool {
        ["evaluate-job", "submit-job"].iter().any(|right| self.allow_in(namespace, right))
    }

    /// Whether the rules allow any of the writes that Plimsoll can make.
    pub fn allow_some_write(&self) -> bool {
        // Evaluating a job needs the lock Variable, as a run does.
        let has_variables = self.variables.0.values().any(|rule| rule.contains("write"));
        self.allow_nodes(Level::Write)
            || self.allow_operator(Level::Write)
            || (has_variables && self.patterns().any(|name| self.allow_evaluating(name)))
    }

    /// Lists the policy blocks that say `deny`. No additional policy can override them.
    pub fn denials(&self) -> Vec<String> {
        let namespaces = self.namespaces.0.iter().map(|(name, rule)| (format!("namespace {}", hcl_string(name)), rule));
        let blocks = namespaces.chain([("node".to_owned(), &self.node), ("operator".to_owned(), &self.operator)]);
        blocks.filter(|(_, rule)| rule.contains(DENY)).map(|(block, _)| block).collect()
    }

    /// Returns the HCL of a policy that grants the permissions when it is added to these rules.
    ///
    /// A named namespace block overrides `*`. So each existing block gets its own lines, and a new block repeats the
    /// capabilities of the block that it overrides.
    pub fn supplement(&self, rights: &[Right], state: &str) -> String {
        let all = |pick: fn(&Right) -> &[&'static str]| rights.iter().flat_map(pick).copied().unique().collect_vec();
        let of_jobs = all(|right| if let Right::Jobs(wanted) = right { wanted } else { &[] });
        let of_journal = all(|right| if let Right::Journal(wanted) = right { wanted } else { &[] });

        let names: BTreeSet<_> = self.patterns().chain((!of_journal.is_empty()).then_some(state)).collect();
        let namespaces = names.into_iter().filter_map(|name| {
            let own = self.namespaces.0.get(name);
            let hidden = self.namespaces.closest(name).filter(|_| own.is_none()).into_iter().flatten();
            let lacking = of_jobs.iter().copied().filter(|it| own.is_none_or(|own| !own.contains(*it)));
            let capabilities = hidden.map(String::as_str).chain(lacking).unique().collect_vec();
            let variables = (name == state && !of_journal.is_empty())
                .then(|| block("variables", &block("path \"plimsoll/*\"", &listing(&of_journal))));
            let lines = (!capabilities.is_empty()).then(|| listing(&capabilities)).into_iter().chain(variables);
            Some(lines.format("\n").to_string())
                .filter(|lines| !lines.is_empty())
                .map(|lines| block(&format!("namespace {}", hcl_string(name)), &lines))
        });
        let plain = rights.iter().filter_map(|right| match *right {
            Right::Node(level) => Some(("node", level)),
            Right::Operator(level) => Some(("operator", level)),
            Right::Pools => Some(("node_pool \"*\"", Level::Read)),
            Right::Jobs(_) | Right::Journal(_) | Right::SignOuts => None,
        });
        let plain = plain.into_grouping_map().max().into_iter().sorted();
        namespaces.chain(plain.map(|(head, level)| block(head, &format!("policy = \"{}\"", level.word())))).join("\n\n")
    }

    /// Returns the patterns of the `namespace` blocks, and `*`.
    fn patterns(&self) -> impl Iterator<Item = &str> {
        self.namespaces.0.keys().map(String::as_str).chain(["*"]).unique()
    }
}

fn reaches(policies: &BTreeSet<String>, level: Level) -> bool {
    !policies.contains(DENY) && [level, Level::Write].iter().any(|level| policies.contains(level.word()))
}

fn block(head: &str, body: &str) -> String {
    format!("{head} {{\n{}}}", body.lines().map(|line| format!("  {line}\n")).join(""))
}

fn listing(capabilities: &[&str]) -> String {
    format!("capabilities = [{}]", capabilities.iter().map(|it| hcl_string(it)).join(", "))
}

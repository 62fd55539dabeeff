//! Works out what a token's ACL policies allow, and writes the policy that would add what is missing.

mod token;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use plimsoll_shared::text::hcl_string;

pub use self::token::{Token, TokenOwner, TokenRights};
use crate::fit::glob_matches;

/// An example of each kind of Variable path that a run writes to.
const JOURNAL_PATHS: [&str; 4] = ["plimsoll/lock", "plimsoll/runs/0", "plimsoll/sheets/0/0", "plimsoll/orders/0"];
/// The path of the Variable that lists the revoked sign-ins.
pub const SIGN_OUTS_PATH: &str = "plimsoll/sign-outs";
pub const JOURNAL_CAPABILITIES: &[&str] = &["list", "read", "write", "destroy"];
const DENY: &str = "deny";

/// A permission that Plimsoll needs and that an ACL policy can grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AclPermission {
    /// These capabilities in every namespace.
    Jobs(&'static [&'static str]),
    /// These capabilities on the Variables under `plimsoll/`, in the state namespace.
    Journal(&'static [&'static str]),
    /// Read and write access to the Variable at [`SIGN_OUTS_PATH`].
    SignOuts,
    Node(PolicyLevel),
    Operator(PolicyLevel),
    Pools,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PolicyLevel {
    Read,
    Write,
}

impl PolicyLevel {
    fn as_str(self) -> &'static str {
        if self == Self::Read { "read" } else { "write" }
    }
}

/// The merged rules of all of a token's policies. Rules with the same pattern are combined.
#[derive(Clone, Debug, Default)]
pub struct AclRules {
    namespaces: GlobRules,
    /// The rules for Variables. Each key is a namespace and a path, joined by a NUL.
    variables: GlobRules,
    /// The `policy` values of the `node` blocks: any of `read`, `write` and `deny`. `operator` is the same.
    node: BTreeSet<String>,
    operator: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
struct GlobRules(BTreeMap<String, BTreeSet<String>>);

impl GlobRules {
    /// Returns the one rule that applies to a name: an exact match, or else the matching glob with the most literal
    /// characters.
    fn closest_match(&self, name: &str) -> Option<&BTreeSet<String>> {
        let matching = self.0.iter().filter(|(pattern, _)| glob_matches(pattern, name));
        self.0.get(name).or_else(|| Some(matching.max_by_key(|(pattern, _)| pattern.replace('*', "").len())?.1))
    }

    fn allow(&self, name: &str, capability: &str) -> bool {
        self.closest_match(name).is_some_and(|rule| rule.contains(capability) && !rule.contains(DENY))
    }
}

impl AclRules {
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

    pub fn allow_in_namespace(&self, namespace: &str, capability: &str) -> bool {
        self.namespaces.allow(namespace, capability)
    }

    pub fn allow_on_journal(&self, state: &str, capability: &str) -> bool {
        JOURNAL_PATHS.iter().all(|path| self.variables.allow(&format!("{state}\0{path}"), capability))
    }

    pub fn allow_nodes(&self, level: PolicyLevel) -> bool {
        grants_level(&self.node, level)
    }

    pub fn allow_operator(&self, level: PolicyLevel) -> bool {
        grants_level(&self.operator, level)
    }

    /// Whether the rules grant a permission. Returns `None` for node pools, because their rules are not kept.
    pub fn allow(&self, right: AclPermission, state: &str) -> Option<bool> {
        Some(match right {
            AclPermission::Jobs(["evaluate-job"]) => self.namespace_patterns().all(|name| self.allow_evaluating(name)),
            AclPermission::Jobs(wanted) => {
                self.namespace_patterns().all(|name| wanted.iter().all(|it| self.allow_in_namespace(name, it)))
            }
            AclPermission::Journal(wanted) => wanted.iter().all(|it| self.allow_on_journal(state, it)),
            AclPermission::SignOuts => {
                ["read", "write"].iter().all(|it| self.variables.allow(&format!("{state}\0{SIGN_OUTS_PATH}"), it))
            }
            AclPermission::Node(level) => self.allow_nodes(level),
            AclPermission::Operator(level) => self.allow_operator(level),
            AclPermission::Pools => return None,
        })
    }

    pub fn allow_evaluating(&self, namespace: &str) -> bool {
        ["evaluate-job", "submit-job"].iter().any(|right| self.allow_in_namespace(namespace, right))
    }

    /// Whether the rules allow any of the writes that Plimsoll can make.
    pub fn allow_any_write(&self) -> bool {
        // Evaluating a job needs the lock Variable, as a run does.
        let has_variables = self.variables.0.values().any(|rule| rule.contains("write"));
        self.allow_nodes(PolicyLevel::Write)
            || self.allow_operator(PolicyLevel::Write)
            || (has_variables && self.namespace_patterns().any(|name| self.allow_evaluating(name)))
    }

    /// Lists the policy blocks that say `deny`. No additional policy can override them.
    pub fn deny_blocks(&self) -> Vec<String> {
        let namespaces = self.namespaces.0.iter().map(|(name, rule)| (format!("namespace {}", hcl_string(name)), rule));
        let blocks = namespaces.chain([("node".to_owned(), &self.node), ("operator".to_owned(), &self.operator)]);
        blocks.filter(|(_, rule)| rule.contains(DENY)).map(|(block, _)| block).collect()
    }

    /// Returns the HCL of a policy that grants the permissions when it is added to these rules.
    ///
    /// A named namespace block overrides `*`. So each existing block gets its own lines, and a new block repeats the
    /// capabilities of the block that it overrides.
    pub fn missing_policy(&self, rights: &[AclPermission], state: &str) -> String {
        let all =
            |pick: fn(&AclPermission) -> &[&'static str]| rights.iter().flat_map(pick).copied().unique().collect_vec();
        let of_jobs = all(|right| if let AclPermission::Jobs(wanted) = right { wanted } else { &[] });
        let of_journal = all(|right| if let AclPermission::Journal(wanted) = right { wanted } else { &[] });

        let names: BTreeSet<_> = self.namespace_patterns().chain((!of_journal.is_empty()).then_some(state)).collect();
        let namespaces = names.into_iter().filter_map(|name| {
            let own = self.namespaces.0.get(name);
            let hidden = self.namespaces.closest_match(name).filter(|_| own.is_none()).into_iter().flatten();
            let lacking = of_jobs.iter().copied().filter(|it| own.is_none_or(|own| !own.contains(*it)));
            let capabilities = hidden.map(String::as_str).chain(lacking).unique().collect_vec();
            let variables = (name == state && !of_journal.is_empty())
                .then(|| hcl_block("variables", &hcl_block("path \"plimsoll/*\"", &capabilities_line(&of_journal))));
            let lines =
                (!capabilities.is_empty()).then(|| capabilities_line(&capabilities)).into_iter().chain(variables);
            Some(lines.format("\n").to_string())
                .filter(|lines| !lines.is_empty())
                .map(|lines| hcl_block(&format!("namespace {}", hcl_string(name)), &lines))
        });
        let plain = rights.iter().filter_map(|right| match *right {
            AclPermission::Node(level) => Some(("node", level)),
            AclPermission::Operator(level) => Some(("operator", level)),
            AclPermission::Pools => Some(("node_pool \"*\"", PolicyLevel::Read)),
            AclPermission::Jobs(_) | AclPermission::Journal(_) | AclPermission::SignOuts => None,
        });
        let plain = plain.into_grouping_map().max().into_iter().sorted();
        namespaces
            .chain(plain.map(|(head, level)| hcl_block(head, &format!("policy = \"{}\"", level.as_str()))))
            .join("\n\n")
    }

    /// Returns the patterns of the `namespace` blocks, and `*`.
    fn namespace_patterns(&self) -> impl Iterator<Item = &str> {
        self.namespaces.0.keys().map(String::as_str).chain(["*"]).unique()
    }
}

fn grants_level(policies: &BTreeSet<String>, level: PolicyLevel) -> bool {
    !policies.contains(DENY) && [level, PolicyLevel::Write].iter().any(|level| policies.contains(level.as_str()))
}

fn hcl_block(head: &str, body: &str) -> String {
    format!("{head} {{\n{}}}", body.lines().map(|line| format!("  {line}\n")).join(""))
}

fn capabilities_line(capabilities: &[&str]) -> String {
    format!("capabilities = [{}]", capabilities.iter().map(|it| hcl_string(it)).join(", "))
}

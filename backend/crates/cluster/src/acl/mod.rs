//! Works out what a token's ACL policies allow, and writes the policy that would add what is missing.

mod token;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use plimsoll_shared::text::hcl_string;

pub use self::token::{Token, TokenOwner, TokenRights};
use crate::fit::glob_matches;
use crate::model::{VolumeKind, VolumeRequest};

/// An example of each kind of Variable path that a run writes to.
const JOURNAL_PATHS: [&str; 4] = ["plimsoll/lock", "plimsoll/runs/0", "plimsoll/sheets/0/0", "plimsoll/orders/0"];
/// The path of the Variable that lists the revoked sign-ins.
pub const SIGN_OUTS_PATH: &str = "plimsoll/sign-outs";
/// The start of the paths of the Variables that record what each webhook has been told.
pub const NOTIFICATIONS_PATH: &str = "plimsoll/notifications";
pub const JOURNAL_CAPABILITIES: &[&str] = &["list", "read", "write", "destroy"];
/// What a start-first move needs in place of `submit-job`, from Nomad 1.11.2.
const START_FIRST_CAPABILITIES: &[&str] = &["plan-job", "register-job", "pause-deployment", "promote-deployment"];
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
    /// Read and write access to the Variables under [`NOTIFICATIONS_PATH`].
    Notifications,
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
    /// The `policy` values of the `node` blocks: any of `read`, `write` and `deny`.
    node: BTreeSet<String>,
    host_volumes: GlobRules,
    /// The `policy` values of the `plugin` blocks.
    plugin: BTreeSet<String>,
    /// The `policy` values of the `operator` blocks.
    operator: BTreeSet<String>,
}

/// The capabilities that are granted for each name or glob pattern.
#[derive(Clone, Debug, Default)]
struct GlobRules(BTreeMap<String, BTreeSet<String>>);

impl GlobRules {
    /// Returns the one rule that applies to a name: an exact match, or else the matching glob with the most literal
    /// characters.
    fn closest_match(&self, name: &str) -> Option<&BTreeSet<String>> {
        self.0.get(name).or_else(|| {
            let matching = self.0.iter().filter(|(pattern, _)| glob_matches(pattern, name));
            let closest = matching.max_by_key(|(pattern, _)| pattern.replace('*', "").len());
            closest.map(|(_, capabilities)| capabilities)
        })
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
        self.variables.0.entry(variable_key(namespace, path)).or_default().extend(capabilities);
    }

    pub fn add_node(&mut self, policy: String) {
        self.node.insert(policy);
    }

    pub fn add_host_volume(&mut self, pattern: &str, capabilities: impl IntoIterator<Item = String>) {
        self.host_volumes.0.entry(pattern.to_owned()).or_default().extend(capabilities);
    }

    pub fn add_plugin(&mut self, policy: String) {
        self.plugin.insert(policy);
    }

    pub fn add_operator(&mut self, policy: String) {
        self.operator.insert(policy);
    }

    pub fn allow_in_namespace(&self, namespace: &str, capability: &str) -> bool {
        self.namespaces.allow(namespace, capability)
    }

    pub fn allow_on_journal(&self, state_namespace: &str, capability: &str) -> bool {
        JOURNAL_PATHS.iter().all(|path| self.variables.allow(&variable_key(state_namespace, path), capability))
    }

    pub fn allow_nodes(&self, level: PolicyLevel) -> bool {
        grants_level(&self.node, level)
    }

    pub fn allow_operator(&self, level: PolicyLevel) -> bool {
        grants_level(&self.operator, level)
    }

    /// Whether the rules grant a permission. Returns `None` for node pools, because their rules are not kept.
    pub fn allow(&self, permission: AclPermission, state_namespace: &str) -> Option<bool> {
        Some(match permission {
            AclPermission::Jobs(["evaluate-job"]) => self.namespace_patterns().all(|name| self.allow_evaluating(name)),
            AclPermission::Jobs(["submit-job"]) => {
                self.namespace_patterns().all(|name| self.allow_starting_first(name))
            }
            AclPermission::Jobs(capabilities) => self
                .namespace_patterns()
                .all(|name| capabilities.iter().all(|capability| self.allow_in_namespace(name, capability))),
            AclPermission::Journal(capabilities) => {
                capabilities.iter().all(|capability| self.allow_on_journal(state_namespace, capability))
            }
            AclPermission::SignOuts => self.allow_reading_and_writing(state_namespace, SIGN_OUTS_PATH),
            AclPermission::Notifications => {
                self.allow_reading_and_writing(state_namespace, &format!("{NOTIFICATIONS_PATH}/0"))
            }
            AclPermission::Node(level) => self.allow_nodes(level),
            AclPermission::Operator(level) => self.allow_operator(level),
            AclPermission::Pools => return None,
        })
    }

    fn allow_reading_and_writing(&self, namespace: &str, path: &str) -> bool {
        ["read", "write"].iter().all(|capability| self.variables.allow(&variable_key(namespace, path), capability))
    }

    pub fn allow_evaluating(&self, namespace: &str) -> bool {
        ["evaluate-job", "submit-job"].iter().any(|capability| self.allow_in_namespace(namespace, capability))
    }

    /// Whether the rules allow planning and registering jobs, and pausing and promoting their deployments.
    pub fn allow_starting_first(&self, namespace: &str) -> bool {
        self.allow_in_namespace(namespace, "submit-job")
            || START_FIRST_CAPABILITIES.iter().all(|capability| self.allow_in_namespace(namespace, capability))
    }

    /// Whether the rules allow registering a job that requests this volume.
    pub fn allow_mounting(&self, namespace: &str, volume: &VolumeRequest) -> bool {
        let on_host = |capability| self.host_volumes.allow(&volume.source, capability);
        match volume.kind {
            VolumeKind::Host => on_host("mount-readwrite") || (volume.read_only && on_host("mount-readonly")),
            VolumeKind::Csi => {
                self.allow_in_namespace(namespace, "csi-mount-volume") && grants_level(&self.plugin, PolicyLevel::Read)
            }
            VolumeKind::Other => false,
        }
    }

    /// Whether the rules allow any of the writes that Plimsoll can make.
    pub fn allow_any_write(&self) -> bool {
        // Evaluating a job needs the lock Variable, as any run does.
        let writes_variables = self.variables.0.values().any(|rule| rule.contains("write"));
        self.allow_nodes(PolicyLevel::Write)
            || self.allow_operator(PolicyLevel::Write)
            || (writes_variables
                && self.namespace_patterns().any(|name| self.allow_evaluating(name) || self.allow_starting_first(name)))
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
    pub fn missing_policy(&self, permissions: &[AclPermission], state_namespace: &str) -> String {
        let mut on_jobs = Vec::new();
        let mut on_journal = Vec::new();
        let mut levels = Vec::new();
        for permission in permissions {
            match *permission {
                AclPermission::Jobs(capabilities) => on_jobs.extend_from_slice(capabilities),
                AclPermission::Journal(capabilities) => on_journal.extend_from_slice(capabilities),
                AclPermission::Node(level) => levels.push(("node", level)),
                AclPermission::Operator(level) => levels.push(("operator", level)),
                AclPermission::Pools => levels.push(("node_pool \"*\"", PolicyLevel::Read)),
                AclPermission::SignOuts | AclPermission::Notifications => {}
            }
        }

        let mut namespaces: BTreeSet<_> = self.namespace_patterns().collect();
        if !on_journal.is_empty() {
            namespaces.insert(state_namespace);
        }
        let namespace_blocks = namespaces.into_iter().filter_map(|name| {
            self.missing_namespace_block(name, &on_jobs, if name == state_namespace { &on_journal } else { &[] })
        });
        let highest_levels = levels.into_iter().into_grouping_map().max().into_iter().sorted();
        let level_blocks =
            highest_levels.map(|(head, level)| hcl_block(head, &format!("policy = \"{}\"", level.as_str())));
        namespace_blocks.chain(level_blocks).join("\n\n")
    }

    /// Returns the `namespace` block that adds these capabilities on jobs and on the journal, if any must be added.
    fn missing_namespace_block(&self, name: &str, on_jobs: &[&str], on_journal: &[&str]) -> Option<String> {
        let capabilities: Vec<&str> = match self.namespaces.0.get(name) {
            Some(granted) => on_jobs.iter().copied().filter(|capability| !granted.contains(*capability)).collect(),
            None => {
                let overridden = self.namespaces.closest_match(name).into_iter().flatten();
                overridden.map(String::as_str).chain(on_jobs.iter().copied()).collect()
            }
        };
        let mut body = Vec::new();
        if !capabilities.is_empty() {
            body.push(capabilities_line(&capabilities));
        }
        if !on_journal.is_empty() {
            body.push(hcl_block("variables", &hcl_block("path \"plimsoll/*\"", &capabilities_line(on_journal))));
        }
        (!body.is_empty()).then(|| hcl_block(&format!("namespace {}", hcl_string(name)), &body.join("\n")))
    }

    /// Returns the patterns of the `namespace` blocks, and `*`.
    fn namespace_patterns(&self) -> impl Iterator<Item = &str> {
        self.namespaces.0.keys().map(String::as_str).chain(["*"]).unique()
    }
}

fn variable_key(namespace: &str, path: &str) -> String {
    format!("{namespace}\0{path}")
}

fn grants_level(policies: &BTreeSet<String>, level: PolicyLevel) -> bool {
    !policies.contains(DENY) && [level, PolicyLevel::Write].iter().any(|level| policies.contains(level.as_str()))
}

fn hcl_block(head: &str, body: &str) -> String {
    format!("{head} {{\n{}}}", body.lines().map(|line| format!("  {line}\n")).join(""))
}

fn capabilities_line(capabilities: &[&str]) -> String {
    format!("capabilities = [{}]", capabilities.iter().unique().map(|capability| hcl_string(capability)).join(", "))
}

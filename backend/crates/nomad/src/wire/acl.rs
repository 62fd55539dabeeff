//! Decodes ACL tokens and policies. Nomad includes a token's secret ID in its response, and that field is not decoded.

use plimsoll_cluster::acl::AclRules;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::{List, Time, wire};

wire! {
    pub struct WireToken {
        #[serde(rename = "AccessorID")]
        accessor: String,
        name: String,
        #[serde(rename = "Type")]
        kind: String,
        expiration_time: Time,
    }
    #[derive(Clone, PartialEq)]
    pub struct PolicyStub {
        pub name: String,
        modify_index: u64,
    }
    pub struct WirePolicy {
        #[serde(rename = "RulesJSON")]
        pub rules: Option<WireRules>,
    }
    /// The rules of a policy. Nomad has already expanded shorthands such as `policy = "write"` into capabilities.
    pub struct WireRules {
        namespaces: List<NamespaceRule>,
        node: Option<PolicyRule>,
        operator: Option<PolicyRule>,
        plugin: Option<PolicyRule>,
        host_volumes: List<HostVolumeRule>,
    }
    struct HostVolumeRule {
        name: String,
        capabilities: List<String>,
    }
    struct NamespaceRule {
        name: String,
        capabilities: List<String>,
        variables: Option<VariableRules>,
    }
    struct VariableRules {
        paths: List<PathRule>,
    }
    struct PathRule {
        path_spec: String,
        capabilities: List<String>,
    }
    struct PolicyRule {
        policy: String,
    }
}

impl WireToken {
    pub fn is_management(&self) -> bool {
        self.kind == "management"
    }

    /// Returns false for the placeholder token that Nomad reports when ACLs are off or no token was sent.
    pub fn is_real(&self) -> bool {
        !["", "anonymous", "acls-disabled"].contains(&self.accessor.as_str())
    }

    /// Returns the token's name and the start of its accessor ID. Names are not unique, and the accessor is not secret.
    pub fn label(&self) -> String {
        let name = text::printable(&self.name);
        let accessor = self.accessor.get(..8).unwrap_or_default();
        format!("{} ({accessor})", if name.is_empty() { "a token".to_owned() } else { name.chars().take(64).collect() })
    }

    pub fn expires(&self) -> Option<Timestamp> {
        self.expiration_time.0
    }
}

impl WireRules {
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.iter().map(|rule| rule.name.as_str())
    }

    pub fn add_to(&self, rules: &mut AclRules) {
        for NamespaceRule { name, capabilities, variables } in self.namespaces.iter() {
            rules.add_namespace(name, capabilities.to_vec());
            for rule in variables.iter().flat_map(|variables| variables.paths.iter()) {
                rules.add_variables(name, &rule.path_spec, rule.capabilities.to_vec());
            }
        }
        self.host_volumes.iter().for_each(|rule| rules.add_host_volume(&rule.name, rule.capabilities.to_vec()));
        self.plugin.iter().for_each(|rule| rules.add_plugin(rule.policy.clone()));
        self.node.iter().for_each(|rule| rules.add_node(rule.policy.clone()));
        self.operator.iter().for_each(|rule| rules.add_operator(rule.policy.clone()));
    }
}

//! Recognises the constraints that Nomad adds to a job when it is registered.
//!
//! Nomad does not mark them. A constraint counts as implied only if its text matches a known one and the group uses
//! the feature that causes it.

use crate::model::{Constraint, Group, Target, Trait};

/// What an implied constraint requires of a node, and which part of the job requires it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub what: String,
    pub because: &'static str,
}

const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];

pub fn need(rule: &Constraint, group: &Group) -> Option<Need> {
    let Target::Attribute(attribute) = Target::parse(&rule.left) else { return None };
    let right = rule.right.as_str();
    let at_least = |name: &str| format!("{name} {} or later", right.trim_start_matches(">= ").trim_end_matches("-dev"));
    let uses = |cause| group.has(cause);
    // Vault and Consul attributes may have a cluster name in the middle.
    let parts: Vec<_> = attribute.split('.').collect();
    let (what, because) = match (&parts[..], rule.operand.as_str(), right) {
        (["plugins", "cni", "version", plugin], "semver", ">= 0.4.0")
            if group.network.mode == "bridge" && BRIDGE_PLUGINS.contains(plugin) =>
        {
            (at_least(&format!("the CNI {plugin} plugin")), "bridge networking")
        }
        (["plugins", "cni", "version", "consul-cni"], "semver", ">= 1.4.2") if uses(Trait::TransparentProxy) => {
            (at_least("the consul-cni plugin"), "its transparent proxy")
        }
        (["plugins", "secrets", provider, "version"], "is_set", _) if uses(Trait::Secrets) => {
            (format!("the secrets provider {provider}"), "its secret block")
        }
        (["vault", "version"], "semver", ">= 0.6.1") | (["vault", _, "version"], "semver", ">= 1.11.0")
            if uses(Trait::Vault) =>
        {
            (at_least("Vault"), "its vault block")
        }
        (["consul", .., "version"], "semver", ">= 1.7.0" | ">= 1.8.0") if uses(Trait::ConsulService) => {
            (at_least("Consul"), "its Consul services")
        }
        (["consul", .., "version"], "semver", ">= 1.11.2") if uses(Trait::Connect) => {
            (at_least("Consul"), "its gateway")
        }
        (["consul", .., "grpc"], ">", "0") if uses(Trait::Connect) => ("Consul's gRPC port".to_owned(), "Connect"),
        (["consul", .., "partition"], "=", _) if uses(Trait::ConsulPartition) => {
            (format!("the Consul partition {right}"), "its consul block")
        }
        (["nomad", "service_discovery"], "=", "true") if uses(Trait::NomadService) => {
            ("Nomad service discovery".to_owned(), "its services")
        }
        (["nomad", "version"], "semver", _) => {
            let (_, _, because) = NEWER_CLIENTS.iter().find(|(bound, cause, _)| *bound == right && uses(*cause))?;
            (at_least("Nomad"), *because)
        }
        (["kernel", "name"], "=", "linux") if uses(Trait::Numa) => ("Linux".to_owned(), "its numa block"),
        (["os", "signals"], "set_contains", _) if uses(Trait::Signals) => (format!("the signals {right}"), "its tasks"),
        _ => return None,
    };
    Some(Need { what, because })
}

/// The features that need a minimum Nomad client version: the version constraint, the feature, and its description.
const NEWER_CLIENTS: [(&str, Trait, &str); 5] = [
    (">= 1.4.0", Trait::NomadService, "its service checks"),
    (">= 1.6.3-dev", Trait::Numa, "its numa block"),
    (">= 1.7.0-a", Trait::Identities, "its workload identities"),
    (">= 1.8.0-dev", Trait::TransparentProxy, "its transparent proxy"),
    (">= 1.8.0-dev", Trait::Schedule, "its schedule block"),
];

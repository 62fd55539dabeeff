//! Recognises the constraints that Nomad adds to a job when it is registered.
//!
//! Nomad does not mark them. A constraint counts as implied only if its text matches a known one and the group uses
//! the feature that causes it.

use crate::model::{Constraint, Group, GroupFeature, Job, NomadRelease, Target};

/// What an implied constraint requires of a node, and which part of the job requires it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImpliedRequirement {
    pub what: String,
    pub required_by: &'static str,
}

const BRIDGE_PLUGINS: [&str; 5] = ["bridge", "firewall", "host-local", "loopback", "portmap"];

pub fn implied_requirement(rule: &Constraint, group: &Group) -> Option<ImpliedRequirement> {
    let Target::Attribute(attribute) = Target::parse(&rule.left) else { return None };
    let right = rule.right.as_str();
    let at_least = |name: &str| format!("{name} {} or later", right.trim_start_matches(">= ").trim_end_matches("-dev"));
    let uses = |feature| group.has(feature);
    // Vault and Consul attributes may have a cluster name in the middle.
    let parts: Vec<_> = attribute.split('.').collect();
    let (what, required_by) = match (&parts[..], rule.operand.as_str(), right) {
        (["plugins", "cni", "version", plugin], "semver", ">= 0.4.0")
            if group.network.mode == "bridge" && BRIDGE_PLUGINS.contains(plugin) =>
        {
            (at_least(&format!("the CNI {plugin} plugin")), "bridge networking")
        }
        (["plugins", "cni", "version", "consul-cni"], "semver", ">= 1.4.2") if uses(GroupFeature::TransparentProxy) => {
            (at_least("the consul-cni plugin"), "its transparent proxy")
        }
        (["plugins", "secrets", provider, "version"], "is_set", _) if uses(GroupFeature::Secrets) => {
            (format!("the secrets provider {provider}"), "its secret block")
        }
        (["vault", "version"], "semver", ">= 0.6.1") | (["vault", _, "version"], "semver", ">= 1.11.0")
            if uses(GroupFeature::Vault) =>
        {
            (at_least("Vault"), "its vault block")
        }
        (["consul", .., "version"], "semver", ">= 1.7.0" | ">= 1.8.0") if uses(GroupFeature::ConsulService) => {
            (at_least("Consul"), "its Consul services")
        }
        (["consul", .., "version"], "semver", ">= 1.11.2") if uses(GroupFeature::Connect) => {
            (at_least("Consul"), "its gateway")
        }
        (["consul", .., "grpc"], ">", "0") if uses(GroupFeature::Connect) => {
            ("Consul's gRPC port".to_owned(), "Connect")
        }
        (["consul", .., "partition"], "=", _) if uses(GroupFeature::ConsulPartition) => {
            (format!("the Consul partition {right}"), "its consul block")
        }
        (["nomad", "service_discovery"], "=", "true") if uses(GroupFeature::NomadService) => {
            ("Nomad service discovery".to_owned(), "its services")
        }
        (["nomad", "version"], "semver", _) => {
            let (_, _, required_by) =
                MIN_CLIENT_VERSIONS.iter().find(|(bound, feature, _)| *bound == right && uses(*feature))?;
            (at_least("Nomad"), *required_by)
        }
        (["kernel", "name"], "=", "linux") if uses(GroupFeature::Numa) => ("Linux".to_owned(), "its numa block"),
        (["os", "signals"], "set_contains", _) if uses(GroupFeature::Signals) => {
            (format!("the signals {right}"), "its tasks")
        }
        _ => return None,
    };
    Some(ImpliedRequirement { what, required_by })
}

/// The features that need a minimum Nomad client version: the version constraint, the feature, and its description.
const MIN_CLIENT_VERSIONS: [(&str, GroupFeature, &str); 5] = [
    (">= 1.4.0", GroupFeature::NomadService, "its service checks"),
    (">= 1.6.3-dev", GroupFeature::Numa, "its numa block"),
    (">= 1.7.0-a", GroupFeature::Identities, "its workload identities"),
    (">= 1.8.0-dev", GroupFeature::TransparentProxy, "its transparent proxy"),
    (">= 1.8.0-dev", GroupFeature::Schedule, "its schedule block"),
];

/// Adds the constraints that Nomad would add to a job that has not been registered. Those for signals, secrets
/// providers, Consul partitions and named Vault or Consul clusters are left out.
pub fn add_implied_constraints(job: &mut Job, release: NomadRelease) {
    for group in &mut job.groups {
        let semver = |attribute: &str, bound| Constraint::new(&format!("${{attr.{attribute}}}"), "semver", bound);
        let by_feature = [
            (GroupFeature::Vault, semver("vault.version", ">= 0.6.1")),
            (GroupFeature::ConsulService, semver("consul.version", ">= 1.8.0")),
            (GroupFeature::Connect, Constraint::new("${attr.consul.grpc}", ">", "0")),
            (GroupFeature::TransparentProxy, semver("plugins.cni.version.consul-cni", ">= 1.4.2")),
            (GroupFeature::NomadService, Constraint::new("${attr.nomad.service_discovery}", "=", "true")),
        ];
        let versions = MIN_CLIENT_VERSIONS.map(|(bound, feature, _)| (feature, semver("nomad.version", bound)));
        let used = by_feature.into_iter().chain(versions).filter(|(feature, _)| group.has(*feature));
        let plugins =
            BRIDGE_PLUGINS.iter().filter(|_| group.network.mode == "bridge" && release.requires_cni_plugins());
        let plugins = plugins.map(|plugin| semver(&format!("plugins.cni.version.{plugin}"), ">= 0.4.0"));
        let implied: Vec<_> =
            used.map(|(_, rule)| rule).chain(plugins).filter(|rule| !group.constraints.contains(rule)).collect();
        group.constraints.extend(implied);
    }
}

//! Tests the policy that `plimsoll doctor` suggests. An end-to-end test checks that a real Nomad accepts it.

use plimsoll_cluster::acl::{AclPermission, AclRules, JOURNAL_CAPABILITIES, PolicyLevel};

/// Builds rules from `namespace` blocks. Each block is a pattern and its space-separated capabilities.
fn rules_from(blocks: &[(&str, &str)]) -> AclRules {
    let mut rules = AclRules::default();
    for (pattern, capabilities) in blocks {
        rules.add_namespace(pattern, capabilities.split(' ').map(Into::into));
    }
    rules
}

#[test]
fn the_suggested_policy_covers_every_namespace_block_and_removes_no_capability() {
    let rules = rules_from(&[("*", "read-job read-logs"), ("team-*", "list-jobs"), ("done", "alloc-lifecycle")]);
    let permissions = [
        AclPermission::Jobs(&["alloc-lifecycle"]),
        AclPermission::Journal(JOURNAL_CAPABILITIES),
        AclPermission::Node(PolicyLevel::Read),
        AclPermission::Node(PolicyLevel::Write),
        AclPermission::Pools,
    ];
    insta::assert_snapshot!(rules.missing_policy(&permissions, "default"));
    assert_eq!(rules.missing_policy(&[], "default"), "");
}

#[test]
fn a_capability_in_all_namespaces_needs_the_wildcard_and_every_named_block() {
    let allows = |blocks| rules_from(blocks).allow(AclPermission::Jobs(&["read-job"]), "default");
    assert_eq!(allows(&[("*", "read-job"), ("a", "read-job")]), Some(true));
    for blocks in [&[("a", "read-job")][..], &[("*", "read-job"), ("a*", "list-jobs")], &[("*", "read-job deny")]] {
        assert_eq!(allows(blocks), Some(false), "{blocks:?}");
    }
}

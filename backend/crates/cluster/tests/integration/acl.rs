//! Tests the policy that `plimsoll doctor` suggests. An end-to-end test checks that a real Nomad accepts it.

use plimsoll_cluster::acl::{Grants, JOURNAL_KEEPING, Level, Right};

fn grants(blocks: &[(&str, &str)]) -> Grants {
    let mut grants = Grants::default();
    blocks
        .iter()
        .for_each(|(pattern, capabilities)| grants.add_namespace(pattern, capabilities.split(' ').map(Into::into)));
    grants
}

#[test]
fn a_supplement_reaches_each_named_block_and_hides_nothing() {
    let grants = grants(&[("*", "read-job read-logs"), ("team-*", "list-jobs"), ("done", "alloc-lifecycle")]);
    let rights = [
        Right::Jobs(&["alloc-lifecycle"]),
        Right::Journal(JOURNAL_KEEPING),
        Right::Node(Level::Read),
        Right::Node(Level::Write),
        Right::Pools,
    ];
    insta::assert_snapshot!(grants.supplement(&rights, "default"));
    assert_eq!(grants.supplement(&[], "default"), "");
}

#[test]
fn a_right_in_every_namespace_takes_the_star_and_every_named_block() {
    let allows = |blocks| grants(blocks).allow(Right::Jobs(&["read-job"]), "default");
    assert_eq!(allows(&[("*", "read-job"), ("a", "read-job")]), Some(true));
    for blocks in [&[("a", "read-job")][..], &[("*", "read-job"), ("a*", "list-jobs")], &[("*", "read-job deny")]] {
        assert_eq!(allows(blocks), Some(false), "{blocks:?}");
    }
}

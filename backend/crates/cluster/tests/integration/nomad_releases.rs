//! Tests of which Nomad releases have which behaviour, including Enterprise backports.

use plimsoll_cluster::model::NomadRelease;

type ReleaseRule = fn(NomadRelease) -> bool;

#[test]
fn a_backport_counts_only_in_its_own_enterprise_line() {
    // Each row has a rule, some versions that have it, and some versions that do not.
    let rules: [(ReleaseRule, &str, &str); 9] = [
        (
            NomadRelease::counts_poststart_tasks,
            "1.9.2 1.8.7+ent 1.7.15+ent",
            "1.9.1 1.9.1+ent 1.8.6+ent 1.8.7 1.7.14+ent",
        ),
        (NomadRelease::holds_cores_in_every_phase, "1.9.4", "1.9.3 1.8.7+ent"),
        (NomadRelease::reserves_cpu_once, "1.8.2 1.7.10+ent", "1.8.1+ent 1.7.9+ent"),
        (NomadRelease::tries_every_address, "1.8.3 1.7.11+ent", "1.8.2 1.7.10+ent"),
        (NomadRelease::matches_partial_topologies, "1.9.4 1.8.8+ent 1.7.16+ent", "1.9.3+ent 1.8.7+ent"),
        (
            NomadRelease::scores_every_affinity,
            "1.10.2 1.9.10+ent 1.8.14+ent.fips1402",
            "1.10.1+ent 1.9.9+ent 1.7.20+ent",
        ),
        (NomadRelease::replaces_stopped_canaries, "1.11.2 2.0.0", "1.11.1 1.9.7"),
        (NomadRelease::drains_kill_batch_allocs, "1.11.0 2.0.0-beta.1 1.10.6+ent", "1.10.6 1.10.5+ent 1.9.13+ent"),
        (NomadRelease::refuses_sticky_static_volumes, "2.0.4 1.11.8+ent 1.10.14+ent", "2.0.3+ent 1.11.7+ent"),
    ];
    for (rule, with, without) in rules {
        for version in with.split(' ') {
            assert!(rule(NomadRelease::parse(version).unwrap()), "{version} of {with}");
        }
        for version in without.split(' ') {
            assert!(!rule(NomadRelease::parse(version).unwrap()), "{version} of {without}");
        }
    }
}

//! Tests of the pre-flight: what prevents a run from starting, and what only causes a warning.

use plimsoll_cluster::acl::{AclRules, TokenRights};
use plimsoll_cluster::model::{Deployment, DeploymentStatus, Group, GroupFeature, Node};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

use super::*;

fn edit(harness: &Harness, change: impl FnOnce(&mut Cluster)) {
    harness.with_nomad(|nomad| nomad.edit(change));
}

fn edit_cache(harness: &Harness, change: impl FnOnce(&mut Group)) {
    harness.with_nomad(|nomad| edit_job(nomad, "shop/cache", |job| change(&mut job.groups[0])));
}

fn set_health(harness: &Harness, alloc: &str, healthy: Option<bool>) {
    edit(harness, |cluster| cluster.edit_alloc(&alloc.into(), |alloc| alloc.healthy = healthy));
}

fn drain(cluster: &mut Cluster, name: &str) {
    cluster.put_node(Node { draining: true, eligible: false, ..Node::clone(&cluster.nodes[&NodeId::from(name)]) });
}

fn start_deployment(cluster: &mut Cluster, key: JobKey) {
    cluster.put_deployment(Deployment {
        key,
        create_index: 9,
        status: DeploymentStatus::Active,
        ..Deployment::default()
    });
}

fn set_server_versions(harness: &Harness, versions: &[&str]) {
    edit(harness, |cluster| {
        Arc::make_mut(&mut cluster.region_info).servers = versions.iter().map(|version| version.to_string()).collect();
    });
}

/// Gives the token node write, access to the journals, and one capability for each namespace pattern.
fn grant(harness: &Harness, namespaces: &[(&str, &str)]) {
    let mut rules = AclRules::default();
    namespaces.iter().for_each(|(pattern, right)| rules.add_namespace(pattern, [right.to_string()]));
    rules.add_variables("*", "plimsoll/*", ["list", "read", "write", "destroy"].map(String::from));
    rules.add_node("write".into());
    harness.nomad.state().world.token.rights = TokenRights::Granted(rules);
}

fn expire_token_in(harness: &Harness, seconds: i64) {
    harness.nomad.state().world.token.expires = Some(Some(Timestamp(seconds * 1_000 + 500)));
}

#[tokio::test(start_paused = true)]
async fn each_check_says_what_is_wrong_and_a_failed_one_means_no_write() {
    const STOP: &str = "alloc-lifecycle";
    type Case = (&'static str, fn(&Harness));
    let cases: &[Case] = &[
        ("no rights", |harness| harness.nomad.state().world.token.rights = TokenRights::Granted(AclRules::default())),
        ("an exact namespace overrides a pattern", |harness| grant(harness, &[("*", STOP), ("shop", "read-job")])),
        ("the most specific pattern applies", |harness| {
            grant(harness, &[("*", "deny"), ("s*o*p", STOP), ("sh*x", "deny")]);
        }),
        ("deny wins", |harness| grant(harness, &[("shop", STOP), ("shop", "deny")])),
        ("a token that cannot be read", |harness| harness.nomad.state().world.token = Default::default()),
        ("a token for a minute", |harness| expire_token_in(harness, 65)),
        ("a token for five minutes", |harness| expire_token_in(harness, 300)),
        ("a token for an hour", |harness| expire_token_in(harness, 3_600)),
        ("a stale mirror", |harness| {
            harness.executor.region.set_sync_status(SyncStatus::Unreachable { since: None, cause: "no leader".into() });
        }),
        ("a drain of the destination", |harness| edit(harness, |cluster| drain(cluster, "node-01"))),
        ("a drain nearby", |harness| edit(harness, |cluster| drain(cluster, "node-07"))),
        ("a deployment of the job", |harness| {
            edit(harness, |cluster| start_deployment(cluster, JobKey::new("shop", "cache")));
        }),
        ("another deployment", |harness| {
            edit(harness, |cluster| start_deployment(cluster, JobKey::new("shop", "other")));
        }),
        ("a starting allocation in the group", |harness| set_health(harness, "cache-1", None)),
        ("an unhealthy allocation in the group", |harness| set_health(harness, "cache-1", Some(false))),
        ("a task that is down", |harness| harness.with_nomad(|nomad| _ = nomad.tasks_down.insert("cache-1".into()))),
        ("checks in Consul", |harness| {
            edit_cache(harness, |group| group.features = [GroupFeature::ConsulChecks].into());
        }),
        ("a long shutdown", |harness| {
            edit_cache(harness, |group| group.shutdown_delay_seconds = 600);
            expire_token_in(harness, 300);
        }),
        ("a failed system job", |harness| {
            harness.with_nomad(|nomad| edit_job(nomad, "autoscaler", |job| job.version = 1));
        }),
        ("1.6", |harness| set_server_versions(harness, &["1.6.5"])),
        ("an upgrade", |harness| set_server_versions(harness, &["1.10.5", "2.0.1"])),
        ("1.11.2", |harness| set_server_versions(harness, &["1.11.2+ent"])),
        ("1.11.2 without the right", |harness| {
            set_server_versions(harness, &["1.11.2"]);
            grant(harness, &[("*", STOP)]);
        }),
    ];
    let mut lines = Vec::new();
    for (case, arrange) in cases {
        let harness = Harness::one_gap();
        arrange(&harness);
        let preflight = harness.executor.preflight(harness.plan.clone(), &started_by("a test")).await.unwrap();
        let remarks = preflight.checks.iter().filter(|check| check.tone != Status::Good);
        lines.push(format!("{case}:{}", remarks.map(|check| format!("\n  {:?}: {}", check.tone, check.text)).join("")));
        if !preflight.ready {
            assert!(matches!(harness.try_run().await, Err(StartError::NotReady(_))), "{case}");
        }
        assert_eq!(harness.calls(&[&WRITES[..], &["lock", "write_journal"]].concat()), NONE, "{case}");
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn the_preflight_describes_the_impact_and_names_the_lock_holder() {
    let harness = Harness::new(two_moves(), true);
    let preflight = harness.executor.preflight(harness.plan.clone(), &started_by("one")).await.unwrap();
    insta::assert_snapshot!(preflight.touches.join("\n"), @r"
    The run stops 2 allocations of shop/cache, one at a time. That takes about 20 s, or up to 10 min if replacements are slow to become healthy.
    It fences node-03, node-04, node-05, node-06 and 7 more for about 0.2 s per move, or up to 5 s longer if Nomad's scheduler is slow. A fenced node is ineligible. Each fence is chosen again just before its move, and covers at most 64 nodes.
    Making nodes briefly ineligible causes 42 eligibility writes and about 25 evaluations in Nomad. Each write adds a node event, and Nomad keeps only the last ten.
    ");
    let (id, _run) = harness.start(Pace { step: true, ..Pace::default() }).await;
    let first = harness.wait_for_pause().await;
    let predicted = preflight.fences.iter().map(|fence| fence.node.as_str()).collect_vec();
    assert!(first.fence.len() > 1 && first.fence.iter().all(|fenced| predicted.contains(&fenced.name.as_str())));

    let refused = harness.replica().preflight(harness.plan.clone(), &started_by("two")).await.unwrap();
    let [lock] = &refused.failures().collect_vec()[..] else { panic!("{refused:?}") };
    assert_eq!(
        lock.text,
        format!("The run {id}, started by a test, holds the lock. It is paused; resume it or stop it.")
    );
}

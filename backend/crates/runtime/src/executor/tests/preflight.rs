//! Tests of the pre-flight: what prevents a run from starting, and what only causes a warning.

use plimsoll_cluster::acl::{AclRules, TokenRights};
use plimsoll_cluster::model::{Deployment, DeploymentStatus, Group, GroupFeature, Node};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

use super::*;

fn edit(rig: &Harness, change: impl FnOnce(&mut Cluster)) {
    rig.with_nomad(|nomad| nomad.edit(change));
}

fn edit_cache(rig: &Harness, change: impl FnOnce(&mut Group)) {
    rig.with_nomad(|nomad| edit_job(nomad, "shop/cache", |job| change(&mut job.groups[0])));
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

fn set_server_versions(rig: &Harness, versions: &[&str]) {
    edit(rig, |cluster| {
        Arc::make_mut(&mut cluster.region_info).servers = versions.iter().map(|it| it.to_string()).collect()
    });
}

/// Gives the token node write, access to the journals, and one capability for each namespace pattern.
fn grant(rig: &Harness, namespaces: &[(&str, &str)]) {
    let mut grants = AclRules::default();
    namespaces.iter().for_each(|(pattern, right)| grants.add_namespace(pattern, [right.to_string()]));
    grants.add_variables("*", "plimsoll/*", ["list", "read", "write", "destroy"].map(String::from));
    grants.add_node("write".into());
    rig.nomad.state().world.token.rights = TokenRights::Granted(grants);
}

fn expire_token_in(rig: &Harness, seconds: i64) {
    rig.nomad.state().world.token.expires = Some(Some(Timestamp(seconds * 1_000 + 500)));
}

#[tokio::test(start_paused = true)]
async fn each_check_says_what_is_wrong_and_a_failed_one_means_no_write() {
    const STOP: &str = "alloc-lifecycle";
    type Case = (&'static str, fn(&Harness));
    let cases: &[Case] = &[
        ("no rights", |rig| rig.nomad.state().world.token.rights = TokenRights::Granted(AclRules::default())),
        ("a name hides a pattern", |rig| grant(rig, &[("*", STOP), ("shop", "read-job")])),
        ("the closer pattern counts", |rig| grant(rig, &[("*", "deny"), ("s*o*p", STOP), ("sh*x", "deny")])),
        ("deny wins", |rig| grant(rig, &[("shop", STOP), ("shop", "deny")])),
        ("a token that cannot be read", |rig| rig.nomad.state().world.token = Default::default()),
        ("a token for a minute", |rig| expire_token_in(rig, 65)),
        ("a token for five minutes", |rig| expire_token_in(rig, 300)),
        ("a token for an hour", |rig| expire_token_in(rig, 3_600)),
        ("a stale mirror", |rig| {
            rig.executor.region.set_sync_status(SyncStatus::Unreachable { since: None, cause: "no leader".into() })
        }),
        ("a drain of the destination", |rig| edit(rig, |cluster| drain(cluster, "node-01"))),
        ("a drain nearby", |rig| edit(rig, |cluster| drain(cluster, "node-07"))),
        ("a deployment of the job", |rig| edit(rig, |cluster| start_deployment(cluster, JobKey::new("shop", "cache")))),
        ("another deployment", |rig| edit(rig, |cluster| start_deployment(cluster, JobKey::new("shop", "other")))),
        ("a sibling that starts", |rig| edit(rig, |it| it.edit_alloc(&"cache-1".into(), |it| it.healthy = None))),
        ("a sick sibling", |rig| edit(rig, |it| it.edit_alloc(&"cache-1".into(), |it| it.healthy = Some(false)))),
        ("a task that is down", |rig| rig.with_nomad(|nomad| _ = nomad.tasks_down.insert("cache-1".into()))),
        ("checks in Consul", |rig| edit_cache(rig, |group| group.features = [GroupFeature::ConsulChecks].into())),
        ("a long shutdown", |rig| {
            edit_cache(rig, |group| group.shutdown_delay_seconds = 600);
            expire_token_in(rig, 300);
        }),
        ("a failed system job", |rig| rig.with_nomad(|nomad| edit_job(nomad, "autoscaler", |job| job.version = 1))),
        ("1.6", |rig| set_server_versions(rig, &["1.6.5"])),
        ("an upgrade", |rig| set_server_versions(rig, &["1.10.5", "2.0.1"])),
        ("1.11.2", |rig| set_server_versions(rig, &["1.11.2+ent"])),
        ("1.11.2 without the right", |rig| {
            (_, _) = (set_server_versions(rig, &["1.11.2"]), grant(rig, &[("*", STOP)]))
        }),
    ];
    let mut lines = Vec::new();
    for (case, arrange) in cases {
        let rig = Harness::one_gap();
        arrange(&rig);
        let preflight = rig.executor.preflight(rig.plan.clone(), &started_by("a test")).await.unwrap();
        let remarks = preflight.checks.iter().filter(|check| check.tone != Status::Good);
        lines.push(format!("{case}:{}", remarks.map(|check| format!("\n  {:?}: {}", check.tone, check.text)).join("")));
        if !preflight.ready {
            assert!(matches!(rig.try_run().await, Err(StartError::NotReady(_))), "{case}");
        }
        assert_eq!(rig.calls(&[&WRITES[..], &["lock", "write_journal"]].concat()), NONE, "{case}");
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn the_preflight_describes_the_impact_and_names_the_lock_holder() {
    let rig = Harness::new(two_moves(), true);
    let preflight = rig.executor.preflight(rig.plan.clone(), &started_by("one")).await.unwrap();
    insta::assert_snapshot!(preflight.touches.join("\n"), @r"
    It stops 2 allocations of shop/cache, one at a time. That takes about 20 s, or up to 10 min if health is slow to come.
    It makes node-03, node-04, node-05, node-06 and 7 more ineligible, for about 0.2 s a move; 5 s more if Nomad is slow to decide. Each fence is chosen again before its move, of 64 nodes at most.
    Fencing makes 42 eligibility writes and about 25 evaluations in Nomad. Each write pushes out one of the ten events that a node keeps.
    ");
    let (id, _run) = rig.start(Pace { step: true, ..Pace::default() }).await;
    let first = rig.wait_for_pause().await;
    let foreseen = preflight.fences.iter().map(|fence| fence.node.as_str()).collect_vec();
    assert!(first.fence.len() > 1 && first.fence.iter().all(|post| foreseen.contains(&post.name.as_str())));

    let refused = rig.replica().preflight(rig.plan.clone(), &started_by("two")).await.unwrap();
    let [lock] = &refused.failures().collect_vec()[..] else { panic!("{refused:?}") };
    assert_eq!(
        lock.text,
        format!("The run {id}, started by a test, holds the lock. It is paused; resume it or stop it.")
    );
}

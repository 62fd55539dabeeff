//! Tests of the pre-flight: what prevents a run from starting, and what only causes a warning.

use plimsoll_cluster::acl::{Grants, Rights};
use plimsoll_cluster::model::{Deployment, DeploymentStatus, Group, Node, Trait};
use plimsoll_shared::domain::Feed;
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

use super::*;

fn edit(rig: &Rig, change: impl FnOnce(&mut Cluster)) {
    rig.with(|nomad| nomad.edit(change));
}

fn edit_cache(rig: &Rig, change: impl FnOnce(&mut Group)) {
    rig.with(|nomad| edit_job(nomad, "shop/cache", |job| change(&mut job.groups[0])));
}

fn drain(cluster: &mut Cluster, name: &str) {
    cluster.put_node(Node { draining: true, eligible: false, ..Node::clone(&cluster.nodes[&NodeId::from(name)]) });
}

fn deploying(cluster: &mut Cluster, key: JobKey) {
    cluster.put_deployment(Deployment {
        key,
        create_index: 9,
        status: DeploymentStatus::Active,
        ..Deployment::default()
    });
}

fn running(rig: &Rig, versions: &[&str]) {
    edit(rig, |cluster| Arc::make_mut(&mut cluster.facts).servers = versions.iter().map(|it| it.to_string()).collect());
}

/// Gives the token node write, access to the journals, and one capability for each namespace pattern.
fn grant(rig: &Rig, namespaces: &[(&str, &str)]) {
    let mut grants = Grants::default();
    namespaces.iter().for_each(|(pattern, right)| grants.add_namespace(pattern, [right.to_string()]));
    grants.add_variables("*", "plimsoll/*", ["list", "read", "write", "destroy"].map(String::from));
    grants.add_node("write".into());
    rig.nomad.state().world.token.rights = Rights::Granted(grants);
}

fn expiring(rig: &Rig, seconds: i64) {
    rig.nomad.state().world.token.expires = Some(Some(Timestamp(seconds * 1_000 + 500)));
}

#[tokio::test(start_paused = true)]
async fn each_check_says_what_is_wrong_and_a_failed_one_means_no_write() {
    const STOP: &str = "alloc-lifecycle";
    type Case = (&'static str, fn(&Rig));
    let cases: &[Case] = &[
        ("no rights", |rig| rig.nomad.state().world.token.rights = Rights::Granted(Grants::default())),
        ("a name hides a pattern", |rig| grant(rig, &[("*", STOP), ("shop", "read-job")])),
        ("the closer pattern counts", |rig| grant(rig, &[("*", "deny"), ("s*o*p", STOP), ("sh*x", "deny")])),
        ("deny wins", |rig| grant(rig, &[("shop", STOP), ("shop", "deny")])),
        ("a token that cannot be read", |rig| rig.nomad.state().world.token = Default::default()),
        ("a token for a minute", |rig| expiring(rig, 65)),
        ("a token for five minutes", |rig| expiring(rig, 300)),
        ("a token for an hour", |rig| expiring(rig, 3_600)),
        ("a stale mirror", |rig| rig.rebalancer.region.set_feed(Feed::Away { since: None, cause: "no leader".into() })),
        ("a drain of the destination", |rig| edit(rig, |cluster| drain(cluster, "node-01"))),
        ("a drain nearby", |rig| edit(rig, |cluster| drain(cluster, "node-07"))),
        ("a deployment of the job", |rig| edit(rig, |cluster| deploying(cluster, JobKey::new("shop", "cache")))),
        ("another deployment", |rig| edit(rig, |cluster| deploying(cluster, JobKey::new("shop", "other")))),
        ("a sibling that starts", |rig| edit(rig, |it| it.edit_alloc(&"cache-1".into(), |it| it.healthy = None))),
        ("a sick sibling", |rig| edit(rig, |it| it.edit_alloc(&"cache-1".into(), |it| it.healthy = Some(false)))),
        ("a task that is down", |rig| rig.with(|nomad| _ = nomad.tasks_down.insert("cache-1".into()))),
        ("checks in Consul", |rig| edit_cache(rig, |group| group.traits = [Trait::ConsulChecks].into())),
        ("a long shutdown", |rig| {
            edit_cache(rig, |group| group.shutdown_delay_seconds = 600);
            expiring(rig, 300);
        }),
        ("a failed system job", |rig| rig.with(|nomad| edit_job(nomad, "autoscaler", |job| job.version = 1))),
        ("1.6", |rig| running(rig, &["1.6.5"])),
        ("an upgrade", |rig| running(rig, &["1.10.5", "2.0.1"])),
        ("1.11.2", |rig| running(rig, &["1.11.2+ent"])),
        ("1.11.2 without the right", |rig| (_, _) = (running(rig, &["1.11.2"]), grant(rig, &[("*", STOP)]))),
    ];
    let mut lines = Vec::new();
    for (case, arrange) in cases {
        let rig = Rig::story();
        arrange(&rig);
        let preflight = rig.rebalancer.preflight(rig.plan.clone(), &by("a test")).await.unwrap();
        let remarks = preflight.checks.iter().filter(|check| check.tone != Tone::Good);
        lines.push(format!("{case}:{}", remarks.map(|check| format!("\n  {:?}: {}", check.tone, check.text)).join("")));
        if !preflight.ready {
            assert!(matches!(rig.try_run().await, Err(StartError::NotReady(_))), "{case}");
        }
        assert_eq!(rig.calls(&[&WRITES[..], &["lock", "write_journal"]].concat()), NONE, "{case}");
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn it_names_what_is_touched_and_who_holds_the_lock() {
    let rig = Rig::new(two_moves(), true);
    let preflight = rig.rebalancer.preflight(rig.plan.clone(), &by("one")).await.unwrap();
    insta::assert_snapshot!(preflight.touches.join("\n"), @r"
    It stops 2 allocations of shop/cache, one at a time. That takes about 20 s, or up to 10 min if health is slow to come.
    It makes node-03, node-04, node-05, node-06 and 7 more ineligible, for about 0.2 s a move; 5 s more if Nomad is slow to decide. Each fence is chosen again before its move, of 64 nodes at most.
    Fencing makes 42 eligibility writes and about 25 evaluations in Nomad. Each write pushes out one of the ten events that a node keeps.
    ");
    let (id, _run) = rig.start(Pace { step: true, ..Pace::default() }).await;
    let first = rig.paused().await;
    let foreseen = preflight.fences.iter().map(|fence| fence.node.as_str()).collect_vec();
    assert!(first.fence.len() > 1 && first.fence.iter().all(|post| foreseen.contains(&post.name.as_str())));

    let refused = rig.replica().preflight(rig.plan.clone(), &by("two")).await.unwrap();
    let [lock] = &refused.failures().collect_vec()[..] else { panic!("{refused:?}") };
    assert_eq!(
        lock.text,
        format!("The run {id}, started by a test, holds the lock. It is paused; resume it or stop it.")
    );
}

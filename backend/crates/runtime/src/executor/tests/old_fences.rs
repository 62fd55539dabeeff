//! Tests of recovery when a fence may no longer be the only reason that a node is ineligible.

use plimsoll_cluster::model::{MAX_AUTO_LIFT_AGE, Node, NodeEvent, NodeEventKind, WriteIndex};
use plimsoll_shared::ids::NodeId;

use super::*;

/// A harness whose run has crashed while node-12 was fenced.
async fn crashed() -> Harness {
    let harness = Harness::one_gap();
    let (_, task) = harness.start(Pace::default()).await;
    harness.crash_at_next_stop(task).await;
    assert_eq!(harness.ineligible(), ["node-12"]);
    harness
}

#[tokio::test(start_paused = true)]
async fn an_old_fence_is_lifted_or_kept_only_when_an_operator_decides() {
    for (decision, ineligible) in [(OldFenceDecision::Lift, &[][..]), (OldFenceDecision::KeepIneligible, &["node-12"])]
    {
        let harness = crashed().await;
        sleep(MAX_AUTO_LIFT_AGE).await;
        let refusal = harness.replica().recover(Duration::ZERO).await.unwrap_err().to_string();
        assert!(refusal.starts_with("an earlier run has left node-12 fenced for 3 min"), "{refusal}");
        let writes = harness.calls(&["write_journal"]).len();
        assert!(matches!(harness.replica().recover(Duration::ZERO).await, Err(StartError::OldFences(_))));
        assert_eq!((harness.calls(&["lift"]), harness.calls(&["write_journal"]).len()), (vec![], writes));

        let decisions = [("node-12".into(), decision)].into();
        harness.replica().recover_with_decisions(Duration::ZERO, &decisions).await.unwrap();
        assert_eq!(harness.ineligible(), ineligible);
        assert!(harness.recover().await.is_empty() && harness.journals().await[0].nodes_left_fenced().next().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_leaves_an_old_fence_alone_and_notices_when_it_is_lifted_by_hand() {
    let harness = crashed().await;
    sleep(MAX_AUTO_LIFT_AGE).await;
    let _tasks = harness.spawn_server_tasks();
    sleep(Duration::from_secs(60)).await;
    let locks = harness.calls(&["lock"]).len();
    sleep(Duration::from_secs(60)).await;
    assert_eq!((harness.ineligible(), harness.calls(&["lock"]).len()), (vec!["node-12".to_owned()], locks));
    assert_eq!(harness.journals().await[0].nodes_left_fenced().count(), 1);

    harness.with_nomad(|nomad| nomad.set_eligible(&"node-12".into(), true));
    sleep(Duration::from_secs(20)).await;
    assert_eq!(harness.journals().await[0].nodes_left_fenced().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_node_made_ineligible_by_the_plan_rejection_tracker_stays_ineligible() {
    let harness = crashed().await;
    harness.with_nomad(|nomad| {
        let WriteIndex { index, at } = nomad.next_write_index();
        let mut node = Node::clone(&nomad.cluster().nodes[&NodeId::from("node-12")]);
        let message = "Node marked as ineligible for scheduling due to multiple plan rejections, refer to".into();
        node.events.push(NodeEvent { index, at, kind: NodeEventKind::Other, message });
        nomad.edit(|cluster| cluster.put_node(node));
    });
    assert_eq!((harness.recover().await.len(), harness.ineligible()), (1, vec!["node-12".to_owned()]));
}

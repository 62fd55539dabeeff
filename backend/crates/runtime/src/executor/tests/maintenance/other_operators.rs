//! Tests of what other people do to the nodes during a maintenance.

use super::*;

const HELD_BY_OTHERS: &str = "somebody else has drained a, or made it ineligible";

#[tokio::test(start_paused = true)]
async fn a_node_that_somebody_else_drains_at_any_step_is_never_made_eligible() {
    for step in ["fence", "pin", "promote", "restore"] {
        let harness = Harness::for_maintenance(three_nodes());
        harness.before(step, |nomad| nomad.drain(&"a".into(), None, false).unwrap());
        let (id, task) = harness.begin(&["a", "b"], rolling(), harness.rebooting()).await;
        let mut maintenance = finish(task).await;
        assert!(matches!(maintenance.pause, Some(Pause::Problem(_))), "{step}: {}", harness.answer(&maintenance));
        for _ in 0..3 {
            if !maintenance.is_over() {
                maintenance = finish(harness.tell(&id, RESUME).await.unwrap()).await;
            }
        }
        assert_eq!(maintenance.kept_ineligible, [0], "{step}: {}", harness.answer(&maintenance));
        assert_eq!(harness.ineligible(), ["a"], "{step}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_made_ineligible_again_during_its_hand_over_stays_so() {
    let changes: [fn(&mut Simulator); 2] = [
        |nomad| nomad.drain(&"a".into(), None, false).unwrap(),
        |nomad| [true, false].into_iter().for_each(|eligible| _ = nomad.set_eligible(&"a".into(), eligible)),
    ];
    for change in changes {
        let harness = Harness::for_maintenance(three_nodes());
        let (id, task) = harness.begin(&["a"], rolling(), Takeover::Server).await;
        harness.wait_for_hand_over(&id, "a").await;
        harness.with_nomad(change);
        harness.tell(&id, done("a")).await;
        assert!(harness.answer(&finish(task).await).contains(HELD_BY_OTHERS));
        assert!(finish(harness.tell(&id, RESUME).await.unwrap()).await.is_over());
        assert_eq!(harness.calls(&["make_eligible"]), NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_ineligible_before_its_turn_is_left_alone() {
    let harness = Harness::for_maintenance(three_nodes());
    harness.with_nomad(|nomad| nomad.set_eligible(&"a".into(), false));
    let (_, task) = harness.begin(&[], rolling(), harness.rebooting()).await;
    let paused = finish(task).await;
    assert!(harness.answer(&paused).contains(HELD_BY_OTHERS));
    assert_eq!(
        (paused.done, harness.hosts("single"), harness.ineligible()),
        (vec![1, 2], vec!["a".to_owned()], vec!["a".to_owned()])
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_somebody_makes_eligible_is_not_handed_over() {
    let harness = Harness::for_maintenance(three_nodes());
    harness.before("restore", |nomad| _ = nomad.set_eligible(&"a".into(), true));
    let (id, task) = harness.begin(&["a"], rolling(), harness.rebooting()).await;
    let answer = harness.answer(&finish(task).await);
    assert!(answer.contains("somebody has made a eligible"), "{answer}");
    assert_eq!(finish(harness.tell(&id, RESUME).await.unwrap()).await.done, [0]);
}

#[tokio::test(start_paused = true)]
async fn a_second_maintenance_is_refused_but_a_drain_of_another_node_is_not() {
    let harness = Harness::for_maintenance(three_nodes());
    let (id, _task) = harness.begin(&["a"], rolling(), Takeover::Server).await;
    harness.wait_for_hand_over(&id, "a").await;
    let is_ready = async |node, kind| {
        harness.replica().maintenance_preflight(&harness.request(&[node], start_first(kind))).await.unwrap().ready
    };
    assert!(!is_ready("b", MaintenanceKind::Rolling).await);
    assert!(!is_ready("a", MaintenanceKind::Drain).await);
    assert!(is_ready("b", MaintenanceKind::Drain).await);
}

//! Tests of parallel moves, time limits, and the pause, resume, step and stop commands.

use plimsoll_engine::run::LONGEST_PAUSE;
use plimsoll_shared::time::Timestamp;

use super::*;

/// Times at which to send a command: at each call of the first move, and then every half second.
fn moments() -> impl Iterator<Item = Duration> {
    (0..6_000).step_by(20).filter(|millis| *millis < 400 || millis % 500 == 0).map(Duration::from_millis)
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_any_moment_lifts_the_fence_and_a_made_stop_keeps_it_until_nomad_has_decided() {
    for moment in moments() {
        let rig = Rig::new(two_moves(), true);
        let (id, driving) = rig.start(Pace::default()).await;
        sleep(moment).await;
        rig.order(&id, Order::Stop).await;
        assert_eq!((outcome(&driving.await.unwrap()), rig.ineligible()), (Outcome::Stopped, vec![]), "{moment:?}");
        let summary = said(&rig.journals().await[0]);
        let admits_a_stop = summary.contains("was told to stop") || !summary.contains("0 of 2");
        assert_eq!(admits_a_stop, !rig.stopped().is_empty(), "{summary}");
        assert!(!rig.calls(&["stop", "allocs", "lift"]).join(" ").contains("stop lift"), "{moment:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_at_any_moment_lifts_the_fence_and_resuming_makes_each_move_once() {
    let mut has_spared_a_fenced_move = false;
    for moment in moments() {
        let rig = Rig::new(two_moves(), true);
        let (id, driving) = rig.start(Pace::default()).await;
        sleep(moment).await;
        rig.order(&id, Order::Pause).await;
        let stops = rig.calls(&["stop"]).len();
        rig.paused().await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((rig.ineligible(), rig.calls(&["stop"]).len()), (vec![], stops), "{moment:?}");
        has_spared_a_fenced_move |= stops == 0 && !rig.calls(&["fence"]).is_empty();
        rig.order(&id, Order::Resume).await;
        assert_eq!((outcome(&driving.await.unwrap()), rig.calls(&["stop"]).len()), (Outcome::Done, 2), "{moment:?}");
    }
    assert!(has_spared_a_fenced_move);
}

#[tokio::test(start_paused = true)]
async fn stepping_makes_one_move_for_each_order_from_any_replica() {
    let (rig, stepping) = (Rig::stacked(), Pace { step: true, ..Pace::default() });
    let ((id, driving), other) = (rig.start(stepping).await, rig.replica());
    assert!(matches!(other.order(&id, Order::Resume, "two").await, Err(OrderError::Idle(..))));
    for made in 1..=3 {
        sleep(Duration::from_secs(60)).await;
        assert_eq!((run_summary(&*rig.paused().await).tally.healthy, rig.stopped().len()), (made, made));
        other.order(&id, if made < 3 { Order::Step } else { Order::Resume }, "two").await.unwrap();
    }
    assert_eq!(run_summary(&driving.await.unwrap()).tally.healthy, 6);
    assert!(matches!(other.order(&id, Order::Stop, "two").await, Err(OrderError::Over(_))));
    assert!(matches!(other.order(&"../x".into(), Order::Stop, "two").await, Err(OrderError::Unknown(_))));
}

#[tokio::test(start_paused = true)]
async fn a_stop_from_another_replica_is_not_lost_to_a_later_order() {
    let rig = Rig::stacked();
    let ((id, driving), other) = (rig.start(Pace::default()).await, rig.replica());
    other.order(&id, Order::Stop, "two").await.unwrap();
    assert!(matches!(other.order(&id, Order::Pause, "three").await, Err(OrderError::Over(_))));
    assert!(said(&driving.await.unwrap()).starts_with("The run was stopped. Reason: two asked for it"));
}

#[tokio::test(start_paused = true)]
async fn only_different_jobs_wait_for_health_side_by_side() {
    for parallel in [1, 2, 8] {
        let (rig, overlaps) = (Rig::stacked(), Arc::new(Mutex::new(Vec::new())));
        let seen = overlaps.clone();
        rig.sabotage(move |_, _, nomad| {
            let starting = nomad.cluster().allocs().filter(|alloc| alloc.wanted && !alloc.is_healthy());
            seen.lock().unwrap().push(starting.map(|alloc| alloc.key.clone()).collect_vec());
            None
        });
        let run = rig.start(Pace { parallel, step: false }).await.1.await.unwrap();
        assert_eq!((run_summary(&run).tally.healthy, run_report(&run).after.unwrap().stacked), (6, 0));
        let overlaps = overlaps.lock().unwrap();
        assert!(overlaps.iter().all(|jobs| jobs.iter().all_unique()));
        assert_eq!(overlaps.iter().map(Vec::len).max(), Some(parallel.min(3)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_limit_lets_the_last_move_finish_and_a_forgotten_pause_frees_the_lock() {
    let rig = Rig::stacked();
    let launch = Launch { time_limit: Some(Duration::from_secs(7)), ..by("a test") };
    let run = rig.rebalancer.start(rig.plan.clone(), launch).await.unwrap().1.await.unwrap();
    assert_eq!(said(&run), "The run was stopped. Reason: its time limit has passed. 2 of 6 moves finished.");

    let (rig, began) = (Rig::stacked(), Instant::now());
    let run = rig.start(Pace { step: true, ..Pace::default() }).await.1.await.unwrap();
    assert!(said(&run).contains("nobody resumed it within 60 min") && began.elapsed() > LONGEST_PAUSE);
    assert!(rig.nomad.state().world.lock.is_none());
}

#[tokio::test(start_paused = true)]
async fn no_fence_is_raised_with_a_token_that_is_about_to_expire() {
    let rig = Rig::stacked();
    rig.nomad.state().world.token.expires = Some(Some(Timestamp(600_000)));
    let (_, driving) = rig.start(Pace { step: true, ..Pace::default() }).await;
    assert!(said(&driving.await.unwrap()).contains("the run's token is about to expire"));
    assert!(rig.clock.now() < Timestamp(600_000));
}

#[tokio::test(start_paused = true)]
async fn a_pause_overtakes_a_resume_and_a_resume_does_not_answer_later_trouble() {
    let (rig, stepping) = (Rig::stacked(), Pace { step: true, ..Pace::default() });
    let ((id, _run), other) = (rig.start(stepping).await, rig.replica());
    sleep(Duration::from_secs(60)).await;
    other.order(&id, Order::Resume, "two").await.unwrap();
    other.order(&id, Order::Pause, "two").await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(rig.stopped().len(), 1);

    let rig = Rig::stacked();
    rig.with(|nomad| nomad.quirks.replacements_are_unhealthy = true);
    let (id, _run) = rig.start(Pace::default()).await;
    sleep(Duration::from_secs(1)).await;
    rig.order(&id, Order::Pause).await;
    sleep(Duration::from_secs(1)).await;
    rig.sabotage(|name, _, _| lost(false).filter(|_| name == "read_orders"));
    let order = serde_json::json!({"format": 1, "order": "resume", "why": "", "answers": rig.journals().await[0].pause.as_ref().unwrap().number});
    rig.nomad.write(&Part::Orders.of(&id), &order.to_string(), "two", None).await.unwrap();
    rig.paused().await;
    rig.sabotage(|_, _, _| None);
    sleep(Duration::from_secs(60)).await;
    assert_eq!((said(&*rig.paused().await).contains("is unhealthy"), rig.stopped().len()), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn an_order_is_seen_through_to_a_run_that_hears_it_or_to_the_cleanup_of_one_that_is_dead() {
    let rig = Rig::stacked();
    let (other, (id, driving)) = (rig.replica(), rig.start(Pace::default()).await);
    let tell = async |order| other.order_and_wait(&id, order, "two", 3 * LEASE).await.unwrap();
    for (order, is_paused) in [(Order::Pause, true), (Order::Resume, false)] {
        assert!(matches!(tell(order).await, Receipt::Heard));
        assert_eq!(rig.journals().await[0].is_paused(), is_paused);
    }
    let crash = driving.abort_handle();
    rig.sabotage(move |name, _, _| (name == "stop").then(|| crash.abort()).and(None));
    assert!(driving.await.is_err() && !rig.ineligible().is_empty());
    assert!(matches!(tell(Order::Stop).await, Receipt::Recovered(runs) if outcome(&runs[0]) == Outcome::Interrupted));
    assert_eq!(rig.ineligible(), NONE);
}

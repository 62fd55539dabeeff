//! Tests of parallel moves, time limits, and the pause, resume, step and stop commands.

use plimsoll_engine::run::PAUSE_TIMEOUT;
use plimsoll_shared::time::Timestamp;

use super::*;

/// Times at which to send a command: at each call of the first move, and then every half second.
fn command_delays() -> impl Iterator<Item = Duration> {
    (0..6_000).step_by(20).filter(|millis| *millis < 400 || millis % 500 == 0).map(Duration::from_millis)
}

#[tokio::test(start_paused = true)]
async fn a_stop_command_at_any_moment_lifts_the_fence_but_only_after_nomad_has_scheduled() {
    for delay in command_delays() {
        let harness = Harness::new(two_moves(), true);
        let (id, task) = harness.start(Pace::default()).await;
        sleep(delay).await;
        harness.send_command(&id, RunCommand::Stop).await;
        assert_eq!((outcome(&task.await.unwrap()), harness.ineligible()), (Outcome::Stopped, vec![]), "{delay:?}");
        let summary = summary_text(&harness.journals().await[0]);
        let reports_a_stop = summary.contains("was told to stop") || !summary.contains("0 of 2");
        assert_eq!(reports_a_stop, !harness.stopped().is_empty(), "{summary}");
        assert!(!harness.calls(&["stop", "allocs", "lift"]).join(" ").contains("stop lift"), "{delay:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_at_any_moment_lifts_the_fence_and_resuming_makes_each_move_once() {
    let mut has_paused_between_fence_and_stop = false;
    for delay in command_delays() {
        let harness = Harness::new(two_moves(), true);
        let (id, task) = harness.start(Pace::default()).await;
        sleep(delay).await;
        harness.send_command(&id, RunCommand::Pause).await;
        let stops = harness.calls(&["stop"]).len();
        harness.wait_for_pause().await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((harness.ineligible(), harness.calls(&["stop"]).len()), (vec![], stops), "{delay:?}");
        has_paused_between_fence_and_stop |= stops == 0 && !harness.calls(&["fence"]).is_empty();
        harness.send_command(&id, RunCommand::Resume).await;
        assert_eq!((outcome(&task.await.unwrap()), harness.calls(&["stop"]).len()), (Outcome::Done, 2), "{delay:?}");
    }
    assert!(has_paused_between_fence_and_stop);
}

#[tokio::test(start_paused = true)]
async fn stepping_makes_one_move_for_each_command_from_any_replica() {
    let harness = Harness::stacked();
    let stepping = Pace { step: true, ..Pace::default() };
    let (id, task) = harness.start(stepping).await;
    let other = harness.replica();
    assert!(matches!(other.send_command(&id, RunCommand::Resume, "two").await, Err(CommandError::NotPaused(..))));
    for moves in 1..=3 {
        sleep(Duration::from_secs(60)).await;
        assert_eq!(
            (run_summary(&*harness.wait_for_pause().await).tally.healthy, harness.stopped().len()),
            (moves, moves)
        );
        other.send_command(&id, if moves < 3 { RunCommand::Step } else { RunCommand::Resume }, "two").await.unwrap();
    }
    assert_eq!(run_summary(&task.await.unwrap()).tally.healthy, 6);
    assert!(matches!(other.send_command(&id, RunCommand::Stop, "two").await, Err(CommandError::Over(_))));
    assert!(matches!(other.send_command(&"../x".into(), RunCommand::Stop, "two").await, Err(CommandError::Unknown(_))));
}

#[tokio::test(start_paused = true)]
async fn a_stop_from_another_replica_is_not_overwritten_by_a_later_command() {
    let harness = Harness::stacked();
    let (id, task) = harness.start(Pace::default()).await;
    let other = harness.replica();
    other.send_command(&id, RunCommand::Stop, "two").await.unwrap();
    assert!(matches!(other.send_command(&id, RunCommand::Pause, "three").await, Err(CommandError::Over(_))));
    assert!(summary_text(&task.await.unwrap()).starts_with("The run was stopped. Reason: two asked for it"));
}

#[tokio::test(start_paused = true)]
async fn only_moves_of_different_jobs_run_in_parallel() {
    for parallel in [1, 2, 8] {
        let harness = Harness::stacked();
        let overlaps = Arc::new(Mutex::new(Vec::new()));
        let seen = overlaps.clone();
        harness.intercept(move |_, _, nomad| {
            let starting = nomad.cluster().allocs().filter(|alloc| alloc.desired_run && !alloc.is_healthy());
            seen.lock().unwrap().push(starting.map(|alloc| alloc.key.clone()).collect_vec());
            None
        });
        let run = harness.start(Pace { parallel, step: false }).await.1.await.unwrap();
        assert_eq!((run_summary(&run).tally.healthy, run_report(&run).after.unwrap().stacked), (6, 0));
        let overlaps = overlaps.lock().unwrap();
        assert!(overlaps.iter().all(|jobs| jobs.iter().all_unique()));
        assert_eq!(overlaps.iter().map(Vec::len).max(), Some(parallel.min(3)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_limit_lets_the_last_move_finish_and_a_forgotten_pause_frees_the_lock() {
    let harness = Harness::stacked();
    let start_options = StartOptions { time_limit: Some(Duration::from_secs(7)), ..started_by("a test") };
    let run = harness.executor.start(harness.plan.clone(), start_options).await.unwrap().1.await.unwrap();
    assert_eq!(summary_text(&run), "The run was stopped. Reason: its time limit has passed. 2 of 6 moves finished.");

    let harness = Harness::stacked();
    let began = Instant::now();
    let run = harness.start(Pace { step: true, ..Pace::default() }).await.1.await.unwrap();
    assert!(summary_text(&run).contains("nobody resumed it within 60 min") && began.elapsed() > PAUSE_TIMEOUT);
    assert!(harness.nomad.state().world.lock.is_none());
}

#[tokio::test(start_paused = true)]
async fn no_fence_is_set_with_a_token_that_is_about_to_expire() {
    let harness = Harness::stacked();
    harness.nomad.state().world.token.expires = Some(Some(Timestamp(600_000)));
    let (_, task) = harness.start(Pace { step: true, ..Pace::default() }).await;
    assert!(summary_text(&task.await.unwrap()).contains("the run's token is about to expire"));
    assert!(harness.clock.now() < Timestamp(600_000));
}

#[tokio::test(start_paused = true)]
async fn a_pause_overrides_a_pending_resume_and_a_resume_does_not_end_a_later_pause() {
    let harness = Harness::stacked();
    let stepping = Pace { step: true, ..Pace::default() };
    let (id, _run) = harness.start(stepping).await;
    let other = harness.replica();
    sleep(Duration::from_secs(60)).await;
    other.send_command(&id, RunCommand::Resume, "two").await.unwrap();
    other.send_command(&id, RunCommand::Pause, "two").await.unwrap();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(harness.stopped().len(), 1);

    let harness = Harness::stacked();
    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = true);
    let (id, _run) = harness.start(Pace::default()).await;
    sleep(Duration::from_secs(1)).await;
    harness.send_command(&id, RunCommand::Pause).await;
    sleep(Duration::from_secs(1)).await;
    harness.intercept(|name, _, _| no_answer(false).filter(|_| name == "read_command"));
    let pause_number = harness.journals().await[0].pause.as_ref().unwrap().number;
    let command = serde_json::json!({"format": 1, "order": "resume", "why": "", "answers": pause_number});
    harness.nomad.write(&VariableKind::Command.key_for(&id), &command.to_string(), "two", None).await.unwrap();
    harness.wait_for_pause().await;
    harness.intercept(|_, _, _| None);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(
        (summary_text(&*harness.wait_for_pause().await).contains("is unhealthy"), harness.stopped().len()),
        (true, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_is_confirmed_by_a_live_run_or_recovers_a_crashed_one() {
    let harness = Harness::stacked();
    let other = harness.replica();
    let (id, task) = harness.start(Pace::default()).await;
    let send = async |command| other.send_command_or_recover(&id, command, "two", 3 * LOCK_TTL).await.unwrap();
    for (command, is_paused) in [(RunCommand::Pause, true), (RunCommand::Resume, false)] {
        assert!(matches!(send(command).await, CommandResult::Confirmed));
        assert_eq!(harness.journals().await[0].is_paused(), is_paused);
    }
    harness.crash_at_next_stop(task).await;
    assert!(!harness.ineligible().is_empty());
    assert!(
        matches!(send(RunCommand::Stop).await, CommandResult::Recovered(runs) if outcome(&runs[0]) == Outcome::Interrupted)
    );
    assert_eq!(harness.ineligible(), NONE);
}

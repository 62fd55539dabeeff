//! Tests of commands sent through a Variable: their stored format, and their confirmation.

use super::*;

const RELEASED_COMMAND: &str = include_str!("../../../fixtures/order-1.json");

async fn store_command(rig: &Harness, id: &RunId, text: &str) {
    rig.nomad.write(&VariableKind::Command.key_for(id), text, "two", None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_command_in_the_released_format_is_applied() {
    let rig = Harness::stacked();
    let (id, _run) = rig.start(Pace::default()).await;
    store_command(&rig, &id, RELEASED_COMMAND).await;
    assert!(summary_text(&*rig.wait_for_pause().await).starts_with("Paused: an operator at a terminal asked for it"));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_command_pauses_the_run_and_never_resumes_it() {
    for text in [r#"{"format": 2, "order": "stop", "why": ""}"#, r#"{"format": 1, "order": "abort"}"#, "{"] {
        let rig = Harness::stacked();
        let (id, driving) = rig.start(Pace::default()).await;
        store_command(&rig, &id, text).await;
        let paused = rig.wait_for_pause().await;
        assert!(
            summary_text(&paused).contains("a command that is damaged or from a newer release"),
            "{}",
            summary_text(&paused)
        );

        let answers = paused.pause.as_ref().unwrap().number;
        store_command(&rig, &id, &format!(r#"{{"format": 2, "order": "resume", "why": "", "answers": {answers}}}"#))
            .await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!(rig.stopped().len(), 1);
        rig.replica().send_command_and_confirm(&id, RunCommand::Resume, "two").await.unwrap();
        assert_eq!(outcome(&driving.await.unwrap()), Outcome::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_run_confirms_each_command() {
    let rig = Harness::stacked();
    let (id, driving) = rig.start(Pace::default()).await;
    let other = rig.replica();
    for order in [RunCommand::Pause, RunCommand::Step, RunCommand::Pause, RunCommand::Resume, RunCommand::Stop] {
        other.send_command_and_confirm(&id, order, "two").await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(outcome(&driving.await.unwrap()), Outcome::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_command_to_a_crashed_run_fails_even_if_another_process_recovers_it() {
    let rig = Harness::stacked();
    let (id, driving) = rig.start(Pace { step: true, ..Pace::default() }).await;
    let other = rig.replica();
    rig.wait_for_pause().await;
    sleep(Duration::from_secs(1)).await;
    driving.abort();
    let unconfirmed = other.send_command_and_confirm(&id, RunCommand::Step, "two").await;
    assert!(matches!(unconfirmed, Err(CommandError::Unconfirmed(..))), "{unconfirmed:?}");

    sleep(2 * LOCK_TTL).await;
    let clean_up = async {
        sleep(Duration::from_millis(200)).await;
        rig.recover().await
    };
    let (at_a_server, at_a_terminal, _) = tokio::join!(
        other.send_command_and_confirm(&id, RunCommand::Resume, "two"),
        async {
            sleep(Duration::from_millis(100)).await;
            other.send_command_or_recover(&id, RunCommand::Resume, "three", LOCK_TTL).await
        },
        clean_up
    );
    assert!(matches!(at_a_server, Err(CommandError::Interrupted(..))), "{at_a_server:?}");
    assert!(matches!(at_a_terminal, Ok(CommandResult::Recovered(_))), "{at_a_terminal:?}");
}

//! Tests of commands sent through a Variable: their stored format, and their confirmation.

use super::*;

const RELEASED_COMMAND: &str = include_str!("../../../fixtures/order-1.json");

async fn store_command(harness: &Harness, id: &RunId, text: &str) {
    harness.nomad.write(&VariableKind::Command.key_for(id), text, "two", None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_command_in_the_released_format_is_applied() {
    let harness = Harness::stacked();
    let (id, _run) = harness.start(Pace::default()).await;
    store_command(&harness, &id, RELEASED_COMMAND).await;
    assert!(
        summary_text(&*harness.wait_for_pause().await).starts_with("Paused: an operator at a terminal asked for it")
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_is_written_in_the_released_format() {
    let harness = Harness::stacked();
    let (id, _run) = harness.start(Pace::default()).await;
    harness.replica().send_command(&id, RunCommand::Pause, "an operator at a terminal").await.unwrap();
    let stored = harness.nomad.read(&VariableKind::Command.key_for(&id)).await.unwrap().unwrap();
    let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(parse(&stored.text), parse(RELEASED_COMMAND));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_command_pauses_the_run_and_never_resumes_it() {
    let cases = [
        (
            r#"{"format": 2, "order": "stop", "why": ""}"#,
            "from a newer release (format 2; this release reads format 1)",
        ),
        (r#"{"format": 0, "order": "stop", "why": ""}"#, "damaged"),
        (r#"{"order": "stop", "why": ""}"#, "damaged"),
        (r#"{"format": 1, "order": "abort"}"#, "damaged"),
        ("{", "damaged"),
    ];
    for (text, problem) in cases {
        let harness = Harness::stacked();
        let (id, task) = harness.start(Pace::default()).await;
        store_command(&harness, &id, text).await;
        let paused = harness.wait_for_pause().await;
        let summary = summary_text(&paused);
        assert!(summary.contains(&format!("it received a command that is {problem};")), "{summary}");

        let pause_number = paused.pause.as_ref().unwrap().number;
        store_command(
            &harness,
            &id,
            &format!(r#"{{"format": 2, "order": "resume", "why": "", "answers": {pause_number}}}"#),
        )
        .await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!(harness.stopped().len(), 1);
        harness.replica().send_command_and_confirm(&id, RunCommand::Resume, "two").await.unwrap();
        assert_eq!(outcome(&task.await.unwrap()), Outcome::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_run_confirms_each_command() {
    let harness = Harness::stacked();
    let (id, task) = harness.start(Pace::default()).await;
    let other = harness.replica();
    for command in [RunCommand::Pause, RunCommand::Step, RunCommand::Pause, RunCommand::Resume, RunCommand::Stop] {
        other.send_command_and_confirm(&id, command, "two").await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(outcome(&task.await.unwrap()), Outcome::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_command_to_a_crashed_run_fails_even_if_another_process_recovers_it() {
    let harness = Harness::stacked();
    let (id, task) = harness.start(Pace { step: true, ..Pace::default() }).await;
    let other = harness.replica();
    harness.wait_for_pause().await;
    sleep(Duration::from_secs(1)).await;
    task.abort();
    let unconfirmed = other.send_command_and_confirm(&id, RunCommand::Step, "two").await;
    assert!(matches!(unconfirmed, Err(CommandError::Unconfirmed(..))), "{unconfirmed:?}");

    sleep(2 * LOCK_TTL).await;
    let clean_up = async {
        sleep(Duration::from_millis(200)).await;
        harness.recover().await
    };
    let (from_server, from_cli, _) = tokio::join!(
        other.send_command_and_confirm(&id, RunCommand::Resume, "two"),
        async {
            sleep(Duration::from_millis(100)).await;
            other.send_command_or_recover(&id, RunCommand::Resume, "three", LOCK_TTL).await
        },
        clean_up
    );
    assert!(matches!(from_server, Err(CommandError::Interrupted(..))), "{from_server:?}");
    assert!(matches!(from_cli, Ok(CommandResult::Recovered(_))), "{from_cli:?}");
}

//! Tests of commands sent through a Variable: their stored format, and their confirmation.

use super::*;

const RELEASED: &str = include_str!("../../../fixtures/order-1.json");

async fn leave(rig: &Rig, id: &RunId, text: &str) {
    rig.nomad.write(&Part::Orders.of(id), text, "two", None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_order_of_the_released_format_is_obeyed() {
    let rig = Rig::stacked();
    let (id, _run) = rig.start(Pace::default()).await;
    leave(&rig, &id, RELEASED).await;
    assert!(said(&*rig.paused().await).starts_with("Paused: an operator at a terminal asked for it"));
}

#[tokio::test(start_paused = true)]
async fn an_order_that_cannot_be_read_pauses_the_run_and_never_resumes_it() {
    for text in [r#"{"format": 2, "order": "stop", "why": ""}"#, r#"{"format": 1, "order": "abort"}"#, "{"] {
        let rig = Rig::stacked();
        let (id, driving) = rig.start(Pace::default()).await;
        leave(&rig, &id, text).await;
        let paused = rig.paused().await;
        assert!(said(&paused).contains("a command that is damaged or from a newer release"), "{}", said(&paused));

        let answers = paused.pause.as_ref().unwrap().number;
        leave(&rig, &id, &format!(r#"{{"format": 2, "order": "resume", "why": "", "answers": {answers}}}"#)).await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!(rig.stopped().len(), 1);
        rig.replica().order_and_confirm(&id, Order::Resume, "two").await.unwrap();
        assert_eq!(outcome(&driving.await.unwrap()), Outcome::Done);
    }
}

#[tokio::test(start_paused = true)]
async fn a_live_run_confirms_each_order() {
    let rig = Rig::stacked();
    let ((id, driving), other) = (rig.start(Pace::default()).await, rig.replica());
    for order in [Order::Pause, Order::Step, Order::Pause, Order::Resume, Order::Stop] {
        other.order_and_confirm(&id, order, "two").await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(outcome(&driving.await.unwrap()), Outcome::Stopped);
}

#[tokio::test(start_paused = true)]
async fn an_order_to_a_dead_run_fails_also_if_another_process_cleans_up_meanwhile() {
    let rig = Rig::stacked();
    let ((id, driving), other) = (rig.start(Pace { step: true, ..Pace::default() }).await, rig.replica());
    rig.paused().await;
    sleep(Duration::from_secs(1)).await;
    driving.abort();
    let unconfirmed = other.order_and_confirm(&id, Order::Step, "two").await;
    assert!(matches!(unconfirmed, Err(OrderError::Unconfirmed(..))), "{unconfirmed:?}");

    sleep(2 * LEASE).await;
    let clean_up = async {
        sleep(Duration::from_millis(200)).await;
        rig.recover().await
    };
    let (at_a_server, at_a_terminal, _) = tokio::join!(
        other.order_and_confirm(&id, Order::Resume, "two"),
        async {
            sleep(Duration::from_millis(100)).await;
            other.order_and_wait(&id, Order::Resume, "three", LEASE).await
        },
        clean_up
    );
    assert!(matches!(at_a_server, Err(OrderError::Interrupted(..))), "{at_a_server:?}");
    assert!(matches!(at_a_terminal, Ok(Receipt::Recovered(_))), "{at_a_terminal:?}");
}

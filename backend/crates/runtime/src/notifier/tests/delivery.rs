//! What happens when a webhook fails.

use plimsoll_engine::state::WebhookStatus;

use super::*;

async fn failing_with(errors: impl IntoIterator<Item = DeliveryError>) -> World {
    let mut world = World::new(3).with_servers(2).await;
    world.receiver.errors.lock().unwrap().extend(errors);
    world.set_gap(1, true);
    world
}

fn unavailable(retry_after: Option<u64>) -> DeliveryError {
    DeliveryError::Unavailable { status: 503, retry_after: retry_after.map(Duration::from_secs) }
}

impl World {
    fn seconds_between_attempts(&self) -> Vec<u64> {
        self.receiver
            .attempts
            .lock()
            .unwrap()
            .iter()
            .tuple_windows()
            .map(|(one, next)| (*next - *one).as_secs())
            .collect()
    }

    fn status(&self) -> WebhookStatus {
        self.servers[0].region.state().webhooks[&1]
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_is_retried_until_it_arrives_once_and_its_end_waits_its_turn() {
    let mut world = failing_with(vec![DeliveryError::NoAnswer("refused".into()); 7]).await;
    assert_eq!(world.kinds_after(20).await, NONE);
    assert!(world.status().is_failing);
    world.set_gap(1, false);
    assert_eq!(world.kinds_after(600).await, ["gap_opened", "gap_closed"]);
    assert_eq!(world.status(), WebhookStatus { sent: 2, failed_attempts: 7, is_failing: false });
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_stays_down_gets_twelve_attempts_with_growing_pauses() {
    let world = failing_with(vec![unavailable(None); 100]).await;
    assert_eq!(world.kinds_after(7_200).await, NONE);
    let least = [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300];
    for (pause, least) in world.seconds_between_attempts().into_iter().zip_eq(least) {
        assert!((least..=2 * least + 1).contains(&pause), "{pause} s instead of {least} s");
    }
    assert_eq!(world.status(), WebhookStatus { sent: 0, failed_attempts: 12, is_failing: true });
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_up_to_an_hour() {
    let world = failing_with([unavailable(Some(90)), unavailable(Some(u64::MAX))]).await;
    assert_eq!(world.kinds_after(7_200).await, ["gap_opened"]);
    assert_eq!(world.seconds_between_attempts(), [90, 3_600]);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_message_is_not_repeated_and_does_not_block_the_next() {
    let mut world = failing_with([DeliveryError::Rejected(404)]).await;
    assert_eq!(world.kinds_after(600).await, NONE);
    world.set_gap(2, true);
    assert_eq!(world.kinds_after(12).await, ["gap_opened"]);
    assert_eq!(world.status(), WebhookStatus { sent: 1, failed_attempts: 1, is_failing: false });
}

//! The stored record of what a webhook has been told.

use plimsoll_engine::notifications::Notified;

use super::*;
use crate::format_checks::parse;

const FORMAT_1: &str = include_str!("../../../fixtures/notified-1.json");

#[test]
fn format_1_opens_and_is_written_with_the_same_keys_and_values() {
    assert_eq!(parse(&Notified::parse(FORMAT_1).unwrap().to_json()), parse(FORMAT_1));
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_read_silences_nothing() {
    for record in ["not JSON".to_owned(), FORMAT_1.replace(r#""format": 1"#, r#""format": 2"#)] {
        assert_eq!(Notified::parse(&record), None);
        let mut world = World::new(3);
        world.variables.lock().unwrap().record = Some(record);
        world.set_gap(1, true);
        assert_eq!(world.with_servers(2).await.kinds_after(600).await, ["gap_opened"]);
    }
}

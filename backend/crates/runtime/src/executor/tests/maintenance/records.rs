//! Tests that a maintenance's record opens, and that every typed event survives being stored.

use plimsoll_cluster::model::WriteIndex;
use plimsoll_engine::maintenance::{Event, Reason};
use plimsoll_present::describe_maintenance_event;
use plimsoll_shared::time::Timestamp;
use serde_json::Value;

use super::*;
use crate::format_checks::{assert_keeps, every_variant};

const WRITTEN: WriteIndex = WriteIndex { index: 1, at: Timestamp(0) };
/// A maintenance of three nodes: `a` is done, and `b` has not come back.
const FORMAT_1: &str = include_str!("../../../../fixtures/maintenance-1.json");
const FORMAT_1_EVENTS: &str = include_str!("../../../../fixtures/maintenance-1-events.json");

#[test]
fn format_1_opens_and_is_written_with_the_same_keys_and_values() {
    let mut maintenance = Maintenance::from_record(FORMAT_1, WRITTEN).unwrap();
    let [written, stored] =
        [&maintenance.to_record(), FORMAT_1].map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_keeps(&written, &stored, "record");
    // A drain's meta holds the digest, so a later release must compute the same one.
    insta::assert_snapshot!(format!(
        "{}\n{}",
        maintenance.approval_digest(),
        maintenance_report(&maintenance, None, Timestamp(0)).answer
    ));
}

#[test]
fn a_record_that_is_newer_or_damaged_is_refused() {
    let refusal = |field: &str, value: Value| {
        let mut record: Value = serde_json::from_str(FORMAT_1).unwrap();
        record[field] = value;
        Maintenance::from_record(&record.to_string(), WRITTEN).unwrap_err().to_string()
    };
    assert_eq!(refusal("format", 2.into()), "it is from a newer release (format 2; this release reads up to 1)");
    assert_eq!([refusal("done", [3].into()), refusal("request", Value::Null)], ["it is damaged"; 2]);
}

#[test]
fn every_event_and_reason_is_stored_and_has_words() {
    let events = every_variant!(FORMAT_1_EVENTS, "events", Event:
        Approved Waiting Pausing Paused Resumed Stopping Skipped TakenOver MadeIneligible Moved LeftToDrain Draining
        Forcing Drained HandedBack MadeEligible Returned KeptIneligible Rebalanced
    );
    let reasons = every_variant!(FORMAT_1_EVENTS, "reasons", Reason:
        NotPlannable Locked RequestFailed NodeGone NodeUnavailable NodeOptedOut OtherDrain MadeIneligibleByOthers
        MadeEligibleByOthers SideEffect NeedsConsent Forbidden CannotStartFirstYet RunNotStarted RunEnded RunDidHarm
        TooManyRuns BatchRunning StillRunning DrainNotComplete GroupNotHealthy CommandFailed NotBack JustBack
        SystemJobMissing
    );
    let events = events.into_iter().chain(reasons.into_iter().map(|why| Event::Pausing { why })).collect_vec();
    assert_eq!(serde_json::from_str::<Vec<Event>>(&serde_json::to_string(&events).unwrap()).unwrap(), events);
    insta::assert_snapshot!(events.iter().map(describe_maintenance_event).join("\n"));
}

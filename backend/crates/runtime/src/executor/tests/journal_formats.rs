//! Tests that the journals of each format open, and that every typed event survives being stored.

use plimsoll_cluster::model::{GroupPin, Pin, PinMarker, Steering, WriteIndex};
use plimsoll_engine::plan::BlockReason;
use plimsoll_engine::run::{Event, PauseReason, PinStep, Reason, Remark, SerializedJournal};
use plimsoll_present::describe_remark;
use plimsoll_shared::time::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::format_checks::{assert_keeps, every_variant, parse};

const WRITTEN: WriteIndex = WriteIndex { index: 1, at: Timestamp(0) };
/// Journals written by a release: one of a single move, and one of 14 moves with its chunk.
pub const FORMAT_2: &str = include_str!("../../../fixtures/journal-2.json");
const FORMAT_2_HEADER: &str = include_str!("../../../fixtures/journal-2-head.json");
const FORMAT_2_CHUNK: &str = include_str!("../../../fixtures/journal-2-sheet.json");
/// A run that has moved `api`, and crashed with `db` and `web` pinned.
const FORMAT_3: &str = include_str!("../../../fixtures/journal-3.json");
/// One of each event, reason and remark.
const FORMAT_3_EVENTS: &str = include_str!("../../../fixtures/journal-3-events.json");

async fn store(harness: &Harness, header: &Value) {
    let key = VariableKind::Header.key_for(&header["id"].as_str().unwrap().into());
    harness.nomad.write(&key, &header.to_string(), "a release", None).await.unwrap();
}

#[test]
fn format_2_opens_completely_and_shows_its_own_sentences() {
    let single = Run::from_journal(FORMAT_2, WRITTEN).unwrap();
    assert_eq!((single.fence[0].name.as_str(), outcome(&single)), ("node-12", Outcome::Done));
    assert_eq!(summary_text(&single), "Done: autoscaler now runs on node-12. 1 of 1 move finished.");
    let mut long = Run::from_journal(FORMAT_2_HEADER, WRITTEN).unwrap();
    long.add_chunks(&[(0, FORMAT_2_CHUNK)].into());
    assert_eq!(summary_text(&long), "Done: 14 allocations moved. 14 of 14 moves finished.");
    for (run, header) in [(single, FORMAT_2), (long, FORMAT_2_HEADER)] {
        let stored = parse(header)["log"].as_array().unwrap().iter().map(|line| line["text"].clone()).collect_vec();
        assert_eq!(log_lines(&run).map(Value::from).collect_vec(), stored);
    }
}

#[test]
fn format_2_shows_the_sentences_of_a_pause_and_of_a_result() {
    let mut header = parse(FORMAT_2);
    header["moves"][0]["remark"] = json!("it is unhealthy");
    header["review"]["harms"] = json!(["Something is worse."]);
    let report = run_report(&Run::from_journal(&header.to_string(), WRITTEN).unwrap());
    assert_eq!(
        (report.moves[0].remark.as_deref(), &report.harms[0][..]),
        (Some("it is unhealthy"), "Something is worse.")
    );

    let proposal = json!({"moves": 1, "opening": ["web.web[0] from a to b"]});
    header["pause"] = json!({"number": 9, "cause": "trouble", "why": "it is unhealthy", "proposal": proposal});
    (header["phase"], header["ending"]) = (json!("paused"), Value::Null);
    let report = run_report(&Run::from_journal(&header.to_string(), WRITTEN).unwrap());
    assert_eq!((&report.summary.answer.headline[..], json!(report.proposal)), ("Paused: it is unhealthy", proposal));
}

#[tokio::test(start_paused = true)]
async fn a_crashed_run_of_format_2_is_recovered() {
    let harness = Harness::one_gap();
    let index = harness.with_nomad(|nomad| nomad.set_eligible(&"node-12".into(), false));
    let mut header = parse(FORMAT_2);
    (header["phase"], header["ending"], header["review"]) = (json!("deciding"), Value::Null, Value::Null);
    header["fence"][0] = json!({"node": "node-12", "name": "node-12", "mark": {"set": index}, "down": false});
    store(&harness, &header).await;

    assert_eq!((harness.recover().await.len(), harness.ineligible()), (1, vec![]));
    let run = harness.journals().await.remove(0);
    assert_eq!((run.format, outcome(&run)), (Run::FORMAT, Outcome::Interrupted));
    let new_lines = ["autoscaler runs on node-12.", "Cleaning up.", "All fenced nodes are eligible again."];
    assert_eq!(log_lines(&run).skip(7).collect_vec(), new_lines);
}

#[test]
fn a_journal_of_format_2_is_written_back_with_its_keys_and_values() {
    let mut run = Run::from_journal(FORMAT_2_HEADER, WRITTEN).unwrap();
    run.add_chunks(&[(0, FORMAT_2_CHUNK)].into());
    let SerializedJournal { header, chunks } = run.to_journal();
    let [mut released_header, mut released_chunk] = [FORMAT_2_HEADER, FORMAT_2_CHUNK].map(parse);
    // The fixture has one key that is no longer read or written.
    released_header.as_object_mut().unwrap().remove("previewed_from");
    (released_header["format"], released_chunk["format"]) = (json!(3), json!(3));
    for line in released_header["log"].as_array_mut().unwrap() {
        *line = json!({"at": line["at"], "event": line["text"]});
    }
    assert_keeps(&parse(&header), &released_header, "header");
    assert_keeps(&parse(&chunks[&0]), &released_chunk, "chunk");

    // The fixtures have no pause.
    let reasons = [PauseReason::Step, PauseReason::Requested, PauseReason::Problem];
    assert_eq!(json!(reasons), json!(["step", "asked", "trouble"]));
}

#[test]
fn format_3_opens_and_is_written_with_the_same_keys_and_values() {
    let run = Run::from_journal(FORMAT_3, WRITTEN).unwrap();
    insta::assert_snapshot!([summary_text(&run)].into_iter().chain(log_lines(&run)).join("\n"));
    assert_keeps(&parse(&run.to_journal().header), &parse(FORMAT_3), "header");

    use PinStep::{Promoted, Promoting, Registering, Restoring, Starting, Verifying};
    assert_eq!(
        json!([Registering, Starting, Promoting, Promoted, Restoring, Verifying]),
        json!(["registering", "starting", "promoting", "promoted", "restoring", "verifying"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_crashed_run_of_format_3_is_recovered() {
    let harness = Harness::pinned_jobs(&["api", "db", "web"]);
    let run = Run::from_journal(FORMAT_3, WRITTEN).unwrap();
    for pin in &run.pins {
        let destinations = vec!["b".into(), "c".into()];
        let group =
            GroupPin { group: pin.job.job.to_string(), destinations, staying: vec![], steering: Steering::Limit(1) };
        let marker = PinMarker { run: run.id.clone(), version: pin.version };
        harness.with_nomad(|nomad| nomad.pin(&pin.job, &Pin { marker, groups: vec![group] })).unwrap();
    }
    store(&harness, &parse(FORMAT_3)).await;
    assert_eq!(harness.pinned(), ["db", "web"]);
    assert_eq!((outcome(&harness.recover().await[0]), harness.pinned()), (Outcome::Interrupted, vec![]));
}

#[test]
fn a_header_of_another_format_is_refused_but_still_shows_whether_it_left_a_fence() {
    let with_format = |format: &str| FORMAT_2.replace(r#""format": 2"#, &format!(r#""format": {format}"#));
    let refusal = |text: &str| {
        let error = Run::from_journal(text, WRITTEN).unwrap_err();
        (error.to_string(), error.ended_unfenced)
    };
    for format in ["0", "1", "-2", "null", r#""2""#] {
        assert_eq!(refusal(&with_format(format)), ("it is damaged".to_owned(), true), "{format}");
    }
    let newer = "it is from a newer release (format 4; this release reads up to 3)";
    assert_eq!(refusal(&with_format("4")), (newer.to_owned(), true));
    let fenced = with_format("4").replace(r#""down": true"#, r#""down": false"#);
    assert_eq!(refusal(&fenced), (newer.to_owned(), false));
}

#[test]
fn every_event_reason_and_remark_is_stored_and_has_words() {
    let events = every_variant!(FORMAT_3_EVENTS, "events", Event:
        Approved Waiting Pausing Halting Stopping Resuming Stepping CleaningUp Skipped Placed OldEnded Healthy Superseded
        Fenced Stopped NotStopped StopUnanswered NotPlaced Lifted NotLifted KeptIneligible IneligibleByOthers Pinned
        Promoted BackingOut Restored NotRestored Unpinned Evaluating NotEvaluated GapClosed GapNotStarted GapOpen Text
    );
    let reasons = every_variant!(FORMAT_3_EVENTS, "reasons", Reason:
        Done MovesFailed GapsOpen Requested StepMode TimeLimit TokenExpiring NotResumed EndedWhilePaused Crashed LockLost
        JournalFailed UnexpectedResult RequestFailed Unreachable NotPlannable Blocked OldNotEnded NoReplacement NoNode
        ReplacementFailed ReplacementUnhealthy ReplacementSlow ReplacementStopped JobPurged JobStopped JobChanged
        FenceFailed FenceSlow SourceIneligible StopRefused StopLost PlacedBack RepeatedMisses OthersStopped LiftFailed
        FenceTooOld LiftHarmful EvaluationHarmful PinFailed UnexpectedCanary CanaryNotWorking SiblingLost
        PinDeploymentFailed NotPromoted Undone OldNotStopped OldKept RestoreFailed PinKept RestoredLater RestoreUnhealthy
        Hidden Text
    );
    let remarks = every_variant!(FORMAT_3_EVENTS, "remarks", Remark:
        ResultUnknown HealthUnknown GroupDegraded StillBlocked OthersStopped LaunchSkipped Regressed More Hidden Text
    );
    let block_reasons = every_variant!(FORMAT_3_EVENTS, "block_reasons", BlockReason:
        Obstacle PathNotShared JobStopped JobChanged AllocGone SourceUnavailable NoLongerFits PoorDestination
        NoLongerHelps CapacityNotNeeded NotEnoughCapacity WouldPreempt ChecksDisagree EvaluationsQueued LaunchDue
        Unhealthy Rehearsal NoSuchMove
    );

    // Serde buffers a tagged enum inside another, and not every type can be read back from its buffer.
    for why in reasons.iter().cloned().chain(block_reasons.into_iter().map(Reason::from)) {
        let event = Event::Waiting { why: Reason::Undone { why: why.into() } };
        assert_eq!(serde_json::from_str::<Event>(&serde_json::to_string(&event).unwrap()).unwrap(), event);
    }
    let words = events.iter().map(describe_event).chain(reasons.iter().map(describe_reason));
    insta::assert_snapshot!(words.chain(remarks.iter().map(describe_remark)).join("\n"));
}

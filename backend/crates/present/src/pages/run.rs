//! Builds the summary, report and page of a run.

use std::borrow::Cow;

use itertools::Itertools;
use plimsoll_cluster::model::Alloc;
use plimsoll_engine::run::{
    Ending, Event, MoveRecord, PAUSE_TIMEOUT, Pause, PauseReason, Phase, PinStep, Replacement, Run,
};
use plimsoll_shared::api::{
    CommandChoice, Headline, MoveCounts, MoveProgress, PinActivity, RunPage, RunReport, RunSummary,
};
use plimsoll_shared::domain::{Consent, Goal, LogLine, Outcome, PlacementOutcome, RunCommand, Stage, Status};
use plimsoll_shared::ids::{AllocId, JobKey, RunId};
use plimsoll_shared::text::{self, count, singular_or_plural};

use crate::wording::run::{describe_event, describe_new_plan, describe_reason, describe_remark};
use crate::{NodeListing, Presenter};

/// Summarizes a run: one headline for its progress or result, and its moves counted by state.
pub fn run_summary(run: &Run) -> RunSummary {
    let count_at = |stage| run.moves.iter().filter(|record| record.stage == stage).count();
    let counts = MoveCounts {
        all: run.moves.len(),
        healthy: count_at(Stage::Healthy),
        skipped: count_at(Stage::Skipped) + count_at(Stage::Superseded),
        failed: count_at(Stage::Failed),
        in_flight: run.in_flight().count(),
    };
    let failed = if counts.failed > 0 { format!(", and {} failed", counts.failed) } else { String::new() };
    let progress = format!("{} of {} finished{failed}.", counts.healthy, count(counts.all, "move"));
    let ending = run.ending.as_ref().filter(|_| run.is_over());
    let answer = match (ending, run.pause.as_ref().filter(|_| run.is_paused())) {
        (Some(ending), _) => result_headline(run, ending, &progress),
        (None, Some(pause)) => paused_headline(run, pause, &progress),
        (None, None) => Headline::new(Status::Busy, activity_headline(run), with_reason_to_wait(run, progress)),
    };
    let answer = match unreadable_journal_warning(run) {
        Some(warning) => {
            let tone = if answer.tone == Status::Good { Status::Unknown } else { answer.tone };
            Headline { tone, detail: format!("{} {warning}", answer.detail), ..answer }
        }
        None => answer,
    };
    RunSummary {
        id: run.id.clone(),
        answer,
        owner: run.owner.clone(),
        started_at: run.started_at,
        ended_at: ending.map(|_| run.since),
        outcome: ending.map(|ending| ending.outcome),
        paused: run.is_paused(),
        tally: counts,
    }
}

pub fn run_report(run: &Run) -> RunReport {
    RunReport {
        summary: run_summary(run),
        objective: run.objective.clone(),
        pace: run.options.pace,
        choices: choices(run),
        proposal: run
            .pause
            .as_ref()
            .filter(|_| run.is_paused())
            .and_then(|pause| pause.proposal.as_ref().map(describe_new_plan)),
        moves: run.moves.iter().map(|record| progress(run, record)).collect(),
        before: run.before,
        previewed: run.previewed,
        after: run.review.as_ref().and_then(|review| review.after),
        harms: harms(run),
        log: run.log.iter().map(|entry| LogLine { at: entry.at, text: describe_event(&entry.event) }).collect(),
    }
}

/// Marks the replacements that have become healthy since the run ended. A run that ends early stops following them.
pub fn with_later_health<'a, 'b>(run: &'a Run, allocs_of: impl Fn(&JobKey) -> Vec<&'b Alloc>) -> Cow<'a, Run> {
    let mut current = Cow::Borrowed(run);
    for (index, record) in run.stopped_in_flight().filter(|_| run.is_over()) {
        if let Some(new) = healthy_replacement(record, &allocs_of(&record.planned.key))
            && let Some(record) = current.to_mut().moves.get_mut(index)
        {
            let known = record.replacement.take().filter(|known| known.alloc == new.id);
            let found =
                || Replacement { alloc: new.id.clone(), node: new.node.clone(), node_name: None, placement: None };
            record.stage = Stage::Healthy;
            record.replacement = Some(known.unwrap_or_else(found));
        }
    }
    current
}

/// Finds a healthy replacement: the one that the run saw, or a later allocation with the same name that Nomad placed
/// late or rescheduled.
fn healthy_replacement<'a>(record: &MoveRecord, allocs: &[&'a Alloc]) -> Option<&'a Alloc> {
    let by_id = |id: &AllocId| allocs.iter().copied().find(|alloc| alloc.id == *id);
    let old = by_id(&record.planned.alloc);
    let after = record.stop_index.or(old.map(|old| old.create_index)).unwrap_or(0);
    let is_replacement = |new: &&Alloc| new.name == record.planned.name && new.create_index > after && new.is_healthy();
    let seen = record.replacement.as_ref().and_then(|new| by_id(&new.alloc)).filter(|new| new.is_healthy());
    seen.or_else(|| allocs.iter().copied().find(is_replacement)).filter(|_| old.is_none_or(|old| !old.desired_run))
}

/// Warns that the list and the counts of moves are incomplete, if part of the journal could not be read.
fn unreadable_journal_warning(run: &Run) -> Option<String> {
    let chunks = run.unreadable_chunk_count();
    if chunks > 0 {
        return Some(format!(
            "Part of its journal is unreadable, so some moves are not shown or counted: {} under plimsoll/sheets/{} {} \
             missing, damaged or from a newer release.",
            count(chunks, "Variable"),
            run.id,
            singular_or_plural(chunks, "is", "are")
        ));
    }
    let earlier =
        "Part of its journal was unreadable when it was cleaned up, so a move may have progressed further than shown.";
    run.unreadable.at_recovery.then(|| earlier.to_owned())
}

fn with_reason_to_wait(run: &Run, progress: String) -> String {
    match (run.phase, run.log.last().map(|entry| &entry.event)) {
        (Phase::Checking, Some(waiting @ Event::Waiting { .. })) => format!("{} {progress}", describe_event(waiting)),
        _ => progress,
    }
}

fn activity_headline(run: &Run) -> String {
    let in_flight = run.in_flight().map(|(_, record)| &record.planned).collect_vec();
    let current = run.current().map(|record| &record.planned);
    match (run.phase, &in_flight[..], current) {
        (Phase::Reviewing, ..) => "Checking the result".to_owned(),
        _ if run.ending.is_some() && !run.pins.is_empty() => {
            format!("Restoring {}", text::list(run.pins.iter().map(|pin| &pin.job).sorted(), 2))
        }
        _ if run.ending.is_some() || run.pause.is_some() => "Lifting the fence".to_owned(),
        (Phase::Checking, [], Some(planned)) => format!("Checking the move of {}", planned.label()),
        (Phase::Verifying | Phase::Evaluating, ..) | (_, [], None) => "Waiting for the system job to start".to_owned(),
        (_, &[planned], _) | (_, [], Some(planned)) => format!("Moving {} off {}", planned.label(), planned.from),
        (_, several, _) => format!("Moving {}", text::list(several.iter().map(|planned| planned.label()), 2)),
    }
}

fn paused_headline(run: &Run, pause: &Pause, progress: &str) -> Headline {
    let why = describe_reason(&pause.why);
    let (tone, headline) = match pause.cause {
        PauseReason::Step => (Status::Neutral, "Paused before the next move".to_owned()),
        PauseReason::Requested => (Status::Warning, format!("Paused: {why}")),
        PauseReason::Problem => (Status::Bad, format!("Paused: {}", why.trim_end_matches('.'))),
    };
    let in_flight = text::list(run.in_flight().map(|(_, record)| record.planned.label()), 2);
    let next = match in_flight.is_empty() {
        true if run.options.until.is_some_and(|until| until < run.since + PAUSE_TIMEOUT) => {
            "Unless it is resumed, the run ends at its time limit.".to_owned()
        }
        true => format!("Unless it is resumed, the run ends after {}.", text::format_duration(PAUSE_TIMEOUT)),
        false => format!("Still moving: {in_flight}."),
    };
    let is_fencing = run.moves.iter().any(|record| !record.starts_first());
    let state = if is_fencing {
        "No node is fenced. "
    } else if run.pins.is_empty() {
        "No job is pinned. "
    } else {
        ""
    };
    Headline::new(tone, headline, format!("{state}{progress} {next}"))
}

fn result_headline(run: &Run, Ending { outcome, why }: &Ending, progress: &str) -> Headline {
    let why = describe_reason(why);
    let why = why.trim_end_matches('.');
    let harms = harms(run);
    let misses = describe_missed_moves(run);
    let remarks = run.review.iter().flat_map(|review| &review.remarks).map(describe_remark).collect_vec();
    let tone = if !harms.is_empty() || run.has_skipped_needed_moves() {
        Status::Warning
    } else if misses.is_some() || !remarks.is_empty() {
        Status::Neutral
    } else {
        Status::Good
    };
    let harms = harms.into_iter().filter(|harm| *harm != text::capitalised_sentence(why));
    let detail =
        harms.chain([progress.to_owned()]).chain(describe_data_left(run)).chain(misses).chain(remarks).join(" ");
    let ended_early = |tone, headline| Headline::new(tone, headline, format!("Reason: {why}. {detail}"));
    let answer = match outcome {
        Outcome::Done => {
            Headline::new(tone, format!("Done: {}", describe_manual_move(run).as_deref().unwrap_or(why)), &detail)
        }
        Outcome::Halted => ended_early(Status::Bad, "The run halted"),
        Outcome::Stopped => ended_early(Status::Warning, "The run was stopped"),
        Outcome::Interrupted => ended_early(Status::Warning, "The run was interrupted"),
    };
    let needs_operator = run.nodes_left_fenced().next().is_some()
        || !run.left_pinned.is_empty()
        || run.moves.iter().any(|record| record.stage == Stage::Failed);
    if needs_operator { Headline { tone: Status::Bad, ..answer } } else { answer }
}

/// A sentence that says where the data is that the moves have left behind.
fn describe_data_left(run: &Run) -> Option<String> {
    let is_moved = |record: &&MoveRecord| record.replacement.is_some() && !record.planned.key.is_hidden();
    let with_data = run
        .moves
        .iter()
        .filter(is_moved)
        .map(|record| &record.planned)
        .filter(|planned| planned.takes_risk(Consent::LocalMounts));
    let places = text::list(with_data.map(|planned| format!("that of {} on {}", planned.label(), planned.from)), 5);
    (!places.is_empty()).then(|| format!("Data has stayed behind: {places}."))
}

/// Names the one allocation that an operator has picked, and its new node.
fn describe_manual_move(run: &Run) -> Option<String> {
    let record = run
        .moves
        .iter()
        .exactly_one()
        .ok()
        .filter(|record| record.planned.goal == Goal::Manual && record.stage == Stage::Healthy)?;
    Some(format!("{} now runs on {}", record.planned.label(), record.replacement.as_ref()?.node_label()))
}

/// A sentence about the moves that did not achieve what the preview showed.
fn describe_missed_moves(run: &Run) -> Option<String> {
    let counted = |applies: fn(&MoveRecord) -> bool| run.moves.iter().filter(|record| applies(record)).count();
    let misses = [
        (counted(|record| record.stage == Stage::Skipped && !record.result.needless), "skipped"),
        (counted(|record| record.stage == Stage::Superseded), "superseded by somebody else's change"),
        (counted(|record| record.placement() == Some(PlacementOutcome::Bad)), "placed on a node that does not help"),
    ];
    let misses = misses.iter().filter(|(moves, _)| *moves > 0);
    let misses = text::list(
        misses.map(|(moves, what_happened)| {
            format!("{moves} {} {what_happened}", singular_or_plural(*moves, "was", "were"))
        }),
        3,
    );
    (!misses.is_empty()).then(|| format!("{misses}; plan again to see what is left."))
}

fn harms(run: &Run) -> Vec<String> {
    let still_fenced = text::list(run.nodes_left_fenced().map(|fenced| &fenced.name), 5);
    let not_healthy =
        text::list(run.stopped_in_flight().filter(|_| run.is_over()).map(|(_, record)| record.planned.label()), 3);
    let still_pinned = text::list(run.left_pinned.iter().unique(), 5);
    let own = [
        (!still_fenced.is_empty())
            .then(|| format!("It could not lift the fence on {still_fenced}; run plimsoll recover.")),
        (!still_pinned.is_empty()).then(|| format!("It has left {still_pinned} pinned; run plimsoll recover.")),
        (!not_healthy.is_empty())
            .then(|| format!("Nomad was told to stop {not_healthy}, and no healthy replacement was seen.")),
    ];
    own.into_iter().flatten().chain(run.review.iter().flat_map(|review| &review.harms).map(describe_remark)).collect()
}

fn choices(run: &Run) -> Vec<CommandChoice> {
    let remaining = run.moves.iter().filter(|record| record.is_pending()).count();
    let cause = run.pause.as_ref().map(|pause| pause.cause);
    let condition = if cause == Some(PauseReason::Problem) { ", and skips any that is still not safe" } else { "" };
    let has_pins = run.moves.iter().any(MoveRecord::starts_first);
    let choice = |command| {
        let (label, effect) = match command {
            RunCommand::Pause if has_pins => {
                ("Pause", "Finishes the moves that have begun, and starts no other until you resume.".to_owned())
            }
            RunCommand::Stop if has_pins => (
                "Stop the run",
                "Undoes each move that has not stopped its old allocation, restores the jobs, and ends the run."
                    .to_owned(),
            ),
            RunCommand::Pause => {
                ("Pause", "Makes fenced nodes eligible again, and starts no move until you resume.".to_owned())
            }
            RunCommand::Resume if remaining == 0 => {
                ("Finish", "No move is left. Checks the result, and ends the run.".to_owned())
            }
            RunCommand::Resume => {
                ("Resume", format!("Continues with the remaining {}{condition}.", count(remaining, "approved move")))
            }
            RunCommand::Step if remaining < 2 => return None,
            RunCommand::Step => ("Next move", "Makes one more move, and pauses again.".to_owned()),
            RunCommand::Stop => {
                ("Stop the run", "Ends the run now. Allocations that have moved stay where they are.".to_owned())
            }
        };
        run.accepts(command).then(|| CommandChoice { command, label: label.to_owned(), effect })
    };
    let resuming = if cause == Some(PauseReason::Step) {
        [RunCommand::Step, RunCommand::Resume]
    } else {
        [RunCommand::Resume, RunCommand::Step]
    };
    resuming.into_iter().chain([RunCommand::Pause, RunCommand::Stop]).filter_map(choice).collect()
}

/// What a start-first move in flight is waiting for.
fn pin_activity(run: &Run, record: &MoveRecord) -> Option<PinActivity> {
    let pin = run.pin_of(record)?;
    Some(match pin.step {
        _ if pin.backing_out.is_some() => PinActivity::Undoing,
        PinStep::Registering => PinActivity::Pinning,
        PinStep::Starting => PinActivity::Starting,
        PinStep::Promoting | PinStep::Promoted => PinActivity::Stopping,
        PinStep::Restoring | PinStep::Verifying => PinActivity::Restoring,
    })
}

fn progress(run: &Run, record: &MoveRecord) -> MoveProgress {
    let MoveRecord { planned, stage, replacement, result, .. } = record;
    MoveProgress {
        id: planned.alloc.clone(),
        label: planned.label(),
        from: planned.from.clone(),
        from_id: planned.from_id.clone(),
        method: planned.method,
        activity: pin_activity(run, record),
        to: planned.to.clone(),
        exact: planned.exact,
        chance: planned.chance,
        chance_of_to: planned.chance_of_to,
        previewed: planned.describe_destination(),
        placed_on: replacement.as_ref().map(|new| new.node_label().to_owned()),
        placed_on_id: replacement.as_ref().map(|new| new.node.clone()),
        placement: record.placement(),
        replacement: replacement.as_ref().map(|new| new.alloc.clone()),
        fence: result.fence,
        millis_to_healthy: result.healthy_at.zip(result.stopped_at).map(|(end, start)| end.millis_since(start)),
        stage: *stage,
        abandoned: run.is_over() && *stage < Stage::Healthy,
        remark: result.remark.as_ref().map(describe_reason),
    }
}

impl Presenter<'_> {
    /// Summaries of all stored runs, newest first.
    pub fn runs(&self) -> Vec<RunSummary> {
        let runs = self.state.runs.values().sorted_by_key(|run| run.started_at).rev();
        runs.map(|run| self.flag_if_stalled(run, run_summary(&self.audience.filter_run(&self.with_later_health(run)))))
            .collect()
    }

    fn flag_if_stalled(&self, run: &Run, summary: RunSummary) -> RunSummary {
        if !self.state.has_abandoned_pins(run) {
            return summary;
        }
        let detail = "Its process has probably died, and has left a job pinned. Run plimsoll recover.";
        RunSummary { answer: Headline::new(Status::Bad, "The run has stalled", detail), ..summary }
    }

    fn with_later_health<'a>(&self, run: &'a Run) -> Cow<'a, Run> {
        with_later_health(run, |job| self.cluster().allocs_of(job).map(|alloc| &**alloc).collect())
    }

    pub fn run_page(&self, id: &RunId) -> Result<RunPage, Headline> {
        let Some(run) = self.state.runs.get(id) else {
            let detail = match self.is_past() {
                true => "It had not started at this time, or its journal was no longer kept.",
                false => {
                    "Only the latest runs are kept, and NOMAD_TOKEN must be able to read the Variables under plimsoll/."
                }
            };
            return Err(Headline::new(Status::Unknown, format!("There is no run {id}"), detail));
        };
        let mut report = run_report(&self.audience.filter_run(&self.with_later_health(run)));
        report.summary = self.flag_if_stalled(run, report.summary);
        let now_healthy = run.in_flight().filter_map(|(index, _)| report.moves.get(index));
        let now_healthy = now_healthy
            .filter(|progress| progress.stage == Stage::Healthy)
            .map(|progress| &progress.label)
            .collect_vec();
        if !now_healthy.is_empty() {
            let names = text::list(&now_healthy, 3);
            let number = now_healthy.len();
            let noun = singular_or_plural(number, "replacement", "replacements");
            let verb = singular_or_plural(number, "has", "have");
            report.summary.answer.detail += &format!(" Since then, the {noun} of {names} {verb} become healthy.");
        }
        if report.summary.answer.tone == Status::Busy {
            report.summary.answer.detail += " The run continues if you close this page.";
        }
        for progress in &mut report.moves {
            let node = progress.placed_on_id.as_ref().and_then(|id| self.cluster().nodes.get(id));
            progress.placed_on = node.map(|node| node.name.clone()).or(progress.placed_on.take());
        }
        let jobs = run.gaps.iter().map(|record| &record.gap.key).unique();
        let jobs = jobs.filter_map(|key| self.job_coverage(key, NodeListing::None).ok()).collect();
        let max_fence = Some(run.limits().max_fence).filter(|own| *own < self.plan_options.limits.max_fence);
        let log_withheld = report.log.is_empty() && !run.log.is_empty();
        Ok(RunPage { report, max_fence, jobs, log_withheld, cells: self.cells() })
    }
}

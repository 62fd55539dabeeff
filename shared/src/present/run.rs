//! A run, for those who watch it.

use itertools::Itertools;

use super::{Listing, Presenter};
use crate::names::RunId;
use crate::run::{MoveRecord, Phase, Run};
use crate::view::{Answer, Goal, MoveProgress, Outcome, RunPage, RunSummary, Stage, Tone};
use crate::words;

pub fn run_summary(run: &Run) -> RunSummary {
    let ending = run.ending.as_ref().filter(|_| run.is_over());
    let made = run.moves.iter().filter(|record| record.stage == Stage::Healthy).count();
    // A run that skips a move for coverage is done only if the gap has closed without it.
    let skipped =
        run.moves.iter().filter(|record| record.stage == Stage::Skipped && record.planned.goal != Goal::Coverage);
    let skipped = skipped.count();
    let unfinished =
        run.moves.iter().find(|record| ending.is_some() && matches!(record.stage, Stage::Moving | Stage::Starting));
    let tally = format!("{made} of {} finished.", words::count(run.moves.len(), "move"))
        + &unfinished.map_or_else(String::new, |record| {
            format!(" Nomad was told to stop {}, and its replacement was not seen healthy.", record.planned.label())
        });
    let answer = match ending {
        Some(ending) => {
            let why = ending.why.trim_end_matches('.');
            let early = |tone, headline| Answer::new(tone, headline, format!("Reason: {why}. {tally}"));
            match ending.outcome {
                Outcome::Done if skipped > 0 => {
                    let were = words::agree(skipped, "was", "were");
                    let detail =
                        format!("{tally} {skipped} {were} skipped, as the log says; plan again to see what is left.");
                    Answer::new(Tone::Warning, format!("Done: {why}"), detail)
                }
                Outcome::Done => Answer::new(Tone::Good, format!("Done: {why}"), tally),
                Outcome::Halted => early(Tone::Bad, "The run halted"),
                Outcome::Stopped => early(Tone::Warning, "The run was stopped"),
                Outcome::Interrupted => early(Tone::Warning, "The run was interrupted"),
            }
        }
        None => {
            let current = run.moves.iter().find(|record| !matches!(record.stage, Stage::Healthy | Stage::Skipped));
            let headline = match current.map(|record| &record.planned) {
                _ if run.ending.is_some() => "Lifting the fence".to_owned(),
                Some(planned) if run.phase == Phase::Checking => format!("Checking the move of {}", planned.label()),
                Some(planned) => format!("Moving {} off {}", planned.label(), planned.from),
                None => "Waiting for the system job to start".to_owned(),
            };
            Answer::new(Tone::Busy, headline, format!("{tally} The run goes on if this page is closed."))
        }
    };
    RunSummary {
        id: run.id.clone(),
        answer,
        owner: run.owner.clone(),
        started_at: run.started_at,
        ended_at: ending.map(|_| run.since),
        outcome: ending.map(|ending| ending.outcome),
    }
}

impl Presenter<'_> {
    /// Newest first.
    pub fn runs(&self) -> Vec<RunSummary> {
        self.situation.runs.values().rev().filter(|_| self.audience.sees_all()).map(|run| run_summary(run)).collect()
    }

    pub fn run_page(&self, id: &RunId) -> Result<RunPage, Answer> {
        let Some(run) = self.situation.runs.get(id).filter(|_| self.audience.sees_all()) else {
            let detail =
                "Only the latest runs are kept, and NOMAD_TOKEN must be able to read the Variables under plimsoll/.";
            return Err(Answer::new(Tone::Unknown, format!("There is no run {id}"), detail));
        };
        let progress = |MoveRecord { planned, stage, replacement, .. }: &MoveRecord| MoveProgress {
            id: planned.alloc.clone(),
            label: planned.label(),
            from: planned.from.clone(),
            from_id: planned.from_id.clone(),
            previewed: planned.destination(),
            landed: replacement.as_ref().map(|new| self.cluster().node_name(&new.node).to_owned()),
            landed_id: replacement.as_ref().map(|new| new.node.clone()),
            stage: *stage,
            abandoned: run.is_over() && *stage < Stage::Healthy,
        };
        let jobs = run.gaps.iter().map(|record| &record.gap.key).unique();
        Ok(RunPage {
            summary: run_summary(run),
            moves: run.moves.iter().map(progress).collect(),
            jobs: jobs.filter_map(|key| self.job_coverage(key, Listing::None).ok()).collect(),
            cells: self.cells(),
            log: run.log.clone(),
        })
    }
}

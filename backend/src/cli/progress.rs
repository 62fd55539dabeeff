//! Shows a run in the terminal: its log, a progress bar, and a prompt when it pauses.

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use indicatif::{ProgressBar, ProgressStyle};
use plimsoll_engine::run::{Phase, Run};
use plimsoll_present::{describe_event, run_report, run_summary};
use plimsoll_runtime::executor::Executor;
use plimsoll_runtime::region::Region;
use plimsoll_shared::api::RunReport;
use plimsoll_shared::domain::RunCommand;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};

use super::output;
use super::source::operator_name;

const BAR_TEMPLATE: &str = "[{bar:24}] {pos}/{len} {elapsed:>3} {wide_msg}";

/// Shows the run's progress until it ends, and returns the finished run.
pub async fn follow(
    executor: &Executor,
    region: &Region,
    id: &RunId,
    mut task: JoinHandle<Run>,
    interrupt: impl Future<Output = ()>,
) -> Result<Run, JoinError> {
    let mut changes = region.watch();
    let mut interrupt = pin!(interrupt.fuse());
    let mut screen = Screen::default();
    let mut answer = Fuse::<oneshot::Receiver<Option<String>>>::terminated();
    changes.mark_changed();
    let run = loop {
        let mut prompt_again = false;
        tokio::select! {
            run = &mut task => break run?,
            () = &mut interrupt => executor.stop_own_run("its process got Ctrl-C or a termination signal"),
            line = &mut answer => {
                // End of input means that nobody is there to decide, so the run stops.
                let command = line.ok().flatten().map_or(Some(RunCommand::Stop), |line| RunCommand::from_word(&line));
                prompt_again = match command {
                    Some(command) => executor.send_command(id, command, &operator_name()).await.is_err(),
                    None => true,
                };
            }
            _ = changes.changed() => {}
        }
        if let Some(run) = region.state().runs.get(id)
            && screen.show(run, prompt_again)
            && answer.is_terminated()
        {
            answer = read_line().fuse();
        }
    };
    screen.show(&run, false);
    Ok(run)
}

/// What has been printed so far. Write errors are ignored, because a closed terminal must not end the run.
#[derive(Default)]
struct Screen {
    /// How many lines of the log have been printed.
    printed_lines: usize,
    /// The progress bar, or `None` during a pause. It is drawn only if standard error is a terminal.
    bar: Option<ProgressBar>,
    /// The revision of the run for which the prompt was last printed.
    prompted_revision: Option<u64>,
}

impl Screen {
    /// Prints what is new. Returns true if it has printed a prompt and expects an answer.
    fn show(&mut self, run: &Run, prompt_again: bool) -> bool {
        let summary = run_summary(run);
        let is_paused = run.phase == Phase::Paused;
        if let Some(bar) = self.bar.take_if(|_| is_paused || run.is_over()) {
            bar.finish_and_clear();
        }
        let new_lines = run.log.iter().skip(self.printed_lines.saturating_sub(run.dropped_log_lines));
        let print = || {
            _ = output::lines(new_lines.map(|line| format!("{}  {}", line.at.rfc3339(), describe_event(&line.event))));
        };
        self.printed_lines = run.dropped_log_lines + run.log.len();
        if is_paused || run.is_over() {
            print();
        } else {
            let bar = self.bar.get_or_insert_with(|| new_bar(summary.tally.all));
            bar.suspend(print);
            bar.set_position(summary.tally.finished() as u64);
            bar.set_message(text::printable(&summary.answer.headline));
        }
        let should_prompt = is_paused && (prompt_again || self.prompted_revision != Some(run.revision));
        if should_prompt {
            self.prompted_revision = Some(run.revision);
            _ = output::lines(pause_prompt(&run_report(run)));
        }
        should_prompt && io::stdin().is_terminal()
    }
}

fn new_bar(moves: usize) -> ProgressBar {
    let style = ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(moves as u64).with_style(style.progress_chars("=> "));
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}

fn pause_prompt(RunReport { summary, choices, proposal, .. }: &RunReport) -> Vec<String> {
    let proposal = proposal.iter().flat_map(|replan| match replan.moves {
        0 => vec!["A new plan would move nothing.".to_owned()],
        moves => {
            let lead = format!("A new plan would have {}. To use it, stop and plan again.", text::count(moves, "move"));
            [lead].into_iter().chain(replan.first_moves.iter().map(|step| format!("   {step}"))).collect()
        }
    });
    let question = match io::stdin().is_terminal() {
        true => "Type one of these:".to_owned(),
        false => format!("Decide on the run's page, or with `plimsoll runs {} COMMAND`:", summary.id),
    };
    let choices = choices.iter().map(|choice| format!("   {:<8}{}", choice.command.into_str(), choice.effect));
    [String::new(), summary.answer.to_string()].into_iter().chain(proposal).chain([question]).chain(choices).collect()
}

/// Reads a line from standard input on its own thread.
///
/// Call this only during a pause. The shell suspends a background job that reads from the terminal, and a
/// suspended run would leave its nodes fenced.
pub fn read_line() -> oneshot::Receiver<Option<String>> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || sender.send(io::stdin().lines().next().and_then(Result::ok)));
    receiver
}

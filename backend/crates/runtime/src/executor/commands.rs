//! Sends pause, resume, step and stop commands to a run. If another process drives the run, they go through a Variable.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::acl::TokenOwner;
use plimsoll_engine::run::{CommandRequest, Interrupt, Run};
use plimsoll_shared::domain::{Outcome, RunCommand};
use plimsoll_shared::ids::RunId;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::journal::load_chunks;
use super::{
    Audit, ClusterApi, CommandError, Executor, InterruptSender, StartError, StoredVariable, VariableKey, VariableKind,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long an HTTP request waits for the run to confirm a command.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);
const CONFIRMATION_POLL_INTERVAL: Duration = Duration::from_millis(150);

/// A command as stored in a Variable. This is a stored format: the run may be driven by a different release.
#[derive(Serialize, Deserialize)]
struct StoredCommand {
    format: u32,
    #[serde(flatten)]
    request: CommandRequest,
}

/// Why a stored command cannot be read.
#[derive(Debug, thiserror::Error)]
enum UnreadableCommand {
    #[error("from a newer release (format {0}; this release reads format {known})", known = StoredCommand::FORMAT)]
    NewerFormat(u64),
    #[error("damaged")]
    Damaged,
}

impl StoredCommand {
    const FORMAT: u32 = 1;

    fn parse(variable: &StoredVariable) -> Result<CommandRequest, UnreadableCommand> {
        let json: Value = serde_json::from_str(&variable.text).unwrap_or_default();
        match json["format"].as_u64() {
            Some(format) if format > u64::from(Self::FORMAT) => Err(UnreadableCommand::NewerFormat(format)),
            Some(format) if format == u64::from(Self::FORMAT) => {
                Self::deserialize(&json).map(|stored| stored.request).map_err(|_| UnreadableCommand::Damaged)
            }
            _ => Err(UnreadableCommand::Damaged),
        }
    }
}

/// The result of sending a command and waiting for it.
#[derive(Debug)]
pub enum CommandResult {
    Confirmed,
    /// No process held the lock, so these crashed runs were recovered instead.
    Recovered(Vec<Run>),
    Unconfirmed,
}

impl Executor {
    pub async fn send_command(&self, id: &RunId, command: RunCommand, by: &str) -> Result<(), CommandError> {
        self.deliver_command(id, CommandRequest { command, why: format!("{by} asked for it"), pause_number: None }, by)
            .await
    }

    /// Sends a command, and fails unless the run is seen to act on it. This is for the server, whose recovery loop
    /// cleans up crashed runs.
    pub async fn send_command_and_confirm(
        &self,
        id: &RunId,
        command: RunCommand,
        by: &str,
    ) -> Result<(), CommandError> {
        if self.token_owner == TokenOwner::Process && self.is_driving(id) {
            return self.send_command(id, command, by).await;
        }
        let pause_before = pause_number(&*self.latest_run(id).await?);
        self.send_command(id, command, by).await?;
        let confirmation = async {
            loop {
                sleep(CONFIRMATION_POLL_INTERVAL).await;
                let Ok(run) = self.latest_run(id).await else { continue };
                let is_confirmed = match command {
                    RunCommand::Stop => false,
                    RunCommand::Pause => run.pause.is_some(),
                    RunCommand::Resume | RunCommand::Step => pause_number(&run) != pause_before,
                };
                if is_interrupted(&run) && command != RunCommand::Stop {
                    return Err(CommandError::Interrupted(id.clone(), command));
                }
                if is_confirmed || run.ending.is_some() {
                    return Ok(());
                }
            }
        };
        timeout(CONFIRMATION_TIMEOUT, confirmation)
            .await
            .unwrap_or_else(|_| Err(CommandError::Unconfirmed(id.clone(), command)))
    }

    /// Sends a command and waits for it, recovering the run if its process has crashed. This is for the CLI, which has
    /// no recovery loop.
    pub async fn send_command_or_recover(
        &self,
        id: &RunId,
        command: RunCommand,
        by: &str,
        max_wait: Duration,
    ) -> Result<CommandResult, CommandError> {
        let began = Instant::now();
        let pause_before = pause_number(&self.read_header(id).await?);
        self.send_command(id, command, by).await?;
        while began.elapsed() < max_wait {
            sleep(POLL_INTERVAL).await;
            let mut run = self.read_header(id).await?;
            if run.is_over() && is_interrupted(&run) {
                load_chunks(self.api.store(), &mut run).await?;
                return Ok(CommandResult::Recovered(vec![run]));
            }
            let is_confirmed = match command {
                RunCommand::Stop => run.is_over(),
                RunCommand::Pause => run.is_over() || run.is_paused(),
                RunCommand::Resume | RunCommand::Step => run.is_over() || pause_number(&run) != pause_before,
            };
            if is_confirmed {
                return Ok(CommandResult::Confirmed);
            }
            match self.recover(Duration::ZERO).await {
                Err(StartError::Busy(_)) => {}
                Err(error) => return Err(CommandError::Recovery(error)),
                // The run ended after it was read. The next iteration finds out how.
                Ok(runs) if runs.is_empty() => {}
                Ok(runs) => return Ok(CommandResult::Recovered(runs)),
            }
        }
        Ok(CommandResult::Unconfirmed)
    }

    fn is_driving(&self, id: &RunId) -> bool {
        self.active_run.borrow().as_ref().is_some_and(|(active, _)| active == id)
    }

    /// The latest state of a run. If this process drives it, the state in memory may be newer than the journal.
    async fn latest_run(&self, id: &RunId) -> Result<Arc<Run>, CommandError> {
        match self.region.state().runs.get(id).filter(|_| self.is_driving(id)).cloned() {
            Some(in_memory) => Ok(in_memory),
            None => self.read_header(id).await.map(Arc::new),
        }
    }

    async fn read_header(&self, id: &RunId) -> Result<Run, CommandError> {
        let variable = if VariableKey::is_valid_run_id(id) {
            self.api.store().read(&VariableKind::Header.key_for(id)).await?
        } else {
            None
        };
        let run = variable.and_then(|variable| Run::from_journal(&variable.text, variable.written).ok());
        run.ok_or_else(|| CommandError::Unknown(id.clone()))
    }

    /// Stops the run that this process drives, if any. This works even if Nomad is unreachable.
    pub fn stop_own_run(&self, why: &str) {
        if let Some((_, sender)) = &*self.active_run.borrow() {
            _ = sender.send(Interrupt::Command(CommandRequest::stop(why)));
        }
    }

    pub(super) async fn deliver_command(
        &self,
        id: &RunId,
        request: CommandRequest,
        by: &str,
    ) -> Result<(), CommandError> {
        let store = self.api.store();
        let command = request.command;
        let sender = self.active_run.borrow().clone().filter(|(active, _)| active == id).map(|(_, sender)| sender);
        let run = self.latest_run(id).await?;
        if run.ending.is_some() {
            return Err(CommandError::Over(id.clone()));
        }
        // Send a pause even if the run looks paused, because a resume may still be pending.
        if command.resumes_run() && !run.is_paused() {
            return Err(CommandError::NotPaused(id.clone(), command));
        }
        let request = CommandRequest { pause_number: pause_number(&run), ..request };
        // The audit log calls a command an `order`.
        let audit = Audit { by: by.to_owned(), ..Audit::of(&run) };
        // With an operator's token, always write the Variable, so that Nomad's ACLs decide whether it is allowed.
        if let Some(sender) = sender.filter(|_| self.token_owner == TokenOwner::Process) {
            audit.record("order", command, &Ok(()));
            return sender.send(Interrupt::Command(request)).map_err(|_| CommandError::Over(id.clone()));
        }
        // The Variable holds only the last command, so do not overwrite a stop that the run may not have read yet.
        let key = VariableKind::Command.key_for(id);
        let last = store.read(&key).await?;
        let last_request = last.as_ref().and_then(|variable| StoredCommand::parse(variable).ok());
        if last_request.is_some_and(|request| request.command == RunCommand::Stop) {
            return if command == RunCommand::Stop { Ok(()) } else { Err(CommandError::Over(id.clone())) };
        }
        let text = serde_json::to_string(&StoredCommand { format: StoredCommand::FORMAT, request }).unwrap_or_default();
        let check_index = last.map_or(0, |variable| variable.written.index);
        match audit.write("order", command, store.write(&key, &text, by, Some(check_index))).await {
            Err(error) if error.is_certainly_not_applied() => Err(error.into()),
            Err(error) => match store.read(&key).await {
                Ok(Some(variable)) if variable.text == text && variable.written.index > check_index => Ok(()),
                _ => Err(error.into()),
            },
            Ok(_) => Ok(()),
        }
    }
}

fn pause_number(run: &Run) -> Option<u64> {
    run.pause.as_ref().map(|pause| pause.number)
}

/// Whether recovery has ended the run, which means that the operator's command had no effect.
fn is_interrupted(run: &Run) -> bool {
    run.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Interrupted)
}

/// Polls a run's command Variable, and forwards each new command to its driver.
pub async fn forward_stored_commands(api: Arc<dyn ClusterApi>, id: RunId, sender: InterruptSender) {
    let key = VariableKind::Command.key_for(&id);
    let mut last_index = 0;
    loop {
        sleep(POLL_INTERVAL).await;
        let Ok(Some(variable)) = api.store().read(&key).await else { continue };
        if variable.written.index == last_index {
            continue;
        }
        last_index = variable.written.index;
        // An unreadable command may have been a stop, so pause instead of ignoring it.
        let request = StoredCommand::parse(&variable).unwrap_or_else(|problem| CommandRequest {
            command: RunCommand::Pause,
            why: format!("it received a command that is {problem}; send the command again"),
            pause_number: None,
        });
        _ = sender.send(Interrupt::Command(request));
    }
}

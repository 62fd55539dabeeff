//! Sends pause, resume, step and stop commands to a run. If another process drives the run, they go through a Variable.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_cluster::acl::Holder;
use plimsoll_engine::run::{Directive, Message, Run};
use plimsoll_shared::domain::{Order, Outcome};
use plimsoll_shared::ids::RunId;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::journal::add_sheets;
use super::{Audit, Control, Entry, Key, Mailbox, OrderError, Part, Rebalancer, StartError};

const POLL: Duration = Duration::from_millis(500);
/// How long an HTTP request waits for the run to confirm a command.
const CONFIRMATION: Duration = Duration::from_secs(10);
const CONFIRMATION_POLL: Duration = Duration::from_millis(150);

/// A command as stored in a Variable. This is a stored format: the run may be driven by a different release.
#[derive(Serialize, Deserialize)]
struct Note {
    format: u32,
    #[serde(flatten)]
    directive: Directive,
}

impl Note {
    const FORMAT: u32 = 1;

    fn read(entry: &Entry) -> Option<Directive> {
        let note = serde_json::from_str::<Self>(&entry.text).ok()?;
        (note.format == Self::FORMAT).then_some(note.directive)
    }
}

/// The result of sending a command and waiting for it.
#[derive(Debug)]
pub enum Receipt {
    Heard,
    /// No process held the lock, so these crashed runs were recovered instead.
    Recovered(Vec<Run>),
    Unheard,
}

impl Rebalancer {
    pub async fn order(&self, id: &RunId, order: Order, by: &str) -> Result<(), OrderError> {
        self.direct(id, Directive { order, why: format!("{by} asked for it"), answers: None }, by).await
    }

    /// Sends a command, and fails unless the run is seen to act on it. This is for the server, whose recovery loop
    /// cleans up crashed runs.
    pub async fn order_and_confirm(&self, id: &RunId, order: Order, by: &str) -> Result<(), OrderError> {
        if self.holder == Holder::Process && self.drives(id) {
            return self.order(id, order, by).await;
        }
        let before = pause_number(&*self.latest(id).await?);
        self.order(id, order, by).await?;
        let confirmation = async {
            loop {
                sleep(CONFIRMATION_POLL).await;
                let Ok(run) = self.latest(id).await else { continue };
                let is_heard = match order {
                    Order::Stop => false,
                    Order::Pause => run.pause.is_some(),
                    Order::Resume | Order::Step => pause_number(&run) != before,
                };
                if is_interrupted(&run) && order != Order::Stop {
                    return Err(OrderError::Interrupted(id.clone(), order));
                }
                if is_heard || run.ending.is_some() {
                    return Ok(());
                }
            }
        };
        timeout(CONFIRMATION, confirmation).await.unwrap_or_else(|_| Err(OrderError::Unconfirmed(id.clone(), order)))
    }

    /// Sends a command and waits for it, recovering the run if its process has crashed. This is for the CLI, which has
    /// no recovery loop.
    pub async fn order_and_wait(
        &self,
        id: &RunId,
        order: Order,
        by: &str,
        patience: Duration,
    ) -> Result<Receipt, OrderError> {
        let (began, before) = (Instant::now(), pause_number(&self.head(id).await?));
        self.order(id, order, by).await?;
        while began.elapsed() < patience {
            sleep(POLL).await;
            let mut run = self.head(id).await?;
            if run.is_over() && is_interrupted(&run) {
                add_sheets(self.control.store(), &mut run).await?;
                return Ok(Receipt::Recovered(vec![run]));
            }
            let is_heard = match order {
                Order::Stop => run.is_over(),
                Order::Pause => run.is_over() || run.is_paused(),
                Order::Resume | Order::Step => run.is_over() || pause_number(&run) != before,
            };
            if is_heard {
                return Ok(Receipt::Heard);
            }
            match self.recover(Duration::ZERO).await {
                Err(StartError::Busy(_)) => {}
                Err(error) => return Err(OrderError::Recovery(error)),
                // The run ended after it was read. The next iteration finds out how.
                Ok(runs) if runs.is_empty() => {}
                Ok(runs) => return Ok(Receipt::Recovered(runs)),
            }
        }
        Ok(Receipt::Unheard)
    }

    fn drives(&self, id: &RunId) -> bool {
        self.active.borrow().as_ref().is_some_and(|(active, _)| active == id)
    }

    /// The latest state of a run. If this process drives it, the state in memory may be newer than the journal.
    async fn latest(&self, id: &RunId) -> Result<Arc<Run>, OrderError> {
        match self.region.situation().runs.get(id).filter(|_| self.drives(id)).cloned() {
            Some(own) => Ok(own),
            None => self.head(id).await.map(Arc::new),
        }
    }

    async fn head(&self, id: &RunId) -> Result<Run, OrderError> {
        let entry = if Key::can_hold(id) { self.control.store().read(&Part::Head.of(id)).await? } else { None };
        let run = entry.and_then(|entry| Run::from_journal(&entry.text, entry.stamp).ok());
        run.ok_or_else(|| OrderError::Unknown(id.clone()))
    }

    /// Stops the run that this process drives, if any. This works even if Nomad is unreachable.
    pub fn stop_own_run(&self, why: &str) {
        if let Some((_, mailbox)) = &*self.active.borrow() {
            _ = mailbox.send(Message::Directive(Directive::stop(why)));
        }
    }

    pub(super) async fn direct(&self, id: &RunId, directive: Directive, by: &str) -> Result<(), OrderError> {
        let (store, order) = (self.control.store(), directive.order);
        let mailbox = self.active.borrow().clone().filter(|(active, _)| active == id).map(|(_, mailbox)| mailbox);
        let run = self.latest(id).await?;
        if run.ending.is_some() {
            return Err(OrderError::Over(id.clone()));
        }
        // Send a pause even if the run looks paused, because a resume may still be pending.
        if order.goes_on() && !run.is_paused() {
            return Err(OrderError::Idle(id.clone(), order));
        }
        let directive = Directive { answers: pause_number(&run), ..directive };
        let audit = Audit { by: by.to_owned(), ..Audit::of(&run) };
        // With an operator's token, always write the Variable, so that Nomad's ACLs decide whether it is allowed.
        if let Some(mailbox) = mailbox.filter(|_| self.holder == Holder::Process) {
            audit.record("order", order, &Ok(()));
            return mailbox.send(Message::Directive(directive)).map_err(|_| OrderError::Over(id.clone()));
        }
        // The Variable holds only the last command, so do not overwrite a stop that the run may not have read yet.
        let key = Part::Orders.of(id);
        let last = store.read(&key).await?;
        if last.as_ref().and_then(Note::read).is_some_and(|last| last.order == Order::Stop) {
            return if order == Order::Stop { Ok(()) } else { Err(OrderError::Over(id.clone())) };
        }
        let text = serde_json::to_string(&Note { format: Note::FORMAT, directive }).unwrap_or_default();
        let over = last.map_or(0, |entry| entry.stamp.index);
        match audit.write("order", order, store.write(&key, &text, by, Some(over))).await {
            Err(error) if error.is_refusal() => Err(error.into()),
            Err(error) => match store.read(&key).await {
                Ok(Some(entry)) if entry.text == text && entry.stamp.index > over => Ok(()),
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
pub async fn relay(control: Arc<dyn Control>, id: RunId, mailbox: Mailbox) {
    let (key, mut seen) = (Part::Orders.of(&id), 0);
    loop {
        sleep(POLL).await;
        if let Ok(Some(entry)) = control.store().read(&key).await
            && std::mem::replace(&mut seen, entry.stamp.index) != entry.stamp.index
        {
            // An unreadable command may have been a stop, so pause instead of ignoring it.
            let directive = Note::read(&entry).unwrap_or_else(|| Directive {
                order: Order::Pause,
                why: "it received a command that is damaged or from a newer release; send the command again".to_owned(),
                answers: None,
            });
            _ = mailbox.send(Message::Directive(directive));
        }
    }
}

//! Pause, resume, step and stop. A run that another process drives gets them through a Variable.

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
/// How long a request waits for the run to confirm an order, and how often it looks.
const CONFIRMATION: Duration = Duration::from_secs(10);
const CONFIRMATION_POLL: Duration = Duration::from_millis(150);

/// A stored format, read by whichever release drives the run.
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

/// What became of an order.
#[derive(Debug)]
pub enum Receipt {
    Heard,
    /// Nobody held the lock, so these runs have been cleaned up.
    Recovered(Vec<Run>),
    Unheard,
}

impl Rebalancer {
    pub async fn order(&self, id: &RunId, order: Order, by: &str) -> Result<(), OrderError> {
        self.direct(id, Directive { order, why: format!("{by} asked for it"), answers: None }, by).await
    }

    /// For a server. It fails unless the run is seen to act on the order; the patrol cleans up after a dead one.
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

    /// For a caller with no patrol, which would otherwise never learn that a run has lost its driver.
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
                // It has ended since it was read. The next round tells how.
                Ok(runs) if runs.is_empty() => {}
                Ok(runs) => return Ok(Receipt::Recovered(runs)),
            }
        }
        Ok(Receipt::Unheard)
    }

    fn drives(&self, id: &RunId) -> bool {
        self.active.borrow().as_ref().is_some_and(|(active, _)| active == id)
    }

    /// A run of this process may be ahead of its journal.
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

    /// This needs no answer from Nomad.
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
        // A pause is passed on even if the run seems paused: an order to resume may be on its way.
        if order.goes_on() && !run.is_paused() {
            return Err(OrderError::Idle(id.clone(), order));
        }
        let directive = Directive { answers: pause_number(&run), ..directive };
        let audit = Audit { by: by.to_owned(), ..Audit::of(&run) };
        // An operator's own token writes even to a run of this process, so that Nomad's ACLs decide.
        if let Some(mailbox) = mailbox.filter(|_| self.holder == Holder::Process) {
            audit.record("order", order, &Ok(()));
            return mailbox.send(Message::Directive(directive)).map_err(|_| OrderError::Over(id.clone()));
        }
        // Only the last order is kept, and a stop that has yet to be read must not be lost to it.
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

/// Whether a recovery has taken the run over, so that no order of an operator had any effect.
fn is_interrupted(run: &Run) -> bool {
    run.ending.as_ref().is_some_and(|ending| ending.outcome == Outcome::Interrupted)
}

/// Passes on each order that is left for a run.
pub async fn relay(control: Arc<dyn Control>, id: RunId, mailbox: Mailbox) {
    let (key, mut seen) = (Part::Orders.of(&id), 0);
    loop {
        sleep(POLL).await;
        if let Ok(Some(entry)) = control.store().read(&key).await
            && std::mem::replace(&mut seen, entry.stamp.index) != entry.stamp.index
        {
            // It may have been a stop, so the run must not go on as if nothing had been said.
            let directive = Note::read(&entry).unwrap_or_else(|| Directive {
                order: Order::Pause,
                why: "it got an order that is damaged or from a newer release; give that order again".to_owned(),
                answers: None,
            });
            _ = mailbox.send(Message::Directive(directive));
        }
    }
}

//! Pause, resume, step and stop. A run that another process drives gets them through a Variable.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_shared::names::RunId;
use plimsoll_shared::preflight::Holder;
use plimsoll_shared::run::{Directive, Message, Run};
use plimsoll_shared::view::Order;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Audit, Control, Entry, Key, Mailbox, OrderError, Part, Rebalancer, StartError};

const POLL: Duration = Duration::from_millis(500);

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
        serde_json::from_str::<Self>(&entry.text).ok().map(|note| note.directive)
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

    /// For a caller with no patrol, which would otherwise never learn that a run has lost its driver.
    pub async fn order_and_wait(
        &self,
        id: &RunId,
        order: Order,
        by: &str,
        patience: Duration,
    ) -> Result<Receipt, OrderError> {
        let pause = |run: &Run| run.pause.as_ref().map(|pause| pause.number);
        let (began, before) = (Instant::now(), pause(&self.head(id).await?));
        self.order(id, order, by).await?;
        while began.elapsed() < patience {
            sleep(POLL).await;
            let run = self.head(id).await?;
            let is_heard = match order {
                Order::Stop => run.is_over(),
                Order::Pause => run.is_over() || run.is_paused(),
                Order::Resume | Order::Step => run.is_over() || pause(&run) != before,
            };
            if is_heard {
                return Ok(Receipt::Heard);
            }
            match self.recover(Duration::ZERO).await {
                Err(StartError::Busy(_)) => {}
                Err(error) => return Err(OrderError::Recovery(error)),
                // It has ended by itself since it was read.
                Ok(runs) if runs.is_empty() => return Ok(Receipt::Heard),
                Ok(runs) => return Ok(Receipt::Recovered(runs)),
            }
        }
        Ok(Receipt::Unheard)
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
        let run = match mailbox.as_ref().and_then(|_| self.region.situation().runs.get(id).cloned()) {
            Some(own) => own,
            None => Arc::new(self.head(id).await?),
        };
        if run.ending.is_some() {
            return Err(OrderError::Over(id.clone()));
        }
        // A pause is passed on even if the run seems paused: an order to resume may be on its way.
        if order.goes_on() && !run.is_paused() {
            return Err(OrderError::Idle(id.clone(), order));
        }
        let directive = Directive { answers: run.pause.as_ref().map(|pause| pause.number), ..directive };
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

/// Passes on each order that is left for a run.
pub async fn relay(control: Arc<dyn Control>, id: RunId, mailbox: Mailbox) {
    let (key, mut seen) = (Part::Orders.of(&id), 0);
    loop {
        sleep(POLL).await;
        if let Ok(Some(entry)) = control.store().read(&key).await
            && std::mem::replace(&mut seen, entry.stamp.index) != entry.stamp.index
            && let Some(directive) = Note::read(&entry)
        {
            _ = mailbox.send(Message::Directive(directive));
        }
    }
}

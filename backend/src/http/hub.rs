//! Viewers of the same page share one view, worked out once for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_shared::link::{Link, Place};
use plimsoll_shared::present::Audience;
use plimsoll_shared::view::{Admission, Role};
use tokio::sync::watch;

use super::App;
use super::issue::Issue;

pub type Topic = (Link, Audience);
pub type Editions = watch::Sender<Option<Arc<Issue>>>;

#[derive(Default)]
pub struct Hub(Mutex<HashMap<Topic, Editions>>);

impl Hub {
    fn topics(&self) -> MutexGuard<'_, HashMap<Topic, Editions>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes a topic if it has no readers. Under the lock, none can join meanwhile.
    pub fn retires(&self, topic: &Topic, editions: &Editions) -> bool {
        let mut topics = self.topics();
        editions.is_closed() && topics.remove(topic).is_some()
    }

    /// Closing its channel tells its readers that their view is no longer kept up.
    pub fn abandon(&self, topic: &Topic) {
        self.topics().remove(topic);
    }
}

impl App {
    /// The receiver is marked as changed, and holds `None` until the first edition is ready.
    pub(super) fn subscribe(self: &Arc<Self>, link: &Link, audience: Audience) -> watch::Receiver<Option<Arc<Issue>>> {
        let (subject, audience) = match audience.role {
            // Every page is the same to a stranger, who must not take a place at the planner.
            Role::Stranger => {
                let region = link.region.clone().filter(|_| audience.admission != Admission::Anonymous);
                (Link { region, ..Place::Nowhere.into() }, audience)
            }
            // Another site may frame an embedded page, so it must offer nothing to press.
            _ if link.embed => (link.subject(), Audience { role: Role::ReadOnly, ..audience }),
            _ => (link.subject(), audience),
        };
        let mut topics = self.hub.topics();
        let editions = topics.entry((subject, audience)).or_insert_with_key(|topic| {
            let editions = Editions::default();
            tokio::spawn(self.clone().publish(topic.clone(), editions.clone()));
            editions
        });
        let mut receiver = editions.subscribe();
        receiver.mark_changed();
        receiver
    }
}

//! The subscriptions to live views. Viewers of the same page share one view, which is computed once for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_present::Audience;
use plimsoll_runtime::tasks::catch_panic;
use plimsoll_shared::api::{AuthStatus, Role};
use plimsoll_shared::url::{PageRoute, PageUrl};
use tokio::sync::watch;

use super::encoding::EncodedRevision;
use crate::http::error::ApiResult;

/// What subscribers must have in common to share a view: the page, and what they may see.
pub type Topic = (PageUrl, Audience);
pub type RevisionSender = watch::Sender<Option<Arc<EncodedRevision>>>;
pub type RevisionReceiver = watch::Receiver<Option<Arc<EncodedRevision>>>;

pub fn topic(url: &PageUrl, audience: Audience) -> Topic {
    match audience.role {
        // Every page shows the same sign-in form to this caller, who must not use up a planner permit.
        Role::Unauthenticated => {
            let region = url.region.clone().filter(|_| audience.auth_status != AuthStatus::Anonymous);
            (PageUrl { region, ..PageRoute::NotFound.into() }, audience)
        }
        // Another site may frame an embedded page, so it must have no buttons that write.
        _ if url.embed => (url.subscription_key(), Audience { role: Role::ReadOnly, ..audience }),
        _ => (url.subscription_key(), audience),
    }
}

#[derive(Default)]
pub struct Hub(Mutex<HashMap<Topic, RevisionSender>>);

impl Hub {
    fn topics(&self) -> MutexGuard<'_, HashMap<Topic, RevisionSender>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes a topic if it has no subscribers, and returns whether it did. The lock keeps new ones from joining.
    pub fn remove_if_unused(&self, topic: &Topic, sender: &RevisionSender) -> bool {
        let mut topics = self.topics();
        sender.is_closed() && topics.remove(topic).is_some()
    }

    /// Subscribes to a topic, and starts its publisher if it has none.
    ///
    /// If the publisher fails or panics, the channel closes, and so does each subscriber's socket. A page therefore
    /// never looks live while its view is no longer updated.
    pub fn join<F>(self: &Arc<Self>, topic: Topic, publish: impl FnOnce(Topic, RevisionSender) -> F) -> RevisionReceiver
    where
        F: Future<Output = ApiResult<()>> + Send + 'static,
    {
        let mut topics = self.topics();
        let sender = topics.entry(topic).or_insert_with_key(|topic| {
            let hub = self.clone();
            let topic = topic.clone();
            let sender = RevisionSender::default();
            let publishing = publish(topic.clone(), sender.clone());
            tokio::spawn(async move {
                if !matches!(catch_panic(publishing).await, Some(Ok(()))) {
                    hub.topics().remove(&topic);
                }
            });
            sender
        });
        let mut receiver = sender.subscribe();
        receiver.mark_changed();
        receiver
    }
}

//! The state and the steps of one webhook's notifier.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::notifications::{Batch, Notified, Tracker};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::text;
use tokio::time::Instant;

use super::delivery::Delivery;
use super::election::{Election, Role, SharedStore};
use super::record_file::RecordFile;
use super::{Scope, Webhook};
use crate::region::Region;
use crate::tasks::blocking;

/// Finding the problems needs a pass over every service, so a large region is observed less often.
const PER_NODE_OBSERVATION_INTERVAL: Duration = Duration::from_millis(4);
/// How long a server that can read the region waits for a lock that keeps failing.
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Sender {
    webhook: Webhook,
    region: Arc<Region>,
    scope: Scope,
    election: Election,
    file: Option<RecordFile>,
    tracker: Tracker,
    next_observation: Instant,
    notified: Notified,
    /// The shared record has been read since the lock was acquired.
    is_loaded: bool,
    is_unsaved: bool,
    delivery: Option<Delivery>,
}

impl Sender {
    pub fn new(
        webhook: Webhook,
        region: Arc<Region>,
        scope: Scope,
        store: Arc<dyn SharedStore>,
        lock_id: String,
        file: Option<RecordFile>,
    ) -> Self {
        region.count_delivery(webhook.number, |_| {});
        // A command cannot wait: it may be about to exit, and nobody else knows how its run has ended.
        let patience = if matches!(scope, Scope::OwnRuns) { Duration::ZERO } else { SERVER_PATIENCE };
        Self {
            notified: file.as_ref().and_then(RecordFile::read).unwrap_or_else(|| Notified::new(region.now())),
            election: Election::new(store, lock_id, patience),
            webhook,
            region,
            scope,
            file,
            tracker: Tracker::default(),
            next_observation: Instant::now(),
            is_loaded: false,
            is_unsaved: false,
            delivery: None,
        }
    }

    /// Makes at most one attempt to deliver a message.
    pub async fn step(&mut self) {
        let state = self.region.state();
        let is_server = !matches!(self.scope, Scope::OwnRuns);
        let can_reach_nomad = !is_server || state.sync_status.is_current();
        // A server keeps the lock, so that it is agreed beforehand who reports an outage.
        if can_reach_nomad && (is_server || self.has_work(&state)) {
            self.coordinate(&state).await;
        } else {
            self.election.excuse_failures();
        }

        let state = self.region.state();
        let may_send = can_reach_nomad && self.is_elected();
        if self.delivery.is_none() {
            let is_observed = !is_server || self.observe(&state);
            let about_nomad =
                self.tracker.due_about_nomad(&self.notified, state.now).filter(|batch| self.reports(batch, &state));
            let batch = about_nomad.or_else(|| self.tracker.due(&state, &self.notified).filter(|_| may_send));
            // The sentences about a problem are made from the state in which it was seen.
            if let Some(batch) = batch.filter(|batch| is_observed || matches!(batch, Batch::Milestone(..))) {
                match blocking(|| (self.webhook.compose)(&state, &batch)) {
                    Some(json) => self.delivery = Some(Delivery::new(batch, json)),
                    None => self.record(&batch),
                }
            }
        } else if is_server {
            self.observe(&state);
        }
        self.deliver().await;

        if self.is_unsaved && may_send && self.election.role() == Role::Sender {
            self.is_unsaved = self.election.store.write(&self.notified.to_shared_json()).await.is_err();
        }
        if !is_server && !self.is_unsaved && !self.has_work(&state) {
            self.election.resign().await;
        }
    }

    /// Whether a message is due or on its way, or has been sent and is not in the shared record yet.
    pub fn has_work(&self, state: &RegionState) -> bool {
        let must_save = self.is_unsaved && self.election.role() == Role::Sender;
        must_save || self.delivery.is_some() || self.tracker.due(state, &self.notified).is_some()
    }

    pub fn is_standby(&self) -> bool {
        self.election.role() == Role::Standby
    }

    pub async fn resign(&mut self) {
        self.election.resign().await;
    }

    async fn coordinate(&mut self, state: &RegionState) {
        if self.election.advance(self.webhook.number).await {
            self.is_loaded = false;
            // This also stores when the webhook was first used.
            self.is_unsaved = true;
        }
        let needs_record = match self.election.role() {
            Role::Sender => !self.is_loaded,
            Role::Standby => self.tracker.due(state, &self.notified).is_some(),
            Role::Unknown | Role::Alone => false,
        };
        if needs_record && let Ok(text) = self.election.store.read().await {
            match text.as_deref().map(Notified::parse) {
                Some(Some(shared)) => self.notified.merge(shared),
                Some(None) if self.is_standby() => {}
                Some(None) => tracing::warn!(
                    webhook = self.webhook.number,
                    "the record of earlier notifications cannot be read, so some may be repeated"
                ),
                None => {}
            }
            self.is_loaded = true;
        }
        // Another process may send the same message, or has done so.
        if self.is_standby() || !self.is_loaded {
            self.delivery.take_if(|delivery| !delivery.batch.is_about_nomad() && self.election.role() != Role::Alone);
        }
    }

    fn is_elected(&self) -> bool {
        match self.election.role() {
            Role::Sender => self.is_loaded && self.election.is_settled(),
            Role::Alone => true,
            Role::Unknown | Role::Standby => false,
        }
    }

    /// Returns false if it is too early.
    fn observe(&mut self, state: &RegionState) -> bool {
        if Instant::now() < self.next_observation {
            return false;
        }
        blocking(|| self.tracker.observe(state, &mut self.notified));
        let nodes = state.analysis.as_ref().map_or(0, |analysis| analysis.cluster().nodes.len());
        self.next_observation = Instant::now() + PER_NODE_OBSERVATION_INTERVAL * nodes as u32;
        true
    }

    /// Whether this process is the one to report an outage of Nomad. Whoever does so also reports its end.
    fn reports(&self, batch: &Batch, state: &RegionState) -> bool {
        let is_own_cause = match &self.scope {
            // The token may not be valid there at all, and the other regions are reached through the home region.
            Scope::FederatedRegion { home, .. } => state.analysis.is_some() && home.state().sync_status.is_current(),
            Scope::HomeRegion | Scope::OwnRuns => true,
        };
        matches!(batch, Batch::Ended(_)) || (is_own_cause && !self.is_standby())
    }

    async fn deliver(&mut self) {
        let Some(mut delivery) = self.delivery.take_if(|delivery| delivery.is_due()) else { return };
        let webhook = self.webhook.number;
        let result = self.webhook.endpoint.post(&delivery.json).await;
        self.region.count_delivery(webhook, |status| {
            status.is_failing = result.is_err();
            *if result.is_ok() { &mut status.sent } else { &mut status.failed_attempts } += 1;
        });
        match result.map_err(|error| (delivery.postpone(&error), error)) {
            Ok(()) => tracing::info!(webhook, "sent a notification"),
            Err((None, error)) => {
                tracing::error!(webhook, "a notification is lost, because the webhook has failed: {error}");
            }
            Err((Some(delay), error)) => {
                let delay = text::format_duration(delay);
                tracing::warn!(webhook, "cannot notify the webhook, and will try again in {delay}: {error}");
                self.delivery = Some(delivery);
                return;
            }
        }
        self.record(&delivery.batch);
    }

    fn record(&mut self, batch: &Batch) {
        self.notified.record(batch, self.region.now());
        self.is_unsaved |= !batch.is_about_nomad();
        if let Some(Err(error)) = self.file.as_ref().map(|file| blocking(|| file.write(&self.notified))) {
            tracing::warn!(
                webhook = self.webhook.number,
                "cannot record a notification in the data directory: {error}"
            );
        }
    }
}

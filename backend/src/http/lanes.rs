//! Limits on concurrent CPU-heavy work, which runs on blocking threads instead of the threads that serve requests.
//!
//! The planner has its own pool with a short queue, so that plans and what-ifs can never delay other pages.

use std::sync::Arc;

use plimsoll_shared::url::Place;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::App;
use super::error::ApiError;

/// How many views, and how many plans or what-ifs, are computed at a time.
const VIEWS: usize = 2;
const SEARCHES: usize = 1;
/// How many different plans and what-ifs may be open in pages, and how many API requests may wait for the planner.
pub const OPEN_SEARCHES: usize = 16;
pub const QUEUED_SEARCHES: usize = 8;
/// How many snapshots may be downloaded at a time. Each is as large as the cluster state.
const DOWNLOADS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Views,
    Searches,
}

impl Lane {
    pub fn of(place: &Place) -> Self {
        match place {
            Place::Drain(nodes) if nodes.is_empty() => Self::Views,
            Place::Drain(_) | Place::Rebalance(_) => Self::Searches,
            _ => Self::Views,
        }
    }
}

pub struct Lanes {
    views: Arc<Semaphore>,
    pub(super) searches: Arc<Semaphore>,
    pages: Arc<Semaphore>,
    requests: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

impl Default for Lanes {
    fn default() -> Self {
        let [views, searches, pages, requests, downloads] =
            [VIEWS, SEARCHES, OPEN_SEARCHES, QUEUED_SEARCHES, DOWNLOADS].map(|size| Arc::new(Semaphore::new(size)));
        Self { views, searches, pages, requests, downloads }
    }
}

impl Lanes {
    /// Reserves the planner for a page. Hold the permit for as long as the page has subscribers.
    pub fn admit_page(&self) -> Option<OwnedSemaphorePermit> {
        self.pages.clone().try_acquire_owned().ok()
    }

    pub fn admit_request(&self) -> Option<OwnedSemaphorePermit> {
        self.requests.clone().try_acquire_owned().ok()
    }

    pub fn admit_download(&self) -> Option<OwnedSemaphorePermit> {
        self.downloads.clone().try_acquire_owned().ok()
    }
}

impl App {
    pub(super) async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let turns = if lane == Lane::Views { &self.lanes.views } else { &self.lanes.searches };
        let (app, turn) = (self.clone(), turns.clone().acquire_owned().await);
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&app)
        });
        task.await.map_err(ApiError::internal)
    }
}

//! Limits on concurrent CPU-heavy work, which runs on blocking threads instead of the threads that serve requests.
//!
//! The planner has its own pool with a short queue, so that plans and what-ifs can never delay other pages.

use std::sync::Arc;

use plimsoll_shared::url::PageRoute;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::App;
use super::error::ApiError;

/// How many views, and how many plans or what-ifs, are computed at a time.
const MAX_VIEW_WORKERS: usize = 2;
const MAX_PLANNER_WORKERS: usize = 1;
/// How many different plans and what-ifs may be open in pages, and how many API requests may wait for the planner.
pub const MAX_PLANNER_PAGES: usize = 16;
pub const MAX_PLANNER_REQUESTS: usize = 8;
/// How many snapshots may be downloaded at a time. Each is as large as the cluster state.
const MAX_DOWNLOADS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Views,
    Planner,
}

impl Pool {
    pub fn for_page(place: &PageRoute) -> Self {
        match place {
            PageRoute::Drain(nodes) if nodes.is_empty() => Self::Views,
            PageRoute::Drain(_) | PageRoute::Rebalance(_) => Self::Planner,
            _ => Self::Views,
        }
    }
}

pub struct Workers {
    views: Arc<Semaphore>,
    pub(super) planner: Arc<Semaphore>,
    planner_pages: Arc<Semaphore>,
    planner_requests: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

impl Default for Workers {
    fn default() -> Self {
        let [views, planner, planner_pages, planner_requests, downloads] =
            [MAX_VIEW_WORKERS, MAX_PLANNER_WORKERS, MAX_PLANNER_PAGES, MAX_PLANNER_REQUESTS, MAX_DOWNLOADS]
                .map(|size| Arc::new(Semaphore::new(size)));
        Self { views, planner, planner_pages, planner_requests, downloads }
    }
}

impl Workers {
    /// Reserves the planner for a page. Hold the permit for as long as the page has subscribers.
    pub fn try_reserve_page(&self) -> Option<OwnedSemaphorePermit> {
        self.planner_pages.clone().try_acquire_owned().ok()
    }

    pub fn try_reserve_request(&self) -> Option<OwnedSemaphorePermit> {
        self.planner_requests.clone().try_acquire_owned().ok()
    }

    pub fn try_reserve_download(&self) -> Option<OwnedSemaphorePermit> {
        self.downloads.clone().try_acquire_owned().ok()
    }
}

impl App {
    pub(super) async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Pool,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let turns = if lane == Pool::Views { &self.workers.views } else { &self.workers.planner };
        let app = self.clone();
        let turn = turns.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&app)
        });
        task.await.map_err(ApiError::internal)
    }
}

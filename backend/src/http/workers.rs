//! Limits on concurrent CPU-heavy work, which runs on blocking threads instead of the threads that serve requests.
//!
//! The planner has its own pool with a short queue, so that plans and what-ifs can never delay other pages. So has the
//! past, because rebuilding a moment takes as much memory as the live state.

use std::sync::Arc;

use plimsoll_shared::url::{DrainQuery, PageRoute, PageUrl};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, ApiResult};

/// How many views, how many plans or what-ifs, and how many past moments, are computed at a time.
const MAX_VIEW_WORKERS: usize = 2;
const MAX_PLANNER_WORKERS: usize = 1;
const MAX_PAST_WORKERS: usize = 1;
/// How many different plans and what-ifs may be open in pages, and how many API requests may wait for the planner.
pub const MAX_PLANNER_PAGES: usize = 16;
pub const MAX_PLANNER_REQUESTS: usize = 8;
/// How many snapshots may be downloaded at a time. Each is as large as the cluster state.
const MAX_DOWNLOADS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Views,
    Planner,
    Past,
}

impl Pool {
    pub fn for_page(url: &PageUrl) -> Self {
        match &url.route {
            PageRoute::Drain(query) if *query != DrainQuery::default() => Self::Planner,
            PageRoute::Compare(_) => Self::Past,
            _ if url.at.is_some() => Self::Past,
            PageRoute::MaintenancePlan(query) if query.node.is_empty() && query.filter.is_none() => Self::Views,
            PageRoute::MaintenancePlan(_) | PageRoute::Move(..) | PageRoute::Rebalance(_) => Self::Planner,
            _ => Self::Views,
        }
    }
}

pub struct Workers {
    views: Arc<Semaphore>,
    pub(super) planner: Arc<Semaphore>,
    past: Arc<Semaphore>,
    planner_pages: Arc<Semaphore>,
    planner_requests: Arc<Semaphore>,
    downloads: Arc<Semaphore>,
}

impl Default for Workers {
    fn default() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            views: semaphore(MAX_VIEW_WORKERS),
            planner: semaphore(MAX_PLANNER_WORKERS),
            past: semaphore(MAX_PAST_WORKERS),
            planner_pages: semaphore(MAX_PLANNER_PAGES),
            planner_requests: semaphore(MAX_PLANNER_REQUESTS),
            downloads: semaphore(MAX_DOWNLOADS),
        }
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

    /// Waits for a free worker in `pool`, and runs `work` on a blocking thread.
    pub async fn run<T: Send + 'static>(&self, pool: Pool, work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
        let semaphore = match pool {
            Pool::Views => &self.views,
            Pool::Planner => &self.planner,
            Pool::Past => &self.past,
        };
        let permit = semaphore.clone().acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            // The thread owns the permit, because it keeps working even if the request is cancelled.
            let _permit = permit;
            work()
        });
        task.await.map_err(ApiError::internal)
    }
}

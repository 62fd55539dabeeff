//! Limits on concurrent CPU-heavy work, which runs on blocking threads instead of the threads that serve requests.
//!
//! Each kind of work has its own pool, so a plan cannot delay a page or a what-if, and a viewer's plan cannot delay
//! an operator's.

use std::sync::Arc;

use plimsoll_engine::plan::{Cancellation, PlanOptions};
use plimsoll_shared::api::Role;
use plimsoll_shared::url::{DrainQuery, PageRoute, PageUrl};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, ApiResult};

/// The other pools have one worker each, because their work can take as much memory as the cluster state.
const MAX_VIEW_WORKERS: usize = 2;
/// How many different pages may be open, and how many API requests may wait, in each of the planner's three queues.
pub const MAX_PLANNER_PAGES: usize = 16;
pub const MAX_PLANNER_REQUESTS: usize = 8;
/// The time of a plan grows with its moves, and anyone may be a viewer.
pub const MAX_VIEWER_MOVES: usize = 200;
const MAX_DOWNLOADS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkerPool {
    Views,
    Past,
    WhatIfs,
    ViewerPlans,
    OperatorPlans,
}

impl WorkerPool {
    pub fn for_page(url: &PageUrl, role: Role) -> Self {
        match &url.route {
            PageRoute::Drain(query) if *query != DrainQuery::default() => Self::WhatIfs,
            PageRoute::Compare(_) => Self::Past,
            _ if url.at.is_some() => Self::Past,
            PageRoute::MaintenancePlan(query) if query.node.is_empty() && query.filter.is_none() => Self::Views,
            PageRoute::MaintenancePlan(_) | PageRoute::Move(..) | PageRoute::Rebalance(_) => Self::for_plans(role),
            _ => Self::Views,
        }
    }

    pub fn for_plans(role: Role) -> Self {
        if role == Role::Operator { Self::OperatorPlans } else { Self::ViewerPlans }
    }

    pub fn uses_planner(self) -> bool {
        !matches!(self, Self::Views | Self::Past)
    }
}

pub struct Workers {
    plan_options: PlanOptions,
    views: Arc<Semaphore>,
    past: Arc<Semaphore>,
    what_ifs: Arc<Semaphore>,
    viewer_plans: Arc<Semaphore>,
    operator_plans: Arc<Semaphore>,
    viewer_plan_queue: PlannerQueue,
    viewer_what_if_queue: PlannerQueue,
    operator_queue: PlannerQueue,
    downloads: Arc<Semaphore>,
}

/// The places in the planner's queue.
struct PlannerQueue {
    pages: Arc<Semaphore>,
    requests: Arc<Semaphore>,
}

impl Workers {
    pub fn new(plan_options: PlanOptions) -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        let queue = || PlannerQueue { pages: semaphore(MAX_PLANNER_PAGES), requests: semaphore(MAX_PLANNER_REQUESTS) };
        Self {
            plan_options,
            views: semaphore(MAX_VIEW_WORKERS),
            past: semaphore(1),
            what_ifs: semaphore(1),
            viewer_plans: semaphore(1),
            operator_plans: semaphore(1),
            viewer_plan_queue: queue(),
            viewer_what_if_queue: queue(),
            operator_queue: queue(),
            downloads: semaphore(MAX_DOWNLOADS),
        }
    }

    /// Reserves the planner for a page. Hold the permit for as long as the page has subscribers.
    pub fn try_reserve_page(&self, pool: WorkerPool, role: Role) -> Option<OwnedSemaphorePermit> {
        self.queue(pool, role).pages.clone().try_acquire_owned().ok()
    }

    pub fn try_reserve_request(&self, pool: WorkerPool, role: Role) -> Option<OwnedSemaphorePermit> {
        self.queue(pool, role).requests.clone().try_acquire_owned().ok()
    }

    pub fn try_reserve_download(&self) -> Option<OwnedSemaphorePermit> {
        self.downloads.clone().try_acquire_owned().ok()
    }

    /// Waits for a free worker in `pool`, and runs `work` on a blocking thread, with the planner's default options.
    /// Dropping the future cancels a search that uses them.
    pub async fn run<T: Send + 'static>(
        &self,
        pool: WorkerPool,
        work: impl FnOnce(&PlanOptions) -> T + Send + 'static,
    ) -> ApiResult<T> {
        let permit = self.semaphore(pool).clone().acquire_owned().await;
        let max_moves_limit = if pool == WorkerPool::OperatorPlans { usize::MAX } else { MAX_VIEWER_MOVES };
        let options =
            PlanOptions { max_moves_limit, cancellation: Cancellation::default(), ..self.plan_options.clone() };
        let _cancel_on_drop = options.cancellation.drop_guard();
        let task = tokio::task::spawn_blocking(move || {
            // The thread owns the permit, because work other than a search goes on if the request is cancelled.
            let _permit = permit;
            work(&options)
        });
        task.await.map_err(ApiError::internal)
    }

    pub(super) fn semaphore(&self, pool: WorkerPool) -> &Arc<Semaphore> {
        match pool {
            WorkerPool::Views => &self.views,
            WorkerPool::Past => &self.past,
            WorkerPool::WhatIfs => &self.what_ifs,
            WorkerPool::ViewerPlans => &self.viewer_plans,
            WorkerPool::OperatorPlans => &self.operator_plans,
        }
    }

    fn queue(&self, pool: WorkerPool, role: Role) -> &PlannerQueue {
        match (role, pool) {
            (Role::Operator, _) => &self.operator_queue,
            (_, WorkerPool::WhatIfs) => &self.viewer_what_if_queue,
            _ => &self.viewer_plan_queue,
        }
    }
}

//! Decides what a job's coverage badge says.
//!
//! An image has no banners, so the badge's own text must say when the data is stale or incomplete.

use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::ids::JobKey;

use crate::{Audience, NodeListing, Presenter};

/// What the badge of one job says to one audience.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Badge {
    /// The caller must sign in to see anything.
    SignInRequired,
    /// The data is complete, and has no such job.
    JobNotFound,
    /// The job's state, or the statement that it is unknown.
    Verdict { status: Status, text: String },
}

impl Badge {
    pub fn new(state: &RegionState, audience: &Audience, options: &PlanOptions, key: &JobKey) -> Self {
        if audience.role == Role::Unauthenticated {
            return Self::SignInRequired;
        }
        let state = audience.restrict(state);
        match Presenter::new(&state, audience, options) {
            None => Self::unknown(),
            Some(presenter) if audience.reads.nodes => Self::coverage(&presenter, &state.sync_status, key),
            Some(presenter) => Self::running_count(&presenter, key),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::SignInRequired | Self::JobNotFound => Status::Unknown,
            Self::Verdict { status, .. } => *status,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::SignInRequired => "sign in",
            Self::JobNotFound => "unknown",
            Self::Verdict { text, .. } => text,
        }
    }

    fn unknown() -> Self {
        Self::Verdict { status: Status::Unknown, text: "unknown".to_owned() }
    }

    fn coverage(presenter: &Presenter, sync_status: &SyncStatus, key: &JobKey) -> Self {
        let Ok(coverage) = presenter.job_coverage(key, NodeListing::None) else {
            return match presenter.job(key) {
                _ if !presenter.is_complete() => Self::unknown(),
                Ok(job) if job.stopped => Self::Verdict { status: Status::Warning, text: "stopped".to_owned() },
                Ok(_) => Self::unknown(),
                Err(_) => Self::JobNotFound,
            };
        };
        let caveat = match sync_status {
            SyncStatus::Connecting | SyncStatus::Unreachable { .. } => "stale",
            SyncStatus::Snapshot { .. } => "snapshot",
            SyncStatus::Past { .. } => "past",
            _ if coverage.tone == Status::Unknown => "unknown",
            _ => return Self::Verdict { status: coverage.tone, text: coverage.headline },
        };
        Self::Verdict { status: Status::Unknown, text: format!("{caveat}: {}", coverage.headline) }
    }

    /// A token that cannot read nodes gets no coverage, only the number of the job's running allocations.
    fn running_count(presenter: &Presenter, key: &JobKey) -> Self {
        if !presenter.is_complete() {
            return Self::unknown();
        }
        match presenter.running_allocations(key) {
            Ok(running) => Self::Verdict { status: Status::Unknown, text: format!("{running} running") },
            Err(_) => Self::JobNotFound,
        }
    }
}

//! Turns a region's state into pages, reports and sentences, limited to what one audience may see.

mod access;
pub mod badge;
mod cache;
#[cfg(feature = "fixtures")]
pub mod fixtures;
pub mod notifications;
mod pages;
mod past;
mod view;
mod wording;

use std::cell::RefCell;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Job};
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_cluster::usage::readings::Probes;
use plimsoll_engine::history::event::Event;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::api::{FitReport, Headline, Role, RunList};
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

pub use self::access::audience::{AclResource, Audience};
pub use self::cache::ViewCache;
pub use self::pages::check::{CheckOptions, CheckResult};
pub use self::pages::coverage::NodeListing;
pub use self::pages::fit::ReasonDetail;
pub use self::pages::jobs::jobs_table;
pub use self::pages::maintenance::maintenance_report;
pub use self::pages::placement::OutputSize;
pub use self::pages::plan::{InvalidOption, options_from_query};
pub use self::pages::run::{run_report, run_summary, with_later_health};
pub use self::past::{HistoryError, parse_past_time, state_at};
pub use self::view::{view, view_with_cache};
pub use self::wording::advice::shell_quote;
use self::wording::events::EventWording;
pub use self::wording::maintenance::describe_event as describe_maintenance_event;
pub use self::wording::run::{describe_event, describe_reason, describe_remark};

/// An event of the history as a sentence.
pub fn describe_history_event(event: &Event, audience: &Audience) -> String {
    EventWording { audience, today: event.at }.sentence(event).text
}

/// Builds the parts of a view for one audience. The API and the CLI use it directly, to get a single report.
pub struct Presenter<'a> {
    state: &'a RegionState,
    analysis: &'a Analysis,
    audience: &'a Audience,
    plan_options: &'a PlanOptions,
    probes: RefCell<Probes>,
    cache: RefCell<ViewCache>,
}

impl<'a> Presenter<'a> {
    /// Returns `None` until the cluster has been read, and for a caller who is not signed in. The caller must apply
    /// [`Audience::restrict`] to the state first, and check [`Audience::may_read`].
    pub fn new(state: &'a RegionState, audience: &'a Audience, plan_options: &'a PlanOptions) -> Option<Self> {
        let analysis = state.analysis.as_ref().filter(|_| audience.role != Role::Unauthenticated)?;
        Some(Self { state, analysis, audience, plan_options, probes: RefCell::default(), cache: RefCell::default() })
    }

    /// A presenter for a hypothetical cluster, such as the cluster after a drain.
    fn with_analysis<'b>(&'b self, analysis: &'b Analysis) -> Presenter<'b> {
        Presenter { analysis, probes: RefCell::default(), cache: RefCell::default(), ..*self }
    }

    /// The readings that this presenter has looked up so far. The server polls Nomad for these.
    pub fn probes(&self) -> Probes {
        self.probes.borrow().clone()
    }

    pub fn analysis(&self) -> &'a Analysis {
        self.analysis
    }

    pub fn cluster(&self) -> &'a Cluster {
        self.analysis.cluster()
    }

    /// Whether the cluster data is current and complete. If it is not, nothing is shown as healthy.
    pub fn is_complete(&self) -> bool {
        self.state.sync_status.is_current() && self.analysis.cluster().is_complete()
    }

    /// Whether the state was rebuilt from the history. Nothing is offered then that would change the cluster.
    pub fn is_past(&self) -> bool {
        matches!(self.state.sync_status, SyncStatus::Past { .. })
    }

    /// The time at which the cluster data was last known to be correct.
    pub fn as_of(&self) -> Timestamp {
        let RegionState { sync_status, now, confirmed_at, .. } = self.state;
        confirmed_at.filter(|_| !sync_status.is_current()).unwrap_or(*now)
    }

    /// Takes a snapshot, dated [`Self::as_of`]. A snapshot also names namespaces that have only volumes or quotas, so
    /// `caller` must be the audience from before [`Audience::effective_in`].
    pub fn snapshot(&self, caller: &Audience) -> Result<Snapshot, Headline> {
        let cluster = self.cluster();
        let with_quotas = cluster.region_info.quotas.keys().map(|namespace| &**namespace);
        let mut named = cluster.volumes.namespaces().chain(with_quotas);
        let reads_named = caller.namespaces.as_ref().is_none_or(|readable| named.all(|name| readable.contains(name)));
        if self.audience.sees_all() && reads_named {
            return Ok(Snapshot::of(cluster, &self.audience.redaction, self.as_of()));
        }
        let detail =
            "Sign in with a token that can read every namespace, or run plimsoll snapshot with your own token.";
        Err(Headline::new(Status::Unknown, "A snapshot contains the jobs of every namespace", detail))
    }

    fn page(&self, url: &PageUrl) -> Page {
        let is_page = !matches!(url.route, PageRoute::Invalid { .. } | PageRoute::NotFound);
        if is_page && let Err(refusal) = self.audience.may_read(AclResource::shown_by(&url.route)) {
            if self.audience.reads.nodes {
                return Page::Forbidden(refusal);
            }
            return self.page_without_nodes(&url.route, refusal);
        }
        let page = match &url.route {
            PageRoute::Overview => Ok(Page::Overview(Box::new(self.overview(url)))),
            PageRoute::Placement => Ok(Page::Placement(Box::new(self.placement(&url.heatmap, OutputSize::Drawable)))),
            PageRoute::Jobs(query) => Ok(Page::Jobs(Box::new(self.jobs_page(query, OutputSize::Drawable)))),
            PageRoute::Coverage => Ok(Page::Coverage(self.coverage_page())),
            // Both URLs lead to the page for the job's type.
            PageRoute::JobCoverage(key) | PageRoute::Job(key) => match self.cluster().jobs.get(key) {
                Some(job) if job.is_parent && !job.kind.is_per_node() => {
                    self.job(key).map(|job| Page::Allocations(self.launches_page(job)))
                }
                Some(job) if !job.kind.is_per_node() => self.job_page(key).map(|page| Page::Job(Box::new(page))),
                _ => self.job_coverage(key, NodeListing::AllWithRemedies).map(Page::JobCoverage),
            },
            PageRoute::WhatIf(query) => {
                let error_report = |headline| FitReport::without_groups(headline, self.is_complete());
                Ok(Page::WhatIf(self.what_if_fit(query, ReasonDetail::Decisive).unwrap_or_else(error_report)))
            }
            PageRoute::Node(name) => Ok(Page::Node(self.node_page(name))),
            PageRoute::Alloc(id) => self.alloc_page(id).map(|page| Page::Alloc(Box::new(page))),
            PageRoute::Move(id, query) => self.move_page(id, query).map(|page| Page::Move(Box::new(page))),
            PageRoute::Drain(query) => Ok(Page::Drain(Box::new(self.drain_page(query)))),
            PageRoute::JobFile => {
                let detail = "Paste a job in HCL or JSON. It is not registered, stored or logged.";
                Ok(Page::JobFile(Headline::new(Status::Neutral, "Would this job fit, or cover every node?", detail)))
            }
            PageRoute::MaintenancePlan(query) => self.maintenance_plan_page(query),
            PageRoute::Maintenance(id) => self.maintenance_page(id),
            PageRoute::Rebalance(query) => Ok(Page::Rebalance(Box::new(self.preview(query)))),
            PageRoute::Runs => Ok(Page::Runs(RunList { runs: self.runs() })),
            PageRoute::Run(id) => self.run_page(id).map(|page| Page::Run(Box::new(page))),
            PageRoute::Scheduler(wanted) => Ok(Page::Scheduler(Box::new(self.scheduler_page(wanted)))),
            PageRoute::History(query) => self.history_page(query).map(Page::History).map_err(|error| error.headline()),
            PageRoute::Gap { job, node, opened } => {
                self.gap_page(job, node, opened.as_deref()).map(|page| Page::Gap(Box::new(page)))
            }
            PageRoute::Compare(query) => Ok(Page::Compare(Box::new(self.compare_page(query)))),
            PageRoute::Invalid { error, .. } => Err(invalid_link_headline(error)),
            PageRoute::NotFound => Err(Headline::new(
                Status::Neutral,
                "There is no such page",
                "Check the link, or start from the overview.",
            )),
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// Looks up a job that this audience may see. A hidden job gets the same error as one that does not exist.
    pub fn job(&self, key: &JobKey) -> Result<&'a Job, Headline> {
        let is_visible = self.audience.sees(key);
        if is_visible && let Some(job) = self.cluster().jobs.get(key) {
            return Ok(job);
        }
        // The mirror drops a batch job when it finishes, but keeps its allocations as long as Nomad does.
        let allocs = || self.cluster().allocs_of(key);
        if is_visible && allocs().next().is_some() && !allocs().any(|alloc| alloc.holds_resources()) {
            let detail = "Plimsoll does not track a batch job after it has finished. Use nomad job status.";
            return Err(Headline::new(Status::Neutral, format!("{key} has finished"), detail));
        }
        let headline = format!("There is no job {} in the namespace {}", key.job, key.namespace);
        let detail = match self.is_past() {
            true => "It was not registered at this time, or it is not visible to this token.",
            false => "It may be a finished batch job, it may have been purged, or it may not be visible to this token.",
        };
        Err(Headline::new(Status::Unknown, headline, detail))
    }

    /// Turns a good or neutral status into "unknown" if the data is stale or incomplete.
    fn downgrade_if_incomplete(&self, status: Status) -> Status {
        if status > Status::Unknown && !self.is_complete() { Status::Unknown } else { status }
    }
}

fn invalid_link_headline(error: &str) -> Headline {
    let full_stop = if error.ends_with('?') { "" } else { "." };
    Headline::new(Status::Unknown, "This link is not valid", text::capitalised(error) + full_stop)
}

/// The headline for a job that should have no allocations at all.
fn inactive_job_headline(job: &Job) -> Headline {
    let state = match (job.stopped, job.is_parent) {
        (true, _) => "is stopped",
        (false, true) => "only launches other jobs",
        (false, false) => "is scaled to zero",
    };
    Headline::new(Status::Unknown, format!("{} {state}", job.key), "It is not meant to run on any node.")
}

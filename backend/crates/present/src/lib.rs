//! Turns a region's state into pages, reports and sentences, limited to what one audience may see.

mod access;
mod cache;
#[cfg(feature = "fixtures")]
pub mod fixtures;
mod pages;
mod wording;

use std::cell::RefCell;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Job};
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_cluster::usage::readings::Probes;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::pages::{OverviewPage, Page, View};
use plimsoll_shared::api::{FitReport, Headline, Role, RunList};
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

pub use self::access::audience::{AclResource, Audience};
use self::access::signed_out;
pub use self::cache::ViewCache;
pub use self::pages::check::{CheckOptions, CheckResult};
use self::pages::chrome;
pub use self::pages::coverage::NodeListing;
pub use self::pages::fit::ReasonDetail;
pub use self::pages::placement::OutputSize;
pub use self::pages::plan::{InvalidOption, options_from_query};
pub use self::pages::run::{run_report, run_summary, with_later_health};
pub use self::wording::advice::shell_quote;

/// Builds the view of one URL for one audience, without a cache.
pub fn view(situation: &RegionState, audience: &Audience, link: &PageUrl, planning: &PlanOptions) -> (View, Probes) {
    view_with_cache(&mut ViewCache::default(), situation, audience, link, planning)
}

/// Builds a view like [`view`], reusing and updating what the previous view of the page has cached.
pub fn view_with_cache(
    recall: &mut ViewCache,
    situation: &RegionState,
    audience: &Audience,
    link: &PageUrl,
    planning: &PlanOptions,
) -> (View, Probes) {
    if audience.role == Role::Unauthenticated {
        return (signed_out::view(situation, audience), Probes::new());
    }
    let audience = &audience.effective_in(situation);
    let situation = &*audience.restrict(situation);
    let presenter = Presenter::new(situation, audience, planning);
    let page = match &presenter {
        Some(presenter) => {
            presenter.cache.replace(std::mem::take(recall).keep_usable(audience, situation.now));
            let page = presenter.page(link);
            *recall = presenter.cache.take();
            page
        }
        None => Page::Blank(match &situation.sync_status {
            SyncStatus::Unreachable { .. } => Headline::new(
                Status::Unknown,
                "There is no cluster data yet",
                "This page loads automatically as soon as Nomad responds.",
            ),
            _ => Headline::new(Status::Busy, "Reading the cluster…", "This takes a few seconds on a large cluster."),
        }),
    };
    (
        View { chrome: chrome::chrome(situation, audience), page },
        presenter.as_ref().map(Presenter::probes).unwrap_or_default(),
    )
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

    /// The time at which the cluster data was last known to be correct.
    pub fn as_of(&self) -> Timestamp {
        let RegionState { sync_status, now, confirmed_at, .. } = self.state;
        confirmed_at.filter(|_| !sync_status.is_current()).unwrap_or(*now)
    }

    /// Takes a snapshot, dated [`Self::as_of`]. A snapshot also names namespaces that have only volumes or quotas, so
    /// `asker` must be the audience from before [`Audience::effective_in`].
    pub fn snapshot(&self, asker: &Audience) -> Result<Snapshot, Headline> {
        let detail =
            "Sign in with a token that can read every namespace, or run plimsoll snapshot with your own token.";
        let taken = || Snapshot::of(self.cluster(), &self.audience.redaction, self.as_of());
        let refusal = || Headline::new(Status::Unknown, "A snapshot contains the jobs of every namespace", detail);
        let mut named =
            self.cluster().volumes.namespaces().chain(self.cluster().region_info.quotas.keys().map(|it| &**it));
        let sees_those = asker.namespaces.as_ref().is_none_or(|own| named.all(|name| own.contains(name)));
        (self.audience.sees_all() && sees_those).then(taken).ok_or_else(refusal)
    }

    fn page(&self, link: &PageUrl) -> Page {
        let is_page = !matches!(link.route, PageRoute::Invalid { .. } | PageRoute::NotFound);
        match self.audience.may_read(AclResource::shown_by(&link.route)) {
            Err(refusal) if is_page && self.audience.reads.nodes => return Page::Forbidden(refusal),
            Err(refusal) if is_page => return self.page_without_nodes(&link.route, refusal),
            _ => {}
        }
        let page = match &link.route {
            PageRoute::Overview => {
                let jobs = self.system_jobs(NodeListing::None);
                let cells = self.cells();
                let diagnosis = self.findings_report(&jobs);
                let timeline = self.timeline();
                let totals = self.totals(&cells);
                Ok(Page::Overview(Box::new(OverviewPage { diagnosis, timeline, jobs, totals, cells })))
            }
            PageRoute::Placement => Ok(Page::Placement(Box::new(self.placement(&link.heatmap, OutputSize::Drawable)))),
            PageRoute::Coverage => Ok(Page::Coverage(self.coverage_page())),
            // Both URLs lead to the page for the job's type.
            PageRoute::JobCoverage(key) | PageRoute::Job(key) => match self.cluster().jobs.get(key) {
                Some(job) if !job.kind.is_per_node() => self.job_page(key).map(|page| Page::Job(Box::new(page))),
                _ => self.job_coverage(key, NodeListing::AllWithRemedies).map(Page::JobCoverage),
            },
            PageRoute::WhatIf(wish) => {
                let refused = |answer| FitReport::without_groups(answer, self.is_complete());
                Ok(Page::WhatIf(self.what_if_fit(wish, ReasonDetail::Decisive).unwrap_or_else(refused)))
            }
            PageRoute::Node(name) => Ok(Page::Node(self.node_page(name))),
            PageRoute::Alloc(id) => self.alloc_page(id).map(|page| Page::Alloc(Box::new(page))),
            PageRoute::Drain(nodes) => Ok(Page::Drain(Box::new(self.drain_page(nodes)))),
            PageRoute::Rebalance(request) => Ok(Page::Rebalance(Box::new(self.preview(request)))),
            PageRoute::Runs => Ok(Page::Runs(RunList { runs: self.runs() })),
            PageRoute::Run(id) => self.run_page(id).map(|page| Page::Run(Box::new(page))),
            PageRoute::Scheduler(wanted) => Ok(Page::Scheduler(Box::new(self.scheduler_page(wanted)))),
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
        self.cluster().jobs.get(key).filter(|_| self.audience.sees(key)).map(|job| &**job).ok_or_else(|| {
            // The mirror drops a batch job when it finishes, but keeps its allocations as long as Nomad does.
            if self.audience.sees(key)
                && self.cluster().allocs_of(key).map(|it| it.holds_resources()).max() == Some(false)
            {
                let detail = "Plimsoll does not track a batch job after it has finished. Use nomad job status.";
                return Headline::new(Status::Neutral, format!("{key} has finished"), detail);
            }
            let headline = format!("There is no job {} in the namespace {}", key.job, key.namespace);
            let detail =
                "It may be a finished batch job, it may have been purged, or it may not be visible to this token.";
            Headline::new(Status::Unknown, headline, detail)
        })
    }

    /// Turns a good or neutral status into "unknown" if the data is stale or incomplete.
    fn downgrade_if_incomplete(&self, tone: Status) -> Status {
        if tone > Status::Unknown && !self.is_complete() { Status::Unknown } else { tone }
    }
}

fn invalid_link_headline(mistake: &str) -> Headline {
    let stop = if mistake.ends_with('?') { "" } else { "." };
    Headline::new(Status::Unknown, "This link is not valid", text::capitalised(mistake) + stop)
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

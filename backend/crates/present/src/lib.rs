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
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::pages::{Overview, Page, View};
use plimsoll_shared::api::{Answer, FitReport, Role, RunList};
use plimsoll_shared::domain::{Feed, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{Link, Place};

pub use self::access::audience::{Audience, Resource};
use self::access::door;
pub use self::cache::Recall;
pub use self::pages::check::{Checked, Standard};
pub use self::pages::coverage::Listing;
pub use self::pages::fit::Detail;
use self::pages::frame;
pub use self::pages::placement::Extent;
pub use self::pages::plan::{BadControl, options_from_query};
pub use self::pages::run::{run_report, run_summary, with_later_health};
pub use self::wording::advice::quoted;

/// Builds the view of one URL for one audience, without a cache.
pub fn view(situation: &Situation, audience: &Audience, link: &Link, planning: &Options) -> (View, Probes) {
    view_again(&mut Recall::default(), situation, audience, link, planning)
}

/// Builds a view like [`view`], reusing and updating what the previous view of the page has cached.
pub fn view_again(
    recall: &mut Recall,
    situation: &Situation,
    audience: &Audience,
    link: &Link,
    planning: &Options,
) -> (View, Probes) {
    if audience.role == Role::Stranger {
        return (door::view(situation, audience), Probes::new());
    }
    let audience = &audience.within(situation);
    let situation = &*audience.restrict(situation);
    let presenter = Presenter::new(situation, audience, planning);
    let page = match &presenter {
        Some(presenter) => {
            presenter.recall.replace(std::mem::take(recall).for_view(audience, situation.now));
            let page = presenter.page(link);
            *recall = presenter.recall.take();
            page
        }
        None => Page::Blank(match &situation.feed {
            Feed::Away { .. } => Answer::new(
                Tone::Unknown,
                "There is no cluster data yet",
                "This page loads automatically as soon as Nomad responds.",
            ),
            _ => Answer::new(Tone::Busy, "Reading the cluster…", "This takes a few seconds on a large cluster."),
        }),
    };
    (
        View { frame: frame::frame(situation, audience), page },
        presenter.as_ref().map(Presenter::probes).unwrap_or_default(),
    )
}

/// Builds the parts of a view for one audience. The API and the CLI use it directly, to get a single report.
pub struct Presenter<'a> {
    situation: &'a Situation,
    analysis: &'a Analysis,
    audience: &'a Audience,
    planning: &'a Options,
    probes: RefCell<Probes>,
    recall: RefCell<Recall>,
}

impl<'a> Presenter<'a> {
    /// Returns `None` until the cluster has been read, and for a caller who is not signed in. The caller must apply
    /// [`Audience::restrict`] to the state first, and check [`Audience::may_read`].
    pub fn new(situation: &'a Situation, audience: &'a Audience, planning: &'a Options) -> Option<Self> {
        let analysis = situation.analysis.as_ref().filter(|_| audience.role != Role::Stranger)?;
        Some(Self { situation, analysis, audience, planning, probes: RefCell::default(), recall: RefCell::default() })
    }

    /// A presenter for a hypothetical cluster, such as the cluster after a drain.
    fn supposing<'b>(&'b self, analysis: &'b Analysis) -> Presenter<'b> {
        Presenter { analysis, probes: RefCell::default(), recall: RefCell::default(), ..*self }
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
        self.situation.feed.is_current() && self.analysis.cluster().is_whole()
    }

    /// The time at which the cluster data was last known to be correct.
    pub fn as_of(&self) -> Timestamp {
        let Situation { feed, now, confirmed_at, .. } = self.situation;
        confirmed_at.filter(|_| !feed.is_current()).unwrap_or(*now)
    }

    /// Takes a snapshot, dated [`Self::as_of`]. A snapshot also names namespaces that have only volumes or quotas, so
    /// `asker` must be the audience from before [`Audience::effective_in`].
    pub fn snapshot(&self, asker: &Audience) -> Result<Snapshot, Answer> {
        let detail =
            "Sign in with a token that can read every namespace, or run plimsoll snapshot with your own token.";
        let taken = || Snapshot::of(self.cluster(), &self.audience.redaction, self.as_of());
        let refusal = || Answer::new(Tone::Unknown, "A snapshot contains the jobs of every namespace", detail);
        let mut named = self.cluster().volumes.namespaces().chain(self.cluster().facts.quotas.keys().map(|it| &**it));
        let sees_those = asker.namespaces.as_ref().is_none_or(|own| named.all(|name| own.contains(name)));
        (self.audience.sees_all() && sees_those).then(taken).ok_or_else(refusal)
    }

    fn page(&self, link: &Link) -> Page {
        let is_page = !matches!(link.place, Place::Invalid { .. } | Place::Nowhere);
        match self.audience.may_read(Resource::of(&link.place)) {
            Err(refusal) if is_page && self.audience.reads.nodes => return Page::Forbidden(refusal),
            Err(refusal) if is_page => return self.page_without_nodes(&link.place, refusal),
            _ => {}
        }
        let page = match &link.place {
            Place::Overview => {
                let (jobs, cells) = (self.system_jobs(Listing::None), self.cells());
                let (diagnosis, timeline, totals) = (self.diagnosis(&jobs), self.timeline(), self.totals(&cells));
                Ok(Page::Overview(Box::new(Overview { diagnosis, timeline, jobs, totals, cells })))
            }
            Place::Placement => Ok(Page::Placement(Box::new(self.placement(&link.lens, Extent::Drawable)))),
            Place::Coverage => Ok(Page::Coverage(self.coverage_page())),
            // Both URLs lead to the page for the job's type.
            Place::JobCoverage(key) | Place::Job(key) => match self.cluster().jobs.get(key) {
                Some(job) if !job.kind.is_per_node() => self.job_page(key).map(|page| Page::Job(Box::new(page))),
                _ => self.job_coverage(key, Listing::AllWithRemedies).map(Page::JobCoverage),
            },
            Place::WhatIf(wish) => {
                let refused = |answer| FitReport::without_groups(answer, self.is_complete());
                Ok(Page::WhatIf(self.wish_fit(wish, Detail::Decisive).unwrap_or_else(refused)))
            }
            Place::Node(name) => Ok(Page::Node(self.node_page(name))),
            Place::Alloc(id) => self.alloc_page(id).map(|page| Page::Alloc(Box::new(page))),
            Place::Drain(nodes) => Ok(Page::Drain(Box::new(self.drain_page(nodes)))),
            Place::Rebalance(request) => Ok(Page::Rebalance(Box::new(self.preview(request)))),
            Place::Runs => Ok(Page::Runs(RunList { runs: self.runs() })),
            Place::Run(id) => self.run_page(id).map(|page| Page::Run(Box::new(page))),
            Place::Scheduler(wanted) => Ok(Page::Scheduler(Box::new(self.scheduler_page(wanted)))),
            Place::Invalid { mistake, .. } => Err(invalid_link(mistake)),
            Place::Nowhere => {
                Err(Answer::new(Tone::Neutral, "There is no such page", "Check the link, or start from the overview."))
            }
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// Looks up a job that this audience may see. A hidden job gets the same error as one that does not exist.
    pub fn job(&self, key: &JobKey) -> Result<&'a Job, Answer> {
        self.cluster().jobs.get(key).filter(|_| self.audience.sees(key)).map(|job| &**job).ok_or_else(|| {
            // The mirror drops a batch job when it finishes, but keeps its allocations as long as Nomad does.
            if self.audience.sees(key) && self.cluster().allocs_of(key).map(|it| it.holds_room()).max() == Some(false) {
                let detail = "Plimsoll does not track a batch job after it has finished. Use nomad job status.";
                return Answer::new(Tone::Neutral, format!("{key} has finished"), detail);
            }
            let headline = format!("There is no job {} in the namespace {}", key.job, key.namespace);
            let detail =
                "It may be a finished batch job, it may have been purged, or it may not be visible to this token.";
            Answer::new(Tone::Unknown, headline, detail)
        })
    }

    /// Turns a good or neutral status into "unknown" if the data is stale or incomplete.
    fn temper(&self, tone: Tone) -> Tone {
        if tone > Tone::Unknown && !self.is_complete() { Tone::Unknown } else { tone }
    }
}

fn invalid_link(mistake: &str) -> Answer {
    let stop = if mistake.ends_with('?') { "" } else { "." };
    Answer::new(Tone::Unknown, "This link is not valid", text::capitalised(mistake) + stop)
}

/// The headline for a job that should have no allocations at all.
fn idle(job: &Job) -> Answer {
    let state = match (job.stopped, job.launches) {
        (true, _) => "is stopped",
        (false, true) => "only launches other jobs",
        (false, false) => "is scaled to zero",
    };
    Answer::new(Tone::Unknown, format!("{} {state}", job.key), "It is not meant to run on any node.")
}

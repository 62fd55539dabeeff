//! Turns an analysis into what one audience may see of it. This is where reasons become words.

mod activity;
mod advice;
mod alloc;
mod audience;
mod cells;
mod coverage;
mod decision;
mod door;
mod drain;
mod evaluation;
mod findings;
mod fit;
mod frame;
mod gaps;
mod job;
mod matrix;
mod node;
mod nomad_keys;
mod placement;
mod plan;
mod reasons;
mod run;
mod scheduler;
mod search;
mod tally;
mod timeline;
mod usage;
mod veil;
mod wish;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;

pub use self::advice::quoted;
pub use self::audience::{Audience, Redaction};
pub use self::coverage::Listing;
pub use self::fit::Detail;
pub use self::placement::Extent;
pub use self::run::{run_report, run_summary};
use crate::activity::Log;
use crate::analysis::Analysis;
use crate::history::History;
use crate::link::{Link, Place};
use crate::model::{Cluster, Job};
use crate::names::{JobKey, RunId};
use crate::plan::Options;
use crate::readings::{Probe, Readings};
use crate::run::Run;
use crate::snapshot::Snapshot;
use crate::time::Timestamp;
use crate::timeline::Record;
use crate::view::{Answer, Feed, FitReport, Overview, Page, Role, RunList, State, Tone, View};

/// All that is known about one region at one moment.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    /// Unset until the region has been listed once.
    pub analysis: Option<Analysis>,
    pub feed: Feed,
    /// Empty until the agent has answered, which it may do for a region that it cannot reach.
    pub region: String,
    pub regions: Vec<String>,
    /// Those that have had work. The activity, the history and the runs may still name it.
    pub past_namespaces: Arc<BTreeSet<String>>,
    pub runs: OrdMap<RunId, Arc<Run>>,
    /// A fence has stood for longer than any move takes.
    pub fence_overdue: bool,
    pub now: Timestamp,
    /// When Nomad last showed the picture to be right.
    pub confirmed_at: Option<Timestamp>,
    pub history: History,
    pub activity: Log,
    pub timeline: Record,
    pub readings: Readings,
    pub nomad_ui: Option<String>,
}

impl Situation {
    /// Every namespace of which a view could name a job.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let present = self.analysis.iter().flat_map(|analysis| analysis.cluster().namespaces());
        let moves = self.runs.values().flat_map(|run| &run.moves).map(|record| &*record.planned.key.namespace);
        present.chain(moves.dedup()).map(str::to_owned).chain(self.past_namespaces.iter().cloned()).collect()
    }

    /// When the passing of time alone will change what is said.
    pub fn next_rewording(&self) -> Option<Timestamp> {
        let gaps = self.analysis.as_ref()?.tracked().flat_map(|(_, coverage)| coverage.nodes(State::Missing).values());
        gaps.filter_map(|verdict| verdict.grace_ends).filter(|end| *end > self.now).min()
    }
}

/// What a view has looked up among the readings, and so needs to have polled.
pub type Probes = BTreeSet<Probe>;

/// The one function from what is known, who asks and what they ask, to what they get.
pub fn view(situation: &Situation, audience: &Audience, link: &Link, planning: &Options) -> (View, Probes) {
    if audience.role == Role::Stranger {
        return (door::view(situation, audience), Probes::new());
    }
    let audience = &audience.within(situation);
    let presenter = Presenter::new(situation, audience, planning);
    let page = match &presenter {
        Some(presenter) => presenter.page(link),
        None => Page::Blank(match &situation.feed {
            Feed::Away { .. } => Answer::new(
                Tone::Unknown,
                "There is no picture of the cluster yet",
                "This page fills in by itself as soon as Nomad answers.",
            ),
            _ => Answer::new(Tone::Busy, "Reading the cluster…", "This takes a few seconds on a large one."),
        }),
    };
    (
        View { frame: frame::frame(situation, audience), page },
        presenter.as_ref().map(Presenter::probes).unwrap_or_default(),
    )
}

/// Makes the parts of views, for callers that need only one.
pub struct Presenter<'a> {
    situation: &'a Situation,
    analysis: &'a Analysis,
    audience: &'a Audience,
    planning: &'a Options,
    probes: RefCell<Probes>,
}

impl<'a> Presenter<'a> {
    /// `None` until there is a picture, and for a stranger.
    pub fn new(situation: &'a Situation, audience: &'a Audience, planning: &'a Options) -> Option<Self> {
        let analysis = situation.analysis.as_ref().filter(|_| audience.role != Role::Stranger)?;
        Some(Self { situation, analysis, audience, planning, probes: RefCell::default() })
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

    /// Whether the picture is current and whole. One that is not never shows green.
    pub fn is_complete(&self) -> bool {
        self.situation.feed.is_current() && self.analysis.cluster().is_whole()
    }

    /// The time that the picture is of.
    pub fn as_of(&self) -> Timestamp {
        let Situation { feed, now, confirmed_at, .. } = self.situation;
        confirmed_at.filter(|_| !feed.is_current()).unwrap_or(*now)
    }

    /// Dated by when Nomad last showed it to be right.
    pub fn snapshot(&self) -> Result<Snapshot, Answer> {
        let detail = "Sign in with a token that reads them all, or run plimsoll snapshot with your own.";
        let taken = || Snapshot::of(self.cluster(), &self.audience.redaction, self.as_of());
        let refusal = || Answer::new(Tone::Unknown, "A snapshot holds the jobs of every namespace", detail);
        self.audience.sees_all().then(taken).ok_or_else(refusal)
    }

    fn page(&self, link: &Link) -> Page {
        let page = match &link.place {
            Place::Overview => {
                let (jobs, cells) = (self.system_jobs(Listing::None), self.cells());
                let (diagnosis, timeline, totals) = (self.diagnosis(&jobs), self.timeline(), self.totals(&cells));
                Ok(Page::Overview(Box::new(Overview { diagnosis, timeline, jobs, totals, cells })))
            }
            Place::Placement => Ok(Page::Placement(Box::new(self.placement(&link.lens, Extent::Drawable)))),
            Place::Coverage => Ok(Page::Coverage(self.coverage_page())),
            // Either address leads to the page that suits the job's type.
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
            Place::Nowhere => {
                Err(Answer::new(Tone::Neutral, "There is no such page", "Check the link, or start from the overview."))
            }
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// A job that this audience may know of.
    pub fn job(&self, key: &JobKey) -> Result<&'a Job, Answer> {
        self.cluster().jobs.get(key).filter(|_| self.audience.sees(key)).map(|job| &**job).ok_or_else(|| {
            let headline = format!("There is no job {} in the namespace {}", key.job, key.namespace);
            Answer::new(Tone::Unknown, headline, "It may have been purged, or be out of the token's sight.")
        })
    }

    /// Good news from an incomplete picture is no news.
    fn temper(&self, tone: Tone) -> Tone {
        if tone > Tone::Unknown && !self.is_complete() { Tone::Unknown } else { tone }
    }
}

/// For a job that wants no copy of any group.
fn idle(job: &Job) -> Answer {
    let state = match (job.stopped, job.launches) {
        (true, _) => "is stopped",
        (false, true) => "only launches other jobs",
        (false, false) => "is scaled to zero",
    };
    Answer::new(Tone::Unknown, format!("{} {state}", job.key), "It is not meant to run on any node.")
}

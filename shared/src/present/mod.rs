//! Turns an analysis into what one audience may see of it. This is where reasons become words.

mod audience;
mod coverage;
mod frame;
mod nodes;
mod plan;
mod reasons;
mod run;

use std::sync::Arc;

use imbl::OrdMap;

pub use self::audience::{Audience, Redaction};
pub use self::coverage::Listing;
pub use self::run::run_summary;
use crate::analysis::Analysis;
use crate::link::Place;
use crate::model::Cluster;
use crate::names::RunId;
use crate::plan::Options;
use crate::run::Run;
use crate::view::{Answer, Feed, Overview, Page, Tone, View};

/// All that is known about one region at one moment.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    /// Unset until the region has been listed once.
    pub analysis: Option<Analysis>,
    pub feed: Feed,
    pub regions: Vec<String>,
    pub runs: OrdMap<RunId, Arc<Run>>,
    /// A fence has stood for longer than any move takes.
    pub fence_overdue: bool,
}

/// The one function from what is known, who asks and what they ask, to what they get.
pub fn view(situation: &Situation, audience: &Audience, place: &Place, planning: &Options) -> View {
    let page = match Presenter::new(situation, audience, planning) {
        Some(presenter) => presenter.page(place),
        None => Page::Blank(match &situation.feed {
            Feed::Away { .. } => Answer::new(
                Tone::Unknown,
                "There is no picture of the cluster yet",
                "This page fills in by itself as soon as Nomad answers.",
            ),
            _ => Answer::new(Tone::Busy, "Reading the cluster…", "This takes a few seconds on a large one."),
        }),
    };
    View { frame: frame::frame(situation, audience), page }
}

/// Makes the parts of views, for callers that need only one.
pub struct Presenter<'a> {
    situation: &'a Situation,
    analysis: &'a Analysis,
    audience: &'a Audience,
    planning: &'a Options,
}

impl<'a> Presenter<'a> {
    /// `None` until there is a picture.
    pub fn new(situation: &'a Situation, audience: &'a Audience, planning: &'a Options) -> Option<Self> {
        Some(Self { situation, analysis: situation.analysis.as_ref()?, audience, planning })
    }

    pub fn cluster(&self) -> &'a Cluster {
        self.analysis.cluster()
    }

    /// Whether the picture is current and whole. One that is not never shows green.
    pub fn is_complete(&self) -> bool {
        self.situation.feed.is_current() && self.analysis.cluster().is_whole()
    }

    fn page(&self, place: &Place) -> Page {
        let page = match place {
            Place::Overview => {
                let (list, cells) = (self.coverage_list(Listing::FirstGap), self.cells());
                Ok(Page::Overview(Overview {
                    answer: list.answer,
                    jobs: list.jobs,
                    totals: self.totals(&cells),
                    cells,
                }))
            }
            Place::Placement => Ok(Page::Placement(self.placement())),
            Place::Coverage => Ok(Page::Coverage(self.coverage_list(Listing::None))),
            Place::JobCoverage(key) => self.job_coverage(key, Listing::AllWithRemedies).map(Page::JobCoverage),
            Place::Node(name) => self.node_page(name).map(Page::Node),
            Place::Rebalance(scope) => Ok(Page::Rebalance(Box::new(self.preview(scope)))),
            Place::Run(id) => self.run_page(id).map(Page::Run),
            Place::Nowhere => {
                Err(Answer::new(Tone::Neutral, "There is no such page", "Check the link, or start from the overview."))
            }
        };
        page.unwrap_or_else(Page::Blank)
    }

    /// Good news from an incomplete picture is no news.
    fn temper(&self, tone: Tone) -> Tone {
        if tone > Tone::Unknown && !self.is_complete() { Tone::Unknown } else { tone }
    }
}

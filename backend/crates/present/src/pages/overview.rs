//! The overview, which is also what a wall shows.

use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::url::PageUrl;

use crate::{NodeListing, OutputSize, Presenter};

impl Presenter<'_> {
    pub(crate) fn overview(&self, url: &PageUrl) -> OverviewPage {
        let jobs = self.system_jobs(NodeListing::None);
        // A wall has no controls, so its URL may ask for anything that the placement page can show.
        let (cells, highlighted_job) = match url.wall.then(|| self.placement(&url.heatmap, OutputSize::Drawable)) {
            Some(placement) => (placement.cells, placement.highlighted_job),
            None => (self.cells(), None),
        };
        OverviewPage {
            diagnosis: self.findings_report(&jobs),
            jobs: self.coverage_rows(jobs),
            totals: self.totals(&cells),
            cells,
            highlighted_job,
        }
    }
}

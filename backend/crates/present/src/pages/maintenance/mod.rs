//! The pages that plan a drain or a rolling maintenance, and that follow one.

mod choices;
mod consents;
mod options;
mod preview;
mod report;

use plimsoll_shared::api::pages::{MaintenancePage, MaintenancePlanPage, Page};
use plimsoll_shared::api::{Headline, MaintenanceList, MaintenanceReport};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::url::MaintenanceQuery;

pub use self::report::maintenance_report;
use crate::Presenter;

impl Presenter<'_> {
    pub fn maintenances(&self) -> MaintenanceList {
        let newest_first = self.state.maintenances.values().rev();
        MaintenanceList { maintenances: newest_first.map(|maintenance| self.report_of(maintenance)).collect() }
    }

    pub fn maintenance(&self, id: &RunId) -> Result<MaintenanceReport, Headline> {
        let detail = "Only the latest ten are kept. It may also belong to another region.";
        let unknown = || Headline::new(Status::Unknown, format!("There is no maintenance {id}"), detail);
        self.state.maintenances.get(id).map(|maintenance| self.report_of(maintenance)).ok_or_else(unknown)
    }

    pub(crate) fn maintenance_page(&self, id: &RunId) -> Result<Page, Headline> {
        Ok(Page::Maintenance(Box::new(MaintenancePage { report: self.maintenance(id)?, cells: self.cells() })))
    }

    pub(crate) fn maintenance_plan_page(&self, query: &MaintenanceQuery) -> Result<Page, Headline> {
        if let Some(current) =
            self.state.unfinished_maintenances().last().filter(|_| *query == MaintenanceQuery::default())
        {
            return self.maintenance_page(&current.id);
        }
        let preview = self.maintenance_preview_for(query);
        let without_details =
            |report| MaintenanceReport { nodes: Vec::new(), log: Vec::new(), choices: Vec::new(), ..report };
        Ok(Page::MaintenancePlan(Box::new(MaintenancePlanPage {
            answer: preview.as_ref().map_or_else(Headline::clone, |preview| preview.answer.clone()),
            preview: preview.ok(),
            cells: self.cells(),
            history: self.maintenances().maintenances.into_iter().map(without_details).collect(),
        })))
    }
}

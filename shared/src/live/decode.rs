//! Decodes a revision's view. The browser decodes each part on its own, so that the code for a part is loaded only with
//! the code that shows it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{self, StrDeserializer};
use serde_json::Value;

use super::ViewRevision;
use crate::api::pages::{Chrome, LongList, Page, PageKind, SubjectHistory, View};
use crate::api::{NodeCells, NodePage, Timeline};

impl ViewRevision {
    pub fn view(&self) -> Option<View> {
        Some(View {
            chrome: self.chrome()?,
            page: self.with_cells(self.decode("page")?),
            timeline: self.timeline(),
            history: self.history(),
            selected_node: self.selected_node(),
            omitted_rows: self.omitted_rows(),
        })
    }

    pub fn chrome(&self) -> Option<Chrome> {
        self.decode("frame")
    }

    pub fn page_kind(&self) -> Option<PageKind> {
        PageKind::deserialize(StrDeserializer::<value::Error>::new(self.page_json()?.0)).ok()
    }

    /// The page, if it is of this variant.
    pub fn page_as<T: DeserializeOwned>(&self, variant: impl FnOnce(T) -> Page) -> Option<Page> {
        let page = self.with_cells(variant(T::deserialize(self.page_json()?.1).ok()?));
        Some(page).filter(|page| self.page_kind() == Some(page.into()))
    }

    pub fn cells(&self) -> &NodeCells {
        &self.cells
    }

    pub fn has_timeline(&self) -> bool {
        !self.json["timeline"].is_null()
    }

    pub fn timeline(&self) -> Option<Timeline> {
        self.decode("timeline")
    }

    pub fn has_history(&self) -> bool {
        !self.json["history"].is_null()
    }

    pub fn history(&self) -> Option<SubjectHistory> {
        self.decode("history")
    }

    pub fn selected_node(&self) -> Option<NodePage> {
        self.decode("selected_node")
    }

    pub fn omitted_rows(&self) -> Vec<(LongList, usize)> {
        self.decode("omitted_rows").unwrap_or_default()
    }

    fn decode<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        T::deserialize(&self.json[field]).ok()
    }

    fn page_json(&self) -> Option<(&String, &Value)> {
        self.json["page"].as_object()?.iter().next()
    }

    fn with_cells(&self, mut page: Page) -> Page {
        if let Some(cells) = page.cells_mut() {
            *cells = self.cells.clone();
        }
        page
    }
}

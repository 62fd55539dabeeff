//! The protocol for live pages: the server sends the full view first, and then patches.
//!
//! The heatmap's cells are sent separately from the rest of the view. There can be ten thousand of them, so they
//! are compared and stored as typed values. Only the rest is diffed as untyped JSON.

pub mod patch;
mod reader;

use std::cmp::Ordering;
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::patch::{Mismatch, Patch};
use self::reader::Reader;
use crate::api::pages::View;
use crate::api::{Cell, Cells};
use crate::time::Timestamp;

/// One message from the server to a live page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The complete view. `build` identifies the server's build, so that an outdated page can reload itself.
    #[serde(rename = "whole")]
    Whole { build: String, revision: u64, view: Arc<Value>, cells: Cells },
    /// The changes since the previous revision.
    Patch {
        revision: u64,
        patch: Option<Patch>,
        /// The indexes of removed cells in the old list, and the added cells with their indexes in the new list.
        cells: (Vec<usize>, Vec<(usize, Cell)>),
    },
    /// Shows that the socket is alive, and gives the page the server's clock for computing ages.
    #[serde(rename = "beat")]
    Beat { now: Timestamp },
}

/// One revision of a view. The default value is revision 0, which has no view.
#[derive(Clone, Debug, Default)]
pub struct Edition {
    pub revision: u64,
    rest: Arc<Value>,
    cells: Cells,
}

impl Edition {
    pub fn next(&self, mut view: View) -> Self {
        let cells = view.page.cells_mut().map(std::mem::take).unwrap_or_default();
        Self { revision: self.revision + 1, rest: Arc::new(serde_json::to_value(view).unwrap_or_default()), cells }
    }

    pub fn whole(&self, build: &str) -> Update {
        let Self { revision, rest, cells } = self.clone();
        Update::Whole { build: build.to_owned(), revision, view: rest, cells }
    }

    /// The patch that turns `old` into this revision, or `None` if the view has not changed.
    pub fn since(&self, old: &Self) -> Option<Update> {
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        let order = |(_, old): &(usize, &Cell), (_, new): &(usize, &Cell)| -> Ordering { old.rank().cmp(&new.rank()) };
        for pair in old.cells.iter().enumerate().merge_join_by(self.cells.iter().enumerate(), order) {
            if !matches!(pair, EitherOrBoth::Both((_, old), (_, new)) if old == new) {
                let (old, new) = pair.left_and_right();
                gone.extend(old.map(|(place, _)| place));
                come.extend(new.map(|(place, cell)| (place, cell.clone())));
            }
        }
        let patch = Patch::between(&old.rest, &self.rest);
        let differs = patch.is_some() || !gone.is_empty() || !come.is_empty();
        differs.then_some(Update::Patch { revision: self.revision, patch, cells: (gone, come) })
    }

    /// Applies an update. After an error, this revision is unusable until a full view is applied.
    pub fn take(&mut self, update: Update) -> Result<(), Mismatch> {
        match update {
            Update::Beat { .. } => {}
            Update::Whole { revision, view, cells, .. } => *self = Self { revision, rest: view, cells },
            Update::Patch { revision, .. } if revision.checked_sub(1) != Some(self.revision) => return Err(Mismatch),
            Update::Patch { revision, patch, cells: (gone, come) } => {
                self.revision = revision;
                patch.map_or(Ok(()), |patch| patch.apply(Arc::make_mut(&mut self.rest)))?;
                if !gone.is_empty() || !come.is_empty() {
                    self.cells = Arc::new(spliced(Arc::unwrap_or_clone(std::mem::take(&mut self.cells)), gone, come)?);
                }
            }
        }
        Ok(())
    }

    pub fn view(&self) -> Option<View> {
        let mut view = View::deserialize(Reader(&self.rest)).ok()?;
        view.page.cells_mut().into_iter().for_each(|cells| *cells = self.cells.clone());
        Some(view)
    }
}

fn spliced(old: Vec<Cell>, gone: Vec<usize>, come: Vec<(usize, Cell)>) -> Result<Vec<Cell>, Mismatch> {
    let (mut new, mut gone) = (Vec::with_capacity(old.len() + come.len()), gone.into_iter().peekable());
    let mut kept = old.into_iter().enumerate().filter(|(place, _)| gone.next_if_eq(place).is_none()).map(|it| it.1);
    for (place, cell) in come {
        new.extend(kept.by_ref().take(place.saturating_sub(new.len())));
        if new.len() != place {
            return Err(Mismatch);
        }
        new.push(cell);
    }
    new.extend(kept);
    gone.next().map_or(Ok(new), |_| Err(Mismatch))
}

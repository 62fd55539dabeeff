//! A page's view as the live socket carries it: whole at first, and then as differences.
//!
//! The cells of its heatmap travel apart from the rest. There can be ten thousand, so they are
//! compared and kept as they are, and only the rest as loose JSON.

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

/// One message of a live page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Whole {
        build: String,
        revision: u64,
        view: Arc<Value>,
        cells: Cells,
    },
    /// Applies to the revision before this one.
    Patch {
        revision: u64,
        patch: Option<Patch>,
        /// The places of the cells that go, in the old list; and those that come, with their places in the new.
        cells: (Vec<usize>, Vec<(usize, Cell)>),
    },
    /// Shows that the socket is alive, and lets a page tell an age by the server's clock.
    Beat {
        now: Timestamp,
    },
}

/// One revision of a view. The default is what comes before the first.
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

    /// `None` if the view is the same.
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

    /// After a mismatch, only a whole view is of use.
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

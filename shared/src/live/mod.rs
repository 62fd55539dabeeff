//! The protocol for live pages: the server sends the full view first, and then patches.
//!
//! The heatmap's cells are sent separately from the rest of the view. There can be ten thousand of them, so they
//! are compared and stored as typed values. Only the rest is diffed as untyped JSON.

mod decode;
pub mod patch;

use std::cmp::Ordering;
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::patch::{Patch, PatchMismatch};
use crate::api::pages::View;
use crate::api::{NodeCell, NodeCells};
use crate::time::Timestamp;

/// The header of a poll's response that has the server's time, in milliseconds.
pub const TIME_HEADER: &str = "plimsoll-time";

/// One message from the server to a live page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViewUpdate {
    /// The complete view. `build` identifies the server's build, so that an outdated page can reload itself.
    #[serde(rename = "whole")]
    Full { build: String, revision: u64, view: Arc<Value>, cells: NodeCells },
    /// The changes since the previous revision.
    Patch {
        revision: u64,
        patch: Option<Patch>,
        /// The indexes of removed cells in the old list, and the added cells with their indexes in the new list.
        cells: (Vec<usize>, Vec<(usize, NodeCell)>),
    },
    /// Shows that the socket is alive, and gives the page the server's clock for computing ages.
    #[serde(rename = "beat")]
    Heartbeat { now: Timestamp },
}

/// Reads the server's build from a message, or a list of messages, that does not parse as a [`ViewUpdate`].
/// A different build may send views of any shape, so every other field is ignored.
pub fn find_build(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct AnyUpdate {
        #[serde(rename = "whole")]
        full: Option<AnyFullUpdate>,
    }

    #[derive(Deserialize)]
    struct AnyFullUpdate {
        build: String,
    }

    let updates: Vec<AnyUpdate> =
        serde_json::from_str(json).or_else(|_| serde_json::from_str(json).map(|update| vec![update])).ok()?;
    updates.into_iter().find_map(|update| Some(update.full?.build))
}

/// One revision of a view. The default value is revision 0, which has no view.
#[derive(Clone, Debug, Default)]
pub struct ViewRevision {
    pub number: u64,
    json: Arc<Value>,
    cells: NodeCells,
}

impl ViewRevision {
    /// The revision after this one, which holds `view`.
    pub fn next(&self, mut view: View) -> Self {
        let cells = view.page.cells_mut().map(std::mem::take).unwrap_or_default();
        Self { number: self.number + 1, json: Arc::new(serde_json::to_value(view).unwrap_or_default()), cells }
    }

    pub fn full_update(&self, build: &str) -> ViewUpdate {
        let Self { number, json, cells } = self.clone();
        ViewUpdate::Full { build: build.to_owned(), revision: number, view: json, cells }
    }

    /// The patch that turns `old` into this revision, or `None` if the view has not changed.
    pub fn diff_from(&self, old: &Self) -> Option<ViewUpdate> {
        let mut removed = Vec::new();
        let mut added = Vec::new();
        let order = |(_, old): &(usize, &NodeCell), (_, new): &(usize, &NodeCell)| -> Ordering {
            if old.id == new.id { Ordering::Equal } else { old.sort_key().cmp(&new.sort_key()) }
        };
        for pair in old.cells.iter().enumerate().merge_join_by(self.cells.iter().enumerate(), order) {
            if !matches!(pair, EitherOrBoth::Both((_, old), (_, new)) if old == new) {
                let (old, new) = pair.left_and_right();
                removed.extend(old.map(|(index, _)| index));
                added.extend(new.map(|(index, cell)| (index, cell.clone())));
            }
        }
        let patch = Patch::between(&old.json, &self.json);
        let differs = patch.is_some() || !removed.is_empty() || !added.is_empty();
        differs.then_some(ViewUpdate::Patch { revision: self.number, patch, cells: (removed, added) })
    }

    /// Applies an update. After an error, this revision is unusable until a full view is applied.
    pub fn apply(&mut self, update: ViewUpdate) -> Result<(), PatchMismatch> {
        match update {
            ViewUpdate::Heartbeat { .. } => {}
            ViewUpdate::Full { revision: number, view, cells, .. } => *self = Self { number, json: view, cells },
            ViewUpdate::Patch { revision: number, .. } if number.checked_sub(1) != Some(self.number) => {
                return Err(PatchMismatch);
            }
            ViewUpdate::Patch { revision: number, patch, cells: (removed, added) } => {
                self.number = number;
                if let Some(patch) = patch {
                    patch.apply(Arc::make_mut(&mut self.json))?;
                }
                if !removed.is_empty() || !added.is_empty() {
                    let old = Arc::unwrap_or_clone(std::mem::take(&mut self.cells));
                    self.cells = Arc::new(apply_cell_changes(old, removed, added)?);
                }
            }
        }
        Ok(())
    }
}

fn apply_cell_changes(
    old: Vec<NodeCell>,
    removed: Vec<usize>,
    added: Vec<(usize, NodeCell)>,
) -> Result<Vec<NodeCell>, PatchMismatch> {
    let mut new = Vec::with_capacity(old.len() + added.len());
    let mut removed = removed.into_iter().peekable();
    let mut kept =
        old.into_iter().enumerate().filter(|(index, _)| removed.next_if_eq(index).is_none()).map(|(_, cell)| cell);
    for (index, cell) in added {
        new.extend(kept.by_ref().take(index.saturating_sub(new.len())));
        if new.len() != index {
            return Err(PatchMismatch);
        }
        new.push(cell);
    }
    new.extend(kept);
    if removed.next().is_some() { Err(PatchMismatch) } else { Ok(new) }
}

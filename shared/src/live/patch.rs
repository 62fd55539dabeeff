//! Computes and applies the difference between two JSON values.
//!
//! A list of objects with distinct string `id`s is patched row by row, so a change to one finding or one event in a
//! long list sends only that row.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Patch {
    Set(Value),
    Fields {
        edit: BTreeMap<String, Patch>,
        drop: Vec<String>,
    },
    Rows {
        edit: BTreeMap<String, Patch>,
        drop: BTreeSet<String>,
        insert: Vec<(usize, Value)>,
    },
    /// Replaces the range `from..to` of a list that cannot be patched by `id`.
    Splice {
        from: usize,
        to: usize,
        insert: Vec<Value>,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the patch was made for a different view")]
pub struct PatchMismatch;

impl Patch {
    /// The patch that turns `old` into `new`, or `None` if they are equal.
    pub fn between(old: &Value, new: &Value) -> Option<Self> {
        if old == new {
            return None;
        }
        let partial = match (old, new) {
            (Value::Object(old), Value::Object(new)) => Some(diff_fields(old, new)),
            (Value::Array(old), Value::Array(new)) => diff_rows(old, new).or_else(|| Some(diff_list(old, new))),
            _ => None,
        };
        Some(partial.unwrap_or_else(|| Self::Set(new.clone())))
    }

    pub fn apply(self, target: &mut Value) -> Result<(), PatchMismatch> {
        match (self, target) {
            (Self::Set(value), target) => *target = value,
            (Self::Fields { edit, drop }, Value::Object(fields)) => {
                fields.retain(|key, _| !drop.contains(key));
                for (key, patch) in edit {
                    patch.apply(fields.entry(key).or_insert(Value::Null))?;
                }
            }
            (Self::Rows { mut edit, drop, insert }, Value::Array(rows)) => {
                rows.retain(|row| id(row).is_none_or(|id| !drop.contains(id)));
                for row in rows.iter_mut() {
                    if let Some(patch) = id(row).and_then(|id| edit.remove(id)) {
                        patch.apply(row)?;
                    }
                }
                for (position, row) in insert {
                    if position > rows.len() {
                        return Err(PatchMismatch);
                    }
                    rows.insert(position, row);
                }
                if !edit.is_empty() {
                    return Err(PatchMismatch);
                }
            }
            (Self::Splice { from, to, insert }, Value::Array(items)) if from <= to && to <= items.len() => {
                items.splice(from..to, insert);
            }
            _ => return Err(PatchMismatch),
        }
        Ok(())
    }
}

fn diff_fields(old: &Map<String, Value>, new: &Map<String, Value>) -> Patch {
    let edit = new.iter().filter_map(|(key, value)| {
        let patch = match old.get(key) {
            Some(before) => Patch::between(before, value)?,
            None => Patch::Set(value.clone()),
        };
        Some((key.clone(), patch))
    });
    Patch::Fields { edit: edit.collect(), drop: old.keys().filter(|key| !new.contains_key(*key)).cloned().collect() }
}

/// Diffs two lists by `id`. Returns `None` if an `id` is missing or repeated, or if the common rows changed order.
fn diff_rows(old: &[Value], new: &[Value]) -> Option<Patch> {
    let before = rows_by_id(old)?;
    let after = rows_by_id(new)?;
    let common = old.iter().filter_map(id).filter(|id| after.contains_key(id));
    if !common.eq(new.iter().filter_map(id).filter(|id| before.contains_key(id))) {
        return None;
    }
    let mut edit = BTreeMap::new();
    let mut insert = Vec::new();
    for (position, row) in new.iter().enumerate() {
        let id = id(row)?;
        match before.get(id) {
            Some(previous) => edit.extend(Patch::between(previous, row).map(|patch| (id.to_owned(), patch))),
            None => insert.push((position, row.clone())),
        }
    }
    let drop = before.keys().filter(|id| !after.contains_key(*id)).map(|id| (*id).to_owned()).collect();
    Some(Patch::Rows { edit, drop, insert })
}

fn diff_list(old: &[Value], new: &[Value]) -> Patch {
    let from = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let end = old[from..].iter().rev().zip(new[from..].iter().rev()).take_while(|(old, new)| old == new).count();
    Patch::Splice { from, to: old.len() - end, insert: new[from..new.len() - end].to_vec() }
}

fn rows_by_id(rows: &[Value]) -> Option<HashMap<&str, &Value>> {
    let keyed: HashMap<_, _> = rows.iter().filter_map(|row| Some((id(row)?, row))).collect();
    (keyed.len() == rows.len()).then_some(keyed)
}

fn id(row: &Value) -> Option<&str> {
    row.get("id")?.as_str()
}

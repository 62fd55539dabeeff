//! The schemas of the query parameters that take one of a few words. Their structs keep the text as it was typed.

use itertools::Itertools;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use strum::VariantArray;

use crate::chart::{HeatmapMode, Metric, SortOrder};
use crate::domain::{Consent, EventKind, Goal, TimelineRange};
use crate::url::JobColumn;

pub fn one_of(words: impl IntoIterator<Item = impl Serialize>) -> Schema {
    json_schema!({"type": "string", "enum": Vec::from_iter(words)})
}

fn list_of(words: impl IntoIterator<Item = impl Serialize>) -> Schema {
    json_schema!({"type": "array", "items": one_of(words)})
}

pub fn goals(_: &mut SchemaGenerator) -> Schema {
    list_of(Goal::SELECTABLE)
}

pub fn plan_wide_risks(_: &mut SchemaGenerator) -> Schema {
    list_of(Consent::PLAN_WIDE)
}

pub fn event_kinds(_: &mut SchemaGenerator) -> Schema {
    let kinds = EventKind::VARIANTS.iter();
    list_of(kinds.clone().map(|kind| kind.topic()).dedup().chain(kinds.map(|kind| kind.into_str())))
}

pub fn job_orders(_: &mut SchemaGenerator) -> Schema {
    one_of(JobColumn::VARIANTS.iter().flat_map(|column| [column.to_string(), format!("-{column}")]))
}

pub fn timeline_ranges(_: &mut SchemaGenerator) -> Schema {
    one_of(TimelineRange::VARIANTS.iter().map(ToString::to_string))
}

pub fn heatmap_modes(_: &mut SchemaGenerator) -> Schema {
    one_of(HeatmapMode::ALL.iter().map(|mode| mode.key()))
}

pub fn metrics(_: &mut SchemaGenerator) -> Schema {
    one_of(Metric::ALL.iter().map(|metric| metric.key()))
}

pub fn sort_orders(_: &mut SchemaGenerator) -> Schema {
    one_of(SortOrder::ALL.iter().map(|order| order.key()))
}

pub fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "format": "date-time"})
}

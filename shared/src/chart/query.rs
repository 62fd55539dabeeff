//! The URL parameters of a heatmap: its mode, metric, grouping, sort order and filter.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::choices::choices;
use super::{Metric, NodeField, NodeFilter};
use crate::query_string;
use crate::text::parse_bool;

choices! {
    /// What the heatmap draws.
    HeatmapMode {
        Nodes => "nodes", "Nodes";
        Allocations => "inside", "Allocations";
        Jobs => "jobs", "Jobs × nodes";
    }
}

choices! {
    /// The order of the nodes within a group.
    SortOrder {
        Name => "name", "Name";
        Highest => "highest", "Highest first";
        Lowest => "lowest", "Lowest first";
    }
}

/// A heatmap's parameters as a URL has them, before validation.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct HeatmapParams {
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::heatmap_modes"))]
    view: Option<String>,
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::metrics"))]
    metric: Option<String>,
    /// A field of the node, such as `pool`, `meta.rack` or `attr.os.name`.
    group: Option<String>,
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::sort_orders"))]
    sort: Option<String>,
    filter: Option<String>,
    job: Option<String>,
    #[cfg_attr(feature = "schema", schemars(with = "Option<bool>"))]
    table: Option<String>,
}

/// The parsed state of a heatmap's controls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HeatmapQuery {
    /// If `None`, the heatmap shows allocations when there are few nodes, and otherwise only nodes.
    pub mode: Option<HeatmapMode>,
    pub metric: Metric,
    pub grouping: NodeField,
    pub order: SortOrder,
    /// The filter as the user typed it. See [`NodeFilter`].
    pub filter: String,
    /// The job to highlight, as the user typed it.
    pub job: Option<String>,
    /// Show a table instead of the heatmap.
    pub table: bool,
}

impl HeatmapQuery {
    /// With up to this many nodes, allocations are shown by default.
    pub const MAX_NODES_AUTO_EXPANDED: usize = 24;
    /// With more than this many nodes, allocations cannot be shown.
    pub const MAX_NODES_EXPANDED: usize = 120;

    /// The longest filter, in characters. It is limited because every term is checked against every node.
    pub const MAX_FILTER_LENGTH: usize = 500;

    /// Parses a query string. An invalid value is treated as unset.
    pub fn parse(query: &str) -> Self {
        let params: HeatmapParams = query_string::parse(query);
        Self {
            mode: params.view.as_deref().and_then(HeatmapMode::parse),
            metric: params.metric.as_deref().and_then(Metric::parse).unwrap_or_default(),
            grouping: params.group.as_deref().and_then(NodeField::parse).unwrap_or_default(),
            order: params.sort.as_deref().and_then(SortOrder::parse).unwrap_or_default(),
            filter: params.filter.unwrap_or_default().chars().take(Self::MAX_FILTER_LENGTH).collect(),
            job: params.job,
            table: params.table.is_some_and(|value| parse_bool(&value) != Some(false)),
        }
    }

    /// Reports the first invalid value in a query string. Images and CSV files need this, as they show no controls.
    pub fn validate(query: &str) -> Result<(), HeatmapQueryError> {
        let params: HeatmapParams = query_string::parse(query);
        check_choice("view", params.view, HeatmapMode::parse, HeatmapMode::ALL.iter().map(|mode| mode.key()))?;
        check_choice("metric", params.metric, Metric::parse, Metric::ALL.iter().map(|metric| metric.key()))?;
        check_choice("sort", params.sort, SortOrder::parse, SortOrder::ALL.iter().map(|order| order.key()))?;
        let fields = NodeField::BUILT_IN.iter().map(|(_, key, _)| *key).chain(["meta.KEY", "attr.KEY"]);
        check_choice("group", params.group, NodeField::parse, fields)?;

        let filter = params.filter.unwrap_or_default();
        if filter.chars().count() > Self::MAX_FILTER_LENGTH {
            let message = format!("the filter is longer than {} characters; shorten it", Self::MAX_FILTER_LENGTH);
            return Err(HeatmapQueryError(message));
        }
        match NodeFilter::parse(&filter).syntax_error() {
            Some(message) => Err(HeatmapQueryError(message)),
            None => Ok(()),
        }
    }

    /// The parameters for a URL. Default values are left out.
    pub fn to_params(&self) -> HeatmapParams {
        HeatmapParams {
            view: self.mode.map(|mode| mode.key().to_owned()),
            metric: (self.metric != Metric::default()).then(|| self.metric.key().to_owned()),
            group: (self.grouping != NodeField::default()).then(|| self.grouping.key().to_owned()),
            sort: (self.order != SortOrder::default()).then(|| self.order.key().to_owned()),
            filter: (!self.filter.is_empty()).then(|| self.filter.clone()),
            job: self.job.clone(),
            table: self.table.then(|| "1".to_owned()),
        }
    }

    /// The mode to draw when `shown` nodes pass the filter.
    pub fn mode_for(&self, shown: usize) -> HeatmapMode {
        match self.mode {
            None if shown <= Self::MAX_NODES_AUTO_EXPANDED => HeatmapMode::Allocations,
            Some(HeatmapMode::Allocations) if shown <= Self::MAX_NODES_EXPANDED => HeatmapMode::Allocations,
            Some(HeatmapMode::Jobs) => HeatmapMode::Jobs,
            _ => HeatmapMode::Nodes,
        }
    }

    /// The node meta keys and attributes that the filter and the grouping need.
    pub fn tags(&self) -> Vec<String> {
        let filter = NodeFilter::parse(&self.filter);
        filter.fields().chain([&self.grouping]).filter_map(NodeField::tag).map(str::to_owned).unique().collect()
    }

    /// Keeps only what applies to the heatmaps on other pages, whose cells have no optional fields.
    pub(crate) fn for_small_heatmap(self) -> Self {
        Self {
            metric: Some(self.metric).filter(|metric| !metric.is_on_request()).unwrap_or_default(),
            grouping: Some(self.grouping).filter(|field| field.tag().is_none()).unwrap_or_default(),
            order: self.order,
            table: self.table,
            ..Self::default()
        }
    }

    /// Keeps what applies to the map on a wall, which has no table and no job grid.
    pub(crate) fn for_wall(self) -> Self {
        Self { mode: self.mode.filter(|mode| *mode != HeatmapMode::Jobs), table: false, ..self }
    }

    /// Drops what the browser can apply by itself, so that more viewers share one view.
    pub fn for_server(&self) -> Self {
        Self {
            mode: self.mode,
            metric: Some(self.metric).filter(|metric| metric.is_on_request()).unwrap_or_default(),
            grouping: Some(self.grouping.clone()).filter(|field| field.tag().is_some()).unwrap_or_default(),
            filter: self.filter.clone(),
            job: self.job.clone(),
            ..Self::default()
        }
    }
}

/// Fails if a parameter has a value that `parse` rejects. The error lists the `choices`.
fn check_choice<T>(
    name: &str,
    value: Option<String>,
    parse: fn(&str) -> Option<T>,
    mut choices: impl Iterator<Item = &'static str>,
) -> Result<(), HeatmapQueryError> {
    match value {
        Some(value) if parse(&value).is_none() => {
            Err(HeatmapQueryError(format!("there is no {name} {value}; use one of {}", choices.join(", "))))
        }
        _ => Ok(()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HeatmapQueryError(String);

//! The URL parameters of a heatmap: its mode, metric, grouping, sort order and filter.

use itertools::Itertools;

use super::choices::choices;
use super::{Metric, NodeField, NodeFilter};
use crate::text::{is_on, parameter};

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

    pub const NAMES: [&str; 7] = ["view", "metric", "group", "sort", "filter", "job", "table"];

    /// Reads a query string. An invalid value is treated as unset.
    pub(crate) fn parse(query: &str) -> Self {
        let value = |name| parameter(query, name);
        Self {
            mode: value("view").and_then(|key| HeatmapMode::parse(&key)),
            metric: value("metric").and_then(|key| Metric::parse(&key)).unwrap_or_default(),
            grouping: value("group").and_then(|key| NodeField::parse(&key)).unwrap_or_default(),
            order: value("sort").and_then(|key| SortOrder::parse(&key)).unwrap_or_default(),
            filter: value("filter").unwrap_or_default().chars().take(Self::MAX_FILTER_LENGTH).collect(),
            job: value("job"),
            table: is_on(query, "table"),
        }
    }

    /// Reports the first invalid value in a query string. Images and CSV files need this, as they show no controls.
    pub fn validate(query: &str) -> Result<(), HeatmapQueryError> {
        let check = |name, known: Vec<&'static str>, is_known: fn(&str) -> bool| match parameter(query, name) {
            Some(given) if !is_known(&given) => {
                Err(HeatmapQueryError(format!("there is no {name} {given}; use one of {}", known.join(", "))))
            }
            _ => Ok(()),
        };
        let fields = NodeField::BUILT_IN.iter().map(|(_, key, _)| *key).chain(["meta.KEY", "attr.KEY"]);
        check("view", HeatmapMode::ALL.iter().map(|mode| mode.key()).collect(), |key| {
            HeatmapMode::parse(key).is_some()
        })?;
        check("metric", Metric::ALL.iter().map(|metric| metric.key()).collect(), |key| Metric::parse(key).is_some())?;
        check("sort", SortOrder::ALL.iter().map(|order| order.key()).collect(), |key| SortOrder::parse(key).is_some())?;
        check("group", fields.collect(), |key| NodeField::parse(key).is_some())?;
        let filter = parameter(query, "filter").unwrap_or_default();
        if filter.chars().count() > Self::MAX_FILTER_LENGTH {
            return Err(HeatmapQueryError(format!(
                "the filter is longer than {} characters; shorten it",
                Self::MAX_FILTER_LENGTH
            )));
        }
        NodeFilter::parse(&filter).syntax_error().map_or(Ok(()), |why| Err(HeatmapQueryError(why)))
    }

    pub(crate) fn parameters(&self) -> [(&'static str, Option<&str>); 7] {
        [
            ("view", self.mode.map(HeatmapMode::key)),
            ("metric", (self.metric != Metric::default()).then_some(self.metric.key())),
            ("group", (self.grouping != NodeField::default()).then_some(self.grouping.key())),
            ("sort", (self.order != SortOrder::default()).then_some(self.order.key())),
            ("filter", (!self.filter.is_empty()).then_some(self.filter.as_str())),
            ("job", self.job.as_deref()),
            ("table", self.table.then_some("1")),
        ]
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

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct HeatmapQueryError(String);

//! The URL parameters of a heatmap: its mode, metric, grouping, sort order and filter.

use itertools::Itertools;

use super::choices::choices;
use super::{Field, Filter, Metric};
use crate::text::{is_on, parameter};

choices! {
    /// What the heatmap draws.
    Mode {
        Nodes => "nodes", "Nodes";
        Inside => "inside", "Allocations";
        Jobs => "jobs", "Jobs × nodes";
    }
}

choices! {
    /// The order of the nodes within a group.
    Order {
        Name => "name", "Name";
        Highest => "highest", "Highest first";
        Lowest => "lowest", "Lowest first";
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lens {
    /// If `None`, the heatmap shows allocations when there are few nodes, and otherwise only nodes.
    pub mode: Option<Mode>,
    pub metric: Metric,
    pub grouping: Field,
    pub order: Order,
    /// The filter as the user typed it. See [`Filter`].
    pub filter: String,
    /// The job to highlight, as the user typed it.
    pub job: Option<String>,
    /// Show a table instead of the heatmap.
    pub table: bool,
}

impl Lens {
    /// With up to this many nodes, allocations are shown by default.
    pub const FEW: usize = 24;
    /// With more than this many nodes, allocations cannot be shown.
    pub const MOST_OPEN: usize = 120;

    /// The longest filter, in characters. It is limited because every term is checked against every node.
    pub const LONGEST_FILTER: usize = 500;

    pub const NAMES: [&str; 7] = ["view", "metric", "group", "sort", "filter", "job", "table"];

    /// Reads a query string. An invalid value is treated as unset.
    pub(crate) fn parse(query: &str) -> Self {
        let value = |name| parameter(query, name);
        Self {
            mode: value("view").and_then(|key| Mode::parse(&key)),
            metric: value("metric").and_then(|key| Metric::parse(&key)).unwrap_or_default(),
            grouping: value("group").and_then(|key| Field::parse(&key)).unwrap_or_default(),
            order: value("sort").and_then(|key| Order::parse(&key)).unwrap_or_default(),
            filter: value("filter").unwrap_or_default().chars().take(Self::LONGEST_FILTER).collect(),
            job: value("job"),
            table: is_on(query, "table"),
        }
    }

    /// Reports the first invalid value in a query string. Images and CSV files need this, as they show no controls.
    pub fn check(query: &str) -> Result<(), BadLens> {
        let check = |name, known: Vec<&'static str>, is_known: fn(&str) -> bool| match parameter(query, name) {
            Some(given) if !is_known(&given) => {
                Err(BadLens(format!("there is no {name} {given}; use one of {}", known.join(", "))))
            }
            _ => Ok(()),
        };
        let fields = Field::FIXED.iter().map(|(_, key, _)| *key).chain(["meta.KEY", "attr.KEY"]);
        check("view", Mode::ALL.iter().map(|mode| mode.key()).collect(), |key| Mode::parse(key).is_some())?;
        check("metric", Metric::ALL.iter().map(|metric| metric.key()).collect(), |key| Metric::parse(key).is_some())?;
        check("sort", Order::ALL.iter().map(|order| order.key()).collect(), |key| Order::parse(key).is_some())?;
        check("group", fields.collect(), |key| Field::parse(key).is_some())?;
        let filter = parameter(query, "filter").unwrap_or_default();
        if filter.chars().count() > Self::LONGEST_FILTER {
            return Err(BadLens(format!("the filter is longer than {} characters; shorten it", Self::LONGEST_FILTER)));
        }
        Filter::parse(&filter).mistake().map_or(Ok(()), |why| Err(BadLens(why)))
    }

    pub(crate) fn parameters(&self) -> [(&'static str, Option<&str>); 7] {
        [
            ("view", self.mode.map(Mode::key)),
            ("metric", (self.metric != Metric::default()).then_some(self.metric.key())),
            ("group", (self.grouping != Field::default()).then_some(self.grouping.key())),
            ("sort", (self.order != Order::default()).then_some(self.order.key())),
            ("filter", (!self.filter.is_empty()).then_some(self.filter.as_str())),
            ("job", self.job.as_deref()),
            ("table", self.table.then_some("1")),
        ]
    }

    /// The mode to draw when `shown` nodes pass the filter.
    pub fn mode_for(&self, shown: usize) -> Mode {
        match self.mode {
            None if shown <= Self::FEW => Mode::Inside,
            Some(Mode::Inside) if shown <= Self::MOST_OPEN => Mode::Inside,
            Some(Mode::Jobs) => Mode::Jobs,
            _ => Mode::Nodes,
        }
    }

    /// The node meta keys and attributes that the filter and the grouping need.
    pub fn tags(&self) -> Vec<String> {
        let filter = Filter::parse(&self.filter);
        filter.fields().chain([&self.grouping]).filter_map(Field::tag).map(str::to_owned).unique().collect()
    }

    /// Keeps only what applies to the heatmaps on other pages, whose cells have no optional fields.
    pub(crate) fn plain(self) -> Self {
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
pub struct BadLens(String);

//! The charts: heatmaps and their tables, a plan's gain chart, and the timeline. The same code draws
//! on a page's canvas and into an SVG.
//!
//! ```text
//! Scene ─▶ filter, group, sort ─▶ Layout ─▶ HeatmapRenderer
//!                              └▶ Table
//! ```

mod action;
mod arrange;
mod cell;
mod choices;
mod field;
mod filter;
mod gain;
mod heading;
mod job_grid;
mod layout;
mod legend;
mod metric;
mod namespaces;
mod node_labels;
mod node_layout;
mod notes;
mod painter;
mod palette;
mod query;
mod renderer;
mod scene;
mod table;
mod timeline;
mod treemap;

pub use self::action::HeatmapAction;
pub use self::field::NodeField;
pub use self::filter::NodeFilter;
pub use self::gain::GainChart;
pub use self::layout::{Direction, HitTarget, Layout, MapHeight, Rect};
pub use self::legend::{Legend, Swatch};
pub use self::metric::{ColourScale, Metric, Resource};
pub use self::palette::Theme;
pub use self::query::{HeatmapMode, HeatmapParams, HeatmapQuery, HeatmapQueryError, SortOrder};
pub use self::renderer::HeatmapRenderer;
pub use self::scene::{Scene, Selectable};
pub use self::table::{ColumnHeading, Table, TableValue};
pub use self::timeline::TimelineChart;

//! The charts: heatmaps and their tables, a plan's gain chart, and the timeline. The same code draws
//! on a page's canvas and into an SVG.
//!
//! ```text
//! Scene ─▶ filter, group, sort ─▶ Layout ─▶ HeatmapRenderer
//!                              └▶ Table
//! ```

mod cells;
mod choices;
mod field;
mod filter;
mod gain;
mod grid;
mod layout;
mod legend;
mod metric;
mod palette;
mod pen;
mod picture;
mod query;
mod scene;
mod table;
mod tiles;
mod timeline;

pub use self::field::Field;
pub use self::filter::Filter;
pub use self::gain::GainChart;
pub use self::layout::{Direction, Layout, Piece, Rect};
pub use self::legend::{Key, Legend};
pub use self::metric::{Metric, Resource, Scale};
pub use self::palette::Theme;
pub use self::picture::Picture;
pub use self::query::{BadLens, Lens, Mode, Order};
pub use self::scene::Scene;
pub use self::table::{Entry, Table};
pub use self::timeline::TimelineChart;

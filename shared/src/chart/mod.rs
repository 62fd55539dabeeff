//! The heatmap, and the curve of a plan's gain. One piece of code draws a page's canvas and an SVG.

mod draw;
mod gain;
mod layout;
mod palette;

pub use self::draw::{Picture, SCALE_SIZE, draw_scale};
pub use self::gain::GainChart;
pub use self::layout::{Direction, Layout, Rect};
pub use self::palette::Theme;
use crate::view::{Cell, Gauge};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Metric {
    #[default]
    Memory,
    Cpu,
}

impl Metric {
    pub const ALL: [Self; 2] = [Self::Memory, Self::Cpu];

    /// Its value in a link.
    pub fn key(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpu => "cpu",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Memory => "Memory",
            Self::Cpu => "CPU",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Memory => "MB",
            Self::Cpu => "MHz",
        }
    }

    pub fn of(self, cell: &Cell) -> Gauge {
        match self {
            Self::Memory => cell.memory,
            Self::Cpu => cell.cpu,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Grouping {
    #[default]
    Pool,
    Datacenter,
}

impl Grouping {
    pub const ALL: [Self; 2] = [Self::Pool, Self::Datacenter];

    /// Its value in a link.
    pub fn key(self) -> &'static str {
        match self {
            Self::Pool => "pool",
            Self::Datacenter => "datacenter",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Pool => "Pool",
            Self::Datacenter => "Datacenter",
        }
    }

    pub fn of(self, cell: &Cell) -> &str {
        match self {
            Self::Pool => &cell.pool,
            Self::Datacenter => &cell.datacenter,
        }
    }
}

//! What the browser and the server both know. No I/O and no clock.
//!
//! Each module uses only those before it: `ids`, `time`, `text`, `domain`, `api`, `chart`, `url`, `live`.

pub mod api;
pub mod chart;
pub mod domain;
pub mod ids;
pub mod live;
pub mod text;
pub mod time;
pub mod url;

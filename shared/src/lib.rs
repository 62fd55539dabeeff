//! The types and logic that both the browser and the server use. Nothing here does I/O or reads a clock.
//!
//! Each module depends only on those before it in this list:
//! `ids`, `time`, `order`, `text`, `query_string`, `domain`, `api`, `chart`, `url`, `live`. The exception is
//! `query_schema`, which describes the parameters of `chart` and `url` for OpenAPI.

pub mod api;
pub mod chart;
pub mod domain;
pub mod ids;
pub mod live;
pub mod order;
#[cfg(feature = "schema")]
pub mod query_schema;
pub mod query_string;
pub mod text;
pub mod time;
pub mod url;

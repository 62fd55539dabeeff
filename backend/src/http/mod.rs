//! The HTTP server: the pages, the API and live updates.
//!
//! Start with the route table in [`routes`]. [`router`] adds the middleware to it, and [`app`] is the shared state.

mod app;
mod assets;
mod auth;
mod caller;
mod config;
mod error;
mod extract;
mod headers;
mod listen;
mod live;
mod openapi;
mod parameters;
mod publisher;
mod read_context;
mod route;
mod router;
mod routes;
mod same_site;
mod strict_json;
#[cfg(test)]
mod tests;
mod workers;

pub use self::app::App;
pub use self::auth::{Auth, Keys};
pub use self::config::ServerConfig;
pub use self::listen::{Tls, serve};
pub use self::live::Streams;
pub use self::routes::openapi_description;

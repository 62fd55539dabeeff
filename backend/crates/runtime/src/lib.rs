//! The tasks that talk to Nomad: the mirror of each region, the usage sampler, and the executor of all writes.

pub mod clock;
mod demo;
pub mod executor;
pub mod mirror;
pub mod random;
pub mod region;
pub mod regions;
pub mod sampler;
pub mod sign_outs;
pub mod tasks;
pub mod timeline_recorder;
pub mod token_cache;

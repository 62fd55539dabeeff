//! The tasks that talk to Nomad: the mirror, the history and the notifiers of each region, the usage sampler, and the
//! executor of all writes to the cluster.

pub mod clock;
mod demo;
pub mod executor;
#[cfg(test)]
mod format_checks;
pub mod hash;
pub mod history;
pub mod mirror;
pub mod notifier;
pub mod random;
pub mod region;
pub mod regions;
pub mod sampler;
pub mod sign_outs;
pub mod tasks;
pub mod token_cache;

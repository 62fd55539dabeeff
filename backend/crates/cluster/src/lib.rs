//! A Nomad cluster as data, and what Nomad's scheduler would do with it. This crate does no I/O and reads no clock.
//!
//! Start with [`model::Cluster`], the state of one region. [`fit`] checks whether a task group fits on a node, and
//! [`analysis`] keeps node loads and system job [`coverage`] up to date as the cluster changes.

pub mod acl;
pub mod analysis;
pub mod balance;
pub mod coverage;
pub mod fair_share;
pub mod fit;
#[cfg(feature = "fixtures")]
pub mod fixtures;
pub mod health;
pub mod model;
pub mod periodic;
pub mod redaction;
pub mod scheduler_config;
pub mod scoring;
pub mod side_effects;
pub mod simulator;
pub mod snapshot;
pub mod usage;

//! Plimsoll's model of a Nomad cluster and every decision about it. No I/O and no clock.
//!
//! The front end gets the modules that describe and draw a page. The rest is behind the feature
//! `engine`, so that a judgement about the cluster cannot be made in the browser.

pub mod chart;
pub mod edition;
pub mod link;
pub mod names;
pub mod patch;
pub mod summary;
pub mod time;
pub mod view;
pub mod words;

#[cfg(feature = "engine")]
pub mod activity;
#[cfg(feature = "engine")]
pub mod analysis;
#[cfg(feature = "engine")]
pub mod balance;
#[cfg(feature = "engine")]
pub mod coverage;
#[cfg(feature = "engine")]
pub mod doctor;
#[cfg(feature = "engine")]
pub mod evaluation;
#[cfg(feature = "engine")]
pub mod findings;
#[cfg(feature = "engine")]
pub mod fit;
#[cfg(feature = "fixtures")]
pub mod fixtures;
#[cfg(feature = "engine")]
pub mod history;
#[cfg(feature = "engine")]
pub mod model;
#[cfg(feature = "engine")]
pub mod plan;
#[cfg(feature = "engine")]
pub mod preflight;
#[cfg(feature = "engine")]
pub mod present;
#[cfg(feature = "engine")]
pub mod readings;
#[cfg(feature = "engine")]
pub mod redaction;
#[cfg(feature = "engine")]
pub mod rights;
#[cfg(feature = "engine")]
pub mod run;
#[cfg(feature = "engine")]
pub mod scoring;
#[cfg(feature = "engine")]
pub mod settings;
#[cfg(feature = "engine")]
pub mod simulator;
#[cfg(feature = "engine")]
pub mod situation;
#[cfg(feature = "engine")]
pub mod snapshot;
#[cfg(feature = "engine")]
pub mod spread;
#[cfg(feature = "engine")]
pub mod timeline;
#[cfg(feature = "engine")]
pub mod usage;

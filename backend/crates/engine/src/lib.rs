//! What Plimsoll decides: findings, plans, and each step of a run. No I/O and no clock.

pub mod capacity;
pub mod events;
pub mod findings;
pub mod history;
pub mod maintenance;
pub mod notifications;
pub mod plan;
pub mod preflight;
pub mod reevaluate;
pub mod run;
pub mod state;

//! The types that the engine produces and the pages also show. Files headed "Stored format" are written to plans
//! and journals, so what a release wrote must always open.

mod activity;
mod consent;
mod coverage;
mod evaluation;
mod event;
mod goal;
mod maintenance;
mod method;
mod metrics;
mod node;
mod offer;
mod plan;
mod planned_move;
mod preflight;
mod run;
mod scheduler;
mod scope;
mod score;
mod status;
mod timeline;
mod usage;

pub use self::activity::ActivityEventKind;
pub use self::consent::{Consent, HostData};
pub use self::coverage::{CoverageState, MissingSince, ReasonKind};
pub use self::evaluation::{
    Effect, EffectKind, JobReevaluation, ReevaluationPreview, ReevaluationResult, SubmittedEvaluation,
};
pub use self::event::EventKind;
pub use self::goal::{Goal, Objective};
pub use self::maintenance::{
    DrainEffect, MaintenanceCommand, MaintenanceKind, MaintenanceOptions, MaintenanceRequest, MaintenanceStage,
    NamedNode,
};
pub use self::method::Method;
pub use self::metrics::PlanMetrics;
pub use self::node::{Gauge, SchedulingStatus};
pub use self::offer::{OfferedMove, PlanOffer};
pub use self::plan::{
    Gap, GapLeftOpen, GoalProgress, PinnedGroup, Plan, TemporaryVersions, UnmetGoalReport, fence_cost,
};
pub use self::planned_move::{Alternative, Move};
pub use self::preflight::{NodeFence, Preflight, PreflightCheck, PreflightTopic};
pub use self::run::{FenceCost, LogLine, Outcome, Pace, PlacementOutcome, ReplanSummary, RunCommand, Stage};
pub use self::scheduler::{SchedulerChange, Setting, SettingEdit};
pub use self::scope::Scope;
pub use self::score::Score;
pub use self::status::{Status, SyncStatus};
pub use self::timeline::{TimelineMarkKind, TimelinePoint, TimelineRange, TimelineValues};
pub use self::usage::{Reading, UsageMismatch, UsageMismatchKind};

//! The types that the engine produces and the pages also show. Files headed "Stored format" are written to plans
//! and journals, so what a release wrote must always open.

mod activity;
mod coverage;
mod evaluation;
mod goal;
mod node;
mod plan;
mod preflight;
mod run;
mod scheduler;
mod scope;
mod score;
mod status;
mod timeline;
mod usage;

pub use self::activity::ActivityEventKind;
pub use self::coverage::{CoverageState, MissingSince, ReasonKind};
pub use self::evaluation::{
    Effect, EffectKind, JobReevaluation, ReevaluationPreview, ReevaluationResult, SubmittedEvaluation,
};
pub use self::goal::{Consent, Goal, Objective};
pub use self::node::{Gauge, SchedulingStatus};
pub use self::plan::{
    Gap, GapLeftOpen, GoalProgress, Move, OfferedMove, PinnedGroup, Plan, PlanMetrics, UnmetGoalReport, fence_cost,
};
pub use self::preflight::{NodeFence, Preflight, PreflightCheck, PreflightTopic};
pub use self::run::{FenceCost, LogLine, Outcome, Pace, PlacementOutcome, ReplanSummary, RunCommand, Stage};
pub use self::scheduler::{SchedulerChange, Setting, SettingEdit};
pub use self::scope::Scope;
pub use self::score::Score;
pub use self::status::{Status, SyncStatus};
pub use self::timeline::{TimelineMarkKind, TimelinePoint, TimelineValues};
pub use self::usage::{Reading, UsageMismatch, UsageMismatchKind};

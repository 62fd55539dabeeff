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

pub use self::activity::HappeningKind;
pub use self::coverage::{ReasonKind, Since, State};
pub use self::evaluation::{Effect, EffectKind, Evaluated, Evaluation, JobEvaluation, Receipt};
pub use self::goal::{Aims, Consent, Goal};
pub use self::node::{Gauge, Standing};
pub use self::plan::{Curve, Figures, Gap, LeftOpen, Move, Offer, Pinned, Plan, Unmet, fence_cost};
pub use self::preflight::{Check, NodeFence, Preflight, Topic};
pub use self::run::{FenceCost, Landing, LogLine, Order, Outcome, Pace, Sequel, Stage};
pub use self::scheduler::{Edit, SchedulerChange, Setting};
pub use self::scope::Scope;
pub use self::score::Score;
pub use self::status::{Feed, Tone};
pub use self::timeline::{Level, MarkKind, Point};
pub use self::usage::{Contrast, ContrastKind, Reading};

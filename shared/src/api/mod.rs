//! The JSON of the public API: results that are already decided and already in words.

mod activity;
mod alloc;
mod coverage;
mod destination;
mod drain;
mod error;
mod finding;
mod fit;
mod frame;
mod headline;
mod job;
pub mod markdown;
mod node;
pub mod pages;
mod placement;
mod reason;
mod run;
mod scheduler;
mod search;
mod sentence;
mod session;
mod timeline;
mod usage;

pub use self::activity::{Activity, Happening};
pub use self::alloc::{AllocPage, Decision, ScorePart, Scored};
pub use self::coverage::{CoverageReport, JobCoverage, NodeCoverage, Remedy};
pub use self::destination::Destination;
pub use self::drain::{Displaced, DownGroup, DrainOutcome, DrainReport};
pub use self::error::Refusal;
pub use self::finding::{Cure, Finding, FindingCause, FindingKind, FindingsReport, Prevention, Severity, Shortcut};
pub use self::fit::{BlockedJob, Candidate, FitReport, GroupFit, Outlook};
pub use self::frame::Role;
pub use self::headline::Answer;
pub use self::job::{Host, SpreadReport, SpreadShare};
pub use self::node::{AllocRow, Budget, DriverRow, NodeDetail, NodeGap, NodePage};
pub use self::placement::{Block, Cell, Cells, Grid, GridRow, Placement, Totals};
pub use self::reason::{
    Advice, Alike, Explanation, Holder, PreemptionNote, PreemptionOutcome, Room, Sorting, advice, labels,
};
pub use self::run::{Choice, MoveProgress, RunList, RunPage, RunReport, RunSummary, Started, Tally};
pub use self::scheduler::{Configured, PoolReport, Remark, SchedulerPage, SchedulerProposal, SettingReport};
pub use self::search::{Hit, Hits};
pub use self::sentence::{Sentence, Span};
pub use self::session::{Admission, Credential, Reads, Session};
pub use self::timeline::{TimeMark, Timeline};
pub use self::usage::{AllocUse, Usage, Use};

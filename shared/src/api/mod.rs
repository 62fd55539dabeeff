//! The JSON types of the public API. They are plain data: the server has made every decision and written every
//! sentence.

mod activity;
mod alloc;
mod alloc_move;
mod changes;
mod coverage;
mod drain;
mod error;
mod event;
mod finding;
mod fit;
mod headline;
mod job;
mod job_file;
mod link_target;
mod maintenance;
pub mod markdown;
mod node;
mod oidc;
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

pub use self::activity::{Activity, ActivityEvent};
pub use self::alloc::{AllocPage, PlacementDecision, ScorePart, ScoredCandidate};
pub use self::alloc_move::{AllocatedShares, MoveDestination, MoveReport, RefusedNode, RefusedNodes};
pub use self::changes::{Allocated, ChangeReport, JobChange, JobFigures, NodeChange, NodeFigures};
pub use self::coverage::{CoverageReport, GapRemedy, JobCoverage, NodeCoverage};
pub use self::drain::{DisplacedAlloc, DownGroup, DrainOutcome, DrainReport};
pub use self::error::ErrorBody;
pub use self::event::{Event, EventList, GapLink};
pub use self::finding::{
    Finding, FindingCause, FindingKind, FindingRemedy, FindingsReport, PageLink, Prevention, Severity,
};
pub use self::fit::{BlockedJob, FitReport, FitStatus, GroupFit, NodeFit};
pub use self::headline::Headline;
pub use self::job::{JobNode, SpreadReport, SpreadShare};
pub use self::job_file::{JobFileReport, JobFileRequest};
pub use self::link_target::LinkTarget;
pub use self::maintenance::{
    ConsentNeed, ConsentSubject, DrainedAllocRow, MaintenanceChoice, MaintenanceList, MaintenanceNode,
    MaintenancePreview, MaintenanceReport, MaintenanceState,
};
pub use self::node::{AllocRow, DriverRow, NodeDetail, NodeGap, NodePage, ResourceBreakdown};
pub use self::oidc::{OIDC_CALLBACK_PATH, OidcOutcome, OidcRedirect, OidcRequest};
pub use self::placement::{AllocBlock, ClusterTotals, JobGrid, JobGridRow, NodeCell, NodeCells, PlacementPage};
pub use self::reason::{
    Advice, Explanation, PreemptionNote, PreemptionOutcome, ReasonGroup, ReasonGroupOrder, ResourceConsumer,
    ResourceShortage, join_labels, merge_advice,
};
pub use self::run::{
    CommandChoice, MoveCounts, MoveProgress, PinActivity, RunList, RunPage, RunReport, RunStarted, RunSummary,
};
pub use self::scheduler::{
    PoolReport, SchedulerChangeResult, SchedulerPage, SchedulerProposal, SchedulerRemark, SettingReport,
};
pub use self::search::{SearchHit, SearchResults};
pub use self::sentence::{Sentence, TextSpan};
pub use self::session::{AuthStatus, Credential, ReadPermissions, Role, Session};
pub use self::timeline::{Timeline, TimelineMark};
pub use self::usage::{AllocUsage, NodeUsage, ResourceUsage};

//! The model of one Nomad region, reduced to what placement depends on.
//!
//! These types have no field that could hold a job's secrets. They are also the snapshot format, so a new field needs
//! a default that means "not recorded", and a renamed field needs `#[serde(rename)]`.

mod alloc;
mod attributes;
mod cluster;
pub(crate) mod constraint;
mod deployment;
mod device;
mod evaluation;
mod fence;
mod job;
mod job_versions;
mod maintenance;
mod meta;
mod node;
mod pin;
mod plannable;
mod release;
mod resources;
mod scheduler;
mod scope;
mod volume;

pub use self::alloc::{Alloc, AllocStatus, BoundPort, TaskEvent, TaskFailure};
pub use self::attributes::Attributes;
pub use self::cluster::{
    BeforeAndAfter, Cluster, ClusterChanges, RegionInfo, Visibility, changed_keys, changed_values,
};
pub use self::constraint::{Constraint, Target, parse_go_bool};
pub use self::deployment::{Deployment, DeploymentStatus};
pub use self::device::{AllocatedDevice, DeviceAttribute, DeviceInstance, DeviceSet};
pub use self::evaluation::{Evaluations, PendingEvaluation};
pub use self::fence::{FenceWrite, FencedNode, MAX_AUTO_LIFT_AGE, WriteIndex, fence_age};
pub use self::job::{
    Affinity, DeviceRequest, Group, GroupFeature, Job, JobKind, Network, Periodic, Port, Spread, Task, TaskNetwork,
    Update,
};
pub use self::maintenance::{DrainMark, DrainedBy};
pub use self::meta::{MoveMeta, OPT_OUT, has_protected_sticky_disk, opts_out};
pub use self::node::{
    Core, DriverStatus, Interface, Node, NodeAddress, NodeEvent, NodeEventKind, NodeStatus, NodeTransition,
};
pub use self::pin::{GroupPin, Pin, PinMarker, RehearsalProblem, Steering};
pub use self::plannable::NotPlannable;
pub use self::release::NomadRelease;
pub use self::resources::{Dimension, GroupFootprint, LifecyclePhase, Resources, TaskSize};
pub use self::scheduler::{Algorithm, PoolSettings, SchedulerConfiguration};
pub use self::volume::{
    CsiPlugin, CsiVolume, DynamicVolume, HostVolume, StickyClaim, Topology, VolumeKind, VolumeModes, VolumeRequest,
    Volumes,
};

/// The text that replaces a redacted value. A constraint on such a value cannot be checked.
pub const REDACTED: &str = "[redacted]";

//! The reasons why a group is not on a node, as typed data. The `present` crate words them for each audience.

use plimsoll_shared::domain::{ReasonKind, SchedulingStatus};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::ImpliedRequirement;
use crate::model::{Constraint, DeviceRequest, Dimension, Port, TaskFailure, VolumeKind, VolumeModes};

/// Why a task group cannot be placed on a node, or is not running there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Datacenter {
        wanted: Vec<String>,
    },
    NodePool {
        wanted: String,
    },
    Constraint(Constraint),
    DistinctHosts,
    /// `holders` has the node of each allocation that shares this node's value. If it is empty, this node does not
    /// have the property.
    DistinctProperty {
        rule: Constraint,
        holders: Vec<NodeId>,
    },
    Unavailable(SchedulingStatus),
    /// A constraint that Nomad added to the job fails.
    Implied(Constraint, ImpliedRequirement),
    Driver {
        name: String,
        fault: DriverFault,
    },
    /// The node has `total` devices of the requested name. Only `usable` of them are healthy, match the request, and
    /// are not needed for another request.
    Device {
        request: DeviceRequest,
        usable: usize,
        total: usize,
    },
    NetworkMode(String),
    HostNetwork(Port),
    HostVolume {
        source: String,
        fault: HostVolumeFault,
    },
    Csi {
        source: String,
        fault: CsiFault,
    },
    /// A port on the node is allocated twice, or both allocated and reserved, so Nomad places nothing there.
    PortCollision {
        number: u16,
        holder: JobKey,
    },
    /// An allocation holds a core that the client has since reserved, so Nomad places nothing on the node.
    CoreCollision {
        core: u16,
        holder: JobKey,
    },
    /// A static port is in use. If there is no `holder`, the client reserves it.
    StaticPort {
        label: String,
        number: u16,
        holder: Option<JobKey>,
    },
    DynamicPorts {
        needs: usize,
    },
    Bandwidth {
        needs: i64,
        free: i64,
    },
    /// The node has enough matching devices, but too few of them are free.
    DeviceCount {
        name: String,
        needs: usize,
        free: usize,
        holders: Vec<JobKey>,
    },
    MaxAllocs(usize),
    Insufficient {
        dimension: Dimension,
        needs: i64,
        free: i64,
        allocatable: i64,
    },
    /// The newest allocation failed. If there is no `alloc`, Nomad has garbage-collected it and Plimsoll remembers it.
    Failed {
        alloc: Option<AllocId>,
        task_failure: Option<Box<TaskFailure>>,
    },
    /// `max_run_duration` killed this sysbatch allocation.
    TimedOut(AllocId),
    /// The newest allocation's main task has not started, or is waiting to restart.
    Pending {
        alloc: AllocId,
        task_failure: Option<Box<TaskFailure>>,
    },
    /// A sysbatch allocation is still running.
    Unfinished(AllocId),
    /// The group fits, but Nomad has not placed it.
    NotPlaced,
    Unknown(UnknownCause),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DriverFault {
    Absent,
    Undetected,
    Unhealthy(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostVolumeFault {
    Absent,
    ReadOnly,
    /// The request is sticky, which needs a dynamic volume.
    NotDynamic,
    OtherNamespace,
    NotReady(String),
    Unsupported(VolumeModes),
    /// The request's access mode and its `read_only` disagree.
    Contradictory(VolumeModes),
    /// The request is for exclusive write access, and this job already writes to the volume.
    HasWriter(JobKey),
    ClaimedOn(NodeId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CsiFault {
    Absent,
    NoPlugin(String),
    /// The plugin is unhealthy. The fields are its name and its health message.
    Unhealthy(String, String),
    /// The plugin cannot mount more volumes. The fields are its name and its limit.
    Full(String, i64),
    Topology,
    Unschedulable {
        writing: bool,
    },
    ReadOnly,
    /// The volume allows one writer, and this allocation of another job is writing to it.
    HasWriter(AllocId),
}

/// Something that the placement check could not check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnknownCause {
    Constraint(Constraint),
    DeviceConstraint(Constraint),
    /// The volume could not be read, or has a type that Plimsoll does not know.
    Volume(VolumeKind, String),
    Quota(String),
    Numa,
    /// The group fits beside the allocations that are visible to the token, but there may be others.
    HiddenLoad,
}

impl Reason {
    pub fn kind(&self) -> ReasonKind {
        match self {
            Self::Datacenter { .. } => ReasonKind::Datacenter,
            Self::NodePool { .. } => ReasonKind::NodePool,
            Self::Constraint(_) | Self::DistinctHosts => ReasonKind::Constraint,
            Self::DistinctProperty { .. } => ReasonKind::DistinctProperty,
            Self::Unavailable(SchedulingStatus::Down) => ReasonKind::Down,
            Self::Unavailable(SchedulingStatus::Disconnected) => ReasonKind::Disconnected,
            Self::Unavailable(SchedulingStatus::Initializing) => ReasonKind::Initializing,
            Self::Unavailable(SchedulingStatus::Draining) => ReasonKind::Draining,
            Self::Unavailable(SchedulingStatus::Ineligible | SchedulingStatus::Fenced | SchedulingStatus::Ready) => {
                ReasonKind::Ineligible
            }
            Self::Implied(..) => ReasonKind::ImpliedConstraint,
            Self::Driver { .. } => ReasonKind::Driver,
            Self::Device { .. } => ReasonKind::Device,
            Self::NetworkMode(_) | Self::HostNetwork(_) => ReasonKind::Network,
            Self::HostVolume { .. } => ReasonKind::HostVolume,
            Self::Csi { .. } => ReasonKind::Csi,
            Self::PortCollision { .. } | Self::StaticPort { .. } | Self::DynamicPorts { .. } => ReasonKind::Port,
            Self::Bandwidth { .. } => ReasonKind::Bandwidth,
            Self::DeviceCount { .. } => ReasonKind::DeviceCount,
            Self::MaxAllocs(_) => ReasonKind::MaxAllocs,
            Self::Insufficient { dimension: Dimension::Cpu, .. } => ReasonKind::Cpu,
            Self::Insufficient { dimension: Dimension::Cores, .. } | Self::CoreCollision { .. } => ReasonKind::Cores,
            Self::Insufficient { dimension: Dimension::Memory, .. } => ReasonKind::Memory,
            Self::Insufficient { dimension: Dimension::Disk, .. } => ReasonKind::Disk,
            Self::Failed { .. } | Self::TimedOut(_) => ReasonKind::Failed,
            Self::Pending { .. } | Self::Unfinished(_) => ReasonKind::Pending,
            Self::NotPlaced => ReasonKind::NotPlaced,
            Self::Unknown(_) => ReasonKind::Unknown,
        }
    }

    /// Whether the job's own specification excludes the node.
    pub fn is_exclusion(&self) -> bool {
        use ReasonKind::{Constraint, Datacenter, DistinctProperty, NodePool};
        matches!(self.kind(), Datacenter | NodePool | Constraint | DistinctProperty)
    }

    /// Whether Nomad reports the node as exhausted, rather than filtered.
    pub fn is_exhausted_resource(&self) -> bool {
        use ReasonKind::{Bandwidth, Cores, Cpu, DeviceCount, Disk, MaxAllocs, Memory, Port};
        matches!(self.kind(), Cpu | Cores | Memory | Disk | Port | Bandwidth | DeviceCount | MaxAllocs)
    }

    /// Whether moving allocations off the node might fix this.
    pub fn is_fixable_by_moving(&self) -> bool {
        self.is_exhausted_resource() && !matches!(self, Self::StaticPort { holder: None, .. })
    }

    /// Whether the job's own allocations are the obstacle.
    pub fn is_caused_by_job(&self, job: &JobKey) -> bool {
        match self {
            Self::DistinctHosts => true,
            Self::DistinctProperty { holders, .. } => !holders.is_empty(),
            Self::StaticPort { holder, .. } => holder.as_ref() == Some(job),
            _ => false,
        }
    }

    /// Whether the node is outside the job's datacenters or node pool.
    pub fn is_untargeted(&self) -> bool {
        matches!(self, Self::Datacenter { .. } | Self::NodePool { .. })
    }

    /// Whether the node would be too small even if it were empty.
    pub fn exceeds_node_capacity(&self) -> bool {
        matches!(self, Self::Insufficient { needs, allocatable, .. } if needs > allocatable)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// Returns how much of the resource is missing: the requested amount minus the free amount.
    pub fn shortfall(&self) -> Option<i64> {
        match self {
            Self::Insufficient { needs, free, .. } => Some(needs.saturating_sub(*free)),
            _ => None,
        }
    }
}

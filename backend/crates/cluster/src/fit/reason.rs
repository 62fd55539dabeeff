//! Reasons are data. `present` puts them into words, once it knows who is asking.

use plimsoll_shared::domain::{ReasonKind, Standing};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};

use super::Need;
use crate::model::{Constraint, DeviceRequest, Dimension, Modes, Port, Trouble, VolumeKind};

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
    /// With the node of each copy that has this node's value. Without any, the node has no value.
    DistinctProperty {
        rule: Constraint,
        holders: Vec<NodeId>,
    },
    Unavailable(Standing),
    /// A constraint that Nomad added.
    Implied(Constraint, Need),
    Driver {
        name: String,
        fault: DriverFault,
    },
    /// Of `all` the devices of that name, the node `has` so many that are healthy, suited and not
    /// needed for another request.
    Device {
        request: DeviceRequest,
        has: usize,
        all: usize,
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
    /// The node's own books are wrong, so it refuses every job.
    PortCollision {
        number: u16,
        holder: JobKey,
    },
    CoreCollision {
        core: u16,
        holder: JobKey,
    },
    /// Without a `holder`, the client itself reserves the port.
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
    DeviceCount {
        name: String,
        needs: usize,
        free: usize,
        holders: Vec<JobKey>,
    },
    MaxAllocs(usize),
    Short {
        dimension: Dimension,
        needs: i64,
        free: i64,
        allocatable: i64,
    },
    /// Without an `alloc`, Nomad has collected it, and the failure is only remembered.
    Failed {
        alloc: Option<AllocId>,
        trouble: Option<Box<Trouble>>,
    },
    /// `max_run_duration` killed this sysbatch allocation.
    TimedOut(AllocId),
    Pending {
        alloc: AllocId,
        trouble: Option<Box<Trouble>>,
    },
    /// A sysbatch copy is at work.
    Unfinished(AllocId),
    NotPlaced,
    Unknown(Unjudged),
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
    /// The request is sticky.
    NotDynamic,
    OtherNamespace,
    NotReady(String),
    Unsupported(Modes),
    /// The request's access mode and its `read_only` disagree.
    Contradictory(Modes),
    /// The job wants to be its only writer.
    Written(JobKey),
    ClaimedOn(NodeId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CsiFault {
    Absent,
    NoPlugin(String),
    /// The plugin, and what it says.
    Unhealthy(String, String),
    /// The plugin, and how many volumes it can mount.
    Full(String, i64),
    Topology,
    Unschedulable {
        writing: bool,
    },
    ReadOnly,
    /// It takes one writer, and this allocation is not of the job.
    Written(AllocId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unjudged {
    Constraint(Constraint),
    DeviceConstraint(Constraint),
    /// It could not be read, or is of a type that this release does not know.
    Volume(VolumeKind, String),
    Quota(String),
    Numa,
    /// It fits beside the allocations that are in sight, and others may not be.
    HiddenLoad,
}

impl Reason {
    pub fn kind(&self) -> ReasonKind {
        match self {
            Self::Datacenter { .. } => ReasonKind::Datacenter,
            Self::NodePool { .. } => ReasonKind::NodePool,
            Self::Constraint(_) | Self::DistinctHosts => ReasonKind::Constraint,
            Self::DistinctProperty { .. } => ReasonKind::DistinctProperty,
            Self::Unavailable(Standing::Down) => ReasonKind::Down,
            Self::Unavailable(Standing::Disconnected) => ReasonKind::Disconnected,
            Self::Unavailable(Standing::Initializing) => ReasonKind::Initializing,
            Self::Unavailable(Standing::Draining) => ReasonKind::Draining,
            Self::Unavailable(Standing::Ineligible | Standing::Fenced | Standing::Ready) => ReasonKind::Ineligible,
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
            Self::Short { dimension: Dimension::Cpu, .. } => ReasonKind::Cpu,
            Self::Short { dimension: Dimension::Cores, .. } | Self::CoreCollision { .. } => ReasonKind::Cores,
            Self::Short { dimension: Dimension::Memory, .. } => ReasonKind::Memory,
            Self::Short { dimension: Dimension::Disk, .. } => ReasonKind::Disk,
            Self::Failed { .. } | Self::TimedOut(_) => ReasonKind::Failed,
            Self::Pending { .. } | Self::Unfinished(_) => ReasonKind::Pending,
            Self::NotPlaced => ReasonKind::NotPlaced,
            Self::Unknown(_) => ReasonKind::Unknown,
        }
    }

    /// The job's author ruled the node out.
    pub fn excludes(&self) -> bool {
        use ReasonKind::{Constraint, Datacenter, DistinctProperty, NodePool};
        matches!(self.kind(), Datacenter | NodePool | Constraint | DistinctProperty)
    }

    /// Nomad calls the node exhausted, not filtered.
    pub fn is_lack_of_room(&self) -> bool {
        use ReasonKind::{Bandwidth, Cores, Cpu, DeviceCount, Disk, MaxAllocs, Memory, Port};
        matches!(self.kind(), Cpu | Cores | Memory | Disk | Port | Bandwidth | DeviceCount | MaxAllocs)
    }

    /// Fewer allocations on the node might cure it.
    pub fn is_exhaustion(&self) -> bool {
        self.is_lack_of_room() && !matches!(self, Self::StaticPort { holder: None, .. })
    }

    /// The job's own allocations are in the way.
    pub fn is_held_by(&self, job: &JobKey) -> bool {
        match self {
            Self::DistinctHosts => true,
            Self::DistinctProperty { holders, .. } => !holders.is_empty(),
            Self::StaticPort { holder, .. } => holder.as_ref() == Some(job),
            _ => false,
        }
    }

    /// The node is outside the job's datacenters or pool.
    pub fn is_untargeted(&self) -> bool {
        matches!(self, Self::Datacenter { .. } | Self::NodePool { .. })
    }

    /// Even the empty node is too small.
    pub fn is_oversize(&self) -> bool {
        matches!(self, Self::Short { needs, allocatable, .. } if needs > allocatable)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// Asked minus free.
    pub fn short(&self) -> Option<i64> {
        match self {
            Self::Short { needs, free, .. } => Some(needs.saturating_sub(*free)),
            _ => None,
        }
    }
}

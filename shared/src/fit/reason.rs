//! Reasons are data. `present` puts them into words, once it knows who is asking.

use super::{Constraint, Need};
use crate::model::Dimension;
use crate::names::JobKey;
use crate::view::{ReasonKind, Standing};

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
    Unavailable(Standing),
    /// A constraint that Nomad added.
    Implied(Constraint, Need),
    Driver {
        name: String,
        fault: DriverFault,
    },
    /// The volume is absent, or else it is `read_only` and the group writes.
    HostVolume {
        source: String,
        read_only: bool,
    },
    NetworkMode(String),
    HostNetwork {
        alias: String,
        label: String,
    },
    /// Without a `holder`, the client itself reserves the port.
    StaticPort {
        label: String,
        number: u16,
        holder: Option<JobKey>,
    },
    DynamicPorts {
        needs: usize,
        free: usize,
    },
    MaxAllocs(usize),
    Short {
        dimension: Dimension,
        needs: i64,
        free: i64,
        allocatable: i64,
    },
    Failed,
    Pending,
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
pub enum Unjudged {
    Constraint(Constraint),
    Device(String),
    Volume(String),
    TaskNetwork,
    /// It fits beside the allocations that are in sight, and others may not be.
    HiddenLoad,
}

impl Reason {
    pub fn kind(&self) -> ReasonKind {
        match self {
            Self::Datacenter { .. } => ReasonKind::Datacenter,
            Self::NodePool { .. } => ReasonKind::NodePool,
            Self::Constraint(_) | Self::DistinctHosts => ReasonKind::Constraint,
            Self::Unavailable(Standing::Down) => ReasonKind::Down,
            Self::Unavailable(Standing::Disconnected) => ReasonKind::Disconnected,
            Self::Unavailable(Standing::Initializing) => ReasonKind::Initializing,
            Self::Unavailable(Standing::Draining) => ReasonKind::Draining,
            Self::Unavailable(Standing::Ineligible | Standing::Fenced | Standing::Ready) => ReasonKind::Ineligible,
            Self::Implied(..) => ReasonKind::ImpliedConstraint,
            Self::Driver { .. } => ReasonKind::Driver,
            Self::HostVolume { .. } => ReasonKind::HostVolume,
            Self::NetworkMode(_) | Self::HostNetwork { .. } => ReasonKind::Network,
            Self::StaticPort { .. } | Self::DynamicPorts { .. } => ReasonKind::Port,
            Self::MaxAllocs(_) => ReasonKind::MaxAllocs,
            Self::Short { dimension: Dimension::Cpu, .. } => ReasonKind::Cpu,
            Self::Short { dimension: Dimension::Cores, .. } => ReasonKind::Cores,
            Self::Short { dimension: Dimension::Memory, .. } => ReasonKind::Memory,
            Self::Short { dimension: Dimension::Disk, .. } => ReasonKind::Disk,
            Self::Failed => ReasonKind::Failed,
            Self::Pending => ReasonKind::Pending,
            Self::NotPlaced => ReasonKind::NotPlaced,
            Self::Unknown(_) => ReasonKind::Unknown,
        }
    }

    /// The job's author ruled the node out.
    pub fn excludes(&self) -> bool {
        matches!(self.kind(), ReasonKind::Datacenter | ReasonKind::NodePool | ReasonKind::Constraint)
    }

    /// Fewer allocations on the node might cure it.
    pub fn is_exhaustion(&self) -> bool {
        matches!(
            self,
            Self::Short { .. }
                | Self::MaxAllocs(_)
                | Self::DynamicPorts { .. }
                | Self::StaticPort { holder: Some(_), .. }
        )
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

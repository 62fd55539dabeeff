//! Stored format: the risks of a move that an operator or a job's owner can accept.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::text;

/// A risk of a move that Plimsoll does not take without consent. The most serious comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, VariantArray)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    /// Data on the node would stay behind.
    LocalMounts,
    CsiVolume,
    Downtime,
    Overlap,
    StaticPort,
    Volume,
    Device,
    StickyNeighbour,
}

/// Where on its node a group keeps data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum HostData {
    HostPath,
    DockerVolume,
    HostPathAndDockerVolume,
}

impl Consent {
    /// The risks that can be accepted for a whole plan. Any other is accepted only for a named job or allocation.
    pub const PLAN_WIDE: [Self; 4] = [Self::Downtime, Self::Overlap, Self::StaticPort, Self::Volume];

    pub fn is_plan_wide(self) -> bool {
        Self::PLAN_WIDE.contains(&self)
    }

    /// Parses a risk that is to be accepted for a whole plan. The error is a clause that says what to do instead.
    pub fn parse_plan_wide(word: &str) -> Result<Self, String> {
        match word.parse::<Self>() {
            Ok(risk) if risk.is_plan_wide() => Ok(risk),
            Ok(risk) => Err(format!(
                "the risk {risk} is never accepted for a whole plan; name the job or the allocation with --allow"
            )),
            Err(_) => Err(format!("a whole plan can accept {}", text::list(Self::PLAN_WIDE, usize::MAX))),
        }
    }

    /// The name in `--accept`, in JSON and in the meta key `plimsoll.accept`.
    pub fn word(self) -> &'static str {
        match self {
            Self::LocalMounts => "local_mounts",
            Self::CsiVolume => "csi_volume",
            Self::Downtime => "downtime",
            Self::Overlap => "overlap",
            Self::StaticPort => "static_port",
            Self::Volume => "volume",
            Self::Device => "device",
            Self::StickyNeighbour => "sticky_neighbour",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::LocalMounts => "data stays behind",
            Self::CsiVolume => "CSI volume",
            Self::Downtime => "downtime",
            Self::Overlap => "overlap",
            Self::StaticPort => "static port",
            Self::Volume => "volume",
            Self::Device => "device",
            Self::StickyNeighbour => "sticky neighbour",
        }
    }

    /// Describes the risk, continuing a sentence that starts with the allocation's name.
    pub fn risk(self, data: Option<HostData>) -> &'static str {
        match self {
            Self::LocalMounts => match data {
                Some(HostData::HostPath) | None => "has a writable host path, so its data would stay behind",
                Some(HostData::DockerVolume) => "has a named Docker volume, so its data would stay behind",
                Some(HostData::HostPathAndDockerVolume) => {
                    "has a writable host path and a named Docker volume, so its data would stay behind"
                }
            },
            Self::CsiVolume => "has a CSI volume that must detach before the replacement can start, which can stall",
            Self::Downtime => "is the only allocation of its group, so a move means downtime",
            Self::Overlap => "is the only allocation of its group, and would run twice for a moment",
            Self::StaticPort => "has a static port, which callers may expect at this node's address",
            Self::Volume => {
                "has a read-only host volume or a multi-node CSI volume, which must have the same data on its new node"
            }
            Self::Device => "uses a device",
            Self::StickyNeighbour => {
                "shares its node with another job's sticky disk, which loses its data if that job is deployed during \
                 the move"
            }
        }
    }

    /// Whether the risk is downtime or lost data, which a page has the operator confirm by typing.
    pub fn is_grave(self) -> bool {
        matches!(self, Self::Downtime | Self::LocalMounts)
    }

    /// One sentence about a risk that several jobs have.
    pub fn plan_wide_warning(self, jobs: &str) -> String {
        match self {
            Self::Downtime => format!("The plan means downtime for {jobs}."),
            Self::Overlap => format!("For a moment, {jobs} will run twice."),
            Self::StaticPort => format!("Callers may expect the static port of {jobs} at its old address."),
            Self::Volume => format!("The volume of {jobs} must have the same data on the new node."),
            Self::LocalMounts | Self::CsiVolume | Self::Device | Self::StickyNeighbour => {
                Self::warning(&[self], None, jobs)
            }
        }
    }

    /// One sentence that lists all the risks of moving an allocation.
    pub fn warning(risks: &[Self], data: Option<HostData>, alloc: &str) -> String {
        format!("{alloc} {}.", risks.iter().map(|consent| consent.risk(data)).join("; it "))
    }
}

impl fmt::Display for Consent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl FromStr for Consent {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().replace('-', "_");
        let known = Self::VARIANTS.iter().copied().find(|risk| risk.word().eq_ignore_ascii_case(&name));
        known.ok_or_else(|| format!("the risks are {}", text::list(Self::VARIANTS, usize::MAX)))
    }
}

//! Stored format: the two ways of moving an allocation.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Stop the allocation while some nodes are fenced (briefly ineligible), and let Nomad replace it.
    #[default]
    StopFirst,
    /// Start the replacement as the canary of a temporary job version, and stop the allocation once that is healthy.
    StartFirst,
}

impl Method {
    pub const ALL: [Self; 2] = [Self::StopFirst, Self::StartFirst];

    pub fn word(self) -> &'static str {
        match self {
            Self::StopFirst => "stop-first",
            Self::StartFirst => "start-first",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::StopFirst => "Stop each allocation, then let Nomad replace it. No job is edited",
            Self::StartFirst => {
                "Start each replacement first, so there is no downtime. Each job gets temporary versions"
            }
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known =
            Self::ALL.into_iter().find(|method| method.word().eq_ignore_ascii_case(&name.trim().replace('_', "-")));
        known.ok_or_else(|| format!("the methods are {}", text::list(Self::ALL, usize::MAX)))
    }
}

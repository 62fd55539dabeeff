//! The version of Nomad's servers, and the rules that changed with it.

use std::fmt;

use crate::view::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u64; 3]);

impl Release {
    /// Stands in where no server has said what it runs.
    pub const BASELINE: Self = Self([1, 11, 3]);

    /// Reads `1.11.3`, `1.9.7+ent` or `2.0.0-beta.1`.
    pub fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.split(['.', '-', '+']).map(|part| part.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
    }

    /// The first whose Community edition has the setting.
    pub fn introducing(setting: Setting) -> Self {
        Self(match setting {
            Setting::PreemptSystem => [0, 9, 0],
            Setting::Algorithm => [0, 11, 2],
            Setting::PreemptService | Setting::PreemptBatch => [0, 12, 0],
            Setting::MemoryOversubscription => [1, 1, 0],
            Setting::PreemptSysbatch => [1, 2, 0],
        })
    }

    pub fn locks_variables(self) -> bool {
        self >= Self([1, 7, 0])
    }

    pub fn has_dynamic_volumes(self) -> bool {
        self >= Self([1, 10, 0])
    }

    pub fn knows_evaluate_job(self) -> bool {
        self >= Self([1, 11, 2])
    }

    /// Before, a node's CPU was that of its enabled cores, less the reservation, which was then taken off again.
    pub fn reserves_cpu_once(self) -> bool {
        self >= Self([1, 8, 2])
    }

    /// Before, a static port had to be free on the first address of its host network.
    pub fn tries_every_address(self) -> bool {
        self >= Self([1, 8, 3])
    }

    /// Before, `poststart` tasks counted as nothing, and tasks with cores counted only in their phase.
    pub fn counts_every_phase(self) -> bool {
        self >= Self([1, 9, 4])
    }

    /// Before, a node's CSI topology had to equal the volume's.
    pub fn matches_partial_topologies(self) -> bool {
        self >= Self([1, 9, 4])
    }

    /// The event stream refuses a token that lacks a right in any namespace.
    pub fn checks_every_namespace(self) -> bool {
        self >= Self([1, 9, 6])
    }

    /// Before, a node that matched no affinity was scored as if the job had none.
    pub fn scores_every_affinity(self) -> bool {
        self >= Self([1, 10, 2])
    }

    /// A client of this release measures allocations only with `publish_allocation_metrics`.
    pub fn collects_usage_on_request(self) -> bool {
        self >= Self([1, 10, 2])
    }

    /// Devices of several models add up when Nomad filters, though not when it assigns them.
    pub fn pools_devices(self) -> bool {
        self >= Self([1, 11, 0])
    }

    /// An evaluation stops a system job's outdated copy on an ineligible node.
    pub fn stops_outdated_copies(self) -> bool {
        self >= Self([1, 11, 0])
    }

    /// Only the free devices that a `${device.ids}` constraint names count as free.
    pub fn counts_devices_by_id(self) -> bool {
        self >= Self([1, 11, 1])
    }

    /// Evaluating a node passes over a system job that ever had an allocation there.
    pub fn skips_node_evaluations(self) -> bool {
        self == Self([1, 11, 2])
    }

    /// Before, evaluating a node also evaluated the jobs whose allocations there had ended.
    pub fn evaluates_only_live_jobs(self) -> bool {
        self >= Self([1, 11, 2])
    }

    pub fn refuses_sticky_static_volumes(self) -> bool {
        self >= Self([2, 0, 4])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

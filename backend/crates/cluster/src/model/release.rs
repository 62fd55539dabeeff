//! The version of Nomad's servers, and the rules that changed with it.

use std::fmt;

use plimsoll_shared::domain::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    number: Number,
    enterprise: bool,
}

/// Major, minor and patch.
type Number = [u64; 3];

impl Release {
    /// Stands in where no server has said what it runs.
    pub const BASELINE: Self = Self { number: [1, 11, 3], enterprise: false };

    /// Reads `1.11.3`, `1.9.7+ent` or `2.0.0-beta.1`.
    pub fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.split(['.', '-', '+']).map(|part| part.parse().ok());
        let number = [numbers.next()??, numbers.next()??, numbers.next()??];
        Some(Self { number, enterprise: version.contains("+ent") })
    }

    pub fn is_enterprise(self) -> bool {
        self.enterprise
    }

    pub fn is_newer_than(self, other: Self) -> bool {
        self.number > other.number
    }

    /// Whether it has a change that came in `first`, and in these patches of older Enterprise lines.
    fn has(self, first: Number, backports: &[Number]) -> bool {
        let has_backport = |backport: &Number| backport[..2] == self.number[..2] && self.number >= *backport;
        self.number >= first || (self.enterprise && backports.iter().any(has_backport))
    }

    /// The first whose Community edition has the setting.
    pub fn introducing(setting: Setting) -> Self {
        let number = match setting {
            Setting::PreemptSystem => [0, 9, 0],
            Setting::Algorithm => [0, 11, 2],
            Setting::PreemptService | Setting::PreemptBatch => [0, 12, 0],
            Setting::MemoryOversubscription => [1, 1, 0],
            Setting::PreemptSysbatch => [1, 2, 0],
        };
        Self { number, enterprise: false }
    }

    pub fn locks_variables(self) -> bool {
        self.has([1, 7, 0], &[])
    }

    pub fn has_dynamic_volumes(self) -> bool {
        self.has([1, 10, 0], &[])
    }

    pub fn knows_evaluate_job(self) -> bool {
        self.has([1, 11, 2], &[])
    }

    /// Before, a node's CPU was that of its enabled cores, less the reservation, which was then taken off again.
    pub fn reserves_cpu_once(self) -> bool {
        self.has([1, 8, 2], &[[1, 7, 10]])
    }

    /// Before, a static port had to be free on the first address of its host network.
    pub fn tries_every_address(self) -> bool {
        self.has([1, 8, 3], &[[1, 7, 11]])
    }

    /// Before, `poststart` tasks counted as nothing.
    pub fn counts_poststart_tasks(self) -> bool {
        self.has([1, 9, 2], &[[1, 8, 7], [1, 7, 15]])
    }

    /// Before, a task's cores counted only in its phase, and prestart sidecars also beside `poststop` tasks.
    pub fn holds_cores_in_every_phase(self) -> bool {
        self.has([1, 9, 4], &[])
    }

    /// Before, a node's CSI topology had to equal the volume's.
    pub fn matches_partial_topologies(self) -> bool {
        self.has([1, 9, 4], &[[1, 8, 8], [1, 7, 16]])
    }

    /// The event stream refuses a token that lacks a right in any namespace.
    pub fn checks_every_namespace(self) -> bool {
        self.has([1, 9, 6], &[])
    }

    /// Before, a node that matched no affinity was scored as if the job had none.
    pub fn scores_every_affinity(self) -> bool {
        self.has([1, 10, 2], &[[1, 9, 10], [1, 8, 14]])
    }

    /// A client of this release measures allocations only with `publish_allocation_metrics`.
    pub fn collects_usage_on_request(self) -> bool {
        self.has([1, 10, 2], &[[1, 9, 10], [1, 8, 14]])
    }

    /// Devices of several models add up when Nomad filters, though not when it assigns them.
    pub fn pools_devices(self) -> bool {
        self.has([1, 11, 0], &[[1, 10, 6]])
    }

    /// Before, batch work that a drain stopped at its deadline started again on another node.
    pub fn drains_kill_batch_work(self) -> bool {
        self.has([1, 11, 0], &[[1, 10, 6]])
    }

    /// An evaluation stops a system job's outdated copy on an ineligible node.
    pub fn stops_outdated_copies(self) -> bool {
        self.has([1, 11, 0], &[])
    }

    /// Only the free devices that a `${device.ids}` constraint names count as free.
    pub fn counts_devices_by_id(self) -> bool {
        self.has([1, 11, 1], &[])
    }

    /// Evaluating a node passes over a system job that ever had an allocation there.
    pub fn skips_node_evaluations(self) -> bool {
        self.number == [1, 11, 2]
    }

    /// Before, evaluating a node also evaluated the jobs whose allocations there had ended.
    pub fn evaluates_only_live_jobs(self) -> bool {
        self.has([1, 11, 2], &[])
    }

    /// Before, a canary that was evicted still counted as placed.
    pub fn replaces_stopped_canaries(self) -> bool {
        self.has([1, 11, 2], &[])
    }

    pub fn refuses_sticky_static_volumes(self) -> bool {
        self.has([2, 0, 4], &[[1, 11, 8], [1, 10, 14]])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.number;
        write!(f, "{major}.{minor}.{patch}")
    }
}

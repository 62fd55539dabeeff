//! Nomad's releases, and the behaviour that differs between them.

use std::fmt;

use plimsoll_shared::domain::Setting;

/// A version of Nomad. Its methods say which behaviour that version has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NomadRelease {
    number: VersionNumber,
    enterprise: bool,
}

/// Major, minor and patch.
type VersionNumber = [u64; 3];

impl NomadRelease {
    /// The newest release that Plimsoll is tested with. It is assumed if no server has reported its version.
    pub const BASELINE: Self = Self { number: [1, 11, 3], enterprise: false };

    /// Parses a version such as `1.11.3`, `1.9.7+ent` or `2.0.0-beta.1`.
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

    /// Whether this release has a change that shipped in `first` and was backported to these Enterprise releases.
    fn includes_change(self, first: VersionNumber, backports: &[VersionNumber]) -> bool {
        let has_backport = |backport: &VersionNumber| backport[..2] == self.number[..2] && self.number >= *backport;
        self.number >= first || (self.enterprise && backports.iter().any(has_backport))
    }

    /// Returns the first Community release that has the setting.
    pub fn first_with(setting: Setting) -> Self {
        let number = match setting {
            Setting::PreemptSystem => [0, 9, 0],
            Setting::Algorithm => [0, 11, 2],
            Setting::PreemptService | Setting::PreemptBatch => [0, 12, 0],
            Setting::MemoryOversubscription => [1, 1, 0],
            Setting::PreemptSysbatch => [1, 2, 0],
        };
        Self { number, enterprise: false }
    }

    pub fn has_variable_locks(self) -> bool {
        self.includes_change([1, 7, 0], &[])
    }

    pub fn has_dynamic_volumes(self) -> bool {
        self.includes_change([1, 10, 0], &[])
    }

    /// Whether a change to a job's affinities or spreads is made in place. Older releases replaced every allocation.
    pub fn updates_affinities_in_place(self) -> bool {
        self.includes_change([1, 10, 0], &[])
    }

    /// Whether a client still fills in `${…}` in a Nomad check after an in-place update.
    pub fn interpolates_updated_checks(self) -> bool {
        self.includes_change([1, 10, 0], &[])
    }

    pub fn has_evaluate_job_capability(self) -> bool {
        self.includes_change([1, 11, 2], &[])
    }

    /// Whether a group with a bridge network is constrained to nodes that have the CNI plugins.
    pub fn requires_cni_plugins(self) -> bool {
        self.includes_change([1, 8, 0], &[])
    }

    /// Whether reserved CPU is subtracted once. Older releases subtracted it from the enabled cores' total, and then
    /// subtracted it again.
    pub fn reserves_cpu_once(self) -> bool {
        self.includes_change([1, 8, 2], &[[1, 7, 10]])
    }

    /// Whether a static port may use any address of its host network. Older releases tried only the first.
    pub fn tries_every_address(self) -> bool {
        self.includes_change([1, 8, 3], &[[1, 7, 11]])
    }

    /// Whether `poststart` tasks count towards a group's size.
    pub fn counts_poststart_tasks(self) -> bool {
        self.includes_change([1, 9, 2], &[[1, 8, 7], [1, 7, 15]])
    }

    /// Whether a task's cores count in every lifecycle phase. Older releases counted them only in the task's own
    /// phase, and also counted prestart sidecars together with `poststop` tasks.
    pub fn holds_cores_in_every_phase(self) -> bool {
        self.includes_change([1, 9, 4], &[])
    }

    /// Whether a node's CSI topology only has to contain the volume's. In older releases they had to be equal.
    pub fn matches_partial_topologies(self) -> bool {
        self.includes_change([1, 9, 4], &[[1, 8, 8], [1, 7, 16]])
    }

    /// Whether the event stream refuses a token that is missing a capability in any namespace.
    pub fn checks_every_namespace(self) -> bool {
        self.includes_change([1, 9, 6], &[])
    }

    /// Whether a node that matches no affinity gets an affinity score of zero. Older releases left that score out.
    pub fn scores_every_affinity(self) -> bool {
        self.includes_change([1, 10, 2], &[[1, 9, 10], [1, 8, 14]])
    }

    /// Whether a client measures allocation usage only if `publish_allocation_metrics` is set.
    pub fn collects_usage_on_request(self) -> bool {
        self.includes_change([1, 10, 2], &[[1, 9, 10], [1, 8, 14]])
    }

    /// Whether devices of different models are added up when Nomad filters nodes. They never are when it assigns them.
    pub fn sums_devices_across_models(self) -> bool {
        self.includes_change([1, 11, 0], &[[1, 10, 6]])
    }

    /// Whether batch allocations stopped at a drain's deadline stay stopped. Older releases replaced them elsewhere.
    pub fn drains_kill_batch_allocs(self) -> bool {
        self.includes_change([1, 11, 0], &[[1, 10, 6]])
    }

    /// Whether an evaluation stops a system job's outdated allocation on an ineligible node.
    pub fn stops_outdated_allocs(self) -> bool {
        self.includes_change([1, 11, 0], &[])
    }

    /// Whether only the devices that a `${device.ids}` constraint names count as free.
    pub fn counts_devices_by_id(self) -> bool {
        self.includes_change([1, 11, 1], &[])
    }

    /// Whether a node evaluation skips any system job that ever had an allocation on the node.
    pub fn skips_node_evaluations(self) -> bool {
        self.number == [1, 11, 2]
    }

    /// Whether a node evaluation skips the jobs whose allocations on the node have all ended.
    pub fn evaluates_only_live_jobs(self) -> bool {
        self.includes_change([1, 11, 2], &[])
    }

    /// Whether a preempted canary is replaced. Older releases still counted it as placed.
    pub fn replaces_stopped_canaries(self) -> bool {
        self.includes_change([1, 11, 2], &[])
    }

    pub fn refuses_sticky_static_volumes(self) -> bool {
        self.includes_change([2, 0, 4], &[[1, 11, 8], [1, 10, 14]])
    }
}

impl fmt::Display for NomadRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.number;
        write!(f, "{major}.{minor}.{patch}")
    }
}

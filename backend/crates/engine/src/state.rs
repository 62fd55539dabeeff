//! Everything that is known about one region at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::usage::readings::Readings;
use plimsoll_shared::domain::{CoverageState, SyncStatus};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::time::Timestamp;

use crate::history::activity::ActivityLog;
use crate::history::evidence::Evidence;
use crate::history::gaps::GapHistory;
use crate::history::moment::Moment;
use crate::history::reader::{HistoryProblem, HistoryReader};
use crate::maintenance::{HEARTBEAT_TIMEOUT, Maintenance};
use crate::run::Run;

#[derive(Clone, Debug, Default)]
pub struct RegionState {
    /// The cluster and its analysis. `None` until the region has been read once.
    pub analysis: Option<Analysis>,
    pub sync_status: SyncStatus,
    /// The region's name. Empty until the agent has responded, which it can do even if it cannot reach the region.
    pub region: String,
    pub regions: Vec<String>,
    /// Every namespace that has had jobs. The activity log, the gap history and the runs may still name those jobs.
    pub past_namespaces: Arc<BTreeSet<String>>,
    pub runs: OrdMap<RunId, Arc<Run>>,
    pub maintenances: OrdMap<RunId, Arc<Maintenance>>,
    /// Why the journals could not all be read, as a clause. If set, `runs` may be missing a run that left a fence.
    pub journal_read_error: Option<String>,
    /// Whether a fence has been in place for longer than any move takes.
    pub fence_overdue: bool,
    /// The pinned jobs that no run is attending to.
    pub leftover_pins: BTreeSet<JobKey>,
    /// The background tasks that have failed, and have not yet run stably since.
    pub failed_tasks: BTreeSet<BackgroundTask>,
    pub now: Timestamp,
    /// When Nomad last confirmed that the cluster state was current.
    pub confirmed_at: Option<Timestamp>,
    pub gap_history: GapHistory,
    pub activity: ActivityLog,
    pub evidence: Evidence,
    /// Who last had each job evaluated through this server, and when.
    pub evaluated_by: OrdMap<JobKey, (String, Timestamp)>,
    /// Whether the region has a recorder.
    pub is_recorded: bool,
    /// `None` without a recorder, and until the region has been read once.
    pub history: Option<Arc<dyn HistoryReader>>,
    pub history_problem: Option<HistoryProblem>,
    /// How the deliveries to each webhook go, by its number.
    pub webhooks: OrdMap<usize, WebhookStatus>,
    pub readings: Readings,
    pub nomad_ui: Option<String>,
}

/// What has become of this process's notifications to one webhook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WebhookStatus {
    pub sent: u64,
    pub failed_attempts: u64,
    /// The last attempt has failed.
    pub is_failing: bool,
}

/// A task that the server runs in the background for each region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BackgroundTask {
    Mirror,
    Journals,
    Recovery,
    Sampler,
    History,
    SignOuts,
    Notifications,
}

impl BackgroundTask {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mirror => "reading the cluster",
            Self::Journals => "following runs",
            Self::Recovery => "cleaning up after interrupted runs",
            Self::Sampler => "measuring usage",
            Self::History => "recording the history",
            Self::SignOuts => "sharing sign-outs between replicas",
            Self::Notifications => "sending notifications",
        }
    }
}

impl RegionState {
    /// Analyses a new revision of the cluster, with the runs' fences and the maintenances' stages added. Returns
    /// whether anything changed. `was_connected` means that Plimsoll has been connected since the previous revision.
    pub fn advance(&mut self, mut cluster: Cluster, now: Timestamp, was_connected: bool) -> bool {
        cluster.set_fences(self.runs.values().flat_map(|run| run.fence_writes()));
        self.mark_maintenances(&mut cluster);
        let changed = self.analysis.as_ref().is_none_or(|previous| *previous.cluster() != cluster);
        let was_connected =
            was_connected && self.analysis.as_ref().is_some_and(|previous| previous.cluster().is_complete());
        cluster.region_info.region.clone_into(&mut self.region);
        // Store the revision even if it is equal. The next one shares structure with it, which keeps the diff fast.
        let old = self.analysis.take().unwrap_or_default();
        for JobKey { namespace, .. } in cluster.changed_job_keys(old.cluster()) {
            if !self.past_namespaces.contains(&**namespace) {
                Arc::make_mut(&mut self.past_namespaces).insert(namespace.to_string());
            }
        }
        let new = self.analysis.insert(old.advance(cluster));
        if changed && !matches!(self.sync_status, SyncStatus::Snapshot { .. }) {
            self.gap_history.advance(&old, new, now, was_connected);
            self.evidence.advance(old.cluster(), new.cluster(), now);
        }
        if changed {
            self.activity = self.activity.advance(old.cluster(), new.cluster(), now, was_connected);
        }
        changed
    }

    /// This region as it was at an earlier moment.
    pub fn at(&self, at: Timestamp, moment: &Moment) -> Self {
        let Moment { analysis, gap_history, evidence, runs, maintenances, leftover_pins, .. } = moment.clone();
        let namespaces = evidence.allocs().map(|alloc| &*alloc.key.namespace).unique().map(str::to_owned).collect();
        Self {
            activity: ActivityLog::default().advance(&Cluster::default(), analysis.cluster(), at, false),
            past_namespaces: Arc::new(namespaces),
            analysis: Some(analysis),
            gap_history,
            evidence,
            runs,
            maintenances,
            leftover_pins,
            ..self.without_data_at(at)
        }
    }

    /// This region at an earlier moment of which nothing is known.
    pub fn without_data_at(&self, at: Timestamp) -> Self {
        Self {
            sync_status: SyncStatus::Past { at },
            region: self.region.clone(),
            regions: self.regions.clone(),
            now: at,
            confirmed_at: Some(at),
            is_recorded: self.is_recorded,
            history: self.history.clone(),
            history_problem: self.history_problem,
            ..Self::default()
        }
    }

    /// Takes over what an earlier process knew. Evidence from a namespace that is no longer in use is left out, because
    /// a token that reads every namespace in use counts as seeing everything.
    pub fn restore(&mut self, gap_history: &GapHistory, evidence: &Evidence) {
        let namespaces = self.namespaces();
        self.evidence.extend(evidence, |alloc| namespaces.contains(&*alloc.key.namespace));
        if let Some(analysis) = &self.analysis {
            self.gap_history.restore(gap_history, analysis);
        }
    }

    /// Forgets what was remembered of another cluster, which had the same address.
    pub fn forget_other_cluster(&mut self) {
        let cluster = self.analysis.as_ref().map(Analysis::cluster).cloned().unwrap_or_default();
        self.activity = ActivityLog::default().advance(&Cluster::default(), &cluster, self.now, false);
        self.evidence = Evidence::default();
        self.evaluated_by.clear();
    }

    /// Whether something keeps the history from being saved. One that has begun again is saved like any other.
    pub fn is_history_failing(&self) -> bool {
        self.history_problem.is_some_and(|problem| problem != HistoryProblem::SetAside)
    }

    pub fn mark_maintenances(&self, cluster: &mut Cluster) {
        let stages = self.unfinished_maintenances().flat_map(Maintenance::stages);
        cluster.set_maintenance_stages(stages.map(|(node, stage)| (node.id.clone(), stage)));
    }

    pub fn unfinished_maintenances(&self) -> impl Iterator<Item = &Maintenance> {
        self.maintenances.values().map(|maintenance| &**maintenance).filter(|maintenance| !maintenance.is_over())
    }

    /// Finds the pinned jobs whose run is over, has crashed, or has no journal that can be read.
    pub fn unattended_pins(&self) -> BTreeSet<JobKey> {
        let pinned = self.analysis.iter().flat_map(|analysis| analysis.cluster().pinned_jobs());
        let unattended =
            pinned.filter(|(_, marker)| !self.runs.get(&marker.run).is_some_and(|run| run.attends_to_pins(self.now)));
        unattended.map(|(job, _)| job.key.clone()).collect()
    }

    /// Whether a run that has not ended has stopped attending to its pins, as when its process has died.
    pub fn has_abandoned_pins(&self, run: &Run) -> bool {
        !run.is_over() && run.pins.iter().any(|pin| self.leftover_pins.contains(&pin.job))
    }

    /// Every namespace whose jobs a view could name.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let present = self.analysis.iter().flat_map(|analysis| analysis.cluster().namespaces());
        let moves = self.runs.values().flat_map(|run| &run.moves).map(|record| &*record.planned.key.namespace);
        present.chain(moves.dedup()).map(str::to_owned).chain(self.past_namespaces.iter().cloned()).collect()
    }

    /// When the next grace period of a gap ends, or the heartbeat of a maintenance expires. Views change at that time
    /// even if the cluster does not.
    pub fn next_grace_expiry(&self) -> Option<Timestamp> {
        let gaps = self
            .analysis
            .as_ref()?
            .tracked_jobs()
            .flat_map(|(_, coverage)| coverage.nodes(CoverageState::Missing).values());
        let heartbeats = self.unfinished_maintenances().filter_map(|maintenance| maintenance.driver.as_ref()?.seen_at);
        let ends = gaps.filter_map(|verdict| verdict.grace_ends).chain(heartbeats.map(|at| at + HEARTBEAT_TIMEOUT));
        ends.filter(|end| *end > self.now).min()
    }
}

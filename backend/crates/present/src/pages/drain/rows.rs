//! The rows of a drain what-if: what would happen to each allocation, and why.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_engine::plan::{AllocForecast, AllocOutcome, DrainDelay, DrainForecast};
use plimsoll_shared::api::{DisplacedAlloc, DrainOutcome};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{count, singular_or_plural};

use crate::pages::fit::describe_fit;
use crate::{Presenter, ReasonDetail};

/// How many groups get a detailed reason. Each reason requires a placement check on every node.
const MAX_GROUPS_EXPLAINED: usize = 24;
const HIDDEN_REASON_MESSAGE: &str = "Your token cannot read its namespace, so the reason is hidden.";
const NO_NODE_MESSAGE: &str = "No node can run it.";

impl Presenter<'_> {
    pub(crate) fn displaced_rows(&self, drained: &BTreeSet<NodeId>, forecast: &DrainForecast) -> Vec<DisplacedAlloc> {
        let after_drain = self.with_analysis(&forecast.after);
        let down: HashSet<_> = forecast.downtime.iter().map(|alloc| (&alloc.key, &alloc.group)).collect();
        let mut reasons = HashMap::new();
        let mut why_no_node = |alloc: &Alloc| {
            let is_explained = reasons.len() < MAX_GROUPS_EXPLAINED;
            let group = (alloc.key.clone(), alloc.group.clone(), alloc.job_version);
            let why = reasons
                .entry(group)
                .or_insert_with(|| is_explained.then(|| after_drain.why_no_node(alloc, drained))?);
            why.clone().unwrap_or_else(|| NO_NODE_MESSAGE.to_owned())
        };
        let rows = forecast.allocs.iter().map(|AllocForecast { alloc, outcome, preempted_by, at_risk, delay }| {
            let is_visible = self.audience.sees(&alloc.key);
            let shown = self.audience.filter_alloc(alloc);
            let why = match outcome {
                AllocOutcome::Moves(_) | AllocOutcome::Stays => None,
                AllocOutcome::NoNode | AllocOutcome::UnknownFit if is_visible => Some(why_no_node(alloc)),
                AllocOutcome::NoNode => Some(NO_NODE_MESSAGE.to_owned()),
                _ if !is_visible => Some(HIDDEN_REASON_MESSAGE.to_owned()),
                _ => Some(self.why_lost(alloc, outcome, preempted_by.is_some())),
            };
            let row = DisplacedAlloc {
                id: shown.id.clone(),
                name: shown.name.clone(),
                key: shown.key.clone(),
                canary: shown.canary,
                cpu: shown.size.cpu,
                memory: shown.size.memory,
                from: self.cluster().node_name(&alloc.node).to_owned(),
                outcome: api_outcome(outcome),
                to: if let AllocOutcome::Moves(node) = outcome {
                    Some(self.cluster().node_name(node).to_owned())
                } else {
                    None
                },
                why,
                evicted_by: preempted_by.as_ref().map(|preemptor| self.audience.filter_alloc(preemptor).label()),
                at_risk: *at_risk,
                waits: delay.map(|delay| {
                    if is_visible { why_drain_waits(delay, outcome) } else { "The drain waits for it.".to_owned() }
                }),
            };
            let stays_up = !down.contains(&(&alloc.key, &alloc.group));
            let name = (shown.key.clone(), shown.group.clone(), shown.index());
            ((row.outcome, row.remarks().is_empty(), stays_up, row.from.clone(), name), row)
        });
        rows.sorted_by(|(a, _), (b, _)| a.cmp(b)).map(|(_, row)| row).collect()
    }

    /// Why no node can run the allocation's replacement. Call this on a presenter for the cluster after the drain.
    fn why_no_node(&self, alloc: &Alloc, drained: &BTreeSet<NodeId>) -> Option<String> {
        let cluster = self.cluster();
        let newest = self.cluster().jobs.get(&alloc.key)?;
        if newest.kind.is_per_node() {
            return Some("Its node would be missing this job.".to_owned());
        }
        let job = cluster.replacement_job(alloc)?;
        let mut fit = self.fit_for_request(
            &PlacementRequest::replacing(cluster, job, job.group(&alloc.group)?, Some(&alloc.id)),
            ReasonDetail::Decisive,
        );
        fit.nodes.retain(|node| !drained.contains(&node.id));
        let version = match alloc.job_version {
            _ if job.version != newest.version => {
                format!("Until the canary is promoted, Nomad replaces it with the old version, {}. ", job.version)
            }
            Some(own) if own != job.version => {
                format!("Nomad would replace it with the new version, {}. ", job.version)
            }
            _ => String::new(),
        };
        Some(version + &describe_fit(&fit, "it"))
    }

    fn why_lost(&self, alloc: &Alloc, outcome: &AllocOutcome, is_preempted: bool) -> String {
        let is_sysbatch = self.cluster().job_of(alloc).is_some_and(|job| job.kind == JobKind::Sysbatch);
        match outcome {
            AllocOutcome::Killed if is_sysbatch => "A sysbatch allocation does not move.".to_owned(),
            AllocOutcome::Killed => {
                format!("On Nomad {}, a batch allocation does not move.", self.cluster().region_info.oldest_release())
            }
            AllocOutcome::FailedVersion(version) => {
                format!(
                    "Nomad would replace it with version {version}, whose deployment has failed. Revert the job first."
                )
            }
            AllocOutcome::FailingVersion(version) | AllocOutcome::UnprovenVersion(version)
                if alloc.job_version == Some(*version) =>
            {
                format!(
                    "It runs version {version}, and is not healthy. Once it moves, the deployment replaces another old \
                     allocation with that version. Wait until it is healthy, or revert the job."
                )
            }
            AllocOutcome::FailingVersion(version) => {
                format!("Nomad would replace it with version {version}, which is failing. Revert or fix the job first.")
            }
            AllocOutcome::UnprovenVersion(version) => format!(
                "Nomad would replace it with version {version}, which has had no healthy allocation yet. Wait until it \
                has one, or revert the job."
            ),
            AllocOutcome::CanaryDropped => {
                let returns = self.cluster().region_info.oldest_release().replaces_stopped_canaries();
                let until = if returns { " The canary is missing until the job is evaluated again." } else { "" };
                format!(
                    "The drain stops it together with every old allocation of its group, and Nomad then replaces \
                     only the old ones.{until} Promote or fail the deployment first."
                )
            }
            AllocOutcome::UnknownVersion => {
                "Plimsoll cannot tell which version of its job would replace it.".to_owned()
            }
            _ if is_preempted => {
                "Nomad does not replace it while its job's deployment is failed, paused or waiting for promotion."
                    .to_owned()
            }
            _ if alloc.canary => "Nomad does not replace a canary while its deployment is paused or failed.".to_owned(),
            _ => "Nomad does not replace it while its job's canary has no node. Fail or unblock the deployment first."
                .to_owned(),
        }
    }
}

fn api_outcome(outcome: &AllocOutcome) -> DrainOutcome {
    match outcome {
        AllocOutcome::Moves(_) => DrainOutcome::Moves,
        AllocOutcome::Stays => DrainOutcome::Stays,
        AllocOutcome::NoNode => DrainOutcome::NoNode,
        AllocOutcome::Killed => DrainOutcome::Killed,
        AllocOutcome::NotReplaced | AllocOutcome::CanaryDropped => DrainOutcome::NotReplaced,
        AllocOutcome::FailedVersion(_) | AllocOutcome::FailingVersion(_) => DrainOutcome::FailedVersion,
        AllocOutcome::UnknownFit | AllocOutcome::UnknownVersion | AllocOutcome::UnprovenVersion(_) => {
            DrainOutcome::Unknown
        }
    }
}

fn why_drain_waits(delay: DrainDelay, outcome: &AllocOutcome) -> String {
    match delay {
        DrainDelay::Batch if *outcome == AllocOutcome::Killed => {
            "The drain waits for it to finish. At the deadline it is killed and not replaced.".to_owned()
        }
        DrainDelay::Batch => {
            "The drain waits for it to finish. At the deadline it is stopped, and starts again from the beginning."
                .to_owned()
        }
        DrainDelay::NeverMigrates => {
            "The drain waits until its deadline, because its migrate block has max_parallel = 0.".to_owned()
        }
        DrainDelay::TooFewHealthy { healthy, needed, is_starting } => format!(
            "The drain waits until the task group has {}, and {healthy} {}.{}",
            count(needed, "healthy allocation"),
            singular_or_plural(healthy, "is healthy", "are healthy"),
            if is_starting && matches!(outcome, AllocOutcome::Moves(_)) {
                " Some are still starting, so check again when they are running."
            } else {
                ""
            }
        ),
        DrainDelay::SiblingNotReplaced => {
            "The drain waits until its deadline, because another allocation of its group is not replaced.".to_owned()
        }
        DrainDelay::Disconnected => "The drain waits until its deadline, because its node is disconnected.".to_owned(),
        DrainDelay::SchedulerPaused => "The drain waits, because Nomad's scheduler is paused.".to_owned(),
    }
}

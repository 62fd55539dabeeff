//! The rows of a drain what-if: what would happen to each allocation, and why.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use plimsoll_cluster::fit::Ask;
use plimsoll_cluster::model::{Alloc, JobKind};
use plimsoll_engine::plan::{Delay, Displacement, Evacuation, Fate};
use plimsoll_shared::api::{Displaced, DrainOutcome};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{agree, count};

use crate::pages::fit::prospect;
use crate::{Detail, Presenter};

/// How many groups get a detailed reason. Each reason requires a placement check on every node.
const EXPLAINED: usize = 24;
const HIDDEN: &str = "Your token cannot read its namespace, so the reason is hidden.";
const NO_NODE: &str = "No node can run it.";

impl Presenter<'_> {
    pub(super) fn displaced(&self, drained: &BTreeSet<NodeId>, evacuation: &Evacuation) -> Vec<Displaced> {
        let (then, mut reasons) = (self.supposing(&evacuation.after), HashMap::new());
        let mut why_no_node = |alloc: &Alloc| {
            let is_explained = reasons.len() < EXPLAINED;
            let group = (alloc.key.clone(), alloc.group.clone(), alloc.job_version);
            let why = reasons.entry(group).or_insert_with(|| is_explained.then(|| then.why_no_node(alloc, drained))?);
            why.clone().unwrap_or_else(|| NO_NODE.to_owned())
        };
        let rows = evacuation.displacements.iter().map(|Displacement { alloc, fate, evicted_by, at_risk, delay }| {
            let (is_seen, shown) = (self.audience.sees(&alloc.key), self.audience.alloc(alloc));
            let why = match fate {
                Fate::Moves(_) | Fate::Stays => None,
                Fate::NoNode | Fate::Doubtful if is_seen => Some(why_no_node(alloc)),
                Fate::NoNode => Some(NO_NODE.to_owned()),
                _ if !is_seen => Some(HIDDEN.to_owned()),
                _ => Some(self.why_lost(alloc, fate, evicted_by.is_some())),
            };
            Displaced {
                id: shown.id.clone(),
                name: shown.name.clone(),
                key: shown.key.clone(),
                canary: shown.canary,
                cpu: shown.size.cpu,
                memory: shown.size.memory,
                from: self.cluster().node_name(&alloc.node).to_owned(),
                outcome: outcome(fate),
                to: if let Fate::Moves(node) = fate { Some(self.cluster().node_name(node).to_owned()) } else { None },
                why,
                evicted_by: evicted_by.as_ref().map(|evictor| self.audience.alloc(evictor).label()),
                at_risk: *at_risk,
                waits: delay.map(|delay| {
                    if is_seen { why_it_waits(delay, fate) } else { "The drain waits for it.".to_owned() }
                }),
            }
        });
        let is_plain = |row: &Displaced| row.remarks().is_empty();
        rows.sorted_by_cached_key(|row| (row.outcome, is_plain(row), row.from.clone(), row.label())).collect()
    }

    /// Why no node can run the allocation's replacement. Call this on a presenter for the cluster after the drain.
    fn why_no_node(&self, alloc: &Alloc, drained: &BTreeSet<NodeId>) -> Option<String> {
        let (cluster, newest) = (self.cluster(), self.cluster().jobs.get(&alloc.key)?);
        if newest.kind.is_per_node() {
            return Some("Its node would be missing this job.".to_owned());
        }
        let job = cluster.replacement_job(alloc)?;
        let mut fit =
            self.fit_of(&Ask::replacing(cluster, job, job.group(&alloc.group)?, Some(&alloc.id)), Detail::Decisive);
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
        Some(version + &prospect(&fit, "it"))
    }

    fn why_lost(&self, alloc: &Alloc, fate: &Fate, is_evicted: bool) -> String {
        let is_sysbatch = self.cluster().job_of(alloc).is_some_and(|job| job.kind == JobKind::Sysbatch);
        match fate {
            Fate::Killed if is_sysbatch => "A sysbatch allocation does not move.".to_owned(),
            Fate::Killed => format!("On Nomad {}, a batch allocation does not move.", self.cluster().facts.release()),
            Fate::FailedVersion(version) => {
                format!(
                    "Nomad would replace it with version {version}, whose deployment has failed. Revert the job first."
                )
            }
            Fate::FailingVersion(version) | Fate::UnprovenVersion(version) if alloc.job_version == Some(*version) => {
                format!(
                    "It runs version {version}, and is not healthy. Once it moves, the deployment replaces another old \
                     allocation with that version. Wait until it is healthy, or revert the job."
                )
            }
            Fate::FailingVersion(version) => {
                format!("Nomad would replace it with version {version}, which is failing. Revert or fix the job first.")
            }
            Fate::UnprovenVersion(version) => format!(
                "Nomad would replace it with version {version}, which has had no healthy allocation yet. Wait until it \
                has one, or revert the job."
            ),
            Fate::CanaryDropped => {
                let returns = self.cluster().facts.release().replaces_stopped_canaries();
                let until = if returns { " The canary is missing until the job is evaluated again." } else { "" };
                format!(
                    "The drain stops it together with every old allocation of its group, and Nomad then replaces \
                     only the old ones.{until} Promote or fail the deployment first."
                )
            }
            Fate::UnknownVersion => "Plimsoll cannot tell which version of its job would replace it.".to_owned(),
            _ if is_evicted => {
                "Nomad does not replace it while its job's deployment is failed, paused or waiting for promotion."
                    .to_owned()
            }
            _ if alloc.canary => "Nomad does not replace a canary while its deployment is paused or failed.".to_owned(),
            _ => "Nomad does not replace it while its job's canary has no node. Fail or unblock the deployment first."
                .to_owned(),
        }
    }
}

fn outcome(fate: &Fate) -> DrainOutcome {
    match fate {
        Fate::Moves(_) => DrainOutcome::Moves,
        Fate::Stays => DrainOutcome::Stays,
        Fate::NoNode => DrainOutcome::NoNode,
        Fate::Killed => DrainOutcome::Killed,
        Fate::NotReplaced | Fate::CanaryDropped => DrainOutcome::NotReplaced,
        Fate::FailedVersion(_) | Fate::FailingVersion(_) => DrainOutcome::FailedVersion,
        Fate::Doubtful | Fate::UnknownVersion | Fate::UnprovenVersion(_) => DrainOutcome::Unknown,
    }
}

fn why_it_waits(delay: Delay, fate: &Fate) -> String {
    match delay {
        Delay::Batch if *fate == Fate::Killed => {
            "The drain waits for it to finish. At the deadline it is killed and not replaced.".to_owned()
        }
        Delay::Batch => {
            "The drain waits for it to finish. At the deadline it is stopped, and starts again from the beginning."
                .to_owned()
        }
        Delay::NeverMigrates => {
            "The drain waits until its deadline, because its migrate block has max_parallel = 0.".to_owned()
        }
        Delay::ShortGroup { healthy, needed, is_starting } => format!(
            "The drain waits until its group has {}, and {healthy} {}.{}",
            count(needed, "healthy allocation"),
            agree(healthy, "is healthy", "are healthy"),
            if is_starting && !fate.is_loss() {
                " Some are still starting, so check again when they are running."
            } else {
                ""
            }
        ),
        Delay::SiblingNotReplaced => {
            "The drain waits until its deadline, because another allocation of its group is not replaced.".to_owned()
        }
        Delay::Disconnected => "The drain waits until its deadline, because its node is disconnected.".to_owned(),
        Delay::SchedulerPaused => "The drain waits, because Nomad's scheduler is paused.".to_owned(),
    }
}

//! Says in a few words whether a plan may move a job's allocations.

use itertools::Itertools;
use plimsoll_cluster::model::{Constraint, Job};
use plimsoll_engine::plan::{Obstacle, group_mobility};
use plimsoll_shared::api::pages::{Movable, MoveVerdict};

use crate::Presenter;

impl Presenter<'_> {
    /// `None` if none of the job's groups should run.
    pub(super) fn movable(&self, job: &Job) -> Option<Movable> {
        let groups =
            job.active_groups().map(|group| match group_mobility(self.cluster(), job, group, self.plan_options) {
                Ok(_) if job.constraints.iter().chain(&group.constraints).any(Constraint::names_one_node) => {
                    (MoveVerdict::No, vec!["constraint names its node"])
                }
                Ok(risks) if risks.is_empty() => (MoveVerdict::Yes, Vec::new()),
                Ok(risks) => (MoveVerdict::WithConsent, risks.iter().map(|risk| risk.label()).collect()),
                Err(obstacle) if obstacle.is_permanent() => (MoveVerdict::No, vec![label(&obstacle)]),
                Err(obstacle) => (MoveVerdict::NotNow, vec![label(&obstacle)]),
            });
        let (verdicts, reasons): (Vec<_>, Vec<_>) = groups.unzip();
        let (best, worst) = verdicts.into_iter().minmax().into_option()?;
        let is_split = best <= MoveVerdict::WithConsent && worst > MoveVerdict::WithConsent;
        let reason = reasons.concat().into_iter().filter(|reason| !reason.is_empty()).unique().join(", ");
        Some(Movable { verdict: if is_split { MoveVerdict::Partly } else { worst }, reason })
    }
}

/// Empty where the job's type already says why.
fn label(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::OwnJob => "Plimsoll itself",
        Obstacle::OptedOut => "opted out",
        Obstacle::NeverMigrates => "max_parallel = 0",
        Obstacle::StickyDisk => "sticky disk",
        Obstacle::HostVolume => "host volume",
        Obstacle::CsiPlugin => "CSI plugin",
        Obstacle::Pinned => "being moved",
        Obstacle::FailedDeployment => "failed deployment",
        Obstacle::Deploying => "deploying",
        Obstacle::SiblingStarting => "starting",
        Obstacle::SiblingRestarting { .. } | Obstacle::GroupDegraded => "not all healthy",
        _ => "",
    }
}

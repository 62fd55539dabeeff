//! The page of a periodic or parameterized batch job: the allocations of the jobs that it has launched.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{AllocStatus, Job};
use plimsoll_shared::api::Headline;
use plimsoll_shared::api::pages::AllocList;
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::count;

use super::jobs::launched_by;
use crate::Presenter;

/// A parameterized job can have thousands of launches.
const MAX_ALLOCS: usize = 200;

impl Presenter<'_> {
    pub(crate) fn launches_page(&self, parent: &Job) -> AllocList {
        let key = &parent.key;
        let cluster = self.cluster();
        // The mirror drops a launch when it finishes, so only the IDs of its allocations' jobs tell whose it was.
        let allocs = cluster
            .allocs()
            .filter(|alloc| alloc.key.namespace == key.namespace && launched_by(&alloc.key) == Some(&*key.job))
            .collect_vec();
        let running = allocs.iter().filter(|alloc| alloc.holds_resources()).count();
        let blocked = cluster.jobs_with_blocked_evaluations().filter(|job| job.root_key() == *key).count();
        let newest = allocs.iter().max_by_key(|alloc| alloc.create_index);
        let (status, state) = match running {
            _ if blocked > 0 => {
                (Status::Warning, format!("has {} waiting for capacity", count(blocked, "launched job")))
            }
            0 if newest.is_some_and(|alloc| alloc.status == AllocStatus::Failed) => {
                (Status::Warning, "failed in its newest launch".to_owned())
            }
            0 if parent.stopped => (Status::Neutral, "is stopped".to_owned()),
            0 => (Status::Neutral, "runs nothing now".to_owned()),
            _ => (Status::Neutral, format!("has {} now", count(running, "allocation"))),
        };
        let detail = "It launches other jobs. Their allocations are listed until Nomad garbage-collects them.";
        let shown = allocs
            .iter()
            .k_smallest_by_key(MAX_ALLOCS, |alloc| (!alloc.holds_resources(), Reverse(alloc.create_index)));
        AllocList {
            answer: Headline::new(self.downgrade_if_incomplete(status), format!("{key} {state}"), detail),
            allocations: shown.map(|alloc| self.placed_alloc(alloc)).collect(),
            activity: None,
        }
    }
}

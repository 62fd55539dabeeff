//! Reads the current state of a task group's tasks and health checks.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::{StreamExt, stream};
use itertools::Itertools;
use plimsoll_cluster::health::{AllocHealth, CheckProvider, GroupKey, HealthProblem};
use plimsoll_cluster::model::{AllocStatus, Cluster, GroupFeature};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text::url_encode;

use crate::reads::READ_JOB;
use crate::wire::wire;
use crate::{Client, Error, MAX_CONCURRENT_REQUESTS, Result};

/// Without this timeout, a request to a frozen Nomad client would take half a minute.
const CHECKS_TIMEOUT: Duration = Duration::from_secs(3);

wire! {
    /// The result of a Nomad check. Its output is not decoded, because it can contain anything the service returned.
    struct CheckResult {
        status: String,
    }
}

impl Client {
    /// Returns the health of the group's live allocations. `cluster` says which kinds of check the group has.
    pub async fn group_health(&self, cluster: &Cluster, (job, group): &GroupKey) -> Result<Vec<AllocHealth>> {
        let records = self.allocs_of(job).await?.into_iter().collect::<Result<Vec<_>, _>>();
        let records = records.map_err(|unreadable| Error::Unreadable(unreadable.reason))?;
        let live = records.into_iter().filter(|record| record.alloc.group == *group && record.alloc.is_live());
        let live = live.sorted_by_key(|record| record.alloc.index()).collect_vec();

        let spec = cluster.jobs.get(job).and_then(|job| job.group(group));
        let has = |feature| spec.is_some_and(|spec| spec.has(feature));
        let running = live.iter().map(|record| &record.alloc).filter(|alloc| alloc.status == AllocStatus::Running);
        let mut problems = HashMap::new();
        if let Some(consul) = self.consul.as_ref().filter(|_| has(GroupFeature::ConsulChecks)) {
            let datacenter = |node| cluster.nodes.get(node)?.attributes.get("consul.datacenter");
            for (datacenter, ids) in running.clone().map(|alloc| (datacenter(&alloc.node), &alloc.id)).into_group_map()
            {
                problems.extend(consul.check_problems(datacenter, &ids).await);
            }
        }
        if has(GroupFeature::NomadChecks) {
            let requests = running.map(|alloc| self.nomad_check_problem(alloc.id.clone())).collect_vec();
            let answers: Vec<_> = stream::iter(requests).buffer_unordered(MAX_CONCURRENT_REQUESTS).collect().await;
            problems.extend(answers.into_iter().flatten());
        }
        let health = live.into_iter().map(|record| AllocHealth {
            tasks: record.tasks.health(),
            check_problem: problems.remove(&record.alloc.id),
            alloc: record.alloc,
        });
        Ok(health.collect())
    }

    /// Returns a problem unless all of the allocation's Nomad checks pass. A failing readiness check counts too,
    /// because that allocation is not serving.
    async fn nomad_check_problem(&self, id: AllocId) -> Option<(AllocId, HealthProblem)> {
        let request = self.get(&format!("client/allocation/{}/checks", url_encode(id.as_str())), READ_JOB);
        let checks =
            request.relayed().with_timeout(CHECKS_TIMEOUT).read::<Option<BTreeMap<String, CheckResult>>>().await;
        let problem = match checks.map(Option::unwrap_or_default) {
            Ok(checks) if checks.is_empty() => HealthProblem::ChecksUnknown("its client has no results".to_owned()),
            Ok(checks) if checks.values().all(|check| check.status == "success") => return None,
            Ok(_) => HealthProblem::CheckFails(CheckProvider::Nomad),
            Err(Error::NotFound | Error::NoAnswer { .. } | Error::Status { status: 500, .. }) => {
                HealthProblem::ChecksUnknown("its client does not answer".to_owned())
            }
            Err(error) => HealthProblem::ChecksUnknown(error.to_string()),
        };
        Some((id, problem))
    }
}

//! Asks Nomad with `job plan` what a pin and its restore would do. A plan changes nothing.

use std::collections::BTreeMap;

use plimsoll_cluster::model::{Pin, RehearsalProblem};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::url_encode;
use serde::de::IgnoredAny;

use super::raw_job::RawJob;
use super::without_job_text;
use crate::wire::wire;
use crate::{Client, Result};

wire! {
    struct JobPlan {
        annotations: Option<Annotations>,
        #[serde(rename = "FailedTGAllocs")]
        failed_allocs: Option<BTreeMap<String, IgnoredAny>>,
        diff: Option<Diff>,
    }
    struct Annotations {
        #[serde(rename = "DesiredTGUpdates")]
        updates: Option<BTreeMap<String, GroupUpdates>>,
        preempted_allocs: Option<Vec<IgnoredAny>>,
    }
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct GroupUpdates {
        in_place_update: u64,
        canary: u64,
        destructive_update: u64,
        place: u64,
        migrate: u64,
        stop: u64,
    }
    /// A part of a job's diff. The old and new values are not decoded, because they may be secrets.
    struct Diff {
        fields: Option<Vec<FieldDiff>>,
        objects: Option<Vec<Diff>>,
        task_groups: Option<Vec<Diff>>,
        tasks: Option<Vec<Diff>>,
    }
    struct FieldDiff {
        r#type: String,
    }
}

impl Client {
    /// Checks that the job would come back unchanged, and that a new version would update every allocation in place.
    pub(super) async fn check_restore(&self, key: &JobKey, job: &RawJob) -> Result<Result<(), RehearsalProblem>> {
        if self.plan(key, &job.cleaned(), true).await?.diff.is_some_and(|diff| diff.has_changes()) {
            return Ok(Err(RehearsalProblem::WouldDiffer));
        }
        let plan = self.plan(key, &job.with_marker_only(), false).await?;
        Ok(plan.check(job.counts().map(|(group, count)| (group, GroupUpdates::of(count, 0)))))
    }

    /// Checks that a pin would start its canaries, and update every allocation that is not on a source in place.
    pub(super) async fn check_pin(
        &self,
        key: &JobKey,
        pinned: &RawJob,
        pin: &Pin,
    ) -> Result<Result<(), RehearsalProblem>> {
        let expected = pinned.counts().map(|(group, count)| match pin.groups.iter().find(|pin| pin.group == group) {
            Some(pin) => (group, GroupUpdates::of(pin.staying.len() as u64, pin.destinations.len() as u64)),
            None => (group, GroupUpdates::of(count, 0)),
        });
        Ok(self.plan(key, pinned, false).await?.check(expected))
    }

    async fn plan(&self, key: &JobKey, job: &RawJob, with_diff: bool) -> Result<JobPlan> {
        let request =
            self.put(&format!("job/{}/plan", url_encode(&key.job)), "submit-job", &job.plan_request(with_diff));
        request.with_param("namespace", &key.namespace).read().await.map_err(without_job_text)
    }
}

impl GroupUpdates {
    fn of(in_place_update: u64, canary: u64) -> Self {
        Self { in_place_update, canary, ..Self::default() }
    }
}

impl JobPlan {
    fn check<'a>(self, mut expected: impl Iterator<Item = (&'a str, GroupUpdates)>) -> Result<(), RehearsalProblem> {
        let Annotations { updates, preempted_allocs } = self.annotations.unwrap_or_default();
        let updates = updates.unwrap_or_default();
        if let Some((group, _)) =
            expected.find(|(group, wanted)| updates.get(*group).copied().unwrap_or_default() != *wanted)
        {
            Err(RehearsalProblem::WouldRestart { group: group.to_owned() })
        } else if self.failed_allocs.is_some_and(|groups| !groups.is_empty()) {
            Err(RehearsalProblem::WouldNotPlace)
        } else if preempted_allocs.is_some_and(|allocs| !allocs.is_empty()) {
            Err(RehearsalProblem::WouldPreempt)
        } else {
            Ok(())
        }
    }
}

impl Diff {
    /// Whether any field differs. Nomad always shows a `scaling` block as edited, but with no such field.
    fn has_changes(&self) -> bool {
        let parts = [&self.objects, &self.task_groups, &self.tasks];
        self.fields.iter().flatten().any(|field| field.r#type != "None")
            || parts.into_iter().flatten().flatten().any(Self::has_changes)
    }
}

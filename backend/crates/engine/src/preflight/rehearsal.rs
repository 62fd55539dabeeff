//! The pre-flight check of start-first moves: whether Nomad can register each job again without any other effect.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::model::RehearsalProblem;
use plimsoll_shared::domain::{Method, PreflightCheck, PreflightTopic, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use super::{MAX_NAMES, check};
use crate::plan::{Approved, BlockReason};

/// Each rehearsal is two `job plan` calls. The run rehearses every job again, so the rest are only checked then.
const MAX_REHEARSED_JOBS: usize = 32;

/// For each job, the result of its rehearsal, or Nomad's error.
pub type Rehearsals = BTreeMap<JobKey, Result<Result<(), RehearsalProblem>, String>>;

/// The first jobs that have a valid start-first move, each with its version.
pub fn jobs_to_rehearse(approved: &Approved) -> Vec<(JobKey, u64)> {
    let valid = approved
        .moves()
        .filter(|(planned, check)| planned.method == Method::StartFirst && check.is_some_and(Result::is_ok));
    valid.map(|(planned, _)| (planned.key.clone(), planned.job_version)).unique().take(MAX_REHEARSED_JOBS).collect()
}

pub(super) fn checks(rehearsals: &Rehearsals) -> Vec<PreflightCheck> {
    let problems = rehearsals.iter().filter_map(|(job, result)| {
        Some(BlockReason::Rehearsal { job: job.clone(), problem: result.clone().ok()?.err()? })
    });
    let problems = problems.collect_vec();
    let failed = rehearsals.iter().filter_map(|(job, result)| Some((job, result.as_ref().err()?))).collect_vec();
    let passed = rehearsals.len() - problems.len() - failed.len();
    let found = [
        (!problems.is_empty()).then(|| {
            (Status::Warning, format!("Some moves are likely to be skipped: {}.", text::list(&problems, MAX_NAMES)))
        }),
        failed.first().map(|(_, error)| {
            let jobs = text::list(failed.iter().map(|(job, _)| job), MAX_NAMES);
            (
                Status::Unknown,
                text::sentence(&format!("Nomad could not plan {jobs}, so the run may not be able to move it: {error}")),
            )
        }),
        (passed > 0).then(|| {
            (
                Status::Good,
                format!(
                    "Nomad's job plan shows that a new version of {} would restart nothing.",
                    text::count(passed, "job")
                ),
            )
        }),
    ];
    found.into_iter().flatten().map(|(status, text)| check(PreflightTopic::Rehearsal, status, text)).collect()
}

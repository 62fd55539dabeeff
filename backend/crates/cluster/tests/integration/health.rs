//! Tests of when a group is healthy enough for one of its allocations to be stopped.

use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::health::{
    AllocHealth, CheckProvider, HealthByGroup, HealthProblem, TaskHealth, TaskState, check_safe_to_stop,
};
use plimsoll_cluster::model::{Alloc, LifecyclePhase, Task};
use plimsoll_shared::time::Timestamp;

const NOW: i64 = 1_000;

fn at(seconds_ago: i64) -> Timestamp {
    Timestamp((NOW - seconds_ago) * 1_000)
}

/// Checks whether `web[0]` can be stopped after a change to the group's health. Each of the two allocations has the
/// tasks init, proxy, main and cleanup.
fn check_after(change: impl FnOnce(&mut Vec<AllocHealth>)) -> Result<(), String> {
    use TaskState::{Finished, Pending, Running};
    let tasks = [
        ("init", LifecyclePhase::Prestart, Finished),
        ("proxy", LifecyclePhase::PrestartSidecar, Running),
        ("main", LifecyclePhase::Main, Running),
        ("cleanup", LifecyclePhase::Poststop, Pending),
    ];
    let mut cluster = cluster([node("a")]);
    let mut job = service("web", 2, 100);
    job.groups[0].tasks = tasks.map(|(name, phase, _)| Task { name: name.into(), phase, ..Task::default() }).into();
    deploy(&mut cluster, job.clone(), &["a"; 2]);
    let tasks = tasks.map(|(name, _, state)| TaskHealth {
        name: name.into(),
        state,
        started_at: Some(at(900)),
        restarts: vec![],
    });
    let health = |alloc: &Alloc| AllocHealth { alloc: alloc.clone(), tasks: tasks.to_vec(), check_problem: None };
    let mut allocs = cluster.allocs().map(|alloc| health(alloc)).collect();
    change(&mut allocs);
    let health = HealthByGroup::from([((job.key.clone(), "web".to_owned()), Ok(allocs))]);
    check_safe_to_stop(&health, &job.key, &job.groups[0], &"web-0".into(), at(0)).map_err(|problem| problem.to_string())
}

fn check_with_restarts(seconds_ago: &[i64]) -> Result<(), String> {
    check_after(|allocs| {
        let main = &mut allocs[1].tasks[2];
        main.restarts = seconds_ago.iter().copied().map(at).collect();
        main.started_at = main.restarts.last().copied();
    })
}

#[test]
fn a_sibling_counts_only_while_its_main_task_and_its_sidecars_run_and_its_checks_pass() {
    assert_eq!(check_after(|_| {}), Ok(()));
    let errors = [
        check_after(|allocs| allocs[1].tasks[2].state = TaskState::Pending),
        check_after(|allocs| allocs[1].tasks[1].state = TaskState::Finished),
        check_after(|allocs| allocs[1].tasks.clear()),
        check_after(|allocs| allocs[1].check_problem = Some(HealthProblem::CheckFails(CheckProvider::Consul))),
        check_after(|allocs| {
            allocs[1].check_problem = Some(HealthProblem::ChecksUnknown("its client does not answer".into()));
        }),
        check_after(|allocs| drop(allocs.pop())),
    ];
    insta::assert_snapshot!(errors.map(Result::unwrap_err).join("\n"), @r"
    web.web[1] has a task that is not running (main)
    web.web[1] has a task that is not running (proxy)
    web.web[1] is not running and healthy
    web.web[1] has a Consul check that is not passing
    web.web[1] has checks that cannot be read (its client does not answer)
    the allocations of web.web have just changed
    ");
}

#[test]
fn a_task_in_a_crash_loop_does_not_count_between_its_crashes() {
    let is_safe =
        [&[5][..], &[40], &[100, 40], &[200, 100], &[800, 40]].map(|restarts| check_with_restarts(restarts).is_ok());
    assert_eq!(is_safe, [false, true, false, true, true]);
}

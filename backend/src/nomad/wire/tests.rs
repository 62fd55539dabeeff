use plimsoll_shared::model::{Release, Resources, Trait};
use serde_json::json;

use super::*;

#[test]
fn an_allocation_with_scores_that_are_not_numbers_is_read() {
    let sent = r#"{"ID":"a","JobID":"web","NodeID":"n","ClientStatus":"running","DesiredStatus":"run",
        "Metrics":{"ScoreMetaData":[{"NormScore":+Inf.0,"Scores":{"allocation-spread":+Inf.0,"binpack":NaN}}]},
        "AllocatedResources":{"Tasks":{"web":{"Cpu":{"CpuShares":500},"Memory":{"MemoryMB":256}}},"Shared":{"DiskMB":300}}}"#;
    let record = read::<WireAlloc>(&json::mend(sent.into())).unwrap();
    assert_eq!(record.sized(Release::BASELINE).unwrap().size, Resources { cpu: 500, memory: 256, disk: 300 });
    assert_eq!(record.alloc.key.to_string(), "web");
}

#[test]
fn an_unreadable_object_is_named_with_its_fault() {
    let sent = json!({"ID": "a", "JobID": "web", "NodeID": "n", "AllocatedResources": {"Shared": {"DiskMB": "lots"}}});
    let Unreadable { object, why } = read::<WireAlloc>(&sent.to_string()).unwrap_err();
    assert_eq!((&*object, &*why), ("allocation a", "AllocatedResources.Shared.DiskMB has an unexpected value"));
    assert_eq!(read::<WireNode>("null").unwrap_err().object, "node without an ID");
}

#[test]
fn a_job_keeps_the_fact_of_a_mount_and_none_of_its_settings() {
    let task = json!({"Config": {"volumes": ["/srv/hunter2:/data"]}, "Templates": [{"ChangeMode": "signal", "EmbeddedTmpl": "hunter2"}]});
    let sent = json!({"ID": "web", "Meta": {"plimsoll.move": "never", "token": "hunter2"}, "Constraints": null,
                      "TaskGroups": [{"Tasks": [task], "Networks": null, "Volumes": null}]});
    let (job, _) = read::<WireJob>(&sent.to_string()).unwrap().1.unwrap();
    assert_eq!(job.groups[0].traits, [Trait::LocalMounts, Trait::Signals].into());
    assert_eq!(job.meta.keys().collect::<Vec<_>>(), ["plimsoll.move"]);
    assert!(!format!("{job:?}").contains("hunter2"));
}

#[test]
fn the_task_in_trouble_is_the_one_with_a_fault_and_a_restart_by_hand_is_none() {
    let trouble = |events: &[&str]| {
        let events: Vec<_> =
            events.iter().map(|kind| json!({"Type": kind, "DisplayMessage": "at https://u:hunter2@a/b"})).collect();
        let tasks = json!({
            "init": {"State": "dead", "Events": [{"Type": "Terminated", "Time": 9}]},
            "main": {"State": "pending", "StartedAt": null, "Events": events},
            "proxy": {"State": "running", "Events": [{"Type": "Started", "Time": 9}]},
        });
        let sent = json!({"ID": "a", "JobID": "agent", "NodeID": "n", "ClientStatus": "running", "DesiredStatus": "run", "TaskStates": tasks});
        let record = read::<WireAlloc>(&sent.to_string()).unwrap();
        let trouble =
            record.tasks.trouble(&record.alloc, &plimsoll_shared::fixtures::system("main", 1).groups[0]).unwrap();
        assert_eq!((&*trouble.task, &*trouble.last.message, trouble.has_run), ("main", "at https://a/b", false));
        trouble.fault.map(|fault| fault.kind)
    };
    assert_eq!(trouble(&["Received", "Driver Failure", "Restarting"]).unwrap(), "Driver Failure");
    assert_eq!(trouble(&["Started", "Restart Signaled", "Terminated", "Restarting"]), None);
    assert_eq!(trouble(&["Restart Signaled", "Terminated", "Started", "Terminated"]).unwrap(), "Terminated");
}

//! Tests the decoding of Nomad's JSON.

use plimsoll_cluster::model::{GroupFeature, NomadRelease, Resources};
use plimsoll_cluster::usage::readings::{MeasuredUsage, Sample};
use plimsoll_shared::domain::Score;
use serde_json::json;

use super::*;

#[test]
fn an_allocation_with_non_finite_scores_is_decoded() {
    let sent = r#"{"ID":"a","JobID":"web","NodeID":"n","ClientStatus":"running","DesiredStatus":"run",
        "Metrics":{"ScoreMetaData":[{"NormScore":+Inf.0,"Scores":{"allocation-spread":+Inf.0,"binpack":NaN}}]},
        "AllocatedResources":{"Tasks":{"web":{"Cpu":{"CpuShares":500},"Memory":{"MemoryMB":256}}},"Shared":{"DiskMB":300}}}"#;
    let alloc = read::<WireAlloc>(sent).unwrap().take_alloc(NomadRelease::BASELINE).unwrap();
    assert_eq!(alloc.size, Resources { cpu: 500, memory: 256, disk: 300 });
    assert_eq!(alloc.key.to_string(), "web");
}

#[test]
fn a_decoding_error_names_the_object_and_the_field() {
    let sent = json!({"ID": "a", "JobID": "web", "NodeID": "n", "AllocatedResources": {"Shared": {"DiskMB": "lots"}}});
    let UnreadableObject { object, reason } = read::<WireAlloc>(sent.to_string()).unwrap_err();
    assert_eq!((&*object, &*reason), ("allocation a", "AllocatedResources.Shared.DiskMB has an unexpected value"));
    assert_eq!(read::<WireNode>("null").unwrap_err().object, "node without an ID");
}

#[test]
fn a_job_records_that_it_has_a_mount_but_keeps_no_driver_config() {
    let task = json!({"Config": {"volumes": ["/srv/hunter2:/data"]}, "Templates": [{"ChangeMode": "signal", "EmbeddedTmpl": "hunter2"}]});
    let sent = json!({"ID": "web", "Meta": {"plimsoll.move": "never", "token": "hunter2"}, "Constraints": null,
                      "TaskGroups": [{"Tasks": [task], "Networks": null, "Volumes": null}]});
    let (job, _) = read::<WireJob>(sent.to_string()).unwrap().into_job(&Default::default()).1.unwrap();
    assert_eq!(job.groups[0].features, [GroupFeature::HostPath, GroupFeature::Signals].into());
    assert_eq!(job.meta.keys().collect::<Vec<_>>(), ["plimsoll.move"]);
    assert!(!format!("{job:?}").contains("hunter2"));
}

#[test]
fn the_failing_task_is_found_and_a_manual_restart_is_not_a_failure() {
    let failure = |events: &[&str]| {
        let events: Vec<_> =
            events.iter().map(|kind| json!({"Type": kind, "DisplayMessage": "at https://u:hunter2@a/b"})).collect();
        let tasks = json!({
            "init": {"State": "dead", "Events": [{"Type": "Terminated", "Time": 9}]},
            "main": {"State": "pending", "StartedAt": null, "Events": events},
            "proxy": {"State": "running", "Events": [{"Type": "Started", "Time": 9}]},
        });
        let sent = json!({"ID": "a", "JobID": "agent", "NodeID": "n", "ClientStatus": "running", "DesiredStatus": "run", "TaskStates": tasks});
        let record = read::<WireAlloc>(sent.to_string()).unwrap();
        let failure =
            record.tasks.failure(&record.alloc, &plimsoll_cluster::fixtures::system("main", 1).groups[0]).unwrap();
        assert_eq!((&*failure.task, &*failure.last.message, failure.has_run), ("main", "at https://a/b", false));
        failure.fault.map(|fault| fault.kind)
    };
    assert_eq!(failure(&["Received", "Driver Failure", "Restarting"]).unwrap(), "Driver Failure");
    assert_eq!(failure(&["Started", "Restart Signaled", "Terminated", "Restarting"]), None);
    assert_eq!(failure(&["Restart Signaled", "Terminated", "Started", "Terminated"]).unwrap(), "Terminated");
}

fn decode_sample<W: DeserializeOwned + Into<Sample>>(sent: &str) -> Sample {
    json::read::<W>(sent.as_bytes()).unwrap().into()
}

#[test]
fn a_missing_score_is_zero_and_a_non_finite_score_is_null() {
    let sent = r#"{"Metrics":{"ScoreMetaData":[{"NodeID":"NaN","Scores":{"+Inf.0":-Inf.0,"binpack":0.5}},{"NormScore":NaN}]}}"#;
    let Sample::Scores(scoring) = decode_sample::<WireScores>(sent) else { panic!() };
    assert_eq!((scoring.nodes[0].node.as_str(), scoring.nodes[0].score), ("NaN", Score(Some(0.0))));
    assert_eq!(
        json!([scoring.nodes[0].parts, scoring.nodes[1].score]),
        json!([{"+Inf.0": null, "binpack": 0.5}, null])
    );
}

#[test]
fn usage_counts_only_what_a_driver_says_it_has_measured() {
    let task = |ticks: &str, memory: &str| {
        format!(
            r#"{{"ResourceUsage":{{"CpuStats":{{"TotalTicks":{ticks},"Measured":["Percent"]}},"MemoryStats":{memory}}}}}"#
        )
    };
    let used = |tasks: &[&str]| {
        let tasks: Vec<_> = tasks.iter().zip(0..).map(|(task, number)| format!(r#""{number}":{task}"#)).collect();
        decode_sample::<WireAllocStats>(&format!(r#"{{"Tasks":{{{}}}}}"#, tasks.join(",")))
    };
    let usage = |cpu, memory| Sample::used(MeasuredUsage { cpu, memory }, None);
    let raw_exec = task("100.4", r#"{"RSS":2097152,"Usage":0,"Measured":["RSS","Swap"]}"#);
    let cgroups_v2 = task("50", r#"{"RSS":0,"Usage":3145728,"Measured":["Cache","Usage"]}"#);
    assert_eq!(used(&[&raw_exec, &cgroups_v2]), usage(Some(150), Some(5)));
    assert_eq!(used(&[&raw_exec, &task("NaN", r#"{"RSS":7,"Measured":null}"#)]), usage(None, None));
    assert_eq!(used(&[]), Sample::AllZero { repeated: false });

    let host = decode_sample::<WireHostStats>(
        r#"{"CPUTicksConsumed":+Inf,"Memory":{"Total":8388608,"Available":2097152,"Used":1}}"#,
    );
    assert_eq!(host, Sample::used(MeasuredUsage { cpu: None, memory: Some(6) }, Some(8)));
}

#[test]
fn memory_max_is_summed_by_lifecycle_phase_like_memory() {
    let memory_max = |main: i64, sidecar: i64| {
        let memory = |mb, max| json!({"Memory": {"MemoryMB": mb, "MemoryMaxMB": max}});
        let tasks = json!({"init": memory(300, 0), "main": memory(100, main), "proxy": memory(50, sidecar)});
        let sent = json!({"ID": "a", "JobID": "web", "NodeID": "n", "AllocatedResources":
            {"Tasks": tasks, "TaskLifecycles": {"init": {"Hook": "prestart"}}}});
        read::<WireAlloc>(sent.to_string()).unwrap().take_alloc(NomadRelease::BASELINE).unwrap().memory_max
    };
    assert_eq!(
        [memory_max(0, 0), memory_max(200, 0), memory_max(400, 0), memory_max(400, -1)],
        [None, Some(300), Some(450), Some(-1)]
    );
}

#[test]
fn an_allocation_that_exceeded_max_run_duration_is_marked_as_timed_out() {
    let timed_out = |description: &str| {
        let sent = json!({
            "ID": "a", "JobID": "j", "NodeID": "n", "ClientStatus": "complete", "ClientDescription": description
        });
        read::<WireAlloc>(sent.to_string()).unwrap().alloc.timed_out
    };
    assert_eq!(["allocation exceeded max_run_duration", "All tasks have completed"].map(timed_out), [true, false]);
}

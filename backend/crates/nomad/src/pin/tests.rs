//! Tests the edits that pin a job and undo the pin.

use plimsoll_cluster::model::{GroupPin, Pin, PinMarker, Steering};
use plimsoll_shared::text::url_encode;
use serde_json::{Value, json};

use super::raw_job::RawJob;
use super::{version_to_restore, without_job_text};
use crate::Error;

const STEERINGS: [Steering; 3] = [Steering::OnlyNode, Steering::Limit(2), Steering::Affinity];

fn rule(left: &str, operand: &str, right: &str) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}

fn identity_rule() -> Value {
    rule("${attr.nomad.version}", "semver", ">= 1.7.0-a")
}

/// Version 7 of a job, with the fields that Nomad sends for a tag, a workload identity and a Consul partition.
fn owners_job() -> Value {
    let affinities = json!([{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r1 & 100%", "Weight": 50}]);
    let spreads = json!([{"Attribute": "${node.datacenter}", "Weight": 50, "SpreadTarget": null}]);
    let group = |name: &str, constraints: Value| {
        json!({
            "Name": name, "Count": 3, "Constraints": constraints, "Affinities": affinities, "Spreads": spreads,
            "Consul": {"Partition": "east"},
            "Update": {"Canary": 3, "MaxParallel": 2, "AutoPromote": true, "AutoRevert": false, "MinHealthyTime": 5},
            "Tasks": [{"Name": "main", "Affinities": affinities, "Constraints": null, "Env": {"KEY": "hunter2"}}],
        })
    };
    let partition = rule("${attr.consul.partition}", "=", "east");
    json!({
        "ID": "shop", "Version": 7, "VersionTag": {"Name": "golden"}, "Stop": false, "Priority": 50,
        "Affinities": affinities, "Spreads": spreads,
        "TaskGroups": [
            group("web", json!([rule("${attr.kernel.name}", "=", "linux"), partition, identity_rule()])),
            group("worker", Value::Null),
        ],
    })
}

fn raw(job: Value) -> RawJob {
    serde_json::from_value(job).unwrap()
}

fn to_json(job: &RawJob) -> Value {
    job.plan_request(false)["Job"].take()
}

fn pin(groups: &[&str], steering: Steering) -> Pin {
    let group_pin = |name: &&str| GroupPin {
        group: (*name).to_owned(),
        destinations: vec!["new".into()],
        staying: vec!["kept".into(), "kept".into()],
        steering,
    };
    Pin { marker: PinMarker { run: "run-1".into(), version: 7 }, groups: groups.iter().map(group_pin).collect() }
}

/// The pin of the group `web`, as Nomad stores it.
fn stored_pin(steering: Steering) -> Value {
    let mut job = to_json(&raw(owners_job()).pinned(&pin(&["web"], steering)));
    web_constraints(&mut job).push(identity_rule());
    job
}

fn web_constraints(job: &mut Value) -> &mut Vec<Value> {
    job["TaskGroups"][0]["Constraints"].as_array_mut().unwrap()
}

fn undo_record(job: &mut Value) -> &mut Value {
    let mut values = web_constraints(job).iter_mut().map(|constraint| &mut constraint["RTarget"]);
    values.find(|value| value.as_str().unwrap().starts_with(PinMarker::UNDO_PREFIX)).unwrap()
}

fn cleaned_original() -> Value {
    to_json(&raw(owners_job()).cleaned())
}

fn unpinned(job: Value, versions: &[RawJob]) -> Option<Value> {
    raw(job).unpinned(versions).as_ref().map(to_json)
}

#[test]
fn cleaning_removes_only_what_nomad_would_copy_or_add_again() {
    let mut expected = owners_job();
    expected["VersionTag"] = Value::Null;
    web_constraints(&mut expected).truncate(1);
    assert_eq!(cleaned_original(), expected);

    // A `nomad job revert` repeats the constraint. Nomad adds it once, so it is removed once.
    let mut reverted = owners_job();
    web_constraints(&mut reverted).push(identity_rule());
    web_constraints(&mut expected).push(identity_rule());
    assert_eq!(to_json(&raw(reverted).cleaned()), expected);
}

#[test]
fn a_pin_changes_only_the_constraints_and_the_update_block_of_its_group() {
    let mut pinned = to_json(&raw(owners_job()).pinned(&pin(&["web"], Steering::Limit(2))));
    let undo = undo_record(&mut pinned).as_str().unwrap().to_owned();
    assert!(!undo.contains("hunter2"));

    let mut expected = cleaned_original();
    expected["TaskGroups"][0]["Update"] =
        json!({"Canary": 1, "MaxParallel": 1, "AutoPromote": false, "AutoRevert": true, "MinHealthyTime": 5});
    let added = [
        ("!=", "plimsoll:run=run-1:restore=7"),
        ("set_contains_any", "kept,new"),
        ("distinct_property", "2"),
        ("!=", &undo),
    ];
    web_constraints(&mut expected).extend(added.map(|(operand, right)| rule("${node.unique.id}", operand, right)));
    assert_eq!(pinned, expected);
}

#[test]
fn a_pin_that_steers_by_affinity_leaves_its_group_no_other_preference() {
    let pinned = stored_pin(Steering::Affinity);
    for pointer in ["/Affinities", "/Spreads", "/TaskGroups/0/Spreads", "/TaskGroups/0/Tasks/0/Affinities"] {
        assert_eq!(pinned.pointer(pointer), Some(&Value::Null), "{pointer}");
    }
    let affinity = json!({"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": "new", "Weight": 100});
    assert_eq!(pinned["TaskGroups"][0]["Affinities"], json!([affinity]));
    assert_eq!(pinned["TaskGroups"][1], owners_job()["TaskGroups"][1]);
}

#[test]
fn undoing_a_pin_gives_the_cleaned_original_without_the_jobs_history() {
    for steering in STEERINGS {
        assert_eq!(unpinned(stored_pin(steering), &[]), Some(cleaned_original()), "{steering:?}");
        for groups in [&["worker"][..], &["web", "worker"]] {
            let pin = pin(groups, steering);
            let pinned = raw(owners_job()).pinned(&pin);
            assert_eq!(pinned.marker(), Some(pin.marker));
            assert_eq!(unpinned(to_json(&pinned), &[]), Some(cleaned_original()), "{groups:?}, {steering:?}");
        }
    }
}

#[test]
fn undoing_a_copy_of_a_pin_keeps_the_scaling_and_the_stop_that_made_the_copy() {
    let scaled_and_stopped = |mut job: Value| {
        job["Version"] = 10.into();
        job["Stop"] = true.into();
        job["TaskGroups"][0]["Count"] = 5.into();
        job
    };
    for steering in STEERINGS {
        let restored = unpinned(scaled_and_stopped(stored_pin(steering)), &[]);
        assert_eq!(restored, Some(scaled_and_stopped(cleaned_original())), "{steering:?}");
    }
}

#[test]
fn a_pin_with_a_damaged_undo_record_is_undone_from_the_jobs_history() {
    for steering in STEERINGS {
        for record in ["%7B", "%FF", "null", "%7B%7D"] {
            let mut pinned = stored_pin(steering);
            *undo_record(&mut pinned) = format!("{}{record}", PinMarker::UNDO_PREFIX).into();
            assert_eq!(unpinned(pinned.clone(), &[raw(pinned.clone())]), None, "{record}");
            assert_eq!(unpinned(pinned, &[raw(owners_job())]), Some(cleaned_original()), "{record}, {steering:?}");
        }
    }
}

#[test]
fn a_forged_undo_record_sets_only_the_fields_that_a_pin_changes() {
    let original = cleaned_original();
    let forged = json!({
        "/Constraints": original["TaskGroups"][0]["Constraints"],
        "/Update": original["TaskGroups"][0]["Update"],
        "": {"Name": "other"},
        "/Count": 0,
        "/Tasks": [],
        "/Tasks/0/Env": {"KEY": "forged"},
        "/Tasks/0/Constraints": [],
        "/Update/../Count": 0,
        "job": {},
        "job/Priority": 100,
        "job/TaskGroups/1/Constraints": [],
    });
    let mut pinned = stored_pin(Steering::OnlyNode);
    *undo_record(&mut pinned) = format!("{}{}", PinMarker::UNDO_PREFIX, url_encode(&forged.to_string())).into();
    assert_eq!(unpinned(pinned, &[]), Some(original));
}

#[test]
fn a_restore_undoes_only_its_own_pin_and_prefers_a_newer_version_that_nomad_has_hidden() {
    let version = |mut job: Value, number: u64| {
        job["Version"] = number.into();
        job["JobModifyIndex"] = (100 + number).into();
        raw(job)
    };
    let marker = pin(&[], Steering::OnlyNode).marker;
    let pinned = version(stored_pin(Steering::OnlyNode), 8);
    let [original, restored, owners] = [7, 9, 10].map(|number| version(owners_job(), number));
    let chosen = |current: &RawJob, other: &RawJob, marker: &PinMarker| {
        version_to_restore(current, &[other.clone(), current.clone()], marker).map(RawJob::version)
    };
    assert_eq!(chosen(&pinned, &original, &marker), Some(8));
    assert_eq!(chosen(&pinned, &original, &PinMarker { run: "run-0".into(), version: 7 }), None);
    assert_eq!(chosen(&restored, &pinned, &marker), None);
    assert_eq!(chosen(&pinned, &owners, &marker), Some(10));
    assert_eq!(chosen(&restored, &owners, &marker), Some(10));
    // No version of this run is involved, so it is not the run's to correct.
    assert_eq!(chosen(&original, &owners, &marker), None);
}

/// The JSON pointer of every value in `value`, including itself.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(name, child)| pointers(child, &format!("{prefix}/{name}")));
    below.chain([prefix.to_owned()]).collect()
}

#[test]
fn a_job_with_any_field_of_the_wrong_type_is_pinned_and_restored_without_a_panic() {
    let pin = pin(&["web", "missing"], Steering::Affinity);
    for job in [owners_job(), stored_pin(Steering::Affinity)] {
        for pointer in pointers(&job, "") {
            for odd in [Value::Null, json!("text"), json!(-1), json!([[]]), json!({})] {
                let mut job = job.clone();
                *job.pointer_mut(&pointer).unwrap() = odd;
                let job = raw(job);
                for copy in [job.with_marker_only(), job.pinned(&pin), job.clone()] {
                    let restored = copy.unpinned(&[raw(owners_job())]);
                    assert!(restored.is_none_or(|restored| restored.counts().eq(job.counts())), "{pointer}");
                }
            }
        }
    }
}

#[test]
fn an_error_about_a_job_keeps_none_of_nomads_text() {
    let refusal = |text: &str| without_job_text(Error::Status { status: 500, text: text.to_owned() });
    assert_eq!(refusal("Enforcing job modify index 7: job exists with conflicting index 9"), Error::Conflict);
    assert_eq!(refusal("hunter2: No cluster leader").to_string(), "Nomad answered 500: No cluster leader");
    assert!(!refusal("template \"hunter2\" is invalid").to_string().contains("hunter2"));
}

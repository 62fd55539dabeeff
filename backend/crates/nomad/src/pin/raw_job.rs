//! A whole job as Nomad sends it, and the edits that pin it and undo the pin.
//!
//! A job may hold secrets. So these types implement neither `Debug` nor `Serialize`, and their JSON leaves this module
//! only as the body of a request to Nomad.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use plimsoll_cluster::model::{Constraint, GroupPin, Pin, PinMarker};
use plimsoll_shared::text::url_encode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::wire;

/// The parts of a job that a pin changes, by JSON pointer from a group or, after `job`, from the job.
type Blocks = BTreeMap<String, Value>;

#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct RawJob(Value);

/// The file that a version of a job was made from, with its variables.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct RawSubmission(Value);

wire! {
    pub struct RawVersions {
        pub versions: Option<Vec<RawJob>>,
    }
}

impl RawJob {
    pub fn version(&self) -> u64 {
        self.0["Version"].as_u64().unwrap_or_default()
    }

    pub fn modify_index(&self) -> u64 {
        self.0["JobModifyIndex"].as_u64().unwrap_or_default()
    }

    pub fn marker(&self) -> Option<PinMarker> {
        list(&self.0["TaskGroups"]).iter().find_map(marker_of)
    }

    /// The name and the count of each group.
    pub fn counts(&self) -> impl Iterator<Item = (&str, u64)> {
        list(&self.0["TaskGroups"]).iter().filter_map(|group| Some((group["Name"].as_str()?, group["Count"].as_u64()?)))
    }

    pub fn plan_request(&self, with_diff: bool) -> Value {
        json!({"Job": self.0, "Diff": with_diff})
    }

    pub fn register_request(&self, source: Option<RawSubmission>, replaces: u64) -> Value {
        json!({"Job": self.0, "Submission": source.map(|source| source.0), "EnforceIndex": true, "JobModifyIndex": replaces})
    }

    /// The job without what Nomad would copy or add a second time if it were registered again.
    pub fn cleaned(&self) -> Self {
        let mut job = self.clone();
        set(&mut job.0, "/VersionTag", Value::Null);
        for group in job.groups_mut() {
            let for_identities = constraint_json(&Constraint::new("${attr.nomad.version}", "semver", ">= 1.7.0-a"));
            if let Some(constraints) = group.get_mut("Constraints").and_then(Value::as_array_mut) {
                constraints.pop_if(|last| *last == for_identities);
            }
            remove_partition_constraint(group);
            list_mut(group, "Tasks").for_each(remove_partition_constraint);
        }
        job
    }

    /// The cleaned job with only a marker added. Nomad checks each allocation against it, as against any new version.
    pub fn with_marker_only(&self) -> Self {
        let mut job = self.cleaned();
        let marker = PinMarker { run: "rehearsal".into(), version: self.version() };
        job.groups_mut()
            .take(1)
            .for_each(|group| add_constraints(group, [PinMarker::constraint_with(&marker.to_string())]));
        job
    }

    pub fn pinned(&self, pin: &Pin) -> Self {
        let original = self.cleaned();
        let mut job = original.clone();
        for group_pin in &pin.groups {
            let changes = original.changes_for(group_pin);
            let undo = json!(original.blocks(&group_pin.group, changes.keys())).to_string();
            job.put_blocks(&group_pin.group, changes);
            let mut constraints = group_pin.constraints(&pin.marker);
            constraints.push(PinMarker::constraint_with(&format!("{}{}", PinMarker::UNDO_PREFIX, url_encode(&undo))));
            job.groups_mut()
                .filter(|group| group["Name"] == group_pin.group)
                .for_each(|group| add_constraints(group, constraints.clone()));
        }
        job
    }

    /// The cleaned job with the blocks put back that its pin changed. A pin that does not record them gets them from
    /// its original among `versions`. Returns `None` if that is not there.
    pub fn unpinned(&self, versions: &[Self]) -> Option<Self> {
        let mut job = self.cleaned();
        for group in list(&self.0["TaskGroups"]) {
            let Some(marker) = marker_of(group) else { continue };
            let name = group["Name"].as_str()?;
            let from_original = || {
                let original =
                    versions.iter().find(|job| job.version() == marker.version && job.marker().is_none())?.cleaned();
                let pointers = ["/Constraints", "/Update"]
                    .map(str::to_owned)
                    .into_iter()
                    .chain(original.preference_pointers(name));
                Some(original.blocks(name, &pointers.collect::<Vec<_>>()))
            };
            job.put_blocks(name, undo_record_of(group).or_else(from_original)?);
        }
        Some(job)
    }

    /// The blocks that a group's pin replaces, with their new values. Its constraints are added afterwards.
    fn changes_for(&self, pin: &GroupPin) -> Blocks {
        let mut changes = self.blocks(&pin.group, &["/Constraints".to_owned()]);
        // If this process dies and the canary fails, `AutoRevert` makes Nomad undo the pin by itself.
        let update = [
            ("Canary", json!(pin.destinations.len())),
            ("MaxParallel", json!(1)),
            ("AutoPromote", json!(false)),
            ("AutoRevert", json!(true)),
        ];
        changes.extend(update.map(|(field, value)| (format!("/Update/{field}"), value)));
        if let Some(affinity) = pin.affinity() {
            let mut block = constraint_json(&affinity.rule);
            block["Weight"] = affinity.weight.into();
            changes.extend(self.preference_pointers(&pin.group).map(|pointer| (pointer, Value::Null)));
            changes.insert("/Affinities".to_owned(), json!([block]));
        }
        changes
    }

    /// The places of every affinity and spread that applies to a group.
    fn preference_pointers(&self, group: &str) -> impl Iterator<Item = String> + use<> {
        let of_tasks = (0..list(&self.group(group)["Tasks"]).len()).map(|task| format!("/Tasks/{task}/Affinities"));
        ["job/Affinities", "job/Spreads", "/Affinities", "/Spreads"].map(str::to_owned).into_iter().chain(of_tasks)
    }

    fn blocks<'a>(&self, group: &str, pointers: impl IntoIterator<Item = &'a String>) -> Blocks {
        let value_at = |pointer: &str| match pointer.strip_prefix("job") {
            Some(pointer) => self.0.pointer(pointer),
            None => self.group(group).pointer(pointer),
        };
        pointers.into_iter().map(|pointer| (pointer.clone(), value_at(pointer).cloned().unwrap_or_default())).collect()
    }

    /// Sets blocks. They may come from a constraint that anybody could have written, so only a pin's own are set.
    fn put_blocks(&mut self, group: &str, blocks: Blocks) {
        let preferences: Vec<_> = self.preference_pointers(group).collect();
        let is_changed_by_pins = |pointer: &String| {
            pointer == "/Constraints" || pointer.starts_with("/Update") || preferences.contains(pointer)
        };
        for (pointer, value) in blocks.into_iter().filter(|(pointer, _)| is_changed_by_pins(pointer)) {
            if let Some(pointer) = pointer.strip_prefix("job") {
                set(&mut self.0, pointer, value);
            } else if let Some(group) = self.groups_mut().find(|other| other["Name"] == group) {
                set(group, &pointer, value);
            }
        }
    }

    fn group(&self, name: &str) -> &Value {
        list(&self.0["TaskGroups"]).iter().find(|group| group["Name"] == name).unwrap_or(&Value::Null)
    }

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        list_mut(&mut self.0, "TaskGroups")
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn list_mut<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Sets a field that is already there. Nomad sends every field that it knows, as null if it is not set.
fn set(object: &mut Value, pointer: &str, value: Value) {
    if let Some(field) = object.pointer_mut(pointer) {
        *field = value;
    }
}

fn constraint_values(group: &Value) -> impl Iterator<Item = &str> {
    list(&group["Constraints"]).iter().filter_map(|constraint| constraint["RTarget"].as_str())
}

fn marker_of(group: &Value) -> Option<PinMarker> {
    constraint_values(group).find_map(PinMarker::parse)
}

/// The blocks that a group's pin has replaced. A record without the constraints is no use: it would leave the marker.
fn undo_record_of(group: &Value) -> Option<Blocks> {
    let encoded = constraint_values(group).find_map(|value| value.strip_prefix(PinMarker::UNDO_PREFIX))?;
    let blocks: Blocks = serde_json::from_str(&percent_decode_str(encoded).decode_utf8().ok()?).ok()?;
    blocks.contains_key("/Constraints").then_some(blocks)
}

fn constraint_json(Constraint { left, operand, right, .. }: &Constraint) -> Value {
    json!({"LTarget": left, "Operand": operand, "RTarget": right})
}

fn add_constraints(group: &mut Value, added: impl IntoIterator<Item = Constraint>) {
    let all = list(&group["Constraints"])
        .iter()
        .cloned()
        .chain(added.into_iter().map(|rule| constraint_json(&rule)))
        .collect();
    set(group, "/Constraints", all);
}

/// Removes the constraint that Nomad adds to a group or a task for its Consul partition.
fn remove_partition_constraint(owner: &mut Value) {
    let partition = owner["Consul"]["Partition"].clone();
    let is_for_partition = |constraint: &Value| {
        let attribute = constraint["LTarget"].as_str().unwrap_or_default();
        attribute.starts_with("${attr.consul.")
            && attribute.ends_with(".partition}")
            && constraint["RTarget"] == partition
    };
    if let Some(constraints) = owner.get_mut("Constraints").and_then(Value::as_array_mut)
        && let Some(index) = constraints.iter().rposition(is_for_partition)
    {
        constraints.remove(index);
    }
}

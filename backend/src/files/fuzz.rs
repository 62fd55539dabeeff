//! Sound snapshots and plans, spoilt at random. Each must be refused, or be usable for everything.
//! `FUZZ=100` runs a hundred times as much.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::fuzz_factor;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_present::{self, Audience, fixtures};
use plimsoll_shared::api::Role;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::PageUrl;
use serde_json::{Value, json};

use super::*;

/// Every sixth node of the demo, with what runs there.
static SAMPLE: LazyLock<Value> = LazyLock::new(|| {
    let mut demo = json!(parse::<Snapshot>(include_bytes!("../../demo/cluster.json.gz")).unwrap());
    let nodes: Vec<_> = demo["nodes"].as_array().unwrap().iter().step_by(6).cloned().collect();
    demo["allocations"].as_array_mut().unwrap().retain(|alloc| nodes.iter().any(|node| node["id"] == alloc["node"]));
    demo["nodes"] = json!(nodes);
    demo
});

/// Where each field is, by its path without the places in lists. Rare fields are then spoilt as often as common ones.
fn index_fields(value: &Value, pointer: &str, field: &str, found: &mut BTreeMap<String, Vec<String>>) {
    found.entry(field.to_owned()).or_default().push(pointer.to_owned());
    for (place, item) in value.as_array().into_iter().flatten().enumerate() {
        index_fields(item, &format!("{pointer}/{place}"), &format!("{field}/*"), found);
    }
    for (name, item) in value.as_object().into_iter().flatten() {
        index_fields(item, &format!("{pointer}/{name}"), &format!("{field}/{name}"), found);
    }
}

/// With values of the right type, so that most get past the parser.
fn mutate(sound: &Value, seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let mut document = sound.clone();
    let mut fields = BTreeMap::new();
    index_fields(sound, "", "", &mut fields);
    for _ in 0..random.usize(1..8) {
        let pointers = random.choice(fields.values()).unwrap();
        let sibling = sound.pointer(random.choice(pointers).unwrap()).cloned().unwrap_or_default();
        let odd = match &sibling {
            Value::Number(_) => vec![json!(0), json!(1), json!(-1), json!(i64::MAX), json!(i64::MIN), json!(u64::MAX)],
            Value::String(_) => {
                vec![json!(""), json!("é".repeat(9)), json!("${meta.rack}"), json!("a[99999999999999999]")]
            }
            Value::Array(items) => vec![json!([]), json!([&items[..], items].concat()), json!(items.get(1..))],
            Value::Bool(truth) => vec![json!(!truth)],
            _ => vec![json!({}), json!(1)],
        };
        let value = random.choice([odd, vec![sibling]].concat()).unwrap();
        let one_in = random.usize(1..4);
        for pointer in pointers.iter().filter(|_| random.usize(..one_in) == 0) {
            document.pointer_mut(pointer).into_iter().for_each(|place| *place = value.clone());
        }
    }
    document.to_string().into()
}

fn open_every_page(cluster: Cluster) {
    let node = cluster.nodes.values().next().map_or("none", |node| node.id.as_str());
    let mut addresses = vec![format!("/nodes/{node}"), format!("/what-if?drain={node}")];
    addresses.extend(cluster.jobs.keys().step_by(4).map(|key| format!("/jobs/{}", key.path())));
    addresses.extend(cluster.allocs().next().map(|alloc| format!("/allocations/{}", alloc.id)));
    let others = ["/", "/coverage", "/scheduler", "/placement?view=jobs&metric=distance", "/what-if?ask=size&cpu=1"];
    let plans = ["/rebalance?goal=coverage,stacking,drift,balance&max_moves=3", "/rebalance?goal=pack&max_moves=3"];
    let situation = fixtures::region_state(cluster);
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    for address in addresses.iter().map(String::as_str).chain(others).chain(plans) {
        let (view, _) =
            plimsoll_present::view(&situation, &audience, &PageUrl::parse(address), &PlanOptions::default());
        assert!(ViewRevision::default().next(view).view().is_some(), "a browser could not read {address}");
    }
}

/// How many seeds give a document that is accepted. A panic names its seed.
fn count_accepted<D: Document>(sound: &Value, cases: u32, use_it: impl Fn(D)) -> u32 {
    let is_accepted = |seed: &u32| {
        eprintln!("seed {seed}");
        let parsed = parse::<D>(&mutate(sound, u64::from(*seed))).map(&use_it);
        parsed.inspect_err(|refusal| assert!(format!("{refusal:#}").contains(';'), "no next step: {refusal:#}")).is_ok()
    };
    (0..cases).filter(is_accepted).count() as u32
}

#[test]
fn a_mutated_snapshot_is_refused_or_serves_every_page() {
    let cases = 40 * fuzz_factor();
    let accepted = count_accepted(&SAMPLE, cases, |snapshot: Snapshot| {
        assert_eq!(snapshot.clone().anonymized().format, snapshot.format);
        open_every_page(snapshot.into_cluster());
    });
    assert!(accepted > cases / 5, "only {accepted} got past the parser");
}

#[test]
fn a_mutated_plan_is_refused_or_stops_only_what_it_names() {
    let cluster = fixtures::ClusterSpec::unbalanced(1).build();
    let cases = 150 * fuzz_factor();
    let options =
        PlanOptions { max_moves: 3, ..fixtures::options_for_goals(&[plimsoll_shared::domain::Goal::Balance]) };
    let sound = json!(fixtures::plan(&cluster, &options).unwrap());
    let analysis = Analysis::new(cluster);
    let accepted = count_accepted(&sound, cases, |plan: Plan| {
        let Ok(approved) = Approved::check(plan, &analysis, &MoveLimits::default()) else { return };
        for (planned, _) in approved.moves().filter(|(_, verdict)| verdict.is_some_and(Result::is_ok)) {
            let alloc = analysis.cluster().alloc(&planned.alloc).unwrap();
            assert_eq!((&alloc.key, &alloc.node), (&planned.key, &planned.from_id));
        }
    });
    assert!(accepted > cases / 5, "only {accepted} got past the parser");
}

#[test]
fn huge_numbers_do_not_overflow() {
    let mut vast = SAMPLE.clone();
    for group in vast["jobs"].as_array_mut().unwrap().iter_mut().flat_map(|job| job["groups"].as_array_mut().unwrap()) {
        group["count"] = json!(u64::MAX);
        group["traits"] = json!(["preferences"]);
    }
    vast["allocations"].as_array_mut().unwrap().iter_mut().for_each(|alloc| alloc["size"]["cpu"] = json!(1_i64 << 40));
    vast["nodes"][0]["total"]["cpu"] = json!(1);
    vast["nodes"][0]["reserved"]["cpu"] = json!(0);
    open_every_page(parse::<Snapshot>(vast.to_string().as_bytes()).unwrap().into_cluster());
}

#[test]
fn a_deeply_nested_document_is_refused() {
    let nested = format!(r#"{{"format": 1, "nodes": [], "x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let refusal = parse::<Snapshot>(nested.as_bytes()).unwrap_err().to_string();
    assert!(refusal.contains("recursion limit exceeded"), "{refusal}");
}

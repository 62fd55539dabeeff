//! Fuzz tests that mutate valid snapshots and plans at random. Each result must be refused, or be fully usable.
//! `FUZZ=100` runs a hundred times as many cases.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::fuzz_factor;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_present::{Audience, fixtures};
use plimsoll_shared::api::Role;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::PageUrl;
use serde_json::{Value, json};

use super::*;

/// Every sixth node of the demo, with its allocations.
static SAMPLE: LazyLock<Value> = LazyLock::new(|| {
    let mut demo = json!(parse::<Snapshot>(include_bytes!("../../demo/cluster.json.gz")).unwrap());
    let nodes: Vec<_> = demo["nodes"].as_array().unwrap().iter().step_by(6).cloned().collect();
    demo["allocations"].as_array_mut().unwrap().retain(|alloc| nodes.iter().any(|node| node["id"] == alloc["node"]));
    demo["nodes"] = json!(nodes);
    demo
});

/// Collects the JSON pointer of every value, grouped by field (the pointer without its array indexes).
///
/// Picking a field first means that rare fields are mutated as often as common ones.
fn index_fields(value: &Value, pointer: &str, field: &str, found: &mut BTreeMap<String, Vec<String>>) {
    found.entry(field.to_owned()).or_default().push(pointer.to_owned());
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        index_fields(item, &format!("{pointer}/{index}"), &format!("{field}/*"), found);
    }
    for (name, item) in value.as_object().into_iter().flatten() {
        index_fields(item, &format!("{pointer}/{name}"), &format!("{field}/{name}"), found);
    }
}

/// Replaces a few fields with extreme values of the right type, so that most results get past the parser.
fn mutate(valid: &Value, seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let mut document = valid.clone();
    let mut fields = BTreeMap::new();
    index_fields(valid, "", "", &mut fields);
    for _ in 0..random.usize(1..8) {
        let pointers = random.choice(fields.values()).unwrap();
        let sibling = valid.pointer(random.choice(pointers).unwrap()).cloned().unwrap_or_default();
        let extremes = match &sibling {
            Value::Number(_) => vec![json!(0), json!(1), json!(-1), json!(i64::MAX), json!(i64::MIN), json!(u64::MAX)],
            Value::String(_) => {
                vec![json!(""), json!("é".repeat(9)), json!("${meta.rack}"), json!("a[99999999999999999]")]
            }
            Value::Array(items) => vec![json!([]), json!([&items[..], items].concat()), json!(items.get(1..))],
            Value::Bool(value) => vec![json!(!value)],
            _ => vec![json!({}), json!(1)],
        };
        let value = random.choice([extremes, vec![sibling]].concat()).unwrap();
        let one_in = random.usize(1..4);
        for pointer in pointers.iter().filter(|_| random.usize(..one_in) == 0) {
            if let Some(target) = document.pointer_mut(pointer) {
                *target = value.clone();
            }
        }
    }
    document.to_string().into()
}

fn open_every_page(cluster: Cluster) {
    let node = cluster.nodes.values().next().map_or("none", |node| node.id.as_str());
    let mut urls = vec![format!("/nodes/{node}"), format!("/what-if?drain={node}")];
    urls.extend(cluster.jobs.keys().step_by(4).map(|key| format!("/jobs/{}", key.path())));
    urls.extend(cluster.allocs().next().map(|alloc| format!("/allocations/{}", alloc.id)));
    let others = ["/", "/coverage", "/scheduler", "/placement?view=jobs&metric=distance", "/what-if?ask=size&cpu=1"];
    let plans = ["/rebalance?goal=coverage,stacking,drift,balance&max_moves=3", "/rebalance?goal=pack&max_moves=3"];
    let state = fixtures::region_state(cluster);
    let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
    for url in urls.iter().map(String::as_str).chain(others).chain(plans) {
        let (view, _) = plimsoll_present::view(&state, &audience, &PageUrl::parse(url), &PlanOptions::default());
        assert!(ViewRevision::default().next(view).view().is_some(), "a browser could not read {url}");
    }
}

/// Parses a mutated document for each seed, and returns how many of them `check` counted.
///
/// A document that is refused must be refused with a next step. The last seed in the output is the one that failed.
fn count_checked<D: Document>(valid: &Value, cases: u32, check: impl Fn(D) -> bool) -> u32 {
    let next_steps = [format!("with `{}`", D::CREATED_BY), "upgrade Plimsoll".to_owned()];
    let mut checked = 0;
    for seed in 0..cases {
        eprintln!("seed {seed}");
        match parse::<D>(&mutate(valid, seed.into())) {
            Ok(document) => checked += u32::from(check(document)),
            Err(error) => {
                let message = format!("{error:#}");
                assert!(next_steps.iter().any(|step| message.ends_with(step)), "no next step: {message}");
            }
        }
    }
    eprintln!("{checked} of {cases} were checked");
    checked
}

#[test]
fn a_mutated_snapshot_is_refused_or_serves_every_page() {
    let cases = 40 * fuzz_factor();
    let checked = count_checked(&SAMPLE, cases, |snapshot: Snapshot| {
        let saved = serde_json::to_vec(&snapshot.clone().anonymized()).unwrap();
        let anonymized = parse::<Snapshot>(&saved).unwrap().into_cluster();
        let cluster = snapshot.into_cluster();
        let sizes = |cluster: &Cluster| (cluster.nodes.len(), cluster.jobs.len(), cluster.allocs().count());
        assert_eq!(sizes(&anonymized), sizes(&cluster));
        open_every_page(cluster);
        true
    });
    assert!(checked > cases / 5, "only {checked} got past the parser");
}

#[test]
fn a_mutated_plan_is_refused_or_stops_only_what_it_names() {
    let cluster = fixtures::ClusterSpec::unbalanced(1).build();
    let cases = 150 * fuzz_factor();
    let options =
        PlanOptions { max_moves: 3, ..fixtures::options_for_goals(&[plimsoll_shared::domain::Goal::Balance]) };
    let valid = json!(fixtures::plan(&cluster, &options).unwrap());
    let analysis = Analysis::new(cluster);
    let checked = count_checked(&valid, cases, |plan: Plan| {
        let Ok(approved) = Approved::check(plan, &analysis, &MoveLimits::default()) else { return false };
        let mut valid_moves = 0;
        for (planned, _) in approved.moves().filter(|(_, verdict)| verdict.is_some_and(Result::is_ok)) {
            let alloc = analysis.cluster().alloc(&planned.alloc).unwrap();
            assert_eq!((&alloc.key, &alloc.node), (&planned.key, &planned.from_id));
            valid_moves += 1;
        }
        valid_moves > 0
    });
    assert!(checked > cases / 5, "only {checked} plans were approved with a valid move");
}

#[test]
fn huge_numbers_do_not_overflow() {
    let mut huge = SAMPLE.clone();
    for group in huge["jobs"].as_array_mut().unwrap().iter_mut().flat_map(|job| job["groups"].as_array_mut().unwrap()) {
        group["count"] = json!(u64::MAX);
        group["traits"] = json!(["preferences"]);
    }
    huge["allocations"].as_array_mut().unwrap().iter_mut().for_each(|alloc| alloc["size"]["cpu"] = json!(1_i64 << 40));
    huge["nodes"][0]["total"]["cpu"] = json!(1);
    huge["nodes"][0]["reserved"]["cpu"] = json!(0);
    open_every_page(parse::<Snapshot>(huge.to_string().as_bytes()).unwrap().into_cluster());
}

#[test]
fn a_deeply_nested_document_is_refused() {
    let nested = format!(r#"{{"format": 1, "nodes": [], "x": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let error = parse::<Snapshot>(nested.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("recursion limit exceeded"), "{error}");
}

//! Tests plans with the method `start-first`: when it is used, which moves share a pin, and the versions that it costs.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{ClusterHistory, cluster, deploy, eleven_of_twelve, node, service};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions, Validated, make_plan};
use plimsoll_present::fixtures::{options_for_goals, plan};
use plimsoll_shared::domain::{Goal, Method, Plan, TemporaryVersions};
use plimsoll_shared::ids::JobKey;

use crate::goals::preview;
use crate::job_builders::edit_job;
use crate::large_balance::{NodesLeft, full_balance, large_cluster, nodes_left};

/// Nodes `a` to `d`, and a service `web` with one allocation on each of `hosts`.
pub fn web_on(hosts: &[&str]) -> Cluster {
    let mut cluster = cluster(["a", "b", "c", "d"].map(node));
    deploy(&mut cluster, service("web", hosts.len(), 500), hosts);
    cluster
}

pub fn edit_web(cluster: &mut Cluster, edit: impl FnOnce(&mut Job)) {
    edit_job(cluster, JobKey::new("default", "web"), edit);
}

pub fn plan_for(cluster: &Cluster, query: &str) -> Plan {
    let preview = preview(cluster, query);
    preview.plan.unwrap_or_else(|| panic!("{query}: {:?}", preview.answer))
}

/// Approves the plan, and returns the check of each move. None may be blocked.
pub fn validate(cluster: &Cluster, plan: &Plan) -> Vec<Validated> {
    let approved = Approved::check(plan.clone(), &Analysis::new(cluster.clone()), &MoveLimits::default()).unwrap();
    approved.moves().map(|(_, check)| check.unwrap().clone().unwrap()).collect()
}

fn on_release(mut cluster: Cluster, release: &str) -> Cluster {
    Arc::make_mut(&mut cluster.region_info).servers = [release.to_owned()].into();
    cluster
}

fn pins(plan: &Plan) -> Vec<(&str, Option<usize>)> {
    plan.moves.iter().map(|planned| (planned.alloc.as_str(), planned.pin)).collect()
}

fn first_steering(cluster: &Cluster, plan: &Plan) -> Option<Steering> {
    match &validate(cluster, plan)[0] {
        Validated::StartFirst(pin) => Some(pin.groups[0].steering),
        Validated::StopFirst(_) => None,
    }
}

#[test]
fn start_first_is_used_only_if_it_is_chosen_and_needs_no_fence() {
    let default = plan_for(&eleven_of_twelve(), "goal=coverage");
    assert_eq!((default.moves[0].method, default.moves[0].stays_up, default.versions), (Method::StopFirst, 2, vec![]));

    let chosen = plan_for(&eleven_of_twelve(), "goal=coverage&method=start-first&max_fence=1");
    let [only] = &chosen.moves[..] else { panic!("{chosen:?}") };
    assert_eq!((only.method, only.stays_up, only.exact, only.fence.len()), (Method::StartFirst, 3, true, 0));
    assert_eq!((chosen.after.covered, chosen.describe_fence_cost()), (12, None));
}

#[test]
fn a_move_that_cannot_start_first_is_stopped_first_and_says_why() {
    let changes: &[fn(&mut Cluster)] = &[
        |c| edit_web(c, |job| job.groups[0].update = None),
        |c| edit_web(c, |job| job.groups[0].update = Some(Update { manual_health: true, ..Update::default() })),
        |c| edit_web(c, |job| job.groups[0].features = [GroupFeature::Multiregion].into()),
        |c| edit_web(c, |job| job.stable = false),
        |c| edit_web(c, |job| job.groups[0].features = [GroupFeature::InterpolatedChecks].into()),
        |c| edit_web(c, |job| job.groups[0].features = [GroupFeature::ForbidsOverlap].into()),
        |c| edit_web(c, |job| job.groups.push(Group { name: "other".into(), ..job.groups[0].clone() })),
        |c| edit_web(c, |job| job.constraints.push(Constraint::new("${node.unique.name}", "!=", "b"))),
        |c| c.put_node(Node { total: Resources { memory: 400, ..node("").total }, ..node("b") }),
        |c| c.edit_alloc(&"web-2".into(), |alloc| alloc.name = "web.web[7]".into()),
        |c| edit_web(c, |job| job.constraints.push(Constraint::new("${node.datacenter}", "distinct_property", "3"))),
    ];
    let reasons = changes.iter().map(|change| {
        let mut cluster = web_on(&["a", "a", "b"]);
        change(&mut cluster);
        let plan = plan_for(&cluster, "goal=stacking&method=start-first");
        let [only] = &plan.moves[..] else { panic!("{plan:?}") };
        assert_eq!((only.method, only.pin, only.stays_up, plan.versions.len()), (Method::StopFirst, None, 2, 0));
        assert_eq!(first_steering(&cluster, &plan), None);
        only.fallback.clone().unwrap()
    });
    insta::assert_snapshot!(reasons.collect_vec().join("\n"));
}

#[test]
fn interpolated_checks_are_no_obstacle_on_new_clients() {
    let mut cluster = web_on(&["a", "a"]);
    edit_web(&mut cluster, |job| job.groups[0].features = [GroupFeature::InterpolatedChecks].into());
    for (version, method) in [("1.9.7", Method::StopFirst), ("1.10.0", Method::StartFirst)] {
        cluster.put_node(Node { attributes: [("nomad.version".into(), version.into())].into(), ..node("a") });
        assert_eq!(plan_for(&cluster, "method=start-first").moves[0].method, method, "{version}");
    }
}

#[test]
fn a_group_whose_owner_asks_for_start_first_is_moved_in_no_other_way() {
    let mut cluster = web_on(&["a", "a"]);
    edit_web(&mut cluster, |job| job.meta = [("plimsoll.move".into(), "start-first".into())].into());
    let default = plan_for(&cluster, "accept=downtime&allow=web");
    assert_eq!(default.moves, []);
    assert_eq!(default.offer.unwrap().summary, "Start replacements first: 1 move, nothing stacked");
    assert_eq!(plan_for(&cluster, "method=start-first").moves[0].method, Method::StartFirst);

    edit_web(&mut cluster, |job| job.stable = false);
    let unstable = plan_for(&cluster, "method=start-first&allow=web");
    assert_eq!((unstable.moves, unstable.offer), (vec![], None));
    assert_eq!(
        unstable.pinned[0].why,
        "cannot be moved start-first, because its job's current version is not marked stable"
    );
}

#[test]
fn the_moves_of_one_job_share_a_pin_and_take_the_lowest_indexes() {
    let mut cluster = web_on(&["a"; 4]);
    deploy(&mut cluster, service("api", 3, 100), &["a"; 3]);
    let plan = plan_for(&cluster, "goal=stacking&method=start-first");
    let by_pin = pins(&plan).into_iter().map(|(alloc, pin)| (pin, alloc)).into_group_map();
    assert_eq!(by_pin.into_values().sorted().collect_vec(), [&["api-0", "api-1"][..], &["web-0", "web-1", "web-2"]]);
    assert!(plan.moves.is_sorted_by_key(|planned| planned.pin));
    assert_eq!(first_steering(&cluster, &plan), Some(Steering::Limit(1)));
}

#[test]
fn sources_share_a_pin_only_if_the_lowest_indexes_on_them_are_the_planned_ones() {
    let planned = |hosts| plan_for(&web_on(hosts), "goal=stacking&method=start-first");
    let pin_count = |plan: &Plan| plan.moves.iter().map(|planned| planned.pin).unique().count();
    assert_eq!(pin_count(&planned(&["a", "b", "a", "b"])), 1);
    // One pin would replace allocations 0 and 1, which are both on node a.
    assert_eq!(pin_count(&planned(&["a", "a", "b", "b"])), 2);
}

#[test]
fn an_excluded_allocation_with_a_lower_index_is_not_replaced_by_a_pin() {
    let plan = plan_for(&web_on(&["a", "a"]), "method=start-first&exclude=web-0");
    assert_eq!(pins(&plan), [("web-1", None)]);
    assert!(plan.moves[0].fallback.as_ref().unwrap().contains("lowest index"));
}

#[test]
fn an_old_release_starts_first_only_where_it_needs_no_affinity() {
    let steering = |hosts: &[&str], release| {
        let cluster = on_release(web_on(hosts), release);
        first_steering(&cluster, &plan_for(&cluster, "goal=stacking&method=start-first&max_moves=1"))
    };
    for release in ["1.7.7", "1.11.3"] {
        assert_eq!(steering(&["a", "a"], release), Some(Steering::OnlyNode));
        assert_eq!(steering(&["a", "a", "b", "c"], release), Some(Steering::Limit(1)));
        assert_eq!(steering(&["a", "a", "a", "b", "b", "c", "c"], release), Some(Steering::Limit(2)));
    }
    let uneven = ["a", "a", "a", "b", "b", "c"];
    assert_eq!([steering(&uneven, "1.9.7"), steering(&uneven, "1.10.0")], [None, Some(Steering::Affinity)]);
}

#[test]
fn the_plan_names_the_versions_that_its_pins_push_out() {
    let described = |hosts: &[&str], version| {
        let mut cluster = web_on(hosts);
        deploy(&mut cluster, Job { version, ..service("web", hosts.len(), 500) }, hosts);
        let plan = plan_for(&cluster, "goal=stacking&method=start-first");
        plan.versions.iter().map(TemporaryVersions::describe).join(" ")
    };
    assert_eq!(described(&["a"; 4], 3), "web gets 2 new versions, and ends the same as version 3.");
    assert_eq!(
        described(&["a"; 4], 4),
        "web gets 2 new versions, and ends the same as version 4. That pushes version 0 out of its history, unless it \
         is tagged."
    );
    assert_eq!(
        described(&["a", "a", "b", "b"], 9),
        "web gets 4 new versions, and ends the same as version 9. That pushes versions 4 to 7 out of its history, \
         unless they are tagged."
    );
}

#[test]
fn a_plan_whose_method_was_edited_is_refused() {
    let cluster = web_on(&["a", "a"]);
    type Edit = fn(&mut Plan);
    let edits: [(&str, Edit); 3] = [
        ("", |plan| plan.moves[0].method = Method::StartFirst),
        ("method=start-first", |plan| plan.objective.method = Method::StopFirst),
        ("method=start-first", |plan| plan.moves[0].exact = false),
    ];
    for (query, edit) in edits {
        let mut plan = plan_for(&cluster, query);
        edit(&mut plan);
        let refusal = Approved::check(plan, &Analysis::new(cluster.clone()), &MoveLimits::default()).unwrap_err();
        assert!(refusal.to_string().contains("is not the one that was planned"), "{refusal}");
    }
}

#[test]
fn every_kind_of_large_cluster_is_brought_into_range() {
    for history in ClusterHistory::ALL {
        let analysis = Analysis::new(large_cluster(history, 200, 0));
        let plan = make_plan(&analysis, &full_balance(Method::StartFirst)).unwrap();
        assert_eq!(nodes_left(analysis.cluster(), &plan).unexplained, 0, "{history:?}");
    }
}

#[test]
fn a_node_is_only_called_impossible_if_what_cannot_move_overloads_it() {
    let mut cluster = web_on(&["a"; 4]);
    let without_moves = plan(&cluster, &PlanOptions { max_moves: 0, ..options_for_goals(&[Goal::Balance]) }).unwrap();
    assert_eq!(nodes_left(&cluster, &without_moves), NodesLeft { impossible: 0, unexplained: 4 });
    edit_web(&mut cluster, |job| job.groups[0].features = [GroupFeature::NeverMigrates].into());
    assert_eq!(nodes_left(&cluster, &without_moves), NodesLeft { impossible: 1, unexplained: 3 });
}

#[test]
fn a_node_with_the_wrong_mix_of_resources_exchanges_allocations() {
    let names = (0..200).map(|number| format!("n{number:03}")).collect_vec();
    let mut cluster = cluster(names.iter().map(|name| node(name)));
    let mut run = |name: &str, cpu, memory, hosts: &[String]| {
        let mut job = service(name, hosts.len(), memory);
        job.groups[0].tasks[0].cpu = cpu;
        deploy(&mut cluster, job, hosts);
    };
    // The first node is out of CPU and low in memory. Nothing fits on it, and whatever leaves lowers its memory
    // further.
    run("encoder", 400, 240, &vec![names[0].clone(); 10]);
    for job in 0..10 {
        run(&format!("web-{job}"), 330, 310, &names[1..]);
    }
    let plan = plan(&cluster, &full_balance(Method::StartFirst)).unwrap();
    assert_eq!((plan.before.outside_tolerance, plan.after.outside_tolerance), (Some(1), Some(0)));
    assert_eq!(nodes_left(&cluster, &plan), NodesLeft { impossible: 0, unexplained: 0 });
    assert_eq!(validate(&cluster, &plan).len(), plan.moves.len());
}

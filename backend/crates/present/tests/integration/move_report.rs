//! Tests the report for moving one allocation: the nodes that fit, the reasons against the others, and the plan.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, Presenter};
use plimsoll_shared::api::{Headline, MoveReport};
use plimsoll_shared::domain::{Consent, Method};

use crate::job_builders::{crashed_task, with_group};
use crate::namespace_isolation::viewer_of;
use crate::start_first::validate;
use crate::{viewer, with_presenter};

/// `shop/web` runs on `source` and `sibling`. Each other node is named for what speaks for or against it.
fn example() -> Cluster {
    let mut cluster = cluster(["source", "sibling", "empty", "half", "full"].map(node));
    cluster.put_node(Node { eligible: false, ..node("ineligible") });
    cluster.put_node(Node { datacenter: "dc2".into(), ..node("remote") });
    cluster.put_node(Node { meta: [(OPT_OUT.0.into(), OPT_OUT.1.into())].into(), ..node("opted-out") });
    deploy(
        &mut cluster,
        Job { datacenters: vec!["dc1".into()], ..service("shop/web", 2, 1024) },
        &["source", "sibling"],
    );
    deploy(&mut cluster, service("hush/hush-small", 1, 2048), &["half"]);
    let sticky =
        with_group(service("hush/hush-big", 1, 4000), |group| group.features = [GroupFeature::StickyDisk].into());
    deploy(&mut cluster, sticky, &["full"]);
    cluster
}

fn report_for(
    audience: &Audience,
    cluster: &Cluster,
    alloc: &str,
    to: Option<&str>,
    method: Method,
) -> Result<MoveReport, Headline> {
    let options = PlanOptions { method, ..PlanOptions::default() };
    Presenter::new(&region_state(cluster.clone()), audience, &options).unwrap().move_report(alloc, to, &options)
}

fn report(cluster: &Cluster, alloc: &str, to: Option<&str>, method: Method) -> Result<MoveReport, Headline> {
    report_for(&viewer(), cluster, alloc, to, method)
}

#[test]
fn the_nodes_that_fit_are_listed_best_first_with_their_load_and_the_others_with_a_reason() {
    let report = report(&example(), "web-0", None, Method::StartFirst).unwrap();
    let destinations =
        report.destinations.iter().map(|node| (node.name.as_str(), node.before.memory, node.after.memory));
    assert_eq!(destinations.collect_vec(), [("empty", 0.0, 0.25), ("half", 0.5, 0.75), ("sibling", 0.25, 0.5)]);
    assert_eq!(report.destinations[2].drawbacks, ["already runs 1 of the group"]);
    let plan = report.plan.unwrap();
    assert_eq!((plan.moves[0].to.as_str(), validate(&example(), &plan).len(), report.fitting), ("empty", 1, 3));
    let refused =
        report.refused.iter().flat_map(|group| group.nodes.iter().map(|node| format!("{}: {}", group.label, node.why)));
    insta::assert_snapshot!(refused.collect_vec().join("\n"));
}

#[test]
fn the_answer_says_what_a_move_does_or_why_it_is_not_possible() {
    let requests = [
        ("shop/web.web[0]", Some("half"), Method::StartFirst),
        ("web-0", Some("half"), Method::StopFirst),
        ("hush-small", None, Method::StartFirst),
        ("hush-big", None, Method::StartFirst),
        ("web-0", Some("source"), Method::StartFirst),
        ("web-0", Some("full"), Method::StartFirst),
        ("web-0", Some("nowhere"), Method::StartFirst),
        ("web", None, Method::StartFirst),
        ("nothing", None, Method::StartFirst),
    ];
    let answers = requests.map(|(alloc, to, method)| {
        let answer = report(&example(), alloc, to, method).map_or_else(|refusal| refusal, |report| report.answer);
        format!("{alloc} to {}, {method}\n  {}. {}", to.unwrap_or("the best node"), answer.headline, answer.detail)
    });
    insta::assert_snapshot!(answers.join("\n"));
}

#[test]
fn a_move_lists_the_consent_that_it_needs_and_offers_to_start_first() {
    let mut cluster = example();
    cluster.nodes.remove(&node("opted-out").id);
    let report = report(&cluster, "hush-small", Some("empty"), Method::StopFirst).unwrap();
    let plan = report.plan.unwrap();
    assert_eq!((&plan.moves[0].consent[..], validate(&cluster, &plan).len()), (&[Consent::Downtime][..], 1));
    let offer = report.offer.unwrap();
    assert_eq!(offer.summary, "Start the replacement first: 1 of 1 stays up");
    assert_eq!(offer.flags, "--method start-first --accept overlap");
}

#[test]
fn a_name_that_two_nodes_or_namespaces_share_is_not_guessed() {
    let mut cluster = example();
    cluster.put_node(Node { id: "twin".into(), ..node("empty") });
    cluster.put_node(Node { id: "old".into(), status: NodeStatus::Down, ..node("source") });
    let to = |name| {
        report(&cluster, "web-1", Some(name), Method::StartFirst).map(|it| it.plan.unwrap().moves[0].to_id.clone())
    };
    assert_eq!([to("twin"), to("source")], [Ok("twin".into()), Ok("source".into())]);

    cluster.put_node(Node { id: "one".into(), ..node("spare") });
    cluster.put_node(Node { id: "two".into(), ..node("spare") });
    let refusal = report(&cluster, "web-1", Some("spare"), Method::StartFirst).unwrap_err();
    assert_eq!(refusal.headline, "Several nodes are named spare");

    let other = service("other/web", 1, 10);
    cluster.put_alloc(Alloc {
        id: "other-0".into(),
        key: other.key.clone(),
        ..Alloc::clone(cluster.alloc(&"web-0".into()).unwrap())
    });
    cluster.put_job(other);
    let refusal = report(&cluster, "web.web[0]", None, Method::StartFirst).unwrap_err();
    assert_eq!(refusal.headline, "“web.web[0]” names 2 allocations");
}

#[test]
fn a_report_reveals_no_namespace_that_its_viewer_may_not_read() {
    let mut cluster = example();
    let sticky =
        with_group(service("hush/hush-disk", 1, 10), |group| group.features = [GroupFeature::StickyDisk].into());
    deploy(&mut cluster, sticky, &["source"]);
    cluster.nodes.remove(&node("opted-out").id);
    let limited = viewer_of(&["shop"]);
    let requests = [None, Some("full"), Some("half")].into_iter().cartesian_product(Method::ALL);
    let text_for = |audience: &Audience| {
        requests
            .clone()
            .map(|(to, method)| format!("{:?}", report_for(audience, &cluster, "web-0", to, method)))
            .join("\n")
    };
    assert!(text_for(&viewer()).contains("hush"));
    assert!(!text_for(&limited).contains("hush"), "{}", text_for(&limited));

    let refusal = |name: &str| {
        format!("{:?}", report_for(&limited, &cluster, name, None, Method::StopFirst).unwrap_err())
            .replace(name, "NAME")
    };
    assert_eq!([refusal("hush-small"), refusal("hush-small-0")], [refusal("none-small"), refusal("none-small-0")]);
}

#[test]
fn a_move_is_stopped_first_if_only_its_destination_rules_out_starting_first() {
    let answer = |meta: &[(&str, &str)], to| {
        let mut cluster = cluster(["a", "b"].map(node));
        let job = Job {
            constraints: vec![Constraint::new("${node.datacenter}", "distinct_property", "1")],
            meta: meta.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
            ..service("web", 1, 100)
        };
        deploy(&mut cluster, job, &["a"]);
        let options =
            PlanOptions { method: Method::StartFirst, accept: [Consent::Overlap].into(), ..PlanOptions::default() };
        let report =
            with_presenter(&region_state(cluster), |presenter| presenter.move_report("web", to, &options)).unwrap();
        report.plan.map(|plan| (plan.moves[0].method, plan.moves[0].consent.clone())).ok_or(report.answer.detail)
    };
    for to in [None, Some("b")] {
        assert_eq!(answer(&[], to), Ok((Method::StopFirst, vec![Consent::Downtime])));
        assert!(answer(&[("plimsoll.move", "start-first")], to).is_err_and(|why| why.contains("distinct_property")));
    }
}

#[test]
fn nothing_moves_while_a_sibling_runs_only_its_sidecar() {
    let mut cluster = example();
    cluster.edit_alloc(&"web-1".into(), |alloc| alloc.task_failure = Some(crashed_task()));
    for method in [Method::StopFirst, Method::StartFirst] {
        let MoveReport { answer, plan, offer, .. } = report(&cluster, "web-0", None, method).unwrap();
        assert_eq!((plan, offer), (None, None));
        assert_eq!(answer.detail, "It must stay while shop/web.web[1] has a task that is not running.");
    }
}

#[test]
fn a_node_can_be_named_without_its_domain_unless_that_is_ambiguous() {
    let mut cluster = example();
    ["one.a.example", "two.a.example", "two.b.example"].into_iter().for_each(|name| cluster.put_node(node(name)));
    let headline =
        |to| report(&cluster, "web-0", Some(to), Method::StartFirst).map_or_else(|no| no, |it| it.answer).headline;
    assert_eq!(headline("one"), "shop/web.web[0] can move from source to one.a.example");
    assert_eq!(headline("two"), "There is no node named two");
}

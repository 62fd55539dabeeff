//! Tests of the placement check: constraint operators, group sizes, capacity and ports.

use plimsoll_cluster::fit::{Load, PlacementRequest, Reason, targeting_reasons};
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::{
    Constraint, GroupFeature, GroupFootprint, Job, LifecyclePhase, Node, NomadRelease, Port, REDACTED, Resources,
    TaskSize,
};
use plimsoll_shared::domain::ReasonKind;

/// Checks a table of constraints. Each row has the node's value, the operator, the right side and the expected result.
#[track_caller]
fn assert_constraints(rows: &[(Option<&str>, &str, &str, Option<bool>)]) {
    for &(value, operand, right, expected) in rows {
        let mut node = node("n");
        node.attributes.edit(|all| all.extend(value.map(|value| ("a".to_owned(), value.to_owned()))));
        assert_eq!(
            Constraint::new("${attr.a}", operand, right).matches(&node),
            expected,
            "{value:?} {operand} {right}"
        );
    }
}

const YES: Option<bool> = Some(true);
const NO: Option<bool> = Some(false);

fn fit(job: &Job, node: &Node, load: &Load) -> Vec<Reason> {
    PlacementRequest::new(&cluster([]), job, &job.groups[0]).fit(node, load)
}

fn reason_kinds(job: &Job, node: &Node, load: &Load) -> Vec<ReasonKind> {
    fit(job, node, load).iter().map(Reason::kind).collect()
}

#[test]
fn equality_and_missing_values() {
    assert_constraints(&[
        (Some("1.0"), "=", "1", NO),
        (Some("n"), "is", "${node.unique.name}", YES),
        (None, "=", "", NO),
        (None, "!=", "x", YES),
        (None, "!=", "${meta.absent}", NO),
        (Some(""), "is_set", "", YES),
        (None, "is_not_set", "", YES),
        (Some("a, b"), "set_contains", "b,a", YES),
        (Some("a"), "set_contains_all", "a,b", NO),
        (Some("a"), "set_contains_any", "b, a", YES),
    ]);
}

#[test]
fn order_is_numeric_where_both_sides_are_numbers() {
    assert_constraints(&[
        (Some("10"), ">", "9", YES),
        (Some("22.10"), ">", "22.4", NO),
        (Some("5.15.0"), ">", "5.4.0", NO),
        (Some("1e3"), ">=", "1000", YES),
        (Some("nan"), "<=", "1", NO),
        (Some("1e999"), "<", "2", YES),
        (Some("0x1p4"), ">", "9", YES),
        (None, "<", "1", NO),
    ]);
}

#[test]
fn version_and_semver_operators() {
    assert_constraints(&[
        (Some("6.8.0-45-generic"), "version", ">= 5.0", NO),
        (Some("6.8.0-45-generic"), "semver", ">= 5.0", YES),
        (Some("5.14.0-1.el9.x86_64"), "semver", ">= 5.0", NO),
        (Some("v1.5.1"), "semver", ">= 0.4.0, < 2", YES),
        (Some("1.9"), "version", "~> 1.2", YES),
        (Some("1.3.0"), "version", "~> 1.2.3", NO),
        (Some("7"), "version", "~> 1", YES),
        (Some("1.3"), "semver", "~> 1.2", NO),
        (Some("1.2rc2"), "version", "> 1.2rc1", YES),
        (Some("1.2.0+ent"), "version", "1.2", YES),
        (Some("1.7.0"), "semver", ">= 1.7.0-a", YES),
        (Some("1.0.0-a.1"), "semver", "> 1.0.0-a", YES),
        (Some("1.0.0-a.b"), "semver", "> 1.0.0-a", NO),
        (Some("1.0"), "version", ">=", NO),
    ]);
}

#[test]
fn regular_expressions_use_go_syntax() {
    assert_constraints(&[
        (Some("web-12"), "regexp", r"^web-\d+$", YES),
        (Some("x86"), "regexp", "[[:alpha:]]8", YES),
        (Some("db"), "regexp", "web", NO),
        (Some("٣"), "regexp", r"\d", NO),
        (Some("a.b"), "regexp", r"\Qa.b\E", YES),
        (Some("&"), "regexp", "[a&&b]", YES),
        (Some("<a"), "regexp", r"\<a", YES),
        (Some("a{b"), "regexp", "a{b", YES),
    ]);
}

#[test]
fn a_constraint_that_cannot_be_checked_is_unknown() {
    assert_constraints(&[
        (Some("a"), "sounds_like", "a", None),
        (Some(REDACTED), "=", "x", None),
        (Some("a"), "regexp", "(?=a)", None),
    ]);
}

#[test]
fn only_a_star_is_special_in_a_datacenter() {
    let matches = |pattern: &str, datacenter: &str| {
        let job = Job { datacenters: vec![pattern.to_owned()], ..system("agent", 1) };
        targeting_reasons(&job, &Node { datacenter: datacenter.to_owned(), ..node("n") }).is_empty()
    };
    assert!(matches("eu-*", "eu-") && matches("*-w*t-*", "eu-west-1") && matches("**", ""));
    assert!(!matches("eu-?", "eu-1") && !matches("a*a", "a") && !matches("EU*", "eu"));
}

#[test]
fn a_group_is_as_large_as_its_largest_phase() {
    let task =
        |phase, cpu, memory, pinned: bool| TaskSize { phase, cpu, memory, cores: Vec::from_iter(pinned.then_some(0)) };
    let tasks = [
        task(LifecyclePhase::Prestart, 100, 900, false),
        task(LifecyclePhase::PrestartSidecar, 50, 100, false),
        task(LifecyclePhase::Main, 200, 300, false),
        task(LifecyclePhase::Poststart, 30, 10, false),
        task(LifecyclePhase::Poststop, 2000, 5, true),
    ];
    let size = |release| GroupFootprint::of(&tasks, 7, NomadRelease::parse(release).unwrap()).size;
    assert_eq!(size("1.9.4"), Resources { cpu: 2280, memory: 1000, disk: 7 });
    assert_eq!(size("1.9.3+ent"), Resources { cpu: 2050, memory: 1000, disk: 7 });
}

#[test]
fn an_exact_fit_passes_and_one_more_mb_has_a_shortfall_of_one() {
    let shortfalls = |memory| {
        let job = system("agent", memory);
        fit(&job, &node("n"), Load::EMPTY).iter().map(Reason::shortfall).collect::<Vec<_>>()
    };
    assert_eq!((shortfalls(4096), shortfalls(4097)), (vec![], vec![Some(1)]));
}

#[test]
fn a_constraint_is_implied_only_if_the_job_uses_the_feature() {
    let mut job = system("agent", 1);
    job.groups[0].constraints.push(Constraint::new("${attr.consul.version}", "semver", ">= 1.8.0"));
    assert_eq!(reason_kinds(&job, &node("n"), Load::EMPTY), [ReasonKind::Constraint]);
    job.groups[0].features.insert(GroupFeature::ConsulService);
    assert_eq!(reason_kinds(&job, &node("n"), Load::EMPTY), [ReasonKind::ImpliedConstraint]);
}

#[test]
fn dynamic_ports_run_out_and_distinct_hosts_applies_only_to_services() {
    let mut web = service("web", 3, 1);
    let port = Port { label: "http".into(), number: None, host_network: "default".into(), ignore_collision: false };
    web.groups[0].network.ports.push(port);
    web.constraints.push(Constraint::new("", "distinct_hosts", "true"));
    let two_port_node = Node { dynamic_ports: 20_000..=20_001, ..node("n") };
    let mut cluster = cluster([two_port_node.clone()]);
    deploy(&mut cluster, web.clone(), &["n", "n"]);
    let load = Load::of(cluster.allocs());
    assert_eq!(reason_kinds(&web, &two_port_node, &load), [ReasonKind::Constraint, ReasonKind::Port]);
    assert_eq!(reason_kinds(&Job { kind: system("", 0).kind, ..web }, &two_port_node, &load), [ReasonKind::Port]);
}

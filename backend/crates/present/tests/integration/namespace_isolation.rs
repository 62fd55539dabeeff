//! Tests that no page reveals namespaces, nodes, settings or runs that the caller's token cannot read.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterSpec, deploy, eleven_of_twelve, service, system};
use plimsoll_cluster::model::{Algorithm, Alloc, Cluster, Job, Node, NodeStatus, SchedulerConfiguration};
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_engine::run::{Ending, Phase, Run, RunOptions, RunReview};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::{self, region_state};
use plimsoll_present::{Audience, Presenter, view};
use plimsoll_shared::api::{ReadPermissions, Role};
use plimsoll_shared::domain::{LogLine, Outcome};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;

use crate::viewer;

const HIDDEN: &str = "hush";

fn viewer_of(namespaces: &[&str]) -> Audience {
    Audience { namespaces: Some(namespaces.iter().map(|&name| name.to_owned()).collect()), ..viewer() }
}

/// Moves every second job to the namespace [`HIDDEN`], and puts that word in all its names and IDs.
fn hide_half_of_the_jobs(cluster: &Cluster) -> Cluster {
    let mut changed = cluster.clone();
    for job in cluster.jobs.values().step_by(2) {
        let key = JobKey::new(HIDDEN, &format!("{HIDDEN}{}", job.key.job));
        let marked = |name: &str| format!("{HIDDEN}{name}");
        let mut groups = job.groups.clone();
        groups.iter_mut().for_each(|group| group.name = marked(&group.name));
        changed.jobs.remove(&job.key);
        changed.put_job(Job { key: key.clone(), groups, ..Job::clone(job) });
        for alloc in cluster.allocs_of(&job.key) {
            let id = (&marked(alloc.id.as_str())).into();
            let name = marked(&alloc.name);
            let group = marked(&alloc.group);
            changed.remove_alloc(&alloc.id);
            changed.put_alloc(Alloc { id, name, group, key: key.clone(), ..Alloc::clone(alloc) });
        }
    }
    changed
}

/// Adds a halted run that names a hidden job in every text field.
fn with_halted_run(cluster: Cluster) -> RegionState {
    let plan = fixtures::plan(&cluster, &PlanOptions::default()).unwrap();
    let mut situation = region_state(cluster);
    if let Ok(approved) = Approved::check(plan, situation.analysis.as_ref().unwrap(), &MoveLimits::default()) {
        let id = RunId::from("r");
        let said = format!("{HIDDEN} is in the way");
        let mut run =
            Run::start(&approved, id.clone(), "somebody", RunOptions::default(), &MoveLimits::default(), Timestamp(0));
        run.phase = Phase::Ended;
        run.ending = Some(Ending { outcome: Outcome::Halted, why: said.clone() });
        run.moves.iter_mut().for_each(|record| record.result.remark = Some(said.clone()));
        run.log.push(LogLine { at: Timestamp(0), text: said.clone() });
        run.objective.exclude.push(said.clone());
        run.review = Some(RunReview { after: None, harms: vec![said.clone()], remarks: vec![said] });
        situation.runs.insert(id, Arc::new(run));
    }
    situation
}

fn page_json(situation: &RegionState, audience: &Audience, address: &str) -> String {
    serde_json::to_string(&view(situation, audience, &PageUrl::parse(address), &PlanOptions::default()).0).unwrap()
}

#[test]
fn no_page_leaks_a_hidden_namespace() {
    let mut telling = Vec::new();
    for seed in 0..10 {
        let cluster = hide_half_of_the_jobs(
            &ClusterSpec { nodes: 8, allocs: 70, system_jobs: 3, ..ClusterSpec::unbalanced(seed) }.build(),
        );
        let own = cluster.jobs.keys().filter(|key| &*key.namespace != HIDDEN);
        let addresses = [
            "/",
            "/placement?view=inside",
            "/placement?view=jobs",
            "/coverage",
            "/nodes/n00000",
            "/rebalance",
            "/rebalance?goal=coverage&max_moves=1",
            "/rebalance?goal=pack",
            "/rebalance/runs",
            "/rebalance/runs/r",
            "/what-if?drain=n00000,n00001,n00002,n00003",
            "/what-if?memory=99999",
        ];
        let others =
            own.map(|key| format!("/jobs/{}", key.path())).chain(["/scheduler?preempt_system=on".into()]).collect_vec();
        let situation = with_halted_run(cluster);
        telling
            .extend(addresses.into_iter().filter(|address| page_json(&situation, &viewer(), address).contains(HIDDEN)));
        for address in addresses.into_iter().chain(others.iter().map(String::as_str)) {
            let shown = page_json(&situation, &viewer_of(&["default"]), address);
            let leak = shown.find(HIDDEN).map(|at| &shown[at.saturating_sub(150)..at + HIDDEN.len()]);
            assert_eq!(leak, None, "seed {seed}, {address}");
        }
    }
    assert_eq!(telling.iter().unique().count(), 12, "each of those pages has something to hide");
}

#[test]
fn a_hidden_name_gets_the_same_answer_as_one_that_does_not_exist() {
    let mut cluster = eleven_of_twelve();
    cluster.put_job(system("shop/kiosk", 5000));
    let situation = region_state(cluster);
    let audience = viewer_of(&["default"]);
    let addresses = [
        "/jobs/shop/NAME",
        "/allocations/NAME-0",
        "/placement?job=shop/NAME",
        "/rebalance?job=NAME",
        "/rebalance?exclude=NAME",
        "/rebalance?allow=NAME-0",
    ];
    for (address, name) in addresses.into_iter().cartesian_product(["cache", "kiosk"]) {
        let shown = |name| page_json(&situation, &audience, &address.replace("NAME", name)).replace(name, "NAME");
        assert_eq!(shown(name), shown("ghost"), "{address}");
    }
}

#[test]
fn a_plan_shows_the_move_of_a_hidden_allocation_without_its_name() {
    let situation = region_state(eleven_of_twelve());
    let audience = viewer_of(&["default"]);
    let options = PlanOptions::default();
    let (plan, answer) = Presenter::new(&situation, &audience, &options).unwrap().plan(&options).unwrap();
    let first = &plan.moves[0];
    assert_eq!((first.label().as_str(), first.alloc.as_str(), first.memory), ("other work", "", 1332));
    assert!(answer.headline.contains("capacity for autoscaler on node-12"), "{answer}");
}

#[test]
fn only_a_token_that_reads_every_namespace_in_use_sees_all_and_may_operate() {
    let mut cluster = eleven_of_twelve();
    let operator = Audience { role: Role::Operator, ..viewer_of(&["default", "shop"]) };
    let standing = |situation: RegionState| {
        let audience = operator.effective_in(&situation);
        (audience.sees_all(), audience.role)
    };
    assert_eq!(standing(region_state(cluster.clone())), (true, Role::Operator));
    let past_namespaces = Arc::new(["gone".to_owned()].into());
    assert_eq!(standing(RegionState { past_namespaces, ..region_state(cluster.clone()) }), (false, Role::Viewer));
    deploy(&mut cluster, service("new/web", 1, 10), &["node-01"]);
    cluster.jobs.remove(&JobKey::new("new", "web"));
    assert_eq!(standing(region_state(cluster)), (false, Role::Viewer));
    assert_eq!(standing(RegionState::default()), (false, Role::Viewer));
}

#[test]
fn a_snapshot_also_requires_access_to_a_namespace_that_has_only_volumes() {
    let mut cluster = plimsoll_cluster::fixtures::eleven_of_twelve();
    std::sync::Arc::make_mut(&mut cluster.volumes).csi = Some([("vault".to_owned(), [].into())].into());
    let situation = plimsoll_present::fixtures::region_state(cluster);
    let is_given = |names: &[&str]| {
        let asker = Audience { namespaces: Some(names.iter().map(|it| it.to_string()).collect()), ..crate::viewer() };
        let within = asker.effective_in(&situation);
        let planning = Default::default();
        plimsoll_present::Presenter::new(&situation, &within, &planning).unwrap().snapshot(&asker).is_ok()
    };
    assert_eq!(
        [&["vault"][..], &["default", "shop"], &["default", "shop", "vault"]].map(is_given),
        [false, false, true]
    );
}

const EVERY_PAGE: [&str; 17] = [
    "/",
    "/placement?view=inside",
    "/coverage",
    "/coverage/default/autoscaler",
    "/jobs/default/web",
    "/jobs/shop/cache",
    "/nodes/node-01",
    "/nodes/node-12",
    "/nodes/node-13",
    "/allocations/web-0",
    "/what-if?drain=node-01",
    "/what-if?memory=100",
    "/rebalance",
    "/rebalance?goal=balance",
    "/rebalance/runs",
    "/rebalance/runs/r",
    "/scheduler?algorithm=spread",
];

fn with_web() -> Cluster {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("web", 3, 100), &["node-01", "node-02"]);
    cluster
}

fn assert_same_pages(audience: &Audience, one: &RegionState, other: &RegionState) {
    for address in EVERY_PAGE {
        assert_eq!(page_json(one, audience, address), page_json(other, audience, address), "{address}");
    }
}

#[test]
fn without_node_read_no_page_depends_on_anything_but_the_tokens_own_jobs() {
    let mut other = with_web();
    other.put_node(fixtures::node("node-13"));
    for node in with_web().nodes.values().step_by(2) {
        let datacenter = "elsewhere".to_owned();
        let status = NodeStatus::Down;
        let total = Default::default();
        other.put_node(Node { datacenter, status, total, ..Node::clone(node) });
    }
    deploy(&mut other, service("shop/more", 2, 100), &["node-01", "node-13"]);
    for namespaces in [&[][..], &["default"]] {
        let audience = Audience { reads: ReadPermissions::default(), ..viewer_of(namespaces) };
        assert_same_pages(&audience, &with_halted_run(with_web()), &region_state(other.clone()));
    }

    let audience = Audience { reads: ReadPermissions::default(), ..viewer_of(&["default"]) };
    for (address, text) in [
        ("/", "2 jobs with 13 running allocations"),
        ("/coverage/default/autoscaler", "autoscaler has 11 running allocations on 11 nodes"),
        ("/jobs/default/web", "Others: 1 not placed."),
        ("/nodes/node-01", "Your jobs have 2 allocations on node-01"),
        ("/allocations/web-0", "is running on node-01"),
        ("/placement", "Sign in with a token that has node read."),
    ] {
        let shown = page_json(&region_state(with_web()), &audience, address);
        assert!(shown.contains(text), "{shown}");
    }
}

#[test]
fn no_page_depends_on_settings_or_runs_that_the_token_cannot_read() {
    let audience = Audience { reads: ReadPermissions { nodes: true, ..ReadPermissions::default() }, ..viewer() };
    for paused in [false, true] {
        let mut other = with_web();
        let settings = SchedulerConfiguration {
            algorithm: Algorithm::Spread,
            paused,
            system_jobs_preempt: true,
            ..SchedulerConfiguration::default()
        };
        Arc::make_mut(&mut other.region_info).scheduler = Some(settings);
        let other = region_state(other);
        assert_same_pages(&audience, &with_halted_run(with_web()), &other);

        let analysis = other.analysis.unwrap();
        let judged_again = analysis.edit(|cluster| Arc::make_mut(&mut cluster.region_info).scheduler = None);
        assert_eq!(analysis.without_settings(true, true), judged_again);
    }
}

//! Tests that no page reveals namespaces, nodes, settings or runs that the caller's token cannot read.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterSpec, cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::{Algorithm, Alloc, Cluster, GroupFeature, Job, Node, NodeStatus, SchedulerConfiguration};
use plimsoll_engine::maintenance::{self, Maintenance, Pause};
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_engine::run::{Ending, Event, LogEntry, Phase, Reason, Remark, Run, RunOptions, RunReview};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::{self, region_state};
use plimsoll_present::{Audience, Presenter, view};
use plimsoll_shared::api::{ReadPermissions, Role};
use plimsoll_shared::domain::{MaintenanceOptions, MaintenanceRequest, NamedNode, Outcome};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::job_builders::with_group;
use crate::viewer;

/// The hidden namespace. Every name in it contains this word, so that a leak can be found by a text search.
const HIDDEN: &str = "hush";

/// Builds a list of URLs from one `pattern => url` row for each page. The patterns also form a `match`, so a new
/// [`PageRoute`] does not compile until it has a row, and each URL is checked to lead to its pattern.
macro_rules! url_for_each_route {
    ($($route:pat => $url:expr,)+) => {{
        let _must_be_exhaustive = |route: PageRoute| match route {
            $($route => (),)+
        };
        vec![$({
            let url = String::from($url);
            assert!(matches!(PageUrl::parse(&url).route, $route), "{url} leads to another page");
            url
        }),+]
    }};
}

/// One URL for every page, about this job, node and allocation.
fn every_page(job: &JobKey, node: &str, alloc: &str) -> Vec<String> {
    url_for_each_route! {
        PageRoute::Overview => "/",
        PageRoute::Placement => "/placement?view=inside",
        PageRoute::Coverage => "/coverage",
        PageRoute::JobCoverage(_) => format!("/coverage/{}", job.path()),
        PageRoute::Jobs(_) => "/jobs",
        PageRoute::Job(_) => format!("/jobs/{}", job.path()),
        PageRoute::Node(_) => format!("/nodes/{node}"),
        PageRoute::Alloc(_) => format!("/allocations/{alloc}"),
        PageRoute::Move(..) => format!("/allocations/{alloc}/move"),
        PageRoute::WhatIf(_) => "/what-if?memory=100",
        PageRoute::JobFile => "/what-if/job",
        PageRoute::MaintenancePlan(_) => format!("/maintenance?node={node}"),
        PageRoute::Maintenance(_) => "/maintenance/m",
        PageRoute::Drain(_) => format!("/what-if?drain={node}"),
        PageRoute::Rebalance(_) => "/rebalance",
        PageRoute::Runs => "/rebalance/runs",
        PageRoute::Run(_) => "/rebalance/runs/r",
        PageRoute::Scheduler(_) => "/scheduler?algorithm=spread",
        PageRoute::History(_) => "/history",
        PageRoute::Gap { .. } => format!("/history/gaps/{}/{node}", job.path()),
        PageRoute::Compare(_) => "/history/compare",
        PageRoute::Invalid { .. } => "/coverage?namespace=default",
        PageRoute::NotFound => "/no-such-page",
    }
}

pub fn viewer_of(namespaces: &[&str]) -> Audience {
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
    let mut state = region_state(cluster);
    if let Ok(approved) = Approved::check(plan, state.analysis.as_ref().unwrap(), &MoveLimits::default()) {
        let id = RunId::from("r");
        let message = format!("{HIDDEN} is in the way");
        let mut run =
            Run::start(&approved, id.clone(), "somebody", RunOptions::default(), &MoveLimits::default(), Timestamp(0));
        run.phase = Phase::Ended;
        run.ending = Some(Ending { outcome: Outcome::Halted, why: Reason::Text(message.clone()) });
        run.moves.iter_mut().for_each(|record| record.result.remark = Some(Reason::Text(message.clone())));
        run.log.push(LogEntry { at: Timestamp(0), event: Event::Text(message.clone()) });
        run.objective.exclude.push(message.clone());
        run.review = Some(RunReview {
            after: None,
            harms: vec![Remark::Text(message.clone())],
            remarks: vec![Remark::Text(message)],
        });
        run.left_pinned.push(JobKey::new(HIDDEN, HIDDEN));
        state.runs.insert(id, Arc::new(run));
    }
    state
}

/// Adds a maintenance that a hidden job has paused.
fn with_paused_maintenance(mut state: RegionState) -> RegionState {
    let nodes = vec![NamedNode { id: "n00000".into(), name: "n00000".to_owned() }];
    let options = MaintenanceOptions { allow: vec![HIDDEN.to_owned()], ..MaintenanceOptions::default() };
    let request = MaintenanceRequest { region: "global".to_owned(), nodes, options };
    let mut paused = Maintenance::new("m".into(), "somebody", request, Timestamp(0));
    let why = maintenance::Reason::GroupNotHealthy { job: JobKey::new(HIDDEN, HIDDEN), group: HIDDEN.to_owned() };
    paused
        .log
        .push(maintenance::LogEntry { at: Timestamp(0), event: maintenance::Event::Pausing { why: why.clone() } });
    paused.pause = Some(Pause::Problem(why));
    state.maintenances.insert(paused.id.clone(), Arc::new(paused));
    state
}

fn page_json(state: &RegionState, audience: &Audience, url: &str) -> String {
    serde_json::to_string(&view(state, audience, &PageUrl::parse(url), &PlanOptions::default()).0).unwrap()
}

#[test]
fn no_page_leaks_a_hidden_namespace() {
    // An unrestricted viewer sees a hidden job on each of these pages, which proves that the search can find a leak.
    let urls_with_hidden_jobs = [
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
        "/maintenance/m",
        "/maintenance?node=n00000,n00001",
        "/what-if?drain=n00000,n00001,n00002,n00003",
        "/what-if?memory=99999",
    ];
    let mut unproven = urls_with_hidden_jobs.to_vec();
    for seed in 0..10 {
        let spec = ClusterSpec { nodes: 8, allocs: 70, system_jobs: 3, ..ClusterSpec::unbalanced(seed) };
        let cluster = hide_half_of_the_jobs(&spec.build());
        let is_visible = |key: &JobKey| &*key.namespace != HIDDEN;
        let alloc = cluster.allocs().find(|alloc| is_visible(&alloc.key)).unwrap();

        let mut urls = every_page(&alloc.key, "n00000", alloc.id.as_str());
        urls.extend(urls_with_hidden_jobs.map(String::from));
        urls.extend(cluster.jobs.keys().filter(|key| is_visible(key)).map(|key| format!("/jobs/{}", key.path())));
        urls.push("/scheduler?preempt_system=on".into());
        urls.extend(
            ["/placement?node=n00000&view=inside&metric=used_cpu", "/?embed=1&wall=1&view=inside"].map(String::from),
        );

        let state = with_paused_maintenance(with_halted_run(cluster));
        urls.push("/what-if?add=2&like=n00000".into());
        unproven.retain(|url| !page_json(&state, &viewer(), url).contains(HIDDEN));
        for url in urls.iter().unique() {
            let shown = page_json(&state, &viewer_of(&["default"]), url);
            let leak = shown.find(HIDDEN).map(|at| &shown[at.saturating_sub(150)..at + HIDDEN.len()]);
            assert_eq!(leak, None, "seed {seed}, {url}");
        }
    }
    assert!(unproven.is_empty(), "these pages had nothing to hide: {unproven:?}");
}

#[test]
fn a_hidden_name_gets_the_same_answer_as_one_that_does_not_exist() {
    let mut cluster = eleven_of_twelve();
    cluster.put_job(system("shop/kiosk", 5000));
    let state = region_state(cluster);
    let audience = viewer_of(&["default"]);
    let urls = [
        "/jobs/shop/NAME",
        "/allocations/NAME-0",
        "/placement?job=shop/NAME",
        "/rebalance?job=NAME",
        "/rebalance?exclude=NAME",
        "/rebalance?allow=NAME-0",
    ];
    for (url, name) in urls.into_iter().cartesian_product(["cache", "kiosk"]) {
        let shown = |name| page_json(&state, &audience, &url.replace("NAME", name)).replace(name, "NAME");
        assert_eq!(shown(name), shown("ghost"), "{url}");
    }
}

#[test]
fn a_plan_shows_the_move_of_a_hidden_allocation_without_its_name() {
    let state = region_state(eleven_of_twelve());
    let audience = viewer_of(&["default"]);
    let options = PlanOptions::default();
    let (plan, answer) = Presenter::new(&state, &audience, &options).unwrap().plan(&options).unwrap();
    let first = &plan.moves[0];
    assert_eq!((first.label().as_str(), first.alloc.as_str(), first.memory), ("other work", "", 1332));
    assert!(answer.headline.contains("capacity for autoscaler on node-12"), "{answer}");
}

#[test]
fn a_move_names_only_the_visible_jobs_that_have_a_sticky_disk_on_its_source() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 2, 100), &["a"; 2]);
    for name in ["db", "hush/one", "hush/two"] {
        let job = with_group(service(name, 1, 100), |group| group.features = [GroupFeature::StickyDisk].into());
        deploy(&mut cluster, job, &["a"]);
    }
    let state = region_state(cluster);
    let options = PlanOptions { allow: vec!["web.web[0]".into()], ..PlanOptions::default() };
    let neighbours = |audience: Audience| {
        let (mut plan, _) = Presenter::new(&state, &audience, &options).unwrap().plan(&options).unwrap();
        plan.moves.remove(0).sticky_neighbours
    };
    assert_eq!(neighbours(viewer()), ["db", "hush/one", "hush/two"]);
    assert_eq!(neighbours(viewer_of(&["default"])), ["db".to_owned(), JobKey::hidden().to_string()]);
}

#[test]
fn only_a_token_that_reads_every_namespace_in_use_sees_all_and_may_operate() {
    let mut cluster = eleven_of_twelve();
    let operator = Audience { role: Role::Operator, ..viewer_of(&["default", "shop"]) };
    let access = |state: RegionState| {
        let audience = operator.effective_in(&state);
        (audience.sees_all(), audience.role)
    };
    assert_eq!(access(region_state(cluster.clone())), (true, Role::Operator));
    let past_namespaces = Arc::new(["gone".to_owned()].into());
    assert_eq!(access(RegionState { past_namespaces, ..region_state(cluster.clone()) }), (false, Role::Viewer));
    deploy(&mut cluster, service("new/web", 1, 10), &["node-01"]);
    cluster.jobs.remove(&JobKey::new("new", "web"));
    assert_eq!(access(region_state(cluster)), (false, Role::Viewer));
    assert_eq!(access(RegionState::default()), (false, Role::Viewer));
}

#[test]
fn a_snapshot_also_requires_access_to_a_namespace_that_has_only_volumes() {
    let mut cluster = eleven_of_twelve();
    Arc::make_mut(&mut cluster.volumes).csi = Some([("vault".to_owned(), [].into())].into());
    let state = region_state(cluster);
    let is_allowed = |namespaces: &[&str]| {
        let caller = viewer_of(namespaces);
        let audience = caller.effective_in(&state);
        Presenter::new(&state, &audience, &PlanOptions::default()).unwrap().snapshot(&caller).is_ok()
    };
    assert_eq!(
        [&["vault"][..], &["default", "shop"], &["default", "shop", "vault"]].map(is_allowed),
        [false, false, true]
    );
}

fn with_web() -> Cluster {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("web", 3, 100), &["node-01", "node-02"]);
    cluster
}

fn assert_same_pages(audience: &Audience, one: &RegionState, other: &RegionState) {
    let mut urls = every_page(&JobKey::new("default", "autoscaler"), "node-01", "web-0");
    let more_urls =
        ["/jobs/default/web", "/jobs/shop/cache", "/nodes/node-12", "/nodes/node-13", "/rebalance?goal=balance"];
    urls.extend(more_urls.map(String::from));
    for url in &urls {
        assert_eq!(page_json(one, audience, url), page_json(other, audience, url), "{url}");
    }
}

#[test]
fn without_node_read_no_page_depends_on_anything_but_the_tokens_own_jobs() {
    let mut other = with_web();
    other.put_node(node("node-13"));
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
    for (url, text) in [
        ("/", "2 jobs with 13 running allocations"),
        ("/coverage/default/autoscaler", "autoscaler has 11 running allocations on 11 nodes"),
        ("/jobs/default/web", "Others: 1 not placed."),
        ("/nodes/node-01", "Your jobs have 2 allocations on node-01"),
        ("/allocations/web-0", "is running on node-01"),
        ("/placement", "Sign in with a token that has node read."),
    ] {
        let shown = page_json(&region_state(with_web()), &audience, url);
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
        let recomputed = analysis.edit(|cluster| Arc::make_mut(&mut cluster.region_info).scheduler = None);
        assert_eq!(analysis.without_settings(true, true), recomputed);
    }
}

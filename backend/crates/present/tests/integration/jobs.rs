//! Tests the list of all jobs, and the rows of the list of system jobs.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::{AllocStatus, Cluster, Constraint, GroupFeature, Job, JobKind, Node};
use plimsoll_cluster::usage::readings::{MeasuredUsage, Probe, Sample};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{OutputSize, jobs_table};
use plimsoll_shared::api::pages::{JobsPage, Page};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::JobsQuery;

use crate::job_builders::{crashed_task, with_group};
use crate::{page_at, with_presenter};

fn untidy_cluster() -> Cluster {
    let mut cluster = eleven_of_twelve();
    cluster.put_node(Node { datacenter: "dc2".into(), ..node("node-02") });
    deploy(&mut cluster, Job { name: Some("=Portal".into()), ..service("web-10", 2, 100) }, &["node-01", "node-02"]);
    deploy(&mut cluster, service("web-9", 3, 200), &["node-01", "node-03", "node-03"]);
    cluster.edit_alloc(&"web-9-2".into(), |alloc| alloc.status = AllocStatus::Pending);
    deploy(&mut cluster, service("wiki", 1, 300), &["node-04"]);
    let sticky = with_group(service("db", 1, 400), |group| _ = group.features.insert(GroupFeature::StickyDisk));
    deploy(&mut cluster, sticky, &["node-05"]);
    cluster.put_job(Job { stopped: true, ..service("old", 2, 100) });

    let batch = |name| Job { kind: JobKind::Batch, ..service(name, 1, 50) };
    cluster.put_job(Job { is_parent: true, ..batch("default/report") });
    for launch in ["default/report/dispatch-1", "default/report/dispatch-2"] {
        deploy(&mut cluster, Job { parent: Some("report".into()), ..batch(launch) }, &["node-06"]);
    }
    deploy(&mut cluster, batch("backup"), &["node-07"]);
    cluster.edit_alloc(&"backup-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    cluster.jobs.remove(&JobKey::new("default", "backup"));
    cluster
}

/// Each allocation uses half of its memory, except those of `autoscaler`, which have no reading yet.
fn measured(cluster: Cluster) -> RegionState {
    let sample = |memory| Sample::used(MeasuredUsage { cpu: Some(10), memory: Some(memory) }, None);
    let hosts = cluster.nodes.keys().map(|id| (Probe::Host(id.clone()), sample(1_000)));
    let allocs = cluster.allocs().filter(|alloc| &*alloc.key.job != "autoscaler");
    let readings =
        hosts.chain(allocs.map(|alloc| (Probe::Alloc(alloc.id.clone()), sample(alloc.size.memory / 2)))).collect();
    RegionState { readings, ..region_state(cluster) }
}

fn jobs_page(state: &RegionState, query: &str) -> JobsPage {
    with_presenter(state, |presenter| presenter.jobs_page(&JobsQuery::parse(query), OutputSize::Drawable))
}

#[test]
fn every_job_has_its_counts_its_use_and_whether_it_can_move() {
    let page = jobs_page(&measured(untidy_cluster()), "");
    let totals = page.namespaces.iter().map(|row| {
        let used = row.totals.used.as_ref().unwrap().memory.display_amount();
        format!("{}: {} jobs, {} running, {used} of {} MB", row.id, row.jobs, row.totals.running, row.totals.memory)
    });
    let csv = jobs_table(&page.jobs).to_csv().replace(['\r', '\u{feff}', '"'], "");
    insta::assert_snapshot!(format!("{}\n{}\n{csv}", page.answer, totals.format("\n")));
}

#[test]
fn a_crash_a_canary_and_a_constraint_on_the_node_show_in_the_row() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("crashing", 2, 100), &["a", "b"]);
    cluster.edit_alloc(&"crashing-1".into(), |alloc| alloc.task_failure = Some(crashed_task()));
    deploy(&mut cluster, service("deploying", 2, 100), &["a", "b", "b"]);
    cluster.edit_alloc(&"deploying-2".into(), |alloc| alloc.canary = true);
    let constraints = vec![Constraint::new("${node.unique.name}", "=", "a")];
    deploy(&mut cluster, Job { constraints, ..service("tied", 2, 100) }, &["a", "a"]);

    let [crashing, deploying, tied] = &jobs_page(&region_state(cluster), "sort=name").jobs[..] else { panic!() };
    assert_eq!((crashing.totals.running, &*crashing.problems), (1, "1 restarting"));
    assert_eq!((deploying.totals.running, &*deploying.problems), (2, "1 canary not promoted"));
    assert_eq!([crashing, tied].map(|row| row.movable.as_ref().unwrap().verdict.label()), ["not now", "no"]);
}

#[test]
fn jobs_are_filtered_and_sorted_with_unknown_values_last() {
    let state = measured(untidy_cluster());
    let listed = |query| jobs_page(&state, query).jobs.iter().map(|row| &row.key.job).join(" ");
    assert_eq!(listed("filter=WEB&sort=name"), "web-9 web-10");
    assert_eq!(listed("filter=portal"), "web-10");
    assert_eq!(listed("filter=service+-web+-stopped&namespace=default"), "db wiki");
    assert_eq!(listed("sort=-memory&limit=2"), "cache autoscaler");
    assert_eq!(listed("sort=used_memory"), "report web-10 wiki db web-9 cache autoscaler backup old");
    assert_eq!(jobs_page(&state, "namespace=none").answer.headline, "No job matches");
    assert!(jobs_page(&state, "sort=size").notes[0].starts_with("There is no column size; sort by one of name,"));
}

#[test]
fn a_large_cluster_is_measured_only_in_part_and_the_page_says_so() {
    let mut cluster = cluster([node("n")]);
    (1..=6).for_each(|n| deploy(&mut cluster, service(&format!("job-{n}"), 400, n), &["n"; 400]));
    let state = measured(cluster);
    let (page, probes) = with_presenter(&state, |presenter| {
        (presenter.jobs_page(&JobsQuery::parse("sort=-used_memory"), OutputSize::Drawable), presenter.probes())
    });
    assert_eq!(
        page.jobs.iter().take_while(|row| row.totals.used.is_some()).map(|row| &row.key.job).join(" "),
        "job-6 job-5"
    );
    assert_eq!((probes.len(), &page.namespaces[0].totals.used), (801, &None));
    assert_eq!(page.notes, ["Use is measured for the largest jobs, up to 1,000 allocations. Filter to see others."]);
}

#[test]
fn a_system_jobs_row_tells_exhausted_nodes_from_filtered_ones() {
    let mut cluster = eleven_of_twelve();
    cluster.put_node(Node { drivers: [].into(), ..node("node-100") });
    cluster.put_node(Node { drivers: [].into(), ..node("node-20") });
    cluster.put_node(node("node-30"));
    cluster.put_job(Job { stopped: true, ..system("retired", 1) });
    let Page::Coverage(page) = page_at(&region_state(cluster), "/coverage") else { panic!() };
    let lines = page.jobs.iter().flat_map(|row| &row.gaps).map(|gap| {
        let action = gap.remedy.as_ref().map(|remedy| remedy.link_label());
        format!("{}: {}{} +{}, {action:?}, {}", gap.kind.label(), gap.node, gap.reason, gap.others, gap.evaluable)
    });
    insta::assert_snapshot!(lines.format("\n"), @r#"
    exhausted: node-12 is 156 MB short of memory +0, Some("Review the move"), false
    filtered: node-20: no docker driver +1, None, false
    not running: node-30: fits now, not placed +0, None, true
    "#);
}

#[test]
fn a_parents_page_lists_the_allocations_of_its_launches_even_after_they_have_finished() {
    let mut cluster = untidy_cluster();
    deploy(&mut cluster, Job { kind: JobKind::Batch, ..service("default/reports/dispatch-1", 1, 50) }, &["node-06"]);
    let end = |cluster: &mut Cluster, launch: &str, status, create_index| {
        let key = JobKey::new("default", launch);
        let id = cluster.allocs_of(&key).next().unwrap().id.clone();
        cluster.edit_alloc(&id, |alloc| (alloc.status, alloc.create_index) = (status, create_index));
        cluster.jobs.remove(&key);
    };
    let shown = |cluster: &Cluster| {
        let Page::Allocations(page) = page_at(&region_state(cluster.clone()), "/jobs/default/report") else { panic!() };
        format!("{}: {}", page.answer.headline, page.allocations.iter().map(|row| &row.block.status).join(", "))
    };
    end(&mut cluster, "report/dispatch-1", AllocStatus::Complete, 100);
    assert_eq!(shown(&cluster), "report has 1 allocation now: running, complete");
    end(&mut cluster, "report/dispatch-2", AllocStatus::Failed, 101);
    assert_eq!(shown(&cluster), "report failed in its newest launch: failed, complete");
}

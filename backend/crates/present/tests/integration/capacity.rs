//! Tests the what-if's questions about capacity: a lost zone, more nodes, and a job that is not registered.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::{Cluster, Job, Node, PendingEvaluation};
use plimsoll_present::ReasonDetail;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::api::{DrainReport, Headline};
use plimsoll_shared::query_string;

use crate::{page_at, with_presenter};

fn what_if(cluster: &Cluster, query: &str) -> Result<DrainReport, Headline> {
    with_presenter(&region_state(cluster.clone()), |presenter| presenter.drain_report(&query_string::parse(query)))
}

#[test]
fn each_zone_is_offered_as_the_filter_that_chooses_its_nodes() {
    let in_datacenter = |name: &str, datacenter: &str| Node { datacenter: datacenter.to_owned(), ..node(name) };
    let mut cluster = cluster([in_datacenter("a", "eu 1"), in_datacenter("b", "eu 1"), in_datacenter("c", "eu-2")]);
    deploy(&mut cluster, service("web", 2, 3_000), &["a", "b"]);
    let Page::Drain(page) = page_at(&region_state(cluster.clone()), "/what-if") else { panic!("another page") };
    let answers = page.zones.iter().map(|filter| what_if(&cluster, &format!("where={filter}")).unwrap());
    let answers = answers.map(|report| (report.nodes.join(" "), report.fits)).collect_vec();
    assert_eq!(answers, [("a b".to_owned(), Some(false)), ("c".to_owned(), Some(true))]);
}

#[test]
fn added_nodes_run_the_system_jobs_before_anything_that_is_blocked_or_drained() {
    let mut cluster = cluster([node("a")]);
    let web = service("web", 5, 1_900);
    let blocked = PendingEvaluation { id: "e".to_owned(), key: web.key.clone(), blocked: true };
    cluster.evaluations.put(blocked);
    deploy(&mut cluster, system("agent", 400), &["a"]);
    deploy(&mut cluster, web, &["a"]);
    let queries = ["like=a", "like=a&add=4", "like=a&drain=a", "add=2", "like=a&add=0", "like=nope"];
    let answer = |query| {
        what_if(&cluster, query)
            .map_or_else(|why| why.to_string(), |report| format!("{:?} {}", report.fits, report.answer))
    };
    insta::assert_snapshot!(queries.map(|query| format!("{query}: {}", answer(query))).join("\n"));
}

#[test]
fn a_job_file_is_placed_in_the_place_of_the_job_that_it_would_replace() {
    let answer = |(job, query): (Job, &str)| {
        let state = region_state(eleven_of_twelve());
        let report = with_presenter(&state, |presenter| {
            presenter.job_file_report(job, &query_string::parse(query), ReasonDetail::Decisive)
        });
        report.map_or_else(
            |why| why.to_string(),
            |report| format!("{:?} {} {:?}", report.fits, report.fit.answer, report.warnings),
        )
    };
    let cases = [
        (service("new", 11, 3_000), ""),
        (service("new", 12, 3_000), ""),
        (service("new", 12, 3_000), "like=node-01"),
        (service("new", 11, 3_000), "drain=node-01"),
        (service("shop/cache", 12, 3_000), ""),
        (system("small", 100), ""),
        (system("large", 200), ""),
        (service("new", 0, 100), ""),
        (service("new", usize::MAX, 100), ""),
    ];
    insta::assert_snapshot!(cases.map(answer).join("\n"));
}

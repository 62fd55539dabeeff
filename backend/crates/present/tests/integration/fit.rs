//! Tests the report on where a blocked service, or a group that does not exist yet, would fit.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Cluster, Node, PendingEvaluation};
use plimsoll_present::ReasonDetail;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::{FitReport, FitStatus, Headline};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::FitQuery;

use crate::with_presenter;

fn mixed_cluster() -> Cluster {
    let mut cluster = cluster([
        node("far"),
        node("near"),
        Node { drivers: [].into(), max_allocs: Some(2), ..node("bare") },
        Node { eligible: false, ..node("closed") },
        Node { pool: "gpu".into(), ..node("apart") },
    ]);
    deploy(&mut cluster, service("big", 1, 3000), &["far"]);
    deploy(&mut cluster, service("small", 1, 1100), &["near"]);
    cluster
}

fn fit_report(query: &str) -> Result<FitReport, Headline> {
    with_presenter(&region_state(mixed_cluster()), |presenter| {
        presenter.what_if_fit(&FitQuery::parse(query), ReasonDetail::Decisive)
    })
}

#[test]
fn a_blocked_job_names_the_node_that_comes_closest() {
    let mut cluster = mixed_cluster();
    let key = JobKey::new("default", "web");
    cluster.put_job(service("web", 2, 3000));
    cluster.evaluations.put(PendingEvaluation { id: "e".into(), key: key.clone(), blocked: true });
    let (report, blocked) = with_presenter(&region_state(cluster), |presenter| {
        (presenter.job_fit(&key, ReasonDetail::Decisive).unwrap(), presenter.blocked_jobs())
    });
    assert_eq!(blocked.iter().map(|job| (&job.key, job.unplaced)).collect_vec(), [(&key, 2)]);
    assert_eq!(report.answer.headline, "web is blocked: 2 allocations are not placed");
    let lead = "No node can run another allocation of web. closed has the capacity, but is ineligible. Closest: near is 4 MB short";
    assert!(report.answer.detail.starts_with(lead), "{}", report.answer.detail);
    let statuses =
        [FitStatus::Exhausted, FitStatus::Exhausted, FitStatus::Filtered, FitStatus::Unavailable, FitStatus::Excluded];
    let ranked = report.groups[0].nodes.iter().map(|node| (&*node.name, node.outlook));
    itertools::assert_equal(ranked, ["near", "far", "bare", "closed", "apart"].into_iter().zip(statuses));
}

#[test]
fn allocations_that_fit_are_counted_by_each_nodes_scarcest_resource() {
    let count = |query| {
        let fit = fit_report(query).unwrap().groups.remove(0);
        (
            fit.allocs_that_fit.unwrap(),
            fit.nodes_with(FitStatus::Fits)
                .map(|node| format!("{} {}", node.name, node.allocs_that_fit.unwrap()))
                .join(", "),
        )
    };
    assert_eq!(count("memory=548"), (9, "near 5, bare 2, far 2".into()));
    assert_eq!(count("memory=549&driver=docker"), (6, "near 5, far 1".into()));
    assert_eq!(count("memory=549&driver=docker+&pool=default+"), count("memory=549&driver=docker"));
    assert_eq!(count("cpu=2,000+MHz&pool=gpu"), (2, "apart 2".into()));
    assert_eq!(count("datacenter=dc2,eu-*"), (0, String::new()));
}

#[test]
fn an_invalid_amount_is_refused_with_the_expected_format() {
    for input in ["0", "-1", "1.5", "2,5", "4GB", "99999999999999999999"] {
        let Headline { headline, detail, .. } = fit_report(&format!("memory={input}")).unwrap_err();
        assert_eq!(headline, format!("“{input}” is not an amount of memory"));
        assert_eq!(detail, "Give it as a whole number of MB above zero, such as 300.");
    }
}

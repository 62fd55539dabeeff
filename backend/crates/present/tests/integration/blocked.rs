//! Tests the report on where a blocked service, or a group that does not exist yet, would fit.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Cluster, Evaluation, Node};
use plimsoll_present::Detail;
use plimsoll_present::fixtures::situation;
use plimsoll_shared::api::{Answer, FitReport, Outlook};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::Wish;

use crate::present;

fn uneven() -> Cluster {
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

fn wish(query: &str) -> Result<FitReport, Answer> {
    present(&situation(uneven()), |it| it.wish_fit(&Wish::parse(query), Detail::Decisive))
}

#[test]
fn a_blocked_job_names_the_node_that_comes_closest() {
    let (mut cluster, key) = (uneven(), JobKey::new("default", "web"));
    cluster.put_job(service("web", 2, 3000));
    cluster.evaluations.insert("e".into(), Evaluation { id: "e".into(), key: key.clone(), blocked: true });
    let (report, blocked) =
        present(&situation(cluster), |it| (it.job_fit(&key, Detail::Decisive).unwrap(), it.blocked_jobs()));
    assert_eq!(blocked.iter().map(|job| (&job.key, job.unplaced)).collect_vec(), [(&key, 2)]);
    assert_eq!(report.answer.headline, "web is blocked: 2 copies are not placed");
    let lead = "No node can take one more copy of web. closed has the capacity, but is ineligible. Closest: near is 4 MB short";
    assert!(report.answer.detail.starts_with(lead), "{}", report.answer.detail);
    let outlooks = [Outlook::Exhausted, Outlook::Exhausted, Outlook::Filtered, Outlook::Unavailable, Outlook::Excluded];
    let ranked = report.groups[0].nodes.iter().map(|node| (&*node.name, node.outlook));
    itertools::assert_equal(ranked, ["near", "far", "bare", "closed", "apart"].into_iter().zip(outlooks));
}

#[test]
fn copies_are_counted_by_the_scarcest_resource_of_each_node() {
    let copies = |query| {
        let fit = wish(query).unwrap().groups.remove(0);
        (
            fit.copies.unwrap(),
            fit.with(Outlook::Fits).map(|node| format!("{} {}", node.name, node.copies.unwrap())).join(", "),
        )
    };
    assert_eq!(copies("memory=548"), (9, "near 5, bare 2, far 2".into()));
    assert_eq!(copies("memory=549&driver=docker"), (6, "near 5, far 1".into()));
    assert_eq!(copies("memory=549&driver=docker+&pool=default+"), copies("memory=549&driver=docker"));
    assert_eq!(copies("cpu=2,000+MHz&pool=gpu"), (2, "apart 2".into()));
    assert_eq!(copies("datacenter=dc2,eu-*"), (0, String::new()));
}

#[test]
fn an_amount_that_is_none_is_refused_with_the_form_that_it_should_have() {
    for typed in ["0", "-1", "1.5", "2,5", "4GB", "99999999999999999999"] {
        let Answer { headline, detail, .. } = wish(&format!("memory={typed}")).unwrap_err();
        assert_eq!(headline, format!("“{typed}” is not an amount of memory"));
        assert_eq!(detail, "Give it as a whole number of MB above zero, such as 300.");
    }
}

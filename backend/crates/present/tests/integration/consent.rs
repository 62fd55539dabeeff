//! Tests consent for a whole plan, by name and by a job's owner, and the one offer of a plan that is held back.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{ClusterHistory, cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::{MoveLimits, PlanOptions};
use plimsoll_present::fixtures::plan;
use plimsoll_shared::domain::{Consent, Method, Plan};

use crate::goals::{preview, with_spread_algorithm};
use crate::job_builders::with_group;
use crate::large_balance::{full_balance, large_cluster};
use crate::start_first::{edit_web, plan_for, validate, web_on};

const EVERY_RISK: &str = "accept=downtime,overlap,static_port,volume";

fn with_feature(job: Job, feature: GroupFeature) -> Job {
    with_group(job, |group| group.features = [feature].into())
}

/// Node `a` runs a database with a writable host path, and four other single-allocation services. Node `b` is empty.
fn database_among_services(edit: fn(&mut Job)) -> Cluster {
    let mut cluster = with_spread_algorithm(cluster(["a", "b"].map(node)));
    deploy(&mut cluster, with_feature(service("db", 1, 1024), GroupFeature::HostPath), &["a"]);
    for name in ["blog", "chat", "docs", "feed"] {
        let mut job = service(name, 1, 512);
        edit(&mut job);
        deploy(&mut cluster, job, &["a"]);
    }
    cluster
}

fn add_static_port(job: &mut Job) {
    let number = 7000 + u16::from(job.key.job.as_bytes()[0]);
    let port =
        Port { label: "http".into(), number: Some(number), host_network: "default".into(), ignore_collision: false };
    job.groups[0].network.ports.push(port);
}

pub fn moved_jobs(plan: &Plan) -> Vec<String> {
    plan.moves.iter().map(|planned| planned.key.to_string()).sorted().collect()
}

/// The plan's offer as text. It also checks that the offer's flags give a plan with the stated effect.
fn checked_offer(cluster: &Cluster, query: &str) -> String {
    let Some(offer) = plan_for(cluster, query).offer else { return "No offer".to_owned() };
    let flags = offer.flags.split(' ').tuples().map(|(flag, value)| format!("{}={value}", &flag[2..])).join("&");
    let offered = plan_for(cluster, &flags);
    assert_eq!((offered.moves.len(), offered.after, &offered.offer), (offer.moves, offer.after, &None));
    let risks = offered.moves.iter().flat_map(|planned| planned.consent.clone()).collect_vec();
    assert!(risks.iter().all(|risk| offer.accept.contains(risk) && risk.is_plan_wide()), "{risks:?}");
    assert_eq!(validate(cluster, &offered).len(), offer.moves);
    [offer.summary].into_iter().chain(offer.costs).chain([offer.flags]).join("\n  ")
}

#[test]
fn the_offer_asks_for_the_least_that_helps_and_its_flags_give_its_effect() {
    type Edit = fn(&mut Job);
    let cases: [(&str, Edit); 7] = [
        ("", |_| {}),
        ("method=start-first", |_| {}),
        ("", add_static_port),
        ("method=start-first&accept=overlap", add_static_port),
        ("", |job| job.groups[0].update = Some(Update { canary: 1, ..Update::default() })),
        ("", |job| job.stable = false),
        ("", |job| job.stable = &*job.key.job == "blog"),
    ];
    let offers = cases.map(|(query, edit)| checked_offer(&database_among_services(edit), query));
    insta::assert_snapshot!(offers.join("\n"));
}

#[test]
fn there_is_no_offer_if_nothing_that_a_whole_plan_can_accept_holds_it_back() {
    let with_data = database_among_services(|job| job.groups[0].features = [GroupFeature::DockerVolume].into());
    let with_devices = database_among_services(|job| job.groups[0].features = [GroupFeature::HostDevice].into());
    let cases = [
        (eleven_of_twelve(), ""),
        (eleven_of_twelve(), "max_moves=0"),
        (database_among_services(|_| {}), "accept=downtime"),
        (database_among_services(|_| {}), "goal=stacking"),
        (with_data, ""),
        (with_devices, ""),
    ];
    for (index, (cluster, query)) in cases.iter().enumerate() {
        assert_eq!(plan_for(cluster, query).offer, None, "case {index}");
    }
}

#[test]
fn start_first_is_offered_if_fences_hold_back_a_large_cluster() {
    let cluster = large_cluster(ClusterHistory::MixedSizes, 150, 0);
    let limits = MoveLimits { max_fence: 4, own_job: None };
    let fenced = plan(&cluster, &PlanOptions { limits: limits.clone(), ..full_balance(Method::StopFirst) }).unwrap();
    let offer = fenced.offer.unwrap();
    assert_eq!(offer.flags, "--method start-first");
    assert!(offer.after.outside_tolerance < fenced.after.outside_tolerance);
    let offered = plan(&cluster, &PlanOptions { limits, ..full_balance(offer.method) }).unwrap();
    assert_eq!((offered.moves.len(), offered.after), (offer.moves, offer.after));
}

#[test]
fn the_only_allocation_of_a_group_moves_with_the_method_that_has_consent() {
    let cluster = database_among_services(|_| {});
    let first = |query: &str| {
        plan_for(&cluster, query)
            .moves
            .first()
            .map(|planned| (planned.method, planned.consent.clone(), planned.stays_up))
    };
    let down = Some((Method::StopFirst, vec![Consent::Downtime], 0));
    let twice = Some((Method::StartFirst, vec![Consent::Overlap], 1));
    assert_eq!([first("accept=overlap"), first("method=start-first")], [None, None]);
    assert_eq!([first("accept=downtime"), first("method=start-first&accept=downtime")], [down.clone(), down]);
    for consent in ["accept=overlap", "accept=downtime,overlap", "allow=blog"] {
        assert_eq!(first(&format!("method=start-first&{consent}")), twice, "{consent}");
    }
}

#[test]
fn an_owner_accepts_only_the_risks_that_the_meta_names() {
    let accepting = |risks: &str| {
        let mut cluster = web_on(&["a", "a"]);
        edit_web(&mut cluster, |job| {
            job.groups[0].features = [GroupFeature::HostDevice].into();
            job.groups[0].meta = [("plimsoll.accept".into(), risks.into())].into();
        });
        let moves = plan_for(&cluster, EVERY_RISK).moves;
        moves.into_iter().map(|planned| (planned.consent, planned.accepted_by_owner)).collect_vec()
    };
    assert_eq!(accepting("downtime, static_port"), []);
    assert_eq!(accepting("downtime, device"), [(vec![], vec![Consent::Device])]);
}

#[test]
fn data_stays_behind_only_by_name_and_only_if_no_other_move_helps() {
    let cluster = database_among_services(|_| {});
    for query in
        [EVERY_RISK.to_owned(), format!("{EVERY_RISK}&allow=db"), format!("{EVERY_RISK}&allow=db&method=start-first")]
    {
        let plan = plan_for(&cluster, &query);
        assert_eq!((moved_jobs(&plan).len(), plan.after.outside_tolerance), (3, Some(0)), "{query}");
        let alternatives = plan.moves.iter().flat_map(|planned| &planned.alternatives).map(|other| other.label.clone());
        assert!(moved_jobs(&plan).into_iter().chain(alternatives).all(|name| !name.starts_with("db")), "{query}");
    }
    let only_choice = preview(&cluster, "allow=db");
    assert_eq!(moved_jobs(&only_choice.plan.unwrap()), ["db"]);
    assert!(only_choice.answer.detail.contains("The data of db would stay behind."), "{:?}", only_choice.answer);
}

#[test]
fn a_lower_goal_does_not_use_up_the_moves_before_a_gap_gets_its_last_resort() {
    let mut cluster = web_on(&["b"; 3]);
    deploy(&mut cluster, with_feature(service("db", 1, 2000), GroupFeature::HostPath), &["a"]);
    deploy(&mut cluster, with_feature(service("cache", 1, 2000), GroupFeature::StickyDisk), &["a"]);
    deploy(&mut cluster, system("agent", 256), &["b", "c", "d"]);
    let plan = plan_for(&cluster, "allow=db&max_moves=1");
    assert_eq!((moved_jobs(&plan), plan.after.covered), (vec!["db".to_owned()], 4));
}

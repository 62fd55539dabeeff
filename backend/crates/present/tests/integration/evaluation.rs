//! Tests of the preview of re-evaluating system jobs, and of the check before it is applied.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::{Cluster, Job, Node, SchedulerConfiguration, Visibility};
use plimsoll_engine::reevaluate::check;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::domain::{EffectKind, ReevaluationPreview, Scope};

use crate::with_presenter;

fn preview(cluster: &Cluster) -> Result<ReevaluationPreview, String> {
    with_presenter(&region_state(cluster.clone()), |presenter| presenter.evaluation(&Scope::default()))
        .map_err(|error| error.detail)
}

fn effects(cluster: &Cluster) -> Vec<(EffectKind, String)> {
    preview(cluster).unwrap().jobs.remove(0).effects.into_iter().map(|effect| (effect.kind, effect.node)).collect_vec()
}

/// A cluster with preemption enabled, in which `agent` is missing from node `a` and would fit there.
fn with_a_gap() -> Cluster {
    let mut cluster = cluster([node("a"), node("b")]);
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { system_jobs_preempt: true, ..SchedulerConfiguration::default() });
    deploy(&mut cluster, system("agent", 2000), &["b"]);
    cluster
}

fn add_low_priority_job(cluster: &mut Cluster, memory: i64) {
    deploy(cluster, Job { priority: 40, ..service("minor", 1, memory) }, &["a"]);
}

#[test]
fn the_preview_names_every_node_where_something_would_be_stopped() {
    let mut cluster = with_a_gap();
    assert_eq!(effects(&cluster), [(EffectKind::Starts, "a".into())]);

    add_low_priority_job(&mut cluster, 3000);
    cluster.put_node(Node { eligible: false, ..node("c") });
    cluster.put_node(Node { pool: "other".into(), ..node("d") });
    deploy(&mut cluster, system("agent", 2000), &["b", "c", "d"]);
    cluster.put_job(Job { version: 1, ..system("agent", 2000) });
    let kinds = [EffectKind::Preempts, EffectKind::Updates, EffectKind::StopsOutdated, EffectKind::StopsUnwanted];
    assert_eq!(effects(&cluster), kinds.into_iter().zip(["a", "b", "c", "d"].map(String::from)).collect_vec());
}

#[test]
fn two_jobs_that_fit_separately_may_preempt_together() {
    let mut cluster = with_a_gap();
    add_low_priority_job(&mut cluster, 2000);
    assert_eq!(effects(&cluster), [(EffectKind::Starts, "a".into())]);
    deploy(&mut cluster, system("other", 2000), &["b"]);
    assert_eq!(effects(&cluster), [(EffectKind::Preempts, "a".into())]);
}

#[test]
fn reevaluation_is_refused_if_it_would_stop_more_than_previewed() {
    let approved = preview(&with_a_gap()).unwrap();
    let after = |edit: fn(&mut Cluster)| {
        check(&approved, &Analysis::new(with_a_gap()).edit(edit))
            .map_or_else(|error| error.to_string(), |()| "fine".into())
    };
    let edits: [fn(&mut Cluster); 4] = [
        |cluster| cluster.put_node(node("new")),
        |cluster| add_low_priority_job(cluster, 3000),
        |cluster| cluster.put_job(Job { version: 1, ..system("agent", 2000) }),
        |cluster| Arc::make_mut(&mut cluster.region_info).visibility = Visibility::Partial,
    ];
    insta::assert_snapshot!(edits.map(after).join("\n"), @r"
    fine
    evaluating agent now may preempt lower-priority allocations on a, which the preview did not show; preview it again
    agent has changed or stopped since the preview; preview it again
    NOMAD_TOKEN can read only part of the cluster, so nodes may be fuller than they look
    ");
}

#[test]
fn reevaluation_is_not_offered_if_it_would_close_no_gap() {
    let mut cluster = with_a_gap();
    deploy(&mut cluster, service("equal", 1, 3000), &["a"]);
    assert_eq!(preview(&cluster).unwrap_err(), "No system job has a gap that an evaluation would close.");
}

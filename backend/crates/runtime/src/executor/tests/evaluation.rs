//! Tests of re-evaluating system jobs, which uses the same lock as runs.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_engine::reevaluate::preview_reevaluation;
use plimsoll_shared::domain::ReevaluationPreview;

use super::*;

/// The one-gap cluster with a second system job, and the preview of evaluating both jobs.
fn harness_and_preview() -> (Harness, ReevaluationPreview) {
    let mut cluster = eleven_of_twelve();
    let nodes = cluster.nodes.values().map(|node| node.name.clone()).collect_vec();
    deploy(&mut cluster, fixtures::system("tiny", 1), &nodes);
    let analysis = Analysis::new(cluster.clone());
    (
        Harness::new(cluster, false),
        preview_reevaluation(&analysis, &analysis.system_jobs().map(|(job, _)| job).collect_vec()),
    )
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_is_refused_while_a_run_is_under_way_or_has_crashed() {
    let (harness, preview) = harness_and_preview();
    let refusal = async || harness.executor.evaluate(preview.clone(), "me".into()).await.unwrap_err().to_string();
    let (id, run) = harness.executor.start(harness.plan.clone(), started_by("one")).await.unwrap();
    assert!(refusal().await.contains("started by one, holds the lock"));
    run.abort();
    sleep(3 * LOCK_TTL).await;
    assert!(refusal().await.starts_with(&format!("the run {id} is not over")));
    assert_eq!(harness.calls(&["evaluate_job"]), NONE);
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_that_fails_halfway_lists_the_evaluated_jobs_and_frees_the_lock() {
    let (harness, preview) = harness_and_preview();
    let mut calls = 0;
    harness.intercept(move |name, _, _| {
        calls += usize::from(name == "evaluate_job");
        (name == "evaluate_job" && calls == 2).then_some(Fault { takes_effect: false, error: Error::NotFound })
    });
    let failure = harness.executor.evaluate(preview.clone(), "me".into()).await.unwrap_err().to_string();
    assert_eq!(
        failure,
        "tiny may not have been evaluated: Nomad has no such object. Evaluated before that: autoscaler"
    );
    let evaluations = harness.executor.evaluate(preview, "me".into()).await.unwrap();
    assert_eq!(evaluations.iter().map(|evaluation| &evaluation.status).collect_vec(), ["complete"; 2]);
}

//! Tests the explanation of why Nomad placed an allocation on its node.

use std::sync::Arc;

use plimsoll_cluster::fixtures::eleven_of_twelve;
use plimsoll_cluster::usage::readings::{AllocMetrics, NodeScore, Probe, Sample};
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::AllocPage;
use plimsoll_shared::domain::Score;

type ScoredNode<'a> = (&'a str, Option<f64>, &'a [(&'a str, f64)]);

fn page(alloc: &str, exhausted: usize, nodes: &[ScoredNode]) -> AllocPage {
    let node = |(node, score, parts): &ScoredNode| NodeScore {
        node: (*node).into(),
        score: Score(*score),
        parts: parts.iter().map(|(name, score)| (name.to_string(), Score(Some(*score)))).collect(),
    };
    let metrics = AllocMetrics {
        evaluated: nodes.len() + exhausted,
        filtered: 0,
        exhausted,
        nodes: nodes.iter().map(node).collect(),
    };
    let mut state = region_state(eleven_of_twelve());
    state.readings.insert(Probe::Scores(alloc.into()), Sample::Scores(Arc::new(metrics)));
    crate::with_presenter(&state, |presenter| presenter.alloc_page(&alloc.into())).unwrap()
}

#[test]
fn the_explanation_claims_only_what_the_scores_show() {
    let chosen: ScoredNode = ("node-12", Some(0.6), &[("binpack", 0.6)]);
    let crowded: ScoredNode = ("node-01", Some(0.1), &[("binpack", 0.7), ("job-anti-affinity", -0.5)]);
    let pages = [
        page("cache-0", 0, &[chosen, crowded]),
        page("cache-0", 0, &[chosen, ("node-02", Some(0.6), &[])]),
        page("cache-0", 0, &[chosen, ("node-02", Some(0.5999), &[])]),
        page("cache-0", 0, &[("node-02", Some(0.9), &[]), chosen]),
        page("cache-0", 0, &[("node-12", None, &[]), crowded]),
        page("cache-0", 3, &[chosen]),
        page("cache-0", 0, &[]),
        page("autoscaler-0", 0, &[("node-01", Some(0.2), &[])]),
    ];
    insta::assert_snapshot!(pages.map(|page| page.answer.detail).join("\n"));
}

#[test]
fn the_chart_has_each_nonzero_score_part_and_its_json_is_valid() {
    let parts = [("binpack", 0.5), ("from-the-future", 0.25), ("node-affinity", 0.0)];
    let decision =
        page("cache-0", 2, &[("node-12", None, &parts), ("deadbeef-gone", Some(-0.5), &[])]).decision.unwrap();
    assert!(
        decision.funnel.ends_with("It evaluated 4 nodes: 2 had too little capacity and 2 were scored."),
        "{}",
        decision.funnel
    );
    assert_eq!(decision.parts.iter().map(|part| &part.label).collect::<Vec<_>>(), ["Fit", "from-the-future"]);
    assert_eq!(decision.candidates[0].score.to_string(), "not a finite score");
    insta::assert_snapshot!(serde_json::to_string(&decision.candidates).unwrap(), @r#"[{"node":"node-12","chosen":true,"score":null,"parts":[0.5,0.25]},{"node":"deadbeef","chosen":false,"score":-0.5,"parts":[0.0,0.0]}]"#);
}

//! Decodes an allocation's placement scores. The rest of the response is skipped, because it contains the full job.

use std::sync::Arc;

use plimsoll_cluster::usage::readings::{AllocMetrics, NodeScore, Sample};
use plimsoll_shared::domain::Score;

use super::{List, Map, Nullable, wire};

wire! {
    pub struct WireScores {
        metrics: Nullable<Metrics>,
    }
    struct Metrics {
        nodes_evaluated: usize,
        nodes_filtered: usize,
        nodes_exhausted: usize,
        score_meta_data: List<WireScore>,
    }
    struct WireScore {
        #[serde(rename = "NodeID")]
        node_id: String,
        norm_score: Score,
        scores: Map<Score>,
    }
}

impl From<WireScores> for Sample {
    fn from(WireScores { metrics: Nullable(metrics) }: WireScores) -> Self {
        let node =
            |wire: WireScore| NodeScore { node: (&wire.node_id).into(), score: wire.norm_score, parts: wire.scores.0 };
        Self::Scores(Arc::new(AllocMetrics {
            evaluated: metrics.nodes_evaluated,
            filtered: metrics.nodes_filtered,
            exhausted: metrics.nodes_exhausted,
            nodes: metrics.score_meta_data.0.into_iter().map(node).collect(),
        }))
    }
}

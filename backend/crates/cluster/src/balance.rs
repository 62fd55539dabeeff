//! Measures how unevenly the nodes of each node pool are loaded.

use std::collections::BTreeMap;

use plimsoll_shared::domain::Gauge;

use crate::analysis::Analysis;
use crate::model::Resources;

/// Returns the imbalance of one resource in each pool, from 0 to 1: the largest difference between a node's allocated
/// share and the pool's mean share. Only eligible and fenced nodes count.
pub fn imbalance(analysis: &Analysis, resource: fn(Resources) -> i64) -> BTreeMap<&str, f64> {
    let cluster = analysis.cluster();
    let mut pools = BTreeMap::<_, Vec<f64>>::new();
    for node in cluster.nodes.values().filter(|node| cluster.scheduling_status(node).is_schedulable()) {
        let gauge = Gauge { used: resource(analysis.load(&node.id).allocated()), of: resource(node.allocatable()) };
        pools.entry(node.pool.as_str()).or_default().extend(gauge.share());
    }
    let max_deviation = |shares: Vec<f64>| {
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        shares.iter().map(|share| (share - mean).abs()).fold(0.0, f64::max)
    };
    pools.into_iter().map(|(pool, shares)| (pool, max_deviation(shares))).collect()
}

/// Returns the imbalance of each pool in CPU or in memory, whichever is larger.
pub fn imbalance_by_pool(analysis: &Analysis) -> BTreeMap<&str, f64> {
    let cpu = imbalance(analysis, |size| size.cpu);
    let memory = imbalance(analysis, |size| size.memory);
    cpu.into_iter().zip(memory.into_values()).map(|((pool, cpu), memory)| (pool, cpu.max(memory))).collect()
}

//! Which nodes a plan's scope selects.

use plimsoll_shared::domain::Scope;

use super::{Algorithm, Cluster, Node};

impl Node {
    /// Whether the node has the scope's pool, datacenter and class.
    pub fn is_in(&self, scope: &Scope) -> bool {
        [(&scope.pool, &self.pool), (&scope.datacenter, &self.datacenter), (&scope.class, &self.class)]
            .into_iter()
            .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == actual))
    }
}

impl Cluster {
    /// Returns the scheduler algorithm of the nodes in a scope. If their pools use different algorithms, this returns
    /// `binpack`, because uneven load is then intended in at least one pool.
    pub fn algorithm_in(&self, scope: &Scope) -> Option<Algorithm> {
        let nodes = self.nodes.values().filter(|node| node.is_in(scope));
        let algorithms = nodes.map(|node| self.region_info.algorithm_in(&node.pool));
        let common = algorithms.reduce(|one, other| if one == other { one } else { Some(Algorithm::Binpack) });
        common.unwrap_or(self.region_info.scheduler.map(|scheduler| scheduler.algorithm))
    }
}

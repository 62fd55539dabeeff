use serde::{Deserialize, Serialize};

use crate::names::JobKey;

/// What a question is about. An unset field matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "engine", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Scope {
    pub pool: Option<String>,
    pub datacenter: Option<String>,
    pub class: Option<String>,
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub node: Option<String>,
}

impl Scope {
    pub fn job(key: &JobKey) -> Self {
        Self { namespace: Some(key.namespace.to_string()), job: Some(key.job.to_string()), ..Self::default() }
    }

    pub fn pool(name: &str) -> Self {
        Self { pool: Some(name.to_owned()), ..Self::default() }
    }

    pub fn gap(job: &JobKey, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..Self::job(job) }
    }

    pub fn has_job(&self, key: &JobKey) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == "*" || wanted == &*key.namespace)
            && self.job.as_deref().is_none_or(|wanted| key.qualifies(&key.job, wanted))
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.node.as_deref().is_none_or(|wanted| wanted == name)
    }

    /// The one in effect on its nodes. Where their pools differ it is binpack, since one of them asks for uneven load.
    #[cfg(feature = "engine")]
    pub fn algorithm(&self, cluster: &crate::model::Cluster) -> Option<crate::model::Algorithm> {
        let nodes = cluster.nodes.values().filter(|node| self.spans(node));
        let each = nodes.map(|node| cluster.facts.algorithm_in(&node.pool));
        let shared = each.reduce(|one, other| if one == other { one } else { Some(crate::model::Algorithm::Binpack) });
        shared.unwrap_or(cluster.facts.scheduler.map(|scheduler| scheduler.algorithm))
    }

    /// Whether a node is in the pool, the datacenter and the class.
    #[cfg(feature = "engine")]
    pub fn spans(&self, node: &crate::model::Node) -> bool {
        [(&self.pool, &node.pool), (&self.datacenter, &node.datacenter), (&self.class, &node.class)]
            .into_iter()
            .all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == actual))
    }
}

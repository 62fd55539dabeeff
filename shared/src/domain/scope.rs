//! The part of a cluster that a plan or a check is limited to.

use serde::{Deserialize, Serialize};

use crate::ids::JobKey;

/// Limits a request to some nodes and jobs. A field that is not set matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

    /// The scope of one system job on one node.
    pub fn gap(job: &JobKey, node: &str) -> Self {
        Self { node: Some(node.to_owned()), ..Self::job(job) }
    }

    pub fn includes_job(&self, key: &JobKey) -> bool {
        self.namespace.as_deref().is_none_or(|wanted| wanted == "*" || wanted == &*key.namespace)
            && self.job.as_deref().is_none_or(|wanted| key.matches_name(&key.job, wanted))
    }

    pub fn includes_node_name(&self, name: &str) -> bool {
        self.node.as_deref().is_none_or(|wanted| wanted == name)
    }
}

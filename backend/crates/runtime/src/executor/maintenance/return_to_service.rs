//! Makes a drained node eligible again, for a rolling maintenance or for an operator.

use std::sync::Arc;

use plimsoll_engine::maintenance::check_return;
use plimsoll_shared::domain::NamedNode;

use super::{LOCK_TIMEOUT, MaintenanceError};
use crate::executor::{Audit, Executor};

impl Executor {
    /// Cancels any drain of the node, and makes it eligible. This completes even if the caller is cancelled.
    pub async fn return_to_service(self: &Arc<Self>, name: String, by: String) -> Result<NamedNode, MaintenanceError> {
        let this = self.clone();
        self.detached(async move {
            let audit = this.audit(&by);
            let work = async {
                let (analysis, maintenances) =
                    tokio::try_join!(this.read_with_fences(), this.unfinished_maintenances())?;
                let node = check_return(&analysis, &name, maintenances.iter())?;
                let named = NamedNode { id: node.id.clone(), name: node.name.clone() };
                if node.draining {
                    audit.write("cancel_drain", object(&named), this.api.cancel_drain(&node.id)).await?;
                }
                this.make_eligible(&named, &audit).await?;
                Ok(named)
            };
            this.with_lock(&format!("a return to service, asked for by {by},"), &audit, LOCK_TIMEOUT, work).await
        })
        .await
    }

    pub(super) async fn make_eligible(&self, node: &NamedNode, audit: &Audit) -> Result<(), MaintenanceError> {
        let written = audit.write("make_eligible", object(node), self.api.make_eligible(&node.id)).await;
        let cluster = self.api.read_cluster().await?;
        if !cluster.nodes.get(&node.id).is_some_and(|node| node.eligible) {
            written?;
            return Err(MaintenanceError::StillIneligible(node.name.clone()));
        }
        if cluster.region_info.skips_node_evaluations() {
            let analysis = self.analyse(cluster);
            for job in analysis.gaps_on(&node.id).map(|(job, _)| &job.key).collect::<Vec<_>>() {
                audit.write("evaluate", job, self.api.evaluate_job(job)).await?;
            }
        }
        Ok(())
    }
}

/// How the audit log names a node.
pub(super) fn object(NamedNode { id, name }: &NamedNode) -> String {
    format!("{name} {id}")
}

//! The requests that change nodes, allocations and jobs. The other writes are in `pin`, `scheduler` and
//! `variables`, which `sign_outs` and `notifications` use.

use plimsoll_cluster::model::DrainMark;
use plimsoll_shared::ids::{AllocId, JobKey, NodeId};
use plimsoll_shared::text::url_encode;
use serde_json::{Value, json};

use crate::reads::READ_JOB;
use crate::wire::wire;
use crate::{Client, Result};

const NODE_WRITE: &str = "node write";
const EVALUATE_JOB: &str = "evaluate-job (before Nomad 1.11.2, submit-job)";

wire! {
    struct WriteResponse {
        index: u64,
        #[serde(rename = "EvalID")]
        eval_id: String,
    }
    struct WireEvaluationStatus {
        status: String,
    }
}

impl Client {
    /// Returns the Raft index of the write, or zero if the node already had that eligibility.
    pub async fn set_eligible(&self, node: &NodeId, eligible: bool) -> Result<u64> {
        let body = json!({"Eligibility": if eligible { "eligible" } else { "ineligible" }});
        let request = self.put(&format!("node/{}/eligibility", url_encode(node.as_str())), NODE_WRITE, &body);
        Ok(request.read::<WriteResponse>().await?.index)
    }

    /// Starts or updates a drain. It has no deadline, so Nomad never stops anything by force unless `force` says so.
    pub async fn drain(&self, node: &NodeId, mark: &DrainMark, force: bool) -> Result<()> {
        let deadline = if force { -1 } else { 0 };
        self.update_drain(node, &json!({"DrainSpec": {"Deadline": deadline}, "Meta": mark.to_meta()})).await
    }

    /// Ends a drain, and leaves the node ineligible.
    pub async fn cancel_drain(&self, node: &NodeId) -> Result<()> {
        self.update_drain(node, &json!({"DrainSpec": null, "MarkEligible": false})).await
    }

    async fn update_drain(&self, node: &NodeId, body: &Value) -> Result<()> {
        self.put(&format!("node/{}/drain", url_encode(node.as_str())), NODE_WRITE, body).send().await.map(drop)
    }

    /// Returns the Raft index of the write.
    pub async fn stop_alloc(&self, job: &JobKey, alloc: &AllocId) -> Result<u64> {
        let request =
            self.put(&format!("allocation/{}/stop", url_encode(alloc.as_str())), "alloc-lifecycle", &json!({}));
        Ok(request.with_param("namespace", &job.namespace).read::<WriteResponse>().await?.index)
    }

    pub async fn evaluate_node(&self, node: &NodeId) -> Result<()> {
        self.put(&format!("node/{}/evaluate", url_encode(node.as_str())), NODE_WRITE, &json!({})).send().await.map(drop)
    }

    /// Returns the ID of the evaluation.
    pub async fn evaluate_job(&self, job: &JobKey) -> Result<String> {
        let request =
            self.put(&format!("job/{}/evaluate", url_encode(&job.job)), EVALUATE_JOB, &json!({"JobID": job.job}));
        Ok(request.with_param("namespace", &job.namespace).read::<WriteResponse>().await?.eval_id)
    }

    pub async fn evaluation_status(&self, job: &JobKey, eval_id: &str) -> Result<String> {
        let request = self.get(&format!("evaluation/{}", url_encode(eval_id)), READ_JOB);
        Ok(request.with_param("namespace", &job.namespace).read::<WireEvaluationStatus>().await?.status)
    }
}

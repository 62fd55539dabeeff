//! Makes the writes that set and lift a fence. A node is made eligible again only if its events show that the run's
//! own write is what keeps it ineligible.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use futures::{StreamExt, stream};
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{FenceWrite, FencedNode, MAX_AUTO_LIFT_AGE, fence_age};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::run::{LiftOutcome, Observation, Run};
use plimsoll_nomad::{Error, MAX_CONCURRENT_REQUESTS};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

use super::{Audit, ClusterApi};
use crate::clock::Clock;
use crate::tasks::blocking;

pub struct FenceWriter<'a> {
    pub api: &'a dyn ClusterApi,
    pub audit: &'a Audit,
    pub clock: Clock,
    pub nodes: &'a [FencedNode],
    pub decisions: &'a OldFenceDecisions,
    pub harmful: &'a HarmfulLifts,
}

/// A node that has been fenced for so long that only an operator may decide to lift the fence.
#[derive(Clone, Debug)]
pub struct OldFence {
    pub node: NodeId,
    pub name: String,
    pub age: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum OldFenceDecision {
    Lift,
    KeepIneligible,
}

pub type OldFenceDecisions = BTreeMap<NodeId, OldFenceDecision>;

/// The nodes that must stay fenced, each with the side effect that making it eligible would have.
pub type HarmfulLifts = BTreeMap<NodeId, SideEffect>;

/// The result of trying to lift the fence from one node, before it is read back.
enum LiftAttempt {
    NotNeeded(LiftOutcome),
    ReadFailed(Error),
    Written(Option<Error>),
}

impl FenceWriter<'_> {
    /// Makes the nodes ineligible. After the first failure, no further node is changed.
    pub async fn set(&self) -> Observation {
        let began = self.clock.now();
        let error = OnceLock::new();
        let writes = join_limited(self.nodes.iter().map(|fenced| self.set_one(fenced, &error)).collect()).await;
        Observation::Fenced { writes, error: error.into_inner(), began }
    }

    async fn set_one(&self, fenced: &FencedNode, error: &OnceLock<String>) -> FenceWrite {
        if error.get().is_some() {
            return FenceWrite::NotOurs;
        }
        let (fence_write, unanswered) = match self.write("fence", fenced, false).await {
            Ok(0) => return FenceWrite::NotOurs,
            // To keep the fence short, read back only the source now. The others are read before they are lifted.
            Ok(index) if self.nodes.first() != Some(fenced) => return FenceWrite::Set(index),
            Ok(index) => (FenceWrite::Set(index), None),
            Err(refusal) if refusal.is_certainly_not_applied() => {
                _ = error.set(refusal.to_string());
                return FenceWrite::NotOurs;
            }
            Err(unanswered) => (fenced.write, Some(unanswered.to_string())),
        };
        match self.api.node(&fenced.node).await {
            Ok(Some(node)) if fence_write.is_in_effect_on(&node) => {}
            Ok(_) => {
                _ = error.set(unanswered.unwrap_or_else(|| format!("somebody else has just changed {}", fenced.name)));
            }
            Err(read_error) => _ = error.set(read_error.to_string()),
        }
        fence_write
    }

    /// Makes the nodes eligible again. The source goes first, so that the system job waiting for its capacity is
    /// evaluated before any other. The results are read back only after all the writes.
    pub async fn lift(&self) -> Observation {
        let (source, others) = self.nodes.split_at(self.nodes.len().min(1));
        let mut attempts = Vec::new();
        for nodes in [source, others] {
            attempts.extend(join_limited(nodes.iter().map(|fenced| self.lift_one(fenced)).collect()).await);
        }
        let ended = self.clock.now();
        let results = self.nodes.iter().zip(attempts).map(|(fenced, attempt)| self.read_back(fenced, attempt));
        Observation::Lifted { results: join_limited(results.collect()).await, ended }
    }

    async fn lift_one(&self, fenced: &FencedNode) -> LiftAttempt {
        match self.outcome_without_write(fenced).await {
            Ok(None) => LiftAttempt::Written(self.write("lift", fenced, true).await.err()),
            Ok(Some(outcome)) => LiftAttempt::NotNeeded(outcome),
            Err(_) if fenced.write == FenceWrite::NotOurs => LiftAttempt::NotNeeded(LiftOutcome::Eligible),
            Err(error) => LiftAttempt::ReadFailed(error),
        }
    }

    async fn read_back(&self, fenced: &FencedNode, attempt: LiftAttempt) -> Result<LiftOutcome, String> {
        let failure = match attempt {
            LiftAttempt::NotNeeded(outcome) => return Ok(outcome),
            LiftAttempt::ReadFailed(error) => return Err(error.to_string()),
            LiftAttempt::Written(failure) => failure,
        };
        match (self.outcome_without_write(fenced).await, failure) {
            (Ok(Some(outcome)), _) => Ok(outcome),
            (_, Some(error)) | (Err(error), _) => Err(error.to_string()),
            (Ok(None), None) => Err("it is still ineligible".to_owned()),
        }
    }

    /// Reads a node and returns its final outcome, or `None` if it is still fenced by the run and should be lifted.
    async fn outcome_without_write(&self, fenced: &FencedNode) -> Result<Option<LiftOutcome>, Error> {
        Ok(match self.api.node(&fenced.node).await? {
            Some(node) if fenced.write.is_in_effect_on(&node) => match self.decisions.get(&fenced.node) {
                Some(OldFenceDecision::KeepIneligible) => Some(LiftOutcome::KeptIneligible),
                _ if self.harmful.contains_key(&fenced.node) => Some(LiftOutcome::Harmful),
                Some(OldFenceDecision::Lift) => None,
                None => (fence_age(&node, self.clock.now()) >= MAX_AUTO_LIFT_AGE).then_some(LiftOutcome::TooOld),
            },
            Some(node) if !node.eligible => Some(LiftOutcome::NotOurs),
            _ => Some(LiftOutcome::Eligible),
        })
    }

    async fn write(&self, write: &str, fenced: &FencedNode, eligible: bool) -> Result<u64, Error> {
        let object = format!("{} {}", fenced.name, fenced.node);
        self.audit.write(write, object, self.api.set_eligible(&fenced.node, eligible)).await
    }
}

/// Runs calls with limited concurrency, and returns their results in order. `buffered` is not used, because one slow
/// call would stop it from starting further calls.
async fn join_limited<T>(calls: Vec<impl Future<Output = T>>) -> Vec<T> {
    let numbered: Vec<_> =
        calls.into_iter().enumerate().map(|(index, call)| async move { (index, call.await) }).collect();
    let results: BTreeMap<_, _> = stream::iter(numbered).buffer_unordered(MAX_CONCURRENT_REQUESTS).collect().await;
    results.into_values().collect()
}

/// Whether an unanswered fence write has taken effect after its run ended.
pub async fn has_late_fence_write(api: &dyn ClusterApi, run: &Run) -> Result<bool, Error> {
    for fenced in run.fence.iter().filter(|fenced| matches!(fenced.write, FenceWrite::Intended(_))) {
        if api.node(&fenced.node).await?.is_some_and(|node| fenced.write.is_in_effect_on(&node)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The nodes that a finished run has left fenced for at least [`MAX_AUTO_LIFT_AGE`].
pub async fn old_fences(api: &dyn ClusterApi, run: &Run, now: Timestamp) -> Result<Vec<OldFence>, Error> {
    let mut found = Vec::new();
    for FencedNode { node, name, write, .. } in run.nodes_left_fenced() {
        let current = api.node(node).await?.filter(|node| write.is_in_effect_on(node));
        if let Some(age) = current.map(|node| fence_age(&node, now))
            && age >= MAX_AUTO_LIFT_AGE
        {
            found.push(OldFence { node: node.clone(), name: name.clone(), age });
        }
    }
    Ok(found)
}

/// Finds the fenced nodes that are no longer safe to make eligible: a job may have failed since the crashed run last
/// checked. If the cluster cannot be read, this returns none, and the fence is lifted.
pub async fn harmful_lifts(api: &dyn ClusterApi, run: &Run) -> HarmfulLifts {
    let still_fenced: Vec<_> =
        run.fence.iter().filter(|fenced| !fenced.lifted && fenced.write != FenceWrite::NotOurs).collect();
    if still_fenced.is_empty() {
        return HarmfulLifts::new();
    }
    let Ok(cluster) = api.read_cluster().await else { return HarmfulLifts::new() };
    blocking(|| {
        let analysis = Analysis::new(cluster);
        let harm = |fenced: &&FencedNode| {
            let node = analysis.cluster().nodes.get(&fenced.node).filter(|node| fenced.write.is_in_effect_on(node))?;
            Some((fenced.node.clone(), SideEffect::of_node(&analysis, node)?))
        };
        still_fenced.iter().filter_map(harm).collect()
    })
}

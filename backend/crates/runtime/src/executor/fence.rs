//! Makes the writes that set and lift a fence. A node is made eligible again only if its events show that the run's
//! own write is what keeps it ineligible.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use futures::{StreamExt, stream};
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Mark, OLD_FENCE, Post, fence_age};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::run::{Lifted, Observation, Run};
use plimsoll_nomad::{CONCURRENCY, Error};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;

use super::{Audit, Control};
use crate::clock::Clock;
use crate::tasks::blocking;

pub struct Fence<'a> {
    pub control: &'a dyn Control,
    pub audit: &'a Audit,
    pub clock: Clock,
    pub posts: &'a [Post],
    pub decisions: &'a Decisions,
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
pub enum Decision {
    Lift,
    KeepIneligible,
}

pub type Decisions = BTreeMap<NodeId, Decision>;

/// The nodes that must stay fenced, each with the side effect that making it eligible would have.
pub type HarmfulLifts = BTreeMap<NodeId, SideEffect>;

/// The result of trying to lift the fence from one node, before it is read back.
enum Attempt {
    Needless(Lifted),
    Unread(Error),
    Written(Option<Error>),
}

impl Fence<'_> {
    /// Makes the nodes ineligible. After the first failure, no further node is changed.
    pub async fn raise(&self) -> Observation {
        let (began, error) = (self.clock.now(), OnceLock::new());
        let marks = in_lanes(self.posts.iter().map(|post| self.raise_one(post, &error)).collect()).await;
        Observation::Fenced { marks, error: error.into_inner(), began }
    }

    async fn raise_one(&self, post: &Post, error: &OnceLock<String>) -> Mark {
        if error.get().is_some() {
            return Mark::NotOurs;
        }
        let (mark, lost) = match self.write("fence", post, false).await {
            Ok(0) => return Mark::NotOurs,
            // To keep the fence short, read back only the source now. The others are read before they are lifted.
            Ok(index) if self.posts.first() != Some(post) => return Mark::Set(index),
            Ok(index) => (Mark::Set(index), None),
            Err(refusal) if refusal.is_refusal() => {
                _ = error.set(refusal.to_string());
                return Mark::NotOurs;
            }
            Err(lost) => (post.mark, Some(lost.to_string())),
        };
        match self.control.node(&post.node).await {
            Ok(Some(node)) if mark.holds(&node) => {}
            Ok(_) => _ = error.set(lost.unwrap_or_else(|| format!("somebody else has just changed {}", post.name))),
            Err(unread) => _ = error.set(unread.to_string()),
        }
        mark
    }

    /// Makes the nodes eligible again. The source goes first, so that the system job waiting for its capacity is
    /// evaluated before any other. The results are read back only after all the writes.
    pub async fn lift(&self) -> Observation {
        let (source, others) = self.posts.split_at(self.posts.len().min(1));
        let mut attempts = Vec::new();
        for posts in [source, others] {
            attempts.extend(in_lanes(posts.iter().map(|post| self.lift_one(post)).collect()).await);
        }
        let ended = self.clock.now();
        let results = self.posts.iter().zip(attempts).map(|(post, attempt)| self.read_back(post, attempt));
        Observation::Lifted { results: in_lanes(results.collect()).await, ended }
    }

    async fn lift_one(&self, post: &Post) -> Attempt {
        match self.state(post).await {
            Ok(None) => Attempt::Written(self.write("lift", post, true).await.err()),
            Ok(Some(settled)) => Attempt::Needless(settled),
            Err(_) if post.mark == Mark::NotOurs => Attempt::Needless(Lifted::Eligible),
            Err(error) => Attempt::Unread(error),
        }
    }

    async fn read_back(&self, post: &Post, attempt: Attempt) -> Result<Lifted, String> {
        let failure = match attempt {
            Attempt::Needless(settled) => return Ok(settled),
            Attempt::Unread(error) => return Err(error.to_string()),
            Attempt::Written(failure) => failure,
        };
        match (self.state(post).await, failure) {
            (Ok(Some(settled)), _) => Ok(settled),
            (_, Some(error)) | (Err(error), _) => Err(error.to_string()),
            (Ok(None), None) => Err("it is still ineligible".to_owned()),
        }
    }

    /// Reads a node and returns its final outcome, or `None` if it is still fenced by the run and should be lifted.
    async fn state(&self, post: &Post) -> Result<Option<Lifted>, Error> {
        Ok(match self.control.node(&post.node).await? {
            Some(node) if post.mark.holds(&node) => match self.decisions.get(&post.node) {
                Some(Decision::KeepIneligible) => Some(Lifted::HandedOver),
                _ if self.harmful.contains_key(&post.node) => Some(Lifted::Harmful),
                Some(Decision::Lift) => None,
                None => (fence_age(&node, self.clock.now()) >= OLD_FENCE).then_some(Lifted::TooOld),
            },
            Some(node) if !node.eligible => Some(Lifted::LeftAlone),
            _ => Some(Lifted::Eligible),
        })
    }

    async fn write(&self, write: &str, post: &Post, eligible: bool) -> Result<u64, Error> {
        let object = format!("{} {}", post.name, post.node);
        self.audit.write(write, object, self.control.set_eligible(&post.node, eligible)).await
    }
}

/// Runs calls with limited concurrency, and returns their results in order. `buffered` is not used, because one slow
/// call would stop it from starting further calls.
async fn in_lanes<T>(calls: Vec<impl Future<Output = T>>) -> Vec<T> {
    let numbered: Vec<_> =
        calls.into_iter().enumerate().map(|(place, call)| async move { (place, call.await) }).collect();
    let answers: BTreeMap<_, _> = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect().await;
    answers.into_values().collect()
}

/// Whether an unanswered fence write has taken effect after its run ended.
pub async fn has_landed_late(control: &dyn Control, run: &Run) -> Result<bool, Error> {
    for post in run.fence.iter().filter(|post| matches!(post.mark, Mark::Intended(_))) {
        if control.node(&post.node).await?.is_some_and(|node| post.mark.holds(&node)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The nodes that a finished run has left fenced for at least [`MAX_AUTO_LIFT_AGE`].
pub async fn old_fences(control: &dyn Control, run: &Run, now: Timestamp) -> Result<Vec<OldFence>, Error> {
    let mut found = Vec::new();
    for Post { node, name, mark, .. } in run.stranded() {
        let age = control.node(node).await?.filter(|node| mark.holds(node)).map(|node| fence_age(&node, now));
        found.extend(age.filter(|age| *age >= OLD_FENCE).map(|age| OldFence {
            node: node.clone(),
            name: name.clone(),
            age,
        }));
    }
    Ok(found)
}

/// Finds the fenced nodes that are no longer safe to make eligible: a job may have failed since the crashed run last
/// checked. If the cluster cannot be read, this returns none, and the fence is lifted.
pub async fn harmful_lifts(control: &dyn Control, run: &Run) -> HarmfulLifts {
    let standing: Vec<_> = run.fence.iter().filter(|post| !post.down && post.mark != Mark::NotOurs).collect();
    if standing.is_empty() {
        return HarmfulLifts::new();
    }
    let Ok(cluster) = control.picture().await else { return HarmfulLifts::new() };
    blocking(|| {
        let analysis = Analysis::new(cluster);
        let harm = |post: &&Post| {
            let node = analysis.cluster().nodes.get(&post.node).filter(|node| post.mark.holds(node))?;
            Some((post.node.clone(), SideEffect::of_node(&analysis, node)?))
        };
        standing.iter().filter_map(harm).collect()
    })
}

//! Puts a fence up and takes it down. A node is made eligible only while its events show that it
//! is our write that keeps it ineligible.

use futures::future::join_all;
use plimsoll_shared::run::{Lifted, Mark, Observation, Post, Run};

use super::Control;
use super::driver::audited;
use crate::nomad::{CONCURRENCY, Error};

pub async fn raise(control: &dyn Control, run: &Run) -> Observation {
    let (mut marks, mut error) = (Vec::new(), None);
    for posts in run.fence.chunks(CONCURRENCY) {
        if error.is_some() {
            marks.extend(posts.iter().map(|_| Mark::NotOurs));
            continue;
        }
        for (mark, failure) in join_all(posts.iter().map(|post| raise_one(control, run, post))).await {
            marks.push(mark);
            error = error.or(failure);
        }
    }
    Observation::Fenced(marks, error)
}

async fn raise_one(control: &dyn Control, run: &Run, post: &Post) -> (Mark, Option<String>) {
    let (mark, lost) = match audited(run, "fence", &post.name, control.set_eligible(&post.node, false)).await {
        Ok(0) => return (Mark::NotOurs, None),
        Ok(index) => (Mark::Set(index), None),
        Err(error) if error.is_refusal() => return (Mark::NotOurs, Some(error.to_string())),
        Err(error) => (post.mark, Some(error.to_string())),
    };
    let failure = match control.node(&post.node).await {
        Ok(Some(node)) if mark.holds(&node) => None,
        Ok(_) => lost.or_else(|| Some(format!("somebody else has just changed {}", post.name))),
        Err(error) => Some(error.to_string()),
    };
    (mark, failure)
}

/// The source goes first and alone: the starved job should hear of its room before anything else does.
pub async fn lift(control: &dyn Control, run: &Run) -> Observation {
    let (source, others) = run.fence.split_at(run.fence.len().min(1));
    let mut results = Vec::new();
    for posts in std::iter::once(source).chain(others.chunks(CONCURRENCY)) {
        results.extend(join_all(posts.iter().map(|post| lift_one(control, run, post))).await);
    }
    Observation::Lifted(results)
}

async fn lift_one(control: &dyn Control, run: &Run, post: &Post) -> Result<Lifted, String> {
    // `None` while it is still our write that keeps the node closed.
    let state = async || {
        Ok::<_, Error>(match control.node(&post.node).await? {
            Some(node) if post.mark.holds(&node) => None,
            Some(node) if !node.eligible => Some(Lifted::LeftAlone),
            _ => Some(Lifted::Eligible),
        })
    };
    match state().await {
        Ok(None) => {}
        Ok(Some(settled)) => return Ok(settled),
        Err(_) if post.mark == Mark::NotOurs => return Ok(Lifted::Eligible),
        Err(error) => return Err(error.to_string()),
    }
    let written = audited(run, "lift", &post.name, control.set_eligible(&post.node, true)).await;
    match (state().await, written) {
        (Ok(Some(settled)), _) => Ok(settled),
        (_, Err(error)) | (Err(error), _) => Err(error.to_string()),
        (Ok(None), Ok(_)) => Err("it is still ineligible".to_owned()),
    }
}

/// Whether a run that is over has a node fenced: a lift failed, or a write whose answer was lost landed late.
pub async fn stands(control: &dyn Control, run: &Run) -> Result<bool, Error> {
    for post in run.fence.iter().filter(|post| !post.down || matches!(post.mark, Mark::Intended(_))) {
        if control.node(&post.node).await?.is_some_and(|node| post.mark.holds(&node)) {
            return Ok(true);
        }
    }
    Ok(false)
}

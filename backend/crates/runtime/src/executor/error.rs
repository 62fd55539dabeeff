//! Why a run does not start, or an order is not taken.

use itertools::Itertools;
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::plan::Rejection;
use plimsoll_engine::run::JournalError;
use plimsoll_shared::domain::{Order, Preflight};
use plimsoll_shared::ids::RunId;
use plimsoll_shared::text;

use super::OldFence;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("the pre-flight failed, so nothing was changed. {}", .0.failures().map(|check| &check.text).join(" "))]
    NotReady(Preflight),
    #[error(
        "{0} holds the lock; wait for it to end, or stop it. \
         A paused run keeps the lock; that of a crashed one frees itself within half a minute"
    )]
    Busy(String),
    #[error(
        "an earlier run has left {0} fenced, and that could not be undone; \
         run `plimsoll recover` with a token that has node write"
    )]
    Stranded(String),
    #[error(
        "an earlier run has left {} fenced for {}, and somebody may have marked a node ineligible since; \
         run `plimsoll recover` at a terminal, or with --yes to lift the fence, or with --keep-ineligible",
        text::list(.0.iter().map(|fence| &fence.name), 8),
        text::span(.0.iter().map(|fence| fence.age).max().unwrap_or_default())
    )]
    OldFences(Vec<OldFence>),
    #[error(
        "an earlier run has left {nodes} fenced, and the fence stays until {}: when it is lifted, {effect}. \
         {} Then run `plimsoll recover`",
        .effect.condition(),
        .effect.advice()
    )]
    HarmfulLift { nodes: String, effect: Box<SideEffect> },
    #[error(
        "the journal of the unfinished run {0} cannot be read: {1}. Recover with the release that wrote it; \
         or check its nodes, and then `nomad var purge plimsoll/runs/{0}`"
    )]
    Journal(RunId, JournalError),
    #[error("the lock lapsed while Nomad was away, so nothing was stopped; try again")]
    LockLost,
    #[error("Plimsoll is shutting down; try again once it is back")]
    Closing,
    #[error(transparent)]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("the system gave no random bytes: {0}")]
    Random(#[from] getrandom::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("there is no run {0} whose journal can be read; look it up among the runs")]
    Unknown(RunId),
    #[error("the run {0} is over, or about to be; look it up among the runs to see how it went")]
    Over(RunId),
    #[error("the run {0} is not paused, so it cannot {1}")]
    Idle(RunId, Order),
    #[error("the run {0} cannot {1}, since its process has gone; plan again")]
    Interrupted(RunId, Order),
    #[error(
        "the run {0} has not confirmed the order to {1}. If it is only slow, it will still act on it. \
         If its process has died, it is cleaned up within half a minute; then plan again"
    )]
    Unconfirmed(RunId, Order),
    #[error("the order may not have reached the run: {0}")]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("the order is given, but it is not known that the run has heard: {0}")]
    Recovery(StartError),
}

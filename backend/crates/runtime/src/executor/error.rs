//! The errors of starting or recovering a run, and of sending a command to one.

use itertools::Itertools;
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::plan::PlanRejection;
use plimsoll_engine::run::JournalError;
use plimsoll_shared::domain::{Preflight, RunCommand};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::text;

use super::OldFence;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Rejected(#[from] PlanRejection),
    #[error("the pre-flight failed, so nothing was changed. {}", .0.failures().map(|check| &check.text).join(" "))]
    NotReady(Box<Preflight>),
    #[error(
        "{0} holds the lock; wait for it to end, or stop it. \
         A paused run keeps the lock. After a crash, the lock expires in about 25 s"
    )]
    Busy(String),
    #[error(
        "an earlier run has left {0} fenced, and the fence could not be lifted; \
         run `plimsoll recover` with a token that has node write"
    )]
    StillFenced(String),
    #[error(
        "an earlier run has left {job} pinned, and it could not be restored: {cause}. \
         Run `plimsoll recover` with a token that may submit the job, or run the job's file again"
    )]
    StillPinned { job: JobKey, cause: String },
    #[error(
        "an earlier run has left {} fenced for {}, and somebody may have marked a node ineligible since; \
         run `plimsoll recover` at a terminal, or with --yes to lift the fence, or with --keep-ineligible",
        text::list(.0.iter().map(|fence| &fence.name), 8),
        text::format_duration(.0.iter().map(|fence| fence.age).max().unwrap_or_default())
    )]
    OldFences(Vec<OldFence>),
    #[error(
        "an earlier run has left {nodes} fenced, and the fence stays until {}: if it were lifted now, {effect}. \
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
    #[error("the lock expired while Nomad was unreachable, so nothing was stopped; try again")]
    LockLost,
    #[error("Plimsoll is shutting down; try again once it is back")]
    ShuttingDown,
    #[error(transparent)]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("cannot get random bytes from the operating system: {0}")]
    Random(#[from] getrandom::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("the run {0} does not exist, or its journal cannot be read; check the list of runs")]
    Unknown(RunId),
    #[error("the run {0} is over, or about to end; see its result in the list of runs")]
    Over(RunId),
    #[error("the run {0} is not paused, so it cannot {1}")]
    NotPaused(RunId, RunCommand),
    #[error("the run {0} cannot {1}, because the process that was running it has died; plan again")]
    Interrupted(RunId, RunCommand),
    #[error(
        "the run {0} has not confirmed the {1} command. If it is only slow, the command will still take effect. \
         If its process has died, the run is cleaned up in about 25 s; then plan again"
    )]
    Unconfirmed(RunId, RunCommand),
    #[error("the command may not have reached the run: {0}")]
    Nomad(#[from] plimsoll_nomad::Error),
    #[error("the command was sent, but Plimsoll could not check that the run received it: {0}")]
    Recovery(StartError),
}

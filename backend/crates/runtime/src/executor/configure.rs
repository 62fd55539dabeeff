//! Changes the scheduler configuration. Nomad's check-and-set guards the write, so the run lock is not used: the token
//! may have no access to Variables, and old Nomad versions do not have them.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::acl::Holder;
use plimsoll_cluster::scheduler_config::{self, Objection};
use plimsoll_shared::domain::{Edit, SchedulerChange};
use plimsoll_shared::ids::RunId;

use super::Rebalancer;

#[derive(Debug, thiserror::Error)]
pub enum ConfigureError {
    #[error(transparent)]
    Objection(#[from] Objection),
    #[error(
        "{0} is missing operator write. That right gives access to every secret in the cluster, \
         so sign in with a token of your own that has it, or run the command"
    )]
    NotAllowed(Holder),
    #[error("the run {0} is in progress, and its plan depends on these settings; wait for it to end, or stop it")]
    Running(RunId),
    #[error("nothing was changed: {0}")]
    Refused(#[from] plimsoll_nomad::Error),
    #[error("it is not known whether the change was made: {0}; check the settings again")]
    Unconfirmed(plimsoll_nomad::Error),
    #[error("Nomad accepted the change, but {0}")]
    NotInEffect(String),
    #[error("Plimsoll is shutting down; check the settings once it is back")]
    Closing,
}

impl Rebalancer {
    /// Makes every check that precedes the write, without changing anything.
    pub async fn may_configure(&self, change: &SchedulerChange) -> Result<(), ConfigureError> {
        let (token, (facts, present)) = tokio::try_join!(self.control.token(), self.control.settings())?;
        scheduler_config::check(change, &facts.region, present)?;
        if !token.may_configure() {
            return Err(ConfigureError::NotAllowed(self.holder));
        }
        let running = self.region.situation().runs.values().find(|run| !run.is_over()).map(|run| run.id.clone());
        running.map_or(Ok(()), |id| Err(ConfigureError::Running(id)))
    }

    /// Applies a change, and succeeds only if reading back shows every edit. The write and its audit line complete even
    /// if the caller is cancelled.
    pub async fn configure(self: &Arc<Self>, change: SchedulerChange, owner: String) -> Result<(), ConfigureError> {
        let this = self.clone();
        let task = self.tasks.spawn(async move {
            let outcome = this.write_and_read_back(&change, &owner).await;
            this.region.ask_for_a_glance();
            outcome
        });
        task.await.unwrap_or(Err(ConfigureError::Closing))
    }

    async fn write_and_read_back(&self, change: &SchedulerChange, owner: &str) -> Result<(), ConfigureError> {
        self.may_configure(change).await?;
        let diff = change.edits.iter().map(|Edit { setting, from, to }| format!("{}: {from} to {to}", setting.word()));
        let write =
            async { self.control.configure(change).await?.then_some(()).ok_or(plimsoll_nomad::Error::Conflict) };
        let unanswered = match self.audit(owner).write("configure", diff.format(", ").to_string(), write).await {
            Ok(()) => None,
            Err(plimsoll_nomad::Error::Conflict) => return Err(Objection::Conflict.into()),
            Err(plimsoll_nomad::Error::Denied(..)) => return Err(ConfigureError::NotAllowed(self.holder)),
            Err(error) if error.is_refusal() => return Err(error.into()),
            Err(error) => Some(error),
        };
        let (facts, read_back) = self.control.settings().await.map_err(ConfigureError::Unconfirmed)?;
        let shortfalls = change.edits.iter().map(|edit| (edit, scheduler_config::shortfall(edit, &facts, read_back)));
        let (taken, dropped): (Vec<_>, Vec<_>) = shortfalls.partition(|(_, why)| why.is_none());
        let taken = taken.iter().map(|(edit, _)| format!("{} is now {}", edit.setting.label(), edit.to));
        match unanswered {
            _ if dropped.is_empty() => Ok(()),
            Some(error) => Err(ConfigureError::Unconfirmed(error)),
            None => {
                Err(ConfigureError::NotInEffect(dropped.into_iter().filter_map(|(_, why)| why).chain(taken).join("; ")))
            }
        }
    }
}

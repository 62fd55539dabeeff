//! Changes the scheduler configuration. Nomad's check-and-set guards the write, so the run lock is not used: the token
//! may have no access to Variables, and old Nomad versions do not have them.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::acl::TokenOwner;
use plimsoll_cluster::scheduler_config::{self, ConfigChangeError};
use plimsoll_shared::domain::{SchedulerChange, SettingEdit};
use plimsoll_shared::ids::RunId;

use super::Executor;

#[derive(Debug, thiserror::Error)]
pub enum ConfigureError {
    #[error(transparent)]
    Invalid(#[from] ConfigChangeError),
    #[error(
        "{0} is missing operator write. That right gives access to every secret in the cluster, \
         so sign in with a token of your own that has it, or run the command"
    )]
    NotAllowed(TokenOwner),
    #[error("the run {0} is in progress, and its plan depends on these settings; wait for it to end, or stop it")]
    Running(RunId),
    #[error("nothing was changed: {0}")]
    Refused(#[from] plimsoll_nomad::Error),
    #[error("it is not known whether the change was made: {0}; check the settings again")]
    Unconfirmed(plimsoll_nomad::Error),
    #[error("Nomad accepted the change, but {0}")]
    NotInEffect(String),
    #[error("Plimsoll is shutting down; check the settings once it is back")]
    ShuttingDown,
}

impl Executor {
    /// Makes every check that precedes the write, without changing anything.
    pub async fn may_configure(&self, change: &SchedulerChange) -> Result<(), ConfigureError> {
        let (token, (region_info, current)) = tokio::try_join!(self.api.token(), self.api.settings())?;
        scheduler_config::check(change, &region_info.region, current)?;
        if !token.may_configure() {
            return Err(ConfigureError::NotAllowed(self.token_owner));
        }
        let running = self.region.state().runs.values().find(|run| !run.is_over()).map(|run| run.id.clone());
        running.map_or(Ok(()), |id| Err(ConfigureError::Running(id)))
    }

    /// Applies a change, and succeeds only if reading back shows every edit. The write and its audit line complete even
    /// if the caller is cancelled.
    pub async fn configure(self: &Arc<Self>, change: SchedulerChange, owner: String) -> Result<(), ConfigureError> {
        let this = self.clone();
        let task = self.tasks.spawn(async move {
            let outcome = this.write_and_read_back(&change, &owner).await;
            this.region.request_config_poll();
            outcome
        });
        task.await.unwrap_or(Err(ConfigureError::ShuttingDown))
    }

    async fn write_and_read_back(&self, change: &SchedulerChange, owner: &str) -> Result<(), ConfigureError> {
        self.may_configure(change).await?;
        let diff = change
            .edits
            .iter()
            .map(|SettingEdit { setting, from, to }| format!("{}: {from} to {to}", setting.into_str()));
        let write = async { self.api.configure(change).await?.then_some(()).ok_or(plimsoll_nomad::Error::Conflict) };
        let unanswered = match self.audit(owner).write("configure", diff.format(", ").to_string(), write).await {
            Ok(()) => None,
            Err(plimsoll_nomad::Error::Conflict) => return Err(ConfigChangeError::Conflict.into()),
            Err(plimsoll_nomad::Error::Denied(..)) => return Err(ConfigureError::NotAllowed(self.token_owner)),
            Err(error) if error.is_certainly_not_applied() => return Err(error.into()),
            Err(error) => Some(error),
        };
        let (region_info, read_back) = self.api.settings().await.map_err(ConfigureError::Unconfirmed)?;
        let results =
            change.edits.iter().map(|edit| (edit, scheduler_config::not_applied_reason(edit, &region_info, read_back)));
        let (applied, not_applied): (Vec<_>, Vec<_>) = results.partition(|(_, why)| why.is_none());
        let applied = applied.iter().map(|(edit, _)| format!("{} is now {}", edit.setting.label(), edit.to));
        match unanswered {
            _ if not_applied.is_empty() => Ok(()),
            Some(error) => Err(ConfigureError::Unconfirmed(error)),
            None => Err(ConfigureError::NotInEffect(
                not_applied.into_iter().filter_map(|(_, why)| why).chain(applied).join("; "),
            )),
        }
    }
}

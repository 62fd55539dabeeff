//! Reads and updates the scheduler configuration, and reads the scheduler settings of node pools.

use std::collections::BTreeMap;

use plimsoll_cluster::model::{PoolSettings, SchedulerConfiguration};
use plimsoll_shared::domain::{SchedulerChange, Setting, SettingEdit};
use serde_json::{Map, Value};

use crate::client::OrRefused;
use crate::wire::{WirePool, WireScheduler, wire};
use crate::{Client, Error, Result};

const SCHEDULER_CONFIG_PATH: &str = "operator/scheduler/configuration";
pub const OPERATOR_READ: &str = "operator read";
const OPERATOR_WRITE: &str = "operator write";

/// The settings that control placement. A field is `None` if the token may not read it.
pub struct SchedulerSettings {
    pub scheduler: Option<SchedulerConfiguration>,
    pub pools: Option<BTreeMap<String, PoolSettings>>,
}

wire! {
    struct RawConfig {
        scheduler_config: Option<Map<String, Value>>,
    }
    struct UpdateResponse {
        updated: bool,
    }
}

impl Client {
    pub async fn scheduler_settings(&self) -> Result<SchedulerSettings> {
        let (scheduler, pools) = tokio::try_join!(self.scheduler_config(), self.pool_settings())?;
        Ok(SchedulerSettings { scheduler, pools })
    }

    pub async fn scheduler_config(&self) -> Result<Option<SchedulerConfiguration>> {
        match self.get(SCHEDULER_CONFIG_PATH, OPERATOR_READ).read::<WireScheduler>().await {
            Err(Error::Denied(..)) => Ok(None),
            other => Ok(Some(other?.into())),
        }
    }

    /// Returns the node pools that override scheduler settings, or `None` if the token may not read pools. Nomad gives
    /// such a token an empty list, without even the built-in pools.
    async fn pool_settings(&self) -> Result<Option<BTreeMap<String, PoolSettings>>> {
        let listed = self.get("node/pools", "node_pool read").read::<Vec<WirePool>>().await.none_if_refused()?;
        Ok(listed
            .filter(|pools| !pools.is_empty())
            .map(|pools| pools.into_iter().filter_map(WirePool::into_settings).collect()))
    }

    /// Applies a change, or returns false if the configuration was modified after `change.index`. A write replaces the
    /// entire object, so this edits Nomad's raw JSON to preserve fields that Plimsoll does not know.
    pub async fn update_scheduler_config(&self, change: &SchedulerChange) -> Result<bool> {
        let config = self.get(SCHEDULER_CONFIG_PATH, OPERATOR_READ).read::<RawConfig>().await?.scheduler_config;
        let mut config = config.ok_or_else(|| Error::Unreadable("it has no SchedulerConfig".to_owned()))?;
        if config.get("ModifyIndex").and_then(Value::as_u64) != Some(change.index) {
            return Ok(false);
        }
        change.edits.iter().for_each(|edit| apply_edit(&mut config, edit));
        let request = self
            .put(SCHEDULER_CONFIG_PATH, OPERATOR_WRITE, &config.into())
            .with_param("cas", &change.index.to_string());
        Ok(request.read::<UpdateResponse>().await?.updated)
    }
}

fn apply_edit(config: &mut Map<String, Value>, SettingEdit { setting, to, .. }: &SettingEdit) {
    let value = if *setting == Setting::Algorithm { to.as_str().into() } else { (to == Setting::on_off(true)).into() };
    let (field, value) = match setting.nomad_field().split_once('.') {
        None => (setting.nomad_field(), value),
        Some((block, field)) => {
            let mut fields = config.get(block).and_then(Value::as_object).cloned().unwrap_or_default();
            fields.insert(field.to_owned(), value);
            (block, fields.into())
        }
    };
    config.insert(field.to_owned(), value);
}

//! Reads and updates the scheduler configuration, and reads the scheduler settings of node pools.

use std::collections::BTreeMap;

use plimsoll_cluster::model::{PoolSettings, Scheduler};
use plimsoll_shared::domain::{Edit, SchedulerChange, Setting};
use serde_json::{Map, Value};

use crate::client::OrWithheld;
use crate::wire::{WirePool, WireScheduler, wire};
use crate::{Client, Error, Result};

const PATH: &str = "operator/scheduler/configuration";
pub const OPERATOR_READ: &str = "operator read";
const OPERATOR_WRITE: &str = "operator write";

/// The settings that control placement. A field is `None` if the token may not read it.
pub struct Placing {
    pub scheduler: Option<Scheduler>,
    pub pools: Option<BTreeMap<String, PoolSettings>>,
}

wire! {
    struct WholeConfig {
        scheduler_config: Option<Map<String, Value>>,
    }
    struct Verdict {
        updated: bool,
    }
}

impl Client {
    pub async fn placing(&self) -> Result<Placing> {
        let (scheduler, pools) = tokio::try_join!(self.scheduler(), self.pools())?;
        Ok(Placing { scheduler, pools })
    }

    pub async fn scheduler(&self) -> Result<Option<Scheduler>> {
        match self.get(PATH, OPERATOR_READ).read::<WireScheduler>().await {
            Err(Error::Denied(..)) => Ok(None),
            other => Ok(Some(other?.into())),
        }
    }

    /// Returns the node pools that override scheduler settings, or `None` if the token may not read pools. Nomad gives
    /// such a token an empty list, without even the built-in pools.
    async fn pools(&self) -> Result<Option<BTreeMap<String, PoolSettings>>> {
        let listed = self.get("node/pools", "node_pool read").read::<Vec<WirePool>>().await.or_withheld()?;
        Ok(listed.filter(|pools| !pools.is_empty()).map(|pools| pools.into_iter().filter_map(WirePool::own).collect()))
    }

    /// Applies a change, or returns false if the configuration was modified after `change.index`. A write replaces the
    /// entire object, so this edits Nomad's raw JSON to preserve fields that Plimsoll does not know.
    pub async fn configure(&self, change: &SchedulerChange) -> Result<bool> {
        let whole = self.get(PATH, OPERATOR_READ).read::<WholeConfig>().await?.scheduler_config;
        let mut whole = whole.ok_or_else(|| Error::Unreadable("it has no SchedulerConfig".to_owned()))?;
        if whole.get("ModifyIndex").and_then(Value::as_u64) != Some(change.index) {
            return Ok(false);
        }
        change.edits.iter().for_each(|edit| apply(&mut whole, edit));
        let call = self.put(PATH, OPERATOR_WRITE, &whole.into()).with("cas", &change.index.to_string());
        Ok(call.read::<Verdict>().await?.updated)
    }
}

fn apply(whole: &mut Map<String, Value>, Edit { setting, to, .. }: &Edit) {
    let value = if *setting == Setting::Algorithm { to.as_str().into() } else { (to == Setting::switch(true)).into() };
    let (field, value) = match setting.field().split_once('.') {
        None => (setting.field(), value),
        Some((block, field)) => {
            let mut fields = whole.get(block).and_then(Value::as_object).cloned().unwrap_or_default();
            fields.insert(field.to_owned(), value);
            (block, fields.into())
        }
    };
    whole.insert(field.to_owned(), value);
}

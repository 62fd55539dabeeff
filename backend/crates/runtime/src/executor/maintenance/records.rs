//! Reads and writes the records of maintenances. Every write is a check-and-set, so any process may change a record.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_nomad::{Error, Result};
use plimsoll_shared::ids::RunId;

use super::MaintenanceError;
use crate::executor::journal::read_all;
use crate::executor::{Audit, Executor, VariableIndex, VariableKey, VariableKind, VariableStore};
use crate::region::Region;

/// How many finished maintenances keep their records.
const MAX_RECORDS_KEPT: usize = 10;
/// How often an update starts again because another process has written first.
const MAX_CONFLICTS: usize = 8;
/// The name of a heartbeat's write. Like renewing the lock, it gets no audit line and no new revision.
pub(super) const HEARTBEAT: &str = "heartbeat";

/// Every maintenance on record, oldest first.
pub async fn read_maintenances(store: &dyn VariableStore) -> Result<Vec<Maintenance>, MaintenanceError> {
    let keys = store.list().await?.into_keys().filter(|key| key.kind == VariableKind::Maintenance);
    let records = read_all(store, keys.collect()).await?.into_iter().map(|(key, variable)| {
        Maintenance::from_record(&variable.text, variable.written)
            .map_err(|why| MaintenanceError::Unreadable(key.run, why))
    });
    records.try_collect()
}

impl Executor {
    pub async fn read_maintenance(&self, id: &RunId) -> Result<Maintenance, MaintenanceError> {
        Ok(self.read_record(id).await?.0)
    }

    async fn maintenances(&self) -> Result<Vec<Maintenance>, MaintenanceError> {
        read_maintenances(self.api.store()).await
    }

    pub(super) async fn unfinished_maintenances(&self) -> Result<Vec<Maintenance>, MaintenanceError> {
        Ok(self.maintenances().await?.into_iter().filter(|maintenance| !maintenance.is_over()).collect())
    }

    async fn read_record(&self, id: &RunId) -> Result<(Maintenance, u64), MaintenanceError> {
        let unknown = || MaintenanceError::Unknown(id.clone());
        let key =
            VariableKey::is_valid_run_id(id).then(|| VariableKind::Maintenance.key_for(id)).ok_or_else(unknown)?;
        let variable = self.api.store().read(&key).await?.ok_or_else(unknown)?;
        let maintenance = Maintenance::from_record(&variable.text, variable.written)
            .map_err(|why| MaintenanceError::Unreadable(id.clone(), why))?;
        self.region.put_maintenance(&maintenance);
        Ok((maintenance, variable.written.index))
    }

    pub(super) async fn create_record(
        &self,
        mut maintenance: Maintenance,
        audit: &Audit,
    ) -> Result<Maintenance, MaintenanceError> {
        let store = self.api.store();
        for old in self.maintenances().await?.iter().rev().filter(|old| old.is_over()).skip(MAX_RECORDS_KEPT) {
            let key = VariableKind::Maintenance.key_for(&old.id);
            audit.write("prune", &key, store.delete(&key)).await?;
            self.region.remove_maintenance(&old.id);
        }
        let key = VariableKind::Maintenance.key_for(&maintenance.id);
        audit.write("journal", &key, store.write(&key, &maintenance.to_record(), &audit.by, Some(0))).await?;
        self.region.put_maintenance(&maintenance);
        Ok(maintenance)
    }

    /// Applies `change` to the newest record, and saves the result if it differs. `write` names it in the audit log.
    pub(super) async fn update_record(
        &self,
        id: &RunId,
        audit: &Audit,
        write: &str,
        change: impl Fn(&mut Maintenance) -> Result<(), MaintenanceError>,
    ) -> Result<Maintenance, MaintenanceError> {
        let key = VariableKind::Maintenance.key_for(id);
        for _ in 0..MAX_CONFLICTS {
            let (before, index) = self.read_record(id).await?;
            let mut maintenance = before.clone();
            change(&mut maintenance)?;
            if maintenance == before {
                return Ok(maintenance);
            }
            maintenance.revision += u64::from(write != HEARTBEAT);
            let result = self.api.store().write(&key, &maintenance.to_record(), &audit.by, Some(index)).await;
            if result == Err(Error::Conflict) {
                continue;
            } else if write != HEARTBEAT {
                audit.record(write, &key, &result);
            }
            result?;
            self.region.put_maintenance(&maintenance);
            return Ok(maintenance);
        }
        Err(Error::Conflict.into())
    }
}

/// Keeps a region's maintenances current, and fetches only the records that have changed.
#[derive(Default)]
pub struct MaintenanceCache {
    indexes: BTreeMap<RunId, u64>,
}

impl MaintenanceCache {
    pub async fn refresh(&mut self, store: &dyn VariableStore, listed: &VariableIndex, region: &Region) -> Result<()> {
        let records = listed.iter().filter(|(key, _)| key.kind == VariableKind::Maintenance);
        let changed = records.clone().filter(|(key, index)| self.indexes.get(&key.run) != Some(index));
        for (key, variable) in read_all(store, changed.map(|(key, _)| key.clone()).collect()).await? {
            match Maintenance::from_record(&variable.text, variable.written) {
                Ok(maintenance) => region.put_maintenance(&maintenance),
                Err(error) => tracing::warn!(maintenance = %key.run, "cannot read the maintenance's record: {error}"),
            }
        }
        let indexes = records.map(|(key, index)| (key.run.clone(), *index)).collect();
        let previous = std::mem::replace(&mut self.indexes, indexes);
        previous.keys().filter(|id| !self.indexes.contains_key(id)).for_each(|id| region.remove_maintenance(id));
        Ok(())
    }
}

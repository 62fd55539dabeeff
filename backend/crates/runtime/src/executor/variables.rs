//! Keeps the lock and the journals of runs in Nomad Variables under `plimsoll/`.

use async_trait::async_trait;
use plimsoll_cluster::model::WriteIndex;
use plimsoll_nomad::{Error, Result, Variables};

use super::{LOCK_PATH, LOCK_TTL, LockResult, StoredVariable, VariableIndex, VariableKey, VariableStore};

/// Returns Plimsoll's Variables, and the Raft index of the list. With `after`, waits for a later index.
pub(super) async fn list_keys(variables: &Variables, after: Option<u64>) -> Result<(VariableIndex, u64)> {
    let (listed, index) = variables.list(VariableKey::PREFIX, after).await?;
    let keys =
        listed.iter().filter_map(|variable| Some((VariableKey::parse(&variable.path)?, variable.modified.index)));
    Ok((keys.collect(), index))
}

#[async_trait]
impl VariableStore for Variables {
    fn namespace(&self) -> &str {
        Variables::namespace(self)
    }

    async fn lock(&self, holder: &str, lease: &str) -> Result<LockResult> {
        match self.acquire_lock(LOCK_PATH, &[("holder", holder)], lease, LOCK_TTL).await {
            Ok(variable) if variable.lock_id.as_deref() == Some(lease) => Ok(LockResult::Acquired),
            Ok(_) => Err(Error::Unreadable("it did not grant the lock under the requested ID".to_owned())),
            Err(Error::Conflict) => {
                let mut variable = self.get(LOCK_PATH).await?.ok_or(Error::NotFound)?;
                Ok(LockResult::HeldBy(variable.items.remove("holder").unwrap_or_default()))
            }
            Err(error) => Err(error),
        }
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.renew_lock(LOCK_PATH, lease).await
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        self.release_lock(LOCK_PATH, lease).await
    }

    async fn list(&self) -> Result<VariableIndex> {
        Ok(list_keys(self, None).await?.0)
    }

    async fn read(&self, key: &VariableKey) -> Result<Option<StoredVariable>> {
        Ok(self.get(&key.to_string()).await?.map(|mut variable| StoredVariable {
            text: variable.items.remove("run").unwrap_or_default(),
            writer: variable.items.remove("writer").unwrap_or_default(),
            written: variable.modified,
        }))
    }

    async fn write(&self, key: &VariableKey, text: &str, writer: &str, check_index: Option<u64>) -> Result<WriteIndex> {
        Ok(self.put(&key.to_string(), &[("run", text), ("writer", writer)], check_index).await?.modified)
    }

    async fn delete(&self, key: &VariableKey) -> Result<()> {
        Variables::delete(self, &key.to_string()).await
    }
}

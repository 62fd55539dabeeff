//! Keeps the lock and the journals of runs in Nomad Variables under `plimsoll/`.

use async_trait::async_trait;
use plimsoll_cluster::model::Stamp;
use plimsoll_nomad::{Error, Result, Variables};

use super::{Catalogue, Entry, Key, LEASE, LOCK, Lock, Store};

/// Returns Plimsoll's Variables, and the Raft index of the list. With `after`, waits for a later index.
pub(super) async fn list_keys(variables: &Variables, after: Option<u64>) -> Result<(Catalogue, u64)> {
    let (listed, index) = variables.list(Key::PREFIX, after).await?;
    let keys = listed.iter().filter_map(|variable| Some((Key::parse(&variable.path)?, variable.modified.index)));
    Ok((keys.collect(), index))
}

#[async_trait]
impl Store for Variables {
    fn namespace(&self) -> &str {
        Variables::namespace(self)
    }

    async fn lock(&self, holder: &str, lease: &str) -> Result<Lock> {
        match self.acquire_lock(LOCK, &[("holder", holder)], lease, LEASE).await {
            Ok(variable) if variable.lock_id.as_deref() == Some(lease) => Ok(Lock::Ours),
            Ok(_) => Err(Error::Unreadable("it did not grant the lock under the requested ID".to_owned())),
            Err(Error::Conflict) => {
                let mut variable = self.get(LOCK).await?.ok_or(Error::NotFound)?;
                Ok(Lock::HeldBy(variable.items.remove("holder").unwrap_or_default()))
            }
            Err(error) => Err(error),
        }
    }

    async fn renew(&self, lease: &str) -> Result<()> {
        self.renew_lock(LOCK, lease).await
    }

    async fn unlock(&self, lease: &str) -> Result<()> {
        self.release_lock(LOCK, lease).await
    }

    async fn list(&self) -> Result<Catalogue> {
        Ok(list_keys(self, None).await?.0)
    }

    async fn read(&self, key: &Key) -> Result<Option<Entry>> {
        Ok(self.get(&key.to_string()).await?.map(|mut variable| Entry {
            text: variable.items.remove("run").unwrap_or_default(),
            writer: variable.items.remove("writer").unwrap_or_default(),
            stamp: variable.modified,
        }))
    }

    async fn write(&self, key: &Key, text: &str, writer: &str, check_index: Option<u64>) -> Result<Stamp> {
        Ok(self.put(&key.to_string(), &[("run", text), ("writer", writer)], check_index).await?.modified)
    }

    async fn delete(&self, key: &Key) -> Result<()> {
        Variables::delete(self, &key.to_string()).await
    }
}

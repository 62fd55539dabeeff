//! Caches the region's volumes. They are polled, because their events would require additional ACL permissions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use plimsoll_cluster::model::Volumes;
use plimsoll_nomad::{Result, VolumeKey, VolumeStub};

use super::source::{ClusterSource, fetch_each};

#[derive(Clone, Default)]
pub struct VolumeCache {
    pub volumes: Arc<Volumes>,
    /// The `ModifyIndex` at which each volume was fetched. A volume is fetched again only if its index has changed.
    indexes: HashMap<VolumeKey, u64>,
}

impl VolumeCache {
    /// Lists the volumes, and returns a new cache in which the changed ones have been fetched again.
    pub async fn refreshed(&self, source: &dyn ClusterSource) -> Result<Self> {
        let (csi, dynamic, claims) =
            tokio::try_join!(source.volumes("csi"), source.volumes("host"), source.volume_claims())?;
        let stubs = csi.iter().chain(&dynamic).flatten();
        let indexes: HashMap<_, _> = stubs.map(|stub| (stub.key.clone(), stub.index)).collect();

        let mut volumes = Volumes { csi: csi.as_ref().map(|_| BTreeMap::new()), dynamic: BTreeMap::new(), claims };
        let fetched = fetch_each(csi.unwrap_or_default(), |stub: VolumeStub| async move {
            let VolumeKey { namespace, id } = &stub.key;
            let cached = self.volumes.csi.as_ref().and_then(|all| all.get(namespace)?.get(id)?.clone());
            let mut volume = self.cached_or_fetch(&stub, cached, source.csi_volume(&stub.key)).await?;
            if let Some(volume) = &mut volume {
                volume.schedulable = stub.schedulable;
            }
            Ok(Some((stub.key, volume)))
        });
        let mut fetched = fetched.await?;
        // A volume that could not be fetched may just have been deregistered. List again to find out.
        if fetched.iter().any(|(key, volume)| volume.is_none() && self.indexes.get(key) != indexes.get(key))
            && let Some(listed) = source.volumes("csi").await?
        {
            fetched.retain(|(key, volume)| volume.is_some() || listed.iter().any(|stub| stub.key == *key));
        }
        for (VolumeKey { namespace, id }, volume) in fetched {
            volumes.csi.get_or_insert_default().entry(namespace).or_default().insert(id, volume);
        }
        let fetched = fetch_each(dynamic.unwrap_or_default(), |stub: VolumeStub| async move {
            let cached = self.volumes.dynamic.get(&stub.key.id).cloned();
            let volume = self.cached_or_fetch(&stub, cached, source.dynamic_volume(&stub.key)).await?;
            Ok(volume.map(|volume| (stub.key.id, volume)))
        });
        volumes.dynamic.extend(fetched.await?);
        Ok(Self { volumes: Arc::new(volumes), indexes })
    }

    async fn cached_or_fetch<T>(
        &self,
        stub: &VolumeStub,
        cached: Option<T>,
        fetch: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>> {
        match cached.filter(|_| self.indexes.get(&stub.key) == Some(&stub.index)) {
            Some(cached) => Ok(Some(cached)),
            None => fetch.await,
        }
    }
}

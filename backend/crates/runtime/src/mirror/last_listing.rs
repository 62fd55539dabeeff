//! The result of a region's last list, shared by the mirror and the executor.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_cluster::model::{Cluster, RegionInfo};

use super::Store;
use super::listing::FetchedIndexes;

/// A list that starts from this fetches only the nodes and jobs that have changed, and shares the memory of the rest.
#[derive(Clone, Default)]
pub struct LastListing(Arc<Mutex<(Cluster, FetchedIndexes)>>);

impl LastListing {
    pub fn to_store(&self) -> Store {
        let (cluster, fetched) = self.lock().clone();
        Store::new(cluster, fetched)
    }

    pub fn set(&self, store: &Store) {
        *self.lock() = (store.cluster().clone(), store.fetched().clone());
    }

    /// Makes the next list fetch everything, since Nomad's indexes may have gone back.
    pub fn forget_indexes(&self) {
        self.lock().1 = FetchedIndexes::default();
    }

    pub fn region_info(&self) -> Arc<RegionInfo> {
        self.lock().0.region_info.clone()
    }

    fn lock(&self) -> MutexGuard<'_, (Cluster, FetchedIndexes)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

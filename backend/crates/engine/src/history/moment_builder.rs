//! Reads the [records](super::records) of a moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use imbl::OrdMap;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, PendingEvaluation, RegionInfo};
use plimsoll_shared::ids::AllocId;
use serde::de::DeserializeOwned;

use super::evidence::Evidence;
use super::gaps::GapHistory;
use super::moment::{Moment, Reported};

/// Rebuilds a moment from its records, as a change to another analysis. What the two have in common is shared, so a
/// moment takes little memory beside the present, and little of it is analysed again.
pub struct MomentBuilder<'a> {
    base: &'a Analysis,
    cluster: Cluster,
    /// The allocations that have had a record. The first of each is put into the cluster at once, because together
    /// they are most of the text.
    alloc_ids: HashSet<AllocId>,
    /// The latest version of each other record, still as text. Most versions are replaced, and so are never parsed.
    tables: BTreeMap<String, Table>,
}

/// A removed record has an empty value.
type Table = BTreeMap<String, String>;

impl<'a> MomentBuilder<'a> {
    pub fn new(base: &'a Analysis) -> Self {
        Self { base, cluster: base.cluster().clone(), alloc_ids: HashSet::new(), tables: BTreeMap::new() }
    }

    /// Applies one line, without its line break.
    pub fn apply(&mut self, line: &str) -> serde_json::Result<()> {
        let Some(((table, key), value)) =
            line.split_once('\t').and_then(|(name, value)| Some((name.split_once(' ')?, value)))
        else {
            return Ok(());
        };
        if table == "alloc" && self.alloc_ids.insert(serde_json::from_str(key)?) {
            return self.set_alloc(key, value);
        }
        let table = match self.tables.get_mut(table) {
            Some(table) => table,
            None => self.tables.entry(table.to_owned()).or_default(),
        };
        match table.get_mut(key) {
            Some(stored) => value.clone_into(stored),
            None => drop(table.insert(key.to_owned(), value.to_owned())),
        }
        Ok(())
    }

    pub fn into_moment(mut self) -> serde_json::Result<Moment> {
        self.finish_cluster()?;
        Ok(Moment {
            gap_history: GapHistory(self.table("gap")?),
            evidence: Evidence { node_events: self.table("dropped_event")?, allocs: self.table("collected_alloc")? },
            runs: self.table("run")?,
            maintenances: self.table("maintenance")?,
            leftover_pins: self.value("leftover_pins")?,
            reported: Reported {
                gaps: self.table("reported_gap")?,
                findings: self.table("reported_finding")?,
                stages: self.table("reported_stage")?,
            },
            analysis: self.base.advance(self.cluster),
        })
    }

    fn set_alloc(&mut self, key: &str, value: &str) -> serde_json::Result<()> {
        match value {
            "" => self.cluster.remove_alloc(&serde_json::from_str(key)?),
            _ => self.cluster.put_alloc(serde_json::from_str(value)?),
        }
        Ok(())
    }

    fn finish_cluster(&mut self) -> serde_json::Result<()> {
        let base = self.base.cluster();
        self.take("alloc").iter().try_for_each(|(key, value)| self.set_alloc(key, value))?;
        let recorded = std::mem::take(&mut self.alloc_ids);
        base.allocs_by_id().keys().filter(|id| !recorded.contains(id)).for_each(|id| self.cluster.remove_alloc(id));
        // The servers' IDs are not stored. Without the base's, all coverage would be computed again.
        let server_ids = base.region_info.server_ids.clone();
        self.cluster.region_info = Arc::new(RegionInfo { server_ids, ..self.value("region")? });
        self.cluster.volumes = Arc::new(self.value("volumes")?);
        self.cluster.nodes = self.table_sharing("node", &base.nodes)?;
        self.cluster.jobs = self.table_sharing("job", &base.jobs)?;
        self.cluster.earlier_jobs = self.table_sharing("earlier_job", &base.earlier_jobs)?;
        self.cluster.deployments = self.table_sharing("deployment", &base.deployments)?;
        let evaluations = self.parse::<String, PendingEvaluation>("evaluation");
        self.cluster.evaluations = evaluations.map(|record| Ok(record?.1)).collect::<serde_json::Result<_>>()?;
        self.cluster.fences = self.table("fence")?;
        self.cluster.maintenance_stages = self.table("maintenance_stage")?;
        Ok(())
    }

    fn take(&mut self, table: &str) -> Table {
        self.tables.remove(table).unwrap_or_default()
    }

    fn parse<K, V>(&mut self, table: &str) -> impl Iterator<Item = serde_json::Result<(K, V)>> + use<K, V>
    where
        K: DeserializeOwned,
        V: DeserializeOwned,
    {
        let records = self.take(table).into_iter().filter(|(_, value)| !value.is_empty());
        records.map(|(key, value)| Ok((serde_json::from_str(&key)?, serde_json::from_str(&value)?)))
    }

    fn table<K, V>(&mut self, table: &str) -> serde_json::Result<OrdMap<K, V>>
    where
        K: Ord + Clone + DeserializeOwned,
        V: Clone + DeserializeOwned,
    {
        self.parse::<K, V>(table).collect()
    }

    fn table_sharing<K, V>(&mut self, table: &str, base: &OrdMap<K, V>) -> serde_json::Result<OrdMap<K, V>>
    where
        K: Ord + Clone + DeserializeOwned,
        V: Clone + PartialEq + DeserializeOwned,
    {
        let mut map = base.clone();
        let mut unrecorded: BTreeSet<_> = base.keys().collect();
        for record in self.parse::<K, V>(table) {
            let (key, value) = record?;
            unrecorded.remove(&key);
            if base.get(&key) != Some(&value) {
                map.insert(key, value);
            }
        }
        unrecorded.into_iter().for_each(|key| drop(map.remove(key)));
        Ok(map)
    }

    /// The value of a table that has at most one record.
    fn value<V: Default + DeserializeOwned>(&mut self, table: &str) -> serde_json::Result<V> {
        Ok(self.parse::<(), V>(table).next().transpose()?.map(|((), value)| value).unwrap_or_default())
    }
}

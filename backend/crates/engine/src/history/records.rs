//! Stored format: a moment as lines of text, and the change from one moment to the next as lines that replace them.
//!
//! A record is `TABLE`, a space, its key as JSON, a tab, and its value as JSON. A record without a value is a removal.
//! The values are those of a snapshot, a journal and a maintenance's record, so they stay readable as those do.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, Cluster, changed_keys};
use plimsoll_cluster::redaction::Redaction;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::evidence::Evidence;
use super::gaps::GapHistory;
use super::moment::{Moment, Reported};

const ALLOCS_PER_BATCH: usize = 512;

impl Moment {
    /// Writes the records that turn `old` into this moment. Without `old`, writes all records.
    pub fn write_records(&self, old: Option<&Self>, redaction: &Redaction, out: &mut impl Write) -> io::Result<()> {
        let empty = Self::default();
        let is_full = old.is_none();
        let old = old.unwrap_or(&empty);
        let [before, after] = [old, self].map(|moment| moment.analysis.cluster());
        let mut out = RecordWriter(out);
        if is_full || before.region_info != after.region_info {
            out.record("region", &(), Some(&after.region_info))?;
        }
        if before.volumes != after.volumes {
            out.record("volumes", &(), Some(&after.volumes))?;
        }
        if old.leftover_pins != self.leftover_pins {
            out.record("leftover_pins", &(), Some(&self.leftover_pins))?;
        }
        out.mapped_table("node", &before.nodes, &after.nodes, |node| redaction.node(node))?;
        out.mapped_table("job", &before.jobs, &after.jobs, |job| redaction.job(job))?;
        out.mapped_table("earlier_job", &before.earlier_jobs, &after.earlier_jobs, |job| redaction.job(job))?;
        out.table("alloc", before.allocs_by_id(), after.allocs_by_id())?;
        out.table("deployment", &before.deployments, &after.deployments)?;
        out.table("evaluation", &before.evaluations, &after.evaluations)?;
        out.table("fence", &before.fences, &after.fences)?;
        out.table("maintenance_stage", &before.maintenance_stages, &after.maintenance_stages)?;
        out.table("maintenance", &old.maintenances, &self.maintenances)?;
        out.table("gap", &old.gap_history.0, &self.gap_history.0)?;
        out.table("dropped_event", &old.evidence.node_events, &self.evidence.node_events)?;
        out.table("collected_alloc", &old.evidence.allocs, &self.evidence.allocs)?;
        out.table("reported_gap", &old.reported.gaps, &self.reported.gaps)?;
        out.table("reported_finding", &old.reported.findings, &self.reported.findings)?;
        out.table("reported_stage", &old.reported.stages, &self.reported.stages)?;
        for id in old.runs.keys().merge(self.runs.keys()).dedup() {
            let [before, after] = [old, self].map(|moment| moment.runs.get(id));
            if before.map(|run| run.revision) != after.map(|run| run.revision) {
                out.record("run", id, after)?;
            }
        }
        Ok(())
    }
}

struct RecordWriter<W>(W);

impl<W: Write> RecordWriter<W> {
    fn table<K, V>(&mut self, table: &str, old: &OrdMap<K, V>, new: &OrdMap<K, V>) -> io::Result<()>
    where
        K: Ord + Serialize,
        V: PartialEq + Serialize,
    {
        changed_keys(old, new).try_for_each(|key| self.record(table, key, new.get(key)))
    }

    fn mapped_table<K: Ord + Serialize, V: PartialEq, S: Serialize>(
        &mut self,
        table: &str,
        old: &OrdMap<K, V>,
        new: &OrdMap<K, V>,
        stored: impl Fn(&V) -> S,
    ) -> io::Result<()> {
        changed_keys(old, new).try_for_each(|key| self.record(table, key, new.get(key).map(&stored)))
    }

    fn record(&mut self, table: &str, key: &impl Serialize, value: Option<impl Serialize>) -> io::Result<()> {
        write!(self.0, "{table} ")?;
        serde_json::to_writer(&mut self.0, key)?;
        self.0.write_all(b"\t")?;
        if let Some(value) = value {
            serde_json::to_writer(&mut self.0, &value)?;
        }
        self.0.write_all(b"\n")
    }
}

/// The latest version of each record, still as text. Most versions are replaced, and so are never parsed.
#[derive(Default)]
pub struct Records(BTreeMap<String, Table>);

/// Sorted, because the cluster's maps are filled much faster in the order of their keys.
type Table = BTreeMap<String, String>;

impl Records {
    /// Applies one line, without its line break.
    pub fn apply(&mut self, line: &str) {
        let Some(((table, key), value)) =
            line.split_once('\t').and_then(|(name, value)| Some((name.split_once(' ')?, value)))
        else {
            return;
        };
        let table = match self.0.get_mut(table) {
            Some(table) => table,
            None => self.0.entry(table.to_owned()).or_default(),
        };
        match table.get_mut(key) {
            _ if value.is_empty() => drop(table.remove(key)),
            Some(stored) => value.clone_into(stored),
            None => drop(table.insert(key.to_owned(), value.to_owned())),
        }
    }

    pub fn into_moment(mut self) -> serde_json::Result<Moment> {
        let allocs = self.take("alloc");
        // Allocations are most of a moment. One thread parses them, while this one builds the cluster.
        let cluster = thread::scope(|scope| {
            let (sender, parsed) = mpsc::channel();
            scope.spawn(move || {
                for batch in &allocs.values().chunks(ALLOCS_PER_BATCH) {
                    _ = sender.send(batch.map(|alloc| serde_json::from_str(alloc)).collect_vec());
                }
            });
            self.cluster(parsed.into_iter().flatten())
        })?;
        Ok(Moment {
            analysis: Analysis::new(cluster),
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
        })
    }

    fn cluster(&mut self, allocs: impl Iterator<Item = serde_json::Result<Alloc>>) -> serde_json::Result<Cluster> {
        let mut cluster = Cluster::new(self.value("region")?);
        cluster.volumes = Arc::new(self.value("volumes")?);
        cluster.nodes = self.table("node")?;
        cluster.jobs = self.table("job")?;
        cluster.earlier_jobs = self.table("earlier_job")?;
        cluster.deployments = self.table("deployment")?;
        cluster.evaluations = self.table("evaluation")?;
        cluster.fences = self.table("fence")?;
        cluster.maintenance_stages = self.table("maintenance_stage")?;
        for alloc in allocs {
            cluster.put_alloc(alloc?);
        }
        Ok(cluster)
    }

    fn take(&mut self, table: &str) -> Table {
        self.0.remove(table).unwrap_or_default()
    }

    fn table<K, V>(&mut self, table: &str) -> serde_json::Result<OrdMap<K, V>>
    where
        K: Ord + Clone + DeserializeOwned,
        V: Clone + DeserializeOwned,
    {
        let parse =
            |(key, value): (String, String)| Ok((serde_json::from_str::<K>(&key)?, serde_json::from_str::<V>(&value)?));
        self.take(table).into_iter().map(parse).collect()
    }

    /// The value of a table that has at most one record.
    fn value<V: Default + DeserializeOwned>(&mut self, table: &str) -> serde_json::Result<V> {
        self.take(table).into_values().next().map_or_else(|| Ok(V::default()), |value| serde_json::from_str(&value))
    }
}

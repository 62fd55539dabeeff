//! Stored format: a moment as lines of text, and the change from one moment to the next as lines that replace them.
//!
//! A record is `TABLE`, a space, its key as JSON, a tab, and its value as JSON. A record without a value is a removal.
//! The values are those of a snapshot, a journal and a maintenance's record, so they stay readable as those do.

use std::io::{self, Write};

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::model::changed_keys;
use plimsoll_cluster::redaction::Redaction;
use serde::Serialize;

use super::moment::Moment;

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
        out.table("evaluation", before.evaluations.by_id(), after.evaluations.by_id())?;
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

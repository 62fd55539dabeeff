//! The last look at the cluster, however the run has ended: what it has gained, and what is worse.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{JobAllocs, MoveRecord, Phase, Replacement, Run};
use crate::analysis::Analysis;
use crate::model::{Alloc, Cluster};
use crate::plan::{soundness, survey};
use crate::time::Timestamp;
use crate::view::{Figures, Move, Stage};
use crate::words;

/// How many short groups are named.
const NAMED: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    pub after: Option<Figures>,
    /// Each is a sentence.
    pub harms: Vec<String>,
}

impl Run {
    pub(super) fn reviewed(&mut self, picture: Result<&Analysis, String>, now: Timestamp) {
        let picture = picture.and_then(|it| soundness(it.cluster()).map(|()| it).map_err(|why| why.to_string()));
        self.review = Some(match picture {
            Ok(analysis) => {
                let (cluster, after) = (analysis.cluster(), survey(analysis, &self.aims));
                let is_as_good = self.previewed.is_some_and(|meant| setbacks([meant, after], [meant; 2]).is_empty());
                for record in &mut self.moves {
                    record.look_again(cluster);
                    record.result.needless |= is_as_good && record.has_left_by_itself(cluster);
                }
                let setbacks = self
                    .before
                    .zip(self.previewed)
                    .map(|(before, meant)| setbacks([before, after], [self.previewed_from, meant]));
                let harms = self.short_groups(cluster).into_iter().chain(setbacks.into_iter().flatten());
                Review { after: Some(after), harms: harms.collect() }
            }
            Err(_) if self.moves.iter().all(|record| record.is_to_come() || record.stage == Stage::Skipped) => {
                Review { after: None, harms: Vec::new() }
            }
            Err(why) => {
                Review { after: None, harms: vec![words::sentence(&format!("The result could not be checked: {why}"))] }
            }
        });
        self.enter(Phase::Ended, now);
    }

    fn short_groups(&self, cluster: &Cluster) -> Option<String> {
        let touched = self.moves.iter().filter(|record| !record.is_to_come() && record.stage != Stage::Skipped);
        let groups = touched.map(|record| (&record.planned.key, &record.result.group)).unique();
        let short = groups.filter_map(|(key, name)| {
            let count = cluster.jobs.get(key)?.wanted_groups().find(|group| group.name == *name)?.count;
            let healthy = cluster.healthy_copies(key, name);
            (healthy < count).then(|| format!("{key}.{name} had {healthy} of {count} copies healthy"))
        });
        Some(words::list(short, NAMED)).filter(|list| !list.is_empty()).map(|list| format!("At the end, {list}."))
    }
}

impl MoveRecord {
    /// As it has where an earlier run of the same plan has moved it.
    fn has_left_by_itself(&self, cluster: &Cluster) -> bool {
        let Move { key, name, job_version, from_id, .. } = &self.planned;
        self.stage == Stage::Skipped
            && cluster.jobs.get(key).is_some_and(|job| job.version == *job_version)
            && !cluster.allocs_on(from_id).any(|alloc| alloc.is_live() && alloc.key == *key && alloc.name == *name)
    }

    /// A move that was left in flight may have come to an end since, or never have begun.
    fn look_again(&mut self, cluster: &Cluster) {
        if !self.is_in_flight() {
            return;
        }
        let seen = JobAllocs::of(cluster, &self.planned.key);
        if self.stop_index.is_none() && seen.alloc(&self.planned.alloc).is_some_and(Alloc::is_settled) {
            self.stage = Stage::Waiting;
        } else if let Some(new) = seen.successor(self) {
            let name = cluster.node_name(&new.node).to_owned();
            self.replacement.get_or_insert_with(|| Replacement::on(new, Some(name), None));
            self.stage = if new.is_healthy() { Stage::Healthy } else { Stage::Starting };
        }
    }
}

/// A lesser goal may lose by a move for a higher one. Only as much as the preview showed is excused.
fn setbacks(actual: [Figures; 2], previewed: [Figures; 2]) -> Vec<String> {
    let troubles = |figures: Figures| {
        [
            ("Gaps in coverage", figures.expected.saturating_sub(figures.covered)),
            ("Stacked copies", figures.stacked),
            ("Copies off their spread", figures.off_spread),
            ("Drifted copies", figures.drifted),
            ("Nodes outside the band", figures.out_of_band.unwrap_or(0)),
        ]
    };
    let ([before, after], [from, to]) = (actual.map(troubles), previewed.map(troubles));
    let rows = itertools::izip!(before, after, from, to);
    let worse =
        rows.filter(|((_, was), (_, is), (_, from), (_, to))| is.saturating_sub(*was) > to.saturating_sub(*from));
    worse.map(|((name, was), (_, is), ..)| format!("{name} rose from {was} to {is}.")).collect()
}

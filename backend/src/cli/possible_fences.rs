//! Finds out which ineligible nodes are fenced by a run, or might be.
//!
//! In Nomad, a fenced node looks like one that an operator has made ineligible. Only the journals tell them apart.

use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, FenceWrite, Node};
use plimsoll_engine::run::Run;
use plimsoll_engine::state::RegionState;
use plimsoll_nomad::Error;
use plimsoll_runtime::executor::{JournalHeaders, VariableStore};
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::text;

use super::output;

/// Nodes that may be fenced by a run whose journal could not be read.
pub struct PossibleFences {
    /// The cluster with all of these nodes counted as fenced.
    cluster: Cluster,
    warning: String,
}

impl PossibleFences {
    /// The state as it would be if all of these nodes were fenced, so that system jobs are expected on them.
    pub fn assume_fenced(&self, state: &RegionState) -> RegionState {
        RegionState { analysis: Some(Analysis::new(self.cluster.clone())), ..state.clone() }
    }

    /// Whether system jobs would have more gaps if these nodes were fenced.
    pub fn may_hide_a_gap(&self, state: &RegionState) -> bool {
        let gaps = |state: &RegionState| -> usize {
            let jobs = state.analysis.iter().flat_map(Analysis::tracked_jobs);
            jobs.map(|(_, coverage)| coverage.nodes(CoverageState::Missing).len()).sum()
        };
        gaps(&self.assume_fenced(state)) > gaps(state)
    }

    pub fn warn(&self) {
        output::warning(&self.warning);
    }
}

/// Reads the journals and marks their fences in the cluster. A read error matters only if some node might be fenced.
pub async fn read_journals(
    store: &dyn VariableStore,
    cluster: &mut Cluster,
) -> (JournalHeaders, Option<PossibleFences>) {
    let (journals, failure) = match JournalHeaders::read(store).await {
        Ok(journals) => (journals, None),
        // A Nomad version without Variables cannot have had a run.
        Err(Error::NotFound) => return (JournalHeaders::default(), None),
        Err(error) => (JournalHeaders::default(), Some(error)),
    };
    cluster.set_fences(journals.runs().flat_map(Run::fence_writes));
    let unexplained = cluster.nodes.values().filter(|node| !cluster.is_fenced(node));
    let unexplained: Vec<(&Arc<Node>, FenceWrite)> =
        unexplained.filter_map(|node| Some((node, FenceWrite::from_node_events(node)?))).collect();
    if unexplained.is_empty() {
        return (journals, None);
    }
    let cause = match (failure, journals.unreadable.first()) {
        (Some(error), _) => error.to_string(),
        (None, Some((id, why))) => {
            format!("the journal of the run {id} cannot be used, since {why}; run `plimsoll recover` for what to do")
        }
        (None, None) => match store.may_read().await {
            Ok(()) => return (journals, None),
            Err(error) => error.to_string(),
        },
    };
    let names = text::list(unexplained.iter().map(|(node, _)| &node.name), 5);
    let warning = text::sentence(&format!(
        "A run may have fenced {names}, so a system job may be missing there. \
         The journals of runs would show this, but they cannot all be read: {cause}"
    ));
    let mut assumed = cluster.clone();
    assumed.add_fences(unexplained.into_iter().map(|(node, write)| (node.id.clone(), write)));
    (journals, Some(PossibleFences { cluster: assumed, warning }))
}

//! Decides who keeps a node of the round ineligible. A maintenance never opens a node that somebody else has closed.

use plimsoll_cluster::model::{DrainedBy, Node, NodeTransition};

use super::{Maintenance, Reading, Reason, RoundNode, RoundStage};

impl Maintenance {
    /// Whether the node is ineligible since a drain that this maintenance began.
    pub(super) fn has_marked(&self, node: &Node) -> bool {
        node.drain_mark().is_some_and(|mark| mark.maintenance == self.id)
    }

    /// Whether nothing but this maintenance's own writes keeps an ineligible node ineligible.
    fn has_closed(&self, entry: &RoundNode, stage: RoundStage, node: &Node) -> bool {
        if !self.is_rolling() {
            // A drain never opens a node, so only another drain matters.
            return !node.draining || self.has_marked(node);
        }
        // A client with `drain_on_shutdown` drains itself when the hand-over restarts it.
        let has_restarted = stage == RoundStage::HandedOver
            && node.drained_by.as_deref() == Some(&DrainedBy::Client)
            && node.is_ineligible_since_last_drain();
        let is_interference = |change| match change {
            NodeTransition::DrainChanged => !entry.is_forced,
            other => other == NodeTransition::DrainCancelled,
        };
        let is_drain_untouched = !node.changes_since_last_drain().any(is_interference);
        entry.close.is_some_and(|write| write.is_in_effect_on(node))
            || (self.has_marked(node) && is_drain_untouched)
            || has_restarted
    }

    /// Pauses if somebody else has opened or closed a node of the round. Returns whether that has happened.
    pub(super) fn has_lost_a_node(&mut self, reading: &Reading) -> bool {
        let Some(round) = self.round.clone() else { return false };
        for entry in round.nodes.iter().filter(|entry| !entry.is_open) {
            let Some(node) = reading.analysis.cluster().nodes.get(&self.node(entry).id) else { continue };
            let name = node.name.clone();
            if node.eligible && (RoundStage::Moving..RoundStage::HandedOver).contains(&round.stage) {
                // Allocations may have arrived, so the round begins again.
                self.enter(RoundStage::Closing, reading);
                self.pause_for(Reason::OpenedByOthers { node: name }, reading.now);
                return true;
            }
            if !node.eligible && !entry.is_closed_by_others && !self.has_closed(entry, round.stage, node) {
                self.entry_mut(&node.id).into_iter().for_each(|entry| entry.is_closed_by_others = true);
                self.pause_for(Reason::ClosedByOthers { node: name }, reading.now);
                return true;
            }
        }
        false
    }
}

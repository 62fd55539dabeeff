//! Decides who keeps a node of the round ineligible. A maintenance never undoes somebody else's write.

use plimsoll_cluster::model::{DrainedBy, Node, NodeTransition};

use super::{Maintenance, Reading, Reason, RoundNode, RoundStage};

impl Maintenance {
    /// Whether the node is ineligible since a drain that this maintenance began.
    pub(super) fn has_marked(&self, node: &Node) -> bool {
        node.drain_mark().is_some_and(|mark| mark.maintenance == self.id)
    }

    /// Whether nothing but this maintenance's own writes keeps an ineligible node ineligible.
    fn has_made_ineligible(&self, entry: &RoundNode, stage: RoundStage, node: &Node) -> bool {
        if !self.is_rolling() {
            // A drain never makes a node eligible, so only another drain matters.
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
        entry.eligibility_write.is_some_and(|write| write.is_in_effect_on(node))
            || (self.has_marked(node) && is_drain_untouched)
            || has_restarted
    }

    /// Pauses if somebody else has changed the eligibility of a node of the round, and returns whether they have.
    pub(super) fn has_lost_a_node(&mut self, reading: &Reading) -> bool {
        let Some(round) = self.round.clone() else { return false };
        for entry in round.nodes.iter().filter(|entry| !entry.is_eligible_again) {
            let Some(node) = reading.analysis.cluster().nodes.get(&self.node(entry).id) else { continue };
            let name = node.name.clone();
            if node.eligible && (RoundStage::Moving..RoundStage::HandedOver).contains(&round.stage) {
                // Allocations may have arrived, so the round begins again.
                self.enter(RoundStage::Starting, reading);
                self.pause_for(Reason::MadeEligibleByOthers { node: name }, reading.now);
                return true;
            }
            if !node.eligible && !entry.is_held_by_others && !self.has_made_ineligible(entry, round.stage, node) {
                self.entry_mut(&node.id).into_iter().for_each(|entry| entry.is_held_by_others = true);
                self.pause_for(Reason::MadeIneligibleByOthers { node: name }, reading.now);
                return true;
            }
        }
        false
    }
}
